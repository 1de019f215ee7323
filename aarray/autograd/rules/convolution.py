"""Convolution and pooling. Their transposes are operators too, whose rules lead back to them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.calculus import constant, define
from aarray.core import dtypes
from aarray.core.geometry import Shape
from aarray.core.operators import Op
from aarray.nn import convolution, pooling
from aarray.nn.convolution import CONV2D, INPUT_GRADIENT, WEIGHT_GRADIENT
from aarray.nn.sliding import Slides
from aarray.ops import creation
from aarray.ops.index import gathering
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


def _conv(op: Op, a: Array, b: Array, shape: Shape, window: Slides, groups: int) -> Array:
    dtype = dtypes.promote(op.name, (a.dtype, b.dtype))
    return convolution.launch(op, [a, b], shape, dtype, window, groups)


define(
    CONV2D,
    lambda g, b, shapes, window, groups: _conv(INPUT_GRADIENT, g, b, shapes[0], window, groups),
    lambda g, a, shapes, window, groups: _conv(WEIGHT_GRADIENT, g, a, shapes[1], window, groups),
    lambda g: reductions.sum(g, (0, 2, 3)),
)
define(
    INPUT_GRADIENT,
    lambda g, b, shapes, window, groups: _conv(CONV2D, g, b, shapes[0], window, groups),
    lambda g, a, shapes, window, groups: _conv(WEIGHT_GRADIENT, a, g, shapes[1], window, groups),
)
define(
    WEIGHT_GRADIENT,
    lambda g, b, shapes, window, groups: _conv(CONV2D, b, g, shapes[0], window, groups),
    lambda g, a, shapes, window, groups: _conv(INPUT_GRADIENT, a, g, shapes[1], window, groups),
)


def _max_pool(g: Array, x: Array, y: Array, window: Slides) -> Array:
    """The first of the elements that tie gets all of the gradient."""
    starts = creation.arange(0, x.size, math.prod(x.shape[-2:]), device=g.device)
    places = pooling.winners(x, y, window) + views.reshape(starts, (*x.shape[:-2], 1, 1))
    total = creation.zeros(x.size, g.dtype, device=g.device)
    return views.reshape(gathering.add_at(total, views.ravel(places), views.ravel(g)), x.shape)


def _define_averaging(op: Op, transpose: Op) -> None:
    define(
        op,
        lambda g, shapes, window, padded, divisor: pooling.launch(
            transpose, g, shapes[0][-2:], window=window, padded=padded, divisor=divisor
        ),
    )


def _define_adaptive(op: Op, transpose: Op) -> None:
    define(op, lambda g, shapes: pooling.launch(transpose, g, shapes[0][-2:]))


define(pooling.MAX_POOL2D, _max_pool)
constant(pooling.WINNERS)
_define_averaging(pooling.AVG_POOL2D, pooling.AVG_UNPOOL2D)
_define_averaging(pooling.AVG_UNPOOL2D, pooling.AVG_POOL2D)
_define_adaptive(pooling.ADAPTIVE_POOL2D, pooling.ADAPTIVE_UNPOOL2D)
_define_adaptive(pooling.ADAPTIVE_UNPOOL2D, pooling.ADAPTIVE_POOL2D)
