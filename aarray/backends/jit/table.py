"""Lays a program's buffers out as rows for its compiled loop, and runs that on the workers."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import aarray_engine as engine
from aarray.backends.jit import source
from aarray.backends.jit.compiling import Compiled, Kernel
from aarray.backends.jit.source import OUTER_AXES, Structure
from aarray.core.geometry import Shape, View, merged_axes
from aarray.core.operators import Program

#: Elements that a worker claims at a time, and the longest row, unless it is to be folded.
GRAIN = 1 << 15
_COST_OF_GRAIN = 24  # Where an element costs more than this many additions, a claim has fewer.
#: After this many claims a worker looks for more urgent work. Each look costs a wait for the GIL.
_CLAIMS = 128
_GRAINS_PER_HELPER = 4
#: Waking a helper and waiting for it to leave pays only for a kernel of this much work.
SHARED_WORK = 1 << 20
_WORK_PER_CALL = 1 << 23


class Table(NamedTuple):
    """What a loop needs to know of programs of one form, but for their buffers' addresses."""

    structure: Structure | Kernel
    entries: ctypes.Array[ctypes.c_int64]
    places: list[tuple[int, int]]  # Each stored slot, and the entry for its address.
    columns: int
    helpers: int
    work: float  # In float32 additions.

    @property
    def work_per_call(self) -> int:
        """Of the loop, which returns after a number of claims."""
        _, rows, grain, claims = self.entries[:4]
        return math.ceil(self.work * min(grain * claims / rows, 1))

    def run(self, loop: Compiled, slots: Sequence[Any]) -> bool:
        """False, with nothing done, if a buffer is not aligned."""
        entries = type(self.entries).from_buffer_copy(self.entries)
        for at, entry in self.places:
            if not slots[at].flags.aligned:
                return False
            entries[entry] = address_of(slots[at])
        scratch: dict[int, Any] = {}

        def run_claims() -> bool:
            if not (loop.scratch and self.columns):
                return bool(loop.call(entries, 0))
            thread = threading.get_ident()
            if thread not in scratch:
                scratch[thread] = np.empty(loop.scratch * self.columns, np.uint8)
            return bool(loop.call(entries, address_of(scratch[thread])))

        is_small = isinstance(self.structure, Kernel) and self.work < SHARED_WORK
        engine.share(run_claims, 0 if is_small else self.helpers)
        return True


def address_of(buffer: Any) -> int:
    address: int = buffer.__array_interface__["data"][0]
    return address


def for_kernel(
    kernel: Kernel,
    rows: int,
    grain: int,
    operands: Sequence[int | None],
    numbers: Sequence[int],
    work: float,
    scratch: int = 0,
) -> Table:
    """For a hand-written loop, whose threads each claim `grain` of its `rows` at a time.

    It gets the addresses of the slots at the positions `operands`, and then `numbers`.
    """
    claims = -(-rows // grain)
    entries = 0, rows, grain, math.ceil(claims * _WORK_PER_CALL / work), *[0] * len(operands)
    places = [(at, 4 + order) for order, at in enumerate(operands) if at is not None]
    filled = (ctypes.c_int64 * (len(entries) + len(numbers)))(*entries, *numbers)
    return Table(kernel, filled, places, scratch, claims - 1, work)


def _strides(buffer: View, ndim: int) -> Shape:
    """As if it had been broadcast."""
    own = [stride if n > 1 else 0 for n, stride in zip(buffer.shape, buffer.strides, strict=True)]
    return (0,) * (ndim - len(own)) + tuple(own)


def lay_out(program: Program) -> Table | None:
    """For a program whose slots are `View`s. None if a loop cannot step through them."""
    shape, slots = program.shape, program.slots
    stored = {at: slot for at, slot in enumerate(slots) if slot is not None}
    layouts = [_strides(slot, len(shape)) for slot in stored.values()]
    if program.narrow:
        row = shape[-1], tuple(layout[-1] for layout in layouts)
        runs = [*merged_axes(shape[:-1], layouts), row]
    else:
        runs = merged_axes(shape, layouts)
    if not runs:
        return None
    *outer, (columns, across) = runs
    last_columns = columns
    cost = sum(step.signature.cost for step in program.steps)
    claim = GRAIN >> min(int(cost // _COST_OF_GRAIN).bit_length(), 5)
    if columns > claim and not program.narrow and len(outer) < OUTER_AXES:
        outer.append((-(-columns // claim), tuple(stride * claim for stride in across)))
        columns, last_columns = claim, (columns - 1) % claim + 1
    if len(outer) > OUTER_AXES:
        return None
    outer = [(1, (0,) * len(stored))] * (OUTER_AXES - len(outer)) + outer

    narrow = program.narrow
    kinds = [
        source.UNSTORED_NARROW if at in narrow else source.UNSTORED_WIDE for at in range(len(slots))
    ]
    places = [0] * (len(slots) * (1 + OUTER_AXES))
    for order, (at, slot) in enumerate(stored.items()):
        if across[order] not in (0, slot.dtype.itemsize):
            return None
        is_scalar = not slot.shape and at not in narrow
        kinds[at] = source.WIDE if across[order] else source.SCALAR if is_scalar else source.NARROW
        first = at * (1 + OUTER_AXES)
        places[first : first + 1 + OUTER_AXES] = 0, *(s[order] for _, s in outer)
    lengths = [length for length, _ in outer]
    rows, grain = math.prod(lengths), max(claim // columns, 1)
    entries = 0, rows, grain, _CLAIMS, *lengths[1:], columns, last_columns, *places
    return Table(
        Structure(program.steps, "".join(kinds)),
        (ctypes.c_int64 * len(entries))(*entries),
        [(at, len(source.HEADER) + at * (1 + OUTER_AXES)) for at in stored],
        columns,
        rows // grain // _GRAINS_PER_HELPER - 1,
        math.prod(shape) * cost,
    )
