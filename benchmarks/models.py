"""Models on random weights, which need no download. Each runs on aarray and on PyTorch alike."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import aarray as aa
from examples import minilm


def resnet_weights() -> dict[str, np.ndarray]:
    rng, weights = np.random.default_rng(0), {}

    def layer(convolution: str, norm: str, count: int, channels: int, size: int) -> None:
        shape = count, channels, size, size
        weights[f"{convolution}.weight"] = rng.normal(0, (channels * size * size) ** -0.5, shape)
        for part, middle in (("running_mean", 0), ("running_var", 1), ("weight", 1), ("bias", 0)):
            weights[f"{norm}.{part}"] = middle + rng.uniform(-0.2, 0.2, count)

    layer("conv1", "bn1", 64, 3, 7)
    channels = 64
    for stage, count in enumerate((64, 128, 256, 512), start=1):
        for name in (f"layer{stage}.0", f"layer{stage}.1"):
            layer(f"{name}.conv1", f"{name}.bn1", count, channels, 3)
            layer(f"{name}.conv2", f"{name}.bn2", count, count, 3)
            if channels != count:
                layer(f"{name}.downsample.0", f"{name}.downsample.1", count, channels, 1)
            channels = count
    weights["fc.weight"] = rng.normal(0, 512**-0.5, (1000, 512))
    weights["fc.bias"] = rng.normal(0, 0.1, 1000)
    return {name: values.astype(np.float32) for name, values in weights.items()}


class Transformer(NamedTuple):
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int


MINILM = Transformer(6, 384, 12, 12, 1536, 30522)
SMOLLM2 = Transformer(30, 576, 9, 3, 1536, 49152)


def _matrix(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return rng.standard_normal((rows, columns), np.float32) * columns**-0.5


def encoder_weights(size: Transformer) -> dict[str, np.ndarray]:
    rng, weights, width = np.random.default_rng(0), {}, size.width

    def layer(name: str, weight: np.ndarray) -> None:
        weights[f"{name}.weight"] = weight
        weights[f"{name}.bias"] = rng.uniform(-0.1, 0.1, len(weight)).astype(np.float32)

    for kind, rows in (("word", size.vocabulary), ("position", 512), ("token_type", 2)):
        weights[f"embeddings.{kind}_embeddings.weight"] = _matrix(rng, rows, width)
    layer("embeddings.LayerNorm", np.ones(width, np.float32))
    for name in (f"encoder.layer.{number}" for number in range(size.layers)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            layer(f"{name}.attention.{part}", _matrix(rng, width, width))
        layer(f"{name}.intermediate.dense", _matrix(rng, size.hidden, width))
        layer(f"{name}.output.dense", _matrix(rng, width, size.hidden))
        for part in ("attention.output", "output"):
            layer(f"{name}.{part}.LayerNorm", np.ones(width, np.float32))
    for part in ("weight", "bias"):  # The square of a long sentence's total must fit in float16.
        weights[f"{name}.output.LayerNorm.{part}"] /= 32
    return weights


def encode(
    size: Transformer, weights: Any, ids: Any, mask: Any, xp: Any = aa, nn: Any = aa.nn
) -> Any:
    """The example's encoder, without its files."""
    config = {"num_hidden_layers": size.layers, "num_attention_heads": size.heads}
    model = SimpleNamespace(config=config | {"layer_norm_eps": 1e-12})
    return minilm.Model.embeddings(model, weights, ids, mask, xp, nn)


def decoder_weights(size: Transformer, length: int) -> dict[str, np.ndarray]:
    rng, width, head = np.random.default_rng(0), size.width, size.width // size.heads
    angles = np.arange(length)[:, None] * 1e5 ** -(np.arange(0, head, 2) / head)
    weights = {
        "embeddings": _matrix(rng, size.vocabulary, width),
        "norm": np.ones(width, np.float32),
        "cos": np.cos(np.hstack([angles, angles]), dtype=np.float32),
        "sin": np.sin(np.hstack([-angles, angles]), dtype=np.float32),
    }
    for at in range(size.layers):
        weights |= {
            f"{at}.attention_norm": np.ones(width, np.float32),
            f"{at}.query_key_value": _matrix(rng, width + 2 * size.kv_heads * head, width),
            f"{at}.output": _matrix(rng, width, width),
            f"{at}.mlp_norm": np.ones(width, np.float32),
            f"{at}.gate_up": _matrix(rng, 2 * size.hidden, width),
            f"{at}.down": _matrix(rng, width, size.hidden),
        }
    return weights


def cache_shape(size: Transformer, sequences: int, length: int) -> tuple[int, ...]:
    """Layer, keys or values, sequence, head, position and value."""
    return size.layers, 2, sequences, size.kv_heads, length, size.width // size.heads


def decode(
    size: Transformer,
    weights: Any,
    cache: Any,
    places: Any,
    tokens: Any,
    position: Any,
    xp: Any = aa,
    nn: Any = aa.nn,
) -> Any:
    """One step of a Llama, all in the weights' dtype: the logits after `tokens` (N, 1).

    They stand at `position` (1,), and `places` numbers the cache's positions.
    """
    count, head, turned = len(tokens), size.width // size.heads, size.heads + size.kv_heads
    cos, sin = (nn.embedding(position, weights[name]) for name in ("cos", "sin"))
    visible = (places <= position)[None, None, None, :]

    def normalised(x: Any, name: str) -> Any:
        return nn.rms_norm(x, (size.width,), weights[name], 1e-5)

    x = nn.embedding(tokens, weights["embeddings"])
    for at in range(size.layers):
        joined = nn.linear(normalised(x, f"{at}.attention_norm"), weights[f"{at}.query_key_value"])
        joined = joined.reshape(count, -1, 1, head)
        qk, keys, values = joined[:, :turned], cache[at, 0], cache[at, 1]
        qk = qk * cos + xp.roll(qk, head // 2, -1) * sin
        keys[:, :, position], values[:, :, position] = qk[:, size.heads :], joined[:, turned:]
        q = qk[:, : size.heads]
        mixed = nn.scaled_dot_product_attention(q, keys, values, visible, enable_gqa=True)
        x = x + nn.linear(mixed.reshape(x.shape), weights[f"{at}.output"])
        both = nn.linear(normalised(x, f"{at}.mlp_norm"), weights[f"{at}.gate_up"])
        gated = nn.silu(both[..., : size.hidden]) * both[..., size.hidden :]
        x = x + nn.linear(gated, weights[f"{at}.down"])
    return nn.linear(normalised(x, "norm"), weights["embeddings"])[:, 0]
