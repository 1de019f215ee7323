"""The middleware in a real server, on loopback."""

import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest

import aarray as aa
from tests.support.waiting import PATIENCE

# The save's input is computed only once the application's own shutdown has ended.
SERVER = """
import asyncio, contextlib, signal, socket, sys, threading
import numpy as np, uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
import aarray as aa

signal.alarm(40)
gate = threading.Event()

@contextlib.asynccontextmanager
async def lifespan(app):
    yield
    asyncio.get_running_loop().call_soon(gate.set)

async def save(request):
    values = aa.apply(lambda: gate.wait() * np.arange(1e6), shape=10**6, dtype="float64")
    aa.save(sys.argv[1], {"w": values})
    return Response(await request.body())

async def forever(request):
    print("waiting", flush=True)
    try:
        await asyncio.Event().wait()
    finally:
        print("cancelled", flush=True)

routes = [Route("/save", save, methods=["POST"]), Route("/forever", forever)]
app = Starlette(routes=routes, lifespan=lifespan)
app.add_middleware(aa.serve.Middleware, cancel_on_disconnect=True)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to handle")
def test_a_disconnect_and_then_sigterm(tmp_path):
    path, data = tmp_path / "w.npz", bytes(range(256)) * 4096
    command = [sys.executable, "-c", SERVER, path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            address = "127.0.0.1", int(server.stdout.readline())
            with socket.create_connection(address, PATIENCE) as client:
                client.sendall(b"GET /forever HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert server.stdout.readline() == "waiting\n"
            assert server.stdout.readline() == "cancelled\n"

            client = HTTPConnection(*address, timeout=PATIENCE)
            client.request("POST", "/save", data)
            assert client.getresponse().read() == data
            client.close()
            assert not path.exists()
            server.terminate()
            assert server.communicate(timeout=PATIENCE) == ("", "")
        finally:
            server.kill()
    assert server.returncode == -signal.SIGTERM  # So no exit handler ran.
    assert aa.array_equal(aa.load(path).result()["w"], aa.arange(1e6, dtype="float64"))
