"""Comparing an array with what NumPy gives."""

import ml_dtypes
import numpy as np

from tests.support.dtype_rules import HALVES, kind


def values(x):
    return x.numpy().result()


def widened(host):
    """16-bit floats as float32, which NumPy handles everywhere."""
    return host.astype(np.float32) if host.dtype in HALVES else host


def assert_matches(x, expected, dtype=None, tolerance=0, context=""):
    """`x` has `dtype`, or else that of `expected`, and its shape and values.

    `tolerance` counts the dtype's epsilon, relative to each value or to 1, whichever is greater.
    """
    actual, expected = values(x), np.asarray(expected)
    dtype = expected.dtype if dtype is None else np.dtype(dtype)
    assert (x.dtype, x.shape) == (dtype, expected.shape), context
    assert (actual.dtype, actual.shape) == (dtype, expected.shape), context
    with np.errstate(all="ignore"):
        actual, expected = widened(actual), widened(expected.astype(dtype))
        if (actual == expected).all():  # NumPy's own assertions are slow.
            return
        bound = tolerance * float(ml_dtypes.finfo(dtype).eps) if kind(dtype) in "fc" else 0
        if not bound:
            np.testing.assert_array_equal(actual, expected, err_msg=context)
        elif not (abs(actual - expected) / np.maximum(abs(expected), 1) <= bound).all():
            np.testing.assert_allclose(actual, expected, bound, bound, err_msg=context)
