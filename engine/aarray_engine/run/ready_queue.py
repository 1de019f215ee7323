"""Which of the operations that are free to start goes next."""

from __future__ import annotations

import heapq
import random
import time

from aarray_engine.order.operation import READY, Operation

_SHUFFLE_PATIENCE = 0.05


class ReadyQueue:
    """Highest priority first, then oldest first.

    An entry may have started or been dropped since it was added; `pop` skips those.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[int, int, Operation]] = []

    def add(self, op: Operation) -> None:
        heapq.heappush(self.entries, (-op.priority, op.sequence, op))

    def startable(self, running: bool, awaited: bool) -> int:
        """How many operations may start now."""
        return len(self.entries)

    def pop(self) -> Operation | None:
        while self.entries:
            op = self._take()
            if op.state is READY:
                return op
        return None

    def has_above(self, priority: int) -> bool:
        """Whether `pop_above` may find something. It needs no lock."""
        first = self.entries[:1]
        return bool(first) and -first[0][0] > priority

    def pop_above(self, priority: int) -> Operation | None:
        while self.has_above(priority):
            op = self._take()
            if op.state is READY:
                return op
        return None

    def _take(self) -> Operation:
        return heapq.heappop(self.entries)[2]


class ShuffledQueue(ReadyQueue):
    """A seeded random choice.

    Operations run one at a time, and only while someone waits, so that there are many to choose
    from and a seed repeats its order. After a pause the queue relents on both counts: a program
    that waits in some other way, or a kernel that waits for another, still gets on.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = random.Random(seed)
        self._last_awaited = self._last_started = time.monotonic()

    def add(self, op: Operation) -> None:
        if not self.entries and self._last_started < time.monotonic() - _SHUFFLE_PATIENCE:
            self._last_awaited = time.monotonic()  # An idle stretch does not count as a pause.
        self.entries.append((0, op.sequence, op))

    def startable(self, running: bool, awaited: bool) -> int:
        now = time.monotonic()
        if awaited:
            self._last_awaited = now
        overdue = now - _SHUFFLE_PATIENCE
        wanted = awaited or self._last_awaited < overdue
        return int(bool(self.entries) and wanted and (not running or self._last_started < overdue))

    def _take(self) -> Operation:
        self._last_started = time.monotonic()
        return self.entries.pop(self._random.randrange(len(self.entries)))[2]
