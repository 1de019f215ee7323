"""`batched`: callers pass one item each, and the function runs on many."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Coroutine, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, overload
from weakref import WeakValueDictionary

import aarray_engine as engine
from aarray.control import batch_counts
from aarray.core import callables
from aarray.serve import options, rows
from aarray.serve.lanes import Lane, Limits
from aarray.serve.rows import Item

if TYPE_CHECKING:
    from aarray.array import Array

Function = Callable[..., Any]
Pending = Coroutine[Any, Any, Any]


@overload
def batched(
    fn: Function, /, *, max_size: int = 32, max_wait: float = 0.0, max_queue: int = 1024
) -> Batched: ...
@overload
def batched(
    *, max_size: int = 32, max_wait: float = 0.0, max_queue: int = 1024
) -> Callable[[Function], Batched]: ...
def batched(
    fn: Any = ..., /, *, max_size: int = 32, max_wait: float = 0.0, max_queue: int = 1024
) -> Any:
    """Wrap a plain or async function of batches, so that a caller awaits the row for one item.

    A batch that is not full waits up to `max_wait` seconds for more. If a batch fails, its
    halves run again until the items at fault are found, so the function may see an item twice.
    """
    if not isinstance(max_wait, numbers.Real):
        raise TypeError(f"batched: max_wait must be a number of seconds, not {max_wait!r}")
    if not 0 <= float(max_wait) < math.inf:
        raise ValueError(f"batched: max_wait must be finite and not negative, not {max_wait}")
    limits = Limits(
        options.at_least(1, "batched", "max_size", max_size),
        float(max_wait),
        options.at_least(1, "batched", "max_queue", max_queue),
    )
    return functools.partial(Batched, limits=limits) if fn is ... else Batched(fn, limits)


class _Request(NamedTuple):
    items: list[Item]
    keywords: tuple[str, ...]  # The names of the last items.
    site: engine.Site
    priority: int

    def kind(self) -> Hashable:
        return self.keywords, *map(Item.kind, self.items)


class _Rows(NamedTuple):
    by_result: list[list[Array]]
    by_caller: list[Any]
    is_ambiguous: bool  # A list of n by n, which could as well be n outputs.


class Batched:
    """A function of single items. Each loop, and for a method each instance, has its own queue."""

    def __init__(self, fn: Function, limits: Limits) -> None:
        if not callable(fn):
            raise TypeError(f"batched: expected a function, not {fn!r}. Name options by keyword.")
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._name = f"batched({getattr(fn, '__name__', type(fn).__name__)})"
        self._is_async = callables.is_async(fn)
        self._limits = limits
        # A lane lives as long as its callers and batches do, and keeps both identities valid.
        self._lanes: WeakValueDictionary[tuple[int, ...], Lane] = WeakValueDictionary()
        # Each instance and kind of call whose lists have proved to be rows. The value is the
        # instance, so that an entry goes before its identity can be used again.
        self._lists_rows: WeakValueDictionary[Hashable, object] = WeakValueDictionary()
        self._lists_one_output = False  # Until a caller has been warned.

    def __call__(self, /, *items: Any, **named: Any) -> Pending:
        return self._call((), items, named)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Pending]:
        if not inspect.isfunction(self._fn):  # A bound method or a callable object.
            return self
        return self._method.__get__(instance, owner)  # type: ignore[no-any-return]

    @functools.cached_property
    def _method(self) -> Callable[..., Pending]:
        @functools.wraps(self._fn)
        def method(instance: object, /, *items: Any, **named: Any) -> Pending:
            return self._call((instance,), items, named)

        return method

    def _call(
        self, bound: tuple[Any, ...], given: tuple[Any, ...], named: dict[str, Any]
    ) -> Pending:
        """Not async, so that the items count with the values that they have at the call."""
        if not given and not named:
            raise TypeError(f"{self._name}: needs at least one item")
        keywords = tuple(sorted(named))
        items = [Item(self._name, value) for value in (*given, *map(named.get, keywords))]
        request = _Request(items, keywords, engine.submitted_at(), engine.current_priority.get())
        return self._await_row(bound, request)

    async def _await_row(self, bound: tuple[Any, ...], request: _Request) -> Any:
        try:
            key = (id(asyncio.get_running_loop()), *map(id, bound))
        except RuntimeError:
            raise engine.AarrayError(f"{self._name} needs a running asyncio loop") from None
        # Before it queues, so that a slow or failed item affects no other.
        for item in request.items:
            written = item.values.wait_to_read()
            if written.done():
                written.result()  # An await may yield all the same, and so split a burst of calls.
            else:
                await written
        lane = self._lanes.get(key)
        if lane is None:
            compute = functools.partial(self._compute, bound)
            lane = self._lanes[key] = Lane(self._name, self._limits, compute)
        row = await lane.call(request.kind(), request)
        if self._lists_one_output:  # Not in the batch, where a filter's error would only split it.
            self._lists_one_output = False
            message = (
                f"{self._name} returned a list of one output, but a list is taken as rows, so its "
                "batches are run again item by item. Return the output itself, or tuple(...)."
            )
            engine.warn(message, RuntimeWarning, request.site)
        return row

    async def _compute(self, bound: tuple[Any, ...], requests: list[_Request]) -> list[Any]:
        first, level = requests[0], max(request.priority for request in requests)
        # Whole or not at all: a batch that was refused halfway would have run for nothing.
        with engine.priority(level), engine.admitted(self._name):
            found = await engine.await_from(first.site, self._run(bound, requests))
            owner = bound[0] if bound else self
            if found.is_ambiguous and (key := (id(owner), first.kind())) not in self._lists_rows:
                # Only a list of rows shrinks with its batch. For a list of outputs, this raises.
                batch_counts.sizes[len(requests) - 1] += 1
                await engine.await_from(first.site, self._run(bound, requests[1:]))
                with contextlib.suppress(TypeError):  # An instance may refuse weak references.
                    self._lists_rows[key] = owner
        return found.by_caller

    async def _run(self, bound: tuple[Any, ...], requests: list[_Request]) -> _Rows:
        if self._is_async:
            returned = await self._apply(bound, requests)
            results = rows.results(self._name, returned, len(requests))
            await _all_ready([x for x in results if x._shape is None or x._dtype is None])
            found = self._split(returned, results, len(requests))
        else:
            run = functools.partial(self._run_plain, bound, requests)
            found = await engine.push(run, name=self._name)
        await _all_ready([result[0] for result in found.by_result])  # One operation makes all.
        return found

    def _run_plain(self, bound: tuple[Any, ...], requests: list[_Request]) -> _Rows:
        requests[0].items[0].device.backend.prepare()
        returned = self._apply(bound, requests)
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(
                f"{self._name}: a plain function returned a coroutine, which nothing would await. "
                "Pass the `async def` itself, or a functools.partial of it."
            )
        count = len(requests)
        return self._split(returned, rows.results(self._name, returned, count), count)

    def _apply(self, bound: tuple[Any, ...], requests: list[_Request]) -> Any:
        columns = zip(*(request.items for request in requests), strict=True)
        batches = [rows.stacked(column) for column in columns]
        keywords = requests[0].keywords
        unnamed = len(batches) - len(keywords)
        named = dict(zip(keywords, batches[unnamed:], strict=True))
        return self._fn(*bound, *batches[:unnamed], **named)

    def _split(self, returned: Any, results: list[Array], count: int) -> _Rows:
        pairs = zip(rows.outputs(returned), results, strict=True)
        lists = {x.shape[:2] for value, x in pairs if isinstance(value, list) and count > 1}
        if (1, count) in lists:
            self._lists_one_output = True
        is_ambiguous = (count, count) in lists
        by_result = [rows.split(self._name, result, count) for result in results]
        if not isinstance(returned, tuple):
            return _Rows(by_result, by_result[0], is_ambiguous)
        pack = getattr(returned, "_make", tuple)  # A named tuple keeps its names.
        by_caller = [pack(each[at] for each in by_result) for at in range(count)]
        return _Rows(by_result, by_caller, is_ambiguous)


async def _all_ready(arrays: list[Array]) -> None:
    """Wait for every one even if the first has failed, so that no failure goes unseen."""
    errors: list[Exception] = []
    for x in arrays:
        try:
            await x
        except Exception as error:
            errors.append(error)
    if errors:
        del errors[1:]  # The traceback will have this frame.
        raise errors.pop()
