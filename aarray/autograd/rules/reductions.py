"""Reductions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.core import dtypes
from aarray.core.geometry import Shape
from aarray.ops.elementwise import arithmetic
from aarray.ops.elementwise.logic import where
from aarray.ops.reduce import cumulative, reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


def _kept(reduced: Array, shape: Shape, axes: Shape) -> Array:
    """A result or its gradient, with the axes that were reduced."""
    return views.reshape(reduced, reductions.reduced_shape(shape, axes, keepdims=True))


def _count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


def _wide(g: Array) -> Array:
    """A count can be more than a 16-bit float holds."""
    return g.astype(dtypes.accumulator(g.dtype), copy=False)


def _mean(g: Array, shapes: list[Shape], axes: Shape) -> Array:
    return _kept(_wide(g), shapes[0], axes) / max(_count(shapes[0], axes), 1)


def _extreme(g: Array, x: Array, y: Array, axes: Shape) -> Array:
    """Elements that tie share the gradient."""
    y = _kept(y, x.shape, axes)
    is_chosen = (x == y) | (x != x)
    ties = reductions.sum(is_chosen, axes, keepdims=True)
    return where(is_chosen, _kept(_wide(g), x.shape, axes) / ties, 0)


def _prod(g: Array, x: Array, axes: Shape) -> Array:
    """The product of the other elements, with no division, so that zeros are no special case."""
    ends = range(-len(axes), 0)
    moved = views.moveaxis(_wide(x), axes, ends)
    rows = views.reshape(moved, (*moved.shape[: x.ndim - len(axes)], _count(x.shape, axes)))

    def before(values: Array) -> Array:
        return cumulative.cumulative_prod(values, axis=-1, include_initial=True)[..., :-1]

    others = before(rows) * views.flip(before(views.flip(rows, -1)), -1)
    return _kept(g, x.shape, axes) * views.moveaxis(others.reshape(moved.shape), ends, axes)


def _var(g: Array, x: Array, axes: Shape, correction: float) -> Array:
    x = _wide(x)
    deviation = x - reductions.mean(x, axes, keepdims=True)
    if dtypes.kind(x.dtype) == "c":
        deviation = arithmetic.conj(deviation)
    freedom = max(_count(x.shape, axes) - correction, 0)
    return _kept(_wide(g), x.shape, axes) * 2 / freedom * deviation


def _std(g: Array, x: Array, y: Array, axes: Shape, correction: float) -> Array:
    return _var(g / where(y == 0, 1, y * 2), x, axes, correction)


define(reductions.SUM, lambda g, shapes, axes: _kept(g, shapes[0], axes))
define(reductions.MEAN, _mean)
define(reductions.MAX, _extreme)
define(reductions.MIN, _extreme)
define(reductions.PROD, _prod)
define(reductions.VAR, _var)
define(reductions.STD, _std)
