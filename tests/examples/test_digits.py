"""The digits server, as its clients see it."""

import asyncio
import json
import re
import runpy
import subprocess
import sys
import threading

import httpx
import numpy as np
import pytest

import aarray as aa
from tests.support.digits import IMAGE, LESSON, REFUSALS
from tests.support.paths import EXAMPLES


@pytest.fixture
def server():
    """The globals of a server that has learnt nothing."""
    return runpy.run_path(str(EXAMPLES / "digits_server.py"))["learn"].__globals__


@pytest.fixture
async def client(server):
    transport = httpx.ASGITransport(server["app"])
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        yield client


async def test_a_prediction_sees_the_lessons_before_it(client):
    assert (await client.post("/learn", json=LESSON)).json() == {"version": 1}
    answer = await client.post("/predict", json={"images": [IMAGE, IMAGE]})
    assert answer.json() == {"labels": [7, 7], "version": 1}


async def test_requests_that_share_a_batch_get_their_own_labels(server, client):
    images = {3: [0] * 64, 7: [16] * 64}
    await client.post("/learn", json={"images": list(images.values()), "labels": list(images)})
    wanted = [[3], [7, 7, 3], [7], [3, 7]]
    before = aa.stats()["batches"]
    answers = await asyncio.gather(*(server["classify"]([images[n] for n in w]) for w in wanted))
    assert answers == [{"labels": labels, "version": 1} for labels in wanted]
    assert aa.stats()["batches"] - before < len(wanted)


async def test_no_concurrent_step_is_lost(server, client):
    server["gradient_at"] = lambda start, *_: aa.full_like(start, -1 / server["LEARNING_RATE"])
    answers = await asyncio.gather(*(client.post("/learn", json=LESSON) for _ in range(20)))
    assert sorted(answer.json()["version"] for answer in answers) == list(range(1, 21))
    assert (await server["weights"].numpy() == 20).all()


async def test_a_slow_step_delays_neither_predictions_nor_other_learners(server, client, gate):
    gradient_at, started = server["gradient_at"], threading.Event()

    def stall(values):
        started.set()
        gate.wait()
        return values

    def slow_once(start, images, labels):
        server["gradient_at"] = gradient_at
        stalled = aa.apply(stall, start, shape=start.shape, dtype=start.dtype)
        return gradient_at(stalled, images, labels)

    server["gradient_at"] = slow_once
    slow = asyncio.create_task(client.post("/learn", json=LESSON))
    await asyncio.to_thread(started.wait)

    assert (await client.post("/predict", json={"images": [IMAGE]})).json()["version"] == 0
    assert (await client.post("/learn", json=LESSON)).json() == {"version": 1}
    answer = await client.post("/predict", json={"images": [IMAGE]})
    assert answer.json() == {"labels": [7], "version": 1}
    assert not slow.done()
    gate.set()
    assert (await slow).json() == {"version": 2}


@pytest.mark.parametrize(("body", "status", "cause"), REFUSALS.values(), ids=REFUSALS)
async def test_a_bad_body_is_named_and_never_reaches_the_weights(
    server, client, body, status, cause
):
    answer = await client.post("/learn", content=body() if callable(body) else body)
    assert answer.status_code == status
    assert re.search(cause, answer.text), answer.text
    assert server["weights"].version == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_body_saved_on_windows_is_read(client, encoding):
    body = json.dumps(LESSON, indent=2).replace("\n", "\r\n").encode(encoding)
    assert (await client.post("/learn", content=body)).json() == {"version": 1}


async def test_a_full_backlog_answers_503(server, client, gate):
    await aa.wait_all()
    aa.configure(max_pending=1)
    aa.engine.push(gate.wait)
    answer = await client.post("/learn", json=LESSON)
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
    assert server["weights"].version == 0


@pytest.mark.timeout(180)
def test_the_demo_reaches_97_percent():
    demo = [sys.executable, str(EXAMPLES / "digits_demo.py")]
    report = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", report)[1]) >= 97
    assert re.search(r"/learn +\d+ +\d+", report) and re.search(r"/predict +\d+ +\d+", report)


def test_the_comparison_gets_right_answers_from_every_server():
    command = [sys.executable, str(EXAMPLES / "digits_comparison.py"), "--requests=20"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^(.+?) +\d+ +\d+-\d+ +[\d.]+ +[\d.]+ +(\d+)$", report, re.MULTILINE)
    assert [wrong for _, wrong in rows] == ["0"] * 4
    assert rows[-1][0].startswith("aarray")


def test_the_comparison_notices_wrong_answers(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    comparison = runpy.run_path(str(EXAMPLES / "digits_comparison.py"))
    lesson, question = (
        comparison["Job"](route, np.array([0]), b"") for route in ("/learn", "/predict")
    )
    scores_at = [np.array([[1.0, 0.0]]), np.array([[0.0, 1.0]])]
    right = [(lesson, {"version": 1}), (question, {"labels": [1], "version": 1})]
    assert comparison["count_wrong"](right, scores_at) == 0
    lost_step, stale = (lesson, {"version": 1}), (question, {"labels": [0], "version": 1})
    assert comparison["count_wrong"]([*right, lost_step, stale], scores_at) == 2
