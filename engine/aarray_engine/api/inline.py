"""Runs a tiny kernel at its call, where nothing is in its way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from aarray_engine.api import captures, pacing
from aarray_engine.order import failures
from aarray_engine.order.operation import VarState
from aarray_engine.process import callsite
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, tracing
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings


def run_now(
    name: str,
    kernel: Callable[..., object],
    arguments: Sequence[object],
    reads: Iterable[VarState],
    writes: Sequence[VarState],
    has_written: Callable[[], bool] | None = None,
) -> bool:
    """Run a kernel of a few microseconds on this thread, if nothing is in its way.

    False means that nothing happened, and the work must be submitted. An error from the kernel
    is not raised but marks `writes`, as it would on a worker; `has_written` is as for a `Job`.
    Ctrl-C may end a kernel with one output part-way, as it may a NumPy function.
    """
    if engine.captures and captures.current() is not None:
        return False
    engine.calls = calls = engine.calls + 1
    if not calls % pacing.CALLS_PER_CHECK:
        pacing.check()
    # Not `uninterrupted`, which costs too much here, so any step must be safe to end on. The lock
    # is taken as in `guard.locked`. Since 3.12 a loop whose body ends in an `if` jumps back from
    # outside the `try`, and Ctrl-C at that jump would leave it held. Hence each `continue`.
    try:
        lock.acquire()
        if engine.backlog.full or settings.mode == "shuffled":
            return False
        for var in reads:
            turn = var.last_turn
            if (
                var.failure is None
                and var.stream is None
                and not var.always_queued
                and (turn is None or not (turn.exclusive or turn.previous is not None))
            ):
                continue
            return False
        for var in writes:
            if (
                var.last_turn is None
                and var.failure is None
                and var.stream is None
                and not var.copies_on_write
                and not var.always_queued
            ):
                continue
            return False
        if engine.observers:
            if (timed := tracing.inline(engine.observers, name, kernel, reads, writes)) is None:
                return False
            kernel = timed
        if len(writes) > 1:
            kernel = uninterrupted(kernel)  # All or none.
        engine.backlog.ran_inline += 1
        try:
            for var in writes:
                var.last_version += 1
                var.intact = True
                if var.next_write is None:
                    continue
                var.next_write.site, var.next_write = callsite.caller(), None
            kernel(*arguments)
        except Exception as error:
            if not writes:
                return False  # Nothing here can carry the error, but a submitted job's task can.
            _fail_inline(name, error, writes, has_written)
    finally:
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:
            pass
    return True


@uninterrupted
def _fail_inline(
    name: str, error: Exception, writes: Sequence[VarState], has_written: Callable[[], bool] | None
) -> None:
    failure = failures.capture(error, name, callsite.caller())
    for var in writes:
        var.failure = failure
        var.intact = has_written is not None and not has_written()
    engine.backlog.totals["failed"] += 1
    context.report(failure, context.open_scopes())
