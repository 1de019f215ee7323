"""`aa.serve.Middleware`, driven as a server would drive it."""

import asyncio
import gc
import threading
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest
from fastapi import Depends, FastAPI
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute

import aarray as aa
from aarray.serve import Middleware
from tests.support.arrays import counted, failed
from tests.support.batching import turns
from tests.support.waiting import occupy


class Connection:
    """One scope's messages. Like a server, it reports a disconnect after the response."""

    def __init__(self, app, *messages, type="http", **scope):
        self.inbox, self.sent, self.news, self.reads = asyncio.Queue(), [], asyncio.Event(), 0
        for message in messages or [body()]:
            self.inbox.put_nowait(message)
        usual = {"type": type, "method": "POST", "path": "/", "query_string": b"", "headers": []}
        self.task = asyncio.create_task(app({**usual, **scope}, self.receive, self.send))

    async def receive(self):
        self.reads += 1
        message = await self.inbox.get()
        if isinstance(message, Exception):
            raise message
        return message

    async def send(self, message):
        self.sent.append(message)
        self.news.set()
        if message["type"] == "http.response.body" and not message.get("more_body"):
            self.leave()

    def leave(self):
        self.inbox.put_nowait({"type": "http.disconnect"})

    async def until_sent(self, count):
        while len(self.sent) < count:
            self.news.clear()
            await self.news.wait()

    async def response(self):
        await self.task
        return self.sent[0]["status"], b"".join(m.get("body", b"") for m in self.sent)


def body(data=b"", more=False):
    return {"type": "http.request", "body": data, "more_body": more}


def serving(handler, cancel_on_disconnect=True):
    app = Starlette(routes=[Route("/", handler, methods=["POST", "HEAD"])])
    app.add_middleware(Middleware, cancel_on_disconnect=cancel_on_disconnect)
    return app


def raising(error):
    async def handler(request):
        raise error

    return handler


async def pass_on(request, call_next):
    return await call_next(request)


either_way = pytest.mark.parametrize("cancels", [False, True])


@either_way
@pytest.mark.parametrize("grouped", [False, True])
async def test_overload_becomes_503(cancels, grouped):
    app = FastAPI()
    app.add_middleware(Middleware, cancel_on_disconnect=cancels, retry_after=7)

    @app.get("/")
    async def handler():
        error = aa.OverloadedError("private details")
        raise ExceptionGroup("", [ExceptionGroup("", [error]), error]) if grouped else error

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        response = await client.get("http://test/")
    assert (response.status_code, response.headers["retry-after"]) == (503, "7")
    assert response.text == "Service Unavailable"


@either_way
@pytest.mark.parametrize(
    "error", [KeyError(), ExceptionGroup("", [aa.OverloadedError(), OSError()])]
)
async def test_other_errors_are_left_alone(error, cancels):
    connection = Connection(serving(raising(error), cancels))
    with pytest.raises(type(error)):
        await connection.task
    assert connection.sent[0]["status"] == 500


async def test_a_request_beyond_the_limit_is_refused_unread():
    go, seen = asyncio.Event(), []

    async def app(scope, receive, send):
        seen.append(scope["path"])
        await go.wait()
        await Response()(scope, receive, send)

    limited = Middleware(
        app, max_in_flight=2, retry_after=7, exempt=lambda scope: scope["path"] == "/health"
    )
    paths = ["/health", "/a", "/b", "/health"]
    admitted = [Connection(limited, path=path) for path in paths]
    for refused in Connection(limited), Connection(limited):
        assert await refused.response() == (503, b"Service Unavailable")
        assert (b"retry-after", b"7") in refused.sent[0]["headers"]
        assert (refused.reads, seen) == (0, paths)
    go.set()
    assert [await each.response() for each in admitted] == [(200, b"")] * 4


