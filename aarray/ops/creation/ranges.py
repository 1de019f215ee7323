"""Evenly spaced values, and grids of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.dtypes import DType
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.ops.creation.converting import asarray
from aarray.ops.elementwise import arithmetic, copying
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike


def _arange(backend: Backend, *, start: Any, step: Any, count: int, dtype: DType) -> Buffer:
    xp = backend.xp
    if dtypes.kind(dtype) in "iu" and isinstance(start + step, int):
        # Modular arithmetic, so that a step may be negative, or wider than the dtype.
        steps = xp.arange(count, dtype=np.uint64) * np.uint64(step % 2**64)
        return steps + np.uint64(start % 2**64)
    return xp.arange(count, dtype=np.float64) * step + start


ARANGE = Op("arange", _arange, cost=8, grad="it takes no floating array")


def arange(
    start: ArrayLike,
    stop: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Count from `start` up to, but not including, `stop`.

    Parameters
    ----------
    start, stop : scalar
        The ends. ``arange(n)`` counts from 0 to ``n``. The length depends on them, so one that is a
        pending `Array` blocks.
    step : scalar
        The distance between values, which may be negative. For fractions, prefer `linspace`.
    dtype : dtype, optional
        The result's dtype. By default, int64 if all three are integers, and otherwise a float.
    {device}

    Raises
    ------
    ValueError
        If `step` is zero, or the count is not finite.
    OverflowError
        If an integer `dtype` cannot hold the values.

    Examples
    --------
    >>> await aa.arange(1, 10, 3).tolist()
    [1, 4, 7]
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    (start, stop, step), natural = _numbers("arange", int, *given)
    dtypes.require_kind("arange", natural, "iuf")
    natural = dtypes.double_in_numpy(natural) if dtypes.kind(natural) == "f" else natural
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "arange")
    whole = dtypes.kind(natural) == "i"
    if step == 0 or not (whole or (math.isfinite(step) and math.isfinite((stop - start) / step))):
        raise ValueError(f"arange: cannot count from {start} to {stop} in steps of {step}")
    count = max(-((start - stop) // step) if whole else math.ceil((stop - start) / step), 0)
    if count and dtypes.kind(wanted) in "iu":
        host.to_numpy("arange", [start, start + (count - 1) * step], wanted)  # Checks the range.
        if dtypes.follows_numpy():  # It rounds the first two values, and steps by their difference.
            start, step = int(start), int(start + step) - int(start)
    parameters = {"start": start, "step": step, "count": count, "dtype": wanted}
    shape = geometry.as_shape("arange", count)
    return dispatch.call(ARANGE, (), shape, wanted, parameters, device=as_device(device, "arange"))


def _linspace(backend: Backend, *, dtype: DType, **arguments: Any) -> Buffer:
    values = backend.xp.linspace(**arguments)
    return backend.xp.floor(values) if dtypes.kind(dtype) in "iu" else values


LINSPACE = Op("linspace", _linspace, cost=8, grad="it takes no floating array")


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    retstep: Literal[False] = False,
) -> Array: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    retstep: Literal[True],
) -> tuple[Array, Array]: ...
@deferrable_with(lambda given: 2 if given["retstep"] else 1)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    retstep: bool = False,
) -> Array | tuple[Array, Array]:
    """Make a given number of evenly spaced values.

    Parameters
    ----------
    start, stop : array_like
        The ends. If they are arrays they broadcast, the values run along a new first axis, and the
        call does not wait for them.
    num : int
        How many values to make.
    endpoint : bool
        Whether the last value is `stop`, or one step short of it.
    dtype : dtype, optional
        The result's dtype: by default that of floating ends, or else the default float. For an
        integer one, the values are rounded down.
    {device}
    retstep : bool
        Whether to return the step too.

    Returns
    -------
    Array or tuple of Array
        The values or, with `retstep`, the values and the step. That is an array too, and is NaN if
        there is no step.

    Examples
    --------
    >>> await aa.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    if retstep:
        values = linspace(start, stop, num, endpoint, dtype=dtype, device=device)
        both = linspace(start, stop, 2, device=device)
        steps = len(values) - bool(endpoint)
        first, last = (
            asarray(end, np.result_type(dtypes.accumulator(both.dtype), float), device=both.device)
            for end in (start, stop)
        )
        return values, copying.astype(
            (last - first) / (steps if steps > 0 else math.nan), both.dtype
        )
    if not (np.isscalar(start) and np.isscalar(stop)):
        return _linspace_between_arrays(start, stop, num, endpoint, dtype, device)
    (start, stop), natural = _numbers("linspace", float, start, stop)
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "linspace")
    dtypes.require_cast("linspace", natural, wanted)
    shape = geometry.as_shape("linspace", geometry.as_integer("linspace", "num", num))
    if shape[0] and dtypes.kind(wanted) in "iu":
        last = stop if endpoint and shape[0] > 1 else stop + (start - stop) / shape[0]
        host.to_numpy("linspace", [start // 1, last // 1], wanted)  # Checks the range.
    ends = {"start": start * 1.0, "stop": stop * 1.0, "endpoint": bool(endpoint)}
    parameters = {**ends, "num": shape[0], "dtype": wanted}
    place = as_device(device, "linspace")
    return dispatch.call(LINSPACE, (), shape, wanted, parameters, device=place)


def _linspace_between_arrays(
    start: Any, stop: Any, num: Any, endpoint: bool, dtype: Any, device: str | None
) -> Array:
    name = "linspace"
    ends = host.as_operands(name, (start, stop))
    natural = dtypes.promote(name, (float, *map(host.operand_type, ends)))
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, name)
    dtypes.require_cast(name, natural, wanted)
    (count,) = geometry.as_shape(name, geometry.as_integer(name, "num", num))
    precise = dtypes.promote(name, (natural, dtypes.FLOAT64))
    first, last = (
        asarray(end if is_array(given) else given, precise)
        for given, end in zip((start, stop), ends, strict=True)
    )
    shape = geometry.broadcast_shapes(name, first.shape, last.shape)
    steps = views.reshape(arange(count, dtype=dtypes.FLOAT64), (count, *[1] * len(shape)))
    values = steps * ((last - first) / max(count - bool(endpoint), 1)) + first
    if endpoint and count > 1:
        values[-1] = last
    if dtypes.kind(wanted) in "iu":
        values = arithmetic.floor(values)
    return copying.astype(values, wanted, copy=False, device=device)


@deferrable
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """Make powers of `base` whose exponents are evenly spaced.

    Parameters
    ----------
    start, stop : scalar
        The first and last exponents. Unlike NumPy's, they cannot be vectors.
    num : int
        How many values to make.
    endpoint : bool
        Whether the last exponent is `stop`, or one step short of it.
    base : scalar
        The number to raise.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    """
    (start, stop, base), natural = _numbers("logspace", float, start, stop, base)
    precise = np.result_type(dtypes.accumulator(natural), dtypes.FLOAT64)
    powers = linspace(start, stop, num, dtype=precise, device=device, endpoint=endpoint)
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "logspace")
    return copying.astype(arithmetic.pow(base, powers), wanted, copy=False, device=powers.device)


