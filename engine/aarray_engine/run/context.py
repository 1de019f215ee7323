"""What follows a task: its priority, its scopes, and the holds and kernels that it is inside."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar

from aarray_engine.order import failures
from aarray_engine.order.failures import Failure
from aarray_engine.order.operation import DONE, KERNEL, LAUNCHED, Group, Operation, VarState
from aarray_engine.process.blocks import with_block
from aarray_engine.process.callsite import Site, caller


class ScopeState:
    """The unfinished work and the failures of one scope."""

    def __init__(self) -> None:
        self.open = True
        self.pending: dict[Operation, None] = {}
        self.failures: dict[Failure, None] = {}


# A child task keeps these after the block that set them has ended, and a block may end in
# another task. So entries are never trusted to be removed: readers skip those that have ended.
scopes: ContextVar[tuple[ScopeState, ...]] = ContextVar("aarray scopes", default=())
inside: ContextVar[tuple[Operation, ...]] = ContextVar("aarray inside", default=())

current_priority: ContextVar[int] = ContextVar("aarray priority", default=0)
#: The group of the task's latest step.
last_group: ContextVar[Group | None] = ContextVar("aarray group", default=None)


def open_scopes() -> tuple[ScopeState, ...]:
    found = scopes.get()
    return found and tuple(scope for scope in found if scope.open)


def enclosing() -> tuple[Operation, ...]:
    """The unfinished holds and kernels that the caller is inside, outermost first."""
    found = inside.get()
    return found and tuple(op for op in found if op.state not in (DONE, LAUNCHED))


def holds(var: VarState) -> bool:
    """Whether the caller is inside an operation that has `var`, and so may borrow its turn."""
    return bool(inside.get()) and any(var in op.turns for op in enclosing())


def submitted_at() -> Site:
    """The line that submitted the kernel that is running, or else the user's present line."""
    found = enclosing()
    return found[-1].site if found and found[-1].kind is KERNEL else caller()


def report(failure: Failure, within: tuple[ScopeState, ...], inherited: bool = False) -> None:
    """Leave `failure` for the innermost open scope to raise, or else for `wait_all`."""
    for scope in reversed(within):
        if scope.open:
            scope.failures[failure] = None
            return
    if not inherited:
        failures.unscoped.add(failure.report)


@with_block
def priority(level: int) -> Iterator[None]:
    """A ``with`` block whose work starts before other work, or after it.

    A priority chooses among the work that is free to start. It never overtakes a dependency, but
    raises whatever it waits for to its own level. Tasks that start in the block inherit it.

    Parameters
    ----------
    level : int
        Higher levels start first. Outside any block it is 0.

    Examples
    --------
    >>> with aa.priority(-1):  # Requests go first.
    ...     total = aa.sum(aa.ones(1_000_000))
    >>> await total.item()
    1000000.0
    """
    token = current_priority.set(operator.index(level))
    try:
        yield
    finally:
        with suppress(ValueError):  # The block ended in another task, which never had the level.
            current_priority.reset(token)
