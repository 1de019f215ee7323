"""The least and greatest of arrays of integers, remembered so that checking indices need not wait.

Reading them from a GPU waits for all that its stream has been given. But most indices come from
the host, where they are cheap to find, and many serve several operations before they change.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import cupy
import numpy as np

import aarray_engine as engine
from aarray.core.devices import Buffer

#: A larger upload is seldom of indices, and finding its bounds would delay the next.
_MOST_UPLOADED = 1 << 20

_known: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()
#: Those chunks by the address of their memory. A launch does not list the members of a read set.
_noted: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Constant(NamedTuple):
    """An upload within a compiled call. Holding its memory keeps the pool from reusing that."""

    buffer: Buffer
    least: int
    greatest: int


def forget_written(launch: engine.Launch) -> None:
    """Call before each stage of a launch. Only the first finds it with no event."""
    if _known and launch.event is None:
        for chunk, writes in launch.variables.items():
            if writes:
                _known.pop(chunk, None)


def note_upload(launch: engine.Launch, target: Buffer, source: Buffer) -> None:
    """`target` is being given the values of `source`, by a launch that only uploads."""
    chunk = _owner(launch, target)
    if chunk is None:
        return
    _known.pop(chunk, None)
    if _may_be_indices(target, source) and target.dtype == chunk.dtype and _is_whole(target, chunk):
        _note(chunk, int(source.min()), int(source.max()))


def note_constant(launch: engine.Launch, target: Buffer, source: Buffer) -> None:
    """`target` is a whole buffer that is being given the values of `source`, for good."""
    if _may_be_indices(target, source):
        launch.kept.append(_Constant(target, int(source.min()), int(source.max())))


def _may_be_indices(target: Buffer, source: Buffer) -> bool:
    is_plain = isinstance(source, np.ndarray) and source.dtype == target.dtype
    return bool(is_plain and target.dtype.kind in "iu" and source.size <= _MOST_UPLOADED)


def lies_within(launch: engine.Launch, index: Buffer, low: int, high: int) -> bool:
    """See `Backend`."""
    chunk = _owner(launch, index)
    # Code outside aarray may change it unseen, and so may another step of a launch that writes it.
    is_steady = chunk is not None and not (chunk.exposed or launch.variables.get(chunk))
    is_steady = is_steady and chunk.dtype == index.dtype
    known = _known.get(chunk) if is_steady else _of_constant(launch, index)
    if known and low <= known[0] and known[1] < high:
        return True
    least, greatest = cupy.stack([index.min(), index.max()]).tolist()
    if is_steady and _is_whole(index, chunk):
        _note(chunk, least, greatest)
    return bool(low <= least and greatest < high)


def _of_constant(launch: engine.Launch, index: Buffer) -> tuple[int, int] | None:
    for kept in launch.kept:
        if type(kept) is _Constant and kept.buffer.data.mem is index.data.mem:
            return (kept.least, kept.greatest) if kept.buffer.dtype == index.dtype else None
    return None


def _note(chunk: Any, least: int, greatest: int) -> None:
    _known[chunk], _noted[chunk.buffer.data.mem.ptr] = (least, greatest), chunk


def _owner(launch: engine.Launch, x: Buffer) -> Any:
    """The chunk whose buffer `x` views, if any."""
    memory = x.data.mem
    for chunk in (_noted.get(memory.ptr), *launch.variables):
        buffer = getattr(chunk, "buffer", None)
        if isinstance(buffer, cupy.ndarray) and buffer.data.mem is memory:
            return chunk
    return None


def _is_whole(x: Buffer, chunk: Any) -> bool:
    return bool(x.flags.c_contiguous and x.size == chunk.buffer.size)
