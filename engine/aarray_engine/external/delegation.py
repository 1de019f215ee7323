"""`delegate`: work that is done elsewhere, and cancelled when nobody can reach its result."""

from __future__ import annotations

import contextlib
import traceback
import weakref
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

from aarray_engine.api.submission import keep_alive, line_up
from aarray_engine.errors import AarrayError
from aarray_engine.order import failures
from aarray_engine.order.operation import COROUTINE, DONE, RUNNING, Job, Operation, VarState
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, marks, tracing
from aarray_engine.run.engine import engine

if TYPE_CHECKING:
    import asyncio

Start = Callable[[], Coroutine[Any, Any, None]]


def delegate(
    name: str,
    start: Start,
    loop: asyncio.AbstractEventLoop,
    reads: Sequence[VarState],
    output: VarState,
) -> None:
    """From any thread, queue `start()` as a task on `loop`, to fill the new variable `output`.

    The caller keeps the `keep_alive` of `output`. Without that, or work that depends on it, the
    operation is dropped even while it runs. The engine lets go of `start` when it has ended.
    """
    op = Operation(COROUTINE, name, reads, (output,))
    op.loop = loop
    op.on_grant = partial(_admit, loop)
    op.priority = context.current_priority.get()
    line_up(op, _Delegated(start), droppable=True, prepare=partial(_keep_while_wanted, output))


class _Delegated(Job):
    __slots__ = ("start",)

    def __init__(self, start: Start) -> None:
        self.start = start


def _keep_while_wanted(output: VarState, op: Operation) -> None:
    keep_alive(output).lease = op.live_lease()


def _admit(loop: asyncio.AbstractEventLoop, op: Operation) -> bool:
    failure = op.failed_input()
    if failure is not None:
        engine.fail(op, failure, inherited=True)
        return True
    op.state = RUNNING
    tracing.started(op)
    engine.wakeups.append(partial(_call_on, loop, partial(_begin, op, loop)))
    return False


def _call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object], *_: object) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, which the watcher will notice.
        loop.call_soon_threadsafe(callback, context=Context())


def _begin(op: Operation, loop: asyncio.AbstractEventLoop) -> None:
    lease = op.live_lease()
    job = lease.jobs[0] if lease is not None and lease.jobs else None
    if lease is None or not isinstance(job, _Delegated):
        _end(op, None)
        return
    task = loop.create_task(job.start(), name=f"aarray {op.name}")
    task.add_done_callback(partial(_task_ended, op))
    # This also keeps the task, which a loop holds only weakly.
    op.result = weakref.ref(lease, partial(_call_on, loop, task.cancel))


def _task_ended(op: Operation, task: asyncio.Task[None]) -> None:
    cancelled = AarrayError(f"{op.name} was cancelled, as happens when its event loop closes")
    error = cancelled if task.cancelled() else task.exception()
    _end(op, error)
    if error is not None:
        traceback.clear_frames(error.__traceback__)  # Or a cycle would keep the inputs alive.


@uninterrupted
def _end(op: Operation, error: BaseException | None) -> None:
    is_wanted = op.live_lease() is not None
    failure = failures.capture(error, op.name, op.site) if error is not None and is_wanted else None
    with lock:
        op.result = None
        if op.state is DONE:  # The process forked meanwhile.
            return
        if not is_wanted:
            engine.backlog.totals["dropped"] += 1
            marks.dropped(op.writes)
        elif failure is None:
            marks.written(op.writes)
        else:
            engine.fail(op, failure, spoilt=True)
        engine.end(op)
    engine.settle()
