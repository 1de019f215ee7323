"""A BERT sentence encoder as plain `aa.nn` calls, for sentence-transformers/all-MiniLM-L6-v2."""

import json
from pathlib import Path

import aarray as aa

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # As sentence-transformers cuts this model's input.


class Model:
    """Everything but the weights. The files come from `folder`, or else from Hugging Face."""

    def __init__(self, folder: Path | None = None) -> None:
        from huggingface_hub import hf_hub_download  # `embeddings` needs neither of these.
        from tokenizers import Tokenizer, Truncation

        self.weights_file, config, tokenizer_file = (
            Path(folder, name) if folder else Path(hf_hub_download(MODEL, name))
            for name in ("model.safetensors", "config.json", "tokenizer.json")
        )
        self.config = json.loads(config.read_bytes())
        for key, supported in (("model_type", "bert"), ("hidden_act", "gelu")):
            if (found := self.config.get(key)) != supported:
                raise ValueError(f"{config}: {key} must be {supported!r}, not {found!r}")
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.truncation = Truncation(min(MAX_TOKENS, self.config["max_position_embeddings"]))
        tokenizer.padding = None
        self.tokenizer = tokenizer.compile()

    async def load(self, int8: bool = False) -> dict[str, aa.Array | aa.nn.QuantizedWeight]:
        """The weights. With `int8`, the encoder's matrices are quantized, and so are their inputs
        on a processor that has integer dot products."""
        weights = await aa.load(self.weights_file)
        for name, values in weights.items():
            if int8 and name.startswith("encoder.") and values.ndim == 2:
                weights[name] = aa.nn.quantize(values, activations=True)
        return weights

    def embeddings(self, weights, ids, mask, xp=aa, nn=aa.nn):
        """A unit vector for each row of `ids` (N, L), whose `mask` is False at the padding.

        `xp` and `nn` may be `torch` and `torch.nn.functional` too.
        """
        (count, length), heads = ids.shape, self.config["num_attention_heads"]
        visible = mask[:, None, None, :]

        def dense(x, name):
            return nn.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

        def normalised(x, name):
            scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
            return nn.layer_norm(x, x.shape[-1:], scale, shift, self.config["layer_norm_eps"])

        def attention(x, name):
            q, k, v = (
                dense(x, f"{name}.{part}").reshape(count, length, heads, -1).swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            return nn.scaled_dot_product_attention(q, k, v, visible).swapaxes(1, 2).reshape(x.shape)

        def added(x, y, name):
            return normalised(x + dense(y, f"{name}.dense"), name)

        words, positions, types = (
            weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        x = normalised(nn.embedding(ids, words) + (positions[:length] + types[0]), "embeddings")
        for layer in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{layer}"
            x = added(x, attention(x, f"{name}.attention.self"), f"{name}.attention.output")
            x = added(x, nn.gelu(dense(x, f"{name}.intermediate.dense")), f"{name}.output")
        total = (x * mask[:, :, None]).sum(axis=1)  # It points the same way as the mean.
        return total / xp.sqrt((total * total).sum(axis=1, keepdims=True))
