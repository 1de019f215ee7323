"""Keeps callers from outrunning the workers, and a task from keeping its loop for long."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextvars import Context, ContextVar
from time import perf_counter

from aarray_engine.errors import BlockingWarning, OverloadedError
from aarray_engine.order.operation import CHEAP_WORK, WAIT, Operation
from aarray_engine.process import callsite, guard
from aarray_engine.process.blocks import with_block
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.process.loops import Loop
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task, completed

MAX_SUBMITTING_SECONDS = 0.05
CALLS_PER_CHECK = 32
_WORK_PER_TURN = 2 * CHEAP_WORK
# A longer gap between two checks went on something other than aarray's calls.
_MAX_GAP_SECONDS = 0.005

is_admitted: ContextVar[bool] = ContextVar("aarray admitted", default=False)


class _ThisLoop(threading.local):
    watched: Loop | None = None  # The loop that will call `_on_turn` when its task yields.
    turn = object()  # Replaced then.


_this_loop = _ThisLoop()
#: The task's latest turn of the loop, how long it has submitted in that, and when it last did.
_stretch: ContextVar[tuple[object, float, float]] = ContextVar("aarray turn", default=(None, 0, 0))
_has_warned: ContextVar[bool] = ContextVar("aarray warned", default=False)


def watch_loop() -> bool:
    """See to it that this thread's open groups start when its task yields. False off a loop."""
    loop = waiting.running_loop()
    if loop is not None and loop is not _this_loop.watched:
        loop.call_soon(_on_turn, context=Context())
        _this_loop.watched = loop
    return loop is not None


def _on_turn() -> None:
    _this_loop.watched, _this_loop.turn = None, object()
    waiting.streak.work = 0
    if engine.open_groups:
        thread = threading.get_ident()
        if groups := [group for group in engine.open_groups.copy() if group.thread == thread]:
            waiting.flush(groups)


def affords(work: float) -> bool:
    """Whether a call that is more than tiny should try `run_now`. If so, its work is counted.

    Opening a group, and waiting for it, costs a loop's thread more than a cheap kernel does. But a
    further step costs little, and so only the first few such kernels of a turn run at their calls.
    """
    group = context.last_group.get()
    if work > CHEAP_WORK or (group is not None and group.is_open):
        return False
    if waiting.streak.work + work > _WORK_PER_TURN or not watch_loop():
        return False
    waiting.streak.work += work
    return True


def check() -> None:
    """Warn, once, a task that has gone on submitting for long without yielding."""
    if settings.mode == "serial" or guard.is_locked_here() or not watch_loop():
        return
    now, (turn, seconds, last) = perf_counter(), _stretch.get()
    seconds = seconds + min(now - last, _MAX_GAP_SECONDS) if turn is _this_loop.turn else 0
    _stretch.set((_this_loop.turn, seconds, now))
    # As an error, the warning must not stop work that was admitted whole.
    if seconds > MAX_SUBMITTING_SECONDS and not (_has_warned.get() or is_admitted.get()):
        _has_warned.set(True)
        callsite.warn(
            f"this task has made array calls for over {MAX_SUBMITTING_SECONDS * 1e3:.0f} ms "
            "without yielding, which blocks the event loop. Put `await asyncio.sleep(0)` between "
            "them, or use fewer, larger calls.",
            BlockingWarning,
        )


@with_block
def admitted(name: str, exempt: bool = False) -> Iterator[None]:
    """Meet the backlog's limits once, on entry, for all that the block submits. Or not at all."""
    while engine.backlog.full and not (exempt or context.enclosing() or is_admitted.get()):
        wait_for_room(name)
    token = is_admitted.set(True)
    try:
        yield
    finally:
        is_admitted.reset(token)


def ready() -> Task[None]:
    """A task that ends when the backlog is under its soft limits.

    Await it in a loop that could queue work faster than the workers finish it. The limits are
    ``soft_pending`` and ``soft_pending_bytes`` of `configure`. Inside a hold or a function that
    aarray runs, it ends at once.

    Examples
    --------
    >>> total = aa.zeros(1000)
    >>> for _ in range(100):
    ...     await aa.ready()
    ...     total += 1
    """
    if context.enclosing():
        return completed(None)
    waiting.refuse_reentry()
    op = None if engine.backlog.has_room(hard=False) else _room_wait(hard=False)
    return completed(None) if op is None else Task(op)


def wait_for_room(name: str) -> None:
    if settings.overload == "raise" and waiting.running_loop() is not None:
        waiting.flush()
        with lock:
            engine.backlog.totals["refused"] += 1
        raise OverloadedError(
            f"{name} was not submitted: the backlog has {engine.backlog.count} operations "
            f"(max_pending={settings.max_pending}) holding {engine.backlog.nbytes} bytes "
            f"(max_pending_bytes={settings.max_pending_bytes}). Pace the caller with "
            '`await aa.ready()`, or in a notebook use configure(overload="wait").'
        )
    op = _room_wait(hard=True)
    if op is not None:
        waiting.block(op)


@uninterrupted
def _room_wait(hard: bool) -> Operation | None:
    waiting.refuse_reentry()
    with lock:
        if engine.backlog.has_room(hard):
            return None
        op = engine.backlog.room_waits.get(hard)
        if op is None:
            op = engine.backlog.room_waits[hard] = Operation(WAIT, "room in the backlog")
            op.on_grant = lambda op: True
            engine.add(op)
        engine.close_all()
        return op
