"""Quantized layers use integer products where they are allowed and exact."""

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from aarray.backends.onednn import weights
from tests.support.onednn import assert_as_numpy, normal, ready, stored


@pytest.fixture(autouse=True)
def forced(onednn, monkeypatch):
    """Gives what the processor really has."""
    detected = onednn.has_dot_products
    monkeypatch.setattr(onednn, "has_dot_products", True)
    return detected


def weight_of(count, width, activations=True):
    """Without VNNI, oneDNN halves weights and adds pairs of products in 16 bits. These survive."""
    values = 2 * np.random.default_rng(0).integers(-31, 32, (count, width), np.int8)
    return nn.QuantizedWeight(stored(values), stored(np.abs(normal(count)) / 500), activations)


def on_the_grid(*shape):
    """Rows of very different sizes, which rounding to int8 leaves as they are."""
    rng = np.random.default_rng(1)
    values = rng.integers(-126, 127, shape).astype(np.float32)
    values[..., 0] = rng.choice([-127, 127], shape[:-1])
    return values * 10 ** rng.uniform(-3, -1, (*shape[:-1], 1)).astype(np.float32)


@pytest.mark.parametrize("seed", range(16))
def test_a_layer_with_what_follows_it(ran, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    width, count, rows = rng.choice([3, 17, 64, 130], 3).tolist()
    has_bias, adds, activates, is_packed = (seed >> bit & 1 for bit in range(4))
    monkeypatch.setattr(weights, "MAX_MATRIX_BYTES", is_packed << 40)
    x, weight = stored(on_the_grid(2, rows, width)), weight_of(count, width)
    bias, other = ready(2 * count)[::2] if has_bias else None, ready(2, rows, count)

    def layer():
        y = nn.linear(x, weight, bias)
        y = y + other if adds else y
        return (nn.relu, nn.gelu)[seed % 3 % 2](y) if activates else y

    assert_as_numpy(layer)
    assert ran[-2:] == ["reduction", "binary"]  # The last request, so nothing was left to NumPy.
    assert is_packed or "weights_reorder" not in ran


def test_each_row_is_rounded_with_its_own_scale():
    x, weight = normal(20, 64) * np.logspace(-20, 20, 20, dtype="f")[:, None], weight_of(48, 64)
    x[3] = 0
    steps = np.abs(x).max(axis=1, keepdims=True, initial=1e-30).astype(float) / 127
    expected = np.rint(x / steps) @ weight.dequantize().numpy().result().T
    found = nn.linear(stored(x), weight).numpy().result()
    np.testing.assert_allclose(found / steps, expected, atol=1e-3)


@pytest.mark.parametrize(("is_allowed", "has_dot_products"), [(True, False), (False, True)])
def test_inputs_are_otherwise_not_rounded(onednn, ran, is_allowed, has_dot_products):
    onednn.has_dot_products = has_dot_products
    x, weight = ready(20, 64), weight_of(48, 64, is_allowed)
    assert_as_numpy(lambda: nn.linear(x, weight))
    assert not ran


def test_the_largest_products_do_not_saturate(onednn, ran, forced):
    onednn.has_dot_products = forced
    signs = np.sign(normal(48, 256))
    x, weight = stored(signs[:20]), nn.quantize(signs, activations=True)
    np.testing.assert_allclose(
        nn.linear(x, weight).numpy().result(), signs[:20] @ signs.T, atol=1e-3
    )
    assert ("reduction" in ran) == onednn.has_dot_products


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values(special):
    x, weight = on_the_grid(20, 64), weight_of(48, 64)
    x[5, 9] = special
    assert_as_numpy(lambda: nn.linear(stored(x), weight))
    weight.scales[7] = np.nan
    assert_as_numpy(lambda: nn.relu(nn.linear(stored(on_the_grid(20, 64)), weight)))


def test_compiled_it_sees_updates(ran):
    x, weight = stored(on_the_grid(20, 64)), weight_of(48, 64)
    layer = aa.compile(lambda x: nn.linear(x, weight))
    before = layer(x).numpy().result()
    weight.values[...] *= -1
    weight.scales[...] *= 2
    np.testing.assert_array_equal(layer(x).numpy().result(), -2 * before)
    assert "reduction" in ran
