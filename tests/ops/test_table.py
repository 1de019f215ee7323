"""Every operator against NumPy, in every dtype and view, inline and queued."""

import inspect

import numpy as np
import pytest

import aarray as aa
from tests.ops.table import collect, lookup
from tests.support.dtype_rules import DTYPES, kind
from tests.support.operators import (
    CASES,
    arguments,
    check,
    reference,
    run,
    trials,
)

NOT_OPERATORS = {
    "compile",
    "run",
    *("apply", "assign", "hold", "ready", "wait_all", "scope", "priority", "default_device"),
    *("configure", "describe", "stats", "engine", "random.seed"),
    *collect("NOT_OPERATORS"),
}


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
