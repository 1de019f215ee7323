"""float64 functions with no branch and no call, so that a loop around them vectorises.

Each is within 4 ULP of the true value. `exp` and `log` use Taylor's series, and `erf` Chebyshev
interpolants that were computed with 60 digits.
"""

from __future__ import annotations

import math

import numpy as np
from numpy import float64 as f64, int64 as i64

from aarray.backends.jit.functions import Real, inlined, polynomial
from aarray.backends.jit.instructions import fma, reinterpret, select

# (expm1(r) - r) / r², for |r| ≤ 0.35
_EXP = polynomial(*(1 / math.factorial(power) for power in range(2, 14)), dtype=f64)
# (2 atanh(s) - 2s) / s³, of s², for |s| ≤ 0.172
_LOG = polynomial(*(2 / odd for odd in range(3, 23, 2)), dtype=f64)
# erf(x) / x - 1, of x², for |x| ≤ 1
_ERF = polynomial(
    *(0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777),
    *(0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707),
    *(-1.492473690741966e-05, 1.6447424703317362e-06, -1.6208483801871705e-07),
    *(1.3720064546777686e-08, -7.795898827002142e-10),
    dtype=f64,
)
# erfc(x) exp(x²), of (x - 2) / (x + 2), for x from 1 to 6
_SCALED_ERFC = polynomial(
    *(0.2553956763105057, -0.4271858474139585, 0.24165819424248763, -0.07897858101571269),
    *(0.0037328924016564484, 0.006997461739200575, -0.0008471431229415333),
    *(-0.0009819771114740715, 4.355265359817883e-05, 0.00017436477257256738),
    *(2.7560352756678313e-05, -2.7640727821912852e-05, -1.4166339069117108e-05),
    *(1.859427387429402e-06, 4.146302183268488e-06, -2.22812957637235e-07),
    dtype=f64,
)

_LN2, _LN2_LOW, _LOG2_E = math.log(2), 2.3190468138462996e-17, 1 / math.log(2)
_ROUNDER = 1.5 * 2**52  # Adding it rounds to a whole number, which is then the sum's lowest bits.
_SQRT_HALF_BITS = int(f64(math.sqrt(0.5)).view(i64))
_TINY = float(np.finfo(f64).tiny)


@inlined
def _at_most(x: Real, high: float) -> Real:
    """NaN passes."""
    return select(x > high, high, x)


@inlined
def _power_of_two(k: Real) -> Real:
    return reinterpret(i64((k + 1023) << 52))


@inlined
def _split_exp(x: Real) -> tuple[Real, Real]:
    """`q` and `k` such that `exp(x)` is `(1 + q) * 2**k`."""
    shifted = fma(x, _LOG2_E, _ROUNDER)
    whole = shifted - _ROUNDER
    r = fma(whole, -_LN2_LOW, fma(whole, -_LN2, x))
    return fma(r * r, _EXP(r), r), reinterpret(shifted) - reinterpret(_ROUNDER)


@inlined
def exp(x: Real) -> Real:
    vanishes = x < -746.0
    q, k = _split_exp(_at_most(select(vanishes, 0.0, x), 710.0))
    # Two steps reach subnormals and infinity with one rounding.
    scaled = (q + 1.0) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))
    return select(vanishes, 0.0, scaled)


@inlined
def tanh(x: Real) -> Real:
    q, k = _split_exp(_at_most(abs(x) * 2.0, 40.0))
    power = _power_of_two(k)
    grown = fma(power, q, power - 1.0)
    return np.copysign(grown / (grown + 2.0), x)


@inlined
def log(x: Real) -> Real:
    is_subnormal = x < _TINY
    bits = reinterpret(select(is_subnormal, x * 2.0**52, x)) - _SQRT_HALF_BITS
    f = reinterpret(i64((bits & (2**52 - 1)) + _SQRT_HALF_BITS)) - 1.0
    e = f64(np.int32(bits >> 52)) - select(is_subnormal, 52.0, 0.0)
    s = f / (f + 2.0)
    usual = fma(e, _LN2, fma(e, _LN2_LOW, fma(-s, fma(-s * s, _LOG(s * s), f), f)))
    special = select(x == 0.0, -np.inf, select(x > 0.0, x, np.nan))
    return select((x > 0.0) & (x < np.inf), usual, special)


@inlined
def erf(x: Real) -> Real:
    size = _at_most(abs(x), 6.0)
    square = size * size
    q, k = _split_exp(-square)
    tail = _SCALED_ERFC((size - 2.0) / (size + 2.0)) * _power_of_two(k)
    small = fma(size, _ERF(square), size)
    return np.copysign(select(size < 1.0, small, 1.0 - fma(tail, q, tail)), x)
