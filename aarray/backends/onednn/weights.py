"""Weights as a primitive wants them: folded, reordered, and kept until they change.

A copy is keyed by each parameter's variable, version and view, and is freed with any of its arrays.
The least recently used go first. Weights are prepared anew for each call if `batch_norm` is given
no `weight` or no `bias`.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

import aarray_engine as engine
from aarray.backends.onednn import memory, primitives
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import FLOAT32, Format
from aarray.backends.onednn.primitives import WEIGHTS, Primitive
from aarray.backends.onednn.queueing import Queue
from aarray.core.chunk import Chunk, Placeholder, Ref
from aarray.core.devices import Buffer
from aarray.core.geometry import Shape

MAX_ENTRIES = 4096
MAX_BYTES = engine.usable_memory() // 8
#: Products can read a matrix where it lies, about a tenth slower. So only this much is packed,
#: which covers a small model and adds little to a large one.
MAX_MATRIX_BYTES = 64 << 20


class Filters(NamedTuple):
    """A layer's parameters, and those of a batch normalisation that follows it."""

    shape: Shape  # (O, I, H, W), with groups (G, O / G, I, H, W), or a matrix (O, I).
    weight: Ref | None  # None stands for ones.
    bias: Ref | None = None
    norm: tuple[Ref, ...] = ()  # The mean, variance, weight and bias, or none.
    eps: float = 0


class Prepared(NamedTuple):
    weight: Buffer
    bias: Buffer
    gain: float  # The greatest sum of one output's weights, by magnitude.
    offset: float  # The greatest magnitude of a bias.

    def bound(self, source: float) -> float:
        """For the outputs' magnitudes, given one for the inputs'."""
        return source * self.gain + self.offset


class _Entry:
    __slots__ = ("is_matrix", "last_use", "nbytes", "prepared", "versions", "watches")

    prepared: Prepared
    is_matrix: bool
    last_use: int
    nbytes: int
    versions: list[object]
    watches: list[weakref.ref[Chunk]]


# It has no lock, since an entry is removed by whichever thread frees one of its chunks.
entries: dict[Hashable, _Entry] = {}
_clock = itertools.count()


def prepared(queue: Queue, filters: Filters, user: Primitive) -> Prepared:
    """The weights and bias for `user`. The caller has its turn on all their chunks."""
    return _kept(queue, filters, user, is_matrix=False) or _prepare(queue, filters, user)


def packed(queue: Queue, filters: Filters, user: Primitive) -> Prepared | None:
    """The same for a matrix, or None if it is better read `in_place`."""
    return _kept(queue, filters, user, is_matrix=True) if is_packed_for(user) else None


def is_packed_for(user: Primitive) -> bool:
    """Whether it asks for blocks. A copy in a plain order would gain nothing."""
    layout = user.layouts[WEIGHTS]
    return layout is not None and bool(layout.blocks)


def in_place(queue: Queue, filters: Filters) -> tuple[str, Buffer]:
    """The tag of a matrix's transpose, and its elements."""
    assert filters.weight is not None
    weight = queue.data(filters.weight)
    return (
        ("ab", queue.dense(weight.T)) if weight.flags.f_contiguous else ("ba", queue.dense(weight))
    )


