"""The image server, as its clients see it."""

import asyncio
import json
import runpy
from contextlib import asynccontextmanager

import httpx
import numpy as np
import pytest
import skimage.data
from safetensors.numpy import save_file

import aarray as aa
from tests.support import pretrained
from tests.support.pretrained import KNOWN

PICTURE = pretrained.encoded(np.arange(60, dtype=np.uint8).reshape(4, 5, 3))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.syspath_prepend(pretrained.EXAMPLES)
    return runpy.run_path(str(pretrained.EXAMPLES / "image_server.py"))


@asynccontextmanager
async def serving(app):
    """A client. httpx's transport runs no lifespan of its own."""
    async with app.router.lifespan_context(app) as state:
        transport = httpx.ASGITransport(lambda scope, *io: app({**scope, "state": state}, *io))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            yield client


@pytest.fixture
def folder(tmp_path):
    """A ResNet with three channels throughout, whose scores rise with the class."""
    layers = {"conv1": "bn1"}
    for stage in range(1, 5):
        layers[f"layer{stage}.0.downsample.0"] = f"layer{stage}.0.downsample.1"
        for block, at in np.ndindex(2, 2):
            layers[f"layer{stage}.{block}.conv{at + 1}"] = f"layer{stage}.{block}.bn{at + 1}"
    weights = {"fc.weight": np.zeros((8, 3), "f4"), "fc.bias": np.log(np.arange(1, 9, dtype="f4"))}
    for convolution, norm in layers.items():
        weights[f"{convolution}.weight"] = np.full((3, 3, 1, 1), 0.1, "f4")
        for part in ("running_mean", "running_var", "weight", "bias"):
            weights[f"{norm}.{part}"] = np.ones(3, "f4")
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("names", [None, {"7": "seven"}])
async def test_a_model_in_a_folder_gives_its_top_five(server, folder, names):
    if names:
        (folder / "config.json").write_text(json.dumps({"id2label": names}))
    async with serving(server["create_app"](folder)) as client:
        classes = (await client.post("/classify", content=PICTURE)).json()["classes"]
    assert [each["class"] for each in classes] == [7, 6, 5, 4, 3]
    assert [each["probability"] * 36 for each in classes] == pytest.approx([8, 7, 6, 5, 4])
    assert classes[0]["name"] == (names and "seven")


async def test_bad_requests_are_told_why_and_harm_no_other(server, folder):
    requests = [
        ({"content": b""}, 400, "not a usable picture"),
        ({"content": b"plain text"}, 400, "not a usable picture"),
        ({"content": PICTURE[:-30]}, 400, "not a usable picture"),
        (
            {"content": pretrained.encoded(np.zeros((1, 5000), np.uint8))},
            400,
            "not a usable picture",
        ),
        ({"files": {"file": PICTURE}}, 415, "not a form"),
        ({"content": bytes(server["MAX_BODY_BYTES"] + 1)}, 413, ""),
        ({"content": PICTURE}, 200, "classes"),
    ]
    async with serving(server["create_app"](folder)) as client:
        answers = await asyncio.gather(*(client.post("/classify", **body) for body, *_ in requests))
    for answer, (_, status, words) in zip(answers, requests, strict=True):
        assert answer.status_code == status and words in answer.text


async def test_an_overloaded_server_says_so(server, folder, gate):
    async with serving(server["create_app"](folder)) as client:
        aa.configure(max_pending=1)
        aa.engine.push(gate.wait)
        assert (await client.post("/classify", content=PICTURE)).status_code == 503


@pytest.mark.download
def test_the_pretrained_model_gives_the_known_answers(server):
    resnet, weights = pretrained.resnet(), aa.load(pretrained.weights_file()).result()
    pictures = [pretrained.encoded(getattr(skimage.data, name)()) for name in KNOWN]

    async def answers():
        async with serving(server["create_app"]()) as client:
            return await asyncio.gather(*(client.post("/classify", content=p) for p in pictures))

    best = [answer.json()["classes"][0] for answer in asyncio.run(answers())]
    assert best[0]["name"] == "Egyptian cat"
    for data, served, (number, probability) in zip(pictures, best, KNOWN.values(), strict=True):
        # The known crops round their corner down. The server's round to even, so may move a pixel.
        whole = aa.image.decode(data, **resnet["PREPARATION"] | {"crop": None})
        top, left = ((length - 224) // 2 for length in whole.shape[1:])
        scores = resnet["logits"](weights, whole[None, :, top : top + 224, left : left + 224])
        assert float(aa.nn.softmax(scores, 1)[0, number]) == pytest.approx(probability, abs=5e-4)
        assert served["class"] == number
        assert served["probability"] == pytest.approx(probability, abs=0.01)
