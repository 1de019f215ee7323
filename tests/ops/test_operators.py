import operator

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches

BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()  # noqa: SIM905
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def operands(name):
    dtype = np.float64 if name == "truediv" else np.int32
    return np.arange(1, 10, dtype=dtype).reshape(3, 3), np.array([[3, 2, 1]] * 3, dtype)


@pytest.mark.parametrize("name", BINARY + COMPARISONS)
def test_plain_and_reflected_forms(name, path):
    op, (a, b) = getattr(operator, f"__{name}__"), operands(name)
    x = aa.asarray(a)
    assert_matches(op(x, aa.asarray(b)), op(a, b))
    for other in [b, b.tolist()] + ([] if name == "matmul" else [2, b[0, 0]]):
        assert_matches(op(x, other), op(a, other))
        assert_matches(op(other, x), op(other, a))


@pytest.mark.parametrize("name", BINARY)
def test_in_place_forms_write_through_a_view(name, path):
    op, (a, b) = getattr(operator, f"__i{name}__"), operands(name)
    x = aa.asarray(a)
    view, version = x.T, x.version
    assert op(view, b) is view
    op(a.T, b)
    assert x.version == version + 1
    assert_matches(x, a)


@pytest.mark.parametrize("op", [operator.neg, operator.pos, operator.abs, operator.invert])
def test_unary_forms(op):
    assert_matches(op(aa.arange(-3, 3)), op(np.arange(-3, 3)))


def test_unknown_operands_get_their_turn():
    class Other:
        def __radd__(self, left):
            return "reflected"

    x = aa.ones(2)
    assert x + Other() == "reflected"
    assert (x == "text") is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x -= None


def test_numpy_queues_behind_a_pending_write(gate):
    x, h = aa.ones((2, 2), "float64"), np.full((2, 2), 3.0)
    aa.engine.push(gate.wait, reads=[x.var], writes=[x.var])
    out = aa.zeros_like(x)
    calls = [operator.add, operator.matmul, operator.lt, np.arctan2, np.power, np.maximum]
    results = [call(h, x) for call in calls]
    assert np.negative(x, out=out) is out
    assert not any(result.is_ready for result in [*results, out])
    gate.set()
    for call, result in zip(calls, results, strict=True):
        assert_matches(result, call(h, np.ones((2, 2))), tolerance=2)
    assert_matches(out, -np.ones((2, 2)))


def test_other_ufunc_calls_work_on_a_snapshot():
    x, h = aa.asarray([1.0, 8.0]), np.ones(2)
    assert np.ldexp(x, 1).tolist() == [2, 16]
    assert np.add.reduce(x) == 9
    before = h
    h += x
    assert h is before and h.tolist() == [2, 9]
    assert np.ldexp(x, 1, out=x) is x
    assert_matches(x, [2, 16], "float32")


WRITERS = {
    "add": lambda m, a, **options: m.add(a, a, **options),
    "clip": lambda m, a, **options: m.clip(a, 2, 5, **options),
    "where": lambda m, a, **options: m.where(a > 3, a, -a, **options),
    "matmul": lambda m, a, **options: m.matmul(a, a, **options),
    "add_n": lambda m, a, **options: getattr(m, "add_n", sum)([a, a.T, a], **options),
}


@pytest.mark.parametrize("req", ["write", "add", "null"])
@pytest.mark.parametrize("name", WRITERS)
def test_out_and_req(name, req, path):
    a = np.arange(9, dtype=np.float32).reshape(3, 3)
    result = WRITERS[name](np, a)
    targets = [lambda x: aa.ones((3, 3)), lambda x: aa.ones((3, 6), "float64")[:, ::2]]
    targets += [lambda x: aa.ones((3, 3), "bfloat16"), lambda x: x, lambda x: x.T]
    for target in targets:
        x = aa.asarray(a)
        out = target(x)
        before, version = out.numpy().result(), out.version
        assert WRITERS[name](aa, x, out=out, req=req) is out
        assert out.version == version + (req != "null")
        expected = {"write": result, "add": before + result, "null": before}[req]
        assert_matches(out, expected, before.dtype)


def test_operands_broadcast_to_out_and_are_computed_in_their_own_dtype(path):
    out = aa.zeros((3, 2), "int64")
    assert_matches(aa.add(aa.asarray([100, 1], "int8"), 100, out=out), [[-56, 101]] * 3)


def test_clip(path):
    x = aa.asarray([0, 5, 255] * 2, "uint8")
    assert_matches(aa.clip(x, -1, 300), [0, 5, 255] * 2, "uint8")
    assert_matches(aa.clip(x, 9, 2), [2] * 6, "uint8")
    assert_matches(aa.clip(x, min=0.5), [0.5, 5, 255] * 2, "float32")
    assert_matches(aa.clip([np.nan, -np.inf, 3], 0, 1), [np.nan, 0, 1], "float32")
    assert not aa.shares_memory(aa.clip(x), x)


def test_nextafter_steps_in_the_operands_dtype():
    assert_matches(aa.nextafter(aa.ones((), "float16"), 2), 1 + 2**-10, "float16")
    assert_matches(aa.nextafter(aa.ones((), "bfloat16"), 2), 1 + 2**-7, aa.bfloat16)
    assert_matches(aa.nextafter(aa.ones(()), 0), 1 - 2**-24, "float32")


def test_a_negative_power_in_the_data_fails_at_the_wait(path):
    result = aa.arange(9) ** (aa.arange(9) - 1)
    with pytest.raises(ValueError, match="negative"):
        result.numpy().result()


def test_conversions_to_python():
    x = aa.asarray([[2.5, 0]])
    assert (float(x[0, 0]), int(x[0, 0]), complex(x[0, 0]), bool(x[0, 1])) == (2.5, 2, 2.5, False)
    assert "abc"[aa.asarray(1)] == "b"
    assert f"{x[0, 0]:.2f}" == "2.50"
    assert 2.5 in x and 1 not in x
    assert [row.tolist().result() for row in x] == [[2.5, 0]]
    assert repr(x) == "Array([[2.5, 0. ]], dtype=float32)"
