"""Activations, which are elementwise operators or made of them so that they fuse, and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import aarray as aa
from aarray import random
from aarray.core import dispatch, dtypes
from aarray.core.deferring import deferrable
from aarray.core.devices import Buffer
from aarray.core.dtypes import FLOAT32, OperandType
from aarray.core.expressions import Code
from aarray.core.gradients import B, Rule, X, Y
from aarray.core.handle import is_array
from aarray.core.operators import Elementwise, Primitive
from aarray.nn.kernels import as_real, floats
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic, typing_rules

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

#: The tanh form of gelu is x (1 + tanh(x (LINEAR_TERM + CUBIC_TERM x²))) / 2.
LINEAR_TERM = math.sqrt(2 / math.pi)
CUBIC_TERM = 0.044715 * LINEAR_TERM
#: Beyond this the curves are flat even in float64, and the powers of x could overflow.
_FLAT = 40


def _rounded_once(name: str, operands: Sequence[OperandType]) -> typing_rules.Types:
    dtype = dtypes.promote(name, operands)
    dtypes.require_kind(name, dtype, "f")
    return [dtypes.accumulator(dtype)], dtype


def _like_first(name: str, operands: Sequence[OperandType]) -> typing_rules.Types:
    dtype = dtypes.promote(name, operands[:1])
    dtypes.require_kind(name, dtype, typing_rules.REALS)
    return [dtype, dtype], dtype


def _where_positive(xp: Any, g: Buffer, y: Buffer) -> Buffer:
    # On the bits, so that nothing branches and an infinity still gives 0.
    return (g.view(f"u{g.itemsize}") * (y > 0)).view(g.dtype)


@np.errstate(over="ignore")  # Here and below, an infinity on the way gives the right limit.
def _over_logistic(xp: Any, numerator: Any, x: Buffer) -> Buffer:
    y = xp.negative(x, out=xp.empty_like(x))
    xp.exp(y, out=y)
    y += 1
    return xp.divide(numerator, y, out=y)


def _step(xp: Any, x: Buffer, slope: Buffer) -> Buffer:
    """(1 + tanh(x slope)) / 2, written over `slope`."""
    slope *= x
    xp.tanh(slope, out=slope)
    slope *= 0.5
    slope += 0.5
    return slope


@np.errstate(over="ignore")
def _normal_cdf(xp: Any, x: Buffer) -> Buffer:
    if x.dtype != FLOAT32:
        from scipy.special import ndtr

        return ndtr(x)
    # A continued fraction in x², fitted to minimise the greatest error of gelu: 1.5e-6.
    square = xp.square(x)
    slope = xp.add(square, 7.031222141, out=xp.empty_like(x))
    xp.divide(5.23248252, slope, out=slope)
    slope += square
    slope += 57.33036603
    xp.divide(-136.7671081, slope, out=slope)
    slope += 3.152928023
    return _step(xp, x, slope)


def _gelu(xp: Any, x: Buffer) -> Buffer:
    y = _normal_cdf(xp, x)
    y *= x
    return y


@np.errstate(over="ignore")
def _tanh_gelu(xp: Any, x: Buffer) -> Buffer:
    slope = xp.square(x, out=xp.empty_like(x))
    slope *= CUBIC_TERM
    slope += LINEAR_TERM
    return xp.multiply(_step(xp, x, slope), x, out=slope)


def _relu_grad(g: Array, y: Array) -> Array:
    return dispatch.elementwise(WHERE_POSITIVE, (g, y))


def _silu_grad(g: Array, x: Array) -> Array:
    step = sigmoid(composing.widened(x))
    return g * step * (1 + x * (1 - step))


def _normal_density(x: Array) -> Array:
    return aa.exp(arithmetic.square(x.clip(-_FLAT, _FLAT)) * -0.5) / math.sqrt(math.tau)


def _gelu_grad(g: Array, x: Array) -> Array:
    x = composing.widened(x)
    return g * (dispatch.elementwise(NORMAL_CDF, (x,)) + x * _normal_density(x))


def _tanh_gelu_grad(g: Array, x: Array) -> Array:
    x = composing.widened(x).clip(-_FLAT, _FLAT)
    cubic = CUBIC_TERM * x * x
    step = sigmoid(2 * x * (LINEAR_TERM + cubic))
    return g * step * (1 + 2 * x * (1 - step) * (LINEAR_TERM + 3 * cubic))


SIGMOID = Elementwise(
    "sigmoid",
    lambda xp, x: _over_logistic(xp, 1, x),
    _rounded_once,
    cost=12,
    grad=Rule(lambda g, y: g * y * (1 - y), Y),
    code=Code("1 / (1 + exp(-{0}))", {"s": "sigmoid({0})"}),
)
SILU = Elementwise(
    "silu",
    lambda xp, x: _over_logistic(xp, x, x),
    _rounded_once,
    cost=12,
    primitive=Primitive.SILU,
    grad=Rule(_silu_grad, X),
    code=Code("{0} / (1 + exp(-{0}))", {"s": "silu({0})"}),
)
GELU = Elementwise(
    "gelu",
    _gelu,
    _rounded_once,
    cost=24,
    primitive=Primitive.GELU,
    grad=Rule(_gelu_grad, X),
    code=Code("{0} * normal_cdf({0})", {"s": "gelu({0})"}),
)
TANH_GELU = Elementwise(
    "tanh gelu",
    _tanh_gelu,
    _rounded_once,
    cost=16,
    primitive=Primitive.TANH_GELU,
    grad=Rule(_tanh_gelu_grad, X),
    code=Code("{0} * tanh_cdf({0})", {"s": "gelu_tanh({0})"}),
)
NORMAL_CDF = Elementwise(
    "gelu's gradient",
    _normal_cdf,
    _rounded_once,
    cost=24,
    grad=Rule(lambda g, x: g * _normal_density(x), X),
    code=Code("normal_cdf({0})", {"s": "normal_cdf({0})"}),
)
WHERE_POSITIVE = Elementwise(
    "relu's gradient",
    _where_positive,
    typing_rules.promoted("f"),
    cost=4,
    grad=Rule(_relu_grad, B),
    code=Code("{1} > 0 ? {0} : 0", "select({1} > 0, {0}, 0)"),
)
#: Its operands are x and 0.
RELU = Elementwise(
    "relu",
    "maximum",
    _like_first,
    primitive=Primitive.RELU,
    grad=Rule(_relu_grad, Y),
    code=arithmetic.MAXIMUM.code,
)


def _target(name: str, x: Any, inplace: bool) -> Array | None:
    if inplace and not is_array(x):
        raise TypeError(f"{name}: inplace=True needs an Array, not {type(x).__name__}")
    return x if inplace else None


@deferrable
def relu(input: ArrayLike, inplace: bool = False) -> Array:
    """The rectifier, ``maximum(input, 0)``. Its gradient at 0 is 0.

    Like the other activations, it fuses with the elementwise work around it.

    Parameters
    ----------
    input
        Real floats or integers.
    inplace
        Write the result over `input`, which must be an `Array`.

    Examples
    --------
    >>> await aa.nn.relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return dispatch.elementwise(RELU, (input, 0), _target("relu", input, inplace))


