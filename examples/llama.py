"""A Llama decoder as plain `aa.nn` calls, for HuggingFaceTB/SmolLM2-135M-Instruct and its kin.

Activations and the KV cache are float32, whatever the weights are. To run it on a GPU, load it
inside `aa.default_device("cuda:0")`.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import snapshot_download

import aarray as aa
from aarray import nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: What becomes of each matrix of the file.
DTYPES = {
    "auto": lambda matrix: matrix,
    "float32": lambda matrix: matrix.astype(aa.float32, copy=False),
    "int8": lambda matrix: nn.quantize(matrix),
}
SUPPORTED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
}


class Layer(NamedTuple):
    attention_norm: aa.Array
    query_key_value: aa.Array
    output: aa.Array
    mlp_norm: aa.Array
    gate_up: aa.Array
    down: aa.Array


def download() -> Path:
    files = ["*config.json", "tokenizer.json", "model.safetensors"]
    return Path(snapshot_download(MODEL, allow_patterns=files))


def rotary_frequencies(config: dict, head_size: int) -> np.ndarray:
    """The radians by which each pair of a head's values turns from one position to the next."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = rope.get("rope_theta", config.get("rope_theta", 10_000))
    frequencies = float(theta) ** -(np.arange(0, head_size, 2) / head_size)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return frequencies
    if kind != "llama3":
        raise ValueError(f"config.json: rope_type must be 'default' or 'llama3', not {kind!r}")
    # Pairs that turn seldom in the original context are slowed. Those that turn often are not.
    turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
    limits = rope["low_freq_factor"], rope["high_freq_factor"]
    return frequencies * np.interp(turns, limits, (1 / rope["factor"], 1))


class Model:
    """Make one with `await Model.load(folder)`."""

    def __init__(self, config: dict) -> None:
        for key, supported in SUPPORTED.items():
            if (found := config.get(key, supported)) != supported:
                raise ValueError(f"config.json: {key} must be {supported!r}, not {found!r}")
        self.config, self.heads = config, config["num_attention_heads"]
        self.kv_heads = config.get("num_key_value_heads") or self.heads
        self.head_size = config.get("head_dim") or config["hidden_size"] // self.heads
        # A head's two halves get opposite signs, and the heads of values turn by 0. So one
        # expression rotates the whole product of the joined matrix.
        frequencies = np.zeros((self.heads + 2 * self.kv_heads, 2, self.head_size // 2), np.float32)
        frequencies[: -self.kv_heads] = [[-1], [1]] * rotary_frequencies(config, self.head_size)
        self.frequencies = aa.asarray(frequencies)

    @classmethod
    async def load(cls, folder: Path, dtype: str = "auto") -> "Model":
        """Read `config.json` and the safetensors of `folder`. `dtype` is a key of `DTYPES`."""
        model = cls(json.loads(Path(folder, "config.json").read_bytes()))
        stored = await aa.load(folder)
        before = aa.configure(pool_bytes=0)  # Or the pool would keep the parts that are joined.
        try:
            await model.take_weights(stored, dtype)
        finally:
            aa.configure(pool_bytes=before["pool_bytes"])
        return model

    async def take_weights(self, stored: dict[str, aa.Array], dtype: str) -> None:
        def take(name):
            if f"{name}.weight" not in stored:
                raise ValueError(f"no model*.safetensors in the folder holds {name}.weight")
            return stored.pop(f"{name}.weight")  # So that no weight is held twice.

        def scale(name):
            return take(name).astype(aa.float32)

        def matrix(*names):
            parts = [take(name) for name in names]
            return DTYPES[dtype](aa.concat(parts) if len(parts) > 1 else parts[0])

        self.layers = []
        for number in range(self.config["num_hidden_layers"]):
            name = f"model.layers.{number}"
            async with aa.scope():  # One layer's parts are freed before the next is joined.
                layer = Layer(
                    scale(f"{name}.input_layernorm"),
                    matrix(*(f"{name}.self_attn.{part}_proj" for part in "qkv")),
                    matrix(f"{name}.self_attn.o_proj"),
                    scale(f"{name}.post_attention_layernorm"),
                    matrix(f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"),
                    matrix(f"{name}.mlp.down_proj"),
                )
            self.layers.append(layer)
        async with aa.scope():
            self.embeddings, self.final_norm = matrix("model.embed_tokens"), scale("model.norm")
            is_tied = self.config.get("tie_word_embeddings", False)
            self.head = self.embeddings if is_tied else matrix("lm_head")

    def new_cache(self, sequences: int, length: int) -> aa.Array:
        """Axes: layer, sequence, head (those of keys, then those of values), position, value."""
        shape = len(self.layers), sequences, 2 * self.kv_heads, length, self.head_size
        if (device := self.frequencies.device) != "cpu":
            return aa.zeros(shape, aa.float32, device=device)
        return aa.asarray(np.zeros(shape, np.float32), copy=False)  # Resident only once written.

    def normalised(self, x, scale):
        return nn.rms_norm(x, scale.shape, scale, self.config["rms_norm_eps"])

    def hidden_states(self, tokens, positions, cache):
        """The last layer's output for `tokens` (N, L), which stand at `positions` (N, L).

        `cache` is a view of N sequences, cut anywhere past the last position. It holds what came
        before, and gains the keys and values of these tokens.
        """
        (count, length), heads, kv_heads = tokens.shape, self.heads, self.kv_heads
        # Indices that come from the host are checked there, so a GPU does not stop for them.
        sequences = aa.asarray(np.arange(count)[:, None], device=cache.device)
        visible = aa.arange(cache.shape[3], device=cache.device) <= positions[:, None, :, None]
        angles = positions.astype(aa.float32)[:, :, None, None, None] * self.frequencies
        cos, sin = aa.cos(angles), aa.sin(angles)

        def attention(x, layer, cached):
            halves = nn.linear(x, layer.query_key_value).reshape(cos.shape)
            rotated = halves * cos + halves[..., ::-1, :] * sin
            rotated = rotated.reshape(count, length, -1, self.head_size)
            cached[sequences, :, positions] = rotated[:, :, heads:]
            q, k, v = (
                rotated[:, :, :heads].swapaxes(1, 2),
                cached[:, :kv_heads],
                cached[:, kv_heads:],
            )
            mixed = nn.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True)
            return nn.linear(mixed.swapaxes(1, 2).reshape(count, length, -1), layer.output)

        def mlp(x, layer):
            both, width = nn.linear(x, layer.gate_up), layer.down.shape[1]
            return nn.linear(nn.silu(both[..., :width]) * both[..., width:], layer.down)

        x = nn.embedding(tokens, self.embeddings).astype(aa.float32, copy=False)
        for number, layer in enumerate(self.layers):
            x = x + attention(self.normalised(x, layer.attention_norm), layer, cache[number])
            x = x + mlp(self.normalised(x, layer.mlp_norm), layer)
        return x

    def logits(self, hidden_states):
        return nn.linear(self.normalised(hidden_states, self.final_norm), self.head)

    def forward(self, tokens, positions, cache):
        """The logits (N, vocabulary) of the token that follows each row. Worth compiling."""
        return self.logits(self.hidden_states(tokens, positions, cache)[:, -1])
