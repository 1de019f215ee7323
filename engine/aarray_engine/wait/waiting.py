"""Waits for an operation, from a task or by blocking a thread."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from aarray_engine.errors import AarrayError, BlockingWarning
from aarray_engine.order import deadlock
from aarray_engine.order.operation import CHEAP_WORK, READY, WAITING, Group, Operation, Waiter
from aarray_engine.process import callsite, guard
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import interruptibly, uninterrupted
from aarray_engine.process.loops import Loop, TrioLoop, running_loop as running_loop
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings

if TYPE_CHECKING:
    import asyncio

_AWAITS_PER_YIELD = 16
_SIGNAL_CHECK_SECONDS = 0.2  # On Windows, Ctrl-C does not interrupt a wait for a lock.


class _Streak(threading.local):
    """What this thread has done since its loop last had a turn."""

    awaits = 0
    work: float = 0  # Beyond tiny calls.


streak = _Streak()


def should_yield() -> bool:
    """Whether an await of finished work should give the loop a turn all the same."""
    streak.awaits = awaits = streak.awaits + 1
    if awaits < _AWAITS_PER_YIELD and not streak.work:
        return False
    streak.awaits = streak.work = 0
    return running_loop() is not None


def suspend(op: Operation) -> Generator[Any, None, None]:
    """The body of an `__await__` that ends when `op` is resolved."""
    if not op.resolved:
        loop = running_loop()
        if isinstance(loop, TrioLoop):
            return (yield from _wait_under_trio(loop, op).__await__())
        if (future := future_for(op, loop)) is not None:
            return (yield from future)
    if should_yield():
        yield from give_turn()


def give_turn() -> Generator[Any, None, None]:
    """Let the loop's other tasks run."""
    loop = running_loop()
    if isinstance(loop, TrioLoop):
        yield from loop.trio.lowlevel.checkpoint().__await__()
    else:
        yield


async def _wait_under_trio(loop: TrioLoop, op: Operation) -> None:
    resolved = loop.trio.Event()
    waiter = _register(op, partial(loop.wake, resolved), blocks=False)
    if waiter is not None:
        try:
            await resolved.wait()
        finally:
            _forget(op, waiter)
    elif should_yield():
        await loop.trio.lowlevel.checkpoint()


def future_for(op: Operation, loop: Loop | None) -> asyncio.Future[None] | None:
    """A future for one waiter alone, so that cancelling it cancels no other."""
    if loop is None or isinstance(loop, TrioLoop):
        raise AarrayError(
            "awaiting needs a running asyncio loop, or Trio 0.29 or later. "
            "In a thread, use `.result()`."
        )
    future: asyncio.Future[None] = loop.create_future()
    waiter = _register(op, partial(wake_loop, loop, future), blocks=False)
    if waiter is None:
        return None
    future.add_done_callback(partial(_forget, op, waiter))
    return future


def block(
    op: Operation, timeout: float | None = None, warning: Callable[[], str] | None = None
) -> None:
    """Block this thread until `op` is resolved. `warning` words a loop's one, if it has any."""
    if not op.resolved:
        _block(op, timeout, warning)


@uninterrupted
def _block(op: Operation, timeout: float | None, warning: Callable[[], str] | None) -> None:
    bell = threading.Lock()
    bell.acquire()
    loop = running_loop()
    waiter = _register(op, bell.release, blocks=True)
    if waiter is None:
        return
    try:
        if loop is not None:
            usual = f"waiting for {op.name} blocks the event loop. Await it first."
            if message := warning() if warning else usual:
                callsite.warn(message, BlockingWarning)
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not op.resolved:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise TimeoutError(f"{op} did not finish within {timeout} s")
            interruptibly(bell.acquire, True, min(remaining, _SIGNAL_CHECK_SECONDS))
    finally:
        _forget(op, waiter)


def flush(groups: Iterable[Operation] | None = None) -> None:
    """Let these open groups start, or all of them."""
    if engine.open_groups and not guard.is_locked_here():
        _flush(groups)


@uninterrupted
def _flush(groups: Iterable[Operation] | None) -> None:
    with lock:
        engine.close_all(groups)


def refuse_reentry() -> None:
    if sys.is_finalizing():
        raise AarrayError("the interpreter is shutting down, and aarray's workers have stopped")
    if guard.is_locked_here():
        raise AarrayError(
            "aarray was called from a finaliser, signal handler or warning hook that "
            "interrupted aarray itself. Hand the call to a loop or a thread instead."
        )


@uninterrupted
def _register(op: Operation, wake: Callable[[], object], blocks: bool) -> Waiter | None:
    """None if there is nothing left to wait for."""
    refuse_reentry()
    with lock:
        if op.resolved:
            return None
        if isinstance(op, Group) and _is_cheap(op):
            if op.is_open:
                engine.close(op)
            waiter, assignment = None, engine.claim(op)
            streak.work += op.work
        else:
            waiter = _add_waiter(op, wake, blocks)
    if waiter is None:
        engine.run_here(assignment)
    engine.settle()
    return waiter


def _is_cheap(group: Group) -> bool:
    """Whether running it takes less time than waiting for a worker to."""
    return (
        group.work <= CHEAP_WORK
        and (group.state is READY or (group.state is WAITING and not group.blocked))
        and group.stream is None
        and settings.mode == "threaded"
        and not engine.launchers.busy
    )


def _add_waiter(op: Operation, wake: Callable[[], object], blocks: bool) -> Waiter:
    holding = inside = context.enclosing()
    if blocks and engine.backlog.by_loop:
        holding = (*inside, *engine.backlog.needing_this_thread(running_loop()))
    if holding:
        deadlock.check_wait(op, holding, len(inside), engine.backlog)
    waiter = Waiter(wake, holding)
    engine.add_waiter(op, waiter)
    # Only a raised priority counts, or waiting for background work would make it ordinary.
    if (level := context.current_priority.get()) > 0:
        engine.lift(level, [op])
    engine.close_all((op, context.last_group.get() or op))
    return waiter


def _forget(op: Operation, waiter: Waiter, _future: object = None) -> None:
    if not op.resolved:
        _withdraw(op, waiter)


@uninterrupted
def _withdraw(op: Operation, waiter: Waiter) -> None:
    with lock:
        engine.remove_waiter(op, waiter)


def wake_loop(loop: asyncio.AbstractEventLoop, future: asyncio.Future[None]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, and its waiter with it.
        loop.call_soon_threadsafe(_resolve, future)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
