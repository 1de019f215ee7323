"""Searching and sets."""

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from tests.support.checks import assert_matches, values


async def test_sizes_that_depend_on_data_chain_without_blocking(gate):
    x = aa.asarray([3, 0, 3, 1])
    engine.push(gate.wait, reads=[x.var], writes=[x.var])
    distinct, counts = aa.unique_counts(x[x > 0])
    bins = aa.bincount(x[x > 0])
    rows, columns = aa.unravel_index(aa.flatnonzero(x), (2, 2))
    assert aa.unique_inverse(x).inverse_indices.shape == (4,)
    gate.set()
    results = [await y.tolist() for y in (distinct, counts, bins, rows, columns)]
    assert results == [[1, 3], [1, 2], [0, 1, 0, 2], [0, 1, 1], [0, 0, 1]]


def test_comparing_never_rounds_or_wraps_integers():
    big = aa.asarray([2**24, 2**24 + 1])
    assert values(aa.isin(big, [2.0**24])).tolist() == [True, False]
    assert values(aa.isin(big, np.float32(2**24))).tolist() == [True, False]
    assert values(aa.searchsorted(big, 2**24 + 0.5)) == 1
    assert values(aa.searchsorted(np.array([1, 200], "u1"), [-1, 300])).tolist() == [0, 2]
    assert values(aa.isin(np.array([2**63 + 1, 5], "u8"), [5])).tolist() == [False, True]


def test_python_floats_are_compared_as_equal_does():
    x = aa.asarray([0.1, 0.2])
    assert values(aa.isin(x, [0.1])).tolist() == [True, False]
    assert values(aa.isin(0.1, x))
    assert not values(aa.isin(x, [])).any()


def test_isin_with_integers_too_far_apart_for_a_table():
    candidates = np.arange(-20, 20) << 50
    assert values(aa.isin([1 << 50, 1, 1 << 62], candidates)).tolist() == [True, False, False]


def test_searchsorted_follows_a_sorter():
    x = aa.asarray([30, 10, 20])
    assert_matches(np.searchsorted(x, [15, 30], sorter=aa.argsort(x)), np.array([1, 2]))


def test_an_option_that_only_numpy_has_falls_back_on_it():
    assert np.isin(aa.arange(2), [1], kind="table").tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "data", "message"),
    [
        (aa.bincount, np.array([1, -2]), "bincount: -2 is negative"),
        (aa.bincount, np.array([2**64 - 1], "u8"), "bincount.*out of bounds"),
        (lambda x: aa.unravel_index(x, (2, 3)), np.array([6]), "unravel_index: 6"),
        (lambda x: aa.digitize([1], x), np.array([1, 3, 2]), "digitize.*order"),
    ],
)
def test_bad_values_raise_at_the_call_for_host_data_and_else_at_the_wait(call, data, message):
    with pytest.raises(ValueError, match=message):
        call(data)
    result = call(aa.asarray(data))
    with pytest.raises(ValueError, match=message):
        values(result[0] if isinstance(result, tuple) else result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: aa.nonzero(x[0, 0]), "nonzero.*0-d"),
        (lambda x: aa.count_nonzero(x, 2), "count_nonzero.*axis 2"),
        (lambda x: aa.searchsorted(x, 1), r"searchsorted.*\(2, 3\)"),
        (lambda x: aa.searchsorted(x[0], 1, "middle"), "searchsorted.*middle"),
        (lambda x: aa.searchsorted(x[0], 1, sorter=[0]), r"searchsorted.*\(1,\)"),
        (lambda x: aa.digitize(1, x), r"digitize.*\(2, 3\)"),
        (lambda x: aa.bincount(x), r"bincount.*\(2, 3\)"),
        (lambda x: aa.bincount(x[0], [1.0]), r"bincount.*\(1,\)"),
        (lambda x: aa.bincount(x[0], minlength=-1), "bincount.*-1"),
        (lambda x: aa.unravel_index(x, (2,), "K"), "unravel_index.*K"),
        (lambda x: aa.unique(x, axis=2), "unique.*axis 2"),
    ],
)
def test_mistakes_raise_at_the_call(call, message):
    with pytest.raises(ValueError, match=message):
        call(aa.zeros((2, 3), dtype=aa.int32))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_isin_spans_the_whole_range_of_a_narrow_type(dtype):
    host = np.arange(256).astype(dtype)
    assert_matches(aa.isin(host, host[::3]), np.arange(256) % 3 == 0)
