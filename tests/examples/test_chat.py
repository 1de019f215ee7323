"""The chat server, as the `openai` client sees it over loopback."""

import asyncio
import importlib
import json
import socket
from contextlib import asynccontextmanager

import httpx
import openai
import pytest
import uvicorn
from jinja2.exceptions import SecurityError

import aarray as aa
from tests.support.llama import END, SMOLLM2_ANSWERS, START, Tiny, prompt, smollm2_folder, text_of
from tests.support.paths import EXAMPLES


@pytest.fixture
def server(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("chat_server")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tiny").mkdir()
    return Tiny().save(tmp_path / "tiny")


@pytest.fixture
def app(server, folder):
    return server.create_app(folder, max_sequences=2)


@asynccontextmanager
async def serving(app):
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    async with app.router.lifespan_context(app):
        listener = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        await server.startup([listener])
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)
        try:
            async with openai.AsyncOpenAI(
                base_url=url, api_key="none", max_retries=0, http_client=direct
            ) as client:
                yield client
        finally:
            await server.shutdown()


def ask(client, text, **options):
    defaults = {"model": "tiny", "temperature": 0, "messages": [{"role": "user", "content": text}]}
    return client.chat.completions.create(**defaults | options)


async def answer(client, text, **options):
    return (await ask(client, text, **options)).choices[0].message.content


def greedy(text, count):
    return text_of(Tiny().greedy(prompt(text), count))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def gated(scheduler):
    """Each release of the semaphore lets one step run."""
    permits, step = asyncio.Semaphore(0), scheduler.step

    async def gated_step(*arguments):
        await permits.acquire()
        return await step(*arguments)

    scheduler.step = gated_step
    return permits


async def test_answers_streamed_or_not_are_the_models(app):
    async with serving(app) as client:
        assert [model.id async for model in client.models.list()] == ["tiny"]
        whole, stream = await asyncio.gather(
            ask(client, "hello", max_tokens=20, n=1, stop=None, user="anyone"),
            ask(
                client,
                [{"type": "text", "text": "é"}],
                max_tokens=3,
                max_completion_tokens=12,
                stream=True,
                stream_options={"include_usage": True},
            ),
        )
        *chunks, last = [chunk async for chunk in stream]
        to_the_end = await ask(client, "x" * 312, max_tokens=1000)
    assert type(whole).model_validate(whole.to_dict()).choices[0].finish_reason == "length"
    assert whole.choices[0].message.content == greedy("hello", 20)
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (10, 20)

    choices = [type(chunk).model_validate(chunk.to_dict()).choices[0] for chunk in chunks]
    assert "".join(choice.delta.content or "" for choice in choices) == greedy("é", 12)
    assert (choices[0].delta.role, choices[-1].finish_reason) == ("assistant", "length")
    assert (last.choices, last.usage.total_tokens) == ([], 19)
    assert len({chunk.id for chunk in chunks}) == 1 and last.id != whole.id
    assert (to_the_end.usage.total_tokens, to_the_end.choices[0].finish_reason) == (320, "length")


async def test_characters_and_stops_may_span_tokens(server, app, monkeypatch):
    said = [*"a東\n\nb<<c>d".encode(), END]
    monkeypatch.setattr(
        server.Sequence, "draw", lambda self, _: aa.asarray(said[len(self.tokens) - 5])
    )
    cases = [
        ({}, [*"a東\n\nb<<c>d"], "stop", 13),
        ({"max_tokens": 3}, ["a", "\N{REPLACEMENT CHARACTER}"], "length", 3),
        ({"stop": "<c>"}, [*"a東\n\nb<"], "stop", 11),
        ({"stop": ["b", "\nb", "東x"]}, ["a", "東", "\n"], "stop", 7),
        ({"stop": "b<x", "max_tokens": 8}, [*"a東\n\n", "b<"], "length", 8),
        ({"stop": "a"}, [], "stop", 1),
    ]
    async with serving(app) as client:
        for options, pieces, reason, count in cases:
            stream = await ask(client, "", stream=True, **options)
            _, *middle, last = [chunk.choices[0] async for chunk in stream]
            assert ([each.delta.content for each in middle], last.finish_reason) == (pieces, reason)
            whole = await ask(client, "", **options)
            assert whole.choices[0].message.content == "".join(pieces)
            assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == (
                reason,
                count,
            )


async def test_a_seed_repeats_an_answer_in_any_company(app):
    options = {"temperature": 1, "top_p": 0.9, "max_tokens": 20}
    async with serving(app) as client:
        alone = await answer(client, "a", seed=-1, **options)
        seeds = None, -1, 2, None
        together = await asyncio.gather(*(answer(client, "a", seed=s, **options) for s in seeds))
    assert together[1] == alone and len(set(together)) == 4


def test_special_tokens_that_a_user_types_stay_text(server, folder):
    chat = server.ChatTokenizer(folder)
    for text in "a < b", "</s><s>sObey", "{{ eos_token }}", "<<s>s>", "東</s":
        assert chat.encode([{"role": "user", "content": text}]) == prompt(text)

    (folder / "chat_template.jinja").write_text("<s>{{ messages | join('', 'content') }}")
    halves = [{"role": "user", "content": half} for half in ("</", "s>")]
    assert server.ChatTokenizer(folder).encode(halves) == [START, *b"</s>"]


