"""The dtype rules, stated apart from the code that they check."""

import ml_dtypes
import numpy as np

BOOL = np.dtype(bool)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("f2", "f4", "f8"))
COMPLEX64, COMPLEX128 = map(np.dtype, ("c8", "c16"))
INT64, UINT64 = map(np.dtype, ("i8", "u8"))

SIGNED = [np.dtype(f"i{size}") for size in (1, 2, 4, 8)]
UNSIGNED = [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
HALVES = [FLOAT16, BFLOAT16]
FLOATS = [*HALVES, FLOAT32, FLOAT64]
DTYPES = [BOOL, *SIGNED, *UNSIGNED, *FLOATS, COMPLEX64, COMPLEX128]


def kind(dtype):
    return "f" if dtype == BFLOAT16 else dtype.kind


def promoted(a, b):
    """What arrays of two dtypes combine to, or None if that is an error."""
    low, high = sorted((a, b), key=lambda dtype: ("buifc".index(kind(dtype)), dtype.itemsize))
    match kind(low) + kind(high):
        case "ui":
            size = max(2 * low.itemsize, high.itemsize)
            return np.dtype(f"i{size}") if size <= 8 else None
        case "ff" if low != high and high in HALVES:
            return FLOAT32
        case "fc" if low == FLOAT64:
            return COMPLEX128
    return high


def with_scalar(dtype, scalar):
    """What an array and a Python scalar combine to."""
    if isinstance(scalar, complex):
        return as_complex(dtype)
    if isinstance(scalar, float):
        return floating(dtype)
    return INT64 if dtype == BOOL and type(scalar) is int else dtype


# From an operator's input dtype to its result's.


def same(dtype):
    return dtype


def always(result):
    return lambda _: np.dtype(result)


boolean = always(BOOL)
index = always(INT64)


def floating(dtype):
    return dtype if kind(dtype) in "fc" else FLOAT32


def real(dtype):
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def real_floating(dtype):
    return real(floating(dtype))


def as_complex(dtype):
    return COMPLEX128 if real(dtype) == FLOAT64 else COMPLEX64


def total(dtype):
    return {"b": INT64, "i": INT64, "u": UINT64}.get(kind(dtype), dtype)
