"""Queued elementwise work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aarray.core import arranging, fperrors
from aarray.core.chunk import Ref
from aarray.core.geometry import Shape
from aarray.core.operators import Elementwise, Program, Signature, Step
from aarray.core.submission import ArrayJob

#: The longest row that a chain may fold, since a tile must then hold whole rows.
MAX_ROW = 1 << 15


class ElementwiseJob(ArrayJob):
    """One elementwise operation. An operand is a `Ref`, or a 0-d buffer for a scalar.

    For a fold of rows, `shape` is the operand's.
    """

    __slots__ = ("op", "operands", "overlapping", "shape", "signature", "target")

    knows_layouts = can_replay = True
    op: Elementwise
    signature: Signature
    shape: Shape
    operands: Sequence[Any]
    target: Ref
    overlapping: Sequence[int]  # Operands that the target may overwrite too early.

    def run(self) -> None:
        target, slots = self.target, [*self.operands]
        output = len(slots)
        inputs = tuple([output if x is target else at for at, x in enumerate(slots)])
        for position in self.overlapping:
            chunk, view = slots[position]
            slots[position] = chunk.plain_copy(view)
        if output in inputs:
            slots = [None if x is target else x for x in slots]
        step = Step(self.signature, inputs, output)
        program = Program(self.shape, (step,), [*slots, target], (output,) * self.op.folds)
        if errors := run_together((self,), program):
            raise errors.pop(0)

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self.operands, [(self.target[0], None) if self.op.folds else self.target]


def run_together(
    jobs: Sequence[ElementwiseJob], program: Program
) -> dict[int, BaseException] | None:
    """Run the jobs' program, whose slots are `Ref`s, and return their errors by position.

    None, with nothing done, if their results prove to have different layouts.
    """
    layout, backend = None, jobs[0].target[0].device.backend
    for job in jobs:
        if job.target[0].always_queued:
            layout, *others = {arranging.decide(job.target, job.operands) for job in jobs}
            if others:
                return None
            break
    problems = arranging.run(backend, layout, program)
    return fperrors.report_steps(problems, jobs) if problems else {}
