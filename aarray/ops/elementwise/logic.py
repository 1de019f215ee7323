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
    from aarray.core.types import ArrayLike, Req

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
def equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether each pair of elements is equal, as ``x1 == x2`` gives it.

    NaN equals nothing. To compare whole arrays, use `array_equal` or `allclose`.

    {binary}

    Examples
    --------
    >>> await aa.equal([1, 2], 2).tolist()
    [False, True]
    """
    return compare(EQUAL, (x1, x2), out, req)


@ufuncs.binary
def not_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether each pair of elements differs, as ``x1 != x2`` gives it.

    NaN differs from everything, and from itself too.

    {binary}
    """
    return compare(NOT_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def less(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether ``x1 < x2``, for each pair of elements.

    {binary}
    """
    return compare(LESS, (x1, x2), out, req)


@ufuncs.binary
def less_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether ``x1 <= x2``, for each pair of elements.

    {binary}
    """
    return compare(LESS_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def greater(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether ``x1 > x2``, for each pair of elements.

    {binary}
    """
    return compare(GREATER, (x1, x2), out, req)


@ufuncs.binary
def greater_equal(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether ``x1 >= x2``, for each pair of elements.

    {binary}
    """
    return compare(GREATER_EQUAL, (x1, x2), out, req)


@ufuncs.binary
def logical_and(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether both elements of each pair are non-zero.

    {binary}

    Examples
    --------
    >>> await aa.logical_and([0, 1, 2], 4).tolist()
    [False, True, True]
    """
    return elementwise(LOGICAL_AND, (x1, x2), out, req)


@ufuncs.binary
def logical_or(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether either element of each pair is non-zero.

    {binary}
    """
    return elementwise(LOGICAL_OR, (x1, x2), out, req)


@ufuncs.binary
def logical_xor(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Whether exactly one element of each pair is non-zero.

    {binary}
    """
    return elementwise(LOGICAL_XOR, (x1, x2), out, req)


@ufuncs.unary
def logical_not(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether each element is zero.

    {unary}
    """
    return elementwise(LOGICAL_NOT, (x,), out, req)


@ufuncs.binary
def bitwise_and(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The bits that are set in both integers or bools, as ``x1 & x2`` gives them.

    {binary}

    Examples
    --------
    >>> await aa.bitwise_and([5, 6], 3).tolist()
    [1, 2]
    """
    return elementwise(BITWISE_AND, (x1, x2), out, req)


@ufuncs.binary
def bitwise_or(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The bits that are set in either integer or bool, as ``x1 | x2`` gives them.

    {binary}
    """
    return elementwise(BITWISE_OR, (x1, x2), out, req)


@ufuncs.binary
def bitwise_xor(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """The bits in which two integers or bools differ, as ``x1 ^ x2`` gives them.

    {binary}
    """
    return elementwise(BITWISE_XOR, (x1, x2), out, req)


@ufuncs.unary
def bitwise_invert(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Flip every bit of each integer, or negate each bool, as ``~x`` does.

    {unary}
    """
    return elementwise(BITWISE_INVERT, (x,), out, req)


@ufuncs.binary
def bitwise_left_shift(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Shift the integers `x1` left by `x2` bits, as ``x1 << x2`` does.

    {binary}
    """
    return elementwise(BITWISE_LEFT_SHIFT, (x1, x2), out, req)


@ufuncs.binary
def bitwise_right_shift(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, req: Req = "write"
) -> Array:
    """Shift the integers `x1` right by `x2` bits, as ``x1 >> x2`` does. The sign stays.

    {binary}
    """
    return elementwise(BITWISE_RIGHT_SHIFT, (x1, x2), out, req)


@ufuncs.unary
def isnan(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether each element is NaN.

    {unary}
    """
    return elementwise(ISNAN, (x,), out, req)


@ufuncs.unary
def isinf(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether each element is an infinity, of either sign.

    {unary}
    """
    return elementwise(ISINF, (x,), out, req)


@ufuncs.unary
def isfinite(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether each element is neither NaN nor an infinity.

    {unary}

    Examples
    --------
    >>> await aa.isfinite([1.0, aa.inf, aa.nan]).tolist()
    [True, False, False]
    """
    return elementwise(ISFINITE, (x,), out, req)


@ufuncs.unary
def signbit(x: ArrayLike, /, out: Array | None = None, *, req: Req = "write") -> Array:
    """Whether each element has its sign bit set, as negative numbers and -0.0 have.

    {unary}
    """
    return elementwise(SIGNBIT, (x,), out, req)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(
    condition: ArrayLike,
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    out: Array | None = None,
    req: Req = "write",
) -> Array: ...
@deferrable_with(lambda given: given["x1"] is not None)
def where(
    condition: ArrayLike,
    x1: ArrayLike | None = None,
    x2: ArrayLike | None = None,
    /,
    *,
    out: Array | None = None,
    req: Req = "write",
) -> Array | tuple[Array, ...]:
    """Choose each element from `x1` where `condition` is true, and from `x2` elsewhere.

    Parameters
    ----------
    condition : array_like
        Bools, or numbers that count as true unless they are zero.
    x1, x2 : array_like, optional
        The values to choose from. They broadcast with `condition`.
    {out}

    Returns
    -------
    Array or tuple of Array
        The chosen values or, given only a condition, the indices that `nonzero` gives.

    Raises
    ------
    ValueError
        At the call, if only one of `x1` and `x2` is given, or the shapes do not broadcast.

    Examples
    --------
    >>> x = aa.asarray([3, -1, 2])
    >>> await aa.where(x > 0, x, 0).tolist()
    [3, 0, 2]
    """
    if x1 is None and x2 is None and out is None and req == "write":
        return host.as_array("nonzero", condition).nonzero()
    if x1 is None or x2 is None:
        raise ValueError("where: give both x1 and x2, or only the condition")
    return elementwise(WHERE, (condition, x1, x2), out, req)


@deferrable
def compare(
    op: Elementwise, operands: tuple[Any, Any], out: Array | None = None, req: Req = "write"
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
    a: ArrayLike,
    b: ArrayLike,
    /,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Whether each pair of elements is equal within a tolerance.

    The test is ``abs(a - b) <= atol + rtol * abs(b)``. An infinity is close only to itself.

    Parameters
    ----------
    a, b : array_like
        The values, which broadcast to one shape. `b` is the reference.
    rtol, atol : array_like
        The relative and the absolute tolerance.
    equal_nan : bool
        Whether NaN is close to NaN.

    Examples
    --------
    >>> await aa.isclose([1.0, 1.1], 1.001, rtol=0.01).tolist()
    [True, False]
    """
    return elementwise(ISCLOSE, (a, b, rtol, atol, bool(equal_nan)))


@deferrable
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    /,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` is true of every pair of elements.

    Parameters
    ----------
    a, b : array_like
        The values, which broadcast to one shape. `b` is the reference.
    rtol, atol : array_like
        The relative and the absolute tolerance.
    equal_nan : bool
        Whether NaN is close to NaN.

    Returns
    -------
    Array
        A 0-d array of bool, where NumPy gives a Python bool. Await it before you test it.

    Examples
    --------
    >>> if await aa.allclose([0.1 + 0.2], [0.3]):
    ...     print("close")
    close
    """
    return isclose(a, b, rtol, atol, equal_nan).all()


@deferrable
def array_equal(a: ArrayLike, b: ArrayLike, /, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and equal elements.

    Parameters
    ----------
    a, b : array_like
        The arrays. They do not broadcast, and their dtypes may differ.
    equal_nan : bool
        Whether NaN equals NaN.

    Returns
    -------
    Array
        A 0-d array of bool, where NumPy gives a Python bool. Await it before you test it.
    """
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
    x: ArrayLike,
    /,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    """Replace NaN and the infinities by finite numbers.

    Parameters
    ----------
    x : array_like
        The values. The two parts of a complex number are treated separately.
    copy : bool
        With False, the result is written to `x`.
    nan : array_like
        What replaces NaN.
    posinf, neginf : array_like, optional
        What replaces the infinities. By default, the greatest and least finite values of the dtype.

    Raises
    ------
    TypeError
        At the call, if `copy` is False and `x` is an ndarray.

    Examples
    --------
    >>> await aa.nan_to_num([aa.nan, aa.inf, 1.0], posinf=9).tolist()
    [0.0, 9.0, 1.0]
    """
    if not copy and isinstance(x, np.ndarray):
        raise TypeError("nan_to_num: copy=False can write only to an Array, not to an ndarray")
    array = host.as_array("nan_to_num", x)
    if dtypes.kind(array.dtype) in "biu":
        return copying.copy(array) if copy else array
    limits = inspection.finfo(array.dtype)
    ends = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return elementwise(NAN_TO_NUM, (array, nan, *ends), None if copy else array)
