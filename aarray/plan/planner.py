"""Turns a group's steps into stages. The plan is made once for each structure, and cached.

A structure says which step uses which slot and chunk, by number, so a later request on other
arrays has the same one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import aarray_engine as engine
from aarray.core import fperrors
from aarray.core.chunk import Chunk
from aarray.core.elementwise import ElementwiseJob, run_together
from aarray.core.operators import Program
from aarray.plan import fusion
from aarray.plan.fusion import Structure

MAX_PLANS = 1024
_first = itemgetter(0)


class Fused(NamedTuple):
    """Steps that a back end has taken over. They run as one, at the place of the first."""

    steps: Sequence[engine.Job]
    reads: Sequence[Chunk]
    writes: Sequence[Chunk]
    run: Callable[[], dict[int, BaseException] | None]


class BoundStage(NamedTuple):
    jobs: Sequence[Any]
    run: Callable[[], dict[int, BaseException] | None] | None  # Runs them together.
    finished: Sequence[Chunk]  # The chunks that no later stage uses,
    freed: Sequence[Chunk]  # and those of them that nobody else will.
    program: Program | None  # Of a chain. Its slots are `Ref`s.


cached_plan = functools.lru_cache(MAX_PLANS)(fusion.plan)


class Plan:
    """The stages of these very steps, each of which is a job or is `Fused`. It can run again."""

    __slots__ = ("stages",)

    def __init__(self, steps: Sequence[Any], private: Collection[Chunk]) -> None:
        self.stages: list[Any] = []  # As `BoundStage`s, which are slower to make.
        if len(steps) == 1 and type(steps[0]) is not Fused:
            self.stages.append((steps, None, (), (), None))
            return
        structure, slots, chunks = _structure(steps, private)
        for positions, program, pick, finished, freed in cached_plan(structure):
            jobs, run = [*map(steps.__getitem__, positions)], None
            if program is not None:
                program = Program(program.shape, program.steps, pick(slots), program.narrow)
                run = partial(run_together, jobs, program)
            elif type(jobs[0]) is Fused:
                jobs, run = [*jobs[0].steps], jobs[0].run
            chunk = chunks.__getitem__
            self.stages.append((jobs, run, [*map(chunk, finished)], [*map(chunk, freed)], program))

    def __iter__(self) -> Iterator[engine.Stage]:
        for jobs, run, finished, freed, _ in self.stages:
            yield jobs, run, finished
            for chunk in freed:
                chunk.buffer = None  # A launch keeps those that another stream could reuse.


def _structure(
    steps: Sequence[Any], private: Collection[Chunk]
) -> tuple[Structure, list[Any], list[Any]]:
    """The structure, and each operand with its chunk. This runs for every group, mostly in C."""
    operands: list[Any] = []
    forms: list[Any] = []
    # Only NumPy's own call on whole operands does as a raising `np.errstate` asks.
    may_fuse = fperrors.only_warns()
    for step in steps:
        if may_fuse and type(step) is ElementwiseJob and not step.overlapping:
            chunk = step.target[0]
            if not (chunk.exposed or step.signature.may_fail):
                forms.append((step.signature, step.shape, chunk.planned, chunk.buffer is None))
                operands += step.operands
                operands.append(step.target)
                continue
        forms.append((len(step.reads), len(step.writes)))
        operands += zip((*step.reads, *step.writes), repeat(None))
    refs = [x if type(x) is tuple else (None, position) for position, x in enumerate(operands)]
    chunks = [*map(_first, refs)]
    privacy = bytes(map(private.__contains__, chunks))
    structure = Structure(
        tuple(forms), _numbered(refs), _numbered(chunks), privacy, fperrors.can_raise()
    )
    return structure, [*operands, None], chunks


def _numbered(items: Sequence[Hashable]) -> tuple[int, ...]:
    """For each item, the position at which it first occurs, or -1 for None."""
    first: dict[Hashable, int] = {None: -1}
    return tuple(map(first.setdefault, items, range(len(items))))
