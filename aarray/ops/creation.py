"""Making arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.dtypes import DType
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.interop import dlpack, gpu_exchange
from aarray.ops.elementwise import arithmetic, copying
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike, SupportsDLPack

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "meshgrid",
    "one_hot",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


@deferrable_with(lambda given: bool(given["copy"]) or not is_array(given["obj"]))
def asarray(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array of a number, a nested list, or another library's array.

    An `Array` that has the right dtype and device is returned as it is. A list that starts with an
    `Array` is joined by a queued operation, so nothing waits for its items.

    Parameters
    ----------
    obj : array_like
        The values. Objects with the buffer protocol count too, and ``bytes`` give uint8.
    dtype : dtype, optional
        The result's dtype. By default an array keeps its own, Python's integers become int64, and
        Python's floats become the default float.
    device : str, optional
        Where the result is kept. By default an `Array` stays where it is. See `default_device`.
    copy : bool, optional
        True always copies, and False always shares memory. None copies anything but an `Array`.
    {order}

    Raises
    ------
    ValueError
        If `copy` is False and the memory cannot be shared, or a list is ragged.
    TypeError
        If the values are not numbers or bools.

    Notes
    -----
    NumPy and the array API standard share an ndarray's memory by default. Here it is copied at the
    call, so that later changes to it cannot reach queued work. On an event loop, copying over 8 MB
    or a list of over 100,000 items issues a `BlockingWarning`. Use ``copy=False`` or
    `Array.copy_from` for large data.

    Examples
    --------
    >>> x = aa.asarray([[1, 2.5]])
    >>> x.shape, x.dtype
    ((1, 2), dtype('float32'))
    >>> aa.asarray(x) is x
    True
    """
    geometry.require_row_major("asarray", order)
    wanted = None if dtype is None else _wanted(obj, dtype)
    if is_array(obj):
        place = obj.device if device is None else as_device(device, "asarray")
        if (wanted is None or wanted == obj.dtype) and place is obj.device and not copy:
            return obj
        wanted = obj.dtype if wanted is None else wanted
        if copy is False:
            raise ValueError(
                f"asarray: copy=False, but {obj.dtype} on {obj.device} cannot become "
                f"{wanted} on {place} without a copy"
            )
        return copying.astype(obj, wanted, device=place)
    if copy is not False and is_array(host.first_leaf(obj)):
        # Queued, where NumPy would wait for each array in turn.
        items = cast("Iterable[object]", obj)
        rows = [x if wanted is None and _is_weak(x) else asarray(x, wanted) for x in items]
        return asarray(joining.stacked("asarray", rows, 0), device=device)
    if gpu_exchange.is_on_gpu(obj):
        imported = gpu_exchange.imported("asarray", obj, copy=copy is not False)
        return asarray(imported, wanted, device=device, copy=False if copy is False else None)
    if type(obj) is bytes:
        obj = memoryview(obj)  # NumPy would see a string.
    if copy is None or copy:
        return host.copied("asarray", obj, wanted, as_device(device, "asarray"))
    if hasattr(obj, "__dlpack__"):
        obj = dlpack.to_numpy("asarray", obj, to_host=False, copy=False)
    try:
        shared = np.asarray(obj, wanted, copy=False)
    except ValueError:
        what = type(obj).__name__ + ("" if wanted is None else f" as {wanted}")
        raise ValueError(f"asarray: copy=False, but {what} cannot be shared") from None
    return host.wrapped("asarray", shared, as_device(device or "cpu", "asarray"))


def _wanted(obj: Any, dtype: Any) -> DType:
    native = dtypes.as_dtype(dtype, "asarray", any_order=True)
    if isinstance(obj, np.ndarray) and obj.dtype == dtype:  # It only describes the input.
        return native
    return dtypes.as_dtype(dtype, "asarray")


def _is_weak(item: Any) -> bool:
    """Whether it may hold Python's floats, which take the precision of the arrays beside them."""
    return isinstance(item, float | complex | list | tuple) and not is_array(host.first_leaf(item))


