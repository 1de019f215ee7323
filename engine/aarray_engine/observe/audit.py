"""What a stretch of the program has left behind, in any task or thread. For tests."""

from __future__ import annotations

from aarray_engine.errors import AarrayError
from aarray_engine.observe.watches import wait_for
from aarray_engine.order import deadlock, failures
from aarray_engine.order.failures import Failure, Report
from aarray_engine.order.operation import HOLD, RUNNING, WORK, Operation
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.wait.task import Task


class Audit:
    """Covers what begins between its creation and `close`."""

    @uninterrupted
    def __init__(self) -> None:
        #: The holds that their owners did not end, each with its line.
        self.leaked_holds: list[str] = []
        self._scopes = context.open_scopes()
        with lock:
            self._earlier = {*engine.backlog.operations, *self._reports()}
            engine.abandon_listeners.append(self._note)

    @uninterrupted
    def rest(self) -> Task[None] | None:
        """A wait for the work that no open hold keeps from finishing. None if there is none."""
        with lock:
            stuck = deadlock.stuck_behind(filter(_is_open_hold, self._operations()))
            work = [op for op in self._operations() if op.kind in WORK and op not in stuck]
        return wait_for("the end of an isolated block", work)

    @uninterrupted
    def end_holds(self) -> None:
        """End the holds that are still open, which would otherwise keep their arrays for good."""
        with lock:
            for op in filter(_is_open_hold, self._operations()):
                engine.abandon(op, AarrayError(f"{op.name} outlived its isolated block"))
        engine.settle()

    @uninterrupted
    def close(self) -> list[BaseException]:
        """The failures that nobody saw. They count as seen from now on."""
        with lock:
            engine.abandon_listeners.remove(self._note)
            reports = [each for each in self._reports() if each not in self._earlier]
        return [Failure(report).exception() for report in reports if not report.seen]

    def _operations(self) -> list[Operation]:
        return [op for op in engine.backlog.operations if op not in self._earlier]

    def _reports(self) -> list[Report]:
        scoped = (failure.report for scope in self._scopes for failure in scope.failures)
        return [*failures.unscoped, *scoped]

    def _note(self, op: Operation) -> None:
        if _is_open_hold(op) and op not in self._earlier:
            self.leaked_holds.append(repr(op))


def _is_open_hold(op: Operation) -> bool:
    return op.kind is HOLD and op.state is RUNNING
