"""digits_server.py without aarray, in NumPy: on the event loop, on threads, and in batches.

    uvicorn --app-dir examples --factory digits_numpy:inline
    uvicorn --app-dir examples --factory digits_numpy:threaded
    uvicorn --app-dir examples --factory digits_numpy:batching

They share its constants, its random features and its parsing, so only the computing differs.
"""

import asyncio
import contextlib
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import digits_server
import numpy as np
from digits_server import (
    BATCHES_AT_ONCE,
    CLASSES,
    FEATURES,
    LEARNING_RATE,
    MAX_BATCH,
    Lesson,
    Question,
    parse,
)
from numpy.typing import ArrayLike, NDArray
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Lifespan
from threadpoolctl import threadpool_limits

Answer = dict[str, Any]

frequencies = np.array(digits_server.frequencies)
phases = np.array(digits_server.phases)


def features_of(images: ArrayLike) -> NDArray[np.float32]:
    features = np.asarray(images, np.float32) @ frequencies
    features += phases  # In place, which saves three large allocations.
    np.cos(features, out=features)
    features *= math.sqrt(2 / FEATURES)
    return features


def gradient_at(weights: NDArray[Any], features: NDArray[Any], labels: ArrayLike) -> NDArray[Any]:
    scores = features @ weights
    errors = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(errors)), np.asarray(labels)] -= 1
    return features.T @ (errors / len(errors))


class Model:
    """A step replaces the weights, so the lock is never held through a product."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.weights, self.version = np.zeros((FEATURES, CLASSES), np.float32), 0

    def predict(self, questions: list[Question]) -> list[Answer]:
        features = features_of([image for question in questions for image in question.images])
        with self.lock:
            weights, version = self.weights, self.version
        labels = iter((features @ weights).argmax(axis=1).tolist())
        return [
            {"labels": list(itertools.islice(labels, len(question.images))), "version": version}
            for question in questions
        ]

    def learn(self, lesson: Lesson) -> Answer:
        step = LEARNING_RATE * gradient_at(self.weights, features_of(lesson.images), lesson.labels)
        with self.lock:
            self.weights, self.version = self.weights - step, self.version + 1
            return {"version": self.version}


def make_app(
    predict: Callable[[Question], Awaitable[Answer]],
    learn: Callable[[Lesson], Awaitable[Answer]],
    lifespan: Lifespan[Starlette] | None = None,
) -> Starlette:
    async def predict_route(request: Request) -> Response:
        return JSONResponse(await predict(await parse(request, Question)))

    async def learn_route(request: Request) -> Response:
        return JSONResponse(await learn(await parse(request, Lesson)))

    routes = [
        Route("/predict", predict_route, methods=["POST"]),
        Route("/learn", learn_route, methods=["POST"]),
        Route("/health", digits_server.health),
    ]
    return Starlette(routes=routes, lifespan=lifespan, max_body_size=digits_server.MAX_BODY_BYTES)


def inline() -> Starlette:
    model = Model()

    async def predict(question: Question) -> Answer:
        return model.predict([question])[0]

    async def learn(lesson: Lesson) -> Answer:
        return model.learn(lesson)

    return make_app(predict, learn)


@contextlib.asynccontextmanager
async def thread_per_core(app: Starlette) -> AsyncIterator[None]:
    """More threads, or BLAS's own, would only compete for the cores."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(os.cpu_count()))
    with threadpool_limits(1, "blas"):
        yield


def threaded() -> Starlette:
    model = Model()

    async def predict(question: Question) -> Answer:
        return (await asyncio.to_thread(model.predict, [question]))[0]

    return make_app(predict, lambda lesson: asyncio.to_thread(model.learn, lesson), thread_per_core)


def batching() -> Starlette:
    model, turns = Model(), asyncio.Semaphore(BATCHES_AT_ONCE)
    waiting: deque[tuple[Question, asyncio.Future[Answer]]] = deque()
    running: set[asyncio.Task[None]] = set()

    async def run_batches() -> None:
        async with turns:
            while waiting:
                batch = [waiting.popleft() for _ in range(min(len(waiting), MAX_BATCH))]
                try:
                    answers = await asyncio.to_thread(model.predict, [asked for asked, _ in batch])
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
                else:
                    for (_, future), answer in zip(batch, answers, strict=True):
                        future.set_result(answer)

    async def predict(question: Question) -> Answer:
        future = asyncio.get_running_loop().create_future()
        waiting.append((question, future))
        if not turns.locked():
            running.add(task := asyncio.create_task(run_batches()))
            task.add_done_callback(running.discard)
        return await asyncio.shield(future)

    return make_app(predict, lambda lesson: asyncio.to_thread(model.learn, lesson), thread_per_core)
