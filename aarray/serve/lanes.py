"""A queue of calls on one loop, and the batches that it starts."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import Context, ContextVar
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

from aarray.control import batch_counts
from aarray.serve import packing
from aarray.serve.items import Call
from aarray.serve.options import Batching
from aarray_engine import AarrayError, DeadlockError, OverloadedError

#: While the parts of a failed batch run again, this many new batches go before each. Their bad item
#: waits meanwhile, so a client that always fails cannot spoil every batch.
_NEW_BATCHES_PER_RETRY = 2

#: An answer for each call of a batch, or its error, or None if it was cancelled.
Outcome: TypeAlias = list[Any] | BaseException | None
#: Starts a batch, and calls its last argument on the loop when that has ended.
Launch: TypeAlias = Callable[[list[Call], Callable[[Outcome], None]], object]


class _Batch:
    __slots__ = ("awaited", "calls", "work")

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.awaited: list[Lane] = []  # The lanes that its function has calls in.
        self.work: object = None  # A loop keeps its tasks only weakly.


_number = attrgetter("number")
_inside: ContextVar[_Batch | None] = ContextVar("aarray batch", default=None)


class Lane:
    """A call joins, awaits its `answer`, and leaves."""

    def __init__(
        self, name: str, options: Batching, loop: asyncio.AbstractEventLoop, launch: Launch
    ) -> None:
        self._name = name
        self._options = options
        self._loop = loop
        self._launch = launch
        self._queue: dict[Hashable, dict[Call, None]] = {}  # By kind, each with its oldest first.
        self._queued = self._joined = 0
        self._suspects: deque[list[Call]] = deque()  # Halves of failed batches, to run again.
        self._since_retry = 0  # New batches.
        self._running: list[_Batch] = []
        self._is_starting = False
        self._timer: asyncio.TimerHandle | None = None

    def join(self, call: Call) -> None:
        options = self._options
        call.outer = outer = _inside.get()
        if outer is not None and self._waits_for(outer):
            raise DeadlockError(
                f"{self._name} was awaited in its own batch, or in one that this waits for. "
                "Its batch must end first."
            )
        if self._queued >= options.max_queue:
            batch_counts.refused += 1
            raise OverloadedError(
                f"{self._name}: the queue is full (max_queue={options.max_queue})"
            )
        if options.max_wait:
            call.due = self._loop.time() + options.max_wait
        # This caller's alone, so that cancelling it affects no other.
        call.answer = self._loop.create_future()
        peers = self._queue.get(call.kind)
        if peers is None:
            peers = self._queue[call.kind] = {}
        peers[call] = None
        call.number = self._joined = self._joined + 1
        self._queued += 1
        batch_counts.queued += 1
        if outer is not None:
            outer.awaited.append(self)
        if not self._is_starting and (self._timer is None or packing.is_full(peers, options)):
            self._start_soon()

    def leave(self, call: Call, is_answered: bool) -> None:
        call.answer = None  # An error's traceback has the call, and the answer has the error.
        if call.outer is not None:
            call.outer.awaited.remove(self)
        if not is_answered and call in self._queue.get(call.kind, ()):
            self._remove([call])

    def _waits_for(self, batch: _Batch) -> bool:
        lanes = {lane for each in self._running for lane in each.awaited}
        return batch in self._running or any(lane._waits_for(batch) for lane in lanes)

    def _remove(self, calls: list[Call]) -> None:
        """They are of one kind."""
        peers = self._queue[kind := calls[0].kind]
        if len(calls) == len(peers):
            del self._queue[kind]
        else:
            for call in calls:
                del peers[call]
        self._queued -= len(calls)
        batch_counts.queued -= len(calls)
        if self._timer is not None and not self._queue:
            self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _start_soon(self) -> None:
        """Not at once, so that the calls of one turn of the loop share a batch."""
        if not self._is_starting and len(self._running) < self._options.concurrency:
            self._is_starting = True
            self._loop.call_soon(self._start_all, context=Context())

    def _start_all(self) -> None:
        self._is_starting = False
        self._stop_timer()
        while (self._queue or self._suspects) and len(self._running) < self._options.concurrency:
            calls = self._take()
            if calls is None:
                due = self._oldest().due
                self._timer = self._loop.call_at(due, self._start_all, context=Context())
                return
            if calls := _unanswered(calls):
                Context().run(self._start, _Batch(calls))

    def _take(self) -> list[Call] | None:
        """The next batch, or None if those that are queued should wait for more."""
        peers = None if self._suspects and self._must_retry() else self._due_calls()
        if peers is None:
            self._since_retry = 0
            return self._suspects.popleft() if self._suspects else None
        self._since_retry += 1
        calls = packing.next_batch(peers, self._options)
        self._remove(calls)
        return calls

    def _must_retry(self) -> bool:
        # If new batches fail too, suspects would pile up outside the queue and its limit.
        is_piling_up = sum(map(len, self._suspects)) > self._options.max_size
        return is_piling_up or self._since_retry >= _NEW_BATCHES_PER_RETRY

    def _oldest(self) -> Call:
        return min(map(next, map(iter, self._queue.values())), key=_number)

    def _due_calls(self) -> dict[Call, None] | None:
        """The kind with the oldest call if that has waited enough, or else one that is full."""
        if not self._queue:
            return None
        oldest = self._oldest()
        if not self._options.max_wait or oldest.due <= self._loop.time():
            return self._queue[oldest.kind]
        kinds = self._queue.values()
        return next((peers for peers in kinds if packing.is_full(peers, self._options)), None)

    def _start(self, batch: _Batch) -> None:
        self._running.append(batch)
        batch_counts.sizes[len(batch.calls)] += 1
        _inside.set(batch)
        try:
            batch.work = self._launch(batch.calls, partial(self._ended, batch))
        except Exception as error:
            self._running.remove(batch)
            self._blame(batch.calls, error)

    def _ended(self, batch: _Batch, outcome: Outcome) -> None:
        self._running.remove(batch)
        # Tasks that the function started keep the batch in their context.
        calls, batch.calls, batch.work = batch.calls, [], None
        if isinstance(outcome, list):
            for call, answer in zip(calls, outcome, strict=True):
                if call.answer is not None and not call.answer.done():
                    call.answer.set_result(answer)
        elif isinstance(outcome, Exception):
            self._blame(calls, outcome)
        else:  # Its task was cancelled, or the program is ending.
            for call in _unanswered(calls):
                stopped = AarrayError(f"{self._name}: the batch was stopped before it finished")
                stopped.__cause__ = outcome
                call.answer.set_exception(stopped)
        if self._queue or self._suspects:
            self._start_soon()

    def _blame(self, calls: list[Call], error: Exception) -> None:
        """Give `error` to the one caller whose item caused it, or run each half again."""
        waiting = _unanswered(calls)
        if isinstance(error, OverloadedError):  # No item's fault, and retries would add to it.
            for call in waiting:
                call.answer.set_exception(OverloadedError(*error.args))
        elif len(calls) > 1:
            half = len(waiting) // 2
            self._suspects.extend(filter(None, (waiting[:half], waiting[half:])))
        elif waiting:
            waiting[0].answer.set_exception(error)


def _unanswered(calls: list[Call]) -> list[Call]:
    return [call for call in calls if call.answer is not None and not call.answer.done()]
