"""Keeps the streams' launchers at work. Callers hold the engine's lock."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from aarray_engine.order.operation import Operation
from aarray_engine.process.guard import lock
from aarray_engine.run.streams import Stream
from aarray_engine.run.workers import Assignment, Workers


class Launchers:
    """`start` is called with the lock held, and what it returns without."""

    def __init__(
        self,
        workers: Workers,
        start: Callable[[Operation], Assignment],
        has_stopped: Callable[[], bool],
    ) -> None:
        self._workers = workers
        self._start = start
        self._has_stopped = has_stopped
        self.busy: dict[Stream, None] = {}  # With work that is ready, launching or on the device.

    def wake(self) -> None:
        for stream in list(self.busy):
            stream.launcher.start_if_needed()  # Either may have been refused its thread.
            stream.waiter.start_if_needed()
            if stream.is_launching:
                continue
            if self._can_launch(stream):
                stream.is_launching = True
                stream.launcher.put(partial(self._launch_all, stream))
            elif not (stream.launches or stream.ready.entries):
                del self.busy[stream]
        self._workers.share_gil(with_streams=bool(self.busy))

    def _can_launch(self, stream: Stream) -> bool:
        return bool(stream.ready.entries) and stream.has_room() and not self._has_stopped()

    def _launch_all(self, stream: Stream) -> None:
        while (assignment := self._next(stream)) is not None:
            assignment()
            del assignment

    def _next(self, stream: Stream) -> Assignment | None:
        with lock:
            op = stream.ready.pop() if self._can_launch(stream) else None
            if op is not None:
                return self._start(op)
            stream.is_launching = False
            self.wake()
            return None
