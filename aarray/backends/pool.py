"""A capped pool of large, aligned buffers. Fresh memory costs a page fault for every page."""

from __future__ import annotations

import itertools
import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.settings import settings

ALIGNMENT = 64
MIN_POOLED_BYTES = 1 << 17

_clock = itertools.count()

NDArray = np.ndarray[Any, Any]


class _Allocation(weakref.ref[NDArray]):
    """Watches a buffer, and keeps its memory for the next."""

    __slots__ = ("memory", "then")

    memory: NDArray
    then: object


class Pool:
    """It takes no lock. Each change is one atomic call, so a finaliser or a fork cannot tear it."""

    def __init__(self) -> None:
        #: By size. Those that are larger than the cap, and then those used longest ago, go first.
        self._free: dict[int, deque[_Allocation]] = {}
        self._last_use: dict[int, int] = {}
        self._allocations: dict[int, _Allocation] = {}  # Free or not.
        self._total = 0  # Their bytes, or more if Ctrl-C has lost one.

    @property
    def nbytes(self) -> int:
        """Of free memory."""
        return sum(size * len(free) for size, free in self._free.copy().items())

    def empty(self, shape: Shape, dtype: DType) -> NDArray:
        count = math.prod(shape)
        if count * dtype.itemsize < MIN_POOLED_BYTES:
            return np.empty(shape, dtype)
        size = _size_class(count * dtype.itemsize)
        free = self._free.get(size)
        if free is None:
            free = self._free.setdefault(size, deque())
        self._last_use[size] = next(_clock)
        try:
            memory = self._allocations.pop(id(earlier := free.pop()), earlier).memory
        except IndexError:
            memory = self._allocate(size)
        # NumPy makes every view's base the last ndarray above the memoryview. So the memory
        # returns only when all views have gone, also one that a user kept after its hold.
        buffer = np.frombuffer(memory.data, dtype, count)
        # The later callback runs first. Ctrl-C cannot skip it, since it runs no Python code.
        then = weakref.ref(buffer, self._after_return)
        allocation = _Allocation(buffer, free.append)
        allocation.memory, allocation.then = memory, then
        self._allocations[id(allocation)] = allocation
        return buffer.reshape(shape)

    def _allocate(self, size: int) -> NDArray:
        try:
            raw = np.empty(size + ALIGNMENT, np.uint8)
        except MemoryError:
            self.trim(0)
            raw = np.empty(size + ALIGNMENT, np.uint8)
        self._total += size
        start = -raw.__array_interface__["data"][0] % ALIGNMENT
        return raw[start : start + size]

    def _after_return(self, _ref: object) -> None:
        if self._total > settings.pool_bytes:
            self.trim(settings.pool_bytes)

    def trim(self, limit: int) -> None:
        """Release free memory until at most `limit` bytes of it remain."""
        excess = self.nbytes - limit
        used = self._last_use.copy()
        for size in sorted(used, key=lambda size: (size <= limit, used[size])):
            with suppress(IndexError):
                while excess > 0:
                    self._allocations.pop(id(self._free[size].popleft()), None)
                    self._total -= size
                    excess -= size


def _size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that nearly equal sizes share blocks."""
    grain = 1 << max(nbytes.bit_length() - 4, 0)
    return -(-nbytes // grain) * grain


buffers = Pool()
