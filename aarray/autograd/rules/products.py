"""Matrix products, and operators with any number of inputs."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define, define_jointly
from aarray.core.geometry import Shape
from aarray.ops.linalg import products
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array


def _as_matrices(g: Array, shapes: list[Shape]) -> Array:
    """The gradient, with the axes that a vector operand removed."""
    g = views.expand_dims(g, -1) if len(shapes[1]) == 1 else g
    return views.expand_dims(g, -2) if len(shapes[0]) == 1 else g


def _product(left: Array, right: Array, transposed: bool) -> Array:
    """`left @ right`, laid out like the operand that it is the gradient of."""
    if transposed and left.stype == right.stype == "default":
        return (right.mT @ left.mT).mT
    return left @ right


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else views.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _left(g: Array, b: Array, shapes: list[Shape], transposed: list[bool]) -> Array:
    return _product(_as_matrices(g, shapes), b[None] if b.ndim == 1 else b.mT, transposed[0])


def _right(g: Array, a: Array, shapes: list[Shape], transposed: list[bool]) -> Array:
    if (a.ndim, len(shapes[1])) == (2, 1):
        return a.mT @ g
    g, a = _as_matrices(g, shapes), a[None] if a.ndim == 1 else a
    if len(shapes[1]) <= 2:  # One product for the whole batch, in place of a sum of many.
        g, a = _rows(g), _rows(a)
    found = _product(a.mT, g, transposed[1])
    return views.reshape(found, shapes[1]) if len(shapes[1]) == 1 else found


def _concat(g: Array, shapes: list[Shape], axis: int) -> list[Array]:
    ends = accumulate((shape[axis] for shape in shapes), initial=0)
    return [views.along(g, axis, slice(*pair)) for pair in pairwise(ends)]


define(products.MATMUL, _left, _right)
define_jointly(products.ADD_N, lambda g, wanted: [g] * len(wanted))
define_jointly(joining.CONCAT, _concat)
