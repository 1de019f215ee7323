import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aarray as aa
import aarray_engine
from tests.support.arrays import KernelError, counted, failed, pending


def test_the_function_runs_once_on_a_worker_with_whole_read_only_views(tiny_tiles):
    x, calls = aa.arange(200.0).reshape(10, 20), []

    def kernel(a, b):
        calls.append((a.shape, b.shape, a.flags.writeable, b.flags.writeable))
        assert threading.current_thread() is not threading.main_thread()
        assert np.shares_memory(a, b)
        return np.cumsum(a)

    y = aa.apply(kernel, x.T, x[0])
    assert_array_equal(y, np.cumsum(np.asarray(x).T))
    assert_array_equal(y + 0, y)
    assert calls == [((20, 10), (20,), False, False)]


def test_a_function_that_writes_to_its_input_fails_and_changes_nothing():
    x = aa.ones(4)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(aa.apply(lambda values: np.negative(values, out=values), x))
    assert_array_equal(x, np.ones(4))


@pytest.mark.parametrize("fn", [lambda x: x, lambda x: x[::-1], lambda x: x.reshape(2, 2).T])
def test_a_result_that_aliases_an_input_is_copied(fn):
    x = aa.ones(4)
    y = aa.apply(fn, x)
    x += 1
    y *= 5
    assert (np.unique(np.asarray(x)).tolist(), np.unique(np.asarray(y)).tolist()) == ([2], [5])


def test_a_result_that_the_function_keeps_is_copied():
    kept = np.ones(4)
    y = aa.apply(lambda: kept)
    y += 1
    assert_array_equal(y, kept + 1)


@pytest.mark.parametrize(
    ("returned", "given", "shape", "dtype"),
    [
        (np.ones((2, 3), ">i2"), {}, (2, 3), "int16"),
        (np.float64(2), {}, (), "float64"),
        (2.5, {}, (), "float32"),
        ([1, 2], {}, (2,), "int64"),
        (0.1, {"dtype": "float64"}, (), "float64"),
        ([1, 2], {"dtype": "uint8", "shape": 2}, (2,), "uint8"),
        ([], {"dtype": "int32"}, (0,), "int32"),
        (np.ones(3, bool), {"shape": (3,)}, (3,), "bool"),
        (aa.ones(3), {}, (3,), "float32"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_omitted_comes_from_the_result(returned, given, shape, dtype):
    y = aa.apply(lambda: returned, **given)
    assert (y.shape, y.dtype) == (shape, dtype)
    assert_array_equal(y, returned)


async def test_what_is_given_is_known_at_the_call(gate):
    x = pending(gate)
    assert aa.apply(np.sort, x, shape=x.shape).shape == x.shape
    assert aa.apply(np.sort, x, dtype="float32").dtype == np.float32


@pytest.mark.parametrize(
    ("returned", "given", "error", "message"),
    [
        (np.ones(3), {"shape": 4}, ValueError, r"\(3,\), not \(4,\)"),
        (np.ones(1), {"shape": 4}, ValueError, r"\(1,\), not \(4,\)"),
        (np.ones(3), {"dtype": "float32"}, TypeError, "float64, not float32"),
        (0.5, {"dtype": "int32"}, TypeError, "not int32"),
        (300, {"dtype": "uint8"}, OverflowError, "300"),
        (None, {}, TypeError, "returned None"),
        ("text", {}, TypeError, "not supported"),
        ({}, {}, TypeError, "dict"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_mismatch_fails_the_output(returned, given, error, message):
    y = aa.apply(lambda: returned, **given)
    with pytest.raises(error, match=message):
        y.numpy().result()


@pytest.mark.parametrize(
    ("error", "fn", "given"),
    [
        (TypeError, "sort", {}),
        (TypeError, aa.scope().__aenter__, {}),
        (ValueError, np.sort, {"shape": -1}),
        (TypeError, np.sort, {"dtype": "U3"}),
    ],
)
def test_a_mistake_is_raised_at_the_call(error, fn, given):
    with counted() as change, pytest.raises(error, match="apply"):
        aa.apply(fn, [1, 2], **given)
    assert change["queued"] == 0


def test_a_failed_input_skips_the_function_and_leaves_no_shape_to_read():
    calls = []
    y = aa.apply(calls.append, failed())
    with pytest.raises(KernelError):
        assert y.shape
    assert calls == []


def test_the_note_shows_where_the_function_raised():
    def kernel():
        return {}["missing"]

    with pytest.raises(KeyError) as caught:
        np.asarray(aa.apply(kernel))
    assert "apply(kernel)" in caught.value.__notes__[0]
    assert '{}["missing"]' in caught.value.__notes__[0]


def test_a_snapshot_of_unknown_size_never_runs_inline(gate, monkeypatch):
    y, run_now = aa.apply(lambda _: np.ones(1 << 20), pending(gate)), aarray_engine.run_now

    def after_it_has_finished(*arguments):
        gate.set()
        y.wait_to_read().result()
        return run_now(*arguments)

    monkeypatch.setattr("aarray_engine.run_now", after_it_has_finished)
    with counted() as change:
        y.numpy()
    assert (change["inline"], change["queued"]) == (0, 1)
