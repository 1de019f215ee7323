"""Attention. Its products read strided views of the heads where they lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host, recording
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import INPUTS, WANTED, JointRule
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.core.types import ArrayLike
from aarray.nn.activations import dropout
from aarray.nn.kernels import as_real, floats, in_tiles
from aarray.nn.probabilities import SOFTMAX, softmax_grad
from aarray.ops import composing, creation
from aarray.ops.elementwise import logic
from aarray.ops.linalg.products import MATMUL
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array

_NAME = "scaled_dot_product_attention"


#: The most scores that exist at once, unless one query has more.
MAX_SCORES = 1 << 22


def _attention(
    backend: Backend,
    q: Buffer,
    k: Buffer,
    v: Buffer,
    *masks: Buffer,
    out: Buffer,
    scale: float,
    by_token: bool,
    causal: bool,
) -> None:
    how = {"scale": scale, "by_token": by_token, "causal": causal}
    if not out.size or backend.try_native(ATTENTION, q, k, v, *masks, out=out, **how):
        return
    xp, out = backend.xp, out.swapaxes(-3, -2) if by_token else out
    *batch, queries, _ = out.shape
    q = xp.broadcast_to(q, (*batch, queries, q.shape[-1]))
    for rows in _blocks(batch, queries, k.shape[-2]):
        keys = slice(rows.stop if causal else None)
        k_seen, v_seen = k[..., keys, :], v[..., keys, :]
        scores = _grouped_product(backend, q[..., rows, :], k_seen.swapaxes(-1, -2))
        mask = _rows_of(masks[0], rows) if masks else None
        if causal:
            mask = xp.arange(rows.start, rows.stop)[:, None] >= xp.arange(scores.shape[-1])
        _softmax_of_scaled(backend, scores, mask, scale)
        backend.copy(out[..., rows, :], _grouped_product(backend, scores, v_seen))


def _blocks(batch: Sequence[int], queries: int, keys: int) -> list[slice]:
    """Runs of the queries, whose scores are few enough."""
    step = max(MAX_SCORES // max(math.prod(batch) * keys, 1), 1)
    return [slice(start, min(start + step, queries)) for start in range(0, queries, step)]


def _rows_of(mask: Buffer, rows: slice) -> Buffer:
    return mask if mask.shape[-2:-1] in ((), (1,)) else mask[..., rows, :]


def _grouped_product(backend: Backend, a: Buffer, b: Buffer) -> Buffer:
    """`a @ b`, where each head of `b` may serve several of `a`'s. Their rows make one product."""
    shape = (*a.shape[:-1], b.shape[-1])
    if b.ndim > 2 and b.shape[-3] < a.shape[-3]:
        rows = a.shape[-3] // b.shape[-3] * a.shape[-2]
        a = a.reshape(*a.shape[:-3], b.shape[-3], rows, a.shape[-1])
    product = backend.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
    MATMUL.kernel(backend, a, b, out=product)
    return product.reshape(shape)


def _softmax_of_scaled(backend: Backend, scores: Buffer, mask: Buffer, scale: float) -> None:
    xp, hides = backend.xp, mask is not None and mask.dtype == dtypes.BOOL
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


def _attention_grad(
    g: Array, inputs: list[Array], wanted: list[bool], scale: float, by_token: bool, causal: bool
) -> list[Array | None]:
    """The weights are found again block by block, since the tape does not keep them."""
    q, k, v, *masks = inputs
    g, q = composing.widened(g), composing.widened(q)
    g = views.swapaxes(g, -3, -2) if by_token else g
    k_all, v_all = (_repeated(composing.cast(x, g.dtype), g) for x in (k, v))
    for_q, for_mask = [], []
    for_k = for_v = aa.zeros((), g.dtype, device=g.device)
    for rows in _blocks(g.shape[:-2], g.shape[-2], k.shape[-2]):
        part, mask = g[..., rows, :], _rows_of(masks[0], rows) if masks else None
        weights = _weights(q[..., rows, :], k_all, mask, scale, rows if causal else None)
        for_scores = softmax_grad(part @ v_all.mT, weights, part.ndim - 1)
        for_q.append(for_scores @ k_all * scale)
        for_k = for_k + for_scores.mT @ q[..., rows, :] * scale
        for_v = for_v + weights.mT @ part
        for_mask += [for_scores] * any(wanted[3:])
    for_k, for_v = (
        x if same.shape[:-2] == given.shape[:-2] else
        x.reshape(*x.shape[:-3], given.shape[-3], -1, *x.shape[-2:]).sum(-3)
        for x, same, given in ((for_k, k_all, k), (for_v, v_all, v))
    )  # fmt: skip
    found = [aa.concat(for_q, axis=-2), for_k, for_v]
    return [*found, aa.concat(for_mask, axis=-2) if for_mask else None][: len(inputs)]


#: Its inputs are q, k, v and any mask. k and v may be narrower than q, and have fewer heads.
#: If `by_token`, the result's heads come after its tokens.
ATTENTION = Op(
    _NAME,
    _attention,
    fills=True,
    primitive=Primitive.ATTENTION,
    grad=JointRule(_attention_grad, INPUTS, WANTED),
)


