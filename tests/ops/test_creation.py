import array

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches
from tests.support.dtype_rules import BFLOAT16


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (True, "bool"),
        (2**63, "uint64"),
        ([[1, True], (2, 3)], "int64"),
        ([range(2), range(2)], "int64"),
        ([1, 2.5], "float32"),
        ([[], []], "float32"),
        ([1, 2j], "complex64"),
        (np.float64(0.1), "float64"),
        ([np.int8(1), np.int8(2)], "int8"),
        ([np.float64(0.1), 0], "float64"),
        ([0, np.float64(0.1)], "float64"),
        ([[0.0], np.array([0.1])], "float64"),
        (np.ones(2, BFLOAT16), BFLOAT16),
        (np.array([1, 256], ">i2"), "int16"),
        (array.array("d", [0.1]), "float64"),
    ],
    ids=str,
)
def test_asarray_infers_the_dtype(value, dtype):
    assert_matches(aa.asarray(value), value, dtype)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([0.1], "float64", [0.1]),
        ([2**64 - 1, 1], "uint64", np.array([2**64 - 1, 1], "uint64")),
        ([10**30], "float64", [1e30]),
        ([-1.9, 1.9], "int8", [-1, 1]),
        (np.array([300]), "uint8", [44]),
        ([], "int8", []),
    ],
)
def test_asarray_converts(value, dtype, expected):
    assert_matches(aa.asarray(value, dtype), expected, dtype)


@pytest.mark.parametrize(
    ("value", "options", "error"),
    [
        ([[1], [1, 2]], {}, ValueError),
        ("1", {}, TypeError),
        (["1"], {"dtype": "float32"}, TypeError),
        (None, {"dtype": "float32"}, TypeError),
        ([1, None], {}, TypeError),
        (np.zeros(1, "datetime64[s]"), {}, TypeError),
        (2**64, {}, OverflowError),
        ([2**63 + 1, -1], {}, OverflowError),
        ([300], {"dtype": "uint8"}, OverflowError),
        ([np.int64(1), 300], {"dtype": "uint8"}, OverflowError),
        (-1, {"dtype": "uint64"}, OverflowError),
        (float("nan"), {"dtype": "int32"}, ValueError),
        (1j, {"dtype": "float32"}, TypeError),
        (np.array(1j), {"dtype": "float32"}, TypeError),
        (1, {"dtype": "f4,,"}, TypeError),
        (np.ma.array([1], mask=[True]), {}, TypeError),
        (np.ma.array([1], mask=[True]), {"copy": False}, TypeError),
        ([1], {"copy": False}, ValueError),
        (np.ones(1), {"copy": False, "dtype": "int8"}, ValueError),
        (np.ones(1, ">f4"), {"copy": False}, ValueError),
    ],
    ids=str,
)
def test_asarray_refuses(value, options, error):
    with pytest.raises(error, match="asarray: "):
        aa.asarray(value, **options)


def test_a_list_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="asarray: "):
        aa.asarray(loop)


def test_asarray_of_an_array_copies_only_if_it_must():
    x = aa.ones(2)
    assert aa.asarray(x) is x and aa.asarray(x, "float32", copy=False) is x
    assert aa.asarray(x, copy=True).var is not x.var
    assert_matches(aa.asarray(x, "int8"), [1, 1], "int8")
    with pytest.raises(ValueError, match=r"float32 on cpu cannot become int8"):
        aa.asarray(x, "int8", copy=False)


@pytest.mark.parametrize(
    ("args", "dtype"),
    [
        ((5,), "int64"),
        ((5, 0), "int64"),
        ((5, -5, -3), "int64"),
        ((2**62 + 1, 2**62 + 4), "int64"),
        ((0, 1, 0.1), "float32"),
        ((np.int8(5),), "int64"),
        ((0, np.float64(1), 0.1), "float64"),
    ],
)
def test_arange(args, dtype):
    assert_matches(aa.arange(*args), np.arange(*args), dtype)


def test_linspace():
    assert_matches(aa.linspace(0, 1, 4, endpoint=False), [0, 0.25, 0.5, 0.75], "float32")
    assert_matches(aa.linspace(0, np.float64(1), 4), np.linspace(0, 1, 4))
    assert_matches(aa.linspace(0, 2j, 3), [0, 1j, 2j], "complex64")
    assert_matches(aa.linspace(-1, 1, 4, dtype=int), [-1, -1, 0, 1])
    assert_matches(aa.linspace(0, 256, 2, dtype="uint8", endpoint=False), [0, 128], "uint8")
    assert_matches(aa.linspace(0, 1, 0), [], "float32")


def test_devices():
    x = aa.zeros(2, device="cpu_pinned")
    assert [y.device for y in (x, x[:1], x.copy(), aa.ones_like(x))] == ["cpu_pinned"] * 4
    assert [y.device for y in (x + x, aa.sum(x), x.to_device("cpu"))] == ["cpu"] * 3


def test_one_hot_accumulates_in_the_dtype_of_out(path):
    counts = aa.ones((2, 3), "int32")
    assert_matches(aa.one_hot([2, 0], 3, out=counts, req="add"), [[1, 1, 2], [2, 1, 1]], "int32")
    assert aa.one_hot([], 3).shape == (0, 3)


@pytest.mark.parametrize("index", [-1, 3])
def test_one_hot_fails_at_the_wait_for_an_index_out_of_range(index, path):
    result = aa.one_hot(aa.asarray([0, index]), 3)
    with pytest.raises(IndexError, match=f"one_hot: index {index} is out of range for depth 3"):
        result.numpy().result()


@pytest.mark.parametrize("options", [{}, {"endpoint": False}, {"dtype": int}])
@pytest.mark.parametrize("num", [0, 1, 7])
def test_linspace_between_arrays_is_queued(num, options, gate):
    host = np.array([-1.5, 3.0])
    start = aa.apply(lambda: gate.wait() and host, shape=host.shape, dtype=host.dtype)
    spaced = aa.linspace(start, 0.1, num, **options)
    gate.set()
    assert_matches(spaced, np.linspace(host, 0.1, num, **options))


def test_ranges_take_their_ends_by_name():
    assert_matches(aa.linspace(start=0, stop=1, num=3), [0, 0.5, 1], "float32")
    assert_matches(aa.logspace(start=0, stop=1, num=2), [1, 10], "float32")
    assert_matches(aa.arange(start=1, stop=3), [1, 2])
