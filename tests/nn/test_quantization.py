"""Weights in int8: making them, using them and keeping them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray import nn
from tests.support.native import wide


def normal(*shape, seed=0, dtype="float32"):
    return aa.asarray(np.random.default_rng(seed).normal(size=shape).astype(dtype))


def assert_same(found, expected):
    assert type(found) is nn.QuantizedWeight and found.activations == expected.activations
    for ours, theirs in zip(found[:2], expected[:2], strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_array_equal(wide(ours), wide(theirs))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_each_value_is_within_half_a_step(dtype):
    weight = (normal(9, 33) * aa.arange(1, 10)[:, None]).astype(dtype)
    found, exact = nn.quantize(weight), wide(weight)
    assert (found.values.dtype, found.scales.dtype, found.shape) == ("int8", "float32", (9, 33))
    assert_allclose(wide(found.scales), abs(exact).max(1) / 127, rtol=1e-6)
    assert (abs(wide(found.dequantize()) - exact) <= 0.5001 * wide(found.scales)[:, None]).all()


def test_rows_of_special_values():
    rows = [[0, 0], [np.nan, 1], [-np.inf, 1], [3e38, -3e38], [1e-45, 0], [2, -2]]
    found = wide(nn.quantize(np.array(rows, np.float32)).dequantize())
    assert_allclose(found, [[0, 0], [np.nan] * 2, [np.nan] * 2, *rows[3:]], 1e-6, 2e-45)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_an_empty_weight(shape):
    found = nn.linear(aa.ones((2, shape[1]), "float32"), nn.quantize(aa.ones(shape)))
    assert_array_equal(wide(found), np.zeros((2, shape[0])), strict=True)


def test_it_is_a_snapshot_with_no_gradient():
    weight = aa.ones((2, 2))
    weight.attach_grad()
    with aa.autograd.record():
        found = nn.quantize(weight)
        total = nn.linear(weight, found).sum()
    total.backward()
    weight += 1
    assert_allclose(wide(found.dequantize()), 1, 1e-6)
    assert_allclose(wide(weight.grad), 2, 1e-6)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 2e-3), ("float32", 1e-5), ("float64", 1e-6)]
)
@pytest.mark.parametrize("shape", [(400,), (3, 400), (2, 20, 400)])
def test_linear(shape, dtype, tolerance):
    # Unscaled, these products would overflow float16.
    x, bias = normal(*shape, dtype=dtype) * 100, normal(350, seed=1, dtype=dtype)
    weight = nn.quantize(normal(350, 400, seed=2))
    found, expected = nn.linear(x, weight, bias), wide(x) @ wide(weight.dequantize()).T + wide(bias)
    assert found.dtype == dtype
    assert_allclose(wide(found), expected, atol=tolerance * abs(expected).max())


def test_linear_of_a_sparse_input():
    x, bias, weight = nn.relu(normal(4, 6)), normal(5), nn.quantize(normal(5, 6, seed=1))
    found = nn.linear(x.tostype("csr"), weight, bias)
    assert_allclose(wide(found), wide(nn.linear(x, weight, bias)), atol=1e-5)


def test_embedding():
    weight, indices = nn.quantize(normal(7, 5)), np.array([[6, 0], [2, 2]])
    found = nn.embedding(indices, weight, padding_idx=0)
    assert found.dtype == "float32"
    assert_array_equal(wide(found), wide(weight.dequantize())[indices])
    for bad in 7, -1:
        with pytest.raises(IndexError):
            wide(nn.embedding([bad], weight))


@pytest.mark.parametrize("shape", [(6,), (2, 3, 6)])
def test_gradients_are_those_of_the_matrix_that_it_stands_for(shape):
    x, bias, head = normal(*shape), normal(4, seed=1), normal(*shape[:-1], 4, seed=2)
    weight = nn.quantize(normal(4, 6, seed=3))
    weight = weight._replace(scales=weight.scales.copy())
    leaves = [x, bias, weight.scales]
    for leaf in leaves:
        leaf.attach_grad()
    with aa.autograd.record():
        totals = [(nn.linear(x, w, bias) * head).sum() for w in (weight, weight.dequantize())]
    for found, expected in zip(*(aa.autograd.grad(y, leaves) for y in totals), strict=True):
        assert_allclose(wide(found), wide(expected), 1e-5, 1e-4)


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_saving_and_loading(tmp_path, suffix):
    weight, path = nn.quantize(normal(4, 6), activations=True), tmp_path / f"model.{suffix}"
    aa.save(path, {"w": weight, "b": aa.ones(4), "b_scale": aa.ones(4)}).result()
    loaded = aa.load(path).result()
    assert {*loaded} == {"w", "w_scale", "b", "b_scale"}
    joined = nn.QuantizedWeight.join(loaded, activations=True)
    assert {*joined} == {"w", "b", "b_scale"}
    assert_same(joined["w"], weight)


def test_join_takes_scales_as_other_programs_save_them():
    values = aa.ones((2, 3), "int8")
    for scales in aa.asarray([2, 4], "bfloat16"), aa.asarray([[2.0], [4.0]]):
        joined = nn.QuantizedWeight.join({"w_scale": scales, "w": values})
        assert_same(joined["w"], nn.QuantizedWeight(values, aa.asarray([2, 4], "float32")))
    with pytest.raises(ValueError, match=r"'w' has 2 rows.*\(2, 3\)"):
        nn.QuantizedWeight.join({"w": values, "w_scale": aa.ones((2, 3))})


def test_pickling():
    weight = nn.quantize(normal(4, 6), activations=True)
    assert_same(pickle.loads(pickle.dumps(weight)), weight)


def test_mistakes(tmp_path):
    weight, x, path = nn.quantize(normal(4, 6)), normal(6), tmp_path / "w.npz"
    for error, message, call in [
        (ValueError, "must be a matrix", lambda: nn.quantize(x)),
        (TypeError, "int8", lambda: nn.quantize(weight.values)),
        (TypeError, "complex", lambda: nn.quantize(aa.ones((2, 2), "complex64"))),
        (TypeError, "already", lambda: nn.quantize(weight)),
        (ValueError, r"\(5,\) and weight \(4, 6\)", lambda: nn.linear(x[:5], weight)),
        (ValueError, "bias", lambda: nn.linear(x, weight, x)),
        (ValueError, r"scales \(6,\)", lambda: nn.linear(x, weight._replace(scales=x))),
        (TypeError, "int8 values", lambda: nn.embedding([0], weight._replace(values=x[None]))),
        (TypeError, "aarray's arrays", lambda: nn.linear(x, weight._replace(scales=np.ones(4)))),
        (TypeError, "needs a name", lambda: aa.save(path, weight)),
        (ValueError, "'w_scale' is taken", lambda: aa.save(path, {"w": weight, "w_scale": x})),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not path.exists()


def model(tokens, weights):
    return nn.linear(nn.embedding(tokens, weights["w"]), weights["w"], weights["b"])


def test_a_compiled_function_takes_it_or_closes_over_it():
    compiled, tokens = aa.compile(model), aa.asarray([3, 1])
    for seed in range(2):
        weights = {"w": nn.quantize(normal(4, 6, seed=seed)), "b": normal(4)}
        assert_allclose(wide(compiled(tokens, weights)), wide(model(tokens, weights)), atol=1e-6)
    closed = aa.compile(lambda tokens: model(tokens, weights))
    assert_allclose(wide(closed(tokens)), wide(model(tokens, weights)), atol=1e-6)
    assert_same(aa.compile(nn.quantize)(normal(4, 6, seed=1)), weights["w"])


def test_served_weights_reload_from_a_mapping_or_a_file(tmp_path):
    generations = [
        {"w": nn.quantize(normal(4, 6, seed=n), activations=True), "b": normal(4)} for n in range(3)
    ]
    served, compiled, tokens = aa.serve.Weights(generations[0]), aa.compile(model), aa.asarray([2])
    aa.save(tmp_path / "next.npz", generations[2]).result()
    snapshots = [served.snapshot()]
    for source in generations[1], tmp_path / "next.npz":
        served.reload(source).result()
        snapshots.append(served.snapshot())
    for snapshot, given in zip(snapshots, generations, strict=True):
        assert [*snapshot] == ["w", "b"]
        assert_same(snapshot["w"], given["w"])
        assert_allclose(wide(compiled(tokens, snapshot)), wide(model(tokens, given)), atol=1e-6)
    with pytest.raises(ValueError, match="'w_scale' is missing"):
        served.reload({"w": normal(4, 6), "b": normal(4)})
