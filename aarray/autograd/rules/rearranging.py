"""Operators that repeat, shift, pad or make elements."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray.autograd.calculus import define, exempt
from aarray.autograd.rules.indexing import added_along
from aarray.core.geometry import Shape
from aarray.ops import creation
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array


def _repeat(g: Array, b: Array, shapes: list[Shape], axis: int) -> Array:
    length = shapes[0][axis]
    sources = rearranging.repeat(creation.arange(length, device=g.device), b)
    return added_along(g, sources, axis, length)


def _roll(g: Array, shifts: Shape) -> Array:
    return rearranging.roll(g, [-shift for shift in shifts], tuple(range(g.ndim)))


def _pad(g: Array, shapes: list[Shape], widths: list[list[int]], mode: str) -> Array:
    for axis, (length, pair) in enumerate(zip(shapes[0], widths, strict=True)):
        if mode == "constant":
            g = views.along(g, axis, slice(pair[0], pair[0] + length))
        elif any(pair):
            sources = rearranging.pad(creation.arange(length, device=g.device), pair, mode)
            g = added_along(g, sources, axis, length)
    return g


define(rearranging.REPEAT, _repeat)
define(rearranging.ROLL, _roll)
define(rearranging.PAD, _pad)
define(rearranging.TRIL, lambda g, k: rearranging.tril(g, k))
define(rearranging.TRIU, lambda g, k: rearranging.triu(g, k))
exempt("it takes no floating array", creation.ARANGE, creation.LINSPACE)
exempt("it takes no floating array", creation.EYE, creation.ONE_HOT)
