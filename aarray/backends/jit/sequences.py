"""Runs neighbouring stages of a compiled function's plan as one call, with no Python between them.

A token of a language model is hundreds of stages, each of which takes Python longer to start than
its loop takes to run. A sequence lays all their tables out once. For each call it fills in the
addresses, and every worker then goes from loop to loop without the GIL.
"""

from __future__ import annotations

import itertools
import math
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import aarray_engine as engine
from aarray.backends import jit, pool
from aarray.backends.jit import lowering, source, table
from aarray.backends.jit.compiling import HOT_SECONDS, WAITING, Compiled, Kernel
from aarray.backends.jit.table import Table, address_of
from aarray.core import geometry
from aarray.core.chunk import Chunk
from aarray.core.geometry import View
from aarray.core.jobs import Create, Update
from aarray.ops.index.selection import SCATTER
from aarray.plan.planner import BoundStage, Plan

#: A sequence cannot be cancelled, and keeps its temporaries in one block, so it ends after this
#: much work, in float32 additions.
MAX_WORK: float = 1 << 28
#: After this much, a thread takes the GIL to look for more urgent work.
_BUDGET = 1 << 24
#: How often a thread checks whether the others have finished a loop, before it sleeps instead.
_PATIENCE = 1 << 13
_NAP_SECONDS = 5e-5
#: What Python takes to start a stage, and so what a sequence saves.
_SECONDS_PER_STAGE = 3e-5
_RUNNER = Kernel("aarray.backends.jit.kernels", "sequence", ())


class _Call(NamedTuple):
    table: Table
    operands: list[Any]  # Each is a `Ref`, the buffer of a scalar, or None.
    #: Checks the call's indices. It runs first, so that a bad one stops the whole sequence.
    check: Table | None = None


class Joiner:
    """Called before each run of a plan, until it returns true. By then it has joined the stages."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seconds = 0.0
        self._calls: list[_Call | None] | None = None

    def __call__(self) -> bool:
        stages = self._plan.stages
        if len(stages) < 2 or not jit.is_usable():
            return True
        if self._calls is None:
            self._seconds += len(stages) * _SECONDS_PER_STAGE
            if self._seconds < HOT_SECONDS and not jit.is_warming():
                return False
            stages[:] = map(BoundStage._make, stages)
            calls = [*map(_lowered, stages)]
            # A stage that has no neighbour to join is not worth compiling for.
            self._calls = [
                call if any((*calls[max(at - 1, 0) : at], *calls[at + 1 : at + 2])) else None
                for at, call in enumerate(calls)
            ]
        wanted = {call.table.structure: None for call in self._calls if call}
        if not wanted:
            return True
        found = {key: jit.find_loop(key, math.inf) for key in (*wanted, _RUNNER)}
        if not all(map(jit.compiler.is_settled, found)):
            return False
        loops = {key: loop for key in found if (loop := jit.compiler.loops.get(key))}
        if _RUNNER in loops:
            calls = [
                call if call and call.table.structure in loops else None for call in self._calls
            ]
            self._plan.stages = [*_joined(stages, calls, loops)]
        return True


def _geometry(operand: Any) -> View:
    if type(operand) is not tuple:
        return geometry.contiguous((), operand.dtype)
    chunk, view = operand
    return view or geometry.contiguous(chunk.shape, chunk.dtype)


def _lowered(stage: BoundStage) -> _Call | None:
    job, program = stage.jobs[0], stage.program
    if program is None and (len(stage.jobs) > 1 or type(job) not in (Create, Update)):
        return None
    for step in stage.jobs:
        if any(
            chunk.always_queued or chunk.shape is None or chunk.dtype is None
            for chunk in (*step.reads, *step.writes)
        ):
            return None
    laid, check = None, None
    if program is not None:
        operands = [*program.slots]
        is_total = program.narrow and len(program.shape) == 1
        if all(source.can_compile(step.signature) for step in program.steps) and not is_total:
            slots = [None if x is None else _geometry(x) for x in operands]
            laid = None if 0 in program.shape else table.lay_out(program._replace(slots=slots))
    elif type(job) is Create and not job.outputs[0].exposed:
        operands = [*job.inputs, (job.outputs[0], None)]
        laid = lowering.lower(job.op, [*map(_geometry, operands)], job.parameters)
    elif job.op is SCATTER and not any(c is job.target[0] or c.exposed for c, _ in job.inputs):
        operands = [job.target, *job.inputs]
        views, axis = [*map(_geometry, operands)], job.parameters["axis"]
        laid, check = (lowering.scatter(*views, axis=axis, writes=w) for w in (True, False))
    return laid and _Call(laid, operands, check)


def _joined(
    stages: list[BoundStage],
    calls: list[_Call | None],
    loops: dict[Any, Compiled],
) -> Iterator[BoundStage]:
    runs: list[list[tuple[BoundStage, Any]]] = []
    written: set[Chunk] = set()
    work = math.inf
    for stage, call in zip(stages, calls, strict=True):
        work += call.table.work if call else math.inf
        indices = [chunk for chunk, _ in call.operands[2:]] if call and call.check else []
        if work > MAX_WORK or not written.isdisjoint(indices):
            runs.append([])
            written, work = set(), call.table.work if call else math.inf
        runs[-1].append((stage, call))
        written.update(chunk for job in stage.jobs for chunk in job.writes)
    for run in runs:
        parts = [stage for stage, _ in run]
        if len(run) == 1:
            yield parts[0]
            continue
        sequence = _Sequence(parts, [call for _, call in run], loops)
        jobs, finished, freed = (
            [x for part in parts for x in getattr(part, name)]
            for name in ("jobs", "finished", "freed")
        )
        yield BoundStage(jobs, sequence.run, finished, freed, None)


def _temporaries(
    stages: Iterable[BoundStage], calls: Iterable[_Call]
) -> tuple[dict[Chunk, int], int]:
    """An offset in one block for each value that only these stages use, and the block's size."""
    freed = {chunk for stage in stages for chunk in stage.freed}
    offsets: dict[Chunk, int] = {}
    seen: set[Chunk] = set()
    live: dict[Chunk, tuple[int, int]] = {}
    size = 0
    for stage, call in zip(stages, calls, strict=True):
        stored = {x[0] for x in call.operands if type(x) is tuple}
        for job in stage.jobs:
            seen.update(job.reads)
            for chunk in (freed - seen).intersection(job.writes, stored) if job.writes else ():
                needed = math.prod(chunk.shape) * chunk.dtype.itemsize
                needed, start = needed + -needed % pool.ALIGNMENT, 0
                for low, high in sorted(live.values()):
                    if low - start >= needed:
                        break
                    start = high
                offsets[chunk], live[chunk] = start, (start, start + needed)
                size = max(size, start + needed)
            seen.update(job.writes)
        for chunk in stage.freed:
            live.pop(chunk, None)
    return offsets, size


