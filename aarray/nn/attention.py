"""Attention. Its products read strided views of the heads where they lie."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, dtypes, geometry, host, recording
from aarray.core.devices import Backend, Buffer
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.nn.activations import dropout
from aarray.nn.kernels import as_real, floats, in_tiles
from aarray.nn.probabilities import SOFTMAX
from aarray.ops import composing, creation
from aarray.ops.elementwise import logic
from aarray.ops.linalg.products import MATMUL
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array

_NAME = "scaled_dot_product_attention"


def _attention(
    backend: Backend,
    q: Buffer,
    k: Buffer,
    v: Buffer,
    mask: Buffer = None,
    *,
    out: Buffer,
    scale: float,
    by_token: bool,
) -> None:
    xp, out = backend.xp, out.swapaxes(-3, -2) if by_token else out
    scores = backend.empty((*out.shape[:-1], k.shape[-2]), out.dtype)
    q = xp.broadcast_to(q, (*out.shape[:-1], q.shape[-1]))
    MATMUL.kernel(backend, q, k.swapaxes(-1, -2), out=scores)
    hides = mask is not None and mask.dtype == dtypes.BOOL
    if mask is not None:
        mask = xp.broadcast_to(~mask if hides else mask, scores.shape)

    def tile(rows: slice) -> None:
        part = scores[rows]
        part *= scale
        if hides:
            xp.copyto(part, -math.inf, where=mask[rows])
        elif mask is not None:
            part += mask[rows]

    in_tiles(backend, tile, scores, 4)
    SOFTMAX.kernel(backend, scores, out=scores, axis=scores.ndim - 1, masked=mask is not None)
    MATMUL.kernel(backend, scores, v, out=out)


#: Its inputs are q, k, v and any mask. If `by_token`, the result's heads come after its tokens.
ATTENTION = Op(
    _NAME,
    _attention,
    fills=True,
    primitive=Primitive.ATTENTION,
    grad="while recording, attention is made of operators that have rules",
)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`.

    A bool mask is True where a query may see a key. A query that may see none gives zeros.
    """
    (q, k, v), dtype = floats(_NAME, query, key, value)
    batch = _batch_of(q, k, v, enable_gqa)
    dropout_p = as_real(_NAME, "dropout_p", dropout_p, 0, 1)
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    scale = as_real(_NAME, "scale", scale, -math.inf, math.inf)
    mask = _mask(attn_mask, is_causal, (*batch, q.shape[-2], k.shape[-2]), q.device.results)

    wide = dtypes.accumulator(dtype)
    q, k, v = (composing.cast(x, wide) for x in (q, k, v))
    if enable_gqa:
        k, v = (rearranging.repeat(x, q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    if mask is not None and mask.dtype != dtypes.BOOL:
        mask = composing.cast(mask, wide)
    if dropout_p or recording.active():  # Both need the weights as an array.
        return composing.cast(dropout(_weights(q, k, mask, scale), dropout_p) @ v, dtype)
    return composing.cast(_at_once(q, k, v, mask, scale, batch), dtype)


def _weights(q: Array, k: Array, mask: Array | None, scale: float) -> Array:
    scores = (q @ k.mT) * scale
    if mask is not None:
        hides = mask.dtype == dtypes.BOOL
        scores = logic.where(mask, scores, -math.inf) if hides else scores + mask
    parameters = {"axis": scores.ndim - 1, "masked": mask is not None}
    return dispatch.call(SOFTMAX, (scores,), scores.shape, scores.dtype, parameters)


def _at_once(
    q: Array, k: Array, v: Array, mask: Array | None, scale: float, batch: geometry.Shape
) -> Array:
    """The result's heads lie as the query's do, so that joining them again needs no copy."""
    (queries, width), (keys, depth) = q.shape[-2:], v.shape[-2:]
    by_token = q.ndim > 2 and q._view is not None and q._view.strides[-2] > q._view.strides[-3] > 0
    shape = (*batch[:-1], queries, batch[-1], depth) if by_token else (*batch, queries, depth)
    scores = math.prod(batch) * queries * keys
    work = (scores * ((width + depth) / 2 + SOFTMAX.cost) + math.prod(shape)) * relative_cost(
        q.dtype
    )
    inputs = (q, k, v) if mask is None else (q, k, v, mask)
    parameters = {"scale": scale, "by_token": by_token}
    result = dispatch.call(ATTENTION, inputs, shape, q.dtype, parameters, work=work)
    return views.swapaxes(result, -3, -2) if by_token else result


def _batch_of(q: Array, k: Array, v: Array, grouped: bool) -> geometry.Shape:
    shapes = f"query {q.shape}, key {k.shape} and value {v.shape}"
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{_NAME}: {shapes} must be (..., L, E), (..., S, E) and (..., S, V)")
    if not grouped:
        return geometry.broadcast_shapes(_NAME, *(x.shape[:-2] for x in (q, k, v)))
    if any(x.ndim < 3 or not x.shape[-3] or q.shape[-3] % x.shape[-3] for x in (q, k, v)):
        raise ValueError(
            f"{_NAME}: for enable_gqa, axis -3 of each of {shapes} must divide query's"
        )
    return (*geometry.broadcast_shapes(_NAME, *(x.shape[:-3] for x in (q, k, v))), q.shape[-3])


def _mask(given: Any, is_causal: bool, scores: geometry.Shape, device: str) -> Array | None:
    if given is None:
        if not is_causal:
            return None
        queries, keys = (creation.arange(length, device=device) for length in scores[-2:])
        return queries[:, None] >= keys
    if is_causal:
        raise ValueError(f"{_NAME}: takes attn_mask or is_causal, not both")
    mask = host.as_array(_NAME, given)
    dtypes.require_kind(f"{_NAME}'s attn_mask", mask.dtype, "bf")
    geometry.require_broadcast(f"{_NAME}'s attn_mask", mask.shape, scores)
    return mask