@pytest.mark.parametrize("ending", [None, KeyError(), aa.OverloadedError(), "leaves", "cancelled"])
async def test_a_place_is_given_back_however_a_request_ends(ending):
    async def app(scope, receive, send):
        if scope["path"] == "/first" and isinstance(ending, Exception):
            raise ending
        if scope["path"] == "/first" and ending:
            await asyncio.Event().wait()
        await Response()(scope, receive, send)

    limited = Middleware(app, max_in_flight=1, cancel_on_disconnect=True)
    first = Connection(limited, path="/first")
    await turns()
    first.task.cancel() if ending == "cancelled" else first.leave()
    await asyncio.gather(first.task, return_exceptions=True)
    assert await Connection(limited).response() == (200, b"")


async def test_overload_after_the_response_began_is_left_alone():
    outside = Connection(
        Middleware(Starlette(routes=[Route("/", raising(aa.OverloadedError()))])), method="GET"
    )
    with pytest.raises(aa.OverloadedError):
        await outside.task
    assert [message.get("status") for message in outside.sent] == [500, None]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("reads_body", [False, True])
async def test_a_disconnect_cancels_the_handler_and_drops_its_work(gate, reads_body, wrapped):
    w, ran, started = aa.ones(3), [], asyncio.Event()
    occupy(gate, writes=[w])

    async def handler(request):
        assert not reads_body or await request.body() == b"data"
        y = aa.apply(ran.append, w, shape=3, dtype="float32")
        started.set()
        await y

    app = serving(handler)
    if wrapped:
        app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)
    gc.disable()
    try:
        with counted() as change:
            connection = Connection(app, body(b"data"))
            await started.wait()
            connection.leave()
            assert await connection.response() == (499, b"")
    finally:
        gc.enable()
    gate.set()
    await aa.wait_all()
    assert (change["dropped"], ran, connection.task.cancelling()) == (1, [], 0)


async def test_clean_up_can_await_after_a_disconnect():
    app, log, started = FastAPI(), [], asyncio.Event()
    app.add_middleware(Middleware, cancel_on_disconnect=True)

    async def resource():
        try:
            yield
        finally:
            await turns()
            log.append("closed")

    @app.post("/", dependencies=[Depends(resource)])
    async def handler():
        started.set()
        await asyncio.Event().wait()

    connection = Connection(app)
    await started.wait()
    connection.leave()
    await connection.task
    assert log == ["closed"]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_shield_puts_the_cancellation_off(goes_on, wrapped):
    log, started, go = [], asyncio.Event(), asyncio.Event()

    async def handler(request):
        try:
            with anyio.CancelScope(shield=True), anyio.move_on_after(3600):
                started.set()
                await go.wait()
                await turns()
                log.append("committed")
            if goes_on:
                await asyncio.sleep(0)
                log.append("not cancelled")
            return Response()
        finally:
            if goes_on:
                await turns()
            log.append("closed")

    app = serving(handler)
    if wrapped:
        app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)
    connection = Connection(app)
    await started.wait()
    connection.leave()
    await turns(20)
    go.set()
    assert (await connection.response())[0] == (499 if goes_on else 200)
    await turns()
    assert log == ["committed", "closed"] and not connection.task.cancelling()


async def test_a_shield_around_the_middleware_does_not_count():
    async def handler(request):
        await asyncio.Event().wait()

    async def shielded(*arguments):
        with anyio.CancelScope(shield=True):
            await serving(handler)(*arguments)

    connection = Connection(shielded)
    connection.leave()
    assert (await connection.response())[0] == 499


async def test_a_def_handler_ends_before_its_dependencies_close(gate):
    app, log, started = FastAPI(), [], threading.Event()
    app.add_middleware(Middleware, cancel_on_disconnect=True)

    async def resource():
        try:
            yield
        finally:
            log.append("closed")

    @app.post("/", dependencies=[Depends(resource)])
    def handler():
        started.set()
        gate.wait()
        log.append("used")

    connection = Connection(app)
    await asyncio.to_thread(started.wait)
    connection.leave()
    await turns(20)
    gate.set()
    await connection.task
    assert log == ["used", "closed"]


