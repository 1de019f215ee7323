"""The embedding server's model, in NumPy."""

import numpy as np
from scipy.special import ndtr, softmax

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat sleeps.", "", "Où est la gare? 東京 🙂", "It rains, " * 15, "word " * 400]


def reference(weights, ids, layers, heads):
    """One sentence with no padding, in float64."""

    def affine(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids].astype(float)
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for name in map("encoder.layer.{}.".format, range(layers)):
        parts = [affine(x, f"{name}attention.self.{part}") for part in ("query", "key", "value")]
        by_head = zip(*(np.hsplit(part, heads) for part in parts), strict=True)
        seen = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in by_head])
        x = norm(x + affine(seen, f"{name}attention.output.dense"), f"{name}attention.output")
        hidden = affine(x, f"{name}intermediate.dense")
        x = norm(x + affine(hidden * ndtr(hidden), f"{name}output.dense"), f"{name}output")
    return x.mean(0) / np.linalg.norm(x.mean(0))
