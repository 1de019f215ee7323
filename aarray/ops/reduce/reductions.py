"""The standard's reductions, and their gradients."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, INT64, UINT64, DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, Gradient, Rule, X, Y
from aarray.core.operators import Elementwise, Op, Primitive
from aarray.ops import composing
from aarray.ops.elementwise.typing_rules import promoted
from aarray.ops.reduce import kernels

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"]

_MIN_FOLDED_ROW = 256


def _shaped(kernel: Callable[..., Buffer]) -> Callable[..., None]:
    def fill(backend: Backend, x: Buffer, *, out: Buffer, **parameters: Any) -> None:
        backend.copy(out, kernel(backend, x, dtype=out.dtype, **parameters).reshape(out.shape))

    return fill


def _kept(reduced: Array, shape: Shape, axes: Shape) -> Array:
    """A result or its gradient, with the axes that were reduced."""
    return aa.reshape(reduced, reduced_shape(shape, axes, keepdims=True))


def _wide(g: Array) -> Array:
    """A count can be more than a 16-bit float holds."""
    return g.astype(dtypes.accumulator(g.dtype), copy=False)


def _sum_grad(g: Array, shapes: list[Shape], axes: Shape) -> Array:
    return _kept(g, shapes[0], axes)


def _mean_grad(g: Array, shapes: list[Shape], axes: Shape) -> Array:
    return _kept(_wide(g), shapes[0], axes) / builtins.max(kernels.count(shapes[0], axes), 1)


def _extreme_grad(g: Array, x: Array, y: Array, axes: Shape) -> Array:
    """Elements that tie share the gradient."""
    y = _kept(y, x.shape, axes)
    is_chosen = (x == y) | (x != x)
    ties = sum(is_chosen, axes, keepdims=True)
    return aa.where(is_chosen, _kept(_wide(g), x.shape, axes) / ties, 0)


def _prod_grad(g: Array, x: Array, axes: Shape) -> Array:
    ends = range(-len(axes), 0)
    moved = aa.moveaxis(_wide(x), axes, ends)
    rows = aa.reshape(moved, (*moved.shape[: x.ndim - len(axes)], kernels.count(x.shape, axes)))
    others = composing.products_of_others(rows)
    return _kept(g, x.shape, axes) * aa.moveaxis(others.reshape(moved.shape), ends, axes)


def _var_grad(g: Array, x: Array, axes: Shape, correction: float) -> Array:
    x = _wide(x)
    deviation = composing.conjugated(x - mean(x, axes, keepdims=True))
    freedom = builtins.max(kernels.count(x.shape, axes) - correction, 0)
    return _kept(_wide(g), x.shape, axes) * 2 / freedom * deviation


def _std_grad(g: Array, x: Array, y: Array, axes: Shape, correction: float) -> Array:
    return _var_grad(g / aa.where(y == 0, 1, y * 2), x, axes, correction)


def _reduction(
    name: str, kernel: Callable[..., Buffer], grad: Gradient = "", cost: float = 2, rows: str = ""
) -> Op:
    typing = promoted("f", dtypes.accumulator)
    row_fold = Elementwise(name, rows, typing, folds=True) if rows else None
    return Op(name, _shaped(kernel), cost, fills=True, row_fold=row_fold, grad=grad)


SUM = _reduction("sum", partial(kernels.folded, "add"), Rule(_sum_grad, SHAPES), rows="add")
PROD = _reduction("prod", partial(kernels.folded, "multiply"), Rule(_prod_grad, X), cost=4)
MAX = _reduction(
    "max", partial(kernels.folded, "maximum"), Rule(_extreme_grad, X, Y), rows="maximum"
)
MIN = _reduction(
    "min", partial(kernels.folded, "minimum"), Rule(_extreme_grad, X, Y), rows="minimum"
)
ALL = _reduction("all", partial(kernels.folded, "logical_and"))
ANY = _reduction("any", partial(kernels.folded, "logical_or"))
MEAN = replace(
    _reduction("mean", kernels.mean, Rule(_mean_grad, SHAPES), rows="mean"),
    primitive=Primitive.MEAN,
)
VAR = _reduction("var", kernels.var, Rule(_var_grad, X), cost=8)
STD = _reduction("std", kernels.std, Rule(_std_grad, X, Y), cost=8)
ARGMAX = _reduction("argmax", partial(kernels.located, "argmax"))
ARGMIN = _reduction("argmin", partial(kernels.located, "argmin"))

_NEED_AN_ELEMENT = (MAX, MIN, ARGMAX, ARGMIN)


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def _is_total_of_long_rows(x: Array, axes: Shape, dtype: DType) -> bool:
    return (
        len(axes) == x.ndim > 1
        and x.shape[-1] >= _MIN_FOLDED_ROW
        and not x._chunk.is_sparse
        and dispatch.has_foldable_rows(x, (x.ndim - 1,), dtype)
    )


def _run(
    op: Op,
    x: Any,
    axis: Any,
    keepdims: bool,
    out: Array | None,
    typing: Callable[[DType], DType],
    **parameters: Any,
) -> Array:
    array = host.as_array(op.name, x)
    axes = geometry.as_axes(op.name, axis, array.ndim)
    if op in _NEED_AN_ELEMENT:
        dtypes.require_kind(op.name, array.dtype, "biufc" if dtypes.follows_numpy() else "biuf")
        if builtins.any(array.shape[a] == 0 for a in axes):
            raise ValueError(f"{op.name}: shape {array.shape} has no elements along axis {axis}")
    shape = reduced_shape(array.shape, axes, keepdims)
    dtype = typing(array.dtype)
    if op in (SUM, MEAN) and _is_total_of_long_rows(array, axes, dtype):
        array = _run(op, array, -1, True, None, dtypes.accumulator)  # Which can end a chain.
        if array.dtype != dtype:  # Only the whole total may be rounded to 16 bits.
            array = _run(op, array, None, True, None, dtypes.accumulator)
    parameters["axes"] = axes
    return dispatch.call(op, (array,), shape, dtype, parameters, out=out)


def total_dtype(name: str, requested: Any, own: DType) -> DType:
    """The dtype of a sum or product: integers widen to 64 bits."""
    if requested is None:
        return {"b": INT64, "i": INT64, "u": UINT64}.get(dtypes.kind(own), own)
    dtype = dtypes.as_dtype(requested, name)
    dtypes.require_cast(name, own, dtype)
    return dtype


@deferrable
def sum(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Add up the elements, over all axes or some.

    Parameters
    ----------
    x : array_like
        The values to add.
    {axes}
    {total_dtype}
    {out_alone}
    {keepdims}
    {initial}
    {where}

    Notes
    -----
    16-bit floats are added in float32 and rounded once. On the CPU, floats are added in a tree
    along every axis, where NumPy does so only along the innermost. The rounding error therefore
    grows with the logarithm of the length. So does that of `mean`, `var`, `std`, `average`, their
    ``nan`` forms, the norms and `nn.adaptive_avg_pool2d`. A long sum down the columns of a csr
    array, or of repeated rows, is taken in sequence, in double precision.

    Examples
    --------
    >>> x = aa.asarray([[1, 2], [3, 4]])
    >>> await aa.sum(x).item()
    10
    >>> await aa.sum(x, axis=0).tolist()
    [4, 6]
    """
    if initial is not None or where is not True:
        return composing.by_numpy(
            "sum",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )[0]
    return _run(SUM, x, axis, keepdims, out, partial(total_dtype, "sum", dtype))


