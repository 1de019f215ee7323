"""Elementwise comparisons, logic and bits, and tests for floats that are close or not finite."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from aarray.core import dtypes, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.dispatch import elementwise
from aarray.core.dtypes import BOOL, FLOAT64, OperandType
from aarray.core.expressions import Code
from aarray.core.gradients import A, Rule, X
from aarray.core.handle import is_array
from aarray.core.operators import Elementwise, Typing
from aarray.interop import ufuncs
from aarray.ops import inspection
from aarray.ops.elementwise import copying
from aarray.ops.elementwise.typing_rules import (
    ALL,
    BITS,
    INTEGERS,
    ORDERED,
    Types,
    comparison,
    logical,
    predicate,
    promoted,
    selection,
)

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = [
    "allclose",
    "array_equal",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "nan_to_num",
    "not_equal",
    "signbit",
    "where",
]


def _infix(name: str, typing: Typing, cuda: str, numba: str = "") -> Elementwise:
    """One that the compilers write with a symbol. It gives no floats, so it has no gradient."""
    return Elementwise(
        name, name, typing, code=Code(f"{{0}} {cuda} {{1}}", f"{{0}} {numba or cuda} {{1}}")
    )


EQUAL = _infix("equal", comparison, "==")
NOT_EQUAL = _infix("not_equal", comparison, "!=")
LESS = _infix("less", comparison, "<")
LESS_EQUAL = _infix("less_equal", comparison, "<=")
GREATER = _infix("greater", comparison, ">")
GREATER_EQUAL = _infix("greater_equal", comparison, ">=")
LOGICAL_AND = _infix("logical_and", logical, "&&", numba="&")
LOGICAL_OR = _infix("logical_or", logical, "||", numba="|")
LOGICAL_XOR = _infix("logical_xor", logical, "!=", numba="^")
LOGICAL_NOT = Elementwise("logical_not", "logical_not", logical, code=Code("!{0}", "not {0}"))
BITWISE_AND = _infix("bitwise_and", promoted(BITS), "&")
BITWISE_OR = _infix("bitwise_or", promoted(BITS), "|")
BITWISE_XOR = _infix("bitwise_xor", promoted(BITS), "^")
BITWISE_INVERT = Elementwise(
    "bitwise_invert",
    "invert",
    promoted(BITS),
    code=Code({"b": "!{0}", "iu": "~{0}"}, {"b": "not {0}", "iu": "~{0}"}),
)
BITWISE_LEFT_SHIFT = Elementwise(
    "bitwise_left_shift",
    "left_shift",
    promoted(INTEGERS),
    code=Code("{U}({1}) < 8 * sizeof({T}) ? {U}({0}) << {1} : 0"),
)
BITWISE_RIGHT_SHIFT = Elementwise(
    "bitwise_right_shift",
    "right_shift",
    promoted(INTEGERS),
    code=Code("{U}({1}) < 8 * sizeof({T}) ? {0} >> {1} : -({0} < 0)"),
)
ISNAN = Elementwise("isnan", "isnan", predicate(ALL), code=Code("{0} != {0}", "{0} != {0}"))
ISINF = Elementwise(
    "isinf",
    "isinf",
    predicate(ALL),
    code=Code({"biu": "false", "f": "isinf({0})"}, {"f": "abs({0}) == np.inf"}),
)
ISFINITE = Elementwise(
    "isfinite",
    "isfinite",
    predicate(ALL),
    code=Code({"biu": "true", "f": "isfinite({0})"}, {"f": "abs({0}) < np.inf"}),
)
SIGNBIT = Elementwise(
    "signbit",
    "signbit",
    promoted(ORDERED, dtypes.floating, lambda _: BOOL),
    code=Code("signbit({0})", "reinterpret({0}) < 0"),
)
WHERE = Elementwise(
    "where",
    lambda xp, c, x1, x2: xp.where(c, x1, x2),
    selection,
    (None, Rule(lambda g, a: where(a, g, 0), A), Rule(lambda g, a: where(a, 0, g), A)),
    Code("{0} ? {1} : {2}", "select({0}, {1}, {2})"),
    cost=4,
)


@ufuncs.binary
def equal(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 == x2`."""
    return compare(EQUAL, (x1, x2), out, req)


