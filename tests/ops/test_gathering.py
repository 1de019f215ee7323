"""`take` and its kin, and MXNet's row-wise operators."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches, values


def recorded(case, *names):
    with np.load(Path(__file__).parent.parent / "data" / "ops.npz") as archive:
        return [archive[f"{case}.{name}"] for name in names]


def truncated(indices):
    """MXNet's indices are floats."""
    return aa.astype(indices, aa.int64)


def test_one_hot_is_mxnets_onehot_encode():
    indices, before, after = recorded("onehot_encode", "indices", "out_before", "out")
    assert_matches(aa.one_hot(truncated(indices), 4, out=aa.asarray(before)), after)


@pytest.mark.parametrize("case", ["choose_element_0index", "choose_element_0index_fractional"])
def test_take_along_axis_is_mxnets_choose(case):
    x, indices, chosen = recorded(case, "lhs", "rhs", "out")
    assert_matches(aa.take_along_axis(x, truncated(indices)[:, None])[:, 0], chosen)


def test_put_along_axis_is_mxnets_fill():
    x, new, indices, filled = recorded("fill_element_0index", "lhs", "mhs", "rhs", "out")
    x = aa.asarray(x)
    assert aa.put_along_axis(x, truncated(indices)[:, None], new[:, None], 1) is x
    assert_matches(x, filled)


def test_indices_that_mxnet_lets_pass_are_errors():
    (hot,) = recorded("onehot_encode_odd_index", "indices")
    x, choose = recorded("choose_element_0index_out_of_range", "lhs", "rhs")
    (fill,) = recorded("fill_element_0index_odd_index", "rhs")
    target = aa.asarray(x)
    for result in (
        aa.one_hot(truncated(hot), 4),
        aa.take_along_axis(x, truncated(choose)[:, None]),
        aa.put_along_axis(target, truncated(fill)[:, None], 0),
    ):
        with pytest.raises(IndexError):
            values(result)
    assert_matches(target.recover(), x)


@pytest.mark.parametrize("case", ["clip", "clip_nonfinite"])
def test_clip_is_mxnets(case):
    x, low, high, clipped = recorded(case, "x", "a_min", "a_max", "out")
    assert_matches(aa.clip(x, low, high), clipped)


def test_clip_follows_numpy_where_the_bounds_cross():
    x, low, high = recorded("clip_min_above_max", "x", "a_min", "a_max")
    assert_matches(aa.clip(x, low, high), np.clip(x, low, high))


def test_take_fills_out_even_if_it_is_the_source(path):
    x = aa.arange(5)
    assert aa.take(x, aa.flatnonzero(x + 1)[::-1], out=x) is x
    assert values(x).tolist() == [4, 3, 2, 1, 0]


def test_take_wraps_and_clips_the_widest_and_narrowest_indices():
    x, huge = aa.arange(300), np.array([2**64 - 1], "u8")
    assert values(aa.take(x, huge, mode="wrap")) == (2**64 - 1) % 300
    assert values(aa.take(x, huge, mode="clip")) == 299
    assert values(aa.take(x, np.int8(-1), mode="wrap")) == 299


def test_lanes_broadcast_or_flatten():
    host, index = np.arange(6).reshape(2, 3), np.array([[2, 0]])
    assert_matches(aa.take_along_axis(host, index), np.take_along_axis(host, index, 1))
    assert_matches(aa.take_along_axis(host[:1], index.T), np.array([[2], [0]]))
    x = aa.put_along_axis(aa.asarray(host), [4, -1], 9, None)
    assert values(aa.take_along_axis(x, [3, 4, 5], None)).tolist() == [3, 9, 9]


@pytest.mark.parametrize(("count", "width"), [(70_000, 1), (3000, 50), (20, 5000)])
def test_numpys_add_at_queues_and_agrees_at_every_width(count, width):
    rng = np.random.default_rng(0)
    index, rows = rng.integers(-7, 7, count), rng.random((count, width), np.float32)
    host, x = np.zeros((7, width), np.float32), aa.zeros((7, width))
    np.add.at(host, index, rows)
    assert np.add.at(x, index, rows) is x
    assert_matches(x, host)


def test_add_at_rounds_half_floats_once():
    assert values(aa.add_at(aa.zeros(1, dtype=aa.bfloat16), [0] * 1000, 1)) == 1000


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, ::2], lambda x: x.view(aa.float16)])
def test_rows_of_a_table_are_read_and_updated_without_a_copy_of_it(view):
    table = view(aa.asarray(np.zeros((1 << 14, 64), np.float32), copy=False))
    tracemalloc.start()
    try:
        rows = values(aa.add_at(table, [5, 9, 5], 1)[[5, 9]])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows[:, 0].tolist() == [2, 1]
    assert peak < table.nbytes / 8


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: aa.take(x, [0.0]), TypeError, "take.*float64"),
        (lambda x: aa.take(x, [6]), IndexError, "take.*6"),
        (lambda x: aa.take(x, [0], mode="fold"), ValueError, "take.*fold"),
        (lambda x: aa.take_along_axis(x, [0]), ValueError, r"take_along_axis.*\(1,\)"),
        (lambda x: aa.take_along_axis(x, [[0]] * 3), IndexError, r"\(3, 1\).*\(2, 3\)"),
        (lambda x: aa.put_along_axis(x.T, [0], 1, None), ValueError, "flattened"),
        (lambda x: aa.put_along_axis(np.ones(1), [0], 1), TypeError, "put_along_axis.*ndarray"),
        (lambda x: aa.add_at(x, [0], 0.5), TypeError, "add_at.*float32.*int32"),
    ],
)
def test_mistakes_raise_at_the_call(call, error, message):
    x = aa.zeros((2, 3), dtype=aa.int32)
    with pytest.raises(error, match=message):
        call(x)
    assert x.version == 0
