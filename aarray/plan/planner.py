"""Turns a group's steps into stages. The plan is made once for each structure, and cached.

A structure says which step uses which slot and chunk, by number, so a later request on other
arrays has the same one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import aarray_engine as engine
from aarray.core import fperrors
from aarray.core.chunk import Chunk
from aarray.core.elementwise import ElementwiseJob, run_together
from aarray.core.operators import Program
from aarray.plan import fusion
from aarray.plan.fusion import Structure

MAX_PLANS = 1024


class Fused(NamedTuple):
    """Steps that a back end has taken over. They run as one, at the place of the first."""

    steps: Sequence[engine.Job]
    reads: Sequence[Chunk]
    writes: Sequence[Chunk]
    run: Callable[[], dict[int, BaseException] | None]


cached_plan = functools.lru_cache(MAX_PLANS)(fusion.plan)


def stages(steps: Sequence[Any], private: Collection[Chunk]) -> Iterator[engine.Stage]:
    """Each of `steps` is a job, or is `Fused`."""
    if len(steps) == 1 and type(steps[0]) is not Fused:
        yield steps, None, ()
        return
    structure, slots, chunks = _structure(steps, private)
    for positions, program, used, finished, freed in cached_plan(structure):
        first, last_uses = steps[positions[0]], [chunks[at] for at in finished]
        if program is not None:
            jobs = [steps[position] for position in positions]
            buffers = [None if at is None else slots[at] for at in used]
            filled = Program(program.shape, program.steps, buffers, program.narrow)
            yield jobs, partial(run_together, jobs, filled), last_uses
        elif type(first) is Fused:
            yield first.steps, first.run, last_uses
        else:
            yield (first,), None, last_uses
        for at in freed:
            if chunks[at].stream is None:  # A device may still be using the buffer.
                chunks[at].buffer = None


def _structure(
    steps: Sequence[Any], private: Collection[Chunk]
) -> tuple[Structure, list[Any], list[Chunk]]:
    """The structure, and the slots and chunks that it numbers."""
    slots: list[Any] = []
    owners: list[int | None] = []
    slot_of: dict[Any, int] = {}
    number_of: dict[Chunk, int] = {}
    described: list[Any] = []
    # Only NumPy's own call on whole operands does as a raising `np.errstate` asks.
    may_fuse = fperrors.only_warns()
    for step in steps:
        if (
            type(step) is ElementwiseJob
            and may_fuse
            and not (step.overlapping or step.signature.may_fail or step.target[0].exposed)
        ):
            used = []
            for operand in (*step.operands, step.target):
                at = len(slots)
                if type(operand) is not tuple:
                    slots.append(operand)
                    owners.append(None)
                elif (at := slot_of.setdefault(operand, at)) == len(slots):
                    slots.append(operand)
                    owners.append(number_of.setdefault(operand[0], len(number_of)))
                used.append(at)
            described.append((step.signature, step.shape, step.target[0].planned, tuple(used)))
        else:
            reads = [number_of.setdefault(chunk, len(number_of)) for chunk in step.reads]
            writes = [number_of.setdefault(chunk, len(number_of)) for chunk in step.writes]
            described.append((tuple(reads), tuple(writes)))
    chunks = [*number_of]
    states = tuple([(chunk.buffer is None, chunk in private) for chunk in chunks])
    return Structure(tuple(described), tuple(owners), states, fperrors.can_raise()), slots, chunks
