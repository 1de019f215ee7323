"""Elementwise exponentials, logarithms and trigonometry. Integers give the default float."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import dtypes, host
from aarray.core.dispatch import elementwise
from aarray.core.handle import is_array
from aarray.core.operators import Elementwise
from aarray.ops.elementwise.typing_rules import (
    ALL,
    ORDERED,
    floating,
)

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "deg2rad",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "rad2deg",
    "sin",
    "sinh",
    "tan",
    "tanh",
]

EXP = Elementwise("exp", "exp", floating(ALL), cost=8)
EXP2 = Elementwise("exp2", "exp2", floating(ALL), cost=8)
EXPM1 = Elementwise("expm1", "expm1", floating(ALL), cost=16)
LOG = Elementwise("log", "log", floating(ALL), cost=8)
LOG1P = Elementwise("log1p", "log1p", floating(ALL), cost=16)
LOG2 = Elementwise("log2", "log2", floating(ALL), cost=16)
LOG10 = Elementwise("log10", "log10", floating(ALL), cost=16)
LOGADDEXP = Elementwise("logaddexp", "logaddexp", floating(ORDERED), cost=64)
SIN = Elementwise("sin", "sin", floating(ALL), cost=16)
COS = Elementwise("cos", "cos", floating(ALL), cost=16)
TAN = Elementwise("tan", "tan", floating(ALL), cost=16)
ASIN = Elementwise("asin", "arcsin", floating(ALL), cost=16)
ACOS = Elementwise("acos", "arccos", floating(ALL), cost=16)
ATAN = Elementwise("atan", "arctan", floating(ALL), cost=16)
ATAN2 = Elementwise("atan2", "arctan2", floating(ORDERED), cost=32)
HYPOT = Elementwise("hypot", "hypot", floating(ORDERED), cost=32)
DEG2RAD = Elementwise("deg2rad", "deg2rad", floating(ORDERED), cost=4)
RAD2DEG = Elementwise("rad2deg", "rad2deg", floating(ORDERED), cost=4)
SINH = Elementwise("sinh", "sinh", floating(ALL), cost=16)
COSH = Elementwise("cosh", "cosh", floating(ALL), cost=16)
TANH = Elementwise("tanh", "tanh", floating(ALL), cost=8)
ASINH = Elementwise("asinh", "arcsinh", floating(ALL), cost=16)
ACOSH = Elementwise("acosh", "arccosh", floating(ALL), cost=16)
ATANH = Elementwise("atanh", "arctanh", floating(ALL), cost=16)


def _complex_expm1(xp: Any, x: Any) -> Any:
    usual = xp.isfinite(x) & (x != 0)
    return xp.where(usual, xp.expm1(xp.where(usual, x, 0)), xp.exp(xp.where(usual, 0, x)) - 1)


def _complex_tanh(xp: Any, x: Any) -> Any:
    y = xp.asarray(xp.tanh(x))
    y.imag = xp.where(xp.isinf(x.real), xp.copysign(y.imag, x.imag), y.imag)
    return y


# At zeros and infinities, NumPy's own results differ from the standard's.
COMPLEX_EXPM1 = Elementwise("complex expm1", _complex_expm1, floating(ALL), cost=64)
COMPLEX_TANH = Elementwise("complex tanh", _complex_tanh, floating(ALL), cost=64)


def _by_kind(real: Elementwise, complex: Elementwise, x: Any, out: Array | None, req: str) -> Array:
    if not is_array(x):
        (x,) = host.as_operands(real.name, (x,))
    is_complex = dtypes.kind(host.operand_type(x)) == "c"
    return elementwise(complex if is_complex else real, (x,), out, req)


def _erf(xp: Any, x: Any) -> Any:
    from scipy.special import erf

    return erf(x.astype(dtypes.accumulator(x.dtype), copy=False))


ERF = Elementwise("erf", _erf, floating(ORDERED), cost=64)


def erf(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The error function."""
    return elementwise(ERF, (x,), out, req)


def exp(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """e to the power `x`."""
    return elementwise(EXP, (x,), out, req)


def expm1(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`exp(x) - 1`, accurate near zero."""
    return _by_kind(EXPM1, COMPLEX_EXPM1, x, out, req)


def log(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The natural logarithm."""
    return elementwise(LOG, (x,), out, req)


def log1p(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`log(1 + x)`, accurate near zero."""
    return elementwise(LOG1P, (x,), out, req)


def log2(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The logarithm to base 2."""
    return elementwise(LOG2, (x,), out, req)


def log10(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The logarithm to base 10."""
    return elementwise(LOG10, (x,), out, req)


def logaddexp(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return elementwise(LOGADDEXP, (x1, x2), out, req)


def sin(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The sine."""
    return elementwise(SIN, (x,), out, req)


def cos(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The cosine."""
    return elementwise(COS, (x,), out, req)


def tan(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The tangent."""
    return elementwise(TAN, (x,), out, req)


def asin(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse sine."""
    return elementwise(ASIN, (x,), out, req)


def acos(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse cosine."""
    return elementwise(ACOS, (x,), out, req)


def atan(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse tangent."""
    return elementwise(ATAN, (x,), out, req)


def atan2(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The angle of the point (`x2`, `x1`)."""
    return elementwise(ATAN2, (x1, x2), out, req)


def hypot(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow."""
    return elementwise(HYPOT, (x1, x2), out, req)


def sinh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic sine."""
    return elementwise(SINH, (x,), out, req)


def cosh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic cosine."""
    return elementwise(COSH, (x,), out, req)


def tanh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic tangent."""
    return _by_kind(TANH, COMPLEX_TANH, x, out, req)


def asinh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic sine."""
    return elementwise(ASINH, (x,), out, req)


def acosh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic cosine."""
    return elementwise(ACOSH, (x,), out, req)


def atanh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic tangent."""
    return elementwise(ATANH, (x,), out, req)


def exp2(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """2 to the power `x`."""
    return elementwise(EXP2, (x,), out, req)


def deg2rad(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Degrees as radians."""
    return elementwise(DEG2RAD, (x,), out, req)


def rad2deg(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Radians as degrees."""
    return elementwise(RAD2DEG, (x,), out, req)
