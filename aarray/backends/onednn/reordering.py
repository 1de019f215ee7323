"""Reorders by oneDNN: from 32,768 elements, between contiguous buffers whose tags it lists."""

from __future__ import annotations

from aarray.backends.onednn import library, memory, primitives, threads
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import FLOAT32, Format
from aarray.backends.onednn.queueing import Queue
from aarray.core.layouts import Laid

#: Fewer elements would not repay the millisecond that it takes to make a primitive.
MIN_ELEMENTS = 1 << 15


def try_reorder(target: Laid, source: Laid) -> bool:
    """Do as `Backend.reorder` does, or return False having done nothing."""
    values = source.buffer
    if source.layout == target.layout or values.dtype != FLOAT32 or values.size < MIN_ELEMENTS:
        return False
    loaded = library.current()
    if loaded is None:
        return False
    try:
        formats = _format(source), _format(target)
        with threads.team(loaded) as team:
            primitives.get(team, primitives.reorder, *formats).run(values, target.buffer)
    except UnsupportedError:
        return False
    return True


def try_to_queue(queue: Queue, target: Laid, source: Laid) -> bool:
    """The same for float32, as a step of a network."""
    if source.buffer.size < MIN_ELEMENTS:
        return False
    try:
        reorder = queue.primitive(primitives.reorder, _format(source), _format(target))
    except UnsupportedError:
        return False
    queue.add(reorder, source.buffer, target.buffer)
    return True


def _format(laid: Laid) -> Format:
    if not (laid.buffer.flags.c_contiguous and laid.buffer.flags.aligned):
        raise UnsupportedError("a buffer with gaps")
    return Format(laid.shape, memory.tag_of(laid.layout, len(laid.shape)))
