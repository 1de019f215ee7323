"""float32 functions with no branch and no call, so that a loop around them vectorises.

Each is within 4 ULP of the true value for every float32. The polynomials are minimax fits of the
result's relative error, by Lawson's iteration, with the coefficients rounded one at a time from
the lowest. Where float32 would lose that accuracy, the inner steps use float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import float32 as f32, float64 as f64, int32 as i32, int64 as i64

from aarray.backends.jit.instructions import fma, reinterpret, select

Real = Any  # Numba infers the types.


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Callable[..., Any]
    compiled = numba.njit(forceinline=True, error_model="numpy", **options)(function)
    return compiled


def polynomial(*coefficients: float, dtype: type = f32) -> Callable[..., Any]:
    """Horner's rule, unrolled, for coefficients from the lowest power up."""
    *lower, highest = (float(dtype(coefficient)) for coefficient in coefficients)
    terms = repr(highest)
    for coefficient in reversed(lower):
        terms = f"fma(x, {terms}, {coefficient!r})"
    return inlined(eval(f"lambda x: {terms}", {"fma": fma}))


# (expm1(r) - r) / r², for |r| ≤ 0.35
_EXP = polynomial(0.49999997, 0.16666542, 0.041667428, 0.0083668735, 0.0013872194)
# (log1p(f) - f) / f², for 1 + f from √½ to √2
_LOG = polynomial(
    *(-0.49999988, 0.33333325, -0.250016, 0.20002, -0.16608763),
    *(0.14181219, -0.13244689, 0.12908499, -0.07622862),
)
# erf(x) / x - 1, of x², for |x| ≤ 1
_ERF = polynomial(
    0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-05
)
# log(erfc(1 + t)), for t from 0 to 3
_LOG_ERFC = polynomial(
    -1.8496056, -2.6389627, -0.8431736, -0.041251972, 0.009426999, -0.0014565426, 8.236324e-05
)
# Φ(-t) exp(t² / 2) (t + 3), of t / (t + 3), for t from 0 to 15
_NORMAL_TAIL = polynomial(
    *(1.5, -2.0904877, 1.0692277, 0.205546, -0.25536624),
    *(-0.117036484, 0.00051067275, 0.15343188, -0.06695308),
)

_LN2, _LOG2_E = math.log(2), 1 / math.log(2)
_LN2_HIGH = float(f32(_LN2))
_LN2_LOW = _LN2 - _LN2_HIGH
# Adding one of these rounds to a whole number, which then stands in the sum's lowest bits.
_ROUNDER, _WIDE_ROUNDER = f32(1.5 * 2**23), 1.5 * 2**52
_SQRT_HALF_BITS = int(f32(math.sqrt(0.5)).view(i32))
_TINY = np.finfo(f32).tiny


@inlined
def _clamp(x: Real, low: float, high: float) -> Real:
    """NaN passes."""
    x = select(x < f32(low), f32(low), x)
    return select(x > f32(high), f32(high), x)


@inlined
def _nearest(x: Real, scale: float) -> tuple[Real, Real]:
    """The whole number nearest to `x * scale`, as a float and as an integer."""
    shifted = fma(x, scale, _ROUNDER)
    return shifted - _ROUNDER, i32(reinterpret(shifted) - reinterpret(_ROUNDER))


@inlined
def _power_of_two(k: Real) -> Real:
    return reinterpret(i32((k + 127) << 23))


@inlined
def _scaled(x: Real, k: Real) -> Real:
    """`x * 2**k` in two steps, to reach subnormals and infinity with one rounding."""
    half = i32(k >> 1)
    return x * _power_of_two(half) * _power_of_two(i32(k - half))


@inlined
def _small_expm1(r: Real) -> Real:
    return fma(r * r, _EXP(r), r)


@inlined
def _split_exp(x: Real) -> tuple[Real, Real]:
    """`q` and `k` such that `exp(x)` is `(1 + q) * 2**k`."""
    whole, k = _nearest(x, _LOG2_E)
    return _small_expm1(fma(whole, -_LN2_LOW, fma(whole, -_LN2_HIGH, x))), k


@inlined
def exp(x: Real) -> Real:
    # A result that rounds to zero is not computed: underflow is slow on some processors.
    vanishes = x < f32(-104)
    q, k = _split_exp(_clamp(select(vanishes, f32(0), x), -104, 89))
    return select(vanishes, f32(0), _scaled(q + f32(1), k))


@inlined
def exp2(x: Real) -> Real:
    x = _clamp(x, -151, 129)
    whole, k = _nearest(x, 1.0)
    return _scaled(_small_expm1((x - whole) * f32(_LN2)) + f32(1), k)