@deferrable
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """``softmax(scale * query @ key.mT + attn_mask) @ value``.

    Keys and values are read where they lie, so they may be views of a cache. Without dropout, the
    memory that it takes grows only linearly with the lengths.

    Parameters
    ----------
    query, key, value
        Of shapes (..., L, E), (..., S, E) and (..., S, V). The leading axes broadcast.
    attn_mask
        Floats to add to the scores (..., L, S), or bools that are True where a query may see a
        key. A query that may see none gives zeros.
    dropout_p
        The chance that each weight is zeroed.
    is_causal
        Whether query `i` sees only keys 0 to `i`. It cannot be given with `attn_mask`.
    scale
        By default ``1 / sqrt(E)``.
    enable_gqa
        Whether `key` and `value` may have fewer heads, on axis -3, than `query`. Each then serves
        a run of the query's heads.

    Raises
    ------
    ValueError
        If the shapes do not fit.

    Notes
    -----
    Keys and values may have 16 bits beside a float32 query. What a mask hides must still be finite.

    Scores are found by blocks, in the backward pass too. All of them are in memory at once with
    dropout, and while recording if there are at most 2²². Those two cases and the backward pass
    also repeat grouped keys and values for each head.

    Examples
    --------
    >>> q, v = aa.ones((2, 4)), aa.asarray([[2.0], [4.0]])
    >>> await aa.nn.scaled_dot_product_attention(q, q, v, is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    (q, k, v), dtype = floats(_NAME, query, key, value)
    batch = _batch_of(q, k, v, enable_gqa)
    dropout_p = as_real(_NAME, "dropout_p", dropout_p, 0, 1)
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    scale = as_real(_NAME, "scale", scale, -math.inf, math.inf)
    scores, causal = (*batch, q.shape[-2], k.shape[-2]), bool(is_causal)
    mask = _mask(attn_mask, causal, scores)

    wide = dtypes.accumulator(dtype)
    # Dropout needs the weights as an array, and a backward pass is faster with a small one kept.
    keeps_weights = dropout_p or (recording.active() and math.prod(scores) <= MAX_SCORES)
    # A GPU multiplies 16-bit floats as they are, and adds them up in float32.
    is_narrow = q.device.gpu is not None and not keeps_weights
    q = composing.cast(q, dtype if is_narrow else wide)
    if mask is not None and mask.dtype not in (dtypes.BOOL, q.dtype):
        mask = composing.cast(mask, wide)
    if keeps_weights:
        k, v = (_repeated(composing.cast(x, wide), q) for x in (k, v))
        weights = _weights(q, k, mask, scale, slice(0, q.shape[-2]) if causal else None)
        return composing.cast(dropout(weights, dropout_p) @ v, dtype)
    return composing.cast(_at_once(q, k, v, mask, scale, batch, causal), dtype)


def _repeated(x: Array, q: Array) -> Array:
    """Keys or values, with a head for each of `q`'s."""
    if min(x.ndim, q.ndim) < 3 or not 1 < x.shape[-3] < q.shape[-3]:
        return x
    return rearranging.repeat(x, q.shape[-3] // x.shape[-3], axis=-3)


def _weights(q: Array, k: Array, mask: Array | None, scale: float, causal: slice | None) -> Array:
    """`causal` gives the positions of the queries, if each sees no key after its own."""
    scores = (q @ k.mT) * scale
    if causal is not None:
        keys = creation.arange(k.shape[-2], device=scores.device)
        mask = creation.arange(causal.start, causal.stop, device=scores.device)[:, None] >= keys
    if mask is not None:
        hides = mask.dtype == dtypes.BOOL
        scores = logic.where(mask, scores, -math.inf) if hides else scores + mask
    parameters = {"axis": scores.ndim - 1, "masked": mask is not None}
    return dispatch.call(SOFTMAX, (scores,), scores.shape, scores.dtype, parameters)


def _at_once(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    scale: float,
    batch: geometry.Shape,
    causal: bool,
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
    parameters = {"scale": scale, "by_token": by_token, "causal": causal}
    result = dispatch.call(ATTENTION, inputs, shape, q.dtype, parameters, work=work)
    return views.swapaxes(result, -3, -2) if by_token else result


def _batch_of(q: Array, k: Array, v: Array, grouped: bool) -> geometry.Shape:
    shapes = f"query {q.shape}, key {k.shape} and value {v.shape}"
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{_NAME}: {shapes} must be (..., L, E), (..., S, E) and (..., S, V)")
    if not grouped:
        heads = [x.shape[-3] if x.ndim > 2 else 1 for x in (q, k, v)]
        if any(1 < n < heads[0] for n in heads) and not any(n == 0 or heads[0] % n for n in heads):
            raise ValueError(
                f"{_NAME}: {shapes} have unequal heads on axis -3. For grouped-query attention, "
                "pass enable_gqa=True."
            )
        return geometry.broadcast_shapes(_NAME, *(x.shape[:-2] for x in (q, k, v)))
    if any(x.ndim < 3 or not x.shape[-3] or q.shape[-3] % x.shape[-3] for x in (q, k, v)):
        raise ValueError(
            f"{_NAME}: for enable_gqa, axis -3 of each of {shapes} must divide query's"
        )
    return (*geometry.broadcast_shapes(_NAME, *(x.shape[:-3] for x in (q, k, v))), q.shape[-3])


def _mask(given: Any, is_causal: bool, scores: geometry.Shape) -> Array | None:
    if given is None:
        return None
    if is_causal:
        raise ValueError(f"{_NAME}: takes attn_mask or is_causal, not both")
    mask = host.as_array(_NAME, given)
    dtypes.require_kind(f"{_NAME}'s attn_mask", mask.dtype, "bf")
    geometry.require_broadcast(f"{_NAME}'s attn_mask", mask.shape, scores)
    return mask
