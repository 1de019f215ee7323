"""Elementwise arithmetic."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.dispatch import elementwise
from aarray.core.dtypes import OperandType
from aarray.core.expressions import Code
from aarray.core.gradients import CONSTANT, A, B, C, Need, Rule, X, Y
from aarray.core.handle import is_array
from aarray.core.operators import Elementwise, Primitive, Typing
from aarray.interop import lost_writes, ufuncs
from aarray.ops.elementwise.typing_rules import (
    ALL,
    BITS,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REALS,
    Types,
    floating,
    promoted,
)

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Req

__all__ = [
    "abs",
    "add",
    "cbrt",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "divide",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "imag",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "remainder",
    "rint",
    "round",
    "rsqrt",
    "sign",
    "sqrt",
    "square",
    "subtract",
    "trunc",
]


def as_divisor(x: Array) -> Array:
    """`x`, fit to divide a numerator that is zero where it is."""
    return aa.where(x == 0, 1, x)


def _like(operand: Any, g: Array) -> Any:
    """A scalar or an integer array would otherwise be computed on in the default float."""
    return aa.asarray(operand, g.dtype, device=g.device)


def _abs_grad(g: Array, x: Array) -> Array:
    return g * (conj(sign(x)) if x.dtype.kind == "c" else sign(x))


def _copysign_grad(g: Array, a: Array, y: Array) -> Array:
    return g * sign(a) * sign(y)


def _conj_grad(g: Array) -> Array:
    return conj(g)


def _exponent_grad(g: Array, a: Any, y: Array) -> Array:
    return g * y * aa.log(as_divisor(_like(a, g)))


def _sign_grad(g: Array, x: Array, y: Array) -> Array | None:
    if x.dtype.kind != "c":
        return None
    return aa.where(x == 0, 0, 1j * imag(g * y) / as_divisor(x))


def _base_grad(g: Array, a: Array, b: Any) -> Array:
    # A power of 0 is constant, even where the base is 0.
    if isinstance(b, int | float | complex):
        return g * b * a ** (b - 1 if b else 1)
    b = _like(b, g)
    return multiply(g * b, a ** aa.where((b == 0) & (a == 0), 1, b - 1))


def _chosen(g: Array, own: Any, other: Any, y: Array) -> Array:
    """Operands that tie share the gradient."""
    own, other = _like(own, y), _like(other, y)
    return aa.where(own == y, aa.where(other == y, g * 0.5, g), 0)


def _wrapping(symbol: str) -> Code:
    """Compilers assume that signed arithmetic never overflows. Unsigned arithmetic wraps."""
    plain, unsigned = f"{{0}} {symbol} {{1}}", f"np.uint64({{0}}) {symbol} np.uint64({{1}})"
    cuda = {"biu": f"{{U}}({{0}}) {symbol} {{U}}({{1}})", "f": plain}
    return Code(cuda, {"iu": unsigned, "bf": plain})


def _both(expression: str) -> Code:
    return Code(expression, expression)


def _rounding(name: str, typing: Typing) -> Elementwise:
    code = Code({"biu": "{0}", "f": f"{name}({{0}})"}, {"biu": "{0}", "f": f"np.{name}({{0}})"})
    return Elementwise(name, name, typing, CONSTANT, code)


def _extreme(name: str, code: Code, cost: float = 1) -> Elementwise:
    grad = Rule(_chosen, A, B, Y), Rule(_chosen, B, A, Y)
    return Elementwise(name, name, promoted(ORDERED), grad, code, cost)


_UNCHANGED, _NEGATED = Rule(lambda g: g), Rule(lambda g: -g)


ADD: Elementwise = Elementwise(
    "add", "add", promoted(ALL), (_UNCHANGED, _UNCHANGED), _wrapping("+"), primitive=Primitive.ADD
)
SUBTRACT: Elementwise = Elementwise(
    "subtract", "subtract", promoted(NUMBERS), (_UNCHANGED, _NEGATED), _wrapping("-")
)
MULTIPLY: Elementwise = Elementwise(
    "multiply",
    "multiply",
    promoted(ALL),
    (Rule(lambda g, b: g * b, B), Rule(lambda g, a: g * a, A)),
    _wrapping("*"),
)
DIVIDE: Elementwise = Elementwise(
    "divide",
    "divide",
    floating(ALL),
    (Rule(lambda g, b: g / b, B), Rule(lambda g, b, y: -(g / b) * y, B, Y)),
    _both("{0} / {1}"),
    cost=2,
)
FLOOR_DIVIDE: Elementwise = Elementwise(
    "floor_divide",
    "floor_divide",
    promoted(REALS),
    CONSTANT,
    Code({"iu": "whole_quotient({0}, {1})", "f": "floor_quotient({0}, {1})"}),
    cost=32,
)
REMAINDER: Elementwise = Elementwise(
    "remainder",
    "remainder",
    promoted(REALS),
    (_UNCHANGED, Rule(lambda g, a, b: -g * (a // b), A, B)),
    Code({"iu": "floor_rest(whole_rest({0}, {1}), {1})", "f": "float_rest({0}, {1})"}),
    cost=32,
)
FMOD = Elementwise(
    "fmod",
    "fmod",
    promoted(REALS),
    (_UNCHANGED, Rule(lambda g, a, b, y: -g * round((a - y) / b), A, B, Y)),
    Code({"iu": "whole_rest({0}, {1})", "f": "fmod({0}, {1})"}),
    cost=32,
)
NEGATIVE = Elementwise(
    "negative",
    "negative",
    promoted(NUMBERS),
    _NEGATED,
    Code({"iu": "-{U}({0})", "f": "-{0}"}, {"iu": "-np.uint64({0})", "f": "-{0}"}),
)
POSITIVE = Elementwise("positive", "positive", promoted(NUMBERS), _UNCHANGED, _both("{0}"))
ABS = Elementwise(
    "abs",
    "absolute",
    promoted(ALL, result=dtypes.real_part),
    Rule(_abs_grad, X),
    Code(
        {"bu": "{0}", "i": "{0} < 0 ? -{U}({0}) : {U}({0})", "f": "fabs({0})"},
        {"i": "select({0} < 0, -np.uint64({0}), np.uint64({0}))", "uf": "abs({0})"},
    ),
    cost=2,
)
SIGN = Elementwise(
    "sign",
    "sign",
    promoted(NUMBERS),
    Rule(_sign_grad, X, Y),
    Code("{0} != {0} ? {0} : {T}(({0} > 0) - ({0} < 0))", "sign({0})"),
    cost=4,
)
SQUARE = Elementwise(
    "square",
    "square",
    promoted(NUMBERS),
    Rule(lambda g, x: g * x * 2, X),
    Code(
        {"iu": "{U}({0}) * {U}({0})", "f": "{0} * {0}"},
        {"iu": "np.uint64({0}) * np.uint64({0})", "f": "{0} * {0}"},
    ),
)
SQRT = Elementwise(
    "sqrt",
    "sqrt",
    floating(ALL),
    Rule(lambda g, y: g / (y * 2), Y),
    Code("sqrt({0})", "np.sqrt({0})"),
    cost=4,
)
RSQRT = Elementwise(
    "rsqrt",
    lambda xp, x: xp.reciprocal(xp.sqrt(x)),
    floating(ALL),
    Rule(lambda g, y: g * y * y * y * -0.5, Y),
    Code("1 / sqrt({0})", "np.float32(1) / np.sqrt({0})"),
    cost=6,
)
CBRT = Elementwise(
    "cbrt",
    "cbrt",
    floating(ORDERED),
    Rule(lambda g, y: g / (y * y * 3), Y),
    Code("cbrt({0})"),
    cost=16,
)
RECIPROCAL = Elementwise(
    "reciprocal",
    "reciprocal",
    floating(ALL),
    Rule(lambda g, y: -g * y * y, Y),
    Code({"f": "1 / {0}"}, {"f": "np.float32(1) / {0}"}),
    cost=2,
)
POW = Elementwise(
    "pow",
    "power",
    promoted(NUMBERS),
    (Rule(_base_grad, A, B), Rule(_exponent_grad, A, Y)),
    Code({"iu": "whole_power({U}({0}), {U}({1}))", "f": "pow({0}, {1})"}),
    cost=32,
    may_fail="i",
)
COPYSIGN = Elementwise(
    "copysign",
    "copysign",
    floating(ORDERED),
    Rule(_copysign_grad, A, Y),
    Code("copysign({0}, {1})", "np.copysign({0}, {1})"),
    cost=4,
)
NEXTAFTER = Elementwise(
    "nextafter", "nextafter", floating(ORDERED), "it steps between neighbouring floats", cost=16
)

CEIL = _rounding("ceil", promoted(ORDERED))
FLOOR = _rounding("floor", promoted(ORDERED))
TRUNC = _rounding("trunc", promoted(ORDERED))
RINT = _rounding("rint", floating(ALL))
ROUND = Elementwise(
    "round",
    lambda xp, x: xp.rint(x) if x.dtype.kind not in "biu" else x,
    promoted(ALL, lambda t: dtypes.FLOAT16 if t == dtypes.BOOL and dtypes.follows_numpy() else t),
    CONSTANT,
    RINT.code,
)

_PART = promoted(ALL, result=dtypes.real_part)
CONJ = Elementwise("conj", "conjugate", promoted(NUMBERS), Rule(_conj_grad), _both("{0}"))
REAL = Elementwise("real", lambda xp, x: x.real, _PART, _UNCHANGED, _both("{0}"))
IMAG = Elementwise("imag", lambda xp, x: x.imag, _PART, Rule(lambda g: g * -1j), Code("0"))


MAXIMUM = _extreme("maximum", _both("greater_of({0}, {1})"))
MINIMUM = _extreme("minimum", _both("lesser_of({0}, {1})"))
FMAX = _extreme("fmax", Code("{0} >= {1} || {1} != {1} ? {0} : {1}"), cost=2)
FMIN = _extreme("fmin", Code("{0} <= {1} || {1} != {1} ? {0} : {1}"), cost=2)


def _passed(test: Callable[..., Any], *needs: Need) -> Rule:
    return Rule(lambda g, *operands: aa.where(test(*operands), g, 0), *needs)


# At a bound, the gradient goes to the value that is clipped.
CLIP = Elementwise(
    "clip",
    lambda xp, x, low, high: xp.clip(x, low, high),
    promoted(ORDERED),
    (
        _passed(lambda x, low, high: (x >= low) & (x <= high), A, B, C),
        _passed(lambda x, low, high: (x < low) & (low <= high), A, B, C),
        _passed(lambda x, low, high: (x > high) | (low > high), A, B, C),
    ),
    Code("lesser_of(greater_of({0}, {1}), {2})", "lesser_of({2}, greater_of({1}, {0}))"),
    cost=2,
)
CLIP_BELOW = Elementwise(
    "clip from below",
    "maximum",
    promoted(ORDERED),
    (_passed(operator.ge, A, B), _passed(operator.lt, A, B)),
    MAXIMUM.code,
)
CLIP_ABOVE = Elementwise(
    "clip from above",
    "minimum",
    promoted(ORDERED),
    (_passed(operator.le, A, B), _passed(operator.gt, A, B)),
    MINIMUM.code,
)


@ufuncs.binary
def add(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Add element by element, as ``x1 + x2`` does.

    Like every elementwise function, it queues its work and returns at once, and it fuses with the
    elementwise calls next to it.

    Parameters
    ----------
    x1, x2 : array_like
        The operands, which broadcast to one shape.
    {ufunc}

    Raises
    ------
    ValueError
        At the call, if the shapes do not broadcast.
    TypeError
        At the call, if no dtype holds both operands, or `out` has a dtype of a lower kind.

    Notes
    -----
    Where NumPy has a ufunc object, aarray has a plain function, without ``nin``, ``identity`` or
    ``casting=``. Each of two operands has these methods, with a ``help`` of their own:

    * ``reduce(array, axis=0, ...)`` combines the elements along an axis.
    * ``accumulate(array, axis=0, ...)`` gives the running results.
    * ``reduceat(array, indices, axis=0, ...)`` reduces each of several slices.
    * ``outer(x1, x2, ...)`` combines every pair.
    * ``at(x, indices, values)`` combines values into some elements of `x`, in place.

    Examples
    --------
    >>> await aa.add([[10], [20]], [1, 2]).tolist()
    [[11, 12], [21, 22]]
    >>> total = aa.ones(2)
    >>> await aa.add([1.0, 2.0], 10, out=total, req="add").tolist()
    [12.0, 13.0]
    >>> await aa.add.accumulate([1, 2, 3]).tolist()
    [1, 3, 6]
    """
    return elementwise(ADD, (x1, x2), out, req)