@deferrable_with(lambda given: bool(given["copy"]) or not is_array(given["obj"]))
def array(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = True,
    ndmin: int = 0,
    order: str | None = "C",
) -> Array:
    """Make a new array. Unlike `asarray`, it copies an `Array` too.

    Parameters
    ----------
    obj : array_like
        The values, as for `asarray`.
    dtype : dtype, optional
        The result's dtype. By default an array keeps its own, and Python's floats become the
        default float.
    device : str, optional
        Where the result is kept. By default, that of an `Array` is on the same device.
    copy : bool or None
        True always copies, and False always shares memory. None copies anything but an `Array`.
    ndmin : int
        The least number of axes. Missing ones are added in front, with length 1.
    {order}

    Examples
    --------
    >>> await aa.array([1, 2], ndmin=2).tolist()
    [[1, 2]]
    """
    geometry.require_row_major("array", order)
    result = asarray(obj, dtype, device=device, copy=copy)
    missing = geometry.as_integer("array", "ndmin", ndmin) - result.ndim
    return views.expand_dims(result, range(missing)) if missing > 0 else result


def ascontiguousarray(x: ArrayLike, /, dtype: DTypeLike | None = None) -> Array:
    """An array whose elements lie in row-major order, copied only if they do not already.

    Parameters
    ----------
    x : array_like
        The values. A 0-d array becomes a vector, and anything but an `Array` is copied.
    dtype : dtype, optional
        The result's dtype. By default, the one that `asarray` gives.
    """
    result = array(x, dtype, copy=None, ndmin=1)
    is_row_major = (
        result._geometry().strides == geometry.contiguous(result.shape, result.dtype).strides
    )
    return result if is_row_major else copying.copy(result)


def from_dlpack(
    x: SupportsDLPack, /, *, device: str | None = None, copy: bool | None = None
) -> Array:
    """Make an array that shares the memory of another library's, such as a PyTorch tensor.

    aarray cannot order its work against the other library's, so do not change the memory there
    while queued work still uses it.

    Parameters
    ----------
    x : object
        An array with a ``__dlpack__`` method.
    device : str, optional
        Where the result is kept. By default, where `x` is.
    copy : bool, optional
        True always copies, and False never does. None copies only if the memory cannot be shared.

    Examples
    --------
    >>> host = np.zeros(2)
    >>> x = aa.from_dlpack(host)
    >>> _ = await aa.copyto(x, 7)
    >>> host
    array([7., 7.])
    """
    if is_array(x):
        return asarray(x, device=device, copy=copy)
    place = as_device("cpu" if device is None else device, "from_dlpack")
    if (device is None or place.gpu is not None) and gpu_exchange.is_on_gpu(x):
        imported = gpu_exchange.imported("from_dlpack", x, copy=bool(copy))
        return asarray(imported, device=device, copy=False if copy is False else None)
    is_apart = place.shared_memory is not None or place.gpu is not None
    values = dlpack.to_numpy("from_dlpack", x, to_host=device is not None, copy=copy)
    if copy or (copy is None and (is_apart or not values.dtype.isnative)):
        return host.copied("from_dlpack", values, device=place)
    return host.wrapped("from_dlpack", values, place)


@deferrable
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array that holds one value everywhere.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    fill_value : array_like
        A number, or an array that broadcasts to the result's shape.
    dtype : dtype, optional
        The result's dtype. By default, the one that `asarray` gives `fill_value`.
    {device}
    {order}

    Examples
    --------
    >>> await aa.full((2, 2), 7).tolist()
    [[7, 7], [7, 7]]
    """
    geometry.require_row_major("full", order)
    return _full("full", shape, fill_value, dtype, device)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array of zeros.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}

    Examples
    --------
    >>> await aa.zeros((1, 2), aa.int32).tolist()
    [[0, 0]]
    """
    geometry.require_row_major("zeros", order)
    return _full("zeros", shape, 0.0, dtype, device)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array of ones.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("ones", order)
    return _full("ones", shape, 1.0, dtype, device)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make an array that is meant to be overwritten.

    Unlike NumPy's, it is zeroed, so that reused memory never shows old data.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("empty", order)
    return _full("empty", shape, 0.0, dtype, device)


@deferrable
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of one value, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    fill_value : array_like
        A number, or an array that broadcasts to the result's shape.
    {like}
    """
    geometry.require_row_major("full_like", order)
    return _full_like("full_like", x, fill_value, dtype, device, shape)


@deferrable
def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of zeros, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}

    Examples
    --------
    >>> await aa.zeros_like([4, 5]).tolist()
    [0, 0]
    """
    geometry.require_row_major("zeros_like", order)
    return _full_like("zeros_like", x, 0, dtype, device, shape)