def meshgrid(
    *arrays: ArrayLike,
    indexing: Literal["xy", "ij"] = "xy",
    sparse: bool = False,
    copy: bool = True,
) -> list[Array]:
    """Make the coordinates of every point of a grid, from those along each axis.

    Parameters
    ----------
    *arrays : array_like
        A vector of coordinates for each axis.
    indexing : {"xy", "ij"}
        With "ij", the results' axes are in the order of the vectors. "xy" swaps the first two, so
        that x runs along each row of an image.
    sparse : bool
        Whether each result has length 1 on the other axes, and is left to broadcast.
    copy : bool
        With False the results are views, which are read-only unless `sparse` is set.

    Returns
    -------
    list of Array
        One for each vector.

    Examples
    --------
    >>> xs, ys = aa.meshgrid([1, 2, 3], [8, 9])
    >>> await ys.tolist()
    [[8, 8, 8], [9, 9, 9]]
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        views.reshape(vector, [vector.size if other == axis else 1 for other in sorted(axes)])
        for axis, x in zip(axes, arrays, strict=True)
        for vector in [host.as_array("meshgrid", x)]
    ]
    grids = grids if sparse else views.broadcast_arrays(*grids)
    return [copying.copy(grid) for grid in grids] if copy else grids


def _numbers(name: str, least: type, *values: Any) -> tuple[list[Any], DType]:
    """Scalar arguments as Python numbers, and their dtype. NumPy's floats keep their precision."""
    numbers = [host.as_number(name, value) for value in values]
    own = [dtypes.as_dtype(x.dtype, name, any_order=True) for x in values if hasattr(x, "dtype")]
    floats = [dtype for dtype in own if dtypes.kind(dtype) in "fc"]
    return numbers, dtypes.promote(name, (least, *map(type, numbers), *floats))