@deferrable
def prod(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Multiply the elements together, over all axes or some.

    Parameters
    ----------
    x : array_like
        The factors. 16-bit floats are multiplied in float32 and rounded once.
    {axes}
    {total_dtype}
    {out_alone}
    {keepdims}
    {initial}
    {where}
    """
    if initial is not None or where is not True:
        return composing.by_numpy(
            "prod",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )[0]
    return _run(PROD, x, axis, keepdims, out, partial(total_dtype, "prod", dtype))


@deferrable
def max(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element, or NaN if any element is NaN.

    Parameters
    ----------
    x : array_like
        Real values. Complex ones are accepted only with ``types="numpy"``.
    {axes}
    {out_alone}
    {keepdims}
    {initial}
    {where}

    Raises
    ------
    ValueError
        At the call, if an axis to reduce is empty and there is no `initial`.

    Examples
    --------
    >>> await aa.max([[1, 5], [3, 2]], axis=1).tolist()
    [5, 3]
    """
    if initial is not None or where is not True:
        return composing.by_numpy(
            "max", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _run(MAX, x, axis, keepdims, out, lambda own: own)


@deferrable
def min(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The least element, or NaN if any element is NaN.

    Parameters
    ----------
    x : array_like
        Real values. Complex ones are accepted only with ``types="numpy"``.
    {axes}
    {out_alone}
    {keepdims}
    {initial}
    {where}

    Raises
    ------
    ValueError
        At the call, if an axis to reduce is empty and there is no `initial`.
    """
    if initial is not None or where is not True:
        return composing.by_numpy(
            "min", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _run(MIN, x, axis, keepdims, out, lambda own: own)


@deferrable
def all(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Whether every element is non-zero. That is true if there are none.

    Parameters
    ----------
    x : array_like
        The values to test. NaN counts as non-zero.
    {axes}
    {out_alone}
    {keepdims}
    {where}

    Examples
    --------
    >>> await aa.all(aa.asarray([1, 2]) > 0).item()
    True
    """
    if where is not True:
        return composing.by_numpy("all", x, axis=axis, out=out, keepdims=keepdims, where=where)[0]
    return _run(ALL, x, axis, keepdims, out, lambda _: BOOL)


@deferrable
def any(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Whether some element is non-zero. That is false if there are none.

    Parameters
    ----------
    x : array_like
        The values to test. NaN counts as non-zero.
    {axes}
    {out_alone}
    {keepdims}
    {where}
    """
    if where is not True:
        return composing.by_numpy("any", x, axis=axis, out=out, keepdims=keepdims, where=where)[0]
    return _run(ANY, x, axis, keepdims, out, lambda _: BOOL)


@deferrable
def mean(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The arithmetic mean, over all axes or some.

    Parameters
    ----------
    x : array_like
        The values. They are added up as accurately as by `sum`, and integers in float64.
    {axes}
    dtype : dtype, optional
        The result's dtype. By default that of `x`, or the default float for integers.
    {out_alone}
    {keepdims}
    {where}

    Examples
    --------
    >>> await aa.mean([[1, 2], [3, 4]], axis=0).tolist()
    [2.0, 3.0]
    """
    if where is not True:
        return composing.by_numpy(
            "mean", x, axis=axis, dtype=dtype, out=out, keepdims=keepdims, where=where
        )[0]
    typing = dtypes.floating if dtype is None else partial(total_dtype, "mean", dtype)
    return _run(MEAN, x, axis, keepdims, out, typing)


@deferrable
def var(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The variance: the mean of the squared distances from the mean.

    Parameters
    ----------
    x : array_like
        The values. Integers give the default float, and complex numbers a real result.
    {axes}
    {correction}
    {keepdims}
    {out_alone}
    dtype : dtype, optional
        The dtype to compute in. NumPy's own function then does the work, with no gradient.
    {where}

    Notes
    -----
    Arrays have no method of this name: ``x.var`` is the variable that orders the work on `x`.

    Examples
    --------
    >>> await aa.var([1, 2, 3], correction=1).item()
    1.0
    """
    if dtype is not None or where is not True:
        return composing.by_numpy(
            "var",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=lost_freedom("var", ddof, correction),
        )[0]
    return _spread(VAR, x, axis, correction, ddof, keepdims, out)


@deferrable
def std(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The standard deviation, which is the square root of `var`.

    Parameters
    ----------
    x : array_like
        The values. Integers give the default float, and complex numbers a real result.
    {axes}
    {correction}
    {keepdims}
    {out_alone}
    dtype : dtype, optional
        The dtype to compute in. NumPy's own function then does the work, with no gradient.
    {where}
    """
    if dtype is not None or where is not True:
        return composing.by_numpy(
            "std",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=lost_freedom("std", ddof, correction),
        )[0]
    return _spread(STD, x, axis, correction, ddof, keepdims, out)


def lost_freedom(name: str, ddof: float, correction: float) -> float:
    correction, ddof = host.as_real(name, correction), host.as_real(name, ddof)
    if correction and ddof:
        raise ValueError(f"{name}: give correction or ddof, not both")
    return correction or ddof


def _spread(
    op: Op, x: Any, axis: Any, correction: float, ddof: float, keepdims: bool, out: Array | None
) -> Array:
    correction = lost_freedom(op.name, ddof, correction)

    def typing(own: DType) -> DType:
        return dtypes.real_part(dtypes.floating(own))

    return _run(op, x, axis, keepdims, out, typing, correction=correction)


@deferrable
def argmax(
    x: ArrayLike, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The int64 index of the greatest element. Of several that tie, it is the first.

    Parameters
    ----------
    x : array_like
        Real values. If there is a NaN, the first one is chosen.
    axis : int, optional
        The axis to search along. By default, the index is one into the flattened array.
    {out_alone}
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if there are no elements to choose from.

    Examples
    --------
    >>> await aa.argmax([[0.1, 0.9], [0.8, 0.2]], axis=1).tolist()
    [1, 0]
    """
    return _run(ARGMAX, x, _one_axis("argmax", axis), keepdims, out, lambda _: INT64)


@deferrable
def argmin(
    x: ArrayLike, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The int64 index of the least element. Of several that tie, it is the first.

    Parameters
    ----------
    x : array_like
        Real values. If there is a NaN, the first one is chosen.
    axis : int, optional
        The axis to search along. By default, the index is one into the flattened array.
    {out_alone}
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if there are no elements to choose from.
    """
    return _run(ARGMIN, x, _one_axis("argmin", axis), keepdims, out, lambda _: INT64)


def _one_axis(name: str, axis: Any) -> int | None:
    return None if axis is None else geometry.as_integer(name, "axis", axis)