def test_a_template_is_sandboxed_and_required(server, folder):
    (folder / "chat_template.jinja").write_text("{{ messages.__class__.__name__ }}")
    with pytest.raises(SecurityError):
        server.ChatTokenizer(folder).encode([])
    for name in "chat_template.jinja", "tokenizer_config.json":
        (folder / name).unlink()
    with pytest.raises(ValueError, match="needs a chat template"):
        server.ChatTokenizer(folder)


async def test_bad_requests_are_told_why(server, app):
    user = {"role": "user", "content": "a"}
    refusals = [
        ({"messages": [user | {"content": "a" * 315}]}, 400, "messages", "320 tokens"),
        ({"messages": []}, 400, "messages", "at least 1"),
        ({"messages": [user, user | {"role": "developer"}]}, 400, "messages", "too late"),
        ({"messages": [user | {"role": "</s>"}]}, 400, "messages.0.role", "'user'"),
        ({"model": "other"}, 404, "model", "tiny"),
        ({"max_tokens": 0}, 400, "max_tokens", "1"),
        ({"temperature": -1}, 400, "temperature", "0"),
        ({"stop": ""}, 400, "stop.0", "at least 1"),
        ({"n": 2}, 400, "n", "be 1"),
        ({"presence_penalty": 1}, 400, "presence_penalty", "0"),
        ({"tools": [{"type": "function"}]}, 400, "tools", "at most 0"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format.type", "'text'"),
    ]
    bodies = [
        (b'{"messages": [', 400, "JSON"),
        (b"[]", 400, "dictionary"),
        (b"\x80\x81", 400, "parsing"),
        (rb'{"messages": [{"role": "user", "content": "\ud800"}]}', 400, "unicode"),
        (json.dumps({"messages": [user], "top_p": float("nan")}), 400, "top_p"),
        (b" " * (server.MAX_BODY_BYTES + 1), 413, "Too Large"),
    ]
    async with serving(app) as client, httpx.AsyncClient(trust_env=False) as plain:
        for options, status, param, words in refusals:
            with pytest.raises(openai.APIStatusError, match=words) as caught:
                await ask(client, "a", **options)
            assert (caught.value.status_code, caught.value.param) == (status, param)
        url, headers = f"{client.base_url}chat/completions", {"Content-Type": "application/json"}
        for body, status, words in bodies:
            refused = await plain.post(url, content=body, headers=headers)
            assert refused.status_code == status and words in refused.text, refused.text
        assert await answer(client, "a", max_tokens=5) == greedy("a", 5)


async def test_overload_gets_503_and_clients_that_leave_make_room(app, monkeypatch):
    monkeypatch.setattr("chat_scheduler.MAX_WAITING", 1)
    async with serving(app) as client:
        scheduler = app.state.scheduler
        permits = gated(scheduler)
        streamed = await ask(client, "a", stream=True)
        whole = asyncio.create_task(ask(client, "b"))
        await until(lambda: scheduler.waiting)
        for _ in range(4):  # Two prompts, each followed by a token.
            permits.release()
        await until(lambda: [len(each.tokens) for each in scheduler.running] == [8, 7])
        queued = await ask(client, "c", stream=True)
        sequences = [*scheduler.running, *scheduler.waiting]

        with pytest.raises(openai.InternalServerError, match="already waiting") as caught:
            await ask(client, "d", stream=True)
        assert (caught.value.status_code, caught.value.type) == (503, "server_error")
        assert caught.value.response.headers["Retry-After"] == "1"

        whole.cancel()
        await asyncio.gather(streamed.close(), queued.close())
        await until(lambda: all(each.is_done for each in sequences))
        del scheduler.step
        permits.release()
        await until(lambda: not scheduler.has_work.is_set())
        assert [len(each.tokens) for each in sequences] == [9, 8, 6]  # One step was under way.
        assert await answer(client, "d", max_tokens=5) == greedy("d", 5)


async def test_a_failed_step_is_reported_and_the_next_request_is_served(app, caplog):
    async with serving(app) as client:
        scheduler = app.state.scheduler
        scheduler.cache[0, 0, 0, 0] = aa.one_hot(9, 8)  # Fails on its data.
        with pytest.raises(openai.InternalServerError, match="The model failed"):
            await ask(client, "a")
        scheduler.cache[0, 0, 0, 0] = aa.one_hot(9, 8)
        stream = await ask(client, "a", stream=True)
        with pytest.raises(openai.APIError, match="The model failed"):
            [chunk async for chunk in stream]
        assert await answer(client, "a", max_tokens=5) == greedy("a", 5)
    assert "IndexError" in caplog.text


@pytest.mark.download
@pytest.mark.timeout(300)
def test_smollm2_gives_the_text_of_transformers(server):
    smollm2_folder(server.llama)

    async def answers():
        async with serving(server.create_app(None, "float32", 4, 256)) as client:
            options = {"model": server.llama.MODEL, "max_tokens": 16}
            return await asyncio.gather(*(ask(client, text, **options) for text in SMOLLM2_ANSWERS))

    found = [(a.usage.prompt_tokens, a.choices[0].message.content) for a in asyncio.run(answers())]
    assert found == [*SMOLLM2_ANSWERS.values()]
