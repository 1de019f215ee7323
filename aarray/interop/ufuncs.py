"""Gives elementwise functions what NumPy's ufuncs have: `where`, `dtype` and methods.

They stay plain functions, which are quicker to call than objects.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast, overload

import numpy as np

import aarray as aa
from aarray.core import deferring, docstrings, dtypes, host
from aarray.core.handle import is_array, known_shape

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike, Req

    class Unary(Protocol):
        __name__: str

        def __call__(
            self,
            x: ArrayLike,
            /,
            out: Array | None = None,
            *,
            req: Req = "write",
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
            req: Req = "write",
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
        """Combine the elements along an axis into one, with this function.

        That of `add`, `multiply`, `maximum`, `minimum`, `logical_and` or `logical_or` is aarray's
        own reduction, with its gradient. Any other, and one with `dtype`, `initial` or `where`,
        queues NumPy's method, which has no gradient.

        Parameters
        ----------
        array : array_like
            The values.
        axis : int or tuple of int or None
            The axes to reduce: by default the first, and with None all of them.
        dtype : dtype, optional
            The dtype to compute in.
        out : Array, optional
            An array to write the result to. It is returned.
        {keepdims}
        initial : scalar, optional
            The value to start from.
        {where}
        """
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
        """The running results of combining the elements along an axis.

        That of `add` or `multiply` is `cumsum` or `cumprod`. Any other, and one with `dtype`,
        queues NumPy's method, which has no gradient.

        Parameters
        ----------
        array : array_like
            The values.
        axis : int
            The axis to run along.
        dtype : dtype, optional
            The dtype to compute in.
        out : Array, optional
            An array to write the result to. It is returned.
        """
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
        """Reduce each of several slices along an axis.

        It queues NumPy's method, which has no gradient.

        Parameters
        ----------
        array : array_like
            The values.
        indices : array_like of int
            Where each slice starts. It ends where the next starts, and the last at the axis's end.
            An index that is not less than the next gives just its own element.
        axis : int
            The axis to cut.
        dtype : dtype, optional
            The dtype to compute in.
        out : Array, optional
            An array to write the result to. It is returned.
        """
        return self._by_numpy("reduceat", array, indices, axis=axis, dtype=dtype, out=out)

    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Array:
        """Apply this function to every pair of an element of `x1` and one of `x2`.

        It is an ordinary call with broadcast operands, so it fuses and has its gradient.

        Parameters
        ----------
        x1, x2 : array_like
            The operands. The result has the axes of `x1`, and then those of `x2`.
        **options
            The function's own `out`, `req`, `where` and `dtype`.
        """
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

    def at(self, x: Array, indices: object, values: ArrayLike, /) -> Array:
        """Combine values into some elements of an array, in place, and return it.

        That of `add` is `add_at`. Any other queues NumPy's method, which has no gradient.

        Parameters
        ----------
        x : Array
            The array to write to.
        indices : index
            What ``x[indices]`` takes. An element that is named twice is changed twice.
        values : array_like
            The second operands, which broadcast to the shape of ``x[indices]``.
        """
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


docstrings.fill([Binary])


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
        req: Req = "write",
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
        req: Req = "write",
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
