"""Fully connected layers, layer normalisation and attention, on plain buffers."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from aarray.backends.onednn import primitives, weights
from aarray.backends.onednn.bounds import is_cheap_to_measure
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import ANY, FLOAT32, Format
from aarray.backends.onednn.network import POINTWISE
from aarray.backends.onednn.primitives import Finish, Primitive
from aarray.backends.onednn.queueing import Queue
from aarray.backends.onednn.weights import Filters
from aarray.core.devices import Buffer


def project(
    queue: Queue, x: Buffer, filters: Filters, addend: Buffer, activation: int, may_pack: bool
) -> tuple[Buffer, float]:
    """`x @ weight.T + bias`, plus any `addend`, and then any `activation`. Gives its bound too."""
    count, width = filters.shape
    shape, rows, bound = (*x.shape[:-1], count), x.size // width, math.inf
    source, target = Format((rows, width), "ab"), Format((rows, count), "ab")
    finish = Finish(adds=addend is not None, activation=activation)

    def product(order: str, has_bias: bool) -> Primitive:
        weight = Format((width, count), order)
        return queue.primitive(primitives.product, source, weight, target, has_bias, finish)

    packed = None
    if may_pack:
        primitive, wanted = product(ANY, True), filters
        if not weights.is_packed_for(primitive):
            with suppress(UnsupportedError):
                primitive, wanted = _as_convolution(queue, rows, filters, finish)
        packed = weights.packed(queue, wanted, primitive)
    if packed is None:
        order, weight = weights.in_place(queue, filters)
        bias = [] if filters.bias is None else [queue.dense(queue.data(filters.bias))]
        primitive, parameters = product(order, bool(bias)), [weight, *bias]
    else:
        parameters = [packed.weight, packed.bias]
        if activation == primitives.GELU and addend is None and is_cheap_to_measure(x.shape, shape):
            bound = packed.bound(queue.measured(x))
    x, addends = queue.dense(x), () if addend is None else (queue.dense(addend),)
    result = queue.empty(shape)
    queue.add(primitive, x, *parameters, result, *addends)
    if primitive.activation is not None:
        queue.add(primitive.activation, *[result] * 3)
    return result, bound


def _as_convolution(
    queue: Queue, rows: int, filters: Filters, finish: Finish
) -> tuple[Primitive, Filters]:
    """On AVX2, a product packs its weight anew in each call, but a convolution need not."""
    target, source = (Format((1, channels, 1, rows), "acdb") for channels in filters.shape)
    filters = filters._replace(shape=(*filters.shape, 1, 1))
    request = source, filters.shape, target, POINTWISE, finish
    return queue.primitive(primitives.convolution, *request), filters


def normalise_rows(queue: Queue, x: Buffer, weight: Buffer, bias: Buffer, eps: float) -> Buffer:
    rows = Format((x.size // weight.size, weight.size), "ab")
    primitive = queue.primitive(primitives.layer_normalisation, rows, eps)
    operands = [*map(queue.dense, (x, weight, bias))]
    result = queue.empty(x.shape)
    queue.add(primitive, *operands, result)
    return result


def attend(
    queue: Queue, q: Buffer, k: Buffer, v: Buffer, mask: Buffer, scale: float, by_token: bool
) -> Buffer:
    """The operands are (N, heads, tokens, width). So is the result, unless it is `by_token`."""
    (q, queries), (k, keys), (v, values) = (_heads(queue, x) for x in (q, k, v))
    scores = queue.empty((*q.shape[:3], k.shape[2]))
    square = Format(scores.shape, "abcd")
    keys = Format(k.mT.shape, keys.tag.translate(str.maketrans("cd", "dc")))
    request = queries, keys, square, False, Finish(scale=scale)
    queue.add(queue.primitive(primitives.product, *request), q, k, scores)
    if mask is not None:
        _apply_mask(queue, scores, mask)
    lanes = Format((scores.size // k.shape[2], k.shape[2]), "ab")
    queue.add(queue.primitive(primitives.softmax, lanes), scores, scores)

    target = Format((*q.shape[:3], v.shape[3]), "acbd" if by_token else "abcd")
    result = queue.empty(tuple(target.shape["abcd".index(axis)] for axis in target.tag))
    product = queue.primitive(primitives.product, square, values, target, False, Finish())
    queue.add(product, scores, v, result)
    queue.flush()
    if np.isnan(result.max()):  # Among the causes is a query that may see no key.
        raise UnsupportedError("scores that are not finite")
    return result


def _apply_mask(queue: Queue, scores: Buffer, mask: Buffer) -> None:
    """Not as a post-op, where most shapes of mask get only the reference kernel."""
    if mask.dtype == bool:
        if mask.all():
            return
        mask = np.where(mask, np.float32(0), -np.inf)
    if mask.dtype == FLOAT32:
        shapes = Format(scores.shape, "abcd"), (1,) * (4 - mask.ndim) + mask.shape
        with suppress(UnsupportedError):
            add = queue.primitive(primitives.binary, primitives.ADD, *shapes, FLOAT32, Finish())
            queue.add(add, scores, queue.dense(mask), scores)
            return
    queue.flush()
    with np.errstate(all="ignore"):
        scores += mask


def _heads(queue: Queue, x: Buffer) -> tuple[Buffer, Format]:
    """Heads that lie side by side, as a projection leaves them, need no copy."""
    if not x.flags.c_contiguous and x.swapaxes(1, 2).flags.c_contiguous and x.flags.aligned:
        return x, Format(x.shape, "acbd")
    return queue.dense(x), Format(x.shape, "abcd")
