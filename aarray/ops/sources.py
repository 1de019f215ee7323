"""Arrays from bytes and iterators, and what counts as a scalar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dtypes, host
from aarray.core.devices import as_device
from aarray.core.handle import is_array

if TYPE_CHECKING:
    import array
    import mmap

    from aarray.array import Array
    from aarray.core.types import DTypeLike

__all__ = ["frombuffer", "fromiter", "isscalar"]


def frombuffer(
    buffer: bytes | bytearray | memoryview | array.array[Any] | mmap.mmap | np.ndarray[Any, Any],
    dtype: DTypeLike = float,
    count: int = -1,
    offset: int = 0,
    *,
    device: str | None = None,
    copy: bool = True,
) -> Array:
    """Make a vector from raw bytes, which are read at the call.

    Parameters
    ----------
    buffer : bytes-like
        Bytes, or any other object with the buffer protocol.
    dtype : dtype
        How to read the bytes: float64 by default, whatever the default float is. The result is in
        the machine's byte order.
    count, offset : int
        How many elements to read, or -1 for all, and how many bytes to skip first.
    {device}
    copy : bool
        With False the array shares the buffer's memory, as NumPy's does.

    Raises
    ------
    ValueError
        If the bytes are too few, or are not a whole number of elements.

    Examples
    --------
    >>> await aa.frombuffer(bytes([1, 0, 0, 1]), "<i2").tolist()
    [1, 256]
    """
    name = "frombuffer"
    values = np.frombuffer(buffer, _numpys(name, dtype), count, offset)
    if copy:
        return host.copied(name, values, device=as_device(device, name))
    return host.wrapped(name, values, as_device(device or "cpu", name))


def fromiter(
    iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, device: str | None = None
) -> Array:
    """Make a vector of an iterable's numbers, which are all read at the call.

    Parameters
    ----------
    iter : iterable
        The numbers.
    dtype : dtype
        The result's dtype. With a shape, as in ``(int, 2)``, each item is a row.
    count : int
        How many items to read, or -1 for all.
    {device}

    Raises
    ------
    ValueError
        If there are fewer than `count` items.
    """
    name = "fromiter"
    place = as_device(device, name)
    return host.copied(name, np.fromiter(iter, _numpys(name, dtype), count), device=place)


def _numpys(name: str, given: Any) -> np.dtype[Any]:
    """The dtype with its byte order and shape, if arrays can hold its elements."""
    is_named = isinstance(given, str) and given == "bfloat16"
    dtype = dtypes.bfloat16() if is_named else np.dtype(given)
    dtypes.as_dtype(dtype.base, name, any_order=True)
    return dtype


def isscalar(element: object) -> bool:
    """Whether `element` is a scalar to NumPy, or a 0-d array, which stands for one here.

    Parameters
    ----------
    element
        Any object.
    """
    return not element.shape if is_array(element) else bool(np.isscalar(element))
