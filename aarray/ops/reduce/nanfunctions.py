"""Reductions that skip NaNs, composed from those that do not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.dtypes import DType
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic, logic
from aarray.ops.reduce import reductions

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, DTypeLike

__all__ = ["nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar"]


@deferrable
def nansum(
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
    """Add up the elements that are not NaN. With none left, the sum is 0.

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
    """
    if initial is not None or where is not True:
        return composing.by_numpy(
            "nansum",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )[0]
    array = host.as_array("nansum", x)
    axes = geometry.as_axes("nansum", axis, array.ndim)
    dtype = reductions.total_dtype("nansum", dtype, array.dtype)
    if dtypes.kind(array.dtype) in "fc":
        array = logic.where(logic.isnan(array), 0, array)
    return reductions.sum(array, axes, dtype, out, keepdims)


@deferrable
def nanmax(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element that is not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        Real values.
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
            "nanmax", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _extreme("nanmax", x, axis, out, keepdims)


@deferrable
def nanmin(
    x: ArrayLike,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The least element that is not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        Real values.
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
            "nanmin", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _extreme("nanmin", x, axis, out, keepdims)


def _extreme(name: str, x: Any, axis: Any, out: Array | None, keepdims: bool) -> Array:
    array = host.as_array(name, x)
    dtypes.require_kind(name, array.dtype, "biuf")
    axes = composing.filled_axes(name, array, axis)
    reduce, loser = (reductions.max, -math.inf) if name == "nanmax" else (reductions.min, math.inf)
    if dtypes.kind(array.dtype) != "f":
        return reduce(array, axes, out, keepdims)
    missing = logic.isnan(array)
    found = reduce(logic.where(missing, loser, array), axes, keepdims=keepdims)
    found = logic.where(reductions.all(missing, axes, keepdims=keepdims), math.nan, found)
    return composing.delivered(name, found, array.dtype, out)


@deferrable
def nanmean(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The mean of the elements that are not NaN. With none left, it is NaN.

    Parameters
    ----------
    x : array_like
        The values.
    {axes}
    dtype : dtype, optional
        A floating or complex type to compute in. By default, integers give the default float.
    {out_alone}
    {keepdims}
    {where}

    Examples
    --------
    >>> await aa.nanmean([1.0, aa.nan, 3.0]).item()
    2.0
    """
    if where is not True:
        return composing.by_numpy(
            "nanmean", x, axis=axis, dtype=dtype, out=out, keepdims=keepdims, where=where
        )[0]
    array, wanted = _widened("nanmean", x, dtype)
    axes = geometry.as_axes("nanmean", axis, array.ndim)
    present = logic.equal(array, array)
    total = reductions.sum(logic.where(present, array, 0), axes, keepdims=keepdims)
    mean = total / reductions.sum(present, axes, keepdims=keepdims)
    return composing.delivered("nanmean", mean, wanted, out)


@deferrable
def nanvar(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    where: ArrayLike = True,
) -> Array:
    """The variance of the elements that are not NaN.

    It is NaN unless there are more than `ddof` of them.

    Parameters
    ----------
    x : array_like
        The values.
    {axes}
    dtype : dtype, optional
        A floating or complex type to compute in. By default, integers give the default float.
    {out_alone}
    {correction}
    {keepdims}
    {where}
    """
    if where is not True:
        return composing.by_numpy(
            "nanvar",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=reductions.lost_freedom("nanvar", ddof, correction),
        )[0]
    variance, wanted = _variance("nanvar", x, axis, dtype, ddof, correction, keepdims)
    return composing.delivered("nanvar", variance, wanted, out)


@deferrable
def nanstd(
    x: ArrayLike,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    where: ArrayLike = True,
) -> Array:
    """The standard deviation of the elements that are not NaN.

    It is NaN unless there are more than `ddof` of them.

    Parameters
    ----------
    x : array_like
        The values.
    {axes}
    dtype : dtype, optional
        A floating or complex type to compute in. By default, integers give the default float.
    {out_alone}
    {correction}
    {keepdims}
    {where}
    """
    if where is not True:
        return composing.by_numpy(
            "nanstd",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=reductions.lost_freedom("nanstd", ddof, correction),
        )[0]
    variance, wanted = _variance("nanstd", x, axis, dtype, ddof, correction, keepdims)
    return composing.delivered("nanstd", arithmetic.sqrt(variance), wanted, out)


def _variance(
    name: str, x: Any, axis: Any, dtype: Any, ddof: float, correction: float, keepdims: bool
) -> tuple[Array, DType]:
    ddof = reductions.lost_freedom(name, ddof, correction)
    array, wanted = _widened(name, x, dtype)
    axes = geometry.as_axes(name, axis, array.ndim)
    present = logic.equal(array, array)
    deviations = logic.where(present, array - nanmean(array, axes, keepdims=True), 0)
    total = reductions.sum(composing.squared_magnitude(deviations), axes, keepdims=keepdims)
    count = composing.cast(reductions.sum(present, axes, keepdims=keepdims), total.dtype)
    freedom = count - ddof
    return total / logic.where(freedom > 0, freedom, math.nan), dtypes.real_part(wanted)


def _widened(name: str, x: Any, dtype: Any) -> tuple[Array, DType]:
    """`x` in the dtype to work in, and the dtype of its mean."""
    array = host.as_array(name, x)
    if dtype is None:
        return composing.widened(array), dtypes.floating(array.dtype)
    wanted = reductions.total_dtype(name, dtype, array.dtype)
    dtypes.require_kind(name, wanted, "fc")
    return composing.cast(array, composing.working_dtype(wanted)), wanted
