"""A server that learns to read handwritten digits while it answers.

    python examples/digits_server.py

Every request shares one array of weights, and aarray puts their reads and writes in order.
"""

import itertools
import math
import os
from typing import Annotated, Any, TypeVar

import msgspec
import uvicorn
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

import aarray as aa

PIXELS, CLASSES = 64, 10
FEATURES = int(os.environ.get("DIGITS_FEATURES", 4096))
LEARNING_RATE = 16.0
MAX_IMAGES = 256
MAX_BODY_BYTES = 512 * 1024
MAX_BATCH, BATCHES_AT_ONCE = 32, 2

# Each of these measured faster here. BLAS's own threads fight the workers for the cores, Numba has
# no loop for a cosine, and the loop, which parses JSON, gains from keeping the GIL for longer.
aa.configure(blas_threads=1, jit=False, switch_interval=0)

# The model: fixed random cosine features, which approximate a Gaussian kernel, then softmax.

rng = aa.random.Generator(seed=0)
frequencies = rng.normal(scale=0.05, size=(PIXELS, FEATURES))
phases = rng.uniform(0, 2 * math.pi, size=FEATURES)
weights = aa.zeros((FEATURES, CLASSES))
optimiser = aa.optim.SGD([weights], LEARNING_RATE)


def features_of(images: aa.Array) -> aa.Array:
    return math.sqrt(2 / FEATURES) * aa.cos(images @ frequencies + phases)


def gradient_at(start: aa.Array, images: aa.Array, labels: aa.Array) -> aa.Array:
    """The gradient of the mean cross-entropy on these images, at the weights `start`."""
    features = features_of(images)
    scores = features @ start
    odds = aa.exp(scores - aa.max(scores, axis=1, keepdims=True))
    errors = odds / aa.sum(odds, axis=1, keepdims=True) - aa.one_hot(labels, CLASSES)
    return features.T @ (errors / len(labels))


# The requests. The bounds on a pixel also keep out NaN, infinities and values that overflow.

Pixel = Annotated[float, Meta(ge=0, le=16)]
Image = Annotated[list[Pixel], Meta(min_length=PIXELS, max_length=PIXELS)]
Label = Annotated[int, Meta(ge=0, le=CLASSES - 1)]


class Question(Struct):
    images: Annotated[list[Image], Meta(min_length=1, max_length=MAX_IMAGES)]


class Lesson(Question):
    labels: list[Label]

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.images):
            raise ValueError(f"Got {len(self.images)} images but {len(self.labels)} labels")


Body = TypeVar("Body", bound=Struct)


async def parse(request: Request, schema: type[Body]) -> Body:
    try:
        return msgspec.convert(await request.json(), schema)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}") from None
    except RecursionError:
        raise HTTPException(400, "The body is nested too deeply") from None
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short") from None


# The routes.


@aa.serve.batched(
    as_list=True, max_size=MAX_BATCH, max_total=MAX_IMAGES, size_of=len, concurrency=BATCHES_AT_ONCE
)
async def classify(questions: list[list[Image]]) -> list[dict[str, Any]]:
    """Answer the requests that are waiting, with one pass over the model."""
    # Awaited first, so that a large batch holds the weights for one small product only.
    features = await features_of(aa.asarray([image for images in questions for image in images]))
    # With no await between them, the version is that of the weights which are read.
    scores, version = features @ weights, weights.version
    labels = iter(await aa.argmax(scores, axis=1).tolist())
    return [
        {"labels": list(itertools.islice(labels, len(images))), "version": version}
        for images in questions
    ]


async def predict(request: Request) -> Response:
    question = await parse(request, Question)
    return JSONResponse(await classify(question.images))


async def learn(request: Request) -> Response:
    lesson = await parse(request, Lesson)
    # Reads and writes of the weights wait in one line, so nothing slow may join it. The gradient
    # is computed from a copy, and is awaited before the step is queued.
    start = weights.copy()
    with aa.priority(-1):  # Predictions get a free worker first.
        gradient = await gradient_at(start, aa.asarray(lesson.images), aa.asarray(lesson.labels))
    written, version = optimiser.step([gradient]), weights.version
    await written
    return JSONResponse({"version": version})


async def health(request: Request) -> Response:
    return PlainTextResponse("ok")


async def overloaded(request: Request, error: Exception) -> Response:
    return PlainTextResponse("The server is overloaded", 503, {"Retry-After": "1"})


app = Starlette(
    routes=[
        Route("/predict", predict, methods=["POST"]),
        Route("/learn", learn, methods=["POST"]),
        Route("/health", health),
    ],
    exception_handlers={aa.OverloadedError: overloaded},
    max_body_size=MAX_BODY_BYTES,
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=8000)  # On uvloop, where that is installed.
