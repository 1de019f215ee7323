"""A FastAPI server that turns a sentence into a vector, with a pretrained MiniLM.

    python examples/embedding_server.py [--folder FOLDER] [--port 8000]
    curl --json '{"text": "A cat sleeps."}' http://127.0.0.1:8000/embed

Requests share batches, the weights reload under load, and overload is answered with 503.
"""

import argparse
import asyncio
import itertools
from collections.abc import Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import minilm
import numpy as np
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import aarray as aa

MAX_BATCH, MAX_BATCH_TOKENS, MAX_IN_FLIGHT = 16, 1024, 128
MAX_WAIT = 0.005  # With none, the first client to come back would get a pass to itself.
MAX_CHARACTERS = 4096  # Few enough to tokenise on the loop.
MAX_BODY_BYTES = 64 * 1024
LONGEST_WARMED = 32
#: Each shape is compiled once, so a pass has one of a few lengths and one of a few sizes.
LENGTHS, SIZES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256), (1, 2, 3, 4, 6, 8, 12, 16)
PADDING = -1


class Question(BaseModel):
    text: str = Field(max_length=MAX_CHARACTERS)


class Answer(BaseModel):
    embedding: list[float]
    tokens: int
    generation: int


def rounded_up(number: int, choices: tuple[int, ...]) -> int:
    return next(choice for choice in choices if choice >= number)


class Encoder:
    def __init__(self, model: minilm.Model, weights: aa.serve.Weights) -> None:
        self.model, self.weights = model, weights
        self.answering = asyncio.Lock()
        self.batch = aa.serve.batched(
            self.run,
            as_numpy=True,
            pad=PADDING,
            max_size=MAX_BATCH,
            max_total=MAX_BATCH_TOKENS,
            max_wait=MAX_WAIT,
            concurrency=aa.configure()["workers"],  # A pass for each, so none waits for another.
        )

    async def embed(self, text: str) -> Answer:
        ids = self.model.tokenizer.encode(text).ids
        vector, generation = await self.batch(np.array(ids))
        async with self.answering:  # A batch's answers take turns, so that /health gets between.
            await asyncio.sleep(0)
        return Answer(embedding=vector.tolist(), tokens=len(ids), generation=int(generation))

    async def run(self, rows: np.ndarray) -> tuple[aa.Array, np.ndarray]:
        (count, length), weights = rows.shape, self.weights.snapshot()
        ids = np.full((rounded_up(count, SIZES), rounded_up(length, LENGTHS)), PADDING)
        ids[:count, :length] = rows
        ids[count:] = ids[0]  # A row of padding alone would have no direction.
        return self.encode(weights, aa.asarray(ids))[:count], np.full(count, weights.generation)

    @aa.compile
    def encode(self, weights: Mapping[str, aa.Array], rows: aa.Array) -> aa.Array:
        """The weights are an argument, so a reload needs no new plan."""
        rows = rows[:, : self.model.config["max_position_embeddings"]]
        return self.model.embeddings(weights, aa.maximum(rows, 0), rows != PADDING)

    async def warm_up(self) -> None:
        """Compile the passes of short texts now, or the first requests would pay for that."""
        async with aa.warm_up():
            for size, length in itertools.product(SIZES, LENGTHS):
                if length <= LONGEST_WARMED:
                    await self.encode(self.weights.snapshot(), aa.zeros((size, length), aa.int64))


async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, which fails for NaN or half a surrogate pair."""
    problems = [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()]
    return JSONResponse({"detail": problems}, 422)


def create_app(folder: Path | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI):
        aa.configure(blas_threads=1)  # BLAS's threads spin, and would fight the loop for a core.
        model = await asyncio.to_thread(minilm.Model, folder)
        weights = aa.serve.Weights(await aa.load(model.weights_file))
        app.state.encoder = Encoder(model, weights)
        await app.state.encoder.warm_up()
        yield

    app = FastAPI(lifespan=lifespan, max_body_size=MAX_BODY_BYTES)
    app.exception_handler(RequestValidationError)(invalid)
    app.add_middleware(
        aa.serve.Middleware,
        cancel_on_disconnect=lambda scope: scope["path"] == "/embed",
        max_in_flight=MAX_IN_FLIGHT,  # A full queue would refuse only after parsing and tokenising.
        exempt=lambda scope: scope["path"] in ("/health", "/reload"),
    )
    reloading = asyncio.Lock()  # Each reload in flight holds a copy of the weights.

    @app.post("/embed")
    async def embed(question: Question) -> Answer:
        return await app.state.encoder.embed(question.text)

    @app.post("/reload")
    async def reload() -> dict[str, int]:
        """Read the file that the server started with again. A client cannot name another."""
        encoder = app.state.encoder
        try:
            async with reloading:
                return {"generation": await encoder.weights.reload(encoder.model.weights_file)}
        except (OSError, ValueError) as error:
            raise HTTPException(409, f"The weights were kept: {error}") from None

    @app.get("/health")
    async def health() -> dict[str, int]:
        return {"generation": app.state.encoder.weights.generation}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve all-MiniLM-L6-v2.")
    parser.add_argument("--folder", type=Path, help="holds the model's files (default: download)")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.folder), host="127.0.0.1", port=arguments.port)
