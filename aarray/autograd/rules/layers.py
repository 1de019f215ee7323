"""Activations, the fully connected layer, normalisation, softmax and cross-entropy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define, define_jointly
from aarray.core import dispatch
from aarray.nn import activations, dense, losses, normalisation, probabilities
from aarray.nn.activations import CUBIC_TERM, LINEAR_TERM, sigmoid
from aarray.ops import creation
from aarray.ops.composing import widened
from aarray.ops.elementwise import arithmetic, transcendental
from aarray.ops.elementwise.logic import where
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array

#: Beyond this the curves are flat even in float64, and the powers of x could overflow.
_FLAT = 40


def _where_positive(g: Array, y: Array) -> Array:
    return dispatch.elementwise(activations.WHERE_POSITIVE, (g, y))


def _silu(g: Array, x: Array) -> Array:
    step = sigmoid(widened(x))
    return g * step * (1 + x * (1 - step))


def _normal_density(x: Array) -> Array:
    return transcendental.exp(arithmetic.square(x.clip(-_FLAT, _FLAT)) * -0.5) / math.sqrt(math.tau)


def _gelu(g: Array, x: Array) -> Array:
    x = widened(x)
    return g * (dispatch.elementwise(activations.NORMAL_CDF, (x,)) + x * _normal_density(x))


def _tanh_gelu(g: Array, x: Array) -> Array:
    x = widened(x).clip(-_FLAT, _FLAT)
    cubic = CUBIC_TERM * x * x
    step = sigmoid(2 * x * (LINEAR_TERM + cubic))
    return g * step * (1 + 2 * x * (1 - step) * (LINEAR_TERM + 3 * cubic))


define(activations.RELU, _where_positive)
define(activations.WHERE_POSITIVE, lambda g, b: _where_positive(g, b))
define(activations.SIGMOID, lambda g, y: g * y * (1 - y))
define(activations.SILU, _silu)
define(activations.GELU, _gelu)
define(activations.TANH_GELU, _tanh_gelu)
define(activations.NORMAL_CDF, lambda g, x: g * _normal_density(x))


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else views.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _linear_input(g: Array, b: Array) -> Array:
    return g @ b if g.ndim <= 2 else dense.linear(g, b.T)


define(
    dense.LINEAR,
    _linear_input,
    lambda g, a: _rows(g).T @ _rows(a),
    lambda g: reductions.sum(_rows(g), 0),
)


def _batch_norm(
    g: Array, inputs: list[Array], wanted: list[bool], eps: float
) -> list[Array | None]:
    x, mean, variance, weight = map(widened, inputs[:4])
    g, axes = widened(g), (0, *range(2, x.ndim))
    column = (x.shape[1],) + (1,) * (x.ndim - 2)
    inverse = 1 / arithmetic.sqrt(variance + eps)
    scale = weight * inverse
    found: list[Array | None] = [g * views.reshape(scale, column) if wanted[0] else None]
    if not any(wanted[1:]):
        return found
    for_bias = reductions.sum(g, axes)
    for_weight = reductions.sum(g * (x - views.reshape(mean, column)), axes) * inverse
    return [*found, -for_bias * scale, for_weight * scale * inverse * -0.5, for_weight, for_bias]


def _layer_norm(
    g: Array, inputs: list[Array], wanted: list[bool], axes: int, eps: float, scales: bool
) -> list[Array | None]:
    def mean(values: Array) -> Array:
        return reductions.mean(values, tuple(range(g.ndim - axes, g.ndim)), keepdims=True)

    x, g = widened(inputs[0]), widened(g)
    centred = x - mean(x)
    inverse = 1 / arithmetic.sqrt(mean(arithmetic.square(centred)) + eps)
    unit, h = centred * inverse, g * inputs[1] if scales else g
    for_x = (h - mean(h) - unit * mean(h * unit)) * inverse if wanted[0] else None
    return [for_x, g * unit if wanted[1] else None, g] if scales else [for_x, g]


define_jointly(normalisation.BATCH_NORM, _batch_norm)
define_jointly(normalisation.LAYER_NORM, _layer_norm)


def _total(x: Array, axis: int) -> Array:
    return reductions.sum(x, axis, keepdims=True) if x.ndim else x


def _softmax(g: Array, y: Array, axis: int) -> Array:
    return y * (g - _total(widened(g) * y, axis))


def _log_softmax(g: Array, y: Array, axis: int) -> Array:
    return g - transcendental.exp(widened(y)) * _total(widened(g), axis)


define(probabilities.SOFTMAX, _softmax)
define(probabilities.LOG_SOFTMAX, _log_softmax)


def _errors(g: Array, a: Array, b: Array, ignored: int, reduction: str) -> Array:
    parameters = {"ignored": ignored, "reduction": reduction}
    return dispatch.call(losses.GRADIENT, (g, a, b), a.shape, a.dtype, parameters)


def _errors_for_head(g: Array, b: Array, c: Array, ignored: int, reduction: str) -> Array:
    one = creation.ones((), g.dtype, device=g.device)
    return reductions.sum(g * _errors(one, b, c, ignored, reduction), 1)


def _errors_for_scores(
    g: Array, a: Array, b: Array, c: Array, ignored: int, reduction: str
) -> Array:
    counts = c.astype("int64") != ignored
    head = a / reductions.sum(counts).clip(1) if reduction == "mean" else a
    return _softmax(g * where(counts, head, 0)[:, None], probabilities.softmax(b, 1), 1)


define(losses.CROSS_ENTROPY, _errors)
define(losses.GRADIENT, _errors_for_head, _errors_for_scores)
