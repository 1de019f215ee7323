"""Waits for many operations at once: `scope` and `wait_all`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from functools import partial

from aarray_engine.api.submission import line_up
from aarray_engine.order import failures
from aarray_engine.order.operation import WAIT, WORK, Operation
from aarray_engine.process.exits import SureExit
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.wait.task import Task

_WAIT_ALL = "wait_all"


def wait_all() -> Task[None]:
    """Wait for all the work that any task or thread has submitted so far.

    It suits the end of a script or a benchmark. In a server, use `scope`, which waits only for the
    caller's own work.

    Returns
    -------
    Task
        It raises the first failure that nobody has seen, of the work outside any scope.
    """

    def prepare(op: Operation) -> None:
        failures.unscoped.collectors += 1
        # An earlier call stands for the work before it, so many calls cost no more than one.
        for other in itertools.islice(reversed(engine.backlog.operations), 1, None):
            if other.kind in WORK:
                op.follow(other)
            elif other.name is _WAIT_ALL and other.kind is WAIT:
                op.follow(other)
                break

    def collect(op: Operation) -> bool:
        failures.unscoped.collectors -= 1
        op.failure = failures.first_unseen(failures.unscoped)
        failures.unscoped.clear()
        if op.failure is not None:  # This wait may have been cancelled, and another may follow.
            failures.unscoped.add(op.failure.report)
        return True

    return _barrier(_WAIT_ALL, prepare, collect)


class Scope(SureExit):
    """A block that waits for the work submitted inside it, and raises its unseen failures."""

    def __init__(self) -> None:
        self._state = context.ScopeState()
        self._state.open = False

    def _is_open(self) -> bool:
        return self._state.open

    def __enter__(self) -> None:
        self._state = context.ScopeState()
        context.scopes.set((*context.open_scopes(), self._state))

    async def __aenter__(self) -> None:
        self.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            while (rest := self._rest(error)) is not None:
                rest.result()
        except BaseException as interruption:
            self._close(interruption)
            raise
        self._close(error)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            while (rest := self._rest(error)) is not None:
                await rest
        except BaseException as interruption:
            self._close(interruption)
            raise
        self._close(error)

    def _rest(self, error: BaseException | None) -> Task[None] | None:
        """A wait for what is left, which may submit more. A cancelled block does not wait."""
        if not self._state.pending or (error is not None and not isinstance(error, Exception)):
            return None
        return _barrier("the end of a scope", partial(_follow, self._state.pending), lambda _: True)

    @uninterrupted
    def _close(self, error: BaseException | None) -> None:
        with lock:
            self._state.open = False
            found, self._state.failures = self._state.failures, {}
        if error is None:
            failure = failures.first_unseen(failure.report for failure in found)
            if failure is not None:
                raise failure.exception()


def scope() -> Scope:
    """A block that waits for the work submitted inside it, and raises its first unseen failure.

    Use ``async with``, or ``with`` in a plain thread. Tasks that start in the block count as inside
    it until it ends. It may end in another task than it began in, as a fixture does. A block that
    is cancelled does not wait.

    Examples
    --------
    >>> x = aa.zeros(1_000_000)
    >>> async with aa.scope():
    ...     x += 1
    >>> x.is_ready
    True
    """
    return Scope()


def _barrier(
    name: str, prepare: Callable[[Operation], None], on_grant: Callable[[Operation], bool]
) -> Task[None]:
    op = Operation(WAIT, name)
    op.on_grant = on_grant
    return line_up(op, prepare=prepare)


def _follow(operations: Iterable[Operation], barrier: Operation) -> None:
    for op in operations:
        if op.kind in WORK:
            barrier.follow(op)
