"""Convolution and pooling on buffers, in the layouts that oneDNN picks."""

from __future__ import annotations

import functools
import math

import numpy as np

from aarray.backends.onednn import memory, primitives, reordering, weights
from aarray.backends.onednn.bounds import SAFE_BOUND, Bounded, is_cheap_to_measure
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import ANY, FLOAT32, Format
from aarray.backends.onednn.primitives import ADDEND, SOURCE, TARGET, Finish, Motion, Primitive
from aarray.backends.onednn.queueing import Queue
from aarray.backends.onednn.weights import Filters
from aarray.core import layouts
from aarray.core.devices import Backend, Buffer
from aarray.core.geometry import Shape
from aarray.core.layouts import Laid, Layout


def convolve(
    backend: Backend,
    queue: Queue,
    source: Bounded,
    filters: Filters,
    motion: Motion,
    shape: Shape,
    addend: Bounded | None,
    activation: int,
) -> Bounded:
    """Convolve, add `addend` if there is one, and then apply any `activation`."""
    (x, known), added = source, 0 if addend is None else addend.bound
    if (
        known == math.inf
        and activation
        and added < math.inf
        and is_cheap_to_measure(x.shape, shape)
    ):
        known = queue.measured(x.buffer)
    request = Format(x.shape, ANY), filters.shape, Format(shape, ANY), motion

    def choose(activation: int) -> tuple[Primitive, weights.Prepared, float]:
        finish = Finish(adds=addend is not None, activation=activation)
        primitive = queue.primitive(primitives.convolution, *request, finish)
        parameters = weights.prepared(queue, filters, primitive)
        return primitive, parameters, parameters.bound(known) + added

    is_hopeful = activation == primitives.RELU and known + added < SAFE_BOUND
    primitive, parameters, bound = choose(primitives.FINITE_RELU if is_hopeful else activation)
    if is_hopeful and not bound < SAFE_BOUND:
        primitive, parameters, bound = choose(activation)
    first = _operand(backend, queue, x, primitive, SOURCE)
    rest = () if addend is None else (_operand(backend, queue, addend.laid, primitive, ADDEND),)
    result = _result(queue, primitive, shape)
    queue.add(primitive, first, parameters.weight, parameters.bias, result.buffer, *rest)
    if primitive.activation is not None:
        queue.add(primitive.activation, *[result.buffer] * 3)
    return Bounded(_with_zero_padding(queue, result), bound)


def pool(
    backend: Backend,
    queue: Queue,
    source: Bounded,
    kind: int,
    size: Shape,
    motion: Motion,
    shape: Shape,
) -> Bounded:
    """The result has `shape`, and the source's layout."""
    x, bound = source
    # oneDNN passes over NaN, and takes the lowest finite number for the least maximum.
    if kind == primitives.MAXIMUM and bound == math.inf:
        queue.flush()
        if not x.buffer.min() > -np.inf:
            raise UnsupportedError("NaN or -inf")
    given = Format(x.shape, memory.tag_of(x.layout, len(shape)))
    primitive = queue.primitive(primitives.pooling, kind, given, shape, size, motion)
    operand = _operand(backend, queue, x, primitive, SOURCE)
    result = _result(queue, primitive, shape)
    queue.add(primitive, operand, result.buffer)
    summed = 1 if kind == primitives.MAXIMUM else math.prod(size)
    return Bounded(_with_zero_padding(queue, result), bound * summed)


def _operand(backend: Backend, queue: Queue, laid: Laid, primitive: Primitive, role: int) -> Buffer:
    """The elements as `primitive` reads them."""
    wanted, physical = _arrangement_in(primitive, role, laid.shape)
    buffer, flags = laid.buffer, laid.buffer.flags
    is_arranged = laid.layout is wanted or _arrangement(laid.layout, laid.shape)[0] == wanted
    if not (is_arranged and flags.c_contiguous and flags.aligned):
        target = Laid(queue.empty(physical), wanted, laid.shape)
        if reordering.try_to_queue(queue, target, laid):
            buffer = target.buffer
        else:
            queue.flush()
            buffer = layouts.converted(backend, laid, wanted).buffer
    return buffer


def _result(queue: Queue, primitive: Primitive, shape: Shape) -> Laid:
    layout, physical = _arrangement_in(primitive, TARGET, shape)
    return Laid(queue.empty(physical), layout, shape)


def _arrangement_in(primitive: Primitive, role: int, shape: Shape) -> tuple[Layout | None, Shape]:
    found = primitive.arrangements.get(role)
    if found is None:
        found = _arrangement(primitive.layouts[role], shape)
        if math.prod(found[1]) * FLOAT32.itemsize != primitive.nbytes[role]:
            raise UnsupportedError("more padding than a tag can describe")
        primitive.arrangements[role] = found
    return found


@functools.lru_cache(1024)
def _arrangement(layout: Layout | None, shape: Shape) -> tuple[Layout | None, Shape]:
    """The layout and the physical shape. One that moves only axes of length 1 is plain."""
    if layout is not None:
        order = [axis for axis in layout.order if shape[axis] > 1]
        if layout.blocks or order != sorted(order):
            return _shared(layout), layout.physical_shape(shape)
    return None, shape


@functools.lru_cache(256)
def _shared(layout: Layout) -> Layout:
    """One object for equal layouts, which are then quick to compare."""
    return layout


def _with_zero_padding(queue: Queue, result: Laid) -> Laid:
    """The padded channels have weights of zero, which turn an infinite input into NaN."""
    buffer, layout, shape = result
    if layout is not None and buffer.size != math.prod(shape):
        if len(layout.blocks) > 1:
            raise UnsupportedError("padding in several blocks")
        ((axis, size),) = layout.blocks
        queue.flush()
        buffer.swapaxes(0, layout.order.index(axis))[-1, ..., shape[axis] % size :] = 0
    return result
