"""Prepares the primitives of several layers, and then runs them back to back.

A primitive pushes the interpreter out of the processor's cache, so Python is several times slower
just after one. Meanwhile the team's other threads have nothing to do.
"""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.backends import pool
from aarray.backends.onednn import memory, primitives
from aarray.backends.onednn.memory import BYTE, FLOAT32
from aarray.backends.onednn.primitives import Binding, Primitive
from aarray.backends.onednn.threads import Team
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape


class Queue:
    """Nothing but a queued primitive may touch a buffer from `empty` before `flush`."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.calls: deque[tuple[Primitive, Binding]] = deque()
        #: The engine's estimate for the layers that are queued.
        self.work = 0.0
        #: For values that are known to be finite: a number that no element's magnitude exceeds.
        self.bounds: dict[Chunk, float] = {}
        #: Why a call failed. Layers that had been reported as done then have no value.
        self.error: Exception | None = None
        #: The memory of each buffer from `empty`, by the id of the base of all its views.
        self._targets: dict[int, tuple[weakref.ref[Buffer], Buffer]] = {}
        self._operands: list[Buffer] = []
        self._scratchpad = np.empty(0, BYTE)

    def primitive(self, make: Callable[..., Primitive], *request: Any) -> Primitive:
        return primitives.get(self.team, make, *request)

    def empty(self, shape: Shape, dtype: DType = FLOAT32) -> Buffer:
        """Memory for a primitive to write. Calls run in order, so a dead value's will do."""
        nbytes = math.prod(shape) * dtype.itemsize
        for key, (base, raw) in self._targets.items():
            if raw.nbytes == nbytes and base() is None:
                del self._targets[key]
                break
        else:
            allocate = memory.aligned if nbytes < pool.MIN_POOLED_BYTES else pool.buffers.empty
            raw = allocate((nbytes,), BYTE)
        flat = np.frombuffer(raw.data, dtype)
        if id(flat) in self._targets:  # That of a dead one, whose memory may still be in use.
            self._operands.append(self._targets[id(flat)][1])
        self._targets[id(flat)] = weakref.ref(flat), raw
        return flat.reshape(shape)

    def add(self, primitive: Primitive, *buffers: Buffer) -> None:
        if primitive.scratchpad_bytes > self._scratchpad.nbytes:
            self._operands.append(self._scratchpad)
            self._scratchpad = pool.buffers.empty((primitive.scratchpad_bytes,), BYTE)
        for buffer in buffers:
            target = self._targets.get(id(buffer.base))
            if target is None or target[0]() is None:
                self._operands.append(buffer)
        self.calls.append((primitive, primitive.bind(buffers, self._scratchpad)))

    def flush(self) -> None:
        if self.calls:
            engine.share(self._run_next, helpers=0)  # Urgent work may come between two calls.
        self.work = 0
        self._targets.clear()
        self._operands.clear()

    def _run_next(self) -> bool:
        primitive, binding = self.calls.popleft()
        self.team.resize(primitive.threads)
        try:
            primitive.execute(binding)
        except Exception as error:
            self.calls.clear()
            self.error = error if isinstance(error, MemoryError) else DeviceError(str(error))
            raise self.error from None
        return bool(self.calls)

    def data(self, ref: Ref) -> Buffer:
        """`Chunk.data`, which may copy a value that has a layout."""
        chunk, view = ref
        if chunk.layout is not None or (view is not None and view.dtype != chunk.dtype):
            self.flush()
        return chunk.data(view)

    def dense(self, x: Buffer) -> Buffer:
        flags = x.flags
        if flags.c_contiguous and flags.aligned:
            return x
        self.flush()
        return x.copy()

    def measured(self, x: Buffer) -> float:
        """The greatest magnitude in `x`, or infinity if it holds NaN."""
        self.flush()
        greatest = float(max(x.max(), -x.min()))
        return math.inf if math.isnan(greatest) else greatest
