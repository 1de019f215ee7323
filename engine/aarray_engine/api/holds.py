"""Holds: a block of the caller's own code that takes turns on variables."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from aarray_engine.api.submission import line_up
from aarray_engine.errors import AarrayError
from aarray_engine.order import failures
from aarray_engine.order.operation import DONE, HOLD, READY, RUNNING, Operation, VarState
from aarray_engine.process import guard
from aarray_engine.process.exits import SureExit
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, launching, tracing
from aarray_engine.run.engine import engine
from aarray_engine.run.streams import Launch, Stream
from aarray_engine.wait import waiting

T = TypeVar("T")

READ_HOLD, WRITE_HOLD = "a read hold", "a write hold"


class Hold(SureExit, Generic[T]):
    """Locks variables together for a `with` or `async with` block, which receives `expose()`.

    It takes its place in line on entry, and raises a variable's failure there. An exception
    that leaves the block fails the variables held for writing. What the block launched on a
    device is a launch on `stream`.
    """

    def __init__(
        self,
        reads: Sequence[VarState],
        writes: Sequence[VarState],
        expose: Callable[[], T],
        name: str | None = None,
        stream: Stream | None = None,
    ) -> None:
        self._stream = stream
        self._reads = reads
        self._writes = writes
        # In `with (x + 1).read():` the array is gone before the hold takes its place in line.
        self._wanted = [var.keep_alive_ref and var.keep_alive_ref() for var in (*reads, *writes)]
        self._expose = expose
        self._name = name or (WRITE_HOLD if writes else READ_HOLD)
        self._op: Operation | None = None

    async def __aenter__(self) -> T:
        op = self._new_operation(on_loop=True)
        try:
            self._line_up(op)
            await _granted(op)
            return self._enter(op)
        except BaseException:
            self._leave(None)
            raise

    def __enter__(self) -> T:
        op = self._new_operation(on_loop=False)
        try:
            self._line_up(op)
            waiting.block(op)
            return self._enter(op)
        except BaseException:
            self._leave(None)
            raise

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leave(error)  # Never awaits: a cancelled scope would cancel that too.

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._leave(error)

    def _is_open(self) -> bool:
        return self._op is not None and self._op.state is not DONE

    def _new_operation(self, on_loop: bool) -> Operation:
        if self._op is not None:
            raise AarrayError("this hold is in use. Make a new one for each `with` block.")
        op = Operation(HOLD, self._name, (*self._reads, *self._writes), self._writes)
        op.loop = waiting.running_loop() if on_loop else None
        op.on_grant = _admit
        return op

    def _line_up(self, op: Operation) -> None:
        line_up(op, prepare=partial(setattr, self, "_op"))

    @uninterrupted
    def _enter(self, op: Operation) -> T:
        if op.failure is not None:
            raise op.failure.exception()
        exposed = self._expose()
        with lock:
            op.state = RUNNING
            tracing.started(op)
            if (loop := waiting.running_loop()) is not None:
                engine.backlog.attach_to_loop(
                    op, loop
                )  # Even a plain `with` may await from here on.
        context.inside.set((*context.enclosing(), op))
        return exposed

    @uninterrupted
    def _leave(self, error: BaseException | None) -> None:
        op, self._op = self._op, None
        if op is None:
            return
        failure = None
        if error is not None and op.writes:
            failure = failures.capture(error, op.name, op.site)
            failure.report.seen = True  # It is on its way up the holder's stack.
        launch = None
        if self._stream is not None and op.state is RUNNING:
            with lock:
                launch = Launch(self._stream, op)
            with contextlib.suppress(Exception):  # The stream's waiter reports a failed device.
                launch.run(lambda: None, waits=False)
        release = partial(_release, op, failure, launch)
        # The collector may be closing an abandoned coroutine, inside the engine or an allocator.
        if isinstance(error, GeneratorExit) or guard.is_locked_here() or sys.is_finalizing():
            guard.finalise(release, engine.settle)
        else:
            with lock:
                release()
            engine.settle()


def _admit(op: Operation) -> bool:
    op.failure = op.failed_input()
    if op.failure is not None:
        return True
    op.state = READY
    engine.resolve(op)
    return False


@types.coroutine
def _granted(op: Operation) -> Generator[Any, None, None]:
    yield from waiting.suspend(op)


def _release(op: Operation, failure: failures.Failure | None, launch: Launch | None) -> None:
    if op.state is DONE:  # Its loop closed, or the process forked.
        return
    if failure is not None:
        engine.fail(op, failure, spoilt=True)
    if launch is None:
        engine.end(op)
    else:
        engine.backlog.detach_from_loop(op)
        launching.leave_to_device(engine, launch)
