"""Order statistics."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import A, B, Rule, X
from aarray.core.handle import is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops import batching, composing
from aarray.ops.reduce import reductions
from aarray.ops.reduce.quantile_gradients import for_levels, for_median, for_values

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_COST = 48
_SLOW_SETUP = 40_000  # NumPy spends tens of microseconds in Python.
#: These pick an element, and so keep the dtype.
_PICKING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
Method = Literal[
    "lower",
    "higher",
    "nearest",
    "inverted_cdf",
    "closest_observation",
    "linear",
    "midpoint",
    "averaged_inverted_cdf",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
]
_METHODS = get_args(Method)


def _by_rows(
    backend: Backend, select: Callable[[Buffer], Buffer], x: Buffer, out: Buffer, axes: Shape
) -> None:
    """Fill `out` with `select(rows)`, which may reorder the rows and gives a value per level."""
    if not out.size:
        return
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    x = x.transpose(*kept, *axes) if x.ndim else x
    out = backend.xp.moveaxis(out.reshape(-1, *x.shape[: len(kept)]), 0, -1)
    is_exact = dtypes.kind(out.dtype) in "biu"
    wide = x.dtype if is_exact else composing.working_dtype(x.dtype)

    def part(index: Any) -> None:
        target = out[index]
        rows = x[index].astype(wide, order="C").reshape(math.prod(target.shape[:-1]), -1)
        target[...] = select(rows).T.reshape(target.shape)

    cut = batching.axis_to_cut(x.shape, range(len(kept)))
    batching.spread_along(backend, part, x.shape, cut, x.size * _COST)


def _skipping_nans(
    xp: Any, select: Callable[[Buffer], Buffer], levels: int
) -> Callable[[Buffer], Buffer]:
    """`select`, on each row's numbers. Rows with equally many go together: NumPy's go singly."""

    def grouped(rows: Buffer) -> Buffer:
        rows.sort()
        counts = rows.shape[1] - xp.isnan(rows).sum(1)
        result = xp.full((levels, len(rows)), math.nan)
        for count in xp.unique(counts[counts > 0]).tolist():
            result[:, counts == count] = select(rows[counts == count, :count])
        return result

    return grouped


def _median(skips: bool, backend: Backend, x: Buffer, *, out: Buffer, axes: Shape) -> None:
    def select(rows: Buffer) -> Buffer:
        return backend.xp.median(rows, 1, overwrite_input=True)

    _by_rows(backend, _skipping_nans(backend.xp, select, 1) if skips else select, x, out, axes)


def _quantile(
    skips: bool, backend: Backend, x: Buffer, q: Buffer, *, out: Buffer, axes: Shape, method: str
) -> None:
    def select(rows: Buffer) -> Buffer:
        return backend.xp.quantile(rows, q.ravel(), 1, overwrite_input=True, method=method)

    _by_rows(backend, _skipping_nans(backend.xp, select, q.size) if skips else select, x, out, axes)


def _operators(prefix: str, skips: bool) -> tuple[Op, Op]:
    middle = Rule(partial(for_median, skips), X)
    general = Rule(partial(for_values, skips), A, B), Rule(partial(for_levels, skips), A, B)
    return (
        Op(f"{prefix}median", partial(_median, skips), _COST, fills=True, grad=middle),
        Op(f"{prefix}quantile", partial(_quantile, skips), _COST, fills=True, grad=general),
    )


MEDIAN, QUANTILE = _operators("", skips=False)
NANMEDIAN, NANQUANTILE = _operators("nan", skips=True)


@deferrable
def median(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle value, or the mean of the middle two. It is NaN if any element is.

    Parameters
    ----------
    x : array_like
        Real values. Integers give the default float.
    {axes}
    {out_alone}
    overwrite_input : bool
        Accepted as in NumPy. `x` is never changed.
    {keepdims}

    Examples
    --------
    >>> await aa.median([4, 1, 3, 2]).item()
    2.5
    """
    return _medians(MEDIAN, x, axis, out, keepdims)


