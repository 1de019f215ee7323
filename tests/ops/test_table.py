"""Every operator against NumPy, in every dtype and view, inline and queued."""

import inspect
import warnings

import numpy as np
import pytest

import aarray as aa
from tests.ops.table import Data, collect, lookup
from tests.support.checks import assert_matches, widened
from tests.support.dtype_rules import DTYPES, kind

CASES = collect("CASES")
NOT_OPERATORS = {
    *("apply", "assign", "hold", "ready", "wait_all", "scope", "priority", "default_device"),
    *("configure", "describe", "stats", "engine", "random.seed"),
    *collect("NOT_OPERATORS"),
}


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


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator_matches_numpy(case, request):
    work = [
        (dtype, given, view, special, expected)
        for dtype in DTYPES
        if kind(dtype) in case.kinds and kind(dtype) in case.only
        for given, views, special in trials(case, dtype)
        for expected in [reference(case, given, dtype)]
        for view in views
    ]
    assert work
    for path in ("inline", "queued"):
        if path == "queued":
            request.getfixturevalue("tiny_tiles")
        # Submitting everything before the first wait saves most hand-overs between threads.
        results = []
        for _, given, view, special, _ in work:
            with np.errstate(all="ignore" if special or case.warns else None):
                results.append(run(case, given, view))
        for (dtype, _, view, special, expected), result in zip(work, results, strict=True):
            context = f"{dtype}, {view.__name__}, {path}, special values: {special}"
            check(case, result, expected, case.dtype, dtype, context)


@pytest.mark.parametrize(
    "case", [case for case in CASES if set(case.only) - set(case.kinds)], ids=lambda case: case.name
)
def test_other_dtypes_are_refused_at_the_call(case):
    for dtype in DTYPES:
        if kind(dtype) in case.only and kind(dtype) not in case.kinds:
            given = arguments(case, case.shapes[0], dtype)
            with pytest.raises(TypeError, match=f"{case.name.rpartition('.')[2]}.*{dtype}"):
                run(case, given, aa.asarray)


def public_functions(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if prefix + name in NOT_OPERATORS:
            continue
        if inspect.ismodule(value):
            yield from public_functions(value, f"{prefix}{name}.")
        elif callable(value) and not inspect.isclass(value):
            yield prefix + name


def test_every_public_function_is_in_the_table():
    tried = {lookup(aa, case.name) for case in CASES}  # Some functions have two names.
    assert [name for name in public_functions(aa) if lookup(aa, name) not in tried] == []


def test_the_exemptions_name_public_things_outside_the_table():
    assert all(lookup(aa, name) for name in NOT_OPERATORS)
    assert NOT_OPERATORS.isdisjoint(case.name for case in CASES)
