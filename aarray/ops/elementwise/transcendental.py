"""Elementwise exponentials, logarithms and trigonometry. Integers give the default float."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any

from aarray.core import deferring, dtypes, host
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
    from aarray.core.types import ArrayLike, Req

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


def erf(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The error function of each element.

    Parameters
    ----------
    x : array_like
        Real numbers. Integers give the default float.
    {out}
    """
    return elementwise(ERF, (x,), out, req)


@ufuncs.unary
def exp(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Raise e to the power of each element.

    Integers give the default float.

    {unary}

    Examples
    --------
    >>> await aa.exp([0.0, -np.inf]).tolist()
    [1.0, 0.0]
    """
    return elementwise(EXP, (x,), out, req)


@ufuncs.unary
def expm1(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Compute ``exp(x) - 1``, without the loss of digits near zero.

    Integers give the default float.

    {unary}
    """
    return _by_kind(EXPM1, COMPLEX_EXPM1, x, out, req)


@ufuncs.unary
def log(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The natural logarithm of each element.

    That of zero is minus infinity, and that of a negative real number is NaN. Integers give the
    default float.

    {unary}
    """
    return elementwise(LOG, (x,), out, req)


@ufuncs.unary
def log1p(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Compute ``log(1 + x)``, without the loss of digits near zero.

    Integers give the default float.

    {unary}
    """
    return elementwise(LOG1P, (x,), out, req)


@ufuncs.unary
def log2(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The logarithm to base 2 of each element.

    Integers give the default float.

    {unary}

    Examples
    --------
    >>> await aa.log2([1, 8]).tolist()
    [0.0, 3.0]
    """
    return elementwise(LOG2, (x,), out, req)


@ufuncs.unary
def log10(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The logarithm to base 10 of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(LOG10, (x,), out, req)


@ufuncs.binary
def logaddexp(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Compute ``log(exp(x1) + exp(x2))``, without overflow.

    Integers give the default float.

    {binary}

    Examples
    --------
    >>> await aa.logaddexp([1000.0], 0.0).tolist()
    [1000.0]
    """
    return elementwise(LOGADDEXP, (x1, x2), out, req)


@ufuncs.unary
def sin(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The sine of each angle, which is in radians.

    Integers give the default float.

    {unary}
    """
    return elementwise(SIN, (x,), out, req)


@ufuncs.unary
def cos(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The cosine of each angle, which is in radians.

    Integers give the default float.

    {unary}
    """
    return elementwise(COS, (x,), out, req)


@ufuncs.unary
def tan(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The tangent of each angle, which is in radians.

    Integers give the default float.

    {unary}
    """
    return elementwise(TAN, (x,), out, req)


@ufuncs.unary
def asin(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse sine of each element, in radians from -pi/2 to pi/2.

    A real number outside -1 to 1 gives NaN. Integers give the default float.

    {unary}
    """
    return elementwise(ASIN, (x,), out, req)


@ufuncs.unary
def acos(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse cosine of each element, in radians from 0 to pi.

    A real number outside -1 to 1 gives NaN. Integers give the default float.

    {unary}
    """
    return elementwise(ACOS, (x,), out, req)


@ufuncs.unary
def atan(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse tangent of each element, in radians from -pi/2 to pi/2.

    Integers give the default float.

    {unary}
    """
    return elementwise(ATAN, (x,), out, req)


@ufuncs.binary
def atan2(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The angle of the point whose y is `x1` and whose x is `x2`, in radians from -pi to pi.

    Integers give the default float.

    {binary}
    """
    return elementwise(ATAN2, (x1, x2), out, req)


@ufuncs.binary
def hypot(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Compute ``sqrt(x1**2 + x2**2)``, without overflow in the squares.

    Integers give the default float.

    {binary}

    Examples
    --------
    >>> await aa.hypot([3, 5], [4, 12]).tolist()
    [5.0, 13.0]
    """
    return elementwise(HYPOT, (x1, x2), out, req)


@ufuncs.unary
def sinh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The hyperbolic sine of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(SINH, (x,), out, req)


@ufuncs.unary
def cosh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The hyperbolic cosine of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(COSH, (x,), out, req)


@ufuncs.unary
def tanh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The hyperbolic tangent of each element.

    Integers give the default float.

    {unary}
    """
    return _by_kind(TANH, COMPLEX_TANH, x, out, req)


@ufuncs.unary
def asinh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse hyperbolic sine of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(ASINH, (x,), out, req)


@ufuncs.unary
def acosh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse hyperbolic cosine of each element.

    A real number below 1 gives NaN. Integers give the default float.

    {unary}
    """
    return elementwise(ACOSH, (x,), out, req)


@ufuncs.unary
def atanh(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """The inverse hyperbolic tangent of each element.

    A real number outside -1 to 1 gives NaN. Integers give the default float.

    {unary}
    """
    return elementwise(ATANH, (x,), out, req)


@ufuncs.unary
def exp2(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Raise 2 to the power of each element.

    Integers give the default float.

    {unary}
    """
    return elementwise(EXP2, (x,), out, req)


@ufuncs.unary
def deg2rad(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Convert angles from degrees to radians.

    Integers give the default float.

    {unary}
    """
    return elementwise(DEG2RAD, (x,), out, req)


@ufuncs.unary
def rad2deg(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Convert angles from radians to degrees.

    Integers give the default float.

    {unary}
    """
    return elementwise(RAD2DEG, (x,), out, req)


# The operators come last, so that mypy knows the functions that their gradient rules call.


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
    if isinstance(x, Handle) and x._dtype is None:
        return deferring.call(_when_known, (x, real, complex, out, req), {}, name=real.name)
    is_complex = x._dtype.kind == "c" if isinstance(x, Handle) else isinstance(x, builtins.complex)
    return elementwise(complex if is_complex else real, (x,), out, req)


def _when_known(x: Array, real: Elementwise, complex: Elementwise, out: Any, req: str) -> Array:
    x._settle()
    return _by_kind(real, complex, x, out, req)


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
