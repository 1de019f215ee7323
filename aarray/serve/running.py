"""Runs a function on one batch: a plain one as one operation, and an async one as a task."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

import aarray_engine as engine
from aarray.control import batch_counts
from aarray.core import callables
from aarray.core.handle import is_array
from aarray.serve import items, rows
from aarray.serve.items import Call
from aarray.serve.lanes import Outcome
from aarray.serve.options import Batching
from aarray.serve.rows import Rows

Bound = tuple[Any, ...]  # A method's instance, or nothing.


class Runner:
    def __init__(self, name: str, fn: Callable[..., Any], options: Batching) -> None:
        self._name, self._fn, self._options = name, fn, options
        self._is_async = callables.is_async(fn)
        # Each instance and kind of call whose lists have proved to be rows. The value is the
        # instance, so that an entry goes before its identity can be used again.
        self._lists_rows: WeakValueDictionary[Hashable, object] = WeakValueDictionary()
        self.lists_one_output = False  # Until a caller has been warned.

    def launch(
        self,
        loop: asyncio.AbstractEventLoop,
        bound: Bound,
        calls: list[Call],
        ended: Callable[[Outcome], None],
    ) -> object:
        """Callers give it a context of its own."""
        engine.current_priority.set(max([call.priority for call in calls]))
        if not self._is_async:
            run = partial(self._run_plain, bound, calls)
            engine.push_for(calls[0].site, self._name, run, loop, ended)
            return None
        task = loop.create_task(self._run_in_task(bound, calls), name=self._name)
        task.add_done_callback(partial(_task_ended, ended))
        return task

    def _run_plain(self, bound: Bound, calls: list[Call]) -> list[Any]:
        options = self._options
        (calls[0].items[0].device if calls[0].items else items.CPU).backend.prepare()
        returned = self._apply(bound, calls, items.batches(calls, options, on_loop=False))
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(
                f"{self._name}: a plain function returned a coroutine, which nothing would await. "
                "Pass the `async def` itself, or a functools.partial of it."
            )
        if options.as_list and not is_array(returned):
            answers = rows.listed(self._name, returned, len(calls))
            if rows.may_be_outputs(returned, len(calls)) and not self._gives_rows(bound, calls):
                self._run_plain(bound, _fewer(calls))
                self._remember_rows(bound, calls)
            return answers
        found = Rows(self._name, returned, len(calls), options.as_numpy)
        is_ambiguous = found.lists and self._is_ambiguous(found, bound, calls)
        _block_on_all(found.split())
        if is_ambiguous:
            self._run_plain(bound, _fewer(calls))
            self._remember_rows(bound, calls)
        return found.answers()

    async def _run_in_task(self, bound: Bound, calls: list[Call]) -> list[Any]:
        try:
            # Whole or not at all: a batch that was refused halfway would have run for nothing.
            with engine.admitted(self._name):
                return await engine.await_from(calls[0].site, self._run_async(bound, calls))
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) is None or task.cancelling():
                raise
            # The function's own: raised as it is, it would seem to cancel the caller.
            raise engine.AarrayError(f"{self._name} was interrupted by CancelledError") from error
        finally:
            task = None  # An error's traceback has this frame, and the task has the error.

    async def _run_async(self, bound: Bound, calls: list[Call]) -> list[Any]:
        options = self._options
        arguments = items.batches(calls, options, on_loop=True)
        if options.as_numpy:
            arguments = [await _as_ndarrays(each) for each in arguments]
        returned = await self._apply(bound, calls, arguments)
        if options.as_list and not is_array(returned):
            answers = rows.listed(self._name, returned, len(calls))
            if rows.may_be_outputs(returned, len(calls)) and not self._gives_rows(bound, calls):
                await self._run_async(bound, _fewer(calls))
                self._remember_rows(bound, calls)
            return answers
        found = Rows(self._name, returned, len(calls), options.as_numpy)
        unknown = [
            x for x in found.outputs if is_array(x) and (x._shape is None or x._dtype is None)
        ]
        if unknown:
            await _await_all([x.wait_to_read() for x in unknown])
        is_ambiguous = found.lists and self._is_ambiguous(found, bound, calls)
        await _await_all(found.split())
        if is_ambiguous:
            await self._run_async(bound, _fewer(calls))
            self._remember_rows(bound, calls)
        return found.answers()

    def _apply(self, bound: Bound, calls: list[Call], arguments: list[Any]) -> Any:
        if not self._options.lengths:
            return calls[0].apply(self._fn, [*bound, *arguments])
        lengths: Any = np.array([call.length() for call in calls], np.int64)
        if not self._options.as_numpy:
            lengths = items.adopted(lengths)
            if (device := calls[0].items[0].device.results) is not items.CPU:
                lengths = lengths.to_device(device)
        return calls[0].apply(self._fn, [*bound, *arguments], lengths=lengths)

    def _is_ambiguous(self, found: Rows, bound: Bound, calls: list[Call]) -> bool:
        """Whether it has a list of n by n, which could as well be n outputs as n rows."""
        count = len(calls)
        shapes = {x.shape[:2] for x in found.lists if count > 1}
        if (1, count) in shapes:
            self.lists_one_output = True
        return (count, count) in shapes and not self._gives_rows(bound, calls)

    def _gives_rows(self, bound: Bound, calls: list[Call]) -> bool:
        return (id(bound[0] if bound else self), calls[0].kind) in self._lists_rows

    def _remember_rows(self, bound: Bound, calls: list[Call]) -> None:
        owner = bound[0] if bound else self
        with contextlib.suppress(TypeError):  # An instance may refuse weak references.
            self._lists_rows[id(owner), calls[0].kind] = owner


def _task_ended(ended: Callable[[Outcome], None], task: asyncio.Task[list[Any]]) -> None:
    if task.cancelled():
        ended(None)
    else:
        ended(task.result() if (error := task.exception()) is None else error)


def _fewer(calls: list[Call]) -> list[Call]:
    """For a second run. Only a list of rows shrinks with its batch, so for outputs that raises."""
    batch_counts.sizes[len(calls) - 1] += 1
    return calls[1:]


async def _as_ndarrays(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: await _as_ndarrays(each) for key, each in batch.items()}
    return await batch.numpy() if is_array(batch) else batch


async def _await_all(tasks: list[engine.Task[Any]]) -> None:
    for task in tasks:
        if not task.done():
            with contextlib.suppress(Exception):
                await task
    _block_on_all(tasks)


def _block_on_all(tasks: list[engine.Task[Any]]) -> None:
    """Wait for every one even if the first has failed, so that no failure goes unseen."""
    errors: list[Exception] = []
    for task in tasks:
        try:
            task.result()
        except Exception as error:
            errors.append(error)
    if errors:
        del errors[1:]  # The traceback will have this frame.
        raise errors.pop()
