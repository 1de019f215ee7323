"""Finds the cycle that a new wait would close. Callers hold the engine's lock.

The search of the wait-for graph goes from both ends in step, so a long line on one side is cheap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from aarray_engine.errors import DeadlockError
from aarray_engine.order.backlog import Backlog, leaves_room
from aarray_engine.order.lines import Turn
from aarray_engine.order.operation import DONE, HOLD, Operation

_MAX_SHOWN = 6

Edges = Callable[[Operation, set[Turn]], Iterator[Operation]]


def check_wait(
    target: Operation, holding: Sequence[Operation], inside: int, backlog: Backlog
) -> None:
    """Raise if `target` cannot end before one of `holding` does.

    The first `inside` of those enclose the waiter; the others need the loop that it blocks.
    """
    for hard, wait in backlog.room_waits.items():
        if wait is target and not leaves_room(stuck_behind(holding), hard):
            raise DeadlockError(
                "the backlog cannot shrink while this call blocks the event loop, because it "
                f"waits for that loop's {holding[-1]}. Use `await aa.ready()` instead."
            )
    if not _waits_for(target, holding):
        return
    stuck = stuck_behind(holding)
    path = [target]
    while (cause := stuck[path[-1]]) is not None:
        path.append(cause)
    root = path[-1]
    if root not in holding[:inside]:
        why = "which needs the event loop that this call would block. Use `await` instead."
    elif root.kind is HOLD:
        why = f"and the caller is inside that hold. {CHILD_TASKS_COUNT}"
    else:
        why = "and the caller is inside that operation."
    shown = [repr(op) for op in path]
    if len(shown) > _MAX_SHOWN:
        shown[2:-2] = [f"{len(shown) - 4} more operations"]
    raise DeadlockError(f"this would wait for {', which waits for '.join(shown)}, {why}")


def waits_for_itself(op: Operation) -> bool:
    """Whether `op`, having borrowed a turn, waits for something that is behind that turn."""
    return _waits_for(op, list(_held_up_by(op, set())))


CHILD_TASKS_COUNT = "A task started inside a hold counts as inside it until the hold ends."


def stuck_behind(roots: Iterable[Operation]) -> dict[Operation, Operation | None]:
    """Everything that cannot end before `roots` do, each with the operation that holds it up."""
    return dict(_search(roots, _held_up_by))


def _waits_for(target: Operation, roots: Sequence[Operation]) -> bool:
    """Search from both ends in step, since thousands may be in line on either side."""
    sought = set(roots)
    back, forth = _search([target], _holding_up), _search(roots, _held_up_by)
    return any(a in sought or b is target for (a, _), (b, _) in zip(back, forth, strict=False))


def _search(
    roots: Iterable[Operation], edges: Edges
) -> Iterator[tuple[Operation, Operation | None]]:
    """Each operation that `edges` lead to, breadth first, with the one that led to it."""
    frontier = list(dict.fromkeys(roots))
    seen = set(frontier)
    passed: set[Turn] = set()
    yield from ((root, None) for root in frontier)
    for op in frontier:
        for other in edges(op, passed):
            if other not in seen and other.state is not DONE:
                seen.add(other)
                frontier.append(other)
                yield other, op


def _holding_up(op: Operation, passed: set[Turn]) -> Iterator[Operation]:
    for turn in op.turns.values():
        if turn.previous is not None and turn not in passed:
            passed.add(turn)
            yield from turn.previous.members
    yield from (op.awaited or {}).values()


def _held_up_by(op: Operation, passed: set[Turn]) -> Iterator[Operation]:
    for turn in op.turns.values():
        if turn.next is not None and turn not in passed:
            passed.add(turn)
            yield from turn.next.members
    yield from op.followers or ()
    for waiter in op.waiters or ():
        yield from waiter.holding
