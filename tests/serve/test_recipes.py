"""The recipes run, and give each of many callers what the model gives it alone."""

import ast
import asyncio

import numpy as np
import pytest

from tests.support.arrays import counted
from tests.support.docs import examples
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "recipes.md"


async def recipe(library):
    """The names that it defines."""
    pytest.importorskip(library)
    (source,) = [source for source in examples(PAGE) if library in source]
    names = {"__name__": "__main__"}
    await eval(compile(source, str(PAGE), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    return names


async def in_one_batch(fn, items):
    with counted() as change:
        found = await asyncio.gather(*map(fn, items))
    assert change["batches"] == 1
    return found


def require_download(repository, file):
    if not isinstance(
        pytest.importorskip("huggingface_hub").try_to_load_from_cache(repository, file), str
    ):
        pytest.skip(f"{repository} has not been downloaded")


def test_every_recipe_has_a_test():
    assert len(examples(PAGE)) == 4


async def test_scikit_learn():
    predict = (await recipe("sklearn"))["predict"]
    assert await in_one_batch(predict, ["fine", "dull", "so fine"]) == ["good", "bad", "good"]


async def test_pytorch():
    names, rows = await recipe("torch"), np.random.default_rng(0).random((5, 3), np.float32)
    expected = names["module"](names["torch"].from_numpy(rows)).detach()
    np.testing.assert_allclose(await in_one_batch(names["probabilities"], rows), expected, 1e-5)


@pytest.mark.download
async def test_onnx_runtime():
    require_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    names, rng = await recipe("onnxruntime"), np.random.default_rng(0)
    items = [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in (rng.integers(1000, 30_000, length) for length in (3, 8, 5))
    ]
    for item, found in zip(items, await in_one_batch(names["embed"], items), strict=True):
        (states,) = names["session"].run(None, {key: x[None] for key, x in item.items()})
        np.testing.assert_allclose(found, states[0].mean(axis=0), atol=1e-4)


@pytest.mark.download
async def test_sentence_transformers():
    require_download("sentence-transformers/all-MiniLM-L6-v2", "modules.json")
    names, texts = await recipe("sentence_transformers"), ["Rain.", "The last train has left."]
    expected = [names["model"].encode(text) for text in texts]
    np.testing.assert_allclose(await in_one_batch(names["embed"], texts), expected, atol=1e-4)
