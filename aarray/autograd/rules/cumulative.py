"""Running sums and products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.ops import composing
from aarray.ops.elementwise import copying
from aarray.ops.reduce import cumulative
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array


def _sum(g: Array, axis: int, include_initial: bool) -> Array:
    g = views.along(g, axis, slice(int(include_initial), None))
    return views.flip(cumulative.cumulative_sum(views.flip(g, axis), axis=axis), axis)


def _prod(g: Array, x: Array, axis: int, include_initial: bool) -> Array:
    """With no division, so that zeros are no special case."""
    g = views.swapaxes(composing.widened(g), axis, 0)[int(include_initial) :]
    x = views.swapaxes(composing.cast(x, g.dtype), axis, 0)
    before = cumulative.cumulative_prod(x, axis=0, include_initial=True)[:-1]
    after = _recurrence(g[::-1], rearranging.roll(x[::-1], 1, 0))[::-1]
    return views.swapaxes(before * after, axis, 0)


def _recurrence(terms: Array, factors: Array) -> Array:
    """`r[i] = terms[i] + factors[i] * r[i - 1]`. The odd places form one of half the length."""
    if len(terms) < 2:
        return terms
    odd = _recurrence(terms[1::2] + factors[1::2] * terms[:-1:2], factors[1::2] * factors[:-1:2])
    found = copying.copy(terms)
    found[1::2] = odd
    found[2::2] = terms[2::2] + factors[2::2] * odd[: (len(terms) - 1) // 2]
    return found


define(cumulative.CUMULATIVE_SUM, _sum)
define(cumulative.CUMULATIVE_PROD, _prod)
