"""The inline float64 functions against values of 40 digits."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special

pytest.importorskip("numba")

import numba

from aarray.backends.jit import double

EDGES = [5e-324, 2.2250738585072014e-308, 0.5**0.5, 1, 6, 20, 709.782712893384, 745.1332191019411]
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e308, -1e308])


def samples():
    rng = np.random.default_rng(0)
    near = (np.array(EDGES).view(np.int64)[:, None] + np.arange(-1, 3)).view(float).ravel()
    sizes = [rng.uniform(0, top, 1500) for top in (0.5, 2, 7, 750)]
    sizes = np.concatenate([*sizes, 10.0 ** rng.uniform(-320, 2.5, 1000), near[near > 0]])
    return np.concatenate([sizes, -sizes])


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf"])
def test_it_is_within_4_ulp_and_right_for_special_values(name):
    function, usual = getattr(double, name), getattr(np, name, scipy.special.erf)

    @numba.njit(error_model="numpy")
    def mapped(x):
        return np.array([function(each) for each in x])

    x = np.concatenate([samples(), SPECIAL])
    with np.errstate(all="ignore"):
        found, rough = mapped(x), usual(x)
    is_exact = ~np.isfinite(rough) | np.isin(x, SPECIAL) & (name != "log") | (x == 0)
    np.testing.assert_array_equal(found[is_exact], rough[is_exact])
    is_number = ~np.isnan(rough)
    np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(rough[is_number]))
    with mpmath.workdps(40):
        for each, value in zip(x[~is_exact], found[~is_exact], strict=True):
            true = getattr(mpmath, name)(mpmath.mpf(each))
            assert abs(value - true) <= 4 * math.ulp(float(true)), each
