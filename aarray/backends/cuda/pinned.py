"""Page-locked host memory, which a GPU copies to and from without the host.

Naming "cpu_pinned" starts CUDA, if there is a GPU. Sparse arrays and wrapped memory are never
pinned. In a forked child, CUDA may leave pinned memory unmapped.
"""

from __future__ import annotations

import weakref

import cupyx
import numpy as np

from aarray.backends.cuda import runtime
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape


class PinnedMemory:
    def __init__(self) -> None:
        self._buffers: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        try:
            buffer = (np.empty if runtime.fault or 0 in shape else cupyx.empty_pinned)(shape, dtype)
        except RuntimeError as error:
            if not runtime.is_sticky(error):
                raise
            buffer = np.empty(shape, dtype)  # The CPU's arrays keep working when CUDA does not.
        self._buffers[id(buffer)] = buffer
        return buffer

    def owns(self, buffer: Buffer) -> bool:
        return id(buffer) in self._buffers
