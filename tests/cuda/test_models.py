"""The examples' models on a GPU: their values, their launches and their waits on the host."""

import asyncio
import json

import numpy as np
import pytest

import aarray as aa
from examples import llama, minilm, resnet
from tests.cuda import standin
from tests.examples.test_embeddings import CONFIG, TOKENIZER, tiny_weights
from tests.support.cuda import ready
from tests.support.embeddings import reference
from tests.support.llama import Tiny, prompt

# A pause would end a group early, and so split a kernel in two.
pytestmark = pytest.mark.usefixtures("no_clock")

COMPILING = pytest.mark.parametrize("wrap", [lambda f: f, aa.compile], ids=["eager", "compiled"])


def narrow_resnet():
    """Random weights for all of ResNet-18's layers, with a sixteenth of the channels."""
    filters, channels = {("conv1", "bn1"): (4, 3, 7, 7)}, 4
    for stage, count in enumerate((4, 8, 16, 32), start=1):
        for name in (f"layer{stage}.0", f"layer{stage}.1"):
            filters[f"{name}.conv1", f"{name}.bn1"] = count, channels, 3, 3
            filters[f"{name}.conv2", f"{name}.bn2"] = count, count, 3, 3
            filters[f"{name}.downsample.0", f"{name}.downsample.1"] = count, channels, 1, 1
            channels = count
    random = np.random.default_rng(0)
    weights = {"fc.weight": random.normal(0, 0.2, (10, 32)), "fc.bias": random.normal(0, 1, 10)}
    for (convolution, norm), shape in filters.items():
        weights[f"{convolution}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for part, middle in (("running_mean", 0), ("running_var", 1), ("weight", 1), ("bias", 0)):
            weights[f"{norm}.{part}"] = middle + random.uniform(-0.2, 0.2, shape[0])
    return {name: x.astype(np.float32) for name, x in weights.items()}


def test_resnet_18_launches_as_much_for_any_batch(sim):
    narrow = narrow_resnet()
    weights = {name: ready(x) for name, x in narrow.items()}
    pictures = np.random.default_rng(0).standard_normal((32, 3, 32, 32), np.float32)
    expected = resnet.logits(narrow, aa.asarray(pictures)).numpy().result()
    launches = []
    for batch in (1, 32):
        x = ready(pictures[:batch])
        with standin.counted() as counts:
            found = resnet.logits(weights, x).numpy().result()
        np.testing.assert_allclose(found, expected[:batch], atol=1e-5)
        assert (counts.products, counts.waits) == (21, 0)
        launches.append(counts.launches)
    assert launches[0] == launches[1] < 100


@COMPILING
def test_minilm_waits_only_for_its_result(sim, tmp_path, wrap):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    weights, embed = tiny_weights(0), wrap(minilm.Model(tmp_path).embeddings)
    on_gpu = {name: ready(x) for name, x in weights.items()}
    ids = np.array([[2, 5, 6, 7, 3], [2, 4, 3, 0, 0]])
    expected = [reference(weights, row[row > 0], 2, 2) for row in ids]
    with standin.counted() as counts:
        for _ in range(2):
            given = (aa.asarray(x, device="cuda:0") for x in (ids, ids > 0))
            np.testing.assert_allclose(embed(on_gpu, *given).numpy().result(), expected, atol=1e-4)
    assert not counts.waited


@COMPILING
@pytest.mark.parametrize("dtype", ["auto", "int8"])
def test_llama_decodes_as_on_the_cpu(gpu, tmp_path, dtype, wrap):
    folder, ids = (
        Tiny().save(tmp_path),
        np.array([prompt(text)[:12] for text in ("ab" * 6, "c" * 12)]),
    )

    def decoded(device):
        with aa.default_device(device):
            model = asyncio.run(llama.Model.load(folder, dtype))
        forward, cache = wrap(model.forward), model.new_cache(2, 16)
        tokens, positions = ready(ids, device), ready([range(12)] * 2, device)
        parts = slice(9), slice(9, 10), slice(10, 11), slice(11, 12)
        logits = aa.stack([forward(tokens[:, at], positions[:, at], cache) for at in parts])
        assert logits.device == device
        return logits.numpy().result()

    np.testing.assert_allclose(decoded(gpu), decoded("cpu"), atol=2e-4)


def test_compiled_llama_waits_only_for_its_result(sim, tmp_path):
    with aa.default_device("cuda:0"):
        model = asyncio.run(llama.Model.load(Tiny().save(tmp_path)))
        forward, cache = aa.compile(model.forward), model.new_cache(2, 16)
        with standin.counted() as counts:
            for at in range(2):
                forward(np.array([[1], [2]]), np.full((2, 1), at), cache).numpy().result()
    assert not counts.waited
