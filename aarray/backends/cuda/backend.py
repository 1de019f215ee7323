"""One GPU: its streams, and copies to and from it."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

import aarray_engine as engine
from aarray.backends.cuda import bounds, runtime, streams
from aarray.backends.cuda.kernels import CudaKernels
from aarray.core.devices import Buffer
from aarray.core.layouts import Laid


class CudaBackend(CudaKernels):
    """See `Backend` and `Gpu` for what each member does."""

    require_health = staticmethod(runtime.require_health)

    def __init__(self, number: int) -> None:
        self.number = number
        self.compute: engine.Stream = streams.OwnStream(number, "compute")
        # One for each direction, since a GPU can copy both ways at once.
        self.uploads: engine.Stream = streams.OwnStream(number, "uploads")
        self.downloads: engine.Stream = streams.OwnStream(number, "downloads")
        self.holds: engine.Stream = streams.CallersStream(number, "holds")

    def reorder(self, target: Laid, source: Laid) -> None:
        self.copy(target.buffer, source.buffer)  # Both are row-major, as all are on a GPU.

    def transfer(self, target: Buffer, source: Buffer, is_final: bool = False) -> None:
        if not target.size:
            return
        if (launch := streams.current_launch()).stream is self.uploads:
            bounds.note_upload(launch, target, source)
        elif is_final and isinstance(target, cupy.ndarray):
            bounds.note_constant(launch, target, source)
        is_plain = (
            target.flags.c_contiguous
            and target.shape == source.shape
            and target.dtype == source.dtype
        )
        if isinstance(target, np.ndarray):
            if is_plain:
                streams.download(target, source)
            else:
                np.copyto(target, self.download(source), casting="unsafe")
        elif not is_plain:
            self.copy(target, self.upload(source))
        elif isinstance(source, np.ndarray):
            streams.upload(target, np.asarray(source, order="C"))
        else:
            # CuPy's own copy between GPUs would launch on the other's current stream.
            assert source.flags.c_contiguous
            target.data.copy_from_device_async(source.data, source.nbytes)

    def upload(self, source: Buffer) -> Buffer:
        if not source.dtype.isnative:
            source = source.astype(source.dtype.newbyteorder("="))
        target = self.empty(source.shape, source.dtype)
        self.transfer(target, source)
        return target

    def download(self, source: Buffer) -> Buffer:
        return source.get()

    def borrow(self, foreign: Any) -> Buffer:
        if hasattr(foreign, "__dlpack__"):
            return cupy.from_dlpack(foreign)
        address = foreign.__cuda_array_interface__["data"][0]
        # `asarray` would copy memory that is not on the current device.
        number = cupy.cuda.UnownedMemory(address, 0, foreign).device_id if address else None
        with cupy.cuda.Device(number):
            return cupy.asarray(foreign)

    def is_buffer(self, candidate: object) -> bool:
        return isinstance(candidate, cupy.ndarray)
