"""Attention by blocks of queries: two products and one kernel for each block."""

from __future__ import annotations

import math

import cupy

from aarray.backends.cuda.layers import cublas, normalisation, products
from aarray.core import dtypes
from aarray.core.devices import Buffer

#: The most scores that exist at once,
MAX_SCORES = 1 << 25
#: unless so many queries have more. With fewer, reading the keys would outweigh multiplying.
LEAST_QUERIES = 64


def attend(
    q: Buffer,
    k: Buffer,
    v: Buffer,
    mask: Buffer = None,
    *,
    out: Buffer,
    scale: float,
    by_token: bool,
    causal: bool,
) -> None:
    """The scores are at least float32. Beside 16-bit values, the weights are rounded to 16 bits."""
    out = out.swapaxes(-3, -2) if by_token else out
    (*batch, queries, _), keys = out.shape, k.shape[-2]
    if not keys:
        out.fill(0)
        return
    q = cupy.broadcast_to(q, (*batch, queries, q.shape[-1]))
    mask = None if mask is None else cupy.broadcast_to(mask, (*batch, queries, keys))
    wide, narrow = (
        dtypes.accumulator(out.dtype),
        cublas.operand_dtype(out.dtype, v.dtype, out.dtype),
    )
    step = max(MAX_SCORES // (math.prod(batch) * keys), LEAST_QUERIES)
    for start in range(0, queries, step):
        stop = min(start + step, queries)
        rows, seen = slice(start, stop), min(stop, keys) if causal else keys
        scores = cupy.empty((*batch, stop - start, seen), wide)
        _multiply_grouped(q[..., rows, :], k[..., :seen, :].mT, scores)
        weights = scores if narrow == wide else cupy.empty(scores.shape, narrow)
        normalisation.softmax(
            scores,
            out=weights,
            axis=scores.ndim - 1,
            masked=causal or mask is not None,
            scale=scale,
            mask=None if mask is None else mask[..., rows, :],
            first_query=start if causal else None,
        )
        _multiply_grouped(weights, v[..., :seen, :], out[..., rows, :])
        del scores, weights  # The next block gets the same memory.


def _multiply_grouped(a: Buffer, b: Buffer, out: Buffer) -> None:
    """Each head of `b` may serve several of `a`'s, whose rows then make one product."""
    if b.ndim == 2 or b.shape[-3] == a.shape[-3]:
        products.multiply(a, b, out)
        return
    shape = *a.shape[:-3], b.shape[-3], a.shape[-3] // b.shape[-3] * a.shape[-2]
    result = out if out.flags.c_contiguous else cupy.empty(out.shape, out.dtype)
    products.multiply(a.reshape(*shape, a.shape[-1]), b, result.reshape(*shape, out.shape[-1]))
    if result is not out:
        cupy.copyto(out, result)
