"""16-bit floats, which a loop holds as the equal float32.

For each dtype, `round_` gives the nearest such value, and `load_` and `store_` convert its bits.
LLVM's own 16-bit types would call functions that may be missing, on a processor without F16C.

16-bit floats are computed in float32 and rounded to nearest even after every step, as they are by
tiles. Their sums are rounded to float32 and then to 16 bits.
"""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32, int32 as i32

from aarray.backends.jit.functions import Real, inlined
from aarray.backends.jit.instructions import reinterpret, select

_EXPONENT = 0x7F800000
_REBIAS = (127 - 15) << 10  # Between float16's exponent and float32's.
_TINY, _MAX = f32(2**-14), f32(65_504)
_TINY_BITS, _MAX_BITS = _TINY.view(i32), _MAX.view(i32)


@inlined
def round_to_odd(x: Real) -> Real:
    """A float64 as a float32 whose last bit is set if it is inexact, so that it makes no tie."""
    near = f32(x)
    truncated = reinterpret(near) - i32(abs(near) > abs(x))
    return reinterpret(i32(truncated | i32(near != x)))


@inlined
def round_float16(x: Real) -> Real:
    bits = min(max(reinterpret(abs(x)), _TINY_BITS), _MAX_BITS)
    # A sum with this has its last digit where the result has, so the processor does the rounding.
    rounder = reinterpret(i32(bits & _EXPONENT)) * f32(2**13)
    size = abs(x) + rounder - rounder
    return np.copysign(select(size > _MAX, f32(np.inf), size), x)


@inlined
def load_float16(bits: Real) -> Real:
    size = i32(bits & 0x7FFF)
    normal = i32((size + select(size >= 0x7C00, i32(2 * _REBIAS), _REBIAS)) << 13)
    size = select(size < 0x400, reinterpret(f32(size) * f32(2**-24)), normal)
    return reinterpret(i32(size | (bits & 0x8000) << 16))


@inlined
def store_float16(x: Real) -> Real:
    normal = i32(reinterpret(abs(x)) >> 13) - select(abs(x) <= _MAX, i32(_REBIAS), 2 * _REBIAS)
    size = select(abs(x) < _TINY, i32(abs(x) * f32(2**24)), normal)
    return np.uint16(size | (reinterpret(x) >> 16) & 0x8000)


@inlined
def round_bfloat16(x: Real) -> Real:
    bits = reinterpret(x)
    # A NaN must neither carry into its sign nor lose all its set digits.
    rounded = select(x != x, i32(bits | 0x400000), bits + 0x7FFF + (bits >> 16 & 1))
    return reinterpret(i32(rounded & ~0xFFFF))


@inlined
def load_bfloat16(bits: Real) -> Real:
    return reinterpret(i32(bits << 16))


@inlined
def store_bfloat16(x: Real) -> Real:
    return np.uint16(reinterpret(x) >> 16)
