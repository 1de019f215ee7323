"""Runs calls through a Dask client. All of this is on the client's loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any

import aarray_engine as engine
from aarray.distributed import remote
from aarray.distributed.inputs import InputCopy, Rows

#: A function that kills its worker must not go on for ever.
_ATTEMPTS = 5
_POLL_SECONDS = 0.1


@dataclass(eq=False)
class Call:
    name: str
    function: bytes | InputCopy  # Pickled.
    errstate: Any
    inputs: Sequence[InputCopy]
    by_rows: bool
    #: What the function returned for each block of rows, or for the whole.
    results: dict[Rows, Any] = field(default_factory=dict)
    #: The floating-point problems that are for the handler of `np.errstate`.
    problems: set[str] = field(default_factory=set)


class _LostError(Exception):
    """An input or a result is no longer on the cluster."""


class _NoAnswerError(Exception):
    """The connection to the scheduler broke."""


class Link:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._address = client.scheduler.address
        self._is_closed = False
        self._alarms: set[asyncio.Timeout] = set()  # One for each running call.
        self._transfers: set[asyncio.Task[Any]] = set()

    async def run(self, call: Call) -> None:
        if self._is_cut_off():
            raise self._cut_off(call)
        alarm = asyncio.timeout(None)
        try:
            async with alarm:
                self._alarms.add(alarm)
                await self._run_blocks(call)
        except _NoAnswerError as error:
            raise self._cut_off(call) from error.__cause__
        except Exception as error:
            if alarm.expired() or self._is_cut_off():
                raise self._cut_off(call) from (None if alarm.expired() else error)
            raise
        finally:
            self._alarms.discard(alarm)

    def check(self) -> None:
        """Fail the running calls if the scheduler has gone. Dask's requests would keep trying."""
        if self._is_cut_off():
            while self._alarms:
                self._alarms.pop().reschedule(0)

    async def close(self) -> None:
        self._is_closed = True
        self.check()
        for task in self._transfers:
            task.cancel()
        await asyncio.gather(*self._transfers, return_exceptions=True)

    def _is_cut_off(self) -> bool:
        return self._is_closed or self.client.status != "running"

    def _cut_off(self, call: Call) -> Exception:
        if self._is_closed:
            return engine.AarrayError(f"{call.name}: the cluster was closed before it finished")
        return ConnectionError(f"{call.name}: lost the scheduler at {self._address}")

    async def _ask(self, request: Awaitable[Any]) -> Any:
        try:
            return await request
        except OSError as error:  # It may come before the client has noticed.
            raise _NoAnswerError from error

    async def _run_blocks(self, call: Call) -> None:
        if not call.by_rows:
            call.results[None] = await self._run_block(call, None, None)
            return
        copy = call.inputs[0]
        require_rows(call.name, copy.values.shape)
        threads = await self._threads()
        length = len(copy.values)
        count = max(1, min(len(threads), length))
        if copy.blocks != count:
            copy.sent = {rows: sent for rows, sent in copy.sent.items() if rows is None}
            copy.blocks = count
        bounds = list(itertools.pairwise(length * at // count for at in range(count + 1)))
        tasks = [
            asyncio.create_task(self._run_block(call, rows, worker))
            for rows, worker in zip(bounds, threads, strict=False)
        ]
        try:
            call.results.update(zip(bounds, await asyncio.gather(*tasks), strict=True))
        finally:
            for task in tasks:
                task.cancel()
                task.add_done_callback(_forget_frames)

    async def _threads(self) -> list[str]:
        """A worker's address for each thread, alternating. Waits until there is one."""
        while not (counts := await self._ask(self.client.nthreads())):
            await asyncio.sleep(_POLL_SECONDS)
        slots = sorted((at, worker) for worker, count in counts.items() for at in range(count))
        return [worker for _, worker in slots]

    async def _run_block(self, call: Call, rows: Rows, worker: str | None) -> Any:
        pieces: list[tuple[InputCopy, Rows]] = [(copy, None) for copy in call.inputs]
        if rows is not None:
            pieces[0] = call.inputs[0], rows
        if isinstance(call.function, InputCopy):
            pieces.append((call.function, None))
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                result, problems = await self._attempt(call, pieces, worker)
                call.problems.update(problems)
                return result
            except _LostError as error:
                if self._is_cut_off():
                    raise _NoAnswerError from error.__cause__
                if attempt == _ATTEMPTS:
                    raise engine.AarrayError(
                        f"{call.name}: the cluster lost this work {attempt} times. "
                        "The function may be killing its worker."
                    ) from error.__cause__
            worker = None
            await self._forget_lost(pieces)

    async def _attempt(
        self, call: Call, pieces: list[tuple[InputCopy, Rows]], worker: str | None
    ) -> Any:
        sendings = [self._sending(copy, rows, worker) for copy, rows in pieces]
        if sendings:
            await asyncio.wait(sendings)  # Cancelling this leaves them to the other calls.
        for sending in sendings:
            # The scheduler raises KeyError for a worker that it no longer has.
            if isinstance(error := sending.exception(), OSError | KeyError):
                raise _LostError from error
        inputs = [sending.result() for sending in sendings]
        function = inputs.pop() if isinstance(call.function, InputCopy) else call.function
        future = self.client.submit(
            remote.run,
            function,
            call.errstate,
            *inputs,
            pure=False,
            workers=worker,
            allow_other_workers=worker is not None,
        )
        try:
            if await future.exception() is None:
                # Dask joins concurrent fetches into one, so cancelling this would fail others.
                fetching = self._transfer(self.client.gather(future))
                await asyncio.wait([fetching])
                if isinstance(error := fetching.exception(), OSError):
                    raise _LostError from error
                return fetching.result()
            return await future
        except concurrent.futures.CancelledError as cancelled:
            if future.status == "error":
                raise
            raise _LostError from cancelled
        finally:
            future.release()

    def _sending(self, copy: InputCopy, rows: Rows, worker: str | None) -> asyncio.Task[Any]:
        task = copy.sent.get(rows)
        if task is None or (task.done() and _delivered(task) is None):
            values = copy.values if rows is None else copy.values[slice(*rows)]
            task = copy.sent[rows] = self._transfer(self._scatter(values, worker))
        return task

    async def _scatter(self, values: Any, worker: str | None) -> Any:
        if worker is None:
            await self._threads()
        (future,) = await self.client.scatter([values], workers=worker, hash=False)
        return future

    async def _forget_lost(self, pieces: list[tuple[InputCopy, Rows]]) -> None:
        """Ask the scheduler, since news of a lost input may come after that of its task."""
        for copy, rows in pieces:
            task = copy.sent.get(rows)
            if task is not None and task.done() and (future := _delivered(task)) is not None:
                holders = await self._ask(self.client.who_has([future]))
                if not holders.get(future.key) and copy.sent.get(rows) is task:
                    del copy.sent[rows]

    def _transfer(self, work: Awaitable[Any]) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(work)
        self._transfers.add(task)
        task.add_done_callback(self._transfer_ended)
        return task

    def _transfer_ended(self, task: asyncio.Task[Any]) -> None:
        self._transfers.remove(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log it if its callers have gone.


def _forget_frames(task: asyncio.Task[Any]) -> None:
    """Dask's future keeps its error, whose frames keep the future and the inputs: a cycle."""
    if not task.cancelled() and (error := task.exception()) is not None:
        traceback.clear_frames(error.__traceback__)


def _delivered(sending: asyncio.Task[Any]) -> Any:
    """The future of a finished sending, unless it failed or the data is known to be lost."""
    if sending.cancelled() or sending.exception() or sending.result().status != "finished":
        return None
    return sending.result()


def require_rows(name: str, shape: tuple[int, ...]) -> None:
    if not shape:
        raise ValueError(f"{name}: x has shape (), and so no rows to split")