@deferrable
def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array of ones, with the shape, dtype and device of another.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}
    """
    geometry.require_row_major("ones_like", order)
    return _full_like("ones_like", x, 1, dtype, device, shape)


@deferrable
def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """Make an array to be overwritten, with the shape, dtype and device of another.

    Unlike NumPy's, it is zeroed, so that reused memory never shows old data.

    Parameters
    ----------
    x : array_like
        The array to take after. Its values are not read.
    {like}
    """
    geometry.require_row_major("empty_like", order)
    return _full_like("empty_like", x, 0, dtype, device, shape)


def _full_like(name: str, x: Any, value: Any, dtype: Any, device: str | None, shape: Any) -> Array:
    if is_array(x):
        own, device = x.dtype, device or x.device
    else:
        x, own = host.to_numpy(name, x)
    shape = x.shape if shape is None else shape
    return _full(name, shape, value, own if dtype is None else dtype, device)


def _full(name: str, shape: Any, value: Any, dtype: Any, device: str | None) -> Array:
    shape, place = geometry.as_shape(name, shape), as_device(device, name)
    wanted = None if dtype is None else dtypes.as_dtype(dtype, name)
    source = value if is_array(value) else host.on_cpu(name, value, wanted)
    wanted = source.dtype if wanted is None else wanted
    dtypes.require_cast(name, source.dtype, wanted)
    return copying.filled(shape, wanted, place, copying.fitted(name, source, shape))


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


def _eye(backend: Backend, *, out: Buffer, k: int) -> None:
    out[...] = 0
    backend.xp.fill_diagonal(out[:, k:] if k >= 0 else out[-k:], 1)


EYE = Op("eye", _eye, fills=True, grad="it takes no floating array")


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """Make a matrix with ones on one diagonal, and zeros elsewhere.

    Parameters
    ----------
    n_rows, n_cols : int
        The shape. Without `n_cols`, the matrix is square.
    k : int
        How far the diagonal is above the main one. It is below if `k` is negative.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    {order}
    """
    geometry.require_row_major("eye", order)
    shape = geometry.as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    wanted = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype, "eye")
    k = geometry.as_integer("eye", "k", k)
    return dispatch.call(EYE, (), shape, wanted, {"k": k}, device=as_device(device, "eye"))


def identity(n: int, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """Make an identity matrix.

    Parameters
    ----------
    n : int
        The number of rows, and of columns.
    dtype : dtype, optional
        The result's dtype. By default, the default float.
    {device}
    """
    return eye(n, dtype=dtype, device=device)


def _one_hot(backend: Backend, indices: Buffer, *, out: Buffer) -> None:
    xp, depth = backend.xp, out.shape[-1]
    flat = indices.reshape(-1)
    outside = (flat < 0) | (flat >= depth)
    if outside.any():
        raise IndexError(f"one_hot: index {flat[outside][0]} is out of range for depth {depth}")
    out[...] = 0
    out.reshape(flat.size, depth)[xp.arange(flat.size), flat] = 1


ONE_HOT = Op("one_hot", _one_hot, fills=True, grad="it takes no floating array")


@deferrable
def one_hot(
    indices: ArrayLike,
    depth: int,
    /,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    req: str = "write",
) -> Array:
    """Turn each index into a vector that is 1 at that index and 0 elsewhere.

    Parameters
    ----------
    indices : array_like of int
        The positions, from 0 to ``depth - 1``.
    depth : int
        The length of the vectors, which lie along a new last axis.
    dtype : dtype, optional
        The result's dtype. By default, that of `out`, or else the default float.
    {out}

    Raises
    ------
    IndexError
        At the wait, if an index is negative or not less than `depth`.

    Examples
    --------
    >>> await aa.one_hot([2, 0], 3, dtype=aa.int32).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    indices = host.as_array("one_hot", indices)
    if indices.size:
        dtypes.require_kind("one_hot", indices.dtype, "iu")
    else:
        indices = copying.astype(indices, dtypes.INT64)  # An empty list has a float dtype.
    depth = geometry.as_integer("one_hot", "depth", depth)
    shape = geometry.as_shape("one_hot", (*indices.shape, depth))
    if dtype is None:
        dtype = out.dtype if is_array(out) else dtypes.default_float()
    wanted = dtypes.as_dtype(dtype, "one_hot")
    return dispatch.call(ONE_HOT, (indices,), shape, wanted, out=out, req=req)


def _numbers(name: str, least: type, *values: Any) -> tuple[list[Any], DType]:
    """Scalar arguments as Python numbers, and their dtype. NumPy's floats keep their precision."""
    numbers = [host.as_number(name, value) for value in values]
    own = [dtypes.as_dtype(x.dtype, name, any_order=True) for x in values if hasattr(x, "dtype")]
    floats = [dtype for dtype in own if dtypes.kind(dtype) in "fc"]
    return numbers, dtypes.promote(name, (least, *map(type, numbers), *floats))