@ufuncs.binary
def not_equal(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 != x2`."""
    return compare(NOT_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def less(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 < x2`."""
    return compare(LESS, (x1, x2), out, req)


@ufuncs.binary
def less_equal(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 <= x2`."""
    return compare(LESS_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def greater(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 > x2`."""
    return compare(GREATER, (x1, x2), out, req)


@ufuncs.binary
def greater_equal(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 >= x2`."""
    return compare(GREATER_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def logical_and(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether both are non-zero."""
    return elementwise(LOGICAL_AND, (x1, x2), out, req)


@ufuncs.binary
def logical_or(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether either is non-zero."""
    return elementwise(LOGICAL_OR, (x1, x2), out, req)


@ufuncs.binary
def logical_xor(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether exactly one is non-zero."""
    return elementwise(LOGICAL_XOR, (x1, x2), out, req)


@ufuncs.unary
def logical_not(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether `x` is zero."""
    return elementwise(LOGICAL_NOT, (x,), out, req)


@ufuncs.binary
def bitwise_and(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 & x2`."""
    return elementwise(BITWISE_AND, (x1, x2), out, req)


@ufuncs.binary
def bitwise_or(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 | x2`."""
    return elementwise(BITWISE_OR, (x1, x2), out, req)


@ufuncs.binary
def bitwise_xor(x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`x1 ^ x2`."""
    return elementwise(BITWISE_XOR, (x1, x2), out, req)


@ufuncs.unary
def bitwise_invert(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """`~x`."""
    return elementwise(BITWISE_INVERT, (x,), out, req)


@ufuncs.binary
def bitwise_left_shift(
    x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write"
) -> Array:
    """`x1 << x2`."""
    return elementwise(BITWISE_LEFT_SHIFT, (x1, x2), out, req)


@ufuncs.binary
def bitwise_right_shift(
    x1: Any, x2: Any, /, out: Array | None = None, *, req: str = "write"
) -> Array:
    """`x1 >> x2`."""
    return elementwise(BITWISE_RIGHT_SHIFT, (x1, x2), out, req)


@ufuncs.unary
def isnan(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether `x` is NaN."""
    return elementwise(ISNAN, (x,), out, req)


@ufuncs.unary
def isinf(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether `x` is an infinity."""
    return elementwise(ISINF, (x,), out, req)


@ufuncs.unary
def isfinite(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether `x` is neither NaN nor an infinity."""
    return elementwise(ISFINITE, (x,), out, req)


@ufuncs.unary
def signbit(x: Any, /, out: Array | None = None, *, req: str = "write") -> Array:
    """Whether the sign bit is set, as it is for -0.0."""
    return elementwise(SIGNBIT, (x,), out, req)


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(
    condition: Any, x1: Any, x2: Any, /, *, out: Array | None = None, req: str = "write"
) -> Array: ...
@deferrable_with(lambda given: given["x1"] is not None)
def where(
    condition: Any,
    x1: Any = None,
    x2: Any = None,
    /,
    *,
    out: Array | None = None,
    req: str = "write",
) -> Array | tuple[Array, ...]:
    """`x1` where `condition` is true, and `x2` elsewhere. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None and out is None and req == "write":
        return host.as_array("nonzero", condition).nonzero()
    if x1 is None or x2 is None:
        raise ValueError("where: give both x1 and x2, or only the condition")
    return elementwise(WHERE, (condition, x1, x2), out, req)


@deferrable
def compare(
    op: Elementwise, operands: tuple[Any, Any], out: Array | None = None, req: str = "write"
) -> Array:
    """A comparison, which is also right for a Python integer that the array cannot hold."""
    try:
        return elementwise(op, operands, out, req)
    except OverflowError:
        arrays = filter(is_array, host.as_operands(op.name, operands))
        if not any(dtypes.kind(x.dtype) in BITS for x in arrays):
            raise
        # It lies beyond every element, as an infinity does.
        beyond = [(np.inf if x > 0 else -np.inf) if type(x) is int else x for x in operands]
        return elementwise(op, beyond, out, req)


def _isclose(xp: Any, a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):
        near = (abs(a - b) <= atol + rtol * abs(b)) & xp.isfinite(b)
    return near | (a == b) | (equal_nan & xp.isnan(a) & xp.isnan(b))


def _isclose_typing(name: str, operands: Sequence[OperandType]) -> Types:
    values = operands[:2]
    # Integers would lose their last digits in the default float.
    is_exact = all(isinstance(t, type) or dtypes.kind(t) in "biu" for t in values)
    common = dtypes.accumulator(dtypes.promote(name, (*values, FLOAT64) if is_exact else values))
    return (common, common, dtypes.real_part(common), dtypes.real_part(common), BOOL), BOOL


ISCLOSE = Elementwise(
    "isclose",
    _isclose,
    _isclose_typing,
    cost=16,
    code=Code("is_close({0}, {1}, {2}, {3}) || ({4} && {0} != {0} && {1} != {1})"),
)


def isclose(
    a: Any, b: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    return elementwise(ISCLOSE, (a, b, rtol, atol, bool(equal_nan)))


@deferrable
def allclose(
    a: Any, b: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether all elements are close, as a 0-d array: `if await aa.allclose(a, b):`."""
    return isclose(a, b, rtol, atol, equal_nan).all()


@deferrable
def array_equal(a: Any, b: Any, /, equal_nan: bool = False) -> Array:
    """Whether the shapes and all elements are equal, as a 0-d array."""
    a, b = host.as_operands("array_equal", (a, b))
    if inspection.shape(a) != inspection.shape(b):
        return host.copied("array_equal", False)
    same = equal(a, b)
    if equal_nan:
        same = logical_or(same, logical_and(isnan(a), isnan(b)))
    return same.all()


def _nan_to_num(xp: Any, x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    def replaced(part: Any) -> Any:
        finite = xp.where(xp.isinf(part), xp.where(xp.signbit(part), neginf, posinf), part)
        return xp.where(xp.isnan(part), nan, finite)

    if x.dtype.kind != "c":
        return replaced(x)
    result = replaced(x.real).astype(x.dtype)
    result.imag = replaced(x.imag)  # Multiplying an infinity by 1j would make a NaN.
    return result


def _nan_to_num_typing(name: str, operands: Sequence[OperandType]) -> Types:
    dtype = dtypes.promote(name, operands[:1])
    return (dtype, *[dtypes.real_part(dtype)] * 3), dtype


def _by_parts(g: Array, x: Array, test: Any) -> Array:
    """`g` where `test` holds, for the real and imaginary parts apart."""
    if x.dtype.kind != "c":
        return where(test(x), g, 0)
    return where(test(x.real), g.real, 0) + 1j * where(test(x.imag), g.imag, 0)


def _replacement(g: Array, x: Array, test: Any) -> Array:
    found = _by_parts(g, x, test)
    return found.real - found.imag if x.dtype.kind == "c" else found


NAN_TO_NUM = Elementwise(
    "nan_to_num",
    _nan_to_num,
    _nan_to_num_typing,
    cost=16,
    grad=(
        Rule(lambda g, x: _by_parts(g, x, isfinite), X),
        Rule(lambda g, x: _replacement(g, x, isnan), X),
        Rule(lambda g, x: _replacement(g, x, lambda part: part == math.inf), X),
        Rule(lambda g, x: _replacement(g, x, lambda part: part == -math.inf), X),
    ),
    code=Code({"f": "{0} != {0} ? {1} : !isinf({0}) ? {0} : {0} > 0 ? {2} : {3}"}),
)


@deferrable
def nan_to_num(
    x: Any, /, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """`x` with NaN replaced by `nan`, and infinities by the given or the largest finite values."""
    if not copy and isinstance(x, np.ndarray):
        raise TypeError("nan_to_num: copy=False can write only to an Array, not to an ndarray")
    array = host.as_array("nan_to_num", x)
    if dtypes.kind(array.dtype) in "biu":
        return copying.copy(array) if copy else array
    limits = inspection.finfo(array.dtype)
    ends = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return elementwise(NAN_TO_NUM, (array, nan, *ends), None if copy else array)
