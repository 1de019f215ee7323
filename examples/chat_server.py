"""A FastAPI server that speaks OpenAI's chat protocol, with a pretrained SmolLM2.

    python examples/chat_server.py [--folder FOLDER] [--dtype int8] [--port 8000]
    curl --json '{"messages": [{"role": "user", "content": "Hello"}], "stream": true}' \
        http://127.0.0.1:8000/v1/chat/completions

Requests share a running batch, a client that leaves stops costing CPU, and overload gets 503.
"""

import argparse
import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import llama
import uvicorn
from chat_scheduler import GenerationError, Scheduler, Sequence
from chat_tokenizer import ChatTokenizer, Reply
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response, StreamingResponse
from jinja2 import TemplateError
from pydantic import BaseModel, BeforeValidator, Field, model_validator
from starlette.exceptions import HTTPException

import aarray as aa

MAX_SEQUENCES, CONTEXT = 8, 2048
MAX_BODY_BYTES, MAX_IN_FLIGHT = 256 * 1024, 256


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Part(BaseModel):
    type: Literal["text"]
    text: str = Field(max_length=MAX_BODY_BYTES)  # With a limit, pydantic checks the Unicode too.


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[Part], BeforeValidator(as_parts)]

    def for_template(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "\n".join(part.text for part in self.content)}


class StreamOptions(BaseModel):
    include_usage: bool = False


class Question(BaseModel):
    messages: list[Message] = Field(min_length=1)
    model: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=256)]], BeforeValidator(listed)
    ] = Field([], max_length=4)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    # To ignore any other value of these would be to answer a different question.
    n: Literal[1] = 1
    logprobs: Literal[False] = False
    frequency_penalty: float = Field(0, ge=0, le=0)
    presence_penalty: float = Field(0, ge=0, le=0)
    logit_bias: dict = Field({}, max_length=0)
    tools: list = Field([], max_length=0)
    functions: list = Field([], max_length=0)
    response_format: dict[Literal["type"], Literal["text"]] = {}

    @model_validator(mode="before")
    @classmethod
    def null_is_the_default(cls, body: Any) -> Any:
        return {k: v for k, v in body.items() if v is not None} if isinstance(body, dict) else body


def error_body(status: int, message: str, param: str | None = None, code: str | None = None):
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def refusal(status: int, message: str, *details: str) -> JSONResponse:
    headers = {"Retry-After": "1"} if status == 503 else None
    return JSONResponse(error_body(status, message, *details), status, headers)


async def explained(request: Request, error: Exception) -> JSONResponse:
    match error:
        case RequestValidationError():
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"][1:])) or "body"
            return refusal(400, f"{place}: {problem['msg']}", place)
        case TemplateError():
            return refusal(400, f"The chat template refused the messages: {error}", "messages")
        case HTTPException():
            return refusal(error.status_code, error.detail)
    return refusal(503 if isinstance(error, aa.OverloadedError) else 500, str(error))


def usage(prompt_tokens: int, reply: Reply) -> dict[str, int]:
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": reply.token_count}
    return counts | {"total_tokens": sum(counts.values())}


def choices(finish_reason: str | None, **content: dict) -> list[dict]:
    return [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]


async def events(head: dict, reply: Reply, prompt_tokens: int, options: StreamOptions):
    """Server-sent events. JSON escapes line breaks, so no text can end one early."""

    def chunk(**fields: Any) -> str:
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    yield chunk(choices=choices(None, delta={"role": "assistant", "content": ""}))
    try:
        async for text in reply:
            yield chunk(choices=choices(None, delta={"content": text}))
    except GenerationError as error:  # It is too late for a status.
        yield f"data: {json.dumps(error_body(500, str(error)))}\n\n"
        return
    yield chunk(choices=choices(reply.finish_reason, delta={}))
    if options.include_usage:
        yield chunk(choices=[], usage=usage(prompt_tokens, reply))
    yield "data: [DONE]\n\n"


