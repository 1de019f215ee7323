"""Summaries beyond the standard's reductions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.dtypes import DType
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic, copying, logic, transcendental
from aarray.ops.reduce import reductions
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike

__all__ = ["average", "corrcoef", "cov", "logsumexp", "ptp"]


@deferrable
def ptp(
    x: ArrayLike, /, axis: Axis = None, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The range of the values, from peak to peak: the greatest less the least.

    Parameters
    ----------
    x : array_like
        Integers or real floats. The result has their dtype, so that of integers can wrap around.
    {axes}
    {out_alone}
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if an axis to reduce is empty.
    """
    array = host.as_array("ptp", x)
    dtypes.require_kind("ptp", array.dtype, "iuf")
    axes = composing.filled_axes("ptp", array, axis)
    high, low = (f(array, axes, keepdims=keepdims) for f in (reductions.max, reductions.min))
    return composing.delivered("ptp", high - low, array.dtype, out)


@deferrable
def logsumexp(
    x: ArrayLike,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    dim: Axis = None,
    keepdim: bool = False,
) -> Array:
    """Compute ``log(sum(exp(x), axis))`` without overflow.

    Parameters
    ----------
    x : array_like
        Real numbers. Integers give the default float.
    axis, dim : int or tuple of int, optional
        The axes to reduce, under NumPy's name or PyTorch's. By default, all of them. An empty one
        gives ``-inf``.
    keepdims, keepdim : bool
        Whether those axes stay, with length 1.

    Examples
    --------
    >>> await aa.logsumexp([1000.0, 0.0]).item()
    1000.0
    """
    name = "logsumexp"
    array = host.as_array(name, x)
    dtypes.require_kind(name, array.dtype, "biuf")
    axes = geometry.as_axes(name, composing.axis_or_dim(name, axis, dim), array.ndim)
    wide = composing.widened(array)
    if array.size:
        peak = reductions.max(wide.detach(), axes, keepdims=True)
        # An infinite peak is the answer by itself, and must make no NaN or warning on the way.
        limit = float(np.finfo(wide.dtype).max)
        odds = transcendental.exp(wide - arithmetic.clip(peak, -limit, limit))
        total = reductions.sum(odds, axes, keepdims=True)
        result = transcendental.log(logic.where(total == 0, 1, total)) + peak
    else:
        result = reductions.sum(wide, axes, keepdims=True) - math.inf
    result = composing.cast(result, dtypes.floating(array.dtype))
    return result if keepdims or keepdim else views.squeeze(result, axes)


