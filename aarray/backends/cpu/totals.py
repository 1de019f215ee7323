"""Chains over a long vector that end in its total. The vector is cut into rows, which fold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aarray.backends.cpu import folding
from aarray.core import fperrors
from aarray.core.fperrors import Problems
from aarray.core.operators import Program

#: Fixed, so that a total does not depend on the tiles or the workers.
ROW = 1 << 12


def run_program(program: Program, run: Callable[[Program], Problems]) -> Problems:
    shape, steps, slots, narrow = program
    (length,) = shape
    rows, rest = divmod(length, ROW)
    folds = {step.output: at for at, step in enumerate(steps) if step.output in narrow}
    parts = {
        at: np.empty((rows + bool(rest), 1), steps[position].signature.stored)
        for at, position in folds.items()
    }

    def piece(first: int, count: int, width: int) -> Program:
        def cut(at: int, slot: Any) -> Any:
            if at in parts:
                return parts[at][first : first + count]
            if slot is None or slot.shape != shape:
                return slot
            return slot[first * ROW :][: count * width].reshape(count, width)

        return Program((count, width), steps, [cut(*pair) for pair in enumerate(slots)], narrow)

    def add_up(how: str, values: Any, total: Any) -> None:
        if how != "mean":
            folding.fold_rows(how, values[None], total[None])
            return
        # Weights over a power of two are exact, so the mean of ones is 1, as it is in NumPy.
        scale = 1 << (length - 1).bit_length()
        values[:rows] *= ROW / scale
        values[rows:] *= rest / scale
        folding.fold_rows("add", values[None], total[None])
        total /= length / scale

    problems = run(piece(0, rows, ROW)) + (run(piece(rows, 1, rest)) if rest else [])
    for at, position in folds.items():
        if slots[at] is not None:
            how = str(steps[position].signature.op.kernel)
            _, found = fperrors.collect(add_up, how, parts[at][:, 0], slots[at])
            problems += ((position, problem) for problem in found)
    return problems
