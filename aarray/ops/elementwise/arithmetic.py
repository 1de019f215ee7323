"""Elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dtypes, geometry, host
from aarray.core.dispatch import elementwise
from aarray.core.dtypes import OperandType
from aarray.core.handle import is_array
from aarray.core.operators import Elementwise, Primitive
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
    "sign",
    "sqrt",
    "square",
    "subtract",
    "trunc",
]

ADD = Elementwise("add", "add", promoted(ALL), primitive=Primitive.ADD)
SUBTRACT = Elementwise("subtract", "subtract", promoted(NUMBERS))
MULTIPLY = Elementwise("multiply", "multiply", promoted(ALL))
DIVIDE = Elementwise("divide", "divide", floating(ALL), cost=2)
FLOOR_DIVIDE = Elementwise("floor_divide", "floor_divide", promoted(REALS), cost=32)
REMAINDER = Elementwise("remainder", "remainder", promoted(REALS), cost=32)
NEGATIVE = Elementwise("negative", "negative", promoted(NUMBERS))
POSITIVE = Elementwise("positive", "positive", promoted(NUMBERS))
ABS = Elementwise("abs", "absolute", promoted(ALL, result=dtypes.real_part), cost=2)
SIGN = Elementwise("sign", "sign", promoted(NUMBERS), cost=4)
SQUARE = Elementwise("square", "square", promoted(NUMBERS))
SQRT = Elementwise("sqrt", "sqrt", floating(ALL), cost=4)
RECIPROCAL = Elementwise("reciprocal", "reciprocal", floating(ALL), cost=2)
MAXIMUM = Elementwise("maximum", "maximum", promoted(ORDERED))
MINIMUM = Elementwise("minimum", "minimum", promoted(ORDERED))
COPYSIGN = Elementwise("copysign", "copysign", floating(ORDERED), cost=4)
NEXTAFTER = Elementwise("nextafter", "nextafter", floating(ORDERED), cost=16)
CEIL = Elementwise("ceil", "ceil", promoted(ORDERED))
FLOOR = Elementwise("floor", "floor", promoted(ORDERED))
TRUNC = Elementwise("trunc", "trunc", promoted(ORDERED))
CONJ = Elementwise("conj", "conjugate", promoted(NUMBERS))
REAL = Elementwise("real", lambda xp, x: x.real, promoted(ALL, result=dtypes.real_part))
IMAG = Elementwise("imag", lambda xp, x: x.imag, promoted(ALL, result=dtypes.real_part))
POW = Elementwise("pow", "power", promoted(NUMBERS), cost=32, may_fail="i")
ROUND = Elementwise(
    "round", lambda xp, x: xp.rint(x) if x.dtype.kind not in "biu" else x, promoted(ALL)
)
RINT = Elementwise("rint", "rint", floating(ALL))
CBRT = Elementwise("cbrt", "cbrt", floating(ORDERED), cost=16)
FMOD = Elementwise("fmod", "fmod", promoted(REALS), cost=32)
FMAX = Elementwise("fmax", "fmax", promoted(ORDERED), cost=2)
FMIN = Elementwise("fmin", "fmin", promoted(ORDERED), cost=2)
CLIP = Elementwise(
    "clip", lambda xp, x, low, high: xp.clip(x, low, high), promoted(ORDERED), cost=2
)
CLIP_BELOW = Elementwise("clip from below", "maximum", promoted(ORDERED))
CLIP_ABOVE = Elementwise("clip from above", "minimum", promoted(ORDERED))


def add(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 + x2`."""
    return elementwise(ADD, (x1, x2), out, req)


def subtract(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 - x2`."""
    return elementwise(SUBTRACT, (x1, x2), out, req)


def multiply(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 * x2`."""
    return elementwise(MULTIPLY, (x1, x2), out, req)


def divide(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 / x2`. Integers give the default float."""
    return elementwise(DIVIDE, (x1, x2), out, req)


def floor_divide(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 // x2`."""
    return elementwise(FLOOR_DIVIDE, (x1, x2), out, req)


def remainder(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 % x2`, which has the sign of `x2`."""
    return elementwise(REMAINDER, (x1, x2), out, req)


def negative(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`-x`."""
    return elementwise(NEGATIVE, (x,), out, req)


def positive(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`+x`, a copy."""
    return elementwise(POSITIVE, (x,), out, req)


def abs(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The magnitude."""
    return elementwise(ABS, (x,), out, req)


def sign(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    return elementwise(SIGN, (x,), out, req)


def square(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x * x`."""
    return elementwise(SQUARE, (x,), out, req)


def sqrt(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The square root."""
    return elementwise(SQRT, (x,), out, req)


def reciprocal(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`1 / x`. Integers give the default float."""
    return elementwise(RECIPROCAL, (x,), out, req)


def maximum(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The greater of the two. NaN wins."""
    return elementwise(MAXIMUM, (x1, x2), out, req)


def minimum(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The lesser of the two. NaN wins."""
    return elementwise(MINIMUM, (x1, x2), out, req)


def copysign(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1` with the sign of `x2`."""
    return elementwise(COPYSIGN, (x1, x2), out, req)


def nextafter(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The float next to `x1`, towards `x2`."""
    return elementwise(NEXTAFTER, (x1, x2), out, req)


def ceil(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Round up."""
    return elementwise(CEIL, (x,), out, req)


def floor(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Round down."""
    return elementwise(FLOOR, (x,), out, req)


def trunc(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Round towards zero."""
    return elementwise(TRUNC, (x,), out, req)


def conj(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The complex conjugate."""
    return elementwise(CONJ, (x,), out, req)


def real(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The real part, as a new array."""
    return elementwise(REAL, (x,), out, req)


def imag(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The imaginary part, as a new array."""
    return elementwise(IMAG, (x,), out, req)


def pow(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 ** x2`. An integer to a negative power is an error."""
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


ROUND_TO = Elementwise("round to decimals", _round_to, _round_to_typing, cost=8)


def round(x: Any, /, decimals: int = 0, out: Array | None = None, *, req: str = "write") -> Array:
    """Round to that many decimal places, and halves to the even neighbour."""
    if decimals := geometry.as_integer("round", "decimals", decimals):
        return elementwise(ROUND_TO, (x, decimals), out, req)
    return elementwise(ROUND, (x,), out, req)


def rint(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The nearest whole number, as a float."""
    return elementwise(RINT, (x,), out, req)


def cbrt(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The cube root."""
    return elementwise(CBRT, (x,), out, req)


def fmod(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The remainder that has the sign of `x1`."""
    return elementwise(FMOD, (x1, x2), out, req)


def fmax(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The greater of the two. NaN loses."""
    return elementwise(FMAX, (x1, x2), out, req)


def fmin(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The lesser of the two. NaN loses."""
    return elementwise(FMIN, (x1, x2), out, req)


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Array | None = None,
    *,
    req: str = "write",
    a_min: Any = None,
    a_max: Any = None,
) -> Array:
    """Limit `x` to the range from `min` to `max`, either of which may be None. NaN stays."""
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
