"""The rules by which elementwise operators choose dtypes.

With NumPy's types, an operator whose kernel is a ufunc asks that first: see `core/operators.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aarray.core import dtypes
from aarray.core.dtypes import BOOL, FLOAT64, INT64, UINT64, DType, OperandType
from aarray.core.operators import Typing

ALL = "biufc"
NUMBERS = "iufc"
ORDERED = "biuf"
REALS = "iuf"
BITS = "biu"
INTEGERS = "iu"

Types = tuple[Sequence[DType], DType]


def promoted(
    kinds: str,
    compute: Callable[[DType], DType] = lambda dtype: dtype,
    result: Callable[[DType], DType] = lambda dtype: dtype,
) -> Typing:
    """Operands combine to one dtype of `kinds`; `compute` and then `result` map it."""

    def rule(name: str, operands: Sequence[OperandType]) -> Types:
        common = dtypes.promote(name, operands)
        dtypes.require_kind(name, common, kinds)
        common = compute(common)
        return [common] * len(operands), result(common)

    return rule


def floating(kinds: str) -> Typing:
    """Integers and bools become the default float."""
    return promoted(kinds, compute=dtypes.floating)


def predicate(kinds: str) -> Typing:
    return promoted(kinds, result=lambda _: BOOL)


def comparison(name: str, operands: Sequence[OperandType]) -> Types:
    common = dtypes.promote(name, operands)
    arrays = [operand for operand in operands if not isinstance(operand, type)]
    if INT64 in arrays and UINT64 in arrays:  # No type holds both, but NumPy can compare them.
        return arrays, BOOL
    if dtypes.kind(common) == "f" and "f" not in map(dtypes.kind, arrays):
        common = FLOAT64  # Rounding integers to the default float would make unequal ones equal.
    return [common] * len(operands), BOOL


def logical(name: str, operands: Sequence[OperandType]) -> Types:
    return [BOOL] * len(operands), BOOL


def selection(name: str, operands: Sequence[OperandType]) -> Types:
    common = dtypes.promote(name, operands[1:])
    return [BOOL, common, common], common
