"""Fully connected layers, layer normalisation and attention, on plain buffers."""

from __future__ import annotations

import numpy as np

from aarray.backends import pool
from aarray.backends.onednn import primitives, weights
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.memory import ANY, FLOAT32, Format
from aarray.backends.onednn.primitives import Finish
from aarray.backends.onednn.threads import Team
from aarray.backends.onednn.weights import Filters
from aarray.core.devices import Buffer
from aarray.core.geometry import Shape


def project(team: Team, x: Buffer, filters: Filters, addend: Buffer, activation: int) -> Buffer:
    """`x @ weight.T + bias`, plus `addend` unless it is None, and then any `activation`."""
    count, width = filters.shape
    rows = x.size // width
    target = Format((rows, count), "ab")
    finish = Finish(adds=addend is not None, activation=activation)
    formats = Format((rows, width), "ab"), Format((width, count), ANY), target
    primitive = primitives.get(team, primitives.product, *formats, True, finish)
    result = _empty((*x.shape[:-1], count))
    addends = () if addend is None else (_dense(addend),)
    primitive.run(_dense(x), *weights.prepared(team, filters, primitive), result, *addends)
    return result


def normalise_rows(team: Team, x: Buffer, weight: Buffer, bias: Buffer, eps: float) -> Buffer:
    rows = Format((x.size // weight.size, weight.size), "ab")
    result = _empty(x.shape)
    primitive = primitives.get(team, primitives.layer_normalisation, rows, eps)
    primitive.run(_dense(x), _dense(weight), _dense(bias), result)
    return result


def attend(
    team: Team, q: Buffer, k: Buffer, v: Buffer, mask: Buffer, scale: float, by_token: bool
) -> Buffer:
    """The operands are (N, heads, tokens, width). So is the result, unless it is `by_token`."""
    (q, queries), (k, keys), (v, values) = map(_heads, (q, k, v))
    scores = _empty((*q.shape[:3], k.shape[2]))
    square = Format(scores.shape, "abcd")
    keys = Format(k.mT.shape, keys.tag.translate(str.maketrans("cd", "dc")))
    request = queries, keys, square, False, Finish(scale=scale)
    primitives.get(team, primitives.product, *request).run(q, k, scores)
    if mask is not None:  # As a post-op, most shapes of mask get only the reference kernel.
        with np.errstate(all="ignore"):
            scores += np.where(mask, np.float32(0), -np.inf) if mask.dtype == bool else mask
    lanes = Format((scores.size // k.shape[2], k.shape[2]), "ab")
    primitives.get(team, primitives.softmax, lanes).run(scores, scores)

    target = Format((*q.shape[:3], v.shape[3]), "acbd" if by_token else "abcd")
    result = _empty(tuple(target.shape["abcd".index(axis)] for axis in target.tag))
    product = primitives.get(team, primitives.product, square, values, target, False, Finish())
    product.run(scores, v, result)
    if np.isnan(result.max()):  # Among the causes is a query that may see no key.
        raise UnsupportedError("scores that are not finite")
    return result


def _heads(x: Buffer) -> tuple[Buffer, Format]:
    """Heads that lie side by side, as a projection leaves them, need no copy."""
    if not x.flags.c_contiguous and x.swapaxes(1, 2).flags.c_contiguous and x.flags.aligned:
        return x, Format(x.shape, "acbd")
    return _dense(x), Format(x.shape, "abcd")


def _dense(x: Buffer) -> Buffer:
    flags = x.flags
    return x if flags.c_contiguous and flags.aligned else x.copy()


def _empty(shape: Shape) -> Buffer:
    return pool.buffers.empty(shape, FLOAT32)