@overload
def average(
    x: ArrayLike,
    /,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: Literal[False] = False,
    *,
    keepdims: bool = False,
) -> Array: ...
@overload
def average(
    x: ArrayLike,
    /,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> tuple[Array, Array] | Any: ...
@deferrable_with(lambda given: 2 if given["returned"] else 1)
def average(
    x: ArrayLike,
    /,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    """The weighted mean.

    Parameters
    ----------
    x : array_like
        The values.
    {axes}
    weights : array_like, optional
        A weight for each element, or for each position along `axis`. By default they are all 1.
    returned : bool
        Whether to return a pair: the mean, and the sum of the weights.
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if the shape of the weights does not fit.

    Notes
    -----
    Weights that sum to 0 divide by zero, with a warning, where NumPy raises an error.

    Examples
    --------
    >>> await aa.average([1, 5], weights=[3, 1]).item()
    2.0
    """
    array = host.as_array("average", x)
    axes = geometry.as_axes("average", axis, array.ndim)
    lengths = tuple(array.shape[each] for each in axes)
    if weights is None:
        mean = reductions.mean(array, axes, keepdims=keepdims)
        total = host.copied("average", float(math.prod(lengths)), dtypes.FLOAT64, mean.device)
    else:
        (_, scale), dtype = host.as_arrays("average", (array, weights))
        if dtypes.kind(array.dtype) in "biu" and dtypes.follows_numpy():
            dtype = dtypes.double_in_numpy(dtype)
        if scale.shape != array.shape:
            if scale.shape != lengths:
                raise ValueError(
                    f"average: weights of shape {scale.shape} fit neither shape {array.shape} "
                    f"nor its axis {axis}"
                )
            padded = views.reshape(scale, lengths + (1,) * (array.ndim - len(axes)))
            scale = views.moveaxis(padded, range(len(axes)), axes)
        scale = composing.cast(scale, composing.working_dtype(dtype))
        total = reductions.sum(scale, axes, keepdims=keepdims)
        weighted = reductions.sum(array * scale, axes, keepdims=keepdims)
        mean = composing.cast(weighted / total, dtypes.floating(dtype))
    return (mean, copying.filled(mean.shape, mean.dtype, mean.device, total)) if returned else mean


@deferrable
def cov(
    x: ArrayLike,
    /,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariance matrix of several variables.

    Parameters
    ----------
    x : array_like
        A matrix with a row for each variable and a column for each observation, or one variable.
    y : array_like, optional
        More variables, in the same form.
    rowvar : bool
        If false, the columns are the variables.
    bias : bool
        Whether to divide by the number of observations, and not by one less.
    ddof : int, optional
        What to take from that number. It overrides `bias`.
    fweights, aweights : array_like, optional
        How often each observation occurred, and how much it counts. With either, NumPy's own
        function does the work, with no gradient.
    dtype : dtype, optional
        The result's floating or complex type. By default it follows the input, where NumPy gives
        double precision.

    Raises
    ------
    ValueError
        At the call, if an input has over two axes, or the numbers of observations differ.
    """
    if fweights is not None or aweights is not None:
        given = x, y, rowvar, bias, ddof, fweights, aweights
        return composing.by_numpy("cov", *given, dtype=dtype)[0]
    lost = int(not bias) if ddof is None else host.as_real("cov", ddof)
    scatter, count, wanted = _scatter("cov", x, y, rowvar, dtype)
    return views.squeeze(composing.cast(scatter / max(count - lost, 0), wanted))


@deferrable
def corrcoef(
    x: ArrayLike,
    /,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The matrix of Pearson's correlation coefficients between several variables.

    Parameters
    ----------
    x : array_like
        A matrix with a row for each variable and a column for each observation, or one variable.
    y : array_like, optional
        More variables, in the same form.
    rowvar : bool
        If false, the columns are the variables.
    dtype : dtype, optional
        The result's floating or complex type, as for `cov`.
    """
    scatter, _, wanted = _scatter("corrcoef", x, y, rowvar, dtype)
    spread = arithmetic.sqrt(arithmetic.real(views.diagonal(scatter)))
    ratios = scatter / views.expand_dims(spread, 1) / spread
    # Rounding can carry them past 1.
    clipped = arithmetic.clip(arithmetic.real(ratios), -1, 1)
    if wanted.kind == "c":
        clipped = clipped + arithmetic.clip(arithmetic.imag(ratios), -1, 1) * 1j
    return views.squeeze(composing.cast(clipped, wanted))


def _scatter(name: str, x: Any, y: Any, rowvar: bool, dtype: Any) -> tuple[Array, int, DType]:
    """The sums of products of deviations, the number of observations, and the result's dtype."""
    arrays, own = host.as_arrays(name, (x,) if y is None else (x, y))
    wanted = reductions.total_dtype(
        name, dtypes.double_in_numpy(own) if dtype is None else dtype, own
    )
    dtypes.require_kind(name, wanted, "fc")
    groups = [
        each.T if each.ndim == 2 and not rowvar else views.atleast_2d(each) for each in arrays
    ]
    if any(group.shape[1:] != groups[0].shape[-1:] for group in groups):
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise ValueError(f"{name}: needs vectors or matrices of equally many values, not {shapes}")
    wide = composing.working_dtype(own if dtype is None and not dtypes.follows_numpy() else wanted)
    rows = composing.cast(groups[0], wide) if y is None else joining.concat(groups, dtype=wide)
    deviations = rows - reductions.mean(rows, 1, keepdims=True)
    return deviations @ composing.conjugated(deviations).T, rows.shape[1], wanted