@pytest.mark.parametrize(
    ("cancels", "query", "status"),
    [
        (False, b"", 200),
        (lambda s: s["query_string"], b"", 200),
        (lambda s: s["query_string"], b"x", 499),
    ],
)
async def test_who_is_cancelled(cancels, query, status):
    go = asyncio.Event()

    async def handler(request):
        await go.wait()
        return Response()

    connection = Connection(serving(handler, cancels), query_string=query)
    connection.leave()
    await turns(10)
    go.set()
    assert (await connection.response())[0] == status


@pytest.mark.parametrize("also_leaves", [False, True])
async def test_the_servers_own_cancellation_goes_through(also_leaves):
    async def handler(request):
        try:
            await asyncio.Event().wait()
        finally:
            if also_leaves:
                connection.task.cancel()
                await asyncio.sleep(0)

    connection = Connection(serving(handler))
    await turns()
    connection.leave() if also_leaves else connection.task.cancel()
    await asyncio.wait([connection.task])
    await turns()
    assert connection.task.cancelled() and asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_body_arrives_whole_and_is_read_ahead_only_a_little():
    go, parts = asyncio.Event(), [bytes([n]) * 40_000 for n in range(50)]

    async def echo(request):
        await go.wait()
        data = await request.body()
        assert not await request.is_disconnected()
        return Response(data)

    connection = Connection(serving(echo), *(body(part, more=True) for part in parts), body())
    await turns(100)
    assert connection.reads == 2
    go.set()
    assert await connection.response() == (200, b"".join(parts))


@pytest.mark.parametrize("accepts", [False, True])
async def test_only_the_handler_asks_a_waiting_client_for_its_body(accepts):
    async def handler(request):
        await turns()
        return Response(await request.body() if accepts else b"no")

    connection = Connection(serving(handler), body(b"yes"), headers=[(b"expect", b"100-Continue")])
    assert await connection.response() == (200, b"yes" if accepts else b"no")
    assert bool(connection.reads) == accepts


async def test_an_error_from_receive_reaches_the_handler():
    async def handler(request):
        with pytest.raises(OSError, match="broken"):
            await request.body()
        return Response(status_code=400)

    connection = Connection(serving(handler), body(b"a", more=True), OSError("broken"))
    assert (await connection.response())[0] == 400


@pytest.mark.parametrize("version", ["2.3", "2.4"])
@pytest.mark.parametrize("leaves", [False, True])
async def test_a_stream_passes_piece_by_piece(version, leaves):
    go = asyncio.Event()

    async def pieces():
        yield b"first "
        await go.wait()
        yield b"second"

    async def handler(request):
        return StreamingResponse(pieces())

    connection = Connection(serving(handler), asgi={"spec_version": version})
    await connection.until_sent(2)
    connection.leave() if leaves else go.set()
    assert await connection.response() == (200, b"first " if leaves else b"first second")


async def test_a_background_task_outlives_its_client():
    log = []

    async def later():
        await turns(10)
        log.append("done")

    async def handler(request):
        return PlainTextResponse("ok", background=BackgroundTask(later))

    assert await Connection(serving(handler)).response() == (200, b"ok")
    assert log == ["done"]


@pytest.mark.parametrize(
    ("method", "status", "length", "finishes"),
    [
        ("GET", 200, b"2", True),
        ("HEAD", 200, b"9", True),
        ("GET", 204, b"", True),
        ("GET", 200, b"3", False),
    ],
)
async def test_a_client_that_has_every_byte_has_not_left_early(method, status, length, finishes):
    async def app(scope, receive, send):
        headers = iter([(b"Content-Length", length)])
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": b"ok", "more_body": True})
        connection.leave()
        await turns(10)
        await send({"type": "http.response.body"})

    connection = Connection(Middleware(app, cancel_on_disconnect=True), method=method)
    await connection.task
    assert len(connection.sent) == 2 + finishes
    assert list(connection.sent[0]["headers"]) == [(b"Content-Length", length)]