class _Sequence:
    """Its table has the runner's header, then four entries for each call, then the calls' tables.

    The header is the present position, the number of calls, the budget, the patience, and the
    address of the first call's entries. Those are a count of the threads inside it, the addresses
    of its loop and its table, and the work that the loop does before it returns.
    """

    def __init__(
        self, stages: list[BoundStage], calls: list[_Call], loops: dict[Any, Compiled]
    ) -> None:
        offsets, self._block_bytes = _temporaries(stages, calls)
        calls = [*(_Call(x.check, x.operands) for x in calls if x.check), *calls]
        self._runner, self._calls = loops[_RUNNER], calls  # Which keep the scalars alive.
        self._helpers = max(call.table.helpers for call in calls)
        if sum(call.table.work for call in calls) < table.SHARED_WORK:
            self._helpers = 0
        self._scratch_bytes = max(loops[x.table.structure].scratch * x.table.columns for x in calls)

        # Each address is an offset from a base: the table's, the block's, or a chunk's.
        bases: dict[Any, int] = {"table": 0, "block": 1}
        entries = [0, len(calls), _BUDGET, _PATIENCE, 5 * 8, *[0] * (4 * len(calls))]
        places = [(4, 0, 1)]  # An entry, its base, and the alignment that it needs.
        for number, (laid, operands, _) in enumerate(calls):
            start, entry = len(entries), 5 + 4 * number
            address = loops[laid.structure].address
            entries[entry + 1 : entry + 4] = address, 8 * start, laid.work_per_call
            places.append((entry + 2, 0, 1))
            entries += laid.entries
            for at, place in laid.places:
                if type(operands[at]) is not tuple:
                    entries[start + place] = address_of(operands[at])
                    continue
                chunk, view = operands[at]
                entries[start + place] = offsets.get(chunk, 0) + (view.offset if view else 0)
                base = bases.setdefault("block" if chunk in offsets else chunk, len(bases))
                places.append((start + place, base, (view or chunk).dtype.itemsize))
        self._entries = np.array(entries, np.int64)
        self._places, self._owners, self._alignments = np.array(places, np.int64).T.copy()
        self._bases = np.zeros(len(bases), np.int64)
        #: For each of the other chunks: its base, and the buffer whose address that holds.
        self._chunks: list[list[Any]] = [
            [chunk, base, lambda: False] for chunk, base in itertools.islice(bases.items(), 2, None)
        ]

    def run(self) -> dict[int, BaseException] | None:
        """None, with nothing written, to leave the steps to Python."""
        bases = self._bases
        for known in self._chunks:
            chunk, base, last_buffer = known
            if chunk.layout is not None:
                return None
            if chunk.buffer is not last_buffer() or chunk.buffer is None:
                buffer = chunk.data(None)
                bases[base], known[2] = address_of(buffer), weakref.ref(buffer)
        entries = self._entries.copy()
        block = pool.buffers.empty((self._block_bytes + pool.ALIGNMENT,), np.dtype(np.uint8))
        bases[0], bases[1] = address_of(entries), address_of(block)
        bases[1] += -bases[1] % pool.ALIGNMENT
        addresses = entries[self._places] + bases[self._owners]
        if (addresses % self._alignments).any():
            return None
        entries[self._places] = addresses
        first, scratch = int(bases[0]), dict[int, Any]()

        def run_calls() -> bool:
            thread = threading.get_ident()
            if thread not in scratch:
                scratch[thread] = np.empty(self._scratch_bytes, np.uint8)
            status = self._runner.call(first, address_of(scratch[thread]))
            if status == WAITING:  # Perhaps for a thread that needs this core.
                time.sleep(_NAP_SECONDS)
            return bool(status)

        engine.share(run_calls, self._helpers)
        return {} if entries[0] == len(self._calls) else None
