"""Runs an elementwise program tile by tile, so that its intermediate values stay in cache.

A tile is 1 MiB. Each NumPy call must queue for the GIL again, so tiles grow to 4 MiB while workers
are kept waiting, as they are beside a busy loop. In a chain that reduces rows, a tile holds whole
rows, of up to 32,768 elements.
"""

from __future__ import annotations

import math
import operator
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.backends import pool
from aarray.core import fperrors
from aarray.core.dtypes import DType
from aarray.core.fperrors import Problems
from aarray.core.geometry import Shape, merged_axes
from aarray.core.operators import Program

#: The bytes of one slot's tile: the best size for the cache, and the most that it grows to.
MIN_TILE_BYTES = 1 << 20
MAX_TILE_BYTES = 1 << 22

_MIN_UNBUFFERED_ROW = 512

#: A slot's dtype, and whether it is narrow.
Kind = tuple[DType, bool]

# Every NumPy call drops the GIL and must queue for it again. Beside a busy loop that wait
# outweighs the cache, so tiles grow while workers wait, and shrink again when they do not.
_growth = 1


class Tiling:
    """How programs of one form are cut up. It keeps none of their buffers.

    A tile is a run of positions along one axis, at one index of the axes before it.
    """

    def __init__(self, program: Program) -> None:
        shape, steps, slots, narrow = program
        self.scratch_kinds, home_of = _allocate_scratch(program)
        self.calls = [
            (
                signature.on_host,
                operator.itemgetter(*(home_of.get(at, at) for at in (*inputs, output))),
            )
            for signature, inputs, output in steps
        ]
        size = math.prod(shape)
        widest = max(
            dtype.itemsize
            for step in steps
            for dtype in (*step.signature.computes, step.signature.stored)
        )
        self.min_tile = max(MIN_TILE_BYTES // widest, shape[-1] if narrow else 1)
        if len(steps) == 1 and narrow:  # A lone fold keeps nothing in cache.
            self.min_tile = max(self.min_tile, min(MAX_TILE_BYTES // widest, size // 4))
        wide_scratch = sum(not is_narrow for _, is_narrow in self.scratch_kinds)
        # Large tiles must still leave every worker a share, and keep the scratch small.
        self.max_tile = min(MAX_TILE_BYTES // widest, size // (8 * max(wide_scratch, 2)))
        self.max_tile = max(self.max_tile, self.min_tile)
        self.tiles = -(-size // self.min_tile)
        if self.tiles == 1:
            return
        full = {
            at: np.broadcast_to(slot, (*shape[:-1], slot.shape[-1]) if narrow else shape)
            for at, slot in enumerate(slots)
            if slot is not None and slot.ndim
        }
        kept = len(shape) - bool(narrow)  # Rows stay whole, and so stay an axis.
        merged = tuple(n for n, _ in merged_axes(shape[:kept], [x.strides for x in full.values()]))
        #: For each slot that is cut: the shape that it broadcasts to, and that with axes merged.
        self.shapes = {at: (x.shape, merged + x.shape[kept:]) for at, x in full.items()}
        shape = merged + shape[kept:]
        axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= self.min_tile)
        self.outer, self.length, self.row_shape = shape[:axis], shape[axis], shape[axis + 1 :]
        self.row_size = math.prod(self.row_shape)
        self.rows = math.prod(shape[: axis + 1])
        self.columns = shape[-1] if len(shape) > 1 else 0

    def run(self, program: Program) -> Problems:
        problems: Problems = []
        if self.tiles == 1:
            self.run_steps([*program.slots, *self.new_scratch(program.shape)], problems)
        else:
            engine.share(_Run(self, program.slots, problems).run_tile, self.tiles - 1)
        return problems

    def new_scratch(self, shape: Shape) -> list[Any]:
        return [
            pool.buffers.empty((*shape[:-1], 1) if is_narrow else shape, dtype)
            for dtype, is_narrow in self.scratch_kinds
        ]

    def run_steps(self, slots: list[Any], problems: Problems, columns: int = 0) -> None:
        found: dict[str, int] = {}
        in_context = fperrors.collecting(found).run
        if columns >= _MIN_UNBUFFERED_ROW:
            # NumPy copies a broadcast operand into its buffer unless a row fills that buffer.
            in_context(np.setbufsize, min(columns // 16 * 16, np.getbufsize()))
        for position, (call, arguments) in enumerate(self.calls):
            in_context(call, *arguments(slots))
            if found:
                problems += [(position, problem) for problem in found]
                found.clear()


class _Run:
    """One program's tiles, which the workers take in turn."""

    def __init__(self, tiling: Tiling, slots: Sequence[Any], problems: Problems) -> None:
        self._tiling, self._slots, self._problems = tiling, [*slots], problems
        for at, (full, merged) in tiling.shapes.items():
            slot = slots[at] if slots[at].shape == full else np.broadcast_to(slots[at], full)
            self._slots[at] = slot.reshape(merged, copy=False)
        self._scratch: dict[int, list[Any]] = {}  # By thread.
        self._lock = threading.Lock()
        self._next_row = 0

    def run_tile(self) -> bool:
        """Returns whether any are left."""
        global _growth
        tiling = self._tiling
        wanted = min(tiling.min_tile * _growth, tiling.max_tile) // tiling.row_size
        with self._lock:
            if self._next_row == tiling.rows:
                return False
            outer, start = divmod(self._next_row, tiling.length)
            rows = min(wanted, tiling.length - start)
            self._next_row += rows
        where: Any = slice(start, start + rows)
        if tiling.outer:
            where = (*np.unravel_index(outer, tiling.outer), where)
        slots = self._slots.copy()
        for at in tiling.shapes:
            slots[at] = slots[at][where]
        thread = threading.get_ident()
        if thread not in self._scratch:
            shape = (tiling.max_tile // tiling.row_size, *tiling.row_shape)
            self._scratch[thread] = tiling.new_scratch(shape)
        slots += [buffer[:rows] for buffer in self._scratch[thread]]
        began, cpu_began = time.perf_counter(), time.thread_time()
        tiling.run_steps(slots, self._problems, tiling.columns)
        worked = time.thread_time() - cpu_began
        waited = time.perf_counter() - began - worked
        if waited > worked / 4:
            _growth = min(_growth * 2, MAX_TILE_BYTES // MIN_TILE_BYTES)
        elif waited < worked / 32:
            _growth = max(_growth - 1, 1)
        return self._next_row < tiling.rows


def _allocate_scratch(program: Program) -> tuple[list[Kind], dict[int, int]]:
    """Find a home for each unstored slot: a stored output not written yet, or a scratch buffer.

    Gives the scratch buffers' kinds, which are numbered on from the slots, and the homes.
    """
    steps, slots = program.steps, program.slots
    last_use = {at: now for now, step in enumerate(steps) for at in (*step.inputs, step.output)}
    kind_of: dict[int, Kind] = {}
    free_from: dict[int, int] = {}
    free_until: dict[int, int] = {}
    used: set[int] = set()
    for now, step in enumerate(steps):
        used.update(step.inputs)
        at, slot = step.output, slots[step.output]
        is_overwritten = at not in used and not step.signature.accumulates
        if slot is not None and is_overwritten and slot.flags.c_contiguous:
            kind_of[at], free_from[at], free_until[at] = (slot.dtype, at in program.narrow), 0, now
        used.add(at)

    scratch: list[Kind] = []
    home_of: dict[int, int] = {}
    for now, step in enumerate(steps):
        at = step.output
        kind = step.signature.stored, at in program.narrow
        if slots[at] is None and at not in home_of:
            fitting = [
                home
                for home, start in free_from.items()
                if kind_of[home] == kind and start <= now < free_until[home]
                if last_use[at] <= free_until[home]
            ]
            # The most recently used is the likeliest to be in cache.
            home = max(fitting, key=free_from.__getitem__, default=len(slots) + len(scratch))
            if home not in kind_of:
                scratch.append(kind)
                kind_of[home], free_until[home] = kind, len(steps)
            home_of[at], free_from[home] = home, last_use[at]
    return scratch, home_of
