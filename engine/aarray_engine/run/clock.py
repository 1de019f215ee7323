"""A thread for what no caller is there to do: finalisers' deferred calls, and regular checks."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from contextvars import Context
from queue import Empty

from aarray_engine.process import guard, threads

_TICK_SECONDS = 0.01


class Clock:
    """Calls `tick` regularly while it is `ticking`, and otherwise sleeps until it is roused."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self.tick = tick
        self.forget_thread()

    def forget_thread(self) -> None:
        self._claim = threading.Lock()
        self.started = self.ticking = False

    def start(self) -> bool:
        """False if Python is exiting and starts no thread.

        Callers must not hold the engine's lock, which a finaliser on the new thread may want.
        """
        has_thread = True
        if self._claim.acquire(blocking=False):
            # A free-threaded build gives a new thread the context of the one that starts it.
            try:
                Context().run(threads.reserve)
                Context().run(threads.start, "aarray-watcher", self._watch)
            except RuntimeError:
                if not threads.is_exiting():
                    self._claim.release()
                    raise
                has_thread = False
            self.started = True
        return has_thread

    def rouse(self) -> None:
        """Callers hold the engine's lock."""
        self.ticking = True
        guard.deferred.put(lambda: None)

    def _watch(self) -> None:
        guard.this_thread.is_free = False
        next_tick = 0.0
        while True:
            wait = max(next_tick - time.monotonic(), 0) if self.ticking else None
            with contextlib.suppress(Empty):
                guard.deferred.get(timeout=wait)()
            if wait is None:  # It has just been roused, and the work needs no check yet.
                next_tick = time.monotonic() + _TICK_SECONDS
            elif time.monotonic() >= next_tick:
                self.tick()
                next_tick = time.monotonic() + _TICK_SECONDS
