"""Copies to and from ordinary host memory, by way of a few pinned buffers.

Given pageable memory, CUDA may keep the launching thread until its stream has caught up. Here
that thread waits only when all its slabs are in use. A download of a sparse array, or one that
casts or fills a view with gaps, does not come this way, and does make it wait.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

import cupy
import cupyx
import numpy as np

from aarray.core.devices import Buffer

#: Each stream pins at most this many slabs. The host fills one while the device empties another.
SLABS = 4
SLAB_BYTES = 1 << 22
_ALIGNMENT = 256


def is_pinned(host: Buffer) -> bool:
    return bool(cupy.cuda.pinned_memory.is_memory_pinned(host.ctypes.data))


class Delivery:
    """The host's half of a download. The first thread to find the device's half done makes it."""

    def __init__(self, target: Buffer, staged: Buffer) -> None:
        self._left, self._lock = [(target, staged)], threading.Lock()

    def make(self) -> None:
        with self._lock:
            if self._left:
                np.copyto(*self._left.pop())


class _Slab:
    def __init__(self) -> None:
        self.bytes = cupyx.empty_pinned(SLAB_BYTES, np.uint8)
        self.event: Any = cupy.cuda.Event(block=True, disable_timing=True)  # After its last use.
        self.deliveries: list[Delivery] = []
        self.used = 0

    def clear(self) -> None:
        self.event.synchronize()
        while self.deliveries:
            self.deliveries.pop().make()
        self.used = 0


class Staging:
    """A ring of slabs for one stream, which must be current. A copy waits only when it is full."""

    def __init__(self) -> None:
        self._slabs: deque[_Slab] = deque()
        self._lock = threading.Lock()

    def upload(self, target: Buffer, source: Buffer) -> None:
        """Both are row-major, and alike in shape and dtype."""
        with self._lock:
            for on_device, on_host, staged, slab in self._pieces(target, source):
                staged[...] = on_host
                on_device.set(staged)
                slab.event.record()

    def download(self, target: Buffer, source: Buffer, deliveries: list[Any]) -> None:
        """`target` is row-major. It is filled once the added `deliveries` have been made."""
        with self._lock:
            for on_device, on_host, staged, slab in self._pieces(source, target):
                on_device.get(out=staged, blocking=False)
                slab.event.record()
                deliveries.append(delivery := Delivery(on_host, staged))
                slab.deliveries.append(delivery)

    def _pieces(
        self, on_device: Buffer, on_host: Buffer
    ) -> Iterator[tuple[Buffer, Buffer, Buffer, _Slab]]:
        on_device, on_host = on_device.reshape(-1), np.asarray(on_host).reshape(-1)
        step = SLAB_BYTES // on_host.itemsize
        for start in range(0, on_host.size, step):
            piece = on_host[start : start + step]
            slab = self._with_room(piece.nbytes)
            staged = slab.bytes[slab.used :][: piece.nbytes].view(piece.dtype)
            slab.used += -(-piece.nbytes // _ALIGNMENT) * _ALIGNMENT
            yield on_device[start : start + step], piece, staged, slab

    def _with_room(self, nbytes: int) -> _Slab:
        slabs = self._slabs
        if not slabs or slabs[-1].used + nbytes > SLAB_BYTES:
            if len(slabs) < SLABS:
                slabs.append(_Slab())
            else:
                slabs[0].clear()
                slabs.rotate(-1)
        return slabs[-1]
