"""Convolution and pooling on buffers, in the layouts that oneDNN picks."""

from __future__ import annotations

import functools
import math

import numpy as np

from aarray.backends import pool as buffer_pool
from aarray.backends.onednn import memory, primitives, weights
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import ANY, FLOAT32, Format
from aarray.backends.onednn.primitives import ADDEND, SOURCE, TARGET, Finish, Motion, Primitive
from aarray.backends.onednn.threads import Team
from aarray.backends.onednn.weights import Filters
from aarray.core import layouts
from aarray.core.devices import Backend, Buffer
from aarray.core.geometry import Shape
from aarray.core.layouts import Laid, Layout


def convolve(
    backend: Backend,
    team: Team,
    source: Laid,
    filters: Filters,
    motion: Motion,
    shape: Shape,
    addend: Laid | None,
    activation: int,
) -> Laid:
    """Convolve, add `addend` if there is one, and then apply any `activation`."""
    request = Format(source.shape, ANY), filters.shape, Format(shape, ANY), motion
    finish = Finish(adds=addend is not None, activation=activation)
    primitive = primitives.get(team, primitives.convolution, *request, finish)
    parameters = weights.prepared(team, filters, primitive)
    result = _result(primitive, shape)
    primitive.run(
        _operand(backend, source, primitive, SOURCE),
        *parameters,
        result.buffer,
        *(() if addend is None else (_operand(backend, addend, primitive, ADDEND),)),
    )
    if primitive.activation is not None:
        primitive.activation.run(*[result.buffer] * 3)
    return _with_zero_padding(result)


def pool(
    backend: Backend, team: Team, source: Laid, kind: int, size: Shape, motion: Motion, shape: Shape
) -> Laid:
    """The result has `shape`, and the source's layout."""
    # oneDNN passes over NaN, and takes the lowest finite number for the least maximum.
    if kind == primitives.MAXIMUM and not source.buffer.min() > -np.inf:
        raise UnsupportedError("NaN or -inf")
    given = Format(source.shape, memory.tag_of(source.layout, len(shape)))
    primitive = primitives.get(team, primitives.pooling, kind, given, shape, size, motion)
    result = _result(primitive, shape)
    primitive.run(_operand(backend, source, primitive, SOURCE), result.buffer)
    return _with_zero_padding(result)


def _operand(backend: Backend, laid: Laid, primitive: Primitive, role: int) -> Buffer:
    """The elements as `primitive` reads them."""
    wanted, _ = _arrangement(primitive.layouts[role], laid.shape)
    flags = laid.buffer.flags
    if _arrangement(laid.layout, laid.shape)[0] != wanted or not (
        flags.c_contiguous and flags.aligned
    ):
        laid = layouts.converted(backend, laid, wanted)
    _require_size(laid.buffer, primitive, role)
    return laid.buffer


def _result(primitive: Primitive, shape: Shape) -> Laid:
    layout, physical = _arrangement(primitive.layouts[TARGET], shape)
    if primitive.nbytes[TARGET] < buffer_pool.MIN_POOLED_BYTES:
        buffer = memory.aligned(physical)
    else:
        buffer = buffer_pool.buffers.empty(physical, FLOAT32)
    _require_size(buffer, primitive, TARGET)
    return Laid(buffer, layout, shape)


def _require_size(buffer: Buffer, primitive: Primitive, role: int) -> None:
    if buffer.nbytes != primitive.nbytes[role]:
        raise UnsupportedError("more padding than a tag can describe")


@functools.lru_cache(1024)
def _arrangement(layout: Layout | None, shape: Shape) -> tuple[Layout | None, Shape]:
    """The layout and the physical shape. One that moves only axes of length 1 is plain."""
    if layout is not None:
        order = [axis for axis in layout.order if shape[axis] > 1]
        if layout.blocks or order != sorted(order):
            return layout, layout.physical_shape(shape)
    return None, shape


def _with_zero_padding(result: Laid) -> Laid:
    """The padded channels have weights of zero, which turn an infinite input into NaN."""
    buffer, layout, shape = result
    if layout is not None and buffer.size != math.prod(shape):
        if len(layout.blocks) > 1:
            raise UnsupportedError("padding in several blocks")
        ((axis, size),) = layout.blocks
        buffer.swapaxes(0, layout.order.index(axis))[-1, ..., shape[axis] % size :] = 0
    return result
