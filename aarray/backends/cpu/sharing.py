"""Sends `"cpu_shared"` arrays through multiprocessing as handles on their memory."""

from __future__ import annotations

import os
import pickle
import threading
import weakref
from multiprocessing import context, reduction
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.backends.cpu import descriptors, segments
from aarray.backends.cpu.segments import Segment
from aarray.core import devices, dtypes, handle
from aarray.core.chunk import Chunk
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape, View

if TYPE_CHECKING:
    from aarray.array import Array

_HOLD_CHECK_SECONDS = 0.05

_server = descriptors.DescriptorServer()
#: By segment, so that memory which arrives twice, or comes back, has one variable here.
_chunks: weakref.WeakValueDictionary[bytes, Chunk] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def _forget_chunks() -> None:
    """An inherited variable may be held, or have failed, for what was going on at the fork."""
    global _chunks, _lock
    _chunks, _lock = weakref.WeakValueDictionary(), threading.RLock()


def _reduce_array(x: Array) -> Any:
    chunk = x._chunk
    if chunk.device.shared_memory is None:
        return x.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    _wait_unless_held(chunk)
    segment = chunk.buffer.base
    with _lock:
        _chunks.setdefault(segment.identity, chunk)
    view = x._geometry() if x.is_view else None
    return _rebuild_array, (segment, chunk.shape, chunk.dtype, view)


def _wait_unless_held(chunk: Chunk) -> None:
    """Wait for earlier writes, but not for a holder, who may be waiting for the receiver.

    Queues pickle on a thread of their own, so the engine could not see that cycle.
    """
    written = chunk.wait_to_read()
    while not written.done():
        if chunk.buffer is not None and chunk.is_held:
            return
        try:
            written.result(_HOLD_CHECK_SECONDS)
        except TimeoutError:
            continue
    written.result()


def _rebuild_array(segment: Segment, shape: Shape, dtype: Any, view: View | None) -> Array:
    dtype = dtypes.as_dtype(dtype, "unpickling")
    with _lock:
        chunk = _chunks.get(segment.identity)
        if chunk is None:
            chunk = Chunk(shape, dtype, devices.as_device("cpu_shared", "unpickling"), written=True)
            chunk.install(np.ndarray(shape, dtype, segment))
            _chunks[segment.identity] = chunk
    whole = handle.array_of(chunk)
    if view is None:
        return whole
    return handle.view_of(whole, view._replace(dtype=dtypes.as_dtype(view.dtype, "unpickling")))


def _reduce_segment(segment: Segment) -> Any:
    if context.get_spawning_popen() is not None:
        return _inherit_segment, (reduction.DupFd(segment.fileno()), segment.identity)
    return _collect_segment, (*_server.offer(segment), segment.identity)


def _inherit_segment(inherited: Any, identity: bytes) -> Segment:
    return segments.attach(inherited.detach(), identity)


def _collect_segment(address: bytes, ticket: str, identity: bytes) -> Segment:
    try:
        return segments.attach(descriptors.collect(address, ticket), identity)
    except OSError as error:
        reason = "its sender has gone" if isinstance(error, ConnectionError) else error
        raise DeviceError(f"cpu_shared: cannot receive the array: {reason}") from None


def register() -> None:
    reduction.register(handle.array_class(), _reduce_array)
    reduction.register(Segment, _reduce_segment)
    os.register_at_fork(after_in_child=_forget_chunks)
    backend = devices.as_device("cpu", "cpu_shared").backend
    devices.register("cpu_shared", backend, "cpu", segments.SegmentMemory())
