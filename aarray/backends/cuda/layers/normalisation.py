"""Softmax and the norms, as one launch each."""

from __future__ import annotations

import math

import cupy

from aarray.backends.cuda.layers.templates import Kernel, merged, packed, steps
from aarray.core.devices import Buffer
from aarray.core.dtypes import BOOL

#: Along any axis but the last, threads that take a whole lane each read neighbouring elements.
_LONG_LANE = 256

_SOFTMAX = Kernel(
    "softmax",
    """
    const Index first = item / inner * inner * width + item % inner;
    const auto marks = mask + item / count2 / count1 * step0
                            + item / count2 % count1 * step1 + item % count2 * step2;
    const Index last_seen = causal ? first_query + item % queries : width;
    const auto score = [&](Index i) -> Real {
      const Real mark = has_mask ? real(marks[i * mask_step]) : 0;
      if (i > last_seen || (hides && !mark)) return -INF;
      return real(x[first + i * inner]) * scale + (hides ? 0 : mark);
    };
    Real peak = -INF, total = 0;
    EACH(i, width) peak = greater(peak, score(i));
    peak = max_of(peak);
    if (masked && peak == -INF) peak = 0;
    EACH(i, width) total += exp(score(i) - peak);
    total = greater(sum_of(total), Real(1));
    EACH(i, width) {
      const Real shifted = score(i) - peak;
      out[first + i * inner] = logarithm ? shifted - log(total) : exp(shifted) / total;
    }""",
)
_NORM = Kernel(
    "norm",
    """
    const auto row = x + item * width;
    Real mean = 0, squares = 0;
    if (centres) {
      EACH(i, width) mean += real(row[i]);
      mean = sum_of(mean) / width;
    }
    EACH(i, width) squares += (real(row[i]) - mean) * (real(row[i]) - mean);
    const Real inverse = 1 / sqrt(sum_of(squares) / width + eps);
    EACH(i, width) {
      const Real scaled = (real(row[i]) - mean) * inverse * (has_weight ? real(weight[i]) : 1);
      out[item * width + i] = has_bias ? scaled + real(bias[i]) : scaled;
    }""",
)
_BATCH_NORM = Kernel(
    "batch_norm",
    """
    const Index at = item / plane % channels;
    const Real scale = real(weight[at]) / sqrt(real(variance[at]) + eps);
    out[item] = real(x[item]) * scale + (real(bias[at]) - real(mean[at]) * scale);""",
)


def softmax(
    x: Buffer,
    *,
    out: Buffer,
    axis: int,
    masked: bool = False,
    logarithm: bool = False,
    scale: float = 1.0,
    mask: Buffer = None,
    first_query: int | None = None,
) -> None:
    """`out` may be `x`. The last three are for attention's scores, along their last axis.

    With a `first_query`, row `i` of each matrix sees no column after `first_query + i`.
    """
    width, inner = (x.shape or (1,))[axis], math.prod(x.shape[axis + 1 :])
    runs: list[tuple[int, int]] = []
    if mask is not None:
        mask = cupy.broadcast_to(mask, x.shape)
        mask = mask if len(merged(mask, axis)) <= 3 else mask.copy()
        runs = merged(mask, axis)
    (_, step0), (count1, step1), (count2, step2) = [(1, 0)] * (3 - len(runs)) + runs
    _SOFTMAX(
        x.size // width,
        width if inner == 1 or width > _LONG_LANE else 1,
        x=packed(x),
        out=out,
        width=width,
        inner=inner,
        scale=scale,
        masked=masked,
        logarithm=logarithm,
        causal=first_query is not None,
        first_query=first_query or 0,
        queries=1 if first_query is None else x.shape[-2],
        mask=mask,
        hides=mask is not None and mask.dtype == BOOL,
        mask_step=0 if mask is None else steps(mask)[-1],
        step0=step0,
        count1=count1,
        step1=step1,
        count2=count2,
        step2=step2,
    )


def layer_norm(
    x: Buffer, *affine: Buffer, out: Buffer, axes: int, eps: float, scales: bool
) -> None:
    weight, bias, *_ = [None] * (not scales) + [*affine, None, None]
    _normalise(x, weight, bias, out, axes, eps, centres=True)


def rms_norm(x: Buffer, weight: Buffer = None, *, out: Buffer, axes: int, eps: float) -> None:
    _normalise(x, weight, None, out, axes, eps, centres=False)


def _normalise(
    x: Buffer, weight: Buffer, bias: Buffer, out: Buffer, axes: int, eps: float, centres: bool
) -> None:
    width = math.prod(out.shape[-axes:])
    arrays = {"x": packed(x), "weight": packed(weight), "bias": packed(bias), "out": out}
    _NORM(out.size // width, width, **arrays, width=width, eps=eps, centres=centres)


def batch_norm(*inputs: Buffer, out: Buffer, eps: float) -> None:
    names = "x", "mean", "variance", "weight", "bias"
    arrays = dict(zip(names, map(packed, inputs), strict=True))
    channels, plane = out.shape[1], math.prod(out.shape[2:])
    _BATCH_NORM(out.size, **arrays, out=out, channels=channels, plane=plane, eps=eps)
