"""Distributions, and a check of their moments."""

import math

import numpy as np

import aarray as aa

#: Positional arguments before `size`, the mean, the variance and the default dtype.
SAMPLERS = {
    "random": ((), 1 / 2, 1 / 12, "float32"),
    "uniform": ((-1, 3), 1, 16 / 12, "float32"),
    "standard_normal": ((), 0, 1, "float32"),
    "normal": ((1, 2), 1, 4, "float32"),
    "lognormal": ((1, 0.5), math.exp(1.125), math.expm1(0.25) * math.exp(2.25), "float32"),
    "exponential": ((3,), 3, 9, "float32"),
    "gamma": ((2, 3), 6, 18, "float32"),
    "beta": ((2, 3), 0.4, 0.04, "float32"),
    "poisson": ((4,), 4, 4, "int64"),
    "binomial": ((10, 0.25), 2.5, 1.875, "int64"),
    "negative_binomial": ((3, 0.75), 1, 4 / 3, "int64"),
    "generalized_negative_binomial": ((2, 0.25), 2, 3, "int64"),
    "integers": ((-2, 3), 0, 2, "int64"),
    "choice": ((5,), 2, 2, "int64"),
    "standard_exponential": ((), 1, 1, "float32"),
    "standard_gamma": ((2,), 2, 2, "float32"),
}
#: Likewise, those that a GPU leaves to the host.
HOST_SAMPLERS = {
    "standard_t": ((10,), 0, 1.25, "float32"),
    "chisquare": ((3,), 3, 6, "float32"),
    "laplace": ((1, 2), 1, 8, "float32"),
    "logistic": ((1, 2), 1, 4 * math.pi**2 / 3, "float32"),
    "gumbel": ((1, 2), 1 + 2 * np.euler_gamma, 4 * math.pi**2 / 6, "float32"),
    "rayleigh": ((2,), math.sqrt(2 * math.pi), 8 - 2 * math.pi, "float32"),
    "weibull": ((2,), math.sqrt(math.pi) / 2, 1 - math.pi / 4, "float32"),
    "pareto": ((9,), 1 / 8, 9 / 448, "float32"),
    "triangular": ((0, 1, 5), 2, 21 / 18, "float32"),
    "geometric": ((0.25,), 4, 12, "int64"),
    "zipf": ((6,), 1.01925082, 0.02499702, "int64"),
}
SAMPLERS |= HOST_SAMPLERS


def sample(name, *args, seed=0, **options):
    return getattr(aa.random.default_rng(seed), name)(*args, **options)


def assert_moments(drawn, mean, variance):
    """Within five standard errors, if the expected moments come from as large a sample."""
    drawn = drawn.astype(float)
    margin = 5 * math.sqrt(2 / drawn.size)
    assert abs(drawn.mean() - mean) <= margin * drawn.std()
    assert abs(drawn.var() - variance) <= margin * ((drawn - drawn.mean()) ** 2).std()
