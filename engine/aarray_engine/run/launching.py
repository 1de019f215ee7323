"""The end of an operation that a device is still working on."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from aarray_engine.order import failures
from aarray_engine.order.operation import DONE, LAUNCHED, Operation
from aarray_engine.process.guard import lock
from aarray_engine.run.streams import Launch

if TYPE_CHECKING:
    from aarray_engine.run.engine import Engine


def leave_to_device(engine: Engine, launch: Launch) -> None:
    """Leave a launched operation to its stream's waiter, and release what can follow it."""
    op = launch.operation
    if op.state is DONE:
        return
    engine.running.pop(op, None)
    engine.blocking.discard(op)
    op.state, op.launch = LAUNCHED, launch
    granted: list[Operation] = []
    launch.leave_lines(granted)
    engine.backlog.recount(launch.variables)
    engine.launchers.busy[launch.stream] = None
    launch.stream.waiter.put(partial(_await_device, engine, launch))
    engine.advance(granted)


def _await_device(engine: Engine, launch: Launch) -> None:
    op, failure = launch.operation, None
    try:
        launch.finish()
    except Exception as error:
        failure = failures.capture(error, op.name, op.site)
    with lock:
        launch.forget()
        engine.backlog.recount(launch.variables)
        launch.variables.clear()
        if failure is not None:
            failure.report.seen = launch.has_failed
            if not launch.has_failed:
                engine.fail(op, failure, spoilt=True)
        engine.end(op)
    engine.wake_waiters()