@ufuncs.binary
def subtract(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Subtract `x2` from `x1`, as ``x1 - x2`` does.

    Two bools are a `TypeError`.

    {binary}
    """
    return elementwise(SUBTRACT, (x1, x2), out, req)


@ufuncs.binary
def multiply(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Multiply element by element, as ``x1 * x2`` does.

    {binary}
    """
    return elementwise(MULTIPLY, (x1, x2), out, req)


@ufuncs.binary
def divide(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Divide `x1` by `x2`, as ``x1 / x2`` does.

    Integers give the default float.

    {binary}

    Examples
    --------
    >>> await aa.divide([1, 3], 2).tolist()
    [0.5, 1.5]
    """
    return elementwise(DIVIDE, (x1, x2), out, req)


@ufuncs.binary
def floor_divide(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Divide and round down, as ``x1 // x2`` does.

    {binary}
    """
    return elementwise(FLOOR_DIVIDE, (x1, x2), out, req)


@ufuncs.binary
def remainder(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The remainder of `floor_divide`, as ``x1 % x2`` gives it.

    It has the sign of `x2`, unlike that of `fmod`.

    {binary}

    Examples
    --------
    >>> await aa.remainder([-1, 4], 3).tolist()
    [2, 1]
    """
    return elementwise(REMAINDER, (x1, x2), out, req)


@ufuncs.unary
def negative(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Change the sign of each element, as ``-x`` does.

    {unary}
    """
    return elementwise(NEGATIVE, (x,), out, req)


@ufuncs.unary
def positive(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Copy each element, as ``+x`` does.

    {unary}
    """
    return elementwise(POSITIVE, (x,), out, req)


@ufuncs.unary
def abs(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The magnitude of each element, which is real for a complex number too.

    {unary}
    """
    return elementwise(ABS, (x,), out, req)


@ufuncs.unary
def sign(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The sign of each element: -1, 0 or 1.

    NaN stays NaN. A complex number other than zero gives ``x / abs(x)``.

    {unary}
    """
    return elementwise(SIGN, (x,), out, req)


@ufuncs.unary
def square(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Each element times itself.

    {unary}
    """
    return elementwise(SQUARE, (x,), out, req)


def rsqrt(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """One divided by the square root of each element.

    Parameters
    ----------
    x : array_like
        The operand. Integers give the default float.
    {out}
    """
    return elementwise(RSQRT, (x,), out, req)


@ufuncs.unary
def sqrt(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The square root of each element.

    That of a negative real number is NaN. Integers give the default float.

    {unary}
    """
    return elementwise(SQRT, (x,), out, req)


@ufuncs.unary
def reciprocal(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """One divided by each element.

    Integers give the default float. With ``types="numpy"`` they give integers, as in NumPy.

    {unary}
    """
    return elementwise(RECIPROCAL, (x,), out, req)


@ufuncs.binary
def maximum(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The greater of each pair of elements, or NaN if either is NaN.

    Operands that tie share the gradient. `max` reduces one array instead.

    {binary}

    Examples
    --------
    >>> await aa.maximum([-1, 2], 0).tolist()
    [0, 2]
    """
    return elementwise(MAXIMUM, (x1, x2), out, req)


@ufuncs.binary
def minimum(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The lesser of each pair of elements, or NaN if either is NaN.

    Operands that tie share the gradient. `min` reduces one array instead.

    {binary}
    """
    return elementwise(MINIMUM, (x1, x2), out, req)


@ufuncs.binary
def copysign(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The magnitude of `x1`, with the sign of `x2`.

    Integers give the default float.

    {binary}
    """
    return elementwise(COPYSIGN, (x1, x2), out, req)


@ufuncs.binary
def nextafter(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The float that follows `x1` in the direction of `x2`. It has no gradient.

    {binary}
    """
    return elementwise(NEXTAFTER, (x1, x2), out, req)


@ufuncs.unary
def ceil(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Round each element up to a whole number. The dtype stays.

    {unary}
    """
    return elementwise(CEIL, (x,), out, req)


@ufuncs.unary
def floor(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Round each element down to a whole number. The dtype stays.

    {unary}
    """
    return elementwise(FLOOR, (x,), out, req)


@ufuncs.unary
def trunc(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Round each element towards zero, to a whole number. The dtype stays.

    {unary}
    """
    return elementwise(TRUNC, (x,), out, req)


@ufuncs.unary
def conj(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The complex conjugate of each element.

    {unary}
    """
    return elementwise(CONJ, (x,), out, req)


def real(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The real part of each element, as a new array.

    Parameters
    ----------
    x : array_like
        Complex or real numbers.
    {out}

    Notes
    -----
    NumPy gives a view. Here ``z.real = v`` and ``z.real += v`` write to ``z``, but a write to the
    result does not. ``aa.real(z)[0] = v`` warns of that, and a write through a variable, ``out=``
    or ``fill`` does not.
    """
    if out is None:
        lost_writes.warn_if_written("real", sys._getframe(1))
    return elementwise(REAL, (x,), out, req)


def imag(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The imaginary part of each element, as a new array.

    Parameters
    ----------
    x : array_like
        Complex or real numbers.
    {out}

    Notes
    -----
    NumPy gives a view. Here ``z.imag = v`` and ``z.imag += v`` write to ``z``, but a write to the
    result does not. ``aa.imag(z)[0] = v`` warns of that, and a write through a variable, ``out=``
    or ``fill`` does not.
    """
    if out is None:
        lost_writes.warn_if_written("imag", sys._getframe(1))
    return elementwise(IMAG, (x,), out, req)


@ufuncs.binary
@deferrable
def pow(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Raise `x1` to the power `x2`, as ``x1 ** x2`` does.

    {binary}

    Raises
    ------
    ValueError
        If an integer is raised to a negative integer power: at the call if `x2` is a number, and
        otherwise at the wait.
    """
    if type(x2) is int and x2 == 2 and is_array(x1) and dtypes.kind(x1.dtype) != "b":
        return elementwise(SQUARE, (x1,), out, req)  # Many times faster.
    if isinstance(x2, int | np.integer) and x2 < 0:
        x1 = host.as_operands("pow", (x1,))[0]
        if dtypes.kind(host.operand_type(x1)) in BITS:
            raise ValueError(f"pow: cannot raise integers to the negative power {x2}")
    return elementwise(POW, (x1, x2), out, req)


def _round_to(xp: Any, x: Any, decimals: Any) -> Any:
    return xp.round(x.astype(dtypes.accumulator(x.dtype), copy=False), int(decimals))


def _round_to_typing(name: str, operands: Sequence[OperandType]) -> Types:
    (common,), _ = promoted(NUMBERS)(name, operands[:1])
    return (common, dtypes.INT64), common


ROUND_TO = Elementwise("round to decimals", _round_to, _round_to_typing, CONSTANT, cost=8)


@deferrable
def round(
    x: ArrayLike, /, decimals: int = 0, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Round each element to a number of decimal places, and a half to the even neighbour.

    Parameters
    ----------
    x : array_like
        The numbers.
    decimals : int
        How many places to keep. With -1, the result is a multiple of ten.
    {out}

    Examples
    --------
    >>> await aa.round([0.5, 1.5, 2.6]).tolist()
    [0.0, 2.0, 3.0]
    """
    if decimals := geometry.as_integer("round", "decimals", decimals):
        return elementwise(ROUND_TO, (x, decimals), out, req)
    return elementwise(ROUND, (x,), out, req)


@ufuncs.unary
def rint(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Round each element to the nearest whole number, and a half to the even one.

    Integers give the default float.

    {unary}
    """
    return elementwise(RINT, (x,), out, req)


@ufuncs.unary
def cbrt(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The real cube root of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(CBRT, (x,), out, req)


@ufuncs.binary
def fmod(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The remainder of a division that rounds towards zero.

    It has the sign of `x1`, unlike that of `remainder`.

    {binary}

    Examples
    --------
    >>> await aa.fmod([-1, 4], 3).tolist()
    [-1, 1]
    """
    return elementwise(FMOD, (x1, x2), out, req)


@ufuncs.binary
def fmax(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The greater of each pair of elements. A number is preferred to NaN.

    {binary}
    """
    return elementwise(FMAX, (x1, x2), out, req)


@ufuncs.binary
def fmin(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The lesser of each pair of elements. A number is preferred to NaN.

    {binary}
    """
    return elementwise(FMIN, (x1, x2), out, req)


@deferrable
def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Array | None = None,
    *,
    req: Req = "write",
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> Array:
    """Limit each element to the range from `min` to `max`.

    NaN stays NaN. At a bound, the gradient goes to `x`.

    Parameters
    ----------
    x : array_like
        Real numbers.
    min, max : array_like, optional
        The bounds, which broadcast with `x`. None means no bound. Where they cross, `max` wins.
    {out}
    a_min, a_max : array_like, optional
        NumPy's other names for `min` and `max`.

    Raises
    ------
    TypeError
        At the call, if a bound is given under both its names.

    Examples
    --------
    >>> await aa.clip([-5, 3, 300], 0, 255).tolist()
    [0, 3, 255]
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise TypeError("clip: a_min and a_max are other names for min and max. Give each once.")
    min, max = a_min if min is None else min, a_max if max is None else max
    x = host.as_array("clip", x)
    if dtypes.kind(x.dtype) in INTEGERS:
        # A bound that the dtype cannot hold is no bound.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if max is None:
        return elementwise(CLIP_BELOW, (x, x if min is None else min), out, req)
    if min is None:
        return elementwise(CLIP_ABOVE, (x, max), out, req)
    return elementwise(CLIP, (x, min, max), out, req)
