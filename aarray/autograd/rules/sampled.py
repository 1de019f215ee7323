"""Histograms, interpolation and convolution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.autograd.calculus import define, define_jointly
from aarray.autograd.rules.indexing import added_along
from aarray.core.dtypes import FLOAT64
from aarray.ops import composing, creation, signals
from aarray.ops.elementwise import arithmetic
from aarray.ops.elementwise.logic import where
from aarray.ops.index import gathering
from aarray.ops.index.gathering import take
from aarray.ops.search.searching import searchsorted
from aarray.ops.search.sorting import argsort
from aarray.ops.shape import joining, rearranging

if TYPE_CHECKING:
    from aarray.array import Array


def _histogram(
    g: list[Array],
    inputs: list[Array],
    wanted: list[bool],
    bins: int | None,
    limits: Any,
    weighted: bool,
) -> list[Array | None]:
    """Counts change with the values and the edges only in steps."""
    x = inputs[0]
    found: list[Array | None] = [None] * len(inputs)
    if bins is None:
        found[-1] = g[1]
    elif limits is None and wanted[0] and x.size:
        nearness = creation.linspace(0, 1, bins + 1, dtype=FLOAT64, device=g[1].device)
        is_least, is_greatest = x == x.min(), x == x.max()
        found[0] = is_least * ((g[1] * (1 - nearness)).sum() / is_least.sum())
        found[0] = found[0] + is_greatest * ((g[1] * nearness).sum() / is_greatest.sum())
    if weighted and wanted[1]:
        # The edges that were returned may have been rounded.
        x = composing.widened(x)
        edges = inputs[-1] if bins is None else signals.histogram(x, bins, limits)[1]
        places = where(x == edges[-1], edges.size - 1, searchsorted(edges, x, "right"))
        found[1] = take(rearranging.pad(g[0], 1), places)
    return found


def _interp(
    g: Array, inputs: list[Array], left: Any, right: Any, period: float | None
) -> list[Array]:
    x, knots = (composing.cast(each, FLOAT64) for each in inputs[:2])
    values, count = composing.widened(inputs[2]), knots.size
    sources = creation.arange(count, device=g.device)
    if period is not None:
        period = abs(period)
        x, knots = x % period, knots % period
        sources = rearranging.pad(argsort(knots), 1, "wrap")
        knots, values = knots[sources], values[sources]
        knots = joining.concat([knots[:1] - period, knots[1:-1], knots[-1:] + period])
    is_below, is_above = x < knots[0], x > knots[-1]
    if left is not None:
        g = where(is_below, 0, g)
    if right is not None:
        g = where(is_above, 0, g)

    upper = arithmetic.minimum(searchsorted(knots[1:], x, "right") + 1, knots.size - 1)
    lower = arithmetic.maximum(upper - 1, 0)
    start = take(knots, lower)
    width = take(knots, upper) - start
    is_level = is_below | is_above | (width == 0)
    width = where(is_level, 1, width)
    fraction = where(is_level, ~is_below, (where(is_level, start, x) - start) / width)
    along = arithmetic.real(g * where(is_level, 0, take(values, upper) - take(values, lower)))
    along = along / width

    def shared(whole: Array) -> Array:
        total = added_along(whole * (1 - fraction), take(sources, lower), 0, count)
        return gathering.add_at(total, take(sources, upper), whole * fraction)

    return [along, -shared(along), shared(g)]


def _convolved(g: Array, other: Array, length: int, mode: str) -> Array:
    """The gradient of the operand that has `length`."""
    short, full = min(length, other.size), length + other.size - 1
    if mode == "valid":
        return signals.convolve(g, other[::-1], "full" if length > short else "valid")
    if mode == "same":
        start = (short - 1) // 2
        g = rearranging.pad(g, (start, full - start - g.size))
    return signals.convolve(g, other[::-1], "valid")


define_jointly(signals.HISTOGRAM, _histogram)
define_jointly(signals.INTERP, _interp)
define(
    signals.CONVOLVE,
    lambda g, b, shapes, mode: _convolved(g, b, shapes[0][0], mode),
    lambda g, a, shapes, mode: _convolved(g, a, shapes[1][0], mode),
)