def _kept(queue: Queue, filters: Filters, user: Primitive, is_matrix: bool) -> Prepared | None:
    """From the cache, or None if they cannot be kept there."""
    chunks, places = [], []
    for ref in (filters.weight, filters.bias, *filters.norm):
        if ref is not None:
            chunk, view = _own(ref) if type(ref[0]) is Placeholder else ref
            if chunk.exposed or type(chunk) is not Chunk:
                return None
            chunks.append(chunk)
        places.append(ref and (id(chunk), view))
    # An id is safe here: the entry goes before its chunk's id can be given out again.
    layout = user.layouts[WEIGHTS]
    key = *places, filters.shape, filters.eps, layout and layout.tag, user.nbytes[WEIGHTS]
    versions = [*map(_version_in_turn, chunks)]
    entry = entries.get(key)
    if entry is not None and entry.versions == versions:
        entry.last_use = next(_clock)
        return entry.prepared
    nbytes = user.nbytes[WEIGHTS]
    if nbytes > MAX_BYTES or (is_matrix and entry is None and not _has_room(nbytes)):
        return None
    entry = _Entry()
    entry.prepared, entry.is_matrix = _prepare(queue, filters, user), is_matrix
    entry.nbytes = nbytes + entry.prepared.bias.nbytes
    entry.versions, entry.last_use = versions, next(_clock)
    forget = entries.pop  # The global may have gone when a chunk is freed at exit.
    entry.watches = [weakref.ref(chunk, lambda _: forget(key, None)) for chunk in chunks]
    entries[key] = entry
    _trim()
    return entry.prepared


def _has_room(nbytes: int) -> bool:
    """No matrix makes way for another, or each pass of a large model would pack them all."""
    packed = sum(entry.nbytes for entry in entries.copy().values() if entry.is_matrix)
    return packed + nbytes <= MAX_MATRIX_BYTES


def _own(ref: Ref) -> Ref:
    """The elements that it stands for, if it is a compiled function's argument."""
    chunk, view = ref
    if type(chunk) is not Placeholder or chunk.bound is None:
        return ref
    return chunk.bound[0], view and view._replace(offset=view.offset + chunk.bound[1])


def _version_in_turn(chunk: Chunk) -> object:
    """The version being read. `chunk.version` counts the writes queued behind it too."""
    # In this order, since a write takes its place in line before it raises the version.
    version, turn = chunk.last_version, chunk.last_turn
    if turn is None:  # It is locked through a read set.
        return version
    while (earlier := turn.previous) is not None:
        turn = earlier
    # A group that writes the chunk too passes through versions that are not told apart.
    return object() if turn.exclusive else turn.version


def _trim() -> None:
    left = entries.copy()
    count, nbytes = len(left), sum(entry.nbytes for entry in left.values())
    while count > MAX_ENTRIES or nbytes > MAX_BYTES:
        oldest = min(left, key=lambda key: left[key].last_use)
        entries.pop(oldest, None)
        count, nbytes = count - 1, nbytes - left.pop(oldest).nbytes


def _prepare(queue: Queue, filters: Filters, user: Primitive) -> Prepared:
    queue.flush()  # An earlier layer may compute them.
    shape, weight_ref, bias_ref, norm, eps = filters
    if len(shape) == 2:
        count, plain = shape[0], Format(shape[::-1], "ba")
    else:
        count, plain = math.prod(shape[:-3]), Format(shape, memory.tag_of(None, len(shape)))
    weight = np.ones(count, FLOAT32) if weight_ref is None else weight_ref[0].data(weight_ref[1])
    weight, bias = weight.reshape(count, -1), np.zeros(count, FLOAT32)
    if bias_ref is not None:
        bias[:] = bias_ref[0].data(bias_ref[1])
    if norm:
        mean, variance, factor, shift = (chunk.data(view) for chunk, view in norm)
        with np.errstate(all="ignore"):
            scale = factor / np.sqrt(variance + eps)
            weight, bias = weight * scale[:, None], bias * scale + (shift - mean * scale)
    with np.errstate(all="ignore"):
        gain = float(np.abs(weight, dtype=FLOAT32).sum(axis=1).max())
    offset = float(np.abs(bias).max())
    # NumPy multiplies the padding by such a weight, and gets NaN where oneDNN would not.
    if not math.isfinite(gain + offset):
        raise UnsupportedError("weights that are not finite")
    reordered = memory.aligned((user.nbytes[WEIGHTS],), memory.BYTE)
    reorder = queue.primitive(primitives.weights_reorder, plain._replace(dtype=weight.dtype), user)
    reorder.run(np.require(weight, requirements=("C", "A")), reordered)
    return Prepared(reordered, bias, gain, offset)
