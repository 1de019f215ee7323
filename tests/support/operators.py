"""Runs a case of the operator table, and compares it with NumPy."""

import warnings

import numpy as np

import aarray as aa
from tests.ops.table import Data, collect, lookup
from tests.support.checks import assert_matches, widened
from tests.support.dtype_rules import DTYPES, kind

CASES = collect("CASES")


def strided(host):
    padded = np.zeros([2 * length + 1 for length in host.shape], host.dtype)
    key = (*[slice(1, None, 2)] * host.ndim, ...)
    padded[key] = host
    return aa.asarray(padded)[key]


def backwards(host):
    key = (*[slice(None, None, -1)] * host.ndim, ...)
    return aa.asarray(host[key])[key]


def transposed(host):
    return aa.asarray(host.T).T


def first_row(host):
    return host[:1] if host.ndim else host


def broadcast(host):
    return aa.broadcast_to(aa.asarray(first_row(host)), host.shape)


def map_arrays(function, value):
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_arrays(function, item) for item in value)
    return value


def arguments(case, shape, dtype, special=False):
    data = Data(shape, dtype, np.random.default_rng(DTYPES.index(dtype)), special)
    return list(case.args(data)), case.options(data) if callable(case.options) else case.options


def trials(case, dtype):
    """Each gives arguments, the views to try them in, and whether they have special values."""
    first, *others = case.shapes
    given = arguments(case, first, dtype)
    yield given, [aa.asarray, strided, backwards, transposed], False
    if case.broadcast:
        repeated = map_arrays(lambda host: np.broadcast_to(first_row(host), host.shape), given)
        yield repeated, [broadcast], False
    for shape in others:
        yield arguments(case, shape, dtype), [aa.asarray], False
    if case.special and kind(dtype) == "f":
        yield arguments(case, first, dtype, special=True), [aa.asarray], True


def reference(case, given, dtype):
    rule = case.dtype[0] if isinstance(case.dtype, tuple) else case.dtype

    def precise(host):
        # NumPy would compute the sine of an int8 in float16.
        is_narrow = host.dtype == dtype and kind(dtype) in "biu" and dtype.itemsize < 8
        return host.astype(float) if is_narrow and kind(rule(dtype)) in "fc" else widened(host)

    args, options = map_arrays(lambda host: precise(host).copy(), given)
    with warnings.catch_warnings(action="ignore"):
        return (case.reference or lookup(np, case.name))(*args, **options)


def run(case, given, view):
    args, options = map_arrays(view, given)
    return (case.call or lookup(aa, case.name))(*args, **options)


def check(case, result, expected, rule, dtype, context):
    if isinstance(result, aa.Array):
        assert case.data_dependent or result._shape is not None, context
        assert_matches(result, expected, rule(dtype), case.tolerance, context)
    elif isinstance(result, tuple | list):
        rules = rule if isinstance(rule, tuple) else [rule] * len(result)
        for part in zip(result, expected, rules, strict=True):
            check(case, *part, dtype, context)
    else:
        assert not isinstance(result, np.ndarray | np.generic), context
        assert result == expected, context
