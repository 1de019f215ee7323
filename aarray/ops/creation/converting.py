"""Arrays from numbers, lists and other libraries' arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable_with
from aarray.core.devices import as_device
from aarray.core.dtypes import DType
from aarray.core.handle import is_array
from aarray.interop import dlpack, gpu_exchange
from aarray.ops.elementwise import copying
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, SupportsDLPack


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
