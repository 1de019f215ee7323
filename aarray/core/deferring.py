"""Operators on arrays whose shapes depend on data still to come, under `unknown_shapes="defer"`.

Such a call is first tried as it is, since many need no shape. If it asks for one, it becomes one
operation that reads its arrays, and makes the same call again in its turn.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, MutableSequence, Sequence
from typing import Any, TypeVar, cast

import numpy as np

import aarray as aa
import aarray_engine as engine
from aarray.core import host, recording
from aarray.core.geometry import MAX_DIMENSIONS
from aarray.core.handle import (
    Handle,
    ShapeUnknown,
    is_array,
    known_ndim,
    refuses_to_block,
    with_ndim,
)
from aarray.core.operators import Elementwise
from aarray.core.settings import settings

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
#: What a call with these arguments gives: a number of arrays, which is 0 if that cannot be known
#: or if one may be a view, or a named tuple of them.
Results = Callable[[Mapping[str, Any]], "int | type[tuple[Any, ...]]"]


def deferrable(function: F) -> F:
    """Marks an operator that makes one new array."""
    return deferrable_with(lambda _: 1)(function)


def deferrable_with(results: Results) -> Callable[[F], F]:
    """Marks an operator whose results depend on its arguments, or are several."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def operator(*args: Any, **kwargs: Any) -> Any:
            if settings.unknown_shapes == "block":
                return function(*args, **kwargs)
            return call(function, args, kwargs, results)

        return cast(F, operator)

    return decorate


def is_on() -> bool:
    return settings.unknown_shapes == "defer" and not refuses_to_block.get()


def call(
    function: Callable[..., T],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    results: Results = lambda _: 1,
    name: str | None = None,
) -> T:
    """`function(*args, **kwargs)`: now if it needs no unknown shape, and otherwise in its turn."""
    arrays: list[Any] = []
    _find_arrays((args, [*kwargs.values()]), arrays)
    if not (any(map(_is_unknown, arrays)) and is_on() and _can_defer(arrays)):
        return function(*args, **kwargs)
    given = _signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    if any(given.arguments.get(option) is not None for option in ("out", "device")):
        return function(*args, **kwargs)
    token = refuses_to_block.set(True)
    try:
        return function(*args, **kwargs)
    except ShapeUnknown:
        pass
    finally:
        refuses_to_block.reset(token)
    form = results(given.arguments)
    if not form:
        return function(*args, **kwargs)

    later = _Later(function, arrays, args, kwargs, name or function.__name__)
    made: Any
    if isinstance(form, int):
        made = aa.apply(later, *arrays) if form == 1 else aa.apply(later, *arrays, outputs=form)
        if args and isinstance(args[0], Elementwise):  # Its operands come next.
            with_ndim(made, _broadcast_ndim(args[1]))
    else:
        named: Any = form
        made = named(*aa.apply(later, *arrays, outputs=len(named._fields)))
    return cast(T, made)


def _broadcast_ndim(operands: Sequence[Any]) -> int | None:
    """The number of axes of an elementwise result, if those of the operands are known."""
    counts = [
        known_ndim(x) if is_array(x) else 0 if host.scalar_type(x) else getattr(x, "ndim", None)
        for x in operands
    ]
    return None if None in counts else max(cast("list[int]", counts))


_signature = functools.cache(inspect.signature)


def _is_unknown(x: Handle) -> bool:
    return (x._shape is None or x._dtype is None) and x._chunk.buffer is None


def _can_defer(arrays: list[Handle]) -> bool:
    """The tape and a compiled function's plan need shapes at the call."""
    recorder = recording.active()
    return engine.current_capture() is None and not any(
        x._chunk.is_sparse or x._chunk.stream is not None or (recorder and recorder.follows(x))
        for x in arrays
    )


def _find_arrays(value: Any, found: list[Any], depth: int = 0) -> None:
    for item in value:
        if isinstance(item, Handle):
            found.append(item)
        elif isinstance(item, list | tuple) and depth < MAX_DIMENSIONS and _may_hold_arrays(item):
            _find_arrays(item, found, depth + 1)


def _may_hold_arrays(items: list[Any] | tuple[Any, ...]) -> bool:
    """So that a long list of numbers is passed over quickly."""
    return not host.PYTHON_SCALARS.issuperset(map(type, items))


def _changed(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """A copy of nested lists and tuples, with `change` of each other value."""
    if not isinstance(value, list | tuple) or depth > MAX_DIMENSIONS:
        return change(value)
    items = [_changed(x, change, depth + 1) for x in value] if _may_hold_arrays(value) else value
    return list(items) if isinstance(value, list) else tuple(items)


class _Position(int):
    """Stands for an array, which queued work must not keep alive."""


class _Later:
    """The call, with its other arguments as they were when it was made."""

    def __init__(
        self,
        function: Callable[..., Any],
        arrays: list[Handle],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        name: str,
    ) -> None:
        positions = {id(x): _Position(at) for at, x in enumerate(arrays)}

        def as_of_now(value: Any) -> Any:
            if isinstance(value, Handle):
                return positions[id(value)]
            if isinstance(value, memoryview):
                return np.array(value)
            if isinstance(value, MutableSequence):  # Such as a deque, or an `array.array`.
                return copy.copy(value)
            is_foreign = hasattr(value, "__array__") and not isinstance(value, np.generic | type)
            return np.array(value, subok=True) if is_foreign else value

        self.__name__, self._function, self._keywords = name, function, [*kwargs]
        self._values = _changed((args, [*kwargs.values()]), as_of_now)

    def __call__(self, *buffers: Any) -> Any:
        arrays = [aa.asarray(buffer, device="cpu", copy=False) for buffer in buffers]
        args, values = _changed(self._values, lambda x: arrays[x] if type(x) is _Position else x)
        with recording.using(None):
            result = self._function(*args, **dict(zip(self._keywords, values, strict=True)))
        return _changed(result, _buffer_of)


def _buffer_of(x: Handle) -> Any:
    x._chunk.wait_to_read().result()
    return x._chunk.data(x._view)
