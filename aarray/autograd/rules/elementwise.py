"""Elementwise operators. A rule uses the result where it can: the next step may keep it anyway."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from aarray.autograd.calculus import constant, define, exempt
from aarray.core import dtypes
from aarray.ops.creation import asarray
from aarray.ops.elementwise import arithmetic as ar
from aarray.ops.elementwise import logic
from aarray.ops.elementwise import transcendental as tr
from aarray.ops.elementwise.copying import COPY
from aarray.ops.elementwise.logic import where

if TYPE_CHECKING:
    from aarray.array import Array


def _is_complex(x: Array) -> bool:
    return dtypes.kind(x.dtype) == "c"


def _nonzero(x: Array) -> Array:
    """`x`, fit to divide a numerator that is zero where it is."""
    return where(x == 0, 1, x)


def _like(operand: Any, g: Array) -> Any:
    """A scalar or an integer array would otherwise be computed on in the default float."""
    return asarray(operand, g.dtype, device=g.device)


constant(ar.CEIL, ar.FLOOR, ar.TRUNC, ar.ROUND, ar.ROUND_TO, ar.RINT, ar.FLOOR_DIVIDE)
exempt("it steps between neighbouring floats", ar.NEXTAFTER)

define(COPY, lambda g: g)
define(ar.POSITIVE, lambda g: g)
define(ar.NEGATIVE, lambda g: -g)
define(ar.ADD, lambda g: g, lambda g: g)
define(ar.SUBTRACT, lambda g: g, lambda g: -g)
define(ar.MULTIPLY, lambda g, b: g * b, lambda g, a: g * a)
define(ar.DIVIDE, lambda g, b: g / b, lambda g, b, y: -(g / b) * y)
define(ar.REMAINDER, lambda g: g, lambda g, a, b: -g * (a // b))
define(ar.FMOD, lambda g: g, lambda g, a, b, y: -g * ar.round((a - y) / b))
define(ar.SQUARE, lambda g, x: g * x * 2)
define(ar.SQRT, lambda g, y: g / (y * 2))
define(ar.CBRT, lambda g, y: g / (y * y * 3))
define(ar.RECIPROCAL, lambda g, y: -g * y * y)
define(ar.COPYSIGN, lambda g, a, y: g * ar.sign(a) * ar.sign(y))
define(ar.CONJ, lambda g: ar.conj(g))
define(ar.REAL, lambda g: g)
define(ar.IMAG, lambda g: g * -1j)
define(ar.ABS, lambda g, x: g * (ar.conj(ar.sign(x)) if _is_complex(x) else ar.sign(x)))


def _sign(g: Array, x: Array, y: Array) -> Array | None:
    if not _is_complex(x):
        return None
    return where(x == 0, 0, 1j * ar.imag(g * y) / _nonzero(x))


def _power_base(g: Array, a: Array, b: Any) -> Array:
    # A power of 0 is constant, even where the base is 0.
    if isinstance(b, int | float | complex):
        return g * b * a ** (b - 1 if b else 1)
    b = _like(b, g)
    return ar.multiply(g * b, a ** where((b == 0) & (a == 0), 1, b - 1))


define(ar.SIGN, _sign)
define(ar.POW, _power_base, lambda g, a, y: g * y * tr.log(_nonzero(_like(a, g))))


def _chosen(g: Array, own: Any, other: Any, y: Array) -> Array:
    """Operands that tie share the gradient."""
    own, other = _like(own, y), _like(other, y)
    return where(own == y, where(other == y, g * 0.5, g), 0)


for _op in (ar.MAXIMUM, ar.MINIMUM, ar.FMAX, ar.FMIN):
    define(_op, lambda g, a, b, y: _chosen(g, a, b, y), lambda g, a, b, y: _chosen(g, b, a, y))

# At a bound, the gradient goes to the value that is clipped.
define(ar.CLIP_BELOW, lambda g, a, b: where(a >= b, g, 0), lambda g, a, b: where(a < b, g, 0))
define(ar.CLIP_ABOVE, lambda g, a, b: where(a <= b, g, 0), lambda g, a, b: where(a > b, g, 0))
define(
    ar.CLIP,
    lambda g, a, b, c: where((a >= b) & (a <= c), g, 0),
    lambda g, a, b, c: where((a < b) & (b <= c), g, 0),
    lambda g, a, b, c: where((a > c) | (b > c), g, 0),
)
define(logic.WHERE, None, lambda g, a: where(a, g, 0), lambda g, a: where(a, 0, g))


def _by_parts(g: Array, x: Array, test: Any) -> Array:
    """`g` where `test` holds, for the real and imaginary parts apart."""
    if not _is_complex(x):
        return where(test(x), g, 0)
    return where(test(x.real), g.real, 0) + 1j * where(test(x.imag), g.imag, 0)


def _replacement(g: Array, x: Array, test: Any) -> Array:
    found = _by_parts(g, x, test)
    return found.real - found.imag if _is_complex(x) else found


define(
    logic.NAN_TO_NUM,
    lambda g, x: _by_parts(g, x, logic.isfinite),
    lambda g, x: _replacement(g, x, logic.isnan),
    lambda g, x: _replacement(g, x, lambda part: part == math.inf),
    lambda g, x: _replacement(g, x, lambda part: part == -math.inf),
)

define(tr.ERF, lambda g, x: g * tr.exp(-x * x) * (2 / math.sqrt(math.pi)))
define(tr.EXP, lambda g, y: g * y)
define(tr.EXP2, lambda g, y: g * y * math.log(2))
define(tr.EXPM1, lambda g, x: g * tr.exp(x))
define(tr.COMPLEX_EXPM1, lambda g, x: g * tr.exp(x))
define(tr.LOG, lambda g, x: g / x)
define(tr.LOG1P, lambda g, x: g / (x + 1))
define(tr.LOG2, lambda g, x: g / (x * math.log(2)))
define(tr.LOG10, lambda g, x: g / (x * math.log(10)))
define(tr.LOGADDEXP, lambda g, a, y: g * tr.exp(a - y), lambda g, b, y: g * tr.exp(b - y))
define(tr.DEG2RAD, lambda g: tr.deg2rad(g))
define(tr.RAD2DEG, lambda g: tr.rad2deg(g))
define(tr.SIN, lambda g, x: g * tr.cos(x))
define(tr.COS, lambda g, x: -g * tr.sin(x))
define(tr.TAN, lambda g, y: g * (1 + y * y))
define(tr.ASIN, lambda g, x: g / ar.sqrt(1 - x * x))
define(tr.ACOS, lambda g, x: -g / ar.sqrt(1 - x * x))
define(tr.ATAN, lambda g, x: g / (1 + x * x))
define(
    tr.ATAN2,
    lambda g, a, b: g * b / _nonzero(tr.hypot(a, b)) ** 2,
    lambda g, a, b: -g * a / _nonzero(tr.hypot(a, b)) ** 2,
)
define(tr.HYPOT, lambda g, a, y: g * (a / _nonzero(y)), lambda g, b, y: g * (b / _nonzero(y)))
define(tr.SINH, lambda g, x: g * tr.cosh(x))
define(tr.COSH, lambda g, x: g * tr.sinh(x))
define(tr.TANH, lambda g, y: g * (1 - y * y))
define(tr.COMPLEX_TANH, lambda g, y: g * (1 - y * y))
define(tr.ASINH, lambda g, y: g / tr.cosh(y))
define(tr.ACOSH, lambda g, y: g / tr.sinh(y))
define(tr.ATANH, lambda g, x: g / (1 - x * x))