async def test_a_websocket_passes_through():
    async def echo(socket):
        await socket.accept()
        await socket.send_text(await socket.receive_text())
        await socket.close()

    app = Starlette(routes=[WebSocketRoute("/", echo)])
    app.add_middleware(Middleware, cancel_on_disconnect=lambda scope: scope["method"] == 1 / 0)
    messages = {"type": "websocket.connect"}, {"type": "websocket.receive", "text": "hello"}
    connection = Connection(app, *messages, type="websocket")
    await connection.task
    assert [message.get("text") for message in connection.sent] == [None, "hello", None]


async def run_lifespan(app):
    stages = {"type": "lifespan.startup"}, {"type": "lifespan.shutdown"}
    connection = Connection(app, *stages, type="lifespan")
    await connection.task
    return connection.sent


@pytest.mark.parametrize("raises", [False, True])
async def test_it_answers_for_an_application_with_no_lifespan(raises):
    async def app(scope, receive, send):
        assert not raises

    sent = await run_lifespan(Middleware(app))
    assert sent == [{"type": f"lifespan.{stage}.complete"} for stage in ("startup", "shutdown")]


@pytest.mark.parametrize(
    "error",
    [
        ValueError("Django can only handle ASGI/HTTP connections, not lifespan."),
        ValueError("WSGI wrapper received a non-HTTP scope"),
        KeyError("path"),
        NotImplementedError(),
    ],
)
async def test_it_answers_for_an_application_that_declines(error):
    async def app(scope, receive, send):
        raise error

    sent = await run_lifespan(Middleware(app))
    assert sent == [{"type": f"lifespan.{stage}.complete"} for stage in ("startup", "shutdown")]


@pytest.mark.parametrize(
    ("in_starlette", "kind"),
    [(False, RuntimeError), (False, ValueError), (False, KeyError), (True, AssertionError)],
)
async def test_a_failure_before_the_first_receive_is_no_start(in_starlette, kind, caplog):
    def app(*arguments):
        raise kind("no model")

    starlette = Starlette()
    starlette.add_middleware(app)
    stages = {"type": "lifespan.startup"}, {"type": "lifespan.shutdown"}
    server = Connection(Middleware(starlette if in_starlette else app), *stages, type="lifespan")
    with pytest.raises(kind, match="no model"):
        await server.task
    assert server.sent == [] and "failed to start" in caplog.text


async def test_a_failed_start_is_left_alone():
    async def app(scope, receive, send):
        await receive()
        raise KeyError

    with pytest.raises(KeyError):
        await run_lifespan(Middleware(app))


async def test_a_save_that_fails_unseen_fails_the_shutdown(gate, tmp_path):
    @asynccontextmanager
    async def lifespan(app):
        yield
        aa.save(tmp_path / "w.npz", {"w": failed(gate=gate)})
        asyncio.get_running_loop().call_soon(gate.set)

    _, last = await run_lifespan(Middleware(Starlette(lifespan=lifespan)))
    assert last["type"] == "lifespan.shutdown.failed" and "no value" in last["message"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"app": None}, TypeError),
        ({"cancel_on_disconnect": "yes"}, TypeError),
        ({"cancel_on_disconnect": turns}, TypeError),
        ({"retry_after": 0.5}, TypeError),
        ({"retry_after": -1}, ValueError),
        ({"max_in_flight": 1.5}, TypeError),
        ({"max_in_flight": 0}, ValueError),
        ({"exempt": "/health", "max_in_flight": 1}, TypeError),
        ({"exempt": turns, "max_in_flight": 1}, TypeError),
        ({"exempt": bool}, ValueError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match=f"Middleware: {next(iter(options))}"):
        Middleware(**{"app": Starlette(), **options})
