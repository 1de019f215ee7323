"""Priority inheritance: work is as urgent as the most urgent thing that waits for it."""

from __future__ import annotations

from collections.abc import Iterable

from aarray_engine.order.operation import DONE, Operation


def inherit(level: int, waited_for: Iterable[Operation]) -> list[Operation]:
    """Raise these, and all that they wait for, to `level`. Returns those that changed."""
    raised: list[Operation] = []

    def lift(operations: Iterable[Operation]) -> None:
        for op in operations:
            if op.priority < level and op.state is not DONE:
                op.priority = level
                raised.append(op)

    lift(waited_for)
    for op in raised:  # Grows while it is walked.
        lift(ahead_of(op))
        lift((op.awaited or {}).values())
    return raised


def ahead_of(op: Operation) -> list[Operation]:
    """Those directly ahead of `op` that may not have its priority yet. No turn is given twice."""
    found: list[Operation] = []
    for turn in op.turns.values():
        before = turn.previous
        if before is not None and before.priority < op.priority:
            before.priority = op.priority
            found += before.members
    return found
