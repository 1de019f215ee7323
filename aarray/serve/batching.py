"""`batched`: callers pass one item each, and the function runs on many."""

from __future__ import annotations

import asyncio
import functools
import inspect
import math
import numbers
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, Unpack, overload
from weakref import WeakValueDictionary

import numpy as np

import aarray_engine as engine
from aarray.serve.items import Call
from aarray.serve.lanes import Lane
from aarray.serve.options import Batching
from aarray.serve.running import Bound, Runner

if TYPE_CHECKING:
    from types import EllipsisType

    from numpy.typing import NDArray

    from aarray.array import Array
    from aarray.serve.signatures import (
        Argument,
        Giving,
        OfAList,
        OfArrays,
        OfLists,
        Options,
        R,
        Same,
        T,
    )

Item_contra = TypeVar("Item_contra", contravariant=True)
Row_co = TypeVar("Row_co", covariant=True)


@overload
def batched(
    fn: Callable[..., Awaitable[Same]], /, **options: Unpack[Options]
) -> Batched[Argument, Same]: ...
@overload
def batched(fn: Callable[..., Same], /, **options: Unpack[Options]) -> Batched[Argument, Same]: ...
@overload
def batched(
    fn: Giving[NDArray[Any]], /, **options: Unpack[Options]
) -> Batched[Argument, Array]: ...
@overload
def batched(
    fn: OfAList[T, R], /, *, as_list: Literal[True], **options: Unpack[Options]
) -> Batched[T, R]: ...
@overload
def batched(
    fn: Giving[Iterable[R]], /, *, as_list: Literal[True], **options: Unpack[Options]
) -> Batched[Any, R]: ...
@overload
def batched(
    fn: Callable[..., object],
    /,
    *,
    as_list: bool = False,
    as_numpy: bool = False,
    **options: Unpack[Options],
) -> Batched[Any, Any]: ...
@overload
def batched(**options: Unpack[Options]) -> OfArrays: ...
@overload
def batched(*, as_list: Literal[True], **options: Unpack[Options]) -> OfLists: ...
@overload
def batched(
    *, as_list: bool = False, as_numpy: bool = False, **options: Unpack[Options]
) -> Callable[[Callable[..., object]], Batched[Any, Any]]: ...
def batched(
    fn: Callable[..., object] | EllipsisType = ...,
    /,
    *,
    max_size: int = 32,
    max_wait: float = 0.0,
    max_queue: int = 1024,
    concurrency: int = 1,
    as_list: bool = False,
    as_numpy: bool = False,
    pad: complex | Mapping[str, complex] | None = None,
    lengths: bool = False,
    max_total: float | None = None,
    size_of: Callable[..., float] | None = None,
    check: Callable[..., object] | None = None,
) -> Any:
    """Wrap a function of batches, so that each caller passes one item and awaits its own result.

    A caller passes one item for each argument, by position or by name: an array, a list, a number,
    or a dict of those under strings. An item counts with the value that it had at the call. It
    joins the queue once the call is awaited and the item has been computed, so a slow or failed
    item holds up nobody else. Items of different shapes, dtypes, devices or keys go in different
    batches, and the oldest call goes first. It needs asyncio.

    If a batch fails, its halves run again until the items at fault are found. So the function may
    see an item more than once, and should have no side effects.

    Parameters
    ----------
    fn : callable, optional
        A plain function, which runs on a worker, or an async one, which runs on the loop. For each
        argument it gets a dense `Array` whose first axis is the batch, or a dict of them, which it
        may change. It returns an array with a row for each item, or a tuple or dict of such arrays.
        ndarrays, lists and PyTorch's tensors do as well, also in bfloat16 or if they require a
        gradient. Without ``fn``, the result is a decorator.
    max_size : int, default 32
        The most items in a batch.
    max_wait : float, default 0.0
        Seconds that a batch which is not full waits for more. With 0, a lone call starts at once,
        and the next batch forms while it runs.
    max_queue : int, default 1024
        The most calls that may wait for a batch.
    concurrency : int, default 1
        The most batches that run at once on one loop. Each takes all the calls that it can, so
        keep ``max_size`` to a share of the callers.
    as_list : bool, default False
        The function gets a list of its callers' own objects for each argument, and returns a
        sequence with a result for each. Nothing is copied or converted. So a caller must leave its
        object alone until it has its answer, and the function must not reuse a result's memory.
    as_numpy : bool, default False
        The function gets ndarrays. Each caller gets an ndarray of its own, or a NumPy scalar where
        a result has one value for each item, and results may be strings. Python's floats in an
        item still become the default float.
    pad : number or dict of str to number, optional
        Lets items whose first axes differ share a batch, filled up at their ends with this value.
        One value pads every argument that has an axis, each to its own longest. A dict pads only
        the keyword arguments and keys that it names. Results keep their padding. A batch takes the
        oldest call and those nearest to it in length, as long as the padding is at most a
        sixteenth of their lengths plus 16 positions.
    lengths : bool, default False
        With ``pad``, the function also gets ``lengths=``, an int64 array of each item's own length.
        That is the length of its first padded argument, and for a dict of its longest padded array.
    max_total : float, optional
        The most that a batch's sizes may add up to. With ``pad``, each counts as the largest.
    size_of : callable, optional
        Gives the size of one call from its arguments, which it gets as ``check`` does. With
        ``pad``, the default is the item's length.
    check : callable, optional
        A plain or async function that gets each call's arguments before they join the queue, as
        ``fn`` would but with no batch axis and no ``self``. It refuses them by raising or by
        returning False. It runs on the loop, so it should be quick.

    Returns
    -------
    callable
        A function of single items, which returns a coroutine. Awaiting that gives the caller's
        row, as a computed `Array` with its own memory and variable, or a tuple or dict of rows. Or
        it raises the error that its own item caused, with a note that names the caller's line.

    Raises
    ------
    TypeError, ValueError
        If an option is invalid. A call raises `TypeError` for an item that holds no numbers or is
        being recorded, since no gradient flows through a batch. Awaiting a call raises
        `ValueError` if ``check`` returns False, if its size alone is over ``max_total``, or if its
        dtype cannot hold ``pad``.
    OverloadedError
        From awaiting a call, if the queue or the engine's backlog is full, or if the function
        raises it. Every caller in the batch then gets it, with no second run. A batch that starts
        is admitted whole.
    DeadlockError
        From awaiting a call inside one of its own batches, directly or through other batched
        functions.

    Notes
    -----
    One bad item in 32 costs 10 more runs, and if all are bad, 62. While other calls are waiting,
    two new batches go before each of those runs, unless more than ``max_size`` items are to run
    again. A caller that is cancelled leaves the queue, but a started batch runs to its end.

    A list is taken as rows, so return ``tuple(...)`` of a list of outputs, or with ``as_list``,
    ``zip(...)`` of them. If you forget, no caller gets another's data. Several outputs are a
    `ValueError`. One output makes the batch run again item by item, each result keeps a batch
    axis, and without ``as_list`` a `RuntimeWarning` says so. A list of n by n for n items could be
    rows or outputs, so the function runs once more with one item fewer. If the list shrinks too it
    is rows, which is remembered for that instance and those shapes, dtypes and devices.

    A batch, or half of a failed one, runs at the highest `priority` that its callers had at their
    calls. A priority does not move a call ahead in the queue. A batch inherits no context variable,
    default device, scope or ``np.errstate``. Nor is it inside its callers' holds, so a caller that
    holds an array which the function needs would wait for ever, with no `DeadlockError`.

    A function can be decorated at import. Each loop has its own queue, so loops on two threads may
    run the function at once. For a method, each instance has its own queues.

    Examples
    --------
    >>> @aa.serve.batched(as_list=True)
    ... def shout(texts: list[str]) -> list[str]:
    ...     return [text.upper() for text in texts]
    >>> await asyncio.gather(shout("hello"), shout("world"))
    ['HELLO', 'WORLD']
    """
    options = Batching(
        max_size=max_size,
        max_wait=max_wait,
        max_queue=max_queue,
        concurrency=concurrency,
        as_list=as_list,
        as_numpy=as_numpy,
        pad=pad,
        lengths=lengths,
        max_total=max_total,
        size_of=size_of,
        check=check,
    )
    return functools.partial(Batched, options=options) if fn is ... else Batched(fn, options)


