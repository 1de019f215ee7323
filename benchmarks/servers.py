"""The servers that benchmarks/load.py starts: `python -m benchmarks.servers NAME PORT ...`.

Each imports only what it uses, so that none runs beside another library's threads.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

import aarray as aa
from benchmarks.harness import chain, operands
from benchmarks.load import HOST

sys.path.append(str(Path(__file__).parents[1] / "examples"))

CHAIN_SIZE, SAMPLE_STEP = 1 << 21, (1 << 17) + 1


def listen(app: Any, port: str) -> None:
    uvicorn.run(app, host=HOST, port=int(port), log_level="warning")


def limit_to_thread(threads: int) -> None:
    """More threads than processors only take turns, and hold up the loop."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads))


def the_chain(port: str, library: str) -> None:
    """Computes the whole result for each request, and answers with a sample of it."""
    values, arrays = operands(3, CHAIN_SIZE)

    async def on_aarray(request: Any) -> JSONResponse:
        result = await chain(aa, *arrays)
        return JSONResponse(await result[::SAMPLE_STEP].tolist())

    async def on_numpy(request: Any) -> JSONResponse:
        result = await asyncio.to_thread(chain, np, *values)
        return JSONResponse(result[::SAMPLE_STEP].tolist())

    async def health(request: Any) -> PlainTextResponse:
        return PlainTextResponse("ok")

    @asynccontextmanager
    async def lifespan(app: Starlette):
        if library == "aarray":
            async with aa.warm_up():
                await on_aarray(None)
        else:
            limit_to_thread(aa.configure()["workers"])
        yield

    job = {"aarray": on_aarray, "NumPy": on_numpy}[library]
    listen(
        Starlette(routes=[Route("/health", health), Route("/job", job)], lifespan=lifespan), port
    )


def the_example(port: str, folder: str) -> None:
    from embedding_server import create_app

    listen(create_app(Path(folder)), port)


def on_pytorch(folder: Path | str, threads: int) -> Callable[[list[str]], list[dict[str, Any]]]:
    """The example's own model on `torch.nn.functional`, padded to the longest text."""
    import torch
    from minilm import Model
    from safetensors.torch import load_file
    from tokenizers import Padding

    torch.set_num_threads(threads)
    model = Model(Path(folder))
    weights = {name: x.clone() for name, x in load_file(model.weights_file).items()}

    @torch.inference_mode()
    def answers(texts: list[str]) -> list[dict[str, Any]]:
        encodings = model.tokenizer.encode_batch(texts, padding=Padding())
        ids = torch.tensor([each.ids for each in encodings])
        mask = torch.tensor([each.attention_mask for each in encodings], dtype=torch.bool)
        vectors = model.embeddings(weights, ids, mask, torch, torch.nn.functional)
        rows = zip(vectors.tolist(), mask.sum(1).tolist(), strict=True)
        return [{"embedding": row, "tokens": count, "generation": 0} for row, count in rows]

    return answers


def in_to_thread(port: str, folder: str, at_once: str) -> None:
    from embedding_server import Answer, Question

    answers = on_pytorch(folder, aa.configure()["workers"] // int(at_once))

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        limit_to_thread(int(at_once))
        yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/embed")
    async def embed(question: Question) -> Answer:
        return Answer(**(await asyncio.to_thread(answers, [question.text]))[0])

    @app.get("/health")
    async def health() -> dict[str, int]:
        return {"generation": 0}

    listen(app, port)


def in_litserve(port: str, folder: str, at_once: str) -> None:
    from litserve import LitServer

    from benchmarks.litserve_peer import Embedder

    api = Embedder(folder, aa.configure()["workers"] // int(at_once))
    server = LitServer(api, accelerator="cpu", workers_per_device=int(at_once))
    server.run(HOST, port, num_api_servers=1, log_level="warning", generate_client_file=False)


def the_audio_example(port: str) -> None:
    from audio_server import create_app

    listen(create_app(), port)


def audio_in_to_thread(port: str, threads: str) -> None:
    """The audio example's own NumPy code. The lock covers only the update that is shared."""
    from audio_server import BINS, Stream, health, next_frame

    spectrum, lock = np.zeros(BINS), threading.Lock()

    def hear(stream: Stream, samples: np.ndarray) -> dict[str, float]:
        answer, power = stream.analyse(samples)
        with lock:
            np.add(spectrum, power, out=spectrum)
        return answer

    async def frames(socket: WebSocket) -> None:
        await socket.accept()
        stream = Stream()
        with suppress(WebSocketDisconnect):
            while True:
                samples = await next_frame(socket)
                await socket.send_json(await asyncio.to_thread(hear, stream, samples))

    async def total(request: Any) -> JSONResponse:
        with lock:
            return JSONResponse(spectrum.tolist())

    @asynccontextmanager
    async def lifespan(app: Starlette):
        limit_to_thread(int(threads))
        yield

    routes = [
        WebSocketRoute("/listen", frames),
        Route("/spectrum", total),
        Route("/health", health),
    ]
    listen(Starlette(routes=routes, lifespan=lifespan), port)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
