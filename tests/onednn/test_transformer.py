"""Fully connected layers, layer normalisation and attention give NumPy's values."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from aarray.backends.onednn import primitives, recognising
from tests.support.onednn import assert_as_numpy, normal, ready, stored

ACTIVATIONS = [nn.relu, nn.gelu, nn.silu, lambda x: nn.gelu(x, "tanh")]
FEW_ROWS, BLAS_ROWS = recognising.FEW_ROWS, recognising.BLAS_ROWS  # A fixture lowers them.
SPECIAL = [np.nan, np.inf, -np.inf, 3e38, -3e38]


def projected(values):
    """`values`, as the result of a layer."""
    return nn.linear(stored(values)[..., None], stored(np.ones((1, 1), np.float32)))[..., 0]


def pretend_numba(monkeypatch, is_installed):
    monkeypatch.setattr(recognising, "FEW_ROWS", FEW_ROWS)
    monkeypatch.setattr(recognising, "BLAS_ROWS", BLAS_ROWS)
    monkeypatch.setattr(recognising, "settings", SimpleNamespace(jit=True))
    monkeypatch.setattr(recognising.jit, "is_installed", lambda: is_installed)


def heads(values):
    """The same, with the heads of each token side by side."""
    return projected(values.swapaxes(1, 2)).swapaxes(1, 2)


@pytest.mark.parametrize("seed", range(24))
def test_a_layer_with_what_follows_it_is_one_primitive(monkeypatch, seed):
    executed, execute = [], primitives.Primitive.execute

    def noting(self, binding):
        executed.append(primitives.WEIGHTS in self.layouts)
        execute(self, binding)

    monkeypatch.setattr(primitives.Primitive, "execute", noting)
    rng = np.random.default_rng(seed)
    width, count = rng.choice([1, 7, 64, 130], 2).tolist()
    batch = rng.choice([1, 3, 18], seed % 4).tolist()
    x, weight, other = ready(*batch, width), ready(width, count).T, ready(*batch, count)
    bias, adds, activates = rng.random(3) < 0.6
    bias = ready(2 * count)[::2] if bias else None

    def layer():
        y = nn.linear(x, weight, bias)
        y = other + y if adds else y
        return ACTIVATIONS[seed % 4](y) if activates else y

    assert_as_numpy(layer)
    assert executed in ([True], [False, True])  # The weight's reorder may come first.


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_layer_past_the_limit_of_fused_convolutions(monkeypatch, activation):
    monkeypatch.setattr(primitives, "MAX_FUSED_CONVOLUTIONS", 0)
    x, weight, other = ready(23, 41), ready(50, 41), ready(23, 50)
    assert_as_numpy(lambda: activation(nn.linear(x, weight) + other))


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_activations_keep_special_values(activation, special):
    x, one = stored(np.float32([special, -2, 0, 2])), stored(np.ones((1, 1), np.float32))
    picture, filters = x.reshape(1, 1, 2, 2), one.reshape(1, 1, 1, 1)
    assert_as_numpy(
        lambda: [activation(nn.linear(x[:, None], one)), activation(nn.conv2d(picture, filters))]
    )


def test_an_updated_weight_is_seen():
    x, weight = ready(3, 8), ready(5, 8)
    before = nn.linear(x, weight)
    weight *= 2
    after = nn.linear(x, weight).numpy().result()
    np.testing.assert_allclose(after, 2 * before.numpy().result(), rtol=1e-6)


def test_weights_that_will_not_be_used_again_are_not_packed(ran):
    x, trained = ready(3, 8), ready(5, 8)
    trained.attach_grad()
    with aa.autograd.record():
        results = [nn.linear(x, trained)]
    results += [nn.linear(x, normal(5, 8)), nn.linear(x, aa.asarray(normal(5, 8), copy=False))]
    for y in results:
        np.testing.assert_allclose(y.numpy().result(), normal(3, 8) @ normal(5, 8).T, atol=1e-5)
    assert not ran


@pytest.mark.parametrize(
    ("rows", "dtype", "has_numba", "is_packed"),
    [
        (17, aa.float32, True, True),
        (16, aa.float32, True, False),
        (2, aa.float32, False, True),
        (1, aa.float32, False, False),
        (17, aa.float16, True, False),
    ],
)
def test_which_weights_are_packed(ran, monkeypatch, rows, dtype, has_numba, is_packed):
    pretend_numba(monkeypatch, has_numba)
    x, weight = ready(rows, 64), stored(normal(64, 64).astype(dtype))
    assert_as_numpy(lambda: nn.linear(x, weight))
    assert ("weights_reorder" in ran) == is_packed


@pytest.mark.parametrize("has_numba", [False, True])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_networks_last_few_rows_avoid_blas(ran, monkeypatch, rows, has_numba):
    pretend_numba(monkeypatch, has_numba)
    x, filters, weight = ready(rows, 16, 4, 4), ready(16, 16, 1, 1), ready(5, 16)
    assert_as_numpy(lambda: nn.linear(nn.conv2d(x, filters).mean((2, 3)), weight))
    assert ("product" in ran) != has_numba


@pytest.mark.parametrize(
    ("queries", "keys", "is_taken"), [(17, 20, True), (16, 20, False), (17, 21, False)]
)
def test_attention_needs_many_queries_and_few_scores(ran, monkeypatch, queries, keys, is_taken):
    monkeypatch.setattr(recognising, "FEW_ROWS", FEW_ROWS)
    monkeypatch.setattr(recognising, "MAX_SCORE_BYTES", 2 * 17 * 20 * 4)
    q, k = normal(1, 2, queries, 4), normal(1, 2, keys, 4)
    assert_as_numpy(lambda: nn.scaled_dot_product_attention(heads(q), heads(k), heads(k)))
    assert ("softmax" in ran) == is_taken


@pytest.mark.parametrize("special", [0, *SPECIAL[:3]])
@pytest.mark.parametrize("shape", [(1,), (37,), (3, 16)])
def test_layer_norm(ran, shape, special):
    values = normal(4, 5, *shape)
    values.flat[3] = special
    weight, bias = ready(*shape, seed=1), ready(*shape[::-1], seed=2).T
    assert_as_numpy(lambda: nn.layer_norm(projected(values)[::-1], shape, weight, bias, 1e-3))
    assert "layer_normalisation" in ran


def test_layer_norm_may_start_a_network(ran, no_clock):
    x, gain, shift, weight = ready(20, 8), ready(8), ready(8, seed=1), ready(5, 8)
    assert_as_numpy(lambda: nn.layer_norm(x, (8,), gain, shift))
    assert not ran
    assert_as_numpy(aa.compile(lambda: nn.linear(nn.layer_norm(x, (8,), gain, shift), weight)))
    assert "layer_normalisation" in ran


@pytest.mark.parametrize("seed", range(24))
def test_attention(ran, seed):
    rng = np.random.default_rng(seed)
    count, each, queries, keys, width, depth = rng.choice([1, 2, 5, 19], 6).tolist()
    shapes = (queries, width), (keys, width), (keys, depth)
    values = [normal(count, each, *shape, seed=at) for at, shape in enumerate(shapes)]
    makers = rng.choice([projected, heads], 3)
    mask = None if seed % 2 else np.tri(queries, keys, dtype=bool)

    def attention():
        q, k, v = (make(x) for make, x in zip(makers, values, strict=True))
        return nn.scaled_dot_product_attention(q, k, v, mask)

    assert_as_numpy(attention)
    assert "softmax" in ran


@pytest.mark.parametrize("shape", [*itertools.product((1, 3), (1, 4), (1, 20), (1, 70))])
def test_masks_that_broadcast(ran, shape):
    q, k = normal(3, 4, 20, 8), normal(3, 4, 70, 8)
    masks = stored(normal(*shape)), stored(normal(*shape[1:]) > -1)
    attention = nn.scaled_dot_product_attention
    assert_as_numpy(lambda: [attention(heads(q), heads(k), heads(k), mask) for mask in masks])
    assert "softmax" in ran


@pytest.mark.parametrize("special", SPECIAL[:3])
@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("mask", [None, [True, False, True]])
def test_attention_to_special_values(special, position, mask):
    values = normal(3, 2, 2, 3, 4)
    values[position, 0, 1, 1, 2] = special
    assert_as_numpy(lambda: nn.scaled_dot_product_attention(*map(heads, values), mask))


def test_joining_the_heads_again_copies_nothing():
    q = heads(normal(2, 3, 5, 4))
    assert nn.scaled_dot_product_attention(q, q, q).swapaxes(1, 2).reshape(2, 5, 12).is_view
