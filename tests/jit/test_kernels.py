"""The hand-written loops for products and `rms_norm`, against NumPy in float64."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray import nn
from tests.support.native import natively, surrounded, wide

LAYOUTS = [("bfloat16", "rows"), ("bfloat16", "columns"), ("float16", "rows")]
LAYOUTS += [("float32", "rows"), ("float32", "columns"), ("int8", "rows"), ("int8", "columns")]


def weight_of(rng, depth, columns, dtype, layout):
    """(depth, columns). By "rows", it is the transpose of a matrix such as `linear` takes."""
    values = rng.normal(size=(depth, columns))
    values = rng.integers(-128, 128, values.shape) if dtype == "int8" else values
    return surrounded(values.T, dtype).T if layout == "rows" else surrounded(values, dtype)


def assert_product(native_runs, a, b):
    left, right = wide(a), wide(b)
    error = abs(natively(native_runs, "product", lambda: a @ b) - left @ right)
    assert (error <= 1e-6 * (abs(left) @ abs(right))).all(), (a.shape, b.shape)


@pytest.mark.parametrize(("dtype", "layout"), LAYOUTS)
def test_a_product_of_any_few_rows_and_any_tails(native_runs, dtype, layout):
    rng = np.random.default_rng(0)
    sizes = itertools.cycle([(2, 2), (7, 3), (16, 64), (33, 5), (65, 127), (130, 201), (19, 1100)])
    for rows in [*range(1, 17), *([] if dtype == "float32" else [17, 23, 40, 41, 42, 43, 256])]:
        depth, columns = next(sizes)
        x = surrounded(rng.normal(size=(rows, depth)))
        assert_product(native_runs, x, weight_of(rng, depth, columns, dtype, layout))


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_a_product_of_views(native_runs, layout):
    rng = np.random.default_rng(1)
    x, w = (
        aa.asarray(rng.normal(size=(6, 37)), "float32"),
        weight_of(rng, 37, 70, "bfloat16", layout),
    )
    for left in x[0], x[::-2], x.reshape(2, 3, 37), aa.broadcast_to(x[1], (4, 37)):
        assert_product(native_runs, left, w)
    assert_product(native_runs, x, w[:, ::-3] if layout == "rows" else w[::-1])
    assert_product(native_runs, w.T, x[0])


def test_what_no_loop_can_step_through_is_left_to_numpy(native_runs):
    rng = np.random.default_rng(2)
    x, w = surrounded(rng.normal(size=(4, 40))), weight_of(rng, 40, 40, "bfloat16", "rows")
    assert_product(native_runs, x, w)
    raw = np.zeros(4 * 160 + 1, np.uint8)[1:].view(np.float32).reshape(4, 40)
    raw[...] = wide(x)
    native_runs.clear()
    for a, b in (x[:, ::2], w[:20]), (x[:, :20], w[::2, ::2]), (aa.asarray(raw, copy=False), w):
        assert_allclose(wide(a @ b), wide(a) @ wide(b), atol=1e-4)
    assert not native_runs


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("rows", "depth"), [(1, 2), (1, 16), (17, 16)], ids=["tail", "whole registers", "many rows"]
)
def test_every_16_bit_value_is_widened_exactly(native_runs, dtype, rows, depth):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    weight = np.zeros((len(every), depth), dtype)
    weight[:, 1] = every
    w, x = aa.asarray(weight), aa.ones((rows, depth), "float32")
    assert_array_equal(natively(native_runs, "product", lambda: w @ x[0]), every.astype(np.float32))
    found = natively(native_runs, "product", lambda: x @ w.T)
    assert_array_equal(found, np.tile(every.astype(np.float32), (rows, 1)))


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_a_product_writes_only_its_result(native_runs, layout):
    rng = np.random.default_rng(3)
    x, w = surrounded(rng.normal(size=(5, 9))), weight_of(rng, 9, 7, "bfloat16", layout)
    target, expected = aa.full((7, 7), 3.0, "float32"), np.full((7, 7), 3.0)
    natively(native_runs, "product", lambda: aa.matmul(x, w, out=target[1:6]))
    expected[1:6] = wide(x) @ wide(w)
    assert_allclose(wide(target), expected, atol=1e-5)


def test_linear_with_scales_and_a_bias(native_runs):
    rng = np.random.default_rng(4)
    x, bias = surrounded(rng.normal(size=(3, 45))), surrounded(rng.normal(size=21), "bfloat16")
    weight = nn.quantize(surrounded(rng.normal(size=(21, 45))))
    found = natively(native_runs, "product", lambda: nn.linear(x, weight, bias))
    assert_allclose(found, wide(x) @ wide(weight.dequantize()).T + wide(bias), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 2), (5, 67), (40, 1000)])
def test_rms_norm(native_runs, shape):
    rng = np.random.default_rng(5)
    x, weight = (
        surrounded(rng.normal(size=shape)),
        surrounded(rng.normal(size=shape[1]), "bfloat16"),
    )
    found = natively(native_runs, "rms_norm", lambda: nn.rms_norm(x, shape[1:], weight, eps=0.1))
    expected = wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + 0.1) * wide(weight)
    assert_allclose(found, expected, rtol=1e-6)
