import itertools

import numpy as np
import pytest

import aarray as aa
from tests.support import dtype_rules
from tests.support.checks import assert_matches
from tests.support.dtype_rules import BFLOAT16, DTYPES, HALVES

COMBINERS = {
    "add": aa.add,
    "where": lambda a, b: aa.where([True, False], a, b),
    "add_n": lambda a, b: aa.add_n([a, b]),
}


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("int64", "float16", "float16"),
        ("uint8", "int8", "int16"),
        ("uint32", "int8", "int64"),
        ("uint8", "int32", "int32"),
        ("float16", "bfloat16", "float32"),
        ("int64", "complex64", "complex64"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_examples_of_promotion(a, b, expected):
    assert (aa.ones(1, a) * aa.ones(1, b)).dtype == expected


@pytest.mark.parametrize("name", [*COMBINERS, "matmul"])
def test_every_pair_of_dtypes(name, path):
    combine = COMBINERS.get(name, aa.matmul)
    result = {"where": [1, 1], "matmul": 0}.get(name, [1, 1])
    for a, b in itertools.product(DTYPES, repeat=2):
        x, y, expected = aa.asarray([1, 0], a), aa.asarray([0, 1], b), dtype_rules.promoted(a, b)
        if expected is None:
            with pytest.raises(TypeError, match=f"{name}: .*int.* and uint64"):
                combine(x, y)
        else:
            assert_matches(combine(x, y), result, expected, context=f"{a} with {b}")


@pytest.mark.parametrize("scalar", [True, 1, 1.0, 1 + 0j], ids=repr)
@pytest.mark.parametrize("name", COMBINERS)
def test_python_scalars_are_weak_on_either_side(name, scalar, path):
    for dtype in DTYPES:
        x, expected = aa.zeros(2, dtype), dtype_rules.with_scalar(dtype, scalar)
        left, right = ([0, 1], [1, 0]) if name == "where" else ([1, 1], [1, 1])
        assert_matches(COMBINERS[name](x, scalar), left, expected)
        assert_matches(COMBINERS[name](scalar, x), right, expected)


def test_numpy_scalars_are_not_weak():
    assert (aa.ones(2) * np.float64(2)).dtype == np.float64
    assert (np.int32(2) * aa.ones(2, "int8")).dtype == np.int32


def test_a_list_of_floats_takes_the_precision_of_the_other_operand():
    assert_matches(aa.zeros(1, "float64") + [0.1], [0.1], "float64")  # noqa: RUF005
    assert_matches([0.5] * aa.ones(1, "float16"), [0.5], "float16")
    assert_matches([0.5] * aa.ones(1, "int8"), [0.5], "float32")


@pytest.mark.parametrize("default", ["float32", "float64"])
def test_the_default_float(default):
    before = aa.configure(default_float=default)
    try:
        n = aa.arange(1, 4)
        made = [aa.asarray(1.0), aa.asarray([]), aa.zeros(1), aa.eye(1), aa.full(1, 0.5)]
        made += [aa.arange(2.0), aa.linspace(0, 1), aa.one_hot(n, 4), aa.random.normal()]
        made += [n / n, n * 0.5, aa.sqrt(n), aa.mean(n), aa.std(n), aa.real(n * 1j)]
        assert [x.dtype for x in made] == [default] * len(made)
        assert (aa.ones(1, "float16") * 0.5).dtype == np.float16
    finally:
        aa.configure(**before)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_16_bit_floats_accumulate_in_float32(dtype, path):
    x = aa.ones((4096, 2), dtype)
    assert_matches(aa.sum(x), 8192, dtype)
    assert_matches(aa.sum(x, axis=0), [4096] * 2, dtype)
    assert_matches(aa.mean(x * 256, axis=0), [256] * 2, dtype)
    assert_matches(aa.std(x * [512, -512]), 512, dtype)
    assert_matches(aa.prod(aa.asarray([1024, 1024, 2**-10, 2**-10], dtype)), 1, dtype)
    assert_matches(x.T @ x, np.full((2, 2), 4096), dtype)
    assert_matches(aa.add_n([x[0] * 2048] + [x[0]] * 32), [2080] * 2, dtype)


def test_an_integer_that_does_not_fit_raises_in_arithmetic(path):
    with pytest.raises(OverflowError, match="add: 300 does not fit uint8"):
        aa.ones(9, "uint8") + 300
    assert_matches(aa.full(9, 150, "uint8") / 300, [0.5] * 9, "float32")
    assert_matches(aa.ones(9, BFLOAT16) * 2**70, [2.0**70] * 9, BFLOAT16)


def test_integers_compare_exactly_with_any_python_number(path):
    x = aa.asarray([0, 255], "uint8")
    assert_matches(x < 300, [True, True])
    assert_matches(x == -1, [False, False])
    assert_matches(aa.less(-(10**400), x), [True, True])
    assert_matches(aa.less(np.uint8(1), 300), True)
    assert_matches(aa.asarray(2**24 + 1) == float(2**24), False)


@pytest.mark.parametrize("operands", [(1, 10**30), (np.float32("inf"), 10**400)], ids=["1", "inf"])
def test_a_comparison_that_cannot_be_exact_raises(operands):
    with pytest.raises(OverflowError, match="equal"):
        aa.equal(*operands)