async def until_response_ends() -> AsyncIterator[ExitStack]:
    """A generator's own `finally` would not run for a stream that is cut before it starts."""
    with ExitStack() as stack:
        yield stack


def create_app(
    folder: Path | None = None,
    dtype: str = "auto",
    max_sequences: int = MAX_SEQUENCES,
    context: int = CONTEXT,
) -> FastAPI:
    if max_sequences < 1 or context < 2:
        raise ValueError("max_sequences must be at least 1, and context at least 2")
    name, created = Path(folder).resolve().name if folder else llama.MODEL, int(time.time())

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        files = Path(folder or await asyncio.to_thread(llama.download))
        app.state.chat = chat = await asyncio.to_thread(ChatTokenizer, files)
        model = await llama.Model.load(files, dtype)
        longest = min(context, model.config["max_position_embeddings"])
        app.state.scheduler = scheduler = Scheduler(model, chat.end_tokens, max_sequences, longest)
        await scheduler.warm_up()
        running = asyncio.create_task(scheduler.run())
        try:
            yield
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running

    app = FastAPI(lifespan=lifespan, max_body_size=MAX_BODY_BYTES)
    errors = RequestValidationError, TemplateError, HTTPException, GenerationError
    for kind in *errors, aa.OverloadedError:
        app.add_exception_handler(kind, explained)
    app.add_middleware(
        aa.serve.Middleware,
        cancel_on_disconnect=True,
        max_in_flight=MAX_IN_FLIGHT,  # A full queue refuses only after parsing and tokenising.
        exempt=lambda scope: scope["path"] == "/v1/models",
    )

    @app.post("/v1/chat/completions")
    async def complete(
        question: Question, stack: Annotated[ExitStack, Depends(until_response_ends)]
    ) -> Response:
        chat, scheduler = app.state.chat, app.state.scheduler
        if question.model not in (None, name):
            return refusal(404, f"The only model here is {name}.", "model", "model_not_found")
        messages = [message.for_template() for message in question.messages]
        prompt, longest = await asyncio.to_thread(chat.encode, messages), scheduler.context
        if not 0 < len(prompt) < longest:
            message = f"The prompt has {len(prompt)} tokens, and must have 1 to {longest - 1}."
            return refusal(400, message, "messages", "context_length_exceeded")

        most = question.max_completion_tokens or question.max_tokens or longest
        rng = aa.random.Generator(None if question.seed is None else question.seed % 2**64)
        max_length = min(len(prompt) + most, longest)
        sequence = Sequence([*prompt], max_length, question.temperature, question.top_p, rng)
        reply = Reply(chat, stack.enter_context(scheduler.generating(sequence)), question.stop)

        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        if question.stream:
            stream = events(head, reply, len(prompt), question.stream_options)
            return StreamingResponse(stream, media_type="text/event-stream")
        answer = {"role": "assistant", "content": "".join([text async for text in reply])}
        head |= {"object": "chat.completion", "usage": usage(len(prompt), reply)}
        return JSONResponse(head | {"choices": choices(reply.finish_reason, message=answer)})

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        model = {"id": name, "object": "model", "created": created, "owned_by": "system"}
        return {"object": "list", "data": [model]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve SmolLM2, or another Llama-style model.")
    parser.add_argument("--folder", type=Path, help="holds the model's files (default: download)")
    parser.add_argument("--dtype", choices=llama.DTYPES, default="auto", help="of the weights")
    parser.add_argument("--max-sequences", type=int, default=MAX_SEQUENCES, help="in the batch")
    parser.add_argument("--context", type=int, default=CONTEXT, help="tokens of prompt and reply")
    parser.add_argument("--port", type=int, default=8000)
    options = vars(parser.parse_args())
    port = options.pop("port")
    uvicorn.run(create_app(**options), host="127.0.0.1", port=port)
