"""Distributions, and a check of their moments."""

import math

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
}


def sample(name, *args, seed=0, **options):
    return getattr(aa.random.default_rng(seed), name)(*args, **options)


def assert_moments(drawn, mean, variance):
    """Within five standard errors, if the expected moments come from as large a sample."""
    drawn = drawn.astype(float)
    margin = 5 * math.sqrt(2 / drawn.size)
    assert abs(drawn.mean() - mean) <= margin * drawn.std()
    assert abs(drawn.var() - variance) <= margin * ((drawn - drawn.mean()) ** 2).std()
