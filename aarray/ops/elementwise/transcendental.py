"""Elementwise exponentials, logarithms and trigonometry. Integers give the default float."""

# Gradient rules name functions that are decorated further down.
# mypy: disable-error-code="has-type"

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any

from aarray.core import dtypes, host
from aarray.core.deferring import deferrable
from aarray.core.dispatch import elementwise
from aarray.core.expressions import Code
from aarray.core.gradients import A, B, Gradient, Rule, X, Y
from aarray.core.handle import Handle
from aarray.core.operators import Elementwise
from aarray.interop import ufuncs
from aarray.ops.elementwise.arithmetic import as_divisor, sqrt
from aarray.ops.elementwise.typing_rules import ALL, ORDERED, floating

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


def _numba(name: str, kinds: str) -> dict[str, str]:
    """Calls of the function in `jit/functions.py` for "s", and in `jit/double.py` for "f"."""
    return {kind: {"s": "", "f": "double."}[kind] + f"{name}({{0}})" for kind in kinds}


def _unary(
    name: str, grad: Rule, cost: float = 16, ufunc: str = "", numba: str = ""
) -> Elementwise:
    """A function that C has under this name, and compiled loops for the kinds in `numba`."""
    code = Code(f"{name}({{0}})", _numba(name, numba))
    return Elementwise(name, ufunc or name, floating(ALL), grad, code, cost)


def _real(name: str, ufunc: str, grad: Gradient, cuda: str, cost: float) -> Elementwise:
    return Elementwise(name, ufunc, floating(ORDERED), grad, Code(cuda), cost)


EXP = _unary("exp", Rule(lambda g, y: g * y, Y), cost=8, numba="sf")
EXP2 = _unary("exp2", Rule(lambda g, y: g * y * math.log(2), Y), cost=8, numba="s")
EXPM1 = _unary("expm1", Rule(lambda g, x: g * exp(x), X), numba="s")
LOG = _unary("log", Rule(lambda g, x: g / x, X), cost=8, numba="sf")
LOG1P = _unary("log1p", Rule(lambda g, x: g / (x + 1), X), numba="s")
LOG2 = _unary("log2", Rule(lambda g, x: g / (x * math.log(2)), X), numba="s")
LOG10 = _unary("log10", Rule(lambda g, x: g / (x * math.log(10)), X), numba="s")
SIN = _unary("sin", Rule(lambda g, x: g * cos(x), X))
COS = _unary("cos", Rule(lambda g, x: -g * sin(x), X))
TAN = _unary("tan", Rule(lambda g, y: g * (1 + y * y), Y))
ASIN = _unary("asin", Rule(lambda g, x: g / sqrt(1 - x * x), X), ufunc="arcsin")
ACOS = _unary("acos", Rule(lambda g, x: -g / sqrt(1 - x * x), X), ufunc="arccos")
ATAN = _unary("atan", Rule(lambda g, x: g / (1 + x * x), X), ufunc="arctan")
SINH = _unary("sinh", Rule(lambda g, x: g * cosh(x), X))
COSH = _unary("cosh", Rule(lambda g, x: g * sinh(x), X))
TANH = _unary("tanh", Rule(lambda g, y: g * (1 - y * y), Y), cost=8, numba="sf")
ASINH = _unary("asinh", Rule(lambda g, y: g / cosh(y), Y), ufunc="arcsinh")
ACOSH = _unary("acosh", Rule(lambda g, y: g / sinh(y), Y), ufunc="arccosh")
ATANH = _unary("atanh", Rule(lambda g, x: g / (1 - x * x), X), ufunc="arctanh")
DEG2RAD = _real(
    "deg2rad", "deg2rad", Rule(lambda g: deg2rad(g)), "{0} * {T}(0.017453292519943295)", cost=4
)
RAD2DEG = _real(
    "rad2deg", "rad2deg", Rule(lambda g: rad2deg(g)), "{0} * {T}(57.29577951308232)", cost=4
)
LOGADDEXP = _real(
    "logaddexp",
    "logaddexp",
    (Rule(lambda g, a, y: g * exp(a - y), A, Y), Rule(lambda g, b, y: g * exp(b - y), B, Y)),
    "log_add_exp({0}, {1})",
    cost=64,
)
ATAN2 = _real(
    "atan2",
    "arctan2",
    (
        Rule(lambda g, a, b: g * b / as_divisor(hypot(a, b)) ** 2, A, B),
        Rule(lambda g, a, b: -g * a / as_divisor(hypot(a, b)) ** 2, A, B),
    ),
    "atan2({0}, {1})",
    cost=32,
)
HYPOT = _real(
    "hypot",
    "hypot",
    (
        Rule(lambda g, a, y: g * (a / as_divisor(y)), A, Y),
        Rule(lambda g, b, y: g * (b / as_divisor(y)), B, Y),
    ),
    "hypot({0}, {1})",
    cost=32,
)


