"""The gradients of order statistics. Each first takes whether the operator skips NaNs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import aarray as aa
from aarray.core.dtypes import FLOAT64, INT64
from aarray.core.geometry import Shape
from aarray.ops import composing

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.ops.reduce.quantiles import Method


#: Among `n` values, a quantile's rank grows at `n` plus this. Other methods move in steps.
_RANK_RATES = {
    "linear": -1,
    "interpolated_inverted_cdf": 0,
    "hazen": 0,
    "weibull": 1,
    "median_unbiased": 1 / 3,
    "normal_unbiased": 1 / 4,
}


class _Ranks:
    """Where quantiles lie in `x`, which is seen as one column for each element of a result."""

    def __init__(self, x: Array, levels: Array, axes: Shape, method: Method, skips: bool) -> None:
        self.moved = aa.moveaxis(x, axes, range(len(axes)))
        length = math.prod(self.moved.shape[: len(axes)])
        self.columns = aa.reshape(self.moved, (length, x.size // length))
        ranks = aa.arange(length, dtype=FLOAT64, device=x.device.results)[:, None]
        levels = aa.ravel(levels)
        if skips:  # NaNs sort last.
            self.count = (self.columns == self.columns).sum(0)
            ranks = aa.where(ranks < aa.maximum(self.count, 1), ranks, math.nan)
            self.exact = aa.nanquantile(ranks, levels, 0, method=method)
        else:
            self.count = aa.full((), length, INT64, device=ranks.device)
            self.exact = aa.quantile(ranks, levels, 0, method=method)
        last = aa.maximum(self.count - 1, 0)
        self.upper = aa.minimum(self.exact.astype(INT64) + 1, last)
        self.lower = aa.maximum(self.upper - 1, 0)

    def by_level(self, g: Array) -> Array:
        g = aa.reshape(composing.widened(g), (len(self.exact), self.columns.shape[1]))
        return aa.where(self.count > 0, g, 0)


def for_values(skips: bool, g: Array, a: Array, b: Array, axes: Shape, method: Method) -> Array:
    ranks = _Ranks(a, b, axes, method, skips)
    g = ranks.by_level(g)
    share = g * composing.cast(ranks.exact - ranks.lower, g.dtype)
    by_rank = aa.zeros(ranks.columns.shape, g.dtype, device=g.device)
    columns = aa.arange(g.shape[1], device=g.device)
    aa.add_at(by_rank, (ranks.lower, columns), g - share)
    aa.add_at(by_rank, (ranks.upper, columns), share)
    found = aa.put_along_axis(aa.empty_like(by_rank), aa.argsort(ranks.columns, 0), by_rank, 0)
    return aa.moveaxis(found.reshape(ranks.moved.shape), range(len(axes)), axes)


def for_levels(
    skips: bool, g: Array, a: Array, b: Array, axes: Shape, method: Method
) -> Array | None:
    if method not in _RANK_RATES:
        return None
    ranks = _Ranks(a, b, axes, method, skips)
    ordered = aa.sort(composing.widened(ranks.columns), 0)
    lower, upper = (aa.take_along_axis(ordered, at, 0) for at in (ranks.lower, ranks.upper))
    moves = ranks.count > 1
    if method != "linear":  # These stop at the extremes before the level reaches 0 or 1.
        moves = (ranks.exact > 0) & (ranks.exact < ranks.count - 1)
    rate = ranks.count.astype(FLOAT64) + _RANK_RATES[method]
    found = ranks.by_level(g) * aa.where(moves, upper - lower, 0) * rate
    return aa.reshape(found.sum(1), b.shape)


def for_median(skips: bool, g: Array, x: Array, axes: Shape) -> Array:
    return for_values(skips, g, x, aa.full((), 0.5, FLOAT64, device=g.device), axes, "linear")
