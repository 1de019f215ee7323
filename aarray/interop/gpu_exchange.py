"""Sharing a GPU's memory with other libraries, by DLPack and `__cuda_array_interface__`.

An export waits until the array's writes have finished, so it is ordered before every stream.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import dtypes, storage
from aarray.core.chunk import Chunk
from aarray.core.devices import Buffer, as_device
from aarray.core.geometry import View
from aarray.core.handle import array_of

if TYPE_CHECKING:
    from aarray.array import Array

# DLPack's device types.
CUDA, _CUDA_MANAGED = 2, 13
_NO_ORDERING = -1


def require_stream(x: Array, stream: Any) -> None:
    # DLPack forbids 0, but PyTorch passes it for its default stream.
    if stream is not None and (not isinstance(stream, int) or stream < _NO_ORDERING):
        raise ValueError(
            f"__dlpack__: on {x.device} stream must be None, -1 or a stream's handle, "
            f"not {stream!r}"
        )


def exposed(name: str, x: Array) -> Buffer:
    """The array's own memory, once earlier writes have finished."""
    chunk, gpu = x._chunk, x.device.gpu
    assert gpu is not None
    gpu.require_health()
    with engine.Hold([chunk], [], lambda: chunk.data(x._view), name) as values:
        chunk.expose()
        return values


def capsule(x: Array, max_version: tuple[int, int] | None) -> Any:
    return exposed("__dlpack__", x).__dlpack__(stream=_NO_ORDERING, max_version=max_version)


def array_interface(x: Array) -> dict[str, Any]:
    name = "__cuda_array_interface__"
    if x.device.gpu is None:
        raise AttributeError(f"{name}: the array is on {x.device}, not on a GPU")
    storage.require_dense(name, x._chunk, 'Export x.tostype("default").', AttributeError)
    interface: dict[str, Any] = exposed(name, x).__cuda_array_interface__
    is_readonly = x._view is not None and x._view.readonly
    return {**interface, "stream": None, "data": (interface["data"][0], is_readonly)}


def is_on_gpu(foreign: Any) -> bool:
    if isinstance(foreign, np.ndarray | list | tuple):
        return False
    if hasattr(foreign, "__dlpack_device__"):
        return foreign.__dlpack_device__()[0] in (CUDA, _CUDA_MANAGED)
    return hasattr(foreign, "__cuda_array_interface__")


def imported(name: str, foreign: Any, copy: bool) -> Array:
    """An array on another library's memory or a copy of it, after the caller's current stream."""
    first = as_device("cuda:0", name).gpu
    assert first is not None
    first.require_health()
    values = first.borrow(foreign)
    dtype = dtypes.as_dtype(values.dtype, name)
    device = as_device(f"cuda:{values.device.id}", name)
    assert device.gpu is not None
    chunk = Chunk(values.shape, dtype, device)
    chunk.exposed, chunk.intact = not copy, True
    array = array_of(chunk)
    with engine.Hold([], [chunk], lambda: None, name, device.gpu.holds):
        if copy or not values.size:
            with values.device:
                chunk.install(values.copy())
        elif values.flags.c_contiguous:
            chunk.install(values)
        else:  # The chunk is the run of bytes from the lowest element to the highest.
            view = View((), dtype, 0, ()).moved(values.shape, values.strides)
            low, high = view.bounds()
            chunk.install(device.backend.xp.ndarray((high - low,), np.uint8, values, low, (1,)))
            array._view = view._replace(offset=-low)
    if copy:  # The other library may reuse its memory as soon as `values` has gone.
        with engine.admitted(name, exempt=True):
            engine.push(partial(id, values), reads=[chunk], name=name)
    return array