@deferrable
def sigmoid(input: ArrayLike) -> Array:
    """The logistic function, ``1 / (1 + exp(-input))``.

    Parameters
    ----------
    input
        Real floats.
    """
    return dispatch.elementwise(SIGMOID, (input,))


@deferrable
def silu(input: ArrayLike, inplace: bool = False) -> Array:
    """The sigmoid linear unit, ``input * sigmoid(input)``, which is also called swish.

    Parameters
    ----------
    input
        Real floats.
    inplace
        Write the result over `input`, which must be an `Array`.
    """
    return dispatch.elementwise(SILU, (input,), _target("silu", input, inplace))


@deferrable
def gelu(input: ArrayLike, approximate: Literal["none", "tanh"] = "none") -> Array:
    """The Gaussian error linear unit: `input` times the standard normal distribution function.

    Parameters
    ----------
    input
        Real floats.
    approximate
        "none" is within 2.5e-6 of the exact value in float32. "tanh" is the approximation that
        some models, such as GPT-2, were trained with.

    Raises
    ------
    ValueError
        If `approximate` is neither.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return dispatch.elementwise(GELU if approximate == "none" else TANH_GELU, (input,))


def halves(x: Array) -> tuple[Array, Array]:
    """The parts of `x` above and below zero. At zero and NaN the gradient goes to the second."""
    return relu(x), aa.where(x > 0, 0, x)


def _rectified(name: str, input: Any, below: Callable[[Array], Array], inplace: bool) -> Array:
    (x,), dtype = floats(name, input)
    out = _target(name, input, inplace)
    high, low = halves(composing.widened(x.copy() if inplace else x))  # The tape keeps its input.
    return composing.delivered(name, high + below(low), dtype, out)


@deferrable
def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """`input` above zero, and elsewhere ``negative_slope * input``.

    Parameters
    ----------
    input
        Real floats.
    negative_slope
        The slope at zero and below.
    inplace
        Write the result over `input`, which must be an `Array`.
    """
    slope = as_real("leaky_relu", "negative_slope", negative_slope)
    return _rectified("leaky_relu", input, lambda low: low * slope, inplace)


@deferrable
def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Array:
    """`input` above zero, and elsewhere ``alpha * (exp(input) - 1)``.

    Parameters
    ----------
    input
        Real floats.
    alpha
        Far below zero, the result tends to ``-alpha``.
    inplace
        Write the result over `input`, which must be an `Array`.
    """
    scale = as_real("elu", "alpha", alpha)
    return _rectified("elu", input, lambda low: aa.expm1(low) * scale, inplace)


@deferrable
def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """``log(1 + exp(beta * input)) / beta``, a smooth `relu`.

    Parameters
    ----------
    input
        Real floats.
    beta
        The greater it is, the sharper the bend.
    threshold
        Where ``beta * input`` is above it, the result is `input`.

    Raises
    ------
    ValueError
        If `beta` is 0.
    """
    (x,), dtype = floats("softplus", input)
    beta, threshold = as_real("softplus", "beta", beta), as_real("softplus", "threshold", threshold)
    if not beta:
        raise ValueError("softplus: beta must not be 0")
    x = composing.widened(x)
    high, low = halves(scaled := x * beta)
    smooth = (high + aa.log1p(aa.exp(low - high))) / beta
    return composing.cast(aa.where(scaled > threshold, x, smooth), dtype)


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Array:
    """Zero each element with probability `p`, and divide the rest by ``1 - p``.

    It draws from the generator that `random.seed` seeds.

    Parameters
    ----------
    input
        Real floats.
    p
        The probability, from 0 to 1.
    training
        If false, nothing is dropped.
    inplace
        Write the result over `input`, which must be an `Array`.

    Returns
    -------
    Array
        If nothing is to be dropped, this is `input` itself and not a copy.

    Raises
    ------
    ValueError
        If `p` is out of range.
    """
    (x,), _ = floats("dropout", input)
    p, out = as_real("dropout", "p", p, 0, 1), _target("dropout", input, inplace)
    if not training or not p:
        return x
    if inplace:
        x._require_writable("dropout")  # Before a draw is used up.
    kept = random.random(x.shape, FLOAT32, device=x.device.results) >= p
    return arithmetic.multiply(x * kept, 1 / (1 - p) if p < 1 else 0, out)
