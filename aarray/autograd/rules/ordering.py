"""Sorting, order statistics and distinct values."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.core.dtypes import FLOAT64, INT64
from aarray.core.geometry import Shape
from aarray.ops import composing, creation
from aarray.ops.elementwise import arithmetic
from aarray.ops.elementwise.logic import where
from aarray.ops.index import gathering
from aarray.ops.reduce import quantiles
from aarray.ops.search import sets, sorting
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array

#: Among `n` values, a quantile's rank grows at `n` plus this. Other methods move in steps.
_RANK_RATES = {
    "linear": -1,
    "interpolated_inverted_cdf": 0,
    "hazen": 0,
    "weibull": 1,
    "median_unbiased": 1 / 3,
    "normal_unbiased": 1 / 4,
}


def _sort(g: Array, x: Array, axis: int, descending: bool) -> Array:
    order = sorting.argsort(x, axis, descending=descending)
    return gathering.put_along_axis(creation.empty_like(g), order, g, axis)


def _partition(g: Array, x: Array, y: Array, axis: int) -> Array:
    """`argpartition` may arrange the elements otherwise, so they are matched by rank."""
    return _sort(gathering.take_along_axis(g, sorting.argsort(y, axis), axis), x, axis, False)


def _unique(g: Array | list[Array], x: Array, axis: int | None, equal_nan: bool) -> Array:
    """Equal elements share the gradient."""
    g = composing.widened(g[0] if isinstance(g, list) else g)
    _, groups, counts = sets.unique(x, False, True, True, axis, equal_nan=equal_nan)
    sizes = gathering.take(counts, groups)
    if axis is not None:
        sizes = views.reshape(sizes, (x.shape[axis], *[1] * (x.ndim - axis - 1)))
    return gathering.take(g, groups, axis) / sizes


class _Ranks:
    """Where quantiles lie in `x`, which is seen as one column for each element of a result."""

    def __init__(self, x: Array, levels: Array, axes: Shape, method: str, skips: bool) -> None:
        self.moved = views.moveaxis(x, axes, range(len(axes)))
        length = math.prod(self.moved.shape[: len(axes)])
        self.columns = views.reshape(self.moved, (length, x.size // length))
        ranks = creation.arange(length, dtype=FLOAT64, device=x.device.results)[:, None]
        levels = views.ravel(levels)
        if skips:  # NaNs sort last.
            self.count = (self.columns == self.columns).sum(0)
            ranks = where(ranks < arithmetic.maximum(self.count, 1), ranks, math.nan)
            self.exact = quantiles.nanquantile(ranks, levels, 0, method=method)
        else:
            self.count = creation.full((), length, INT64, device=ranks.device)
            self.exact = quantiles.quantile(ranks, levels, 0, method=method)
        last = arithmetic.maximum(self.count - 1, 0)
        self.upper = arithmetic.minimum(self.exact.astype(INT64) + 1, last)
        self.lower = arithmetic.maximum(self.upper - 1, 0)

    def by_level(self, g: Array) -> Array:
        g = views.reshape(composing.widened(g), (len(self.exact), self.columns.shape[1]))
        return where(self.count > 0, g, 0)


def _quantile(skips: bool, g: Array, a: Array, b: Array, axes: Shape, method: str) -> Array:
    ranks = _Ranks(a, b, axes, method, skips)
    g = ranks.by_level(g)
    share = g * composing.cast(ranks.exact - ranks.lower, g.dtype)
    by_rank = creation.zeros(ranks.columns.shape, g.dtype, device=g.device)
    columns = creation.arange(g.shape[1], device=g.device)
    gathering.add_at(by_rank, (ranks.lower, columns), g - share)
    gathering.add_at(by_rank, (ranks.upper, columns), share)
    found = views.reshape(_sort(by_rank, ranks.columns, 0, False), ranks.moved.shape)
    return views.moveaxis(found, range(len(axes)), axes)


def _levels(skips: bool, g: Array, a: Array, b: Array, axes: Shape, method: str) -> Array | None:
    if method not in _RANK_RATES:
        return None
    ranks = _Ranks(a, b, axes, method, skips)
    ordered = sorting.sort(composing.widened(ranks.columns), 0)
    lower, upper = (gathering.take_along_axis(ordered, at, 0) for at in (ranks.lower, ranks.upper))
    moves = ranks.count > 1
    if method != "linear":  # These stop at the extremes before the level reaches 0 or 1.
        moves = (ranks.exact > 0) & (ranks.exact < ranks.count - 1)
    rate = ranks.count.astype(FLOAT64) + _RANK_RATES[method]
    found = ranks.by_level(g) * where(moves, upper - lower, 0) * rate
    return views.reshape(found.sum(1), b.shape)


def _median(skips: bool, g: Array, x: Array, axes: Shape) -> Array:
    return _quantile(skips, g, x, creation.full((), 0.5, FLOAT64, device=g.device), axes, "linear")


define(sorting.SORT, _sort)
define(sorting.SORT_IN_PLACE, _sort)
define(sorting.PARTITION, _partition)
define(sets.UNIQUE, _unique)
define(quantiles.MEDIAN, partial(_median, False))
define(quantiles.NANMEDIAN, partial(_median, True))
define(quantiles.QUANTILE, partial(_quantile, False), partial(_levels, False))
define(quantiles.NANQUANTILE, partial(_quantile, True), partial(_levels, True))
