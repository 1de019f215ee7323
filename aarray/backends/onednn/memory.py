"""Describes buffers to oneDNN, and reads its descriptions back as layouts."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from aarray.backends import pool
from aarray.backends.onednn.library import Handle, Library, UnsupportedError
from aarray.core import layouts
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.layouts import Layout

# From dnnl_common_types.h and dnnl_types.h, version 3.
_MAX_AXES = 12
_ANY_TAG = 1
_BLOCKED = 2
_STRIDES, _NDIMS, _DIMS, _FORMAT_KIND = 14, 256, 257, 262
_BLOCK_COUNT, _BLOCK_SIZES, _BLOCK_AXES = 263, 264, 265

ANY = "any"
FLOAT32, INT8, BYTE = np.dtype(np.float32), np.dtype(np.int8), np.dtype(np.uint8)
_DATA_TYPES: dict[DType, int] = {FLOAT32: 3, INT8: 5}


class Format(NamedTuple):
    """A shape, the order of its elements as a generic tag or `ANY`, and their type."""

    shape: Shape
    tag: str
    dtype: DType = FLOAT32


def dims(values: Sequence[int]) -> Any:
    return (c_int64 * _MAX_AXES)(*values)


def describe(library: Library, wanted: Format) -> Handle:
    shape, tag, dtype = wanted
    if tag != ANY and tag not in library.tags:
        raise UnsupportedError(f"the tag {tag}")
    create, number = library.memory_desc_create_with_tag, library.tags.get(tag, _ANY_TAG)
    return Handle(
        library, "memory_desc", create, len(shape), dims(shape), _DATA_TYPES[dtype], number
    )


def layout_of(library: Library, descriptor: Any) -> Layout | None:
    """The layout of a dense descriptor. Where axes of length 1 allow several, one of them."""

    def number(query: int) -> int:
        result = c_int()
        library.check(library.memory_desc_query(descriptor, query, byref(result)))
        return result.value

    def numbers(query: int, count: int) -> list[int]:
        result = POINTER(c_int64)()
        library.check(library.memory_desc_query(descriptor, query, byref(result)))
        return result[:count]

    if number(_FORMAT_KIND) != _BLOCKED:
        raise UnsupportedError("an opaque layout")
    rank, count = number(_NDIMS), number(_BLOCK_COUNT)
    strides, lengths = numbers(_STRIDES, rank), numbers(_DIMS, rank)
    sizes, blocked = numbers(_BLOCK_SIZES, count), numbers(_BLOCK_AXES, count)
    for size, axis in zip(sizes, blocked, strict=True):
        lengths[axis] = -(-lengths[axis] // size)
    # An axis of length 1 has the stride of the one outside it.
    order = sorted(range(rank), key=lambda axis: (-strides[axis], lengths[axis] == 1))
    return layouts.described(order, [*zip(blocked, sizes, strict=True)])


@functools.lru_cache(256)
def tag_of(layout: Layout | None, ndim: int) -> str:
    """The generic tag."""
    generic = layout and layouts.described(layout.order, layout.blocks)
    return string.ascii_lowercase[:ndim] if generic is None else generic.tag


def pointer(buffer: Buffer) -> c_void_p:
    """The first field of NumPy's `PyArrayObject`. `buffer.ctypes` takes ten times as long."""
    return c_void_p.from_address(id(buffer) + object.__basicsize__)


def aligned(shape: Shape, dtype: DType = FLOAT32) -> Buffer:
    """A buffer from outside the pool that starts on a cache line, whatever its size."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + pool.ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -(pointer(raw).value or 0) % pool.ALIGNMENT)
