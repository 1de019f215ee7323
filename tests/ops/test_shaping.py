"""What the table cannot show about joining, rearranging and inspecting."""

import numpy as np
import pytest
import scipy.sparse

import aarray as aa
from aarray.ops.shape import rearranging
from tests.support.checks import assert_matches

X = aa.zeros((2, 3))

MISTAKES = [
    (lambda: aa.concat([]), ValueError, "concat: needs at least one"),
    (lambda: aa.concat([X, X.T]), ValueError, r"concat: shapes \(2, 3\) and \(3, 2\)"),
    (lambda: aa.concat([X, X[0]], axis=1), ValueError, r"\(2, 3\) and \(3,\)"),
    (lambda: aa.concat([X], dtype=aa.int8), TypeError, "concat.*float32.*int8"),
    (lambda: aa.stack([X, X.T]), ValueError, r"stack.*\(2, 3\) and \(3, 2\)"),
    (lambda: aa.asarray([X, X.T]), ValueError, r"asarray.*\(2, 3\) and \(3, 2\)"),
    (lambda: aa.split(X, 2, 1), ValueError, "split.*3 into 2"),
    (lambda: aa.array_split(X, 0), ValueError, "array_split.*into 0"),
    (lambda: aa.moveaxis(X, (0, 1), 0), ValueError, "moveaxis"),
    (lambda: aa.diagonal(X, 0, 1, 1), ValueError, "diagonal.*repeats"),
    (lambda: aa.repeat(X, -1), ValueError, "repeat.*-1 times"),
    (lambda: aa.repeat(X, [1, 2], 1), ValueError, r"repeat.*\(2,\).*3"),
    (lambda: aa.repeat(X, [1.5, 2], 0), TypeError, r"repeat.*1\.5"),
    (lambda: aa.repeat(X, [2**62, 2**62], 0), ValueError, "repeat.*too large"),
    (lambda: aa.delete(X, 3, 1), IndexError, r"delete.*\(2, 3\).*index 3"),
    (lambda: aa.delete(X, None), TypeError, "delete.*None"),
    (lambda: aa.fliplr(X[0]), ValueError, "fliplr"),
    (lambda: aa.fill_diagonal(X[0], 1), ValueError, r"fill_diagonal.*\(3,\)"),
    (lambda: aa.nan_to_num(np.ones(1), copy=False), TypeError, "nan_to_num.*ndarray"),
    (lambda: aa.roll(X, (1, 2, 3), (0, 1)), ValueError, "roll"),
    (lambda: aa.tile(X, -1), ValueError, "tile.*negative"),
    (lambda: aa.pad(X, -1), ValueError, "pad.*-1"),
    (lambda: aa.pad(X, 1.5), ValueError, r"pad.*1\.5"),
    (lambda: aa.pad(X, [1, 2, 3]), ValueError, "pad.*2 axes"),
    (lambda: aa.pad(X[:0], 1, "edge"), ValueError, "pad.*empty axis"),
    (lambda: aa.pad(X, 1, "edge", constant_values=1), ValueError, "constant_values"),
    (lambda: aa.meshgrid([1], indexing="yx"), ValueError, "meshgrid.*'yx'"),
    (lambda: X.var(), TypeError, r"aa\.var\(x\)"),
    (lambda: aa.clip(X, 0, a_min=1), TypeError, "clip.*a_min"),
    (lambda: X @ scipy.sparse.eye_array(3), TypeError, "matmul.*csr_array"),
    (lambda: aa.finfo(aa.int8), TypeError, "finfo.*int8"),
    (lambda: aa.isdtype(aa.int8, "integer"), ValueError, "isdtype.*'integral'"),
    (lambda: X.__array_namespace__(api_version="2020.10"), ValueError, "2020.10"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISTAKES)
def test_a_mistake_is_raised_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_negative_count_in_an_array_fails_at_the_wait():
    repeated = aa.repeat(X, aa.asarray([1, -2]), axis=0)
    with pytest.raises(ValueError, match="-2 times"):
        repeated.numpy().result()


def test_a_list_of_pending_arrays_is_joined_without_waiting(gate):
    row = aa.apply(lambda: gate.wait() and [1.0, 2.0], shape=2, dtype=aa.float32)
    joined = aa.array([row, [3.0, 4.0]])
    gate.set()
    assert_matches(joined, np.float32([[1, 2], [3, 4]]))


@pytest.mark.parametrize(
    ("call", "shares"),
    [
        *[(f, True) for f in (aa.ravel, aa.flip, aa.diagonal, aa.ascontiguousarray, aa.asarray)],
        (lambda x: aa.split(x, 2)[1], True),
        (lambda x: aa.tile(x, 1), False),
        (lambda x: aa.repeat(x, 1), False),
        (lambda x: aa.roll(x, 0), False),
        (lambda x: aa.pad(x, 0), False),
        (lambda x: aa.concat([x]), False),
        (lambda x: aa.ascontiguousarray(x.T), False),
        (lambda x: x.flatten(), False),
        (aa.array, False),
    ],
)
def test_a_result_is_a_view_where_it_is_one_in_numpy(call, shares):
    x = aa.ones((2, 3))
    result = call(x)
    assert (result.var is x.var) == shares


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex128"])
def test_infinities_become_the_limits_of_the_dtype(dtype):
    x, limits = aa.asarray([np.inf, -np.inf, np.nan], dtype), aa.finfo(dtype)
    assert aa.nan_to_num(x, copy=False) is x
    assert x.tolist().result() == [limits.max, limits.min, 0]


def test_large_integers_are_compared_in_double_precision():
    assert not aa.isclose(aa.asarray(2**40), 2**40 + 2, rtol=0, atol=1)


def test_dtypes_are_described_by_the_promotion_rules():
    assert aa.result_type(aa.int64, aa.float16) == aa.float16
    assert aa.result_type(aa.ones(1, aa.int8), 1, 0.5) == aa.float32
    assert aa.isdtype(aa.bfloat16, ("bool", "real floating"))
    assert (aa.finfo(aa.bfloat16).eps, aa.iinfo(aa.uint8).max) == (2**-7, 255)
    assert aa.can_cast(aa.uint8, aa.int16) and not aa.can_cast(aa.float32, aa.int64)
    assert X.__array_namespace__() is aa
    aa.configure(default_float="float64")
    assert aa.__array_namespace_info__().default_dtypes()["complex floating"] == aa.complex128


METHODS = """all any argmax argmin clip(2,4) conj diagonal flatten max mean min prod ravel round(1)
repeat(2) squeeze std sum(1) swapaxes(0,1) transpose transpose(1,0) transpose((0,1)) argsort
cumsum cumprod(1) dot([1.0,2.0,3.0]) take([0,4]) trace std(0,ddof=1) argpartition(0)"""


@pytest.mark.parametrize("method", METHODS.split())
def test_a_method_does_what_an_ndarrays_does(method):
    host = np.array([[1.25, 5.0, 3.5], [0.0, 2.0, 6.0]])
    call = f"x.{method}" if "(" in method else f"x.{method}()"
    assert_matches(eval(call, {"x": aa.asarray(host)}), eval(call, {"x": host}), tolerance=4)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("counts", [[0, 0, 9, 1, 0, 0, 2, 0], [1] * 8, [0] * 8, [3]])
@pytest.mark.parametrize("convert", [np.array, aa.asarray])
def test_repeat_joins_its_blocks(axis, counts, convert, tiny_tiles, monkeypatch):
    monkeypatch.setattr(rearranging, "_REPEAT_BLOCK", 32)
    host = np.arange(64).reshape(8, 8)
    assert_matches(
        aa.repeat(aa.asarray(host).T, convert(counts), axis), host.T.repeat(counts, axis)
    )


def test_nan_to_num_keeps_the_parts_of_a_complex_number_apart():
    host = np.array([complex(1, np.inf), complex(np.nan, 2)])
    assert_matches(aa.nan_to_num(host, posinf=np.inf), [complex(1, np.inf), 2j])


def test_a_list_of_arrays_and_numbers_loses_no_precision():
    one = aa.ones((), aa.float64)
    assert_matches(aa.array([one, 0.1]), [1, 0.1])
    assert_matches(aa.array([[one, 0.1], [0, 0.2]]), [[1, 0.1], [0, 0.2]])
    assert_matches(aa.array([aa.asarray(2**24 + 1), aa.ones(())], aa.float64), [2**24 + 1, 1.0])
