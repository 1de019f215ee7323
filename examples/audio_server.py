"""A WebSocket server that listens to streams of audio, and says how loud and how high each is.

    python examples/audio_server.py [--port 8000]

A client sends 20 ms of samples at a time to ws://127.0.0.1:8000/listen, and each frame is answered.
Each connection has its own filter and ring buffer, and all add to one spectrum, with no lock.
"""

import argparse
import math
from contextlib import asynccontextmanager, suppress

import numpy as np
import uvicorn
from scipy import signal
from starlette import status
from starlette.applications import Starlette
from starlette.exceptions import WebSocketException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

import aarray as aa

RATE, FRAME, RING = 16_000, 320, 1024  # In samples: a second, a message, and what is analysed.
BINS = RING // 2 + 1
MAX_MESSAGE_BYTES = 64 * 1024
HIGH_PASS = np.asarray(signal.butter(4, 100, "highpass", fs=RATE, output="sos"))  # For mains hum.
TAPER = signal.get_window("hann", RING)
OFFSETS = np.arange(RING)


class Stream:
    """One connection's state. Its frames come one at a time, so plain ndarrays will do."""

    def __init__(self) -> None:
        self.delays, self.ring, self.position = np.zeros((len(HIGH_PASS), 2)), np.zeros(RING), 0

    def analyse(self, samples: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """Take in a frame, and give its answer and the power spectrum of the ring."""
        clean, self.delays = signal.sosfilt(HIGH_PASS, samples / 32768, zi=self.delays)
        self.ring.put(self.position + OFFSETS[:FRAME], clean, mode="wrap")
        self.position = (self.position + FRAME) % RING
        recent = self.ring.take(self.position + OFFSETS, mode="wrap")
        power = np.abs(np.fft.rfft(recent * TAPER)) ** 2
        level, peak = math.sqrt(recent @ recent / RING), int(power.argmax()) * RATE / RING
        return {"level": level, "peak": peak}, power

    def hear(self, samples: np.ndarray, spectrum: np.ndarray) -> dict[str, float]:
        answer, power = self.analyse(samples)
        spectrum += power
        return answer


async def next_frame(socket: WebSocket) -> np.ndarray:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if (data := message.get("bytes")) is None:
        raise WebSocketException(status.WS_1003_UNSUPPORTED_DATA, "Send a frame as bytes, not text")
    if len(data) != 2 * FRAME:
        reason = f"A frame is {FRAME} int16 samples, so {2 * FRAME} bytes, not {len(data)}"
        raise WebSocketException(status.WS_1007_INVALID_FRAME_PAYLOAD_DATA, reason)
    return np.frombuffer(data, "<i2")


async def listen(socket: WebSocket) -> None:
    await socket.accept()
    stream, spectrum = Stream(), socket.state.spectrum
    with suppress(WebSocketDisconnect):
        while True:
            samples = await next_frame(socket)
            await socket.send_json(await aa.run(stream.hear, samples, spectrum, writes=[spectrum]))


async def total(request: Request) -> Response:
    return JSONResponse(await request.state.spectrum.tolist())


async def health(request: Request) -> Response:
    return PlainTextResponse("ok")


async def overloaded(socket: WebSocket, error: Exception) -> None:
    await socket.close(status.WS_1013_TRY_AGAIN_LATER, "The server is overloaded")


def create_app() -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette):
        # A frame is mostly Python, so a short interval would only take the GIL from the loop.
        before = aa.configure(switch_interval=0)
        try:
            yield {"spectrum": aa.zeros(BINS, aa.float64)}
        finally:
            aa.configure(switch_interval=before["switch_interval"])

    return Starlette(
        routes=[
            WebSocketRoute("/listen", listen),
            Route("/spectrum", total),
            Route("/health", health),
        ],
        exception_handlers={aa.OverloadedError: overloaded},
        lifespan=lifespan,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Listen to streams of audio.")
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    uvicorn.run(create_app(), host="127.0.0.1", port=port, ws_max_size=MAX_MESSAGE_BYTES)
