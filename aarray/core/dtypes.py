"""The data types, and how they combine."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

import aarray_engine as engine
from aarray.core.settings import settings

DType: TypeAlias = "np.dtype[Any]"
#: An operand's type: a dtype, or `bool`, `int`, `float` or `complex` for a Python scalar.
OperandType: TypeAlias = "np.dtype[Any] | type"

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

# Kinds are NumPy's letters: bool, signed, unsigned, float (bfloat16 too) and complex.
_KINDS: dict[DType, str] = {
    np.dtype(code): np.dtype(code).kind
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
}
_SCALAR_KINDS: dict[type, str] = {bool: "b", int: "i", float: "f", complex: "c"}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_KIND_NAMES = {"b": "bool", "i": "integer", "u": "integer", "f": "real floating", "c": "complex"}


def bfloat16() -> DType:
    import ml_dtypes  # Slow to import, so not before someone asks.

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    _KINDS[dtype] = "f"
    return dtype


def follows_numpy() -> bool:
    """Whether results take NumPy's dtypes, and not those that keep to the default float."""
    return settings.types == "numpy"


def default_float() -> DType:
    return FLOAT32 if settings.default_float == "float32" and not follows_numpy() else FLOAT64


class ByteOrderError(TypeError):
    """A cast or a view was asked for in a byte order that no array has."""


def as_dtype(given: Any, name: str, any_order: bool = False) -> DType:
    """The supported dtype that `given` names, in native byte order.

    `any_order` is for a dtype that describes foreign values, and not the bytes of a result.
    """
    try:
        dtype = bfloat16() if isinstance(given, str) and given == "bfloat16" else np.dtype(given)
    except (SyntaxError, TypeError, ValueError):
        raise TypeError(f"{name}: {given!r} is not a dtype") from None
    if not dtype.isnative:
        native = as_dtype(dtype.newbyteorder("="), name)
        if any_order:
            return native
        problem = f"{name}: arrays have native byte order, and {dtype.str!r} does not"
        remedy = (
            f"Use it on the ndarray from `await x.numpy()`, or {native.name!r} if the order does "
            "not matter."
        )
        if name in ("astype", "view"):  # There, the order is what the call is for.
            raise ByteOrderError(f"{problem}. {remedy}")
        engine.warn(f"{problem}, so the result is in native order. {remedy}", RuntimeWarning)
        return native
    if dtype not in _KINDS and not ("ml_dtypes" in sys.modules and dtype == bfloat16()):
        raise TypeError(f"{name}: dtype {dtype} is not supported; arrays hold numbers and bools")
    return dtype


def kind(operand: OperandType) -> str:
    return _SCALAR_KINDS[operand] if isinstance(operand, type) else _KINDS[operand]


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and _KINDS[dtype] == "f"


def accumulator(dtype: DType) -> DType:
    """The type in which to add up values of `dtype`, so that they are rounded once."""
    return FLOAT32 if is_half(dtype) else dtype


def floating(dtype: DType) -> DType:
    """`dtype` if it can hold fractions, or else the default float."""
    return dtype if _KINDS[dtype] in "fc" else default_float()


def double_in_numpy(dtype: DType) -> DType:
    """`floating`, for a function whose results NumPy always gives in double precision."""
    return np.result_type(accumulator(dtype), FLOAT64) if follows_numpy() else floating(dtype)


def real_part(dtype: DType) -> DType:
    return FLOAT32 if dtype == COMPLEX64 else FLOAT64 if dtype == COMPLEX128 else dtype


def complex_of(dtype: DType) -> DType:
    return COMPLEX128 if floating(dtype) in (FLOAT64, COMPLEX128) else COMPLEX64


def promote(name: str, operands: Iterable[OperandType]) -> DType:
    """The type that operands combine to. A Python scalar changes it only to raise its kind."""
    types = list(operands)
    dtypes = {operand for operand in types if not isinstance(operand, type)}
    own_rank = max((_RANKS[_KINDS[dtype]] for dtype in dtypes), default=0)
    if own_rank >= _RANKS["f"] and not follows_numpy():
        dtypes = {dtype for dtype in dtypes if _KINDS[dtype] in "fc"}
    if len(dtypes) > 1 and follows_numpy():
        result = _numpys_promotion(dtypes)
    elif len(dtypes) > 1:
        result = np.result_type(*map(accumulator, dtypes))
        if own_rank == _RANKS["i"] and result.kind == "f":
            listed = " and ".join(sorted(map(str, dtypes)))
            raise TypeError(f"{name}: no integer type holds {listed}. Cast one with astype.")
    else:
        result = dtypes.pop() if dtypes else BOOL
    rank = max(_RANKS[kind(operand)] for operand in types)
    if rank == own_rank:
        return result
    return INT64 if rank == 1 else default_float() if rank == 2 else complex_of(result)


def _numpys_promotion(dtypes: set[DType]) -> DType:
    try:
        return np.result_type(*dtypes)
    except TypeError:  # It has none for bfloat16 beside some types, where its ufuncs use float32.
        return np.result_type(*map(accumulator, dtypes))


def numpys_loop(ufunc: str, operands: Sequence[OperandType]) -> tuple[list[DType], DType] | None:
    """The dtypes in which NumPy's ufunc would compute, and its result's. None if it refuses."""
    given = [BOOL if operand is bool else operand for operand in operands]
    try:
        *computes, result = getattr(np, ufunc).resolve_dtypes((*given, None))
    except TypeError:
        return None
    return (computes, result) if result in _KINDS else None


def require_kind(name: str, dtype: DType, kinds: str) -> None:
    if _KINDS[dtype] not in kinds:
        wanted = " or ".join(dict.fromkeys(_KIND_NAMES[letter] for letter in kinds))
        raise TypeError(f"{name}: needs {wanted} values, not {dtype}")


def require_same_kind_cast(name: str, source: DType, target: DType) -> None:
    """Refuse a cast that NumPy's `same_kind` rule does."""
    if "buifc".index(_KINDS[source]) > "buifc".index(_KINDS[target]):
        raise TypeError(
            f"{name}: cannot store {source} values in an array of {target}. Cast with astype."
        )


def require_cast(name: str, source: DType, target: DType) -> None:
    """Refuse the one explicit cast that silently loses half of each value."""
    if _KINDS[source] == "c" and _KINDS[target] not in "cb":
        raise TypeError(f"{name}: cannot cast {source} to {target}. Take real() or abs() first.")