class Batched(Generic[Item_contra, Row_co]):
    """A function of single items. Each loop, and for a method each instance, has its own queue."""

    def __init__(self, fn: Callable[..., Any], options: Batching) -> None:
        if not callable(fn):
            raise TypeError(f"batched: expected a function, not {fn!r}. Name options by keyword.")
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options = fn, options
        self._name = f"batched({getattr(fn, '__name__', type(fn).__name__)})"
        self._runner = Runner(self._name, fn, options)
        # A lane lives as long as its callers and batches do, and keeps both identities valid.
        self._lanes: WeakValueDictionary[Any, Lane] = WeakValueDictionary()

    def __call__(self, /, *items: Item_contra, **named: Item_contra) -> Coroutine[Any, Any, Row_co]:
        # Not async, so that the items count with the values that they have at the call.
        return self._await_row((), Call(self._name, self._options, items, named))

    def __get__(
        self, instance: object, owner: type | None = None
    ) -> Callable[..., Coroutine[Any, Any, Row_co]]:
        if not inspect.isfunction(self._fn):  # A bound method or a callable object.
            return self
        return self._method.__get__(instance, owner)  # type: ignore[no-any-return]

    @functools.cached_property
    def _method(self) -> Callable[..., Any]:
        @functools.wraps(self._fn)
        def method(instance: object, /, *items: Any, **named: Any) -> Any:
            return self._await_row((instance,), Call(self._name, self._options, items, named))

        return method

    async def _await_row(self, bound: Bound, call: Call) -> Any:
        name, options, runner = self._name, self._options, self._runner
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise engine.AarrayError(f"{name} needs a running asyncio loop") from None
        # Before it queues, so that a slow or bad item affects no other.
        if call.items:
            for item in call.items:
                if type(item.values) is not np.ndarray:
                    await item.settle(options.as_numpy)
            call.classify(name, options)
        if options.check is not None:
            await self._check(call, options.check)
        if options.max_total is not None:
            call.size = self._size(call, options.max_total)
        key = (id(loop), id(bound[0])) if bound else id(loop)
        lane = self._lanes.get(key)
        if lane is None:
            launch = functools.partial(runner.launch, loop, bound)
            lane = self._lanes[key] = Lane(name, options, loop, launch)
        lane.join(call)
        try:
            row = await call.answer
        except BaseException:
            lane.leave(call, is_answered=False)
            raise
        lane.leave(call, is_answered=True)
        if runner.lists_one_output:  # Not in the batch, where a filter's error would only split it.
            runner.lists_one_output = False
            message = (
                f"{name} returned a list of one output, but a list is taken as rows, so its "
                "batches are run again item by item. Return the output itself, or tuple(...)."
            )
            engine.warn(message, RuntimeWarning, call.site)
        return row

    async def _check(self, call: Call, check: Callable[..., object]) -> None:
        verdict = call.apply(check, call.alone(self._options))
        while inspect.isawaitable(verdict):  # An async function may give an Array.
            awaited, verdict = verdict, await verdict
            if verdict is awaited:
                break
        if verdict is not None and not verdict:
            raise ValueError(f"{self._name}: the item failed its check")

    def _size(self, call: Call, limit: float) -> float:
        size_of = self._options.size_of
        size = call.length() if size_of is None else call.apply(size_of, call.alone(self._options))
        if not isinstance(size, numbers.Real):
            raise TypeError(f"{self._name}: size_of must return a number, not {size!r}")
        if not 0 <= float(size) < math.inf:
            raise ValueError(f"{self._name}: size_of must be finite and not negative, not {size}")
        if float(size) > limit:
            raise ValueError(f"{self._name}: the item's size, {size}, is over max_total={limit}")
        return float(size)
