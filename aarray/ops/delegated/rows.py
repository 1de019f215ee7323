"""The kinds of row in the table. Each makes a public function from the name of one of NumPy's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from aarray.core import dtypes, geometry
from aarray.interop import delegation, ufunc_calls, ufuncs
from aarray.interop.delegation import Call, ShapeRule

if TYPE_CHECKING:
    from aarray.array import Array

F = TypeVar("F", bound=Callable[..., Any])
#: From a call's arguments by name, how many arrays it gives.
Count = Callable[[Mapping[str, Any]], int]

_QUEUED = """\
In aarray this queues NumPy's own function as one operation, and gives arrays to await. It runs
on the host, has no gradient, and its result's shape may be known only once it is awaited."""
_COMPOSED = "In aarray this is made of aarray's own views and operators."


def _numpys(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), np)


def _published(name: str, function: F, note: str = _QUEUED) -> F:
    """`function`, with the name, signature and docstring of NumPy's. It pickles by that name."""
    own: Any = function
    own.__module__, _, own.__name__ = f"aarray.{name}".rpartition(".")
    own.__qualname__ = own.__name__
    try:
        original = _numpys(name)
    except AttributeError:  # A later NumPy may drop it. Then only a call of this one fails.
        return function
    own.__doc__ = f"{inspect.getdoc(original)}\n\n{note}"
    if not isinstance(original, np.ufunc | type):
        own.__wrapped__ = original
    return function


def composed(function: F) -> F:
    return _published(function.__name__, function, _COMPOSED)


def packed(
    name: str,
    count: Count,
    pack: Callable[[list[Array]], Any],
    shape: ShapeRule | None = None,
    **how: bool,
) -> Callable[..., Any]:
    """A function of several results, which `pack` arranges. `how` is for `Call`."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return pack(delegation.queue(name, _numpys(name), args, kwargs, count, shape, **how))

    return _published(name, function)


def one(name: str, shape: ShapeRule | None = None, **how: bool) -> Callable[..., Array]:
    return packed(name, lambda _: 1, lambda results: results[0], shape, **how)


def several(name: str, count: int | Count, **how: bool) -> Callable[..., tuple[Array, ...]]:
    return packed(name, count if callable(count) else lambda _: count, tuple, None, **how)


def one_or_several(name: str, count: Count, shape: ShapeRule | None = None) -> Callable[..., Any]:
    return packed(name, count, lambda made: made[0] if len(made) == 1 else tuple(made), shape)


def window(name: str) -> Callable[..., Array]:
    def function(M: Any, *args: Any, **kwargs: Any) -> Array:
        if isinstance(M, float | np.floating) and float(M).is_integer():  # As `rate * 0.025` is.
            M = int(M)
        length = max(geometry.as_integer(name, "M", M), 0)
        call = Call(name, _numpys(name), (length, *args), kwargs)
        return call.create(1, geometry.as_shape(name, length), dtypes.default_float())[0]

    return _published(name, function)


def in_place(name: str, target: str) -> Callable[..., None]:
    """A function that writes to its first argument, which NumPy calls `target`."""

    def function(*args: Any, **kwargs: Any) -> None:
        args = args or (kwargs.pop(target, None),)
        delegation.require_target(name, args[0])
        Call(name, _numpys(name), args, kwargs).update()

    return _published(name, function)


def ufunc(name: str) -> Callable[..., Array]:
    return cast("Callable[..., Array]", _ufunc(name))


def binary_ufunc(name: str) -> ufuncs.Binary:
    return ufuncs.with_methods(_ufunc(name))


def ufunc_of_two_results(name: str) -> Callable[..., tuple[Array, Array]]:
    return cast("Callable[..., tuple[Array, Array]]", _ufunc(name))


def _ufunc(name: str) -> Any:
    def function(*operands: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        results = ufunc_calls.call(name, operands, out, where, dtype)
        return results[0] if len(results) == 1 else tuple(results)

    return _published(name, function)


def vectorizing(name: str) -> Callable[..., Callable[..., Any]]:
    def vectorize(pyfunc: Any = None, *args: Any, **options: Any) -> Callable[..., Any]:
        if pyfunc is None:
            return lambda function: vectorize(function, *args, **options)
        looped = np.vectorize(pyfunc, *args, **options)
        count = len(looped.otypes or " ")
        if looped.signature is not None:
            count = looped.signature.partition("->")[2].count("(")

        def run(function: Any, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        @functools.wraps(pyfunc)
        def function(*args: Any, **kwargs: Any) -> Any:
            how = {"numpy_types": looped.otypes is not None, "keeps_lists": True}
            results = Call(name, run, (looped, *args), kwargs, **how).create(count)
            return results[0] if count == 1 else tuple(results)

        function.__doc__ = looped.__doc__
        return function

    note = f"{_QUEUED}\nFor a function of several results, give `otypes` or `signature`."
    return _published(name, vectorize, note)
