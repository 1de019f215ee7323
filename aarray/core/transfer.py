"""Copies between a GPU and another device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import aarray_engine as engine
from aarray.core import fperrors, geometry, submission
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import Device, as_device
from aarray.core.handle import array_of

if TYPE_CHECKING:
    from aarray.array import Array


def moved(name: str, x: Array, device: Device) -> Array:
    """A new array on `device`, with the storage type of `x`. The tape does not see it."""
    if x.stype == "default":
        target = array_of(Chunk(x._shape, x._dtype, device))
    else:
        target = x._chunk.storage.like(x, x.dtype, device)
    return store(name, target, x)


def on_host(name: str, x: Array) -> Array:
    """`x`, or if it is on a GPU a private copy, which is exempt from the limits as a wait is."""
    if x._chunk.stream is None:
        return x
    with engine.admitted(name, exempt=True):
        return moved(name, x, as_device("cpu", name))


def is_direct(target: Array, source: Array) -> bool:
    """Whether `store` can do it. If not, the source must be moved first, and stored from there."""
    if target._chunk.always_queued:  # Its layout would be restored before the values had arrived.
        return False
    if not (target._chunk.is_sparse or source._chunk.is_sparse):
        return True
    return target._view is None and (target.stype, target.shape) == (source.stype, source.shape)


def store(name: str, target: Array, source: Array) -> Array:
    """Queue a copy, which may broadcast and cast, and return `target`."""
    to, origin = target._chunk, source.device
    if not _is_packed(source, to.device):
        source = packed(name, source)
    stream = None if origin.gpu is None else origin.gpu.downloads
    if to.device.gpu is not None:
        stream = to.device.gpu.uploads
    reads = [source._chunk] if to.is_covered_by(target._view) else [source._chunk, to]
    job = _Transfer(name, (to, target._view), (source._chunk, source._view))
    submission.record(name, job, reads, (target,), stream=stream)
    return target


def _is_packed(x: Array, destination: Device) -> bool:
    """Whether it can be sent with no kernel on a stream of the wrong device."""
    if x._view is None:
        return True
    if x._chunk.is_sparse:
        return False
    is_row_major = x._view.strides == geometry.contiguous(x.shape, x.dtype).strides
    return is_row_major or x.device.gpu is None or destination.gpu is None


def packed(name: str, x: Array) -> Array:
    """A row-major copy on the same device. The tape does not see it."""
    if x.stype == "default":
        whole = array_of(Chunk(x.shape, x.dtype, x.device.results))
    else:
        whole = x._chunk.storage.like(x, x.dtype, x.device.results)
    job = _Pack((whole._chunk, None), (x._chunk, x._view))
    submission.record(name, job, (x._chunk,), (whole,))
    return whole


class _Pack(submission.ArrayJob):
    __slots__ = ("_source", "_target")

    can_replay = True

    def __init__(self, target: Ref, source: Ref) -> None:
        self._target = target
        self._source = source

    def run(self) -> None:
        (chunk, _), (source, view) = self._target, self._source
        if chunk.is_sparse:
            chunk.install(source.value(view))  # type: ignore[attr-defined]
        else:
            chunk.device.backend.copy(chunk.data(None), source.data(view))


class _Transfer(submission.ArrayJob):
    __slots__ = ("_is_final", "_name", "_source", "_target")

    can_replay = True

    def __init__(self, name: str, target: Ref, source: Ref) -> None:
        self._name = name
        self._target = target
        self._source = source
        self._is_final = False

    def mark_final(self) -> None:
        self._is_final = True

    def run(self) -> None:
        fperrors.run(self._name, self._copy)

    def shown(self) -> tuple[list[Ref], list[Ref]]:
        return [self._source], [self._target]

    def _copy(self) -> None:
        (chunk, view), (source, source_view) = self._target, self._source
        gpu = chunk.device.gpu or source.device.gpu
        if chunk.is_sparse:
            assert gpu is not None
            move = gpu.download if chunk.device.gpu is None else gpu.upload
            parts = source.buffer
            chunk.install(type(parts)(parts.shape, *map(move, parts.buffers)))
            return
        values = source.data(source_view)
        if chunk.shape is None or chunk.dtype is None:
            chunk.shape, chunk.dtype = values.shape, values.dtype
        if gpu is None:
            chunk.device.backend.copy(chunk.data(view), values)
        else:
            gpu.transfer(chunk.data(view), values, self._is_final and view is None)