@inlined
def expm1(x: Real) -> Real:
    q, k = _split_exp(_clamp(x, -20, 89))
    half = _power_of_two(i32(k - 1))  # The whole power may overflow where the result does not.
    return select(abs(x) < f32(2**-26), x, fma(half, q, half - f32(0.5)) * f32(2))


@inlined
def tanh(x: Real) -> Real:
    q, k = _split_exp(_clamp(abs(x) * f32(2), 0, 20))
    power = _power_of_two(k)
    grown = fma(power, q, power - f32(1))
    return np.copysign(grown / (grown + f32(2)), x)


@inlined
def _split_log(x: Real) -> tuple[Real, Real]:
    """`e` and `log(m)` such that a positive `x` is `m * 2**e`, with `m` near 1."""
    is_subnormal = x < _TINY
    bits = i32(reinterpret(select(is_subnormal, x * f32(2**23), x)) - _SQRT_HALF_BITS)
    f = reinterpret(i32((bits & 0x7FFFFF) + _SQRT_HALF_BITS)) - f32(1)
    return f32(i32(bits >> 23)) - select(is_subnormal, f32(23), 0), fma(f * f, _LOG(f), f)


@inlined
def _where_log_is_finite(x: Real, usual: Real) -> Real:
    special = select(x == f32(0), f32(-np.inf), select(x > f32(0), x, np.nan))
    return select((x > f32(0)) & (x < f32(np.inf)), usual, special)


@inlined
def log(x: Real) -> Real:
    e, rest = _split_log(x)
    return _where_log_is_finite(x, fma(e, _LN2_HIGH, fma(e, _LN2_LOW, rest)))


@inlined
def log2(x: Real) -> Real:
    e, rest = _split_log(x)
    return _where_log_is_finite(x, fma(rest, _LOG2_E, e))


@inlined
def log10(x: Real) -> Real:
    e, rest = _split_log(x)
    return _where_log_is_finite(x, f32(fma(f64(e), _LN2, rest) * (1 / math.log(10))))


@inlined
def log1p(x: Real) -> Real:
    rounded = x + f32(1)
    e, rest = _split_log(rounded)
    lost = (x - (rounded - f32(1))) / rounded
    usual = fma(e, _LN2_HIGH, fma(e, _LN2_LOW, rest + lost))
    return select(x == f32(0), x, _where_log_is_finite(rounded, usual))


@inlined
def erf(x: Real) -> Real:
    size = _clamp(abs(x), 0, 4)
    q, k = _split_exp(_LOG_ERFC(size - f32(1)))
    large = fma(q + f32(1), -_power_of_two(k), 1)
    return np.copysign(select(size < f32(1), fma(size, _ERF(size * size), size), large), x)


@inlined
def _wide_exp(x: Real) -> Real:
    """In float64, for `|x|` up to 700, but only a little more accurate than float32."""
    shifted = fma(x, _LOG2_E, _WIDE_ROUNDER)
    power = reinterpret(i64((reinterpret(shifted) + 1023) << 52))
    return fma(power, _small_expm1(fma(shifted - _WIDE_ROUNDER, -_LN2, x)), power)


@inlined
def sigmoid(x: Real) -> Real:
    small = exp(-abs(x))
    return select(x < f32(0), small, 1) / (small + f32(1))


@inlined
def _gated(x: Real, logit: Real) -> Real:
    """`x * sigmoid(logit)`. At minus infinity that is NaN, as it is by the plain formula."""
    product = f32(f64(x) / (1 + _wide_exp(-logit)))
    return select(logit < -119, x * f32(0), product)


@inlined
def silu(x: Real) -> Real:
    return _gated(x, f64(_clamp(x, -120, 40)))


@inlined
def gelu_tanh(x: Real) -> Real:
    t = f64(_clamp(x, -12, 12))
    return _gated(x, t * fma(t * t, 0.044715, 1) * math.sqrt(8 / math.pi))


@inlined
def _wide_normal_cdf(x: Real) -> Real:
    t = f64(_clamp(abs(x), 0, 15))
    inverse = 1 / (t + 3)
    tail = _wide_exp(t * t * -0.5) * inverse * _NORMAL_TAIL(t * inverse)
    return select(x > f32(0), 1 - tail, select(t >= 15, 0.0, tail))


@inlined
def normal_cdf(x: Real) -> Real:
    return f32(_wide_normal_cdf(x))


@inlined
def gelu(x: Real) -> Real:
    return f32(x * _wide_normal_cdf(x))


@inlined
def sign(x: Real) -> Real:
    """For any type."""
    return select(x != x, x, i32(x > 0) - i32(x < 0))


@inlined
def greater_of(a: Real, b: Real) -> Real:
    """For any type. NaN wins. Of two zeros the second does, so that relu gives no -0."""
    return select((a > b) | (a != a), a, b)


@inlined
def lesser_of(a: Real, b: Real) -> Real:
    return select((a < b) | (a != a), a, b)
