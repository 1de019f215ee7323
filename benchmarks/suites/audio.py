"""The audio example under WebSocket clients, beside the same service on NumPy in `to_thread`.

From another process, 200 clients send frames as fast as they are answered, while one more socket
sends pings. Every answer is checked, and so is the shared spectrum. The peer runs the example's own
NumPy and SciPy code, with a lock around the shared update. It has one thread, or one for each
processor, whichever is faster.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial

import numpy as np
from msgspec import json
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import sosfilt
from websockets.frames import Frame, Opcode

import aarray as aa
from benchmarks.harness import Row, listed
from benchmarks.load import HOST, PATIENCE, Connection, Request, Server, Tally, request, running
from examples.audio_server import FRAME, HIGH_PASS, RATE, RING, TAPER

CLIENTS, WARMING, SECONDS = 200, 1, 4
PERIOD = 25  # Frames until a voice repeats. By then the filter has forgotten its start.
UPGRADE = Request(
    f"GET /listen HTTP/1.1\r\nHost: {HOST}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode(),
    bool,
)
PING = Request(Frame(Opcode.PING, b"ping").serialize(mask=True), b"ping".__eq__)


class Socket(Connection):
    """A bare WebSocket client, for answers of under 126 bytes. One counts as the status 200."""

    received = b""

    def data_received(self, data: bytes) -> None:
        self.received = data = self.received + data
        if data.startswith(b"H"):
            if data.endswith(b"\r\n\r\n"):
                self.received = b""
                self.answered.set_result(int(data.split()[1]))
        elif len(data) > 1 and len(data) >= (end := 2 + data[1]):
            self.body, self.received = data[2:end], data[end:]
            self.answered.set_result(200)


async def connect(server: Server) -> Socket:
    _, socket = await asyncio.get_running_loop().create_connection(Socket, HOST, server.port)
    await socket.ask(UPGRADE, Tally())
    return socket


def is_right(level: float, peak: float, body: bytes) -> bool:
    answer = json.decode(body)
    return abs(answer["level"] - level) <= 1e-9 and answer["peak"] == peak


def voice(hertz: int) -> list[tuple[Request, np.ndarray]]:
    """Two periods of a noisy tone: each frame, and what it adds to the shared spectrum."""
    tone = 8000 * np.sin(2 * np.pi * hertz * np.arange(PERIOD * FRAME) / RATE)
    samples = np.tile(np.random.default_rng(hertz).normal(tone, 2000).astype("<i2"), 2)
    clean = np.pad(sosfilt(HIGH_PASS, samples / 32768), (RING, 0))
    windows, frames = sliding_window_view(clean, RING)[FRAME::FRAME], []
    for frame, window in zip(samples.reshape(-1, FRAME), windows, strict=True):
        power = np.abs(np.fft.rfft(window * TAPER)) ** 2
        level, peak = np.sqrt(np.mean(window**2)), power.argmax() * RATE / RING
        message = Frame(Opcode.BINARY, frame.tobytes()).serialize(mask=True)
        frames.append((Request(message, partial(is_right, float(level), float(peak))), power))
    return frames


async def under_load(name: str, *arguments: object) -> tuple[float, float]:
    """Frames a second, and the 99th percentile of a ping meanwhile."""
    voices, spectrum = [voice(hertz) for hertz in range(250, 2001, 250)], np.zeros(RING // 2 + 1)
    streams = [
        itertools.chain(frames, itertools.cycle(frames[PERIOD:]))
        for frames in itertools.islice(itertools.cycle(voices), CLIENTS)
    ]

    async def speak(socket: Socket, stream: Iterator[tuple[Request, np.ndarray]]) -> None:
        while time.perf_counter() < ends:
            frame, power = next(stream)
            await socket.ask(frame, frames)
            np.add(spectrum, power, out=spectrum)

    async def ping(socket: Socket) -> None:
        while time.perf_counter() < ends:
            await socket.ask(PING, pings)
            await asyncio.sleep(0.005)

    async with running(name, *arguments) as server, asyncio.timeout(PATIENCE):
        idle, *sockets = [await connect(server) for _ in range(CLIENTS + 1)]
        for seconds in (WARMING, SECONDS):
            frames, pings, ends = Tally(), Tally(), time.perf_counter() + seconds
            await asyncio.gather(ping(idle), *map(speak, sockets, streams))
            frames.require_flawless()
            pings.require_flawless()
        connection = await server.connect()
        await connection.ask(request("GET /spectrum"), Tally())
        np.testing.assert_allclose(json.decode(connection.body), spectrum, rtol=1e-6)
        for each in (idle, connection, *sockets):
            each.transport.close()
    return frames.per_second, float(np.percentile(pings.latencies, 99))


async def run() -> AsyncIterator[Row]:
    """The peer has one thread, and then one for each processor. The faster setting counts."""
    ours, our_ping = await under_load("the_audio_example")
    counts = {1, aa.configure()["workers"]}
    theirs, ping, threads = max([(*await under_load("audio_in_to_thread", n), n) for n in counts])
    work, peer = f"Audio frames from {CLIENTS} WebSocket clients", "NumPy in to_thread"
    rates = f"aarray {ours:.0f}/s, {peer} ({threads} at once) {theirs:.0f}/s"
    yield Row(work, f"frames a second ÷ those with {peer}", ours / theirs, rates, at_least=1)
    measure, tails = f"99th percentile ÷ that with {peer}", {"aarray": our_ping, peer: ping}
    yield Row(
        "A ping on another socket meanwhile", measure, our_ping / ping, listed(tails), at_most=1
    )