def _complex_expm1(xp: Any, x: Any) -> Any:
    usual = xp.isfinite(x) & (x != 0)
    return xp.where(usual, xp.expm1(xp.where(usual, x, 0)), xp.exp(xp.where(usual, 0, x)) - 1)


def _complex_tanh(xp: Any, x: Any) -> Any:
    y = xp.asarray(xp.tanh(x))
    y.imag = xp.where(xp.isinf(x.real), xp.copysign(y.imag, x.imag), y.imag)
    return y


# At zeros and infinities, NumPy's own results differ from the standard's.
COMPLEX_EXPM1 = Elementwise("complex expm1", _complex_expm1, floating(ALL), EXPM1.grad, cost=64)
COMPLEX_TANH = Elementwise("complex tanh", _complex_tanh, floating(ALL), TANH.grad, cost=64)


def _by_kind(real: Elementwise, complex: Elementwise, x: Any, out: Array | None, req: str) -> Array:
    if not isinstance(x, Handle):
        (x,) = host.as_operands(real.name, (x,))
    is_complex = x.dtype.kind == "c" if isinstance(x, Handle) else isinstance(x, builtins.complex)
    return elementwise(complex if is_complex else real, (x,), out, req)


def _erf(xp: Any, x: Any) -> Any:
    from scipy.special import erf

    return erf(x.astype(dtypes.accumulator(x.dtype), copy=False))


ERF = Elementwise(
    "erf",
    _erf,
    floating(ORDERED),
    Rule(lambda g, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)), X),
    Code("erf({0})", _numba("erf", "sf")),
    cost=64,
)


def erf(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The error function."""
    return elementwise(ERF, (x,), out, req)


@ufuncs.unary
def exp(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """e to the power `x`."""
    return elementwise(EXP, (x,), out, req)


@ufuncs.unary
@deferrable
def expm1(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`exp(x) - 1`, accurate near zero."""
    return _by_kind(EXPM1, COMPLEX_EXPM1, x, out, req)


@ufuncs.unary
def log(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The natural logarithm."""
    return elementwise(LOG, (x,), out, req)


@ufuncs.unary
def log1p(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`log(1 + x)`, accurate near zero."""
    return elementwise(LOG1P, (x,), out, req)


@ufuncs.unary
def log2(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The logarithm to base 2."""
    return elementwise(LOG2, (x,), out, req)


@ufuncs.unary
def log10(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The logarithm to base 10."""
    return elementwise(LOG10, (x,), out, req)


@ufuncs.binary
def logaddexp(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return elementwise(LOGADDEXP, (x1, x2), out, req)


@ufuncs.unary
def sin(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The sine."""
    return elementwise(SIN, (x,), out, req)


@ufuncs.unary
def cos(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The cosine."""
    return elementwise(COS, (x,), out, req)


@ufuncs.unary
def tan(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The tangent."""
    return elementwise(TAN, (x,), out, req)


@ufuncs.unary
def asin(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse sine."""
    return elementwise(ASIN, (x,), out, req)


@ufuncs.unary
def acos(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse cosine."""
    return elementwise(ACOS, (x,), out, req)


@ufuncs.unary
def atan(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse tangent."""
    return elementwise(ATAN, (x,), out, req)


@ufuncs.binary
def atan2(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The angle of the point (`x2`, `x1`)."""
    return elementwise(ATAN2, (x1, x2), out, req)


@ufuncs.binary
def hypot(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow."""
    return elementwise(HYPOT, (x1, x2), out, req)


@ufuncs.unary
def sinh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic sine."""
    return elementwise(SINH, (x,), out, req)


@ufuncs.unary
def cosh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic cosine."""
    return elementwise(COSH, (x,), out, req)


@ufuncs.unary
@deferrable
def tanh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The hyperbolic tangent."""
    return _by_kind(TANH, COMPLEX_TANH, x, out, req)


@ufuncs.unary
def asinh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic sine."""
    return elementwise(ASINH, (x,), out, req)


@ufuncs.unary
def acosh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic cosine."""
    return elementwise(ACOSH, (x,), out, req)


@ufuncs.unary
def atanh(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """The inverse hyperbolic tangent."""
    return elementwise(ATANH, (x,), out, req)


@ufuncs.unary
def exp2(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """2 to the power `x`."""
    return elementwise(EXP2, (x,), out, req)


@ufuncs.unary
def deg2rad(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Degrees as radians."""
    return elementwise(DEG2RAD, (x,), out, req)


@ufuncs.unary
def rad2deg(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Radians as degrees."""
    return elementwise(RAD2DEG, (x,), out, req)
