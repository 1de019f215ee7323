"""The worker threads, and the GIL's hand-over to them."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable

from aarray_engine.process import guard, threads
from aarray_engine.process.guard import lock
from aarray_engine.settings import settings

Assignment = Callable[[], None]

_numbers = itertools.count(1)
_SPARES_EACH = 3  # So that workers, disk threads and streams all get some.


class Workers:
    """Threads that start on demand. Callers hold the engine's lock.

    `find_work` is called with the lock held, and what it returns without. That must call
    `look_again` before it releases more work, so that this worker counts as available for it.
    At most `limit()` threads are awake, and at most `max_idle()` are kept asleep.
    """

    def __init__(
        self,
        name: str,
        find_work: Callable[[], Assignment | None],
        limit: Callable[[], int],
        max_idle: Callable[[], int] | None = None,
    ) -> None:
        self._name = name
        self._find_work = find_work
        self._limit = limit
        self._max_idle = max_idle or limit
        self.forget_threads()

    def forget_threads(self) -> None:
        self._parked: list[threading.Lock] = []
        self.awake = self._started_in_exit = 0
        self._looking = 0  # Awake, and about to ask for work.
        _interval.want(self, False)
        self.share_gil(with_streams=False)

    @property
    def threads(self) -> int:
        return self.awake + len(self._parked)

    def wake(self, wanted: int) -> None:
        """See to it that `wanted` workers look for work, as far as the limit allows."""
        while self._looking < wanted and self.awake < self._limit():
            if self._parked:
                self._parked.pop().release()
            else:
                # Not here: starting waits for the new thread, where a finaliser may want the lock.
                guard.deferred.put(self._start_thread)
            if not self.awake:
                _interval.want(self, True)
            self.awake += 1
            self._looking += 1

    def look_again(self) -> None:
        self._looking += 1

    def share_gil(self, with_streams: bool) -> None:
        """A busy stream's threads need the GIL as promptly as a worker does."""
        _interval.want("streams", with_streams)

    def _start_thread(self) -> None:
        name = f"aarray-{self._name}-{next(_numbers)}"
        try:
            threads.start(name, self._work, self._started_in_exit < _SPARES_EACH)
            self._started_in_exit += threads.is_exiting()
        except RuntimeError:  # No thread is to be had. The watcher's next tick asks again.
            with lock:
                self.awake -= 1
                self._looking -= 1
                _interval.want(self, self.awake > 0)

    def _work(self) -> None:
        guard.this_thread.is_free, guard.this_thread.is_worker = False, True
        bell = threading.Lock()
        bell.acquire()
        while True:
            with lock:
                self._looking -= 1
                over_limit = self.awake > self._limit()
                assignment = None if over_limit else self._find_work()
                if assignment is None:
                    self.awake -= 1
                    if not self.awake:
                        _interval.want(self, False)
                    if len(self._parked) >= self._max_idle():
                        return
                    self._parked.append(bell)
            if assignment is None:
                while not bell.acquire(timeout=threads.NAP_SECONDS or -1):
                    pass
            else:
                assignment()
                del assignment  # An idle worker keeps nothing alive.


class _SwitchInterval:
    """Short while any of the engine's threads wants the GIL. Callers hold the engine's lock."""

    def __init__(self) -> None:
        self._wanted_by: set[object] = set()
        self._usual_interval: float | None = None
        self._our_interval = 0.0

    def want(self, who: object, wanted: bool) -> None:
        was_wanted = bool(self._wanted_by)
        (self._wanted_by.add if wanted else self._wanted_by.discard)(who)
        if bool(self._wanted_by) != was_wanted:
            (self._shorten_interval if wanted else self._restore_interval)()

    def _shorten_interval(self) -> None:
        # A busy loop drops the GIL at each poll and retakes it before a worker wakes. That
        # restarts the worker's wait, so at the default 5 ms it never gets to ask for a switch.
        usual = sys.getswitchinterval()
        if 0 < settings.switch_interval < usual:
            sys.setswitchinterval(settings.switch_interval)
            self._usual_interval, self._our_interval = usual, sys.getswitchinterval()

    def _restore_interval(self) -> None:
        if self._usual_interval is not None and sys.getswitchinterval() == self._our_interval:
            # CPython truncates to microseconds, so a bare round trip could lose one each time.
            sys.setswitchinterval(self._usual_interval + 1e-7)
        self._usual_interval = None


_interval = _SwitchInterval()
