"""The one lock around the engine's state, and a way round it for finalisers.

The collector may run a finaliser while its own thread holds the lock. A hold's release or a drop is
then left to the watcher thread, and a submission or wait raises `AarrayError`. They are also left
to it when another thread keeps the lock for long. See `finalise`.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from aarray_engine.process.interrupts import uninterrupted

A = TypeVar("A")
T = TypeVar("T")

FINALISER_WAIT_SECONDS = 0.5

# Re-entrant only so that a thread can ask whether it holds it: the garbage collector may run a
# finaliser anywhere, also halfway through a change to the engine's state.
lock = threading.RLock()
is_locked_here: Callable[[], bool] = lock._is_owned  # type: ignore[attr-defined]

# The watcher thread runs these. `SimpleQueue.put` is safe in a finaliser.
deferred: SimpleQueue[Callable[[], object]] = SimpleQueue()


def locked(function: Callable[[A], T], argument: A) -> T:
    """For a caller that is not `uninterrupted`: in 3.14 Ctrl-C can make `with lock` keep it."""
    try:
        lock.acquire()
        return function(argument)
    finally:
        try:  # noqa: SIM105 - Ctrl-C could land in `suppress`.
            lock.release()
        except RuntimeError:  # Ctrl-C ended the wait for it.
            pass


def when_unlocked(callback: Callable[[], object]) -> None:
    """Run `callback` now, or on the watcher thread if this thread is inside the engine."""
    if is_locked_here():
        deferred.put(callback)
    elif not sys.is_finalizing():  # By then a thread may have been stopped with the lock held.
        callback()


@uninterrupted
def finalise(change: Callable[[], object], then: Callable[[], object] | None = None) -> None:
    """For a finaliser: call `change` under the lock and `then` outside it, now or on the watcher.

    The collector may have stopped this thread inside another lock, which the holder of ours needs
    in order to free something. So this wait must end.
    """
    if sys.is_finalizing():
        return
    if is_locked_here() or not lock.acquire(timeout=FINALISER_WAIT_SECONDS):
        deferred.put(partial(finalise, change, then))
        return
    try:
        change()
    finally:
        lock.release()
    if then is not None:
        then()


class _ThisThread(threading.local):
    #: Whether serial mode may run other ready work here. Not on the engine's own threads, nor on
    #: top of a running operation, which that work might wait for.
    is_free = True
    is_worker = False


this_thread = _ThisThread()
