"""NumPy's ufuncs and functions on arrays: queued where aarray has the operation.

The others get snapshots, and so block. An array that one of them writes is held meanwhile.
"""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any

import numpy as np

import aarray as aa
from aarray.core import dtypes, host, storage
from aarray.core.handle import Handle, is_array
from aarray.interop import access
from aarray.interop.ufuncs import FOLDS

_WRITE_TO_FIRST = {np.copyto, np.put, np.put_along_axis, np.place, np.putmask, np.fill_diagonal}
_NEED_ONLY_DTYPES = {np.iscomplexobj, np.isrealobj, np.common_type}
# aarray has these, but programs may rely on the ndarrays that NumPy's give.
_KEPT_BY_NUMPY = {"asanyarray", "frombuffer", "fromiter", "ix_"}
_REMEDY = "Run it on a worker, with aa.apply."
#: True inside NumPy's call on an array, so that `np.pad(x, 1, "mean")` goes on giving an ndarray.
is_called_by_numpy = ContextVar("aarray called by NumPy", default=False)


def run_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    operands = inputs[::2] if method == "at" else inputs  # An index can be anything.
    if not all(isinstance(x, host.OPERAND_CLASSES) for x in operands):
        return NotImplemented
    name, outputs = ufunc.__name__, options.get("out", ())
    if method == "at":
        outputs = inputs[:1]
    if getattr(np, name, None) is ufunc and all(map(is_array, outputs)):
        keywords = {**options, "out": outputs[0]} if "out" in options else options
        own = None
        if method == "__call__":
            own = _own("numpy", name)
        elif (name, method) == ("add", "at"):
            own = _own("numpy", "add_at")
        elif (name, method) in FOLDS and is_array(inputs[0]) and inputs[0].ndim:
            own, keywords = _own("numpy", FOLDS[name, method]), {"axis": 0, **keywords}
        if own is not None and _accepts(own, len(inputs), tuple(keywords)):
            result = _queued(own, inputs, keywords)
            if result is not NotImplemented:
                return result
    label = f"np.{name}" + ("" if method == "__call__" else f".{method}")
    return _on_host(label, getattr(ufunc, method), inputs, options, outputs)


def run_function(
    function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if not all(issubclass(kind, Handle | np.ndarray) for kind in types):
        return NotImplemented
    if function in _NEED_ONLY_DTYPES and not kwargs:
        return function(*_replaced(lambda x: np.empty(0, x.dtype), args))
    named = dict(zip(_positional_names(function), args, strict=False)) | kwargs
    written = [named.get("out")]
    if function in _WRITE_TO_FIRST or (function is np.nan_to_num and not named.get("copy", True)):
        written.append(named[_positional_names(function)[0]])
    written = [x for x in written if x is not None]
    # Snapshots would never share memory.
    name = "shares_memory" if function is np.may_share_memory else function.__name__
    own = _own(function.__module__, name)
    if own is not None and all(map(is_array, written)):
        given, options = args, dict(kwargs)
        # A parameter may have another name here, but it has the same position.
        for keyword in _positional_names(function)[len(args) :]:
            if keyword not in options or _accepts(own, len(given), tuple(options)):
                break
            given += (options.pop(keyword),)
        if _accepts(own, len(given), tuple(options)):
            token = is_called_by_numpy.set(True)
            try:
                result = _queued(own, given, options)
            finally:
                is_called_by_numpy.reset(token)
            if result is not NotImplemented:
                return result
    return _on_host(f"np.{function.__name__}", function, args, kwargs, written)


def _queued(own: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`own`'s result, or NotImplemented for an option or a kind of value that only NumPy has."""
    try:
        return own(*args, **kwargs)
    except (NotImplementedError, dtypes.ByteOrderError):
        pass
    except TypeError:
        if not _holds_non_numbers(args):
            raise
    return NotImplemented


def _holds_non_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_non_numbers, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "MmOSTU"
    return isinstance(value, str)


@functools.cache
def _own(module: str, name: str) -> Callable[..., Any] | None:
    """aarray's function for `module.name`, one of NumPy's."""
    if name in _KEPT_BY_NUMPY:
        return None
    home: Any = {"numpy": aa, "numpy.linalg": aa.linalg, "numpy.fft": aa.fft}
    return getattr(home[module], name) if module in home and name in home[module].__all__ else None


@functools.cache
def _positional_names(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Before NumPy 2.4, those written in C have no signature.
        return ("dst",) if function is np.copyto else ("a",)
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


@functools.lru_cache(maxsize=1024)
def _accepts(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    if any(_is_left_to_numpy(function.__name__, keyword) for keyword in keywords):
        return False
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _is_left_to_numpy(name: str, keyword: str) -> bool:
    """Whether NumPy's call with this option gives an ndarray, as programs may rely on."""
    if keyword == "dtype":
        return name in ("std", "var") or isinstance(getattr(np, name, None), np.ufunc)
    if keyword == "shape":
        return name.endswith("_like")
    if keyword == "order":
        return name != "unravel_index"
    return keyword in ("initial", "retstep", "where", "wrap")


def _on_host(
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    written: Collection[Any],
) -> Any:
    """Call NumPy's `function` with snapshots, and store those of the arrays that it writes."""
    targets = {id(x): x for x in written if is_array(x)}
    for x in targets.values():
        storage.require_dense(name, x._chunk, 'Write to `x.tostype("default")`.')
    arrays = dict(targets)
    _replaced(lambda x: arrays.setdefault(id(x), x), (args, tuple(kwargs.values())))
    copies: dict[int, Any] = {}

    def call() -> Any:
        given, values = _replaced(lambda x: copies[id(x)], (args, tuple(kwargs.values())))
        return function(*given, **dict(zip(kwargs, values, strict=True)))

    # One hold for all, so that no other thread's write comes between two snapshots.
    with access.hold_arrays([*arrays.values()], [*targets.values()], list, name) as views:
        read, changed = views[: len(arrays)], views[len(arrays) :]
        # NumPy writes to copies, so a call that it refuses leaves the arrays whole and unmarked.
        try:
            host.warn_of_copy(name, sum(view.nbytes for view in read), _REMEDY)
            copies.update(zip(arrays, (view.copy() for view in read), strict=True))
            result = call() if targets else None
        except Exception as error:
            refusal: Exception | None = error
        else:
            refusal = None
            for key, view in zip(targets, changed, strict=True):
                view[...] = copies[key]
    if refusal is not None:
        raise refusal
    if not targets:
        return call()
    owners = {id(copies[key]): x for key, x in targets.items()}
    if type(result) is tuple:
        return tuple(owners.get(id(part), part) for part in result)
    return owners.get(id(result), result)


def _replaced(replace: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with `replace(x)` for each array in its nested sequences."""
    if is_array(value):
        return replace(value)
    if isinstance(value, list | tuple | deque):
        items = [_replaced(replace, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
