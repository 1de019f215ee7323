"""Gives elementwise functions what NumPy's ufuncs have: `where`, `dtype` and methods.

They stay plain functions, which are quicker to call than objects.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast, overload

import numpy as np

import aarray as aa
from aarray.core import deferring, dtypes, host
from aarray.core.handle import is_array, known_shape

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike

    class Unary(Protocol):
        __name__: str

        def __call__(
            self,
            x: ArrayLike,
            /,
            out: Array | None = None,
            *,
            req: str = "write",
            where: ArrayLike = True,
            dtype: DTypeLike | None = None,
        ) -> Array: ...

        @overload
        def __get__(self, instance: None, owner: type) -> Unary: ...
        @overload
        def __get__(self, instance: object, owner: type) -> Callable[..., Array]: ...


#: By a ufunc's name and method, the function that does the same.
FOLDS = {
    ("add", "reduce"): "sum",
    ("multiply", "reduce"): "prod",
    ("maximum", "reduce"): "max",
    ("minimum", "reduce"): "min",
    ("logical_and", "reduce"): "all",
    ("logical_or", "reduce"): "any",
    ("add", "accumulate"): "cumsum",
    ("multiply", "accumulate"): "cumprod",
}


def _calls() -> Any:
    from aarray.interop import ufunc_calls  # Late, for a quick import.

    return ufunc_calls


class Binary:
    """The methods of a function of two operands. To a type checker, it is that function too."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    if TYPE_CHECKING:

        def __call__(
            self,
            x1: ArrayLike,
            x2: ArrayLike,
            /,
            out: Array | None = None,
            *,
            req: str = "write",
            where: ArrayLike = True,
            dtype: DTypeLike | None = None,
        ) -> Array: ...

    def reduce(
        self,
        array: ArrayLike,
        /,
        axis: Axis = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        """Combine the elements along `axis`, from `initial` on, where `where` is true."""
        if initial is None and where is True:
            return self._along("reduce", array, axis, dtype, out, keepdims=keepdims)
        options = {"keepdims": keepdims, "initial": initial, "where": where}
        return self._by_numpy("reduce", array, axis=axis, dtype=dtype, out=out, **options)

    def accumulate(
        self,
        array: ArrayLike,
        /,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """The running results of combining the elements along `axis`."""
        return self._along("accumulate", array, axis, dtype, out)

    def reduceat(
        self,
        array: ArrayLike,
        /,
        indices: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """`reduce` of each slice along `axis`, from one of `indices` to the next."""
        return self._by_numpy("reduceat", array, indices, axis=axis, dtype=dtype, out=out)

    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Array:
        """The function of every pair, with the axes of `x1` and then those of `x2`."""
        if deferring.is_on():
            return deferring.call(self._outer, (x1, x2), options, name=f"{self.__name__}.outer")
        return self._outer(x1, x2, **options)

    def _outer(self, x1: Any, x2: Any, /, out: Array | None = None, **options: Any) -> Array:
        if dtypes.follows_numpy():  # Here NumPy gives Python's numbers their full precision.
            x1, x2 = (np.asarray(x) if type(x) in host.PYTHON_SCALARS else x for x in (x1, x2))
        first, second = host.as_operands(f"{self.__name__}.outer", (x1, x2))
        if aa.ndim(first):
            first = first[(..., *[None] * aa.ndim(second))]
        return cast("Array", getattr(aa, self.__name__)(first, second, out=out, **options))

    def at(self, x: Array, indices: Any, values: ArrayLike, /) -> Array:
        """Combine `values` into `x[indices]`, twice where an index is there twice. Returns `x`."""
        if self.__name__ == "add":
            return aa.add_at(x, indices, values)
        return cast("Array", _calls().at(self.__name__, x, indices, values))

    def _along(self, method: str, x: Any, axis: Any, dtype: Any, out: Any, **more: Any) -> Array:
        if isinstance(x, list | tuple) and x and is_array(x[0]):
            x = aa.asarray(x)  # This joins arrays without a wait.
        own = FOLDS.get((self.__name__, method))
        if own is not None and dtype is None and (axis is not None or method == "reduce"):
            x = host.as_array(own, x)
            if known_shape(x) != ():
                return cast("Array", getattr(aa, own)(x, axis=axis, out=out, **more))
        return self._by_numpy(method, x, axis=axis, dtype=dtype, out=out, **more)

    def _by_numpy(self, method: str, *operands: Any, **options: Any) -> Array:
        return cast("Array", _calls().along_axis(self.__name__, method, *operands, **options))


def with_methods(function: Any) -> Binary:
    methods = Binary(function.__name__)
    function.reduce, function.accumulate = methods.reduce, methods.accumulate
    function.reduceat, function.outer, function.at = methods.reduceat, methods.outer, methods.at
    return cast(Binary, function)


def unary(function: Callable[..., Array]) -> Unary:
    """Marks `function(x, /, out, *, req)` as the counterpart of NumPy's ufunc of that name."""

    def ufunc(
        x: ArrayLike,
        /,
        out: Array | None = None,
        *,
        req: str = "write",
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
    ) -> Array:
        if where is True and dtype is None:
            return function(x, out, req=req)
        return cast("Array", _calls().with_options(function, (x,), out, req, where, dtype))

    return cast("Unary", _named_as(function, ufunc))


def binary(function: Callable[..., Array]) -> Binary:
    """`unary`, for `function(x1, x2, /, out, *, req)`, which also gets the methods."""

    def ufunc(
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Array | None = None,
        *,
        req: str = "write",
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
    ) -> Array:
        if where is True and dtype is None:
            return function(x1, x2, out, req=req)
        return cast("Array", _calls().with_options(function, (x1, x2), out, req, where, dtype))

    return with_methods(_named_as(function, ufunc))


def _named_as(function: Any, ufunc: Any) -> Any:
    """Not `functools.wraps`, which would hide the further parameters from `help`."""
    ufunc.__name__ = ufunc.__qualname__ = function.__name__
    ufunc.__module__, ufunc.__doc__ = function.__module__, function.__doc__
    return ufunc
