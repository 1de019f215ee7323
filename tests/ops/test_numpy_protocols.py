"""NumPy's functions and ufuncs, given arrays."""

import inspect
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches

HOST = np.arange(1.0, 7.0).reshape(2, 3)

QUEUED = {
    "ufunc": np.arctan,
    "reduce": np.add.reduce,
    "reduce along": lambda x: np.maximum.reduce(x, axis=1, keepdims=True),
    "accumulate": np.multiply.accumulate,
    "positional axis": lambda x: np.sum(x, 1),
    "ddof": lambda x: np.std(x, axis=0, ddof=1),
    "in a list": lambda x: np.concatenate([HOST, x], axis=1),
    "where": lambda x: np.where(x > 2, x, 0),
    "view": np.transpose,
    "linalg": lambda x: np.linalg.norm(x, axis=1),
    "fft": np.fft.rfft,
    "einsum": lambda x: np.einsum("ij,kj", x, x),
    "numpy's keywords": lambda x: np.clip(x, a_min=2, a_max=4),
    "operand by name": lambda x: np.sum(a=x, axis=0),
    "ends": lambda x: np.linspace(x.min(), x.max(), 4),
    "sort": lambda x: np.sort(-x),
}
ON_A_SNAPSHOT = {
    "function": np.rot90,
    "ufunc": np.spacing,
    "method": lambda x: np.subtract.outer(x, x),
    "option": lambda x: np.sum(x, initial=5),
    "option value": lambda x: np.pad(x, 1, "mean"),
    "nested": lambda x: np.block([[x], [x]]),
    "deque": lambda x: np.stack(deque([x, x]), casting="no"),
    "strings": lambda x: np.where(x > 2, "high", "low"),
    "dates": lambda x: np.datetime64("2020-01-01") + x.astype(int),
    "keyword": lambda x: np.select([HOST > 2], choicelist=[x]),
}


def pending(gate):
    return aa.apply(lambda: gate.wait() and HOST, shape=HOST.shape, dtype=HOST.dtype)


@pytest.mark.parametrize("call", QUEUED.values(), ids=QUEUED)
def test_an_operation_that_aarray_has_is_queued(call, gate):
    result = call(pending(gate))
    assert not result.is_ready
    gate.set()
    assert_matches(result, call(HOST), tolerance=8)


@pytest.mark.parametrize("call", ON_A_SNAPSHOT.values(), ids=ON_A_SNAPSHOT)
def test_any_other_works_on_a_snapshot(call):
    x = aa.asarray(HOST)
    result = call(x)
    x += 1
    assert isinstance(result, np.ndarray | np.generic)
    np.testing.assert_array_equal(result, call(HOST))


async def test_a_snapshot_that_must_wait_warns_on_a_loop(gate):
    with pytest.raises(aa.BlockingWarning, match=r"np\.rot90"):
        np.rot90(pending(gate))


def test_questions_about_shape_and_dtype_do_not_wait(gate):
    x = pending(gate)
    assert (np.shape(x), np.ndim(x), np.size(x, 1), np.result_type(x, 1)) == ((2, 3), 2, 3, "f8")
    assert np.isrealobj(x) and not np.iscomplexobj(x)
    assert np.may_share_memory(x, x.T) and not np.may_share_memory(x, x + 1)


