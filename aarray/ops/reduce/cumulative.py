"""Running totals, and the differences that undo them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import Rule, X
from aarray.core.operators import Op, relative_cost
from aarray.ops import batching, composing
from aarray.ops.elementwise import arithmetic, logic
from aarray.ops.reduce import reductions
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]

_COST = 12  # Each step waits for the one before.


def _accumulate(
    ufunc: str, backend: Backend, x: Buffer, *, out: Buffer, axis: int, include_initial: bool
) -> None:
    xp, wide = backend.xp, dtypes.accumulator(out.dtype)
    step, cost = getattr(xp, ufunc), _COST * relative_cost(wide)
    x, out = x.swapaxes(axis, -1), out.swapaxes(axis, -1)
    if include_initial:
        out[..., 0] = 1 if ufunc == "multiply" else 0
        out = out[..., 1:]

    def run(index: Any) -> None:
        rows = x[index].astype(out.dtype, copy=False).astype(wide, copy=False)
        totals = out[index] if wide == out.dtype else xp.empty_like(rows)
        if rows.size and batching.would_stall(xp, rows.size // rows.shape[-1], rows.size * cost):
            for at in np.ndindex(rows.shape[:-1]):  # With one axis, it does drop the GIL.
                step.accumulate(rows[at], dtype=wide, out=totals[at])
        else:
            step.accumulate(rows, -1, dtype=wide, out=totals)
        if wide != out.dtype:
            out[index] = totals

    cut = batching.axis_to_cut(x.shape, range(x.ndim - 1))
    batching.spread_along(backend, run, x.shape, cut, x.size * cost)


def _sum_grad(g: Array, axis: int, include_initial: bool) -> Array:
    g = views.along(g, axis, slice(int(include_initial), None))
    return views.flip(cumulative_sum(views.flip(g, axis), axis=axis), axis)


def _prod_grad(g: Array, x: Array, axis: int, include_initial: bool) -> Array:
    """With no division, so that zeros are no special case."""
    g = views.swapaxes(composing.widened(g), axis, 0)[int(include_initial) :]
    x = views.swapaxes(composing.cast(x, g.dtype), axis, 0)
    before = cumulative_prod(x, axis=0, include_initial=True)[:-1]
    after = _recurrence(g[::-1], aa.roll(x[::-1], 1, 0))[::-1]
    return views.swapaxes(before * after, axis, 0)


def _recurrence(terms: Array, factors: Array) -> Array:
    """`r[i] = terms[i] + factors[i] * r[i - 1]`. The odd places form one of half the length."""
    if len(terms) < 2:
        return terms
    odd = _recurrence(terms[1::2] + factors[1::2] * terms[:-1:2], factors[1::2] * factors[:-1:2])
    found = aa.copy(terms)
    found[1::2] = odd
    found[2::2] = terms[2::2] + factors[2::2] * odd[: (len(terms) - 1) // 2]
    return found


CUMULATIVE_SUM = Op(
    "cumulative_sum", partial(_accumulate, "add"), _COST, fills=True, grad=Rule(_sum_grad)
)
CUMULATIVE_PROD = Op(
    "cumulative_prod", partial(_accumulate, "multiply"), _COST, fills=True, grad=Rule(_prod_grad, X)
)


@deferrable
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sums along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to run along. It may be left out only for a vector.
    {total_dtype}
    {out_alone}
    include_initial : bool
        Whether the result starts with a 0, and so is one longer.

    Notes
    -----
    The elements are added in sequence, as in NumPy, so this is less accurate than `sum`. For a long
    float32 axis, pass ``dtype="float64"``.

    Examples
    --------
    >>> await aa.cumulative_sum([2, 3, 4], include_initial=True).tolist()
    [0, 2, 5, 9]
    """
    return _running(CUMULATIVE_SUM, "cumulative_sum", x, axis, dtype, out, include_initial)


@deferrable
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running products along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to run along. It may be left out only for a vector.
    {total_dtype}
    {out_alone}
    include_initial : bool
        Whether the result starts with a 1, and so is one longer.
    """
    return _running(CUMULATIVE_PROD, "cumulative_prod", x, axis, dtype, out, include_initial)


@deferrable
def cumsum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The running sums along an axis, or through the flattened array.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to run along. Without it, `x` is flattened first.
    {total_dtype}
    {out_alone}

    Notes
    -----
    The elements are added in sequence, as in NumPy, so this is less accurate than `sum`. For a long
    float32 axis, pass ``dtype="float64"``.
    """
    array = host.as_array("cumsum", x)
    rows = views.ravel(array) if axis is None else array
    return _running(CUMULATIVE_SUM, "cumsum", rows, axis, dtype, out, False)


@deferrable
def cumprod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The running products along an axis, or through the flattened array.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to run along. Without it, `x` is flattened first.
    {total_dtype}
    {out_alone}
    """
    array = host.as_array("cumprod", x)
    rows = views.ravel(array) if axis is None else array
    return _running(CUMULATIVE_PROD, "cumprod", rows, axis, dtype, out, False)


def _running(
    op: Op, name: str, x: Any, axis: Any, dtype: Any, out: Array | None, include_initial: bool
) -> Array:
    array = host.as_array(name, x)
    array = array if array.ndim else views.ravel(array)
    if axis is None and array.ndim > 1:
        raise ValueError(f"{name}: needs an axis for shape {array.shape}")
    axis = geometry.as_axis(name, 0 if axis is None else axis, array.ndim)
    shape = list(array.shape)
    shape[axis] += bool(include_initial)
    dtype = reductions.total_dtype(name, dtype, array.dtype)
    parameters = {"axis": axis, "include_initial": bool(include_initial)}
    return dispatch.call(op, (array,), tuple(shape), dtype, parameters, out=out)


@deferrable
def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The difference between each element and the one before it.

    Parameters
    ----------
    x : array_like
        The values. For bools, the result says whether neighbours differ.
    n : int
        How many times to take differences. Each time shortens the axis by one.
    axis : int
        The axis along which elements are neighbours.
    prepend, append : array_like, optional
        Values to join to the start and the end of the axis first. A scalar is broadcast.

    Examples
    --------
    >>> await aa.diff([1, 4, 9], prepend=0).tolist()
    [1, 3, 5]
    """
    array, n = host.as_array("diff", x), geometry.as_integer("diff", "n", n)
    axis = geometry.as_axis("diff", axis, array.ndim)
    if n < 0:
        raise ValueError(f"diff: n must not be negative, but is {n}")
    if n == 0:
        return array
    if prepend is not None or append is not None:
        parts, _ = host.as_arrays("diff", [y for y in (prepend, array, append) if y is not None])
        edge = reductions.reduced_shape(array.shape, (axis,), True)
        array = joining.concat([y if y.ndim else views.broadcast_to(y, edge) for y in parts], axis)
    dtype = array.dtype
    if n > 1:
        array = composing.cast(array, dtypes.accumulator(dtype))
    difference = logic.not_equal if dtype == dtypes.BOOL else arithmetic.subtract
    for _ in range(min(n, array.shape[axis] + 1)):
        array = difference(*(views.along(array, axis, s) for s in (slice(1, None), slice(-1))))
    return composing.cast(array, dtype)
