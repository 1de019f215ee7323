"""Fully connected layers on the processor's 8-bit dot products."""

from __future__ import annotations

import numpy as np

from aarray.backends.onednn import primitives, weights
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import ANY, FLOAT32, INT8, Format
from aarray.backends.onednn.primitives import MULTIPLY, Finish
from aarray.backends.onednn.queueing import Queue
from aarray.backends.onednn.weights import Filters
from aarray.core.devices import Buffer

#: A longer sum could overflow 32 bits.
MAX_WIDTH = 1 << 16
_LARGEST = 127
_LEAST_PEAK = 1e-36  # Or the reciprocal of its scale would overflow.


def project(
    queue: Queue,
    x: Buffer,
    filters: Filters,
    scales: Buffer,
    addend: Buffer,
    activation: int,
    may_pack: bool,
) -> Buffer:
    """As `transformer.project`, for an int8 weight with `scales`. It rounds each row of `x`."""
    count, width = filters.shape
    rows = x.size // width
    source, target = Format((rows, width), "ab", INT8), Format((rows, count), "ab")
    bias = [] if filters.bias is None else [queue.data(filters.bias)]
    addends = [] if addend is None else [addend]

    def product(order: str) -> primitives.Primitive:
        request = source, Format((width, count), order, INT8), target, False
        return queue.primitive(primitives.product, *request, Finish(by_column=MULTIPLY))

    packed = may_pack and weights.packed(queue, filters._replace(bias=None), product(ANY))
    order, weight = (ANY, packed.weight) if packed else weights.in_place(queue, filters)
    # A product has only its reference kernel for a factor of each row, so that is a second pass.
    finish = Finish(bool(addends), activation, by_column=primitives.ADD if bias else 0)
    rescale = queue.primitive(primitives.binary, MULTIPLY, target, (rows, 1), FLOAT32, finish)
    multiply = product(order)

    rounded, steps = _rounded(queue, queue.dense(x), source)
    scales, *rest = map(queue.dense, (scales, *bias, *addends))
    result = queue.empty((*x.shape[:-1], count))
    queue.add(multiply, rounded, weight, result, scales)
    queue.add(rescale, result, steps, result, *rest)
    return result


def _rounded(queue: Queue, x: Buffer, rows: Format) -> tuple[Buffer, Buffer]:
    """`x` in int8, and the scale of each row."""
    floats, count = Format(rows.shape, rows.tag), rows.shape[0]
    greatest, least, total = found = [queue.empty((count,)) for _ in primitives.REDUCTIONS]
    for kind, target in zip(primitives.REDUCTIONS, found, strict=True):
        queue.add(queue.primitive(primitives.reduction, kind, floats), x, target)
    queue.flush()
    if not np.isfinite(total).all():  # The other two pass over NaN.
        raise UnsupportedError("inputs that are not finite")
    peaks = np.maximum(np.maximum(greatest, -least), _LEAST_PEAK)
    rounded = queue.empty(rows.shape, INT8)
    scaling = queue.primitive(primitives.binary, MULTIPLY, floats, (count, 1), INT8, Finish())
    queue.add(scaling, x, _LARGEST / peaks, rounded)
    return rounded, peaks / _LARGEST
