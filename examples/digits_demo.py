"""Start digits_server.py, teach and question it at once over HTTP, and report how it did."""

import asyncio
import contextlib
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

HOST = "127.0.0.1"
LEARNERS, PREDICTORS = 4, 8
EPOCHS, BATCH = 20, 32
PATIENCE = 30  # Seconds for the server to start, or to answer one request.


@contextlib.contextmanager
def running_server(*app: str) -> Iterator[str]:
    """Run uvicorn's `app` on a free port for as long as the block lasts, and give its URL."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", *app, "--log-level=warning"]
    # One process, whatever WEB_CONCURRENCY says: each would have weights of its own.
    command += [f"--host={HOST}", f"--port={port}", "--workers=1"]
    server = subprocess.Popen([*command, f"--app-dir={Path(__file__).parent}"])
    try:
        wait_until_listening(server, port)
        yield f"http://{HOST}:{port}"
    finally:
        try:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(timeout=5)
        finally:
            server.kill()  # Does nothing if it has stopped.
            server.wait()


def wait_until_listening(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        if time.monotonic() > deadline:
            sys.exit(f"The server did not start within {PATIENCE} seconds.")
        time.sleep(0.05)
    sys.exit(f"The server exited with status {server.returncode} before it listened.")


def lessons_from(images: NDArray[Any], labels: NDArray[Any]) -> list[dict[str, Any]]:
    """The bodies for /learn: every image once an epoch, in a new order each time."""
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(images)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH)
    return [{"images": images[rows].tolist(), "labels": labels[rows].tolist()} for rows in batches]


class Client:
    """Posts to the server, and keeps the latency of each request."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session = session
        self.latencies: dict[str, list[float]] = {"/learn": [], "/predict": []}

    async def post(self, route: str, body: dict[str, Any]) -> Any:
        began = time.perf_counter()
        async with self.session.post(route, json=body) as response:
            if not response.ok:
                raise RuntimeError(f"{route} answered {response.status}: {await response.text()}")
            answer = await response.json()
        self.latencies[route].append(time.perf_counter() - began)
        return answer

    def report(self, seconds: float) -> None:
        print(f"{'route':8}{'requests':>10}{'per second':>12}{'median ms':>11}{'99% ms':>9}")
        for route, latencies in self.latencies.items():
            count = len(latencies)
            median, tail = 1000 * np.percentile(latencies, [50, 99])
            print(f"{route:8}{count:10}{count / seconds:12.0f}{median:11.1f}{tail:9.1f}")


async def teach_and_question(client: Client, images: NDArray[Any], labels: NDArray[Any]) -> None:
    lessons = lessons_from(images, labels)
    progress = tqdm(total=len(lessons), desc="Learning", unit="step")

    async def learner() -> None:
        while lessons:
            await client.post("/learn", lessons.pop())
            progress.update()

    async def predictor(rng: np.random.Generator) -> None:
        while lessons:
            await client.post("/predict", {"images": [rng.choice(images).tolist()]})

    began = time.perf_counter()
    with progress:
        async with asyncio.TaskGroup() as group:
            for _ in range(LEARNERS):
                group.create_task(learner())
            for seed in range(PREDICTORS):
                group.create_task(predictor(np.random.default_rng(seed)))
    client.report(time.perf_counter() - began)


async def drive(url: str) -> None:
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(images, labels, test_size=0.25, stratify=labels, random_state=0)
    train_images, test_images, train_labels, test_labels = map(np.asarray, parts)
    print(f"{LEARNERS} learners and {PREDICTORS} predictors on {url}", flush=True)
    async with aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout(PATIENCE)) as session:
        client = Client(session)
        await teach_and_question(client, train_images, train_labels)
        guesses = []
        for batch in np.array_split(test_images, len(test_images) // BATCH):
            guesses += (await client.post("/predict", {"images": batch.tolist()}))["labels"]
    right = test_labels == guesses
    print(f"Held-out accuracy: {right.mean():.1%} ({right.sum()} of {len(right)} images)")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So `kill` stops the server too.
    try:
        with running_server("digits_server:app") as url:
            asyncio.run(drive(url))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


if __name__ == "__main__":
    main()
