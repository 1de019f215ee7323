"""A tiny random Llama with a tokenizer of bytes, and the model again in plain NumPy."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit, softmax

START, END = 256, 257
CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 320,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "vocab_size": 258,
    "eos_token_id": END,
}
LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
VARIANTS = {
    "untied": {},
    "tied": {"tie_word_embeddings": True},
    "llama3": {"rope_scaling": LLAMA_3},
    "rope_parameters": {"rope_parameters": LLAMA_3 | {"rope_theta": 90.0}},
    "head_dim": {"head_dim": 6, "num_key_value_heads": 4},
}
TEMPLATE = """\
{% for message in messages %}
  {% if message.role == 'system' and not loop.first %}{{ raise_exception('too late') }}{% endif %}
<s>{{ message.role[0] + message.content + eos_token }}{% endfor %}
{% if add_generation_prompt %}<s>a{% endif %}"""

#: The prompt's length and the first 16 greedy tokens. Tests hold `transformers` to these too.
SMOLLM2_ANSWERS = {
    "What is the capital of France?": (37, "The capital of France is Paris."),
    "Say 東京 🙂 three times.": (40, "Three times."),
    "Summarise this. " + "The cat sat on the mat, and then it slept. " * 12: (
        180,
        "The cat sat on the mat, and then it slept. The cat sat on",
    ),
}


def smollm2_folder(llama):
    try:
        return llama.download()
    except OSError as error:
        pytest.skip(f"{llama.MODEL} cannot be downloaded: {error}")


def tokenizer():
    """Token n is byte n. A byte-level vocabulary spells the unprintable ones from U+0100 on."""
    printable, spare = {*range(33, 127), *range(161, 173), *range(174, 256)}, iter(range(256, 512))
    vocabulary = {chr(byte if byte in printable else next(spare)): byte for byte in range(256)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": text, "special": True, **flags}
            for token, text in ((START, "<s>"), (END, "</s>"))
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def prompt(text):
    """Of one user's message."""
    return [START, *b"u", *text.encode(), END, START, *b"a"]


class Tiny:
    def __init__(self, **changes):
        self.config = config = CONFIG | changes
        self.size = size = config.get("head_dim", 8)
        shapes = {"model.embed_tokens": (258, 32), "model.norm": (32,)}
        if not config["tie_word_embeddings"]:
            shapes["lm_head"] = 258, 32
        for name in "model.layers.0.", "model.layers.1.":
            keys = config["num_key_value_heads"] * size, 32
            parts = {"q": (4 * size, 32), "k": keys, "v": keys, "o": (32, 4 * size)}
            shapes |= {f"{name}self_attn.{part}_proj": shape for part, shape in parts.items()}
            parts = {"gate": (48, 32), "up": (48, 32), "down": (32, 48)}
            shapes |= {f"{name}mlp.{part}_proj": shape for part, shape in parts.items()}
            shapes |= {f"{name}{part}_layernorm": (32,) for part in ("input", "post_attention")}
        rng = np.random.default_rng(0)
        self.weights = {
            f"{name}.weight": rng.normal(len(shape) == 1, 0.25, shape).astype(ml_dtypes.bfloat16)
            for name, shape in shapes.items()
        }

    def save(self, folder):
        """In two shards, as large models are."""
        weights = list(self.weights.items())
        shards = {f"model-{at + 1}-of-2.safetensors": dict(weights[at::2]) for at in (0, 1)}
        for file, shard in shards.items():
            save_file(shard, folder / file, {"format": "pt"})
        index = {name: file for file, shard in shards.items() for name in shard}
        settings = {"chat_template": TEMPLATE, "eos_token": "</s>"}
        files = {"config": self.config, "tokenizer": tokenizer(), "tokenizer_config": settings}
        files["model.safetensors.index"] = {"metadata": {}, "weight_map": index}
        for name, content in files.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        return folder

    def frequencies(self):
        rope = self.config.get("rope_parameters", self.config.get("rope_scaling", {}))
        for pair in range(self.size // 2):
            frequency = rope.get("rope_theta", self.config["rope_theta"]) ** (-2 * pair / self.size)
            unscaled = np.clip((64 * frequency / (2 * np.pi) - 1) / 3, 0, 1) if rope else 1
            yield frequency * (unscaled + (1 - unscaled) / 8)

    def logits(self, ids):
        """After each token. In float64, with no cache, and rotating by complex numbers."""
        weights = {name[: -len(".weight")]: x.astype(float) for name, x in self.weights.items()}
        turns = np.exp(1j * np.outer(range(len(ids)), list(self.frequencies())))
        future = np.triu(np.full((len(ids), len(ids)), -np.inf), 1)

        def norm(x, name):
            return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-5) * weights[name]

        def heads(x, name):
            split = np.hsplit(x @ weights[name].T, len(weights[name]) // self.size)
            return np.repeat(split, 4 // len(split), axis=0)

        def rotated(x):
            return (x[..., : self.size // 2] + 1j * x[..., self.size // 2 :]) * turns

        x = weights["model.embed_tokens"][ids]
        for name in "model.layers.0.", "model.layers.1.":
            y = norm(x, f"{name}input_layernorm")
            q, k, v = (heads(y, f"{name}self_attn.{part}_proj") for part in "qkv")
            scores = (rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / self.size**0.5
            seen = np.hstack(softmax(scores + future, 2) @ v)
            x = x + seen @ weights[f"{name}self_attn.o_proj"].T
            y = norm(x, f"{name}post_attention_layernorm")
            gate, up = (y @ weights[f"{name}mlp.{part}_proj"].T for part in ("gate", "up"))
            x = x + (gate * expit(gate) * up) @ weights[f"{name}mlp.down_proj"].T
        return norm(x, "model.norm") @ weights.get("lm_head", weights["model.embed_tokens"]).T

    def greedy(self, ids, count):
        drawn = []
        while len(drawn) < count and END not in drawn:
            drawn.append(int(self.logits(ids + drawn)[-1].argmax()))
        return drawn


def text_of(tokens):
    return bytes(token for token in tokens if token < 256).decode(errors="replace")