WRITES = {
    "out": lambda x: np.multiply(x, 2, out=x),
    "out and where": lambda x: np.multiply(x, 2, out=x, where=HOST > 3),
    "several outs": lambda x: np.modf(x / 2, out=(x, x.copy()))[0],
    "positional out": lambda x: np.choose([0, 1, 0], [x, -x], x),
    "add.at": lambda x: np.add.at(x, ([0, 0], slice(1, None)), 1),
    "multiply.at": lambda x: np.multiply.at(x, [1, 1], 3),
    "copyto": lambda x: np.copyto(x, 9, where=HOST > 3),
    "fill_diagonal": lambda x: np.fill_diagonal(x.T, 0),
    "a list reduced": lambda x: np.add.reduce([HOST.tolist()] * 2, out=x),
    "putmask": lambda x: np.putmask(x, x > 2, 0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_reaches_the_array(write):
    x, expected = aa.asarray(HOST), HOST.copy()
    result = write(x)
    assert write(expected) is None or result is x
    assert_matches(x, expected)


def test_a_call_takes_one_place_in_line_for_all_its_arrays(gate):
    first, second = pending(gate), aa.asarray(HOST)
    with ThreadPoolExecutor(1) as thread:
        try:
            call = thread.submit(np.block, [first, second])
            while "np.block" not in aa.describe():
                assert not call.done()
            second += 1
        finally:
            gate.set()
    np.testing.assert_array_equal(call.result(), np.block([HOST, HOST]))


async def test_a_large_write_through_numpy_warns_on_a_loop():
    x = await aa.ones(2_100_000)
    with pytest.warns(aa.BlockingWarning, match=r"np\.multiply\.at copies 8 MB"):
        np.multiply.at(x, [0], 2)
    assert await x[:2].tolist() == [2, 1]


def test_a_failed_operand_leaves_the_output_usable():
    x, failed = aa.asarray(HOST), aa.apply(lambda: 1 / 0, shape=(), dtype=float)
    with pytest.raises(ZeroDivisionError):
        np.add(x, failed, out=x, where=HOST > 3)
    assert_matches(x, HOST)


def test_numpy_cannot_write_to_a_sparse_array():
    with pytest.raises(TypeError, match=r"np\.put"):
        np.put(aa.asarray(HOST).tostype("csr"), 0, 9)


def test_a_write_that_numpy_refuses_leaves_the_array_usable():
    x = aa.asarray(HOST)
    with pytest.raises(IndexError):
        np.put(x, [0, 99], 0)
    assert_matches(x, HOST)


@pytest.mark.parametrize(
    "write",
    [lambda h, x: h.__iadd__(x), lambda h, x: np.clip(x, 2, 4, h), lambda h, x: np.copyto(h, x)],
)
def test_an_ndarray_as_the_output_is_written_and_returned(write):
    host, expected = np.ones((2, 3)), np.ones((2, 3))
    result = write(host, aa.asarray(HOST))
    assert write(expected, HOST) is None or result is host
    np.testing.assert_array_equal(host, expected)


def test_a_foreign_array_type_gets_its_turn():
    class Foreign:
        def __array_function__(self, *arguments):
            return "foreign"

    assert np.concatenate([aa.ones(1), Foreign()]) == "foreign"


FUNCTIONS = {name: f for name in aa.__all__ if inspect.isfunction(f := getattr(aa, name))}


@pytest.mark.parametrize("name", [name for name, f in FUNCTIONS.items() if f.__name__ != name])
def test_a_spelling_names_what_it_does_in_numpy(name):
    function = getattr(aa, name)
    operand = np.array([[1, 2]]) if "bitwise" in function.__name__ else np.array([[0.5, 1.25]])
    operands = [operand] * getattr(getattr(np, name), "nin", 1)
    with np.errstate(invalid="ignore"):
        assert_matches(function(*operands), getattr(np, name)(*operands), tolerance=2)


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="needs its signatures")
@pytest.mark.parametrize(("ours", "theirs"), [(aa, np), (aa.linalg, np.linalg), (aa.fft, np.fft)])
def test_an_option_has_the_position_that_it_has_in_numpy(ours, theirs):
    """Calls are passed on as they are, so an option in another place would be misread."""
    misplaced = [
        (name, option)
        for name in ours.__all__
        if inspect.isfunction(function := getattr(ours, name)) and hasattr(theirs, name)
        for known in [positional(getattr(theirs, name))]
        for position, option in enumerate(positional(function))
        if option in known and known.index(option) != position
    ]
    assert misplaced == []
