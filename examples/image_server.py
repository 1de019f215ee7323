"""A server that names what is in a picture, with a pretrained ResNet-18.

    python examples/image_server.py [--folder FOLDER] [--port 8000]
    curl --data-binary @cat.jpg http://127.0.0.1:8000/classify

Decoding and the network run on workers, so the loop stays free for other requests. Pictures that
arrive while the network is busy share its next pass.
"""

import argparse
import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import resnet
import uvicorn
from huggingface_hub import hf_hub_download
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

import aarray as aa

TOP, MAX_BATCH = 5, 8
MAX_BODY_BYTES = 16 * 1024 * 1024
#: The model's own repository has no class names. This one's config.json has ImageNet's.
NAMES_FROM = "microsoft/resnet-50"


def class_names(folder: Path | None) -> dict[str, str]:
    """By class number. A folder has them if it holds a config.json with `id2label`."""
    file = folder / "config.json" if folder else Path(hf_hub_download(NAMES_FROM, "config.json"))
    return json.loads(file.read_bytes()).get("id2label", {}) if file.exists() else {}


async def picture_in(request: Request) -> aa.Array:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the picture itself as the body, not a form")
    try:
        return await aa.image.decode(await request.body(), **resnet.PREPARATION)
    except aa.FormatError as error:
        raise HTTPException(400, f"The body is not a usable picture: {error}") from None
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short") from None


async def classify(request: Request) -> Response:
    picture, names = await picture_in(request), request.state.names
    scores = await request.state.score(picture)
    chances, best = aa.nn.softmax(scores, 0), aa.argsort(-scores)[:TOP]
    top = zip(*await asyncio.gather(best.tolist(), chances[best].tolist()), strict=True)
    classes = [{"class": at, "name": names.get(str(at)), "probability": p} for at, p in top]
    return JSONResponse({"classes": classes})


async def overloaded(request: Request, error: Exception) -> Response:
    return PlainTextResponse("The server is overloaded", 503, {"Retry-After": "1"})


def create_app(folder: Path | None = None) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette):
        logits = aa.compile(partial(resnet.logits, await resnet.load(folder)))
        side = resnet.PREPARATION["crop"]
        async with aa.warm_up():  # Every size, since a picture of padding would cost a whole one.
            for size in range(1, MAX_BATCH + 1):
                await logits(aa.zeros((size, 3, side, side), aa.float32))

        @aa.serve.batched(max_size=MAX_BATCH, max_queue=256)
        async def score(pictures: aa.Array) -> aa.Array:
            return logits(pictures)

        yield {"score": score, "names": await asyncio.to_thread(class_names, folder)}

    return Starlette(
        routes=[Route("/classify", classify, methods=["POST"])],
        exception_handlers={aa.OverloadedError: overloaded},
        lifespan=lifespan,
        max_body_size=MAX_BODY_BYTES,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve ResNet-18.")
    parser.add_argument("--folder", type=Path, help="holds model.safetensors (default: download)")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.folder), host="127.0.0.1", port=arguments.port)