@deferrable
def nanmedian(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The median of the elements that are not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        Real values. Integers give the default float.
    {axes}
    {out_alone}
    overwrite_input : bool
        Accepted as in NumPy. `x` is never changed.
    {keepdims}
    """
    return _medians(NANMEDIAN, x, axis, out, keepdims)


def _medians(op: Op, x: Any, axis: Any, out: Array | None, keepdims: bool) -> Array:
    array = host.as_array(op.name, x)
    dtypes.require_kind(op.name, array.dtype, "biuf")
    axes = geometry.as_axes(op.name, axis, array.ndim)
    if not array.size:
        return reductions.mean(array, axes, out=out, keepdims=keepdims)
    shape, dtype = reductions.reduced_shape(array.shape, axes, keepdims), array.dtype
    op = op if dtypes.kind(dtype) == "f" else MEDIAN
    work = _work(op, array.size, dtype)
    return dispatch.call(
        op, (array,), shape, dtypes.floating(dtype), {"axes": axes}, out=out, work=work
    )


def _work(op: Op, size: int, dtype: DType) -> float:
    if op in (NANMEDIAN, NANQUANTILE):
        return math.inf  # Each group of rows pays the set-up.
    return size * _COST * relative_cost(dtype) + _SLOW_SETUP


@deferrable
def quantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which given fractions of the elements lie.

    Parameters
    ----------
    x : array_like
        Real values.
    q : array_like
        One level or several, from 0 to 1. Its axes come first in the result.
    {axes}
    {out_alone}
    {quantile_options}
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if an axis to reduce is empty or `q` is out of range. If `q` is an `Array`, its
        range is checked at the wait.

    Notes
    -----
    NumPy's ``weights`` are not taken. `q` affects the result's dtype only with ``types="numpy"``.

    Examples
    --------
    >>> await aa.quantile([1, 2, 3, 4, 5], [0.25, 0.5]).tolist()
    [2.0, 3.0]
    """
    return _quantiles("quantile", x, q, 1, axis, out, method, keepdims)


@deferrable
def percentile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which given percentages of the elements lie. See `quantile`.

    Parameters
    ----------
    x : array_like
        Real values.
    q : array_like
        One level or several, from 0 to 100. Its axes come first in the result.
    {axes}
    {out_alone}
    {quantile_options}
    {keepdims}
    """
    return _quantiles("percentile", x, q, 100, axis, out, method, keepdims)


@deferrable
def nanquantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """The `quantile` of the elements that are not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        Real values.
    q : array_like
        One level or several, from 0 to 1. Its axes come first in the result.
    {axes}
    {out_alone}
    {quantile_options}
    {keepdims}
    """
    return _quantiles("nanquantile", x, q, 1, axis, out, method, keepdims)


@deferrable
def nanpercentile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """The `percentile` of the elements that are not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        Real values.
    q : array_like
        One level or several, from 0 to 100. Its axes come first in the result.
    {axes}
    {out_alone}
    {quantile_options}
    {keepdims}
    """
    return _quantiles("nanpercentile", x, q, 100, axis, out, method, keepdims)


def _quantiles(
    name: str, x: Any, q: Any, whole: int, axis: Any, out: Array | None, method: str, keepdims: bool
) -> Array:
    array = host.as_array(name, x)
    dtypes.require_kind(name, array.dtype, "biuf")
    axes = composing.filled_axes(name, array, axis)
    if method not in _METHODS:
        raise ValueError(f"{name}: method {method!r} is not one of {_METHODS}")
    if is_array(q):
        dtypes.require_kind(name, q.dtype, "biuf")
        levels = composing.cast(q, dtypes.FLOAT64) / whole
    else:
        known = host.to_numpy(name, q, dtypes.FLOAT64)[0].astype(dtypes.FLOAT64)
        if not ((known >= 0) & (known <= whole)).all():
            raise ValueError(f"{name}: q must lie from 0 to {whole}, not {q!r}")
        levels = host.copied(name, known / whole, device=array.device)
    shape = levels.shape + reductions.reduced_shape(array.shape, axes, keepdims)
    dtype = array.dtype if method in _PICKING else dtypes.floating(array.dtype)
    if dtypes.follows_numpy() and method not in _PICKING and not host.scalar_type(q):
        dtype = dtypes.promote(name, (array.dtype, dtypes.floating(host.as_array(name, q).dtype)))
    op = NANQUANTILE if name.startswith("nan") and dtypes.kind(array.dtype) == "f" else QUANTILE
    work = _work(op, array.size + math.prod(shape), dtype)
    parameters = {"axes": axes, "method": method}
    return dispatch.call(op, (array, levels), shape, dtype, parameters, out=out, work=work)
