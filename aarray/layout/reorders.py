"""Changing an array's layout, in place or into a new array."""

from __future__ import annotations

from typing import TYPE_CHECKING

import aarray_engine as engine
from aarray.core import dispatch, layouts, storage, submission
from aarray.core.chunk import Chunk
from aarray.core.errors import DeviceError
from aarray.core.handle import array_of
from aarray.core.holding import read_only
from aarray.core.layouts import Layout
from aarray.interop.access import NDArray, hold_one
from aarray.ops.elementwise.copying import COPY

if TYPE_CHECKING:
    from aarray.array import Array

_DENSE_FIRST = 'Call x.tostype("default") first.'


def reorder(x: Array, tag: Layout | str | None) -> engine.Task[None]:
    chunk = x._chunk
    storage.require_dense("reorder", chunk, _DENSE_FIRST)
    if x.is_view:
        raise ValueError("reorder: the array is a view. Reorder its base, or use to_layout.")
    layout = _as_layout("reorder", tag, x)
    if layout is None and not chunk.always_queued:
        return chunk.wait_to_read()
    _require_private(chunk, layout)
    x._keep_alive = engine.keep_alive(chunk)
    chunk.always_queued = True
    task = submission.submit("reorder", _Reorder(chunk, layout), (chunk,), alone=True)
    chunk.planned = layout
    return task


def _as_layout(name: str, tag: Layout | str | None, x: Array) -> Layout | None:
    layout = layouts.as_layout(name, tag, x.shape)
    if layout is not None and x.device.gpu is not None:
        raise DeviceError(f"{name}: {x.device} holds only row-major arrays, not {layout}")
    return layout


def _require_private(chunk: Chunk, layout: Layout | None) -> None:
    if chunk.exposed and layout is not None:
        raise ValueError(
            f"reorder: cannot change to {layout} in place, since the memory is shared with code "
            "outside aarray. Use to_layout."
        )


class _Reorder(submission.ArrayJob):
    __slots__ = ("_chunk", "_layout")

    def __init__(self, chunk: Chunk, layout: Layout | None) -> None:
        self._chunk = chunk
        self._layout = layout

    def run(self) -> None:
        chunk, layout = self._chunk, self._layout
        _require_private(chunk, layout)  # An export may have been ahead of it in line.
        chunk.unpacked = None  # A hold that ended with its loop may have left that.
        if chunk.layout != layout:
            chunk.install_laid(layouts.converted(chunk.device.backend, chunk.laid(), layout))


def to_layout(x: Array, tag: Layout | str | None) -> Array:
    storage.require_dense("to_layout", x._chunk, _DENSE_FIRST)
    layout = _as_layout("to_layout", tag, x)
    device = x.device if x.device.shared_memory is None else x.device.results
    chunk = Chunk(x.shape, x.dtype, device)
    chunk.start_in(layout)
    result = dispatch.elementwise(COPY, (x,), array_of(chunk))
    chunk.always_queued = layout is not None
    return result


def read_raw(x: Array) -> engine.Hold[NDArray]:
    chunk = x._chunk
    storage.require_dense("read", chunk, "Use x.data and x.indices.")
    if x._view is not None and x.is_view:
        raise ValueError("read: raw=True shows a whole buffer, but the array is a view of one")
    if x.device.gpu is not None:
        return hold_one(x, write=False)
    return engine.Hold([chunk], [], lambda: read_only(chunk.laid(x._view).buffer))
