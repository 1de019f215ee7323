"""The embedding server, as its clients see it."""

import asyncio
import json
import runpy
import threading
from contextlib import asynccontextmanager

import httpx
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, Truncation

import aarray as aa
from tests.support.embeddings import MODEL, SENTENCES, reference
from tests.support.paths import EXAMPLES

VOCABULARY = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcd"])}
CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 40,
    "layer_norm_eps": 1e-12,
}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": VOCABULARY,
    },
}


def tiny_weights(seed):
    shapes = {f"embeddings.{kind}_embeddings.weight": (40, 8) for kind in ("word", "position")}
    shapes["embeddings.token_type_embeddings.weight"] = (2, 8)
    layers = {"embeddings.LayerNorm": (8,)}
    for name in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            layers[f"{name}.attention.{part}"] = (8, 8)
        layers |= {f"{name}.intermediate.dense": (12, 8), f"{name}.output.dense": (8, 12)}
        layers |= {f"{name}.attention.output.LayerNorm": (8,), f"{name}.output.LayerNorm": (8,)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def assert_answers(answer, text, generation=0):
    """Generation n has the weights of seed n."""
    ids = [2, *(VOCABULARY.get(word, 1) for word in text.split()[:38]), 3]
    assert answer.json() == {
        "embedding": pytest.approx(reference(tiny_weights(generation), ids, 2, 2), abs=1e-4),
        "tokens": len(ids),
        "generation": generation,
    }


@pytest.fixture
def server(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(str(EXAMPLES / "embedding_server.py"))


@pytest.fixture
def folder(tmp_path):
    save_file(tiny_weights(0), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return tmp_path


@pytest.fixture
def app(server, folder, monkeypatch):
    """With no warm-up, which is most of a test's time."""
    monkeypatch.setattr(server["Encoder"], "warm_up", lambda self: asyncio.sleep(0))
    return server["create_app"](folder)


@asynccontextmanager
async def serving(app):
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    async with app.router.lifespan_context(app), client:
        yield client


def embed(client, text):
    return asyncio.create_task(client.post("/embed", json={"text": text}))


async def stalled(app, client, gate, text):
    """A request whose batch has its snapshot, and waits for `gate` before its first layer."""
    encoder, started = app.state.encoder, threading.Event()

    def stall_once(weights, rows):
        del encoder.encode
        started.set()
        rows = aa.apply(lambda x: (gate.wait(), x)[1], rows, shape=rows.shape, dtype=rows.dtype)
        return encoder.encode(weights, rows)

    encoder.encode = stall_once
    request = embed(client, text)
    await asyncio.to_thread(started.wait)
    return request


async def test_texts_of_a_similar_length_share_a_batch_and_keep_their_answers(app, gate):
    aa.configure(workers=1)  # So that one stalled batch holds up the rest.
    texts = ["", "a", "d c unknown a", "b " * 30, "c " * 31, "a b " * 100]
    async with serving(app) as client:
        first = await stalled(app, client, gate, "a")
        before, requests = aa.stats()["batches"], [embed(client, text) for text in texts]
        while aa.stats()["batch_queue"] < len(texts):
            await asyncio.sleep(0)
        gate.set()
        _, *answers = await asyncio.gather(first, *requests)
    assert aa.stats()["batches"] == before + 2
    for answer, text in zip(answers, texts, strict=True):
        assert_answers(answer, text)


async def test_short_texts_need_no_new_plan_in_any_number_or_after_a_reload(server, folder):
    app = server["create_app"](folder)
    async with serving(app) as client:
        app.state.encoder.model.embeddings = None  # So another capture would fail.
        save_file(tiny_weights(1), folder / "model.safetensors")
        await client.post("/reload")
        for count in (1, 5, 13, 27):
            texts = [f"{'abcd'[at % 4]} " * at for at in range(count)]
            answers = await asyncio.gather(*(embed(client, text) for text in texts))
            for answer, text in zip(answers, texts, strict=True):
                assert_answers(answer, text, generation=1)


async def test_bad_requests_are_told_why_and_harm_no_other(server, app):
    refusals = [
        (b"", 422, "required"),
        (b'{"text": "a', 422, "JSON"),
        (b"\x80\x81", 400, "parsing"),
        (b'{"text": ["a"]}', 422, "string"),
        (b'{"text": NaN}', 422, "string"),
        (rb'{"text": "\ud800"}', 422, "unicode"),
        (json.dumps({"text": "a" * (server["MAX_CHARACTERS"] + 1)}), 422, "at most"),
        (b" " * (server["MAX_BODY_BYTES"] + 1), 413, "Too Large"),
    ]
    headers = {"Content-Type": "application/json"}
    async with serving(app) as client:
        bad = [client.post("/embed", content=body, headers=headers) for body, *_ in refusals]
        good, *answers = await asyncio.gather(embed(client, "a b"), *bad)
    assert_answers(good, "a b")
    for answer, (_, status, words) in zip(answers, refusals, strict=True):
        assert answer.status_code == status and words in answer.text, answer.text


async def test_a_full_server_answers_503_and_then_recovers(server, app, folder, gate):
    async with serving(app) as client:
        first = await stalled(app, client, gate, "a")
        requests = [embed(client, "b") for _ in range(server["MAX_IN_FLIGHT"])]
        refused = await next(asyncio.as_completed(requests))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert (await client.get("/health")).json() == {"generation": 0}
        save_file(tiny_weights(1), folder / "model.safetensors")
        assert (await client.post("/reload")).json() == {"generation": 1}
        gate.set()
        statuses = [answer.status_code for answer in await asyncio.gather(first, *requests)]
        assert sorted(statuses) == [200] * len(requests) + [503]
        assert_answers(await embed(client, "c"), "c", generation=1)


async def test_a_reload_leaves_a_running_batch_on_its_own_generation(app, folder, gate):
    async with serving(app) as client:
        running = await stalled(app, client, gate, "a b")
        save_file(tiny_weights(1), folder / "model.safetensors")
        assert (await client.post("/reload")).json() == {"generation": 1}
        gate.set()
        assert_answers(await running, "a b", generation=0)
        assert_answers(await embed(client, "a b"), "a b", generation=1)


async def test_a_bad_file_keeps_the_weights(app, folder):
    file = folder / "model.safetensors"
    damages = {
        "is missing": lambda: save_file({"other": np.ones(1)}, file),
        "empty": lambda: file.write_bytes(b""),
        "model.safetensors": file.unlink,
    }
    async with serving(app) as client:
        for words, damage in damages.items():
            damage()
            answer = await client.post("/reload")
            assert answer.status_code == 409 and words in answer.text, answer.text
        assert_answers(await embed(client, "a"), "a")


async def test_another_architecture_is_refused(app, folder):
    (folder / "config.json").write_text(json.dumps({**CONFIG, "model_type": "roberta"}))
    with pytest.raises(ValueError, match="model_type must be 'bert', not 'roberta'"):
        await app.router.lifespan_context(app).__aenter__()


def downloaded(model, name):
    try:
        return hf_hub_download(model, name)
    except OSError as error:
        pytest.skip(f"{model} cannot be downloaded: {error}")


def by_numpy(sentences):
    weights = load_file(downloaded(MODEL, "model.safetensors"))
    return [reference(weights, ids, layers=6, heads=12) for ids in sentences]


def by_onnx_runtime(sentences):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for ids in (np.array([ids], np.int64) for ids in sentences):
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(0)
        yield mean / np.linalg.norm(mean)


@pytest.mark.download
@pytest.mark.parametrize("peer", [by_numpy, by_onnx_runtime])
def test_the_pretrained_model_agrees_with_a_reference(server, peer):
    tokenizer = Tokenizer.from_file(downloaded(MODEL, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(SENTENCES, padding=None, truncation=Truncation(256))
    expected = list(peer([encoding.ids for encoding in encodings]))

    async def answers():
        async with serving(server["create_app"]()) as client:
            return await asyncio.gather(*(embed(client, text) for text in SENTENCES))

    found = [answer.json()["embedding"] for answer in asyncio.run(answers())]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.download
def test_the_pretrained_model_in_int8(server):
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        downloaded(MODEL, name)
    model = server["minilm"].Model()
    weights = asyncio.run(model.load(int8=True))
    assert sum(isinstance(each, aa.nn.QuantizedWeight) for each in weights.values()) == 36
    sentences = [model.tokenizer.encode(text).ids for text in SENTENCES]
    for ids, expected in zip(sentences, by_numpy(sentences), strict=True):
        found = model.embeddings(weights, aa.asarray([ids]), aa.ones((1, len(ids)), bool))
        assert found.numpy().result()[0] @ expected >= 0.99
