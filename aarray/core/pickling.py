"""The pickle of an array. It is a saved format: `rebuild` keeps its path and its arguments.

A pickle is one call of `rebuild`, with the dtype's name, the shape, the row-major little-endian
bytes and the device.
"""

from __future__ import annotations

import pickle
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import dtypes, host, transfer
from aarray.core.chunk import Chunk
from aarray.core.devices import as_device
from aarray.core.geometry import Shape
from aarray.core.handle import array_of

if TYPE_CHECKING:
    from aarray.array import Array

_REMEDY = "Call it in a thread, with `asyncio.to_thread`."


def reduce(x: Array, protocol: int) -> tuple[Any, ...]:
    """The pickler writes after this has returned, and so needs a snapshot."""
    device = x.device if x.device.shared_memory is None else x.device.results
    x = transfer.on_host("pickle", x)
    chunk = x._chunk
    with engine.Hold([chunk], [], lambda: chunk.data(x._view), "pickle") as values:
        host.warn_of_copy("pickle", values.nbytes, _REMEDY)
        if sys.byteorder == "big":
            values = values.byteswap()
        data: object
        if protocol >= 5:
            snapshot = np.empty(values.nbytes, np.uint8)
            x.device.backend.copy(np.ndarray(values.shape, values.dtype, snapshot), values)
            data = pickle.PickleBuffer(snapshot.data)
        else:
            data = values.tobytes()
    return rebuild, (values.dtype.name, values.shape, data, str(device))


def rebuild(dtype: str, shape: Shape, data: Any, device: str) -> Array:
    """A new array from row-major, little-endian bytes."""
    values = np.frombuffer(data, dtypes.as_dtype(dtype, "unpickling")).reshape(shape)
    host.warn_of_copy("unpickling", values.nbytes, _REMEDY)
    place = as_device(device, "unpickling")
    first = place if place.allocates_inline else as_device("cpu", "unpickling")
    chunk = Chunk(values.shape, values.dtype, first, written=True)
    # A copy, since `data` is not aligned, and out of band it is the caller's.
    np.copyto(chunk.data(None), values.byteswap() if sys.byteorder == "big" else values)
    array = array_of(chunk)
    return array if first is place else transfer.moved("unpickling", array, place)
