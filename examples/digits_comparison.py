"""Send the same requests to digits_server.py and its NumPy versions, and check every answer.

    DIGITS_FEATURES=65536 python examples/digits_comparison.py

Each server has a process of its own, and this one makes the load.
"""

import argparse
import asyncio
import contextlib
import json
import signal
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import numpy as np
from digits_demo import PATIENCE, running_server
from digits_numpy import features_of, gradient_at
from digits_server import CLASSES, FEATURES, LEARNING_RATE
from numpy.typing import NDArray
from sklearn.datasets import load_digits

#: What uvicorn is given for each.
SERVERS = {
    "NumPy on the loop": ["--factory", "digits_numpy:inline"],
    "NumPy in to_thread, with a lock": ["--factory", "digits_numpy:threaded"],
    "The same, batched by hand": ["--factory", "digits_numpy:batching"],
    "aarray, with serve.batched": ["digits_server:app"],
}
CLIENTS = 64
LESSON_EVERY, LESSON_SIZE = 100, 32
IMAGES = 128  # Requests draw from only so many, which keeps the check of their answers quick.
ROUNDS = 3  # Timed ones, after one that warms the servers up.
HEALTH_INTERVAL = 0.02  # Seconds.
NEAR_TIE = 1e-3  # Between scores that differ by less, rounding may decide.


@dataclass
class Job:
    """One request, encoded beforehand so that the client takes little from the server's cores."""

    route: str
    rows: NDArray[Any]
    body: bytes


def make_jobs(images: NDArray[Any], labels: NDArray[Any], count: int) -> list[Job]:
    rng, jobs = np.random.default_rng(0), []
    for number in range(count):
        is_lesson = number % LESSON_EVERY == 0
        rows = rng.choice(len(images), LESSON_SIZE if is_lesson else 1, replace=False)
        route, body = "/predict", {"images": images[rows].astype(int).tolist()}
        if is_lesson:
            route, body["labels"] = "/learn", labels[rows].tolist()
        jobs.append(Job(route, rows, json.dumps(body).encode()))
    return jobs


@dataclass
class Contender:
    """A server, and what it has answered so far."""

    name: str
    session: aiohttp.ClientSession
    answers: list[tuple[Job, Any]] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)

    async def run_round(self, jobs: list[Job]) -> None:
        # Lessons go one at a time and in order, so that each version of the weights is known.
        waiting, teaching = iter(jobs), asyncio.Lock()

        async def client() -> None:
            for job in waiting:
                async with (
                    teaching if job.route == "/learn" else contextlib.nullcontext(),
                    self.session.post(job.route, data=job.body) as response,
                ):
                    self.answers.append((job, await response.json()))

        began = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(client()) for _ in range(CLIENTS)]
            while not all(task.done() for task in clients):
                # By the clock: to wait for each answer would skip the checks during a stall.
                group.create_task(self.check_health())
                await asyncio.wait(clients, timeout=HEALTH_INTERVAL)
            self.rates.append(len(jobs) / (time.perf_counter() - began))

    async def check_health(self) -> None:
        began = time.perf_counter()
        async with self.session.get("/health") as response:
            await response.read()
        self.delays.append(time.perf_counter() - began)


def replay(lessons: list[Job], images: NDArray[Any], labels: NDArray[Any]) -> list[NDArray[Any]]:
    """The scores of every image, for each version of the weights."""
    features = features_of(images)
    weights = np.zeros((features.shape[1], CLASSES), np.float32)
    scores = [features @ weights]
    for job in lessons:
        weights -= LEARNING_RATE * gradient_at(weights, features[job.rows], labels[job.rows])
        scores.append(features @ weights)
    return scores


def count_wrong(answers: list[tuple[Job, Any]], scores_at: list[NDArray[Any]]) -> int:
    """Count the lessons that were numbered wrongly, and the labels that their version denies."""
    lessons = wrong = 0
    for job, answer in answers:
        if job.route == "/learn":
            lessons += 1
            wrong += answer["version"] != lessons
        else:
            (scores,), (label,) = scores_at[answer["version"]][job.rows], answer["labels"]
            wrong += bool(scores[label] < scores.max() - NEAR_TIE)
    return wrong


async def compare(sessions: dict[str, aiohttp.ClientSession], requests: int) -> int:
    """Print each server's figures, for `requests` a round. Return the number of wrong answers."""
    print(
        f"\nThe same service with and without aarray, on a model of {FEATURES:,} features.\n"
        f"{CLIENTS} clients each ask about one image at a time.\n"
        f"One request in {LESSON_EVERY} trains the shared weights on {LESSON_SIZE} images.\n"
        f"/health is asked every {1000 * HEALTH_INTERVAL:.0f} ms. "
        f"The servers take turns, for {ROUNDS} rounds of {requests} requests.\n",
        flush=True,
    )
    images, labels = (np.asarray(part)[:IMAGES] for part in load_digits(return_X_y=True))
    jobs = make_jobs(images, labels, requests)
    contenders = [Contender(name, session) for name, session in sessions.items()]
    for contender in contenders:
        await contender.run_round(jobs)
        contender.rates.clear()
        contender.delays.clear()
    for first in range(ROUNDS):
        for contender in contenders[first:] + contenders[:first]:
            await contender.run_round(jobs)

    print(f"{'':32}{'requests a second':>20}{'/health, ms':>18}{'wrong':>10}")
    print(f"{'':32}{'median':>9}{'range':>11}{'median':>11}{'99%':>7}{'answers':>10}")
    lessons = [job for job in jobs if job.route == "/learn"] * (1 + ROUNDS)
    scores_at, all_wrong = replay(lessons, images, labels), 0
    for contender in contenders:
        wrong = count_wrong(contender.answers, scores_at)
        all_wrong += wrong
        rate = np.median(contender.rates)
        spread = f"{min(contender.rates):.0f}-{max(contender.rates):.0f}"
        median, tail = 1000 * np.percentile(contender.delays, [50, 99])
        print(f"{contender.name:32}{rate:9.0f}{spread:>11}{median:11.1f}{tail:7.1f}{wrong:10}")
    return all_wrong


async def drive(urls: dict[str, str], requests: int) -> int:
    timeout = aiohttp.ClientTimeout(PATIENCE)
    async with contextlib.AsyncExitStack() as stack:
        sessions = {}
        for name, url in urls.items():
            # With no limit on connections, a health check never waits in the client.
            connector = aiohttp.TCPConnector(limit=0)
            sessions[name] = await stack.enter_async_context(
                aiohttp.ClientSession(
                    url, connector=connector, timeout=timeout, raise_for_status=True
                )
            )
        return await compare(sessions, requests)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the digits servers.")
    parser.add_argument("--requests", type=int, default=800, help="how many in each round")
    requests = parser.parse_args().requests
    if requests < 1:
        parser.error("--requests must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So `kill` stops the servers too.
    try:
        with contextlib.ExitStack() as stack:
            urls = {
                name: stack.enter_context(running_server(*app)) for name, app in SERVERS.items()
            }
            wrong = asyncio.run(drive(urls, requests))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    if wrong:
        sys.exit(f"{wrong} answers were wrong.")


if __name__ == "__main__":
    main()
