"""A capped pool of large, aligned buffers. Fresh memory costs a page fault for every page."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.settings import settings

ALIGNMENT = 64
MIN_POOLED_BYTES = 1 << 17
_LOCK_WAIT_SECONDS = 0.05

Block = np.ndarray[Any, Any]


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free: dict[int, list[Block]] = {}  # By size, least recently used first.
        self._returned: deque[weakref.ref[Block]] = deque()
        self._loans: dict[int, tuple[Block, object, object]] = {}
        self.nbytes = 0

    def empty(self, shape: Shape, dtype: DType) -> Block:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < MIN_POOLED_BYTES:
            return np.empty(shape, dtype)
        return self._lend(nbytes).view(dtype).reshape(shape)

    @engine.uninterrupted
    def _lend(self, nbytes: int) -> Block:
        block = self._take(_size_class(nbytes))
        # NumPy makes every view's base the last ndarray above the memoryview. So the loan ends
        # only when all views have gone, also one that a user kept after its hold.
        loan = np.frombuffer(block.data, np.uint8, nbytes)
        # The later callback runs first. Ctrl-C cannot skip it, since it runs no Python code.
        then = weakref.ref(loan, self._after_loan)
        ref = weakref.ref(loan, self._returned.append)
        self._loans[id(ref)] = block, ref, then
        return loan

    def _take(self, size: int) -> Block:
        block = None
        # Without a wait, blocks pile up while the holder is off its processor. The wait has a
        # limit because this may be a finaliser, on the very thread that holds the lock.
        if self._lock.acquire(timeout=_LOCK_WAIT_SECONDS):
            try:
                self._shelve()
                if size in self._free:
                    block = self._remove(size, -1)
            finally:
                self._lock.release()
            if self._returned or self.nbytes > settings.pool_bytes:
                self.trim(settings.pool_bytes)
        if block is None:
            try:
                raw = np.empty(size + ALIGNMENT, np.uint8)
            except MemoryError:
                self.trim(0)
                raw = np.empty(size + ALIGNMENT, np.uint8)
            start = -raw.__array_interface__["data"][0] % ALIGNMENT
            block = raw[start : start + size]
        return block

    def _after_loan(self, _ref: object) -> None:
        self.trim(settings.pool_bytes)

    @engine.uninterrupted
    def trim(self, limit: int) -> None:
        """Release free blocks until at most `limit` bytes of them remain."""
        while self._lock.acquire(blocking=False):
            try:
                self._shelve()
                while self.nbytes > limit:
                    self._remove(next(iter(self._free)), 0)
            finally:
                self._lock.release()
            if not self._returned:  # Whoever found the lock taken has left its block to us.
                return

    def _shelve(self) -> None:
        while self._returned:
            block = self._loans.pop(id(self._returned.popleft()))[0]
            if block.size <= settings.pool_bytes:
                self._free[block.size] = [*self._free.pop(block.size, ()), block]
                self.nbytes += block.size

    def _remove(self, size: int, position: int) -> Block:
        blocks = self._free[size]
        block = blocks.pop(position)
        if not blocks:
            del self._free[size]
        self.nbytes -= size
        return block

    def forget_free_blocks(self) -> None:
        """In a forked child, where another thread may have been halfway through a change."""
        self._lock = threading.Lock()
        self._free, self.nbytes = {}, 0


def _size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that nearly equal sizes share blocks."""
    grain = 1 << max(nbytes.bit_length() - 4, 0)
    return -(-nbytes // grain) * grain


buffers = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=buffers.forget_free_blocks)
