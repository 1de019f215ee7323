"""The audio server, as its clients see it."""

import asyncio
import json
import runpy
import socket

import httpx
import numpy as np
import pytest
import uvicorn
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from websockets import ConnectionClosed, connect

import aarray as aa
from tests.support.paths import EXAMPLES


@pytest.fixture
async def address():
    app = runpy.run_path(str(EXAMPLES / "audio_server.py"))["create_app"]()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="on"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        await serving


def client(address):
    return connect(f"ws://{address}/listen", proxy=None)


async def spectrum(address):
    async with httpx.AsyncClient(trust_env=False) as http:
        return await http.get(f"http://{address}/spectrum")


def voice(hertz, count):
    """Frames of a tone, under noise and a louder hum."""
    turns = 2 * np.pi * np.arange(count * 320) / 16_000
    noise = np.random.default_rng(hertz).normal(0, 500, len(turns))
    samples = 8000 * np.sin(hertz * turns) + 16_000 * np.sin(50 * turns) + noise
    return samples.astype("<i2").reshape(count, 320)


def reference(frames):
    """The answers and the sum of the spectra, from the whole recording, with no ring or state."""
    sections = signal.butter(4, 100, "highpass", fs=16_000, output="sos")
    clean = np.pad(signal.sosfilt(sections, frames.ravel() / 32768), (1024, 0))
    windows = sliding_window_view(clean, 1024)[320::320]
    powers = np.abs(np.fft.rfft(windows * np.hanning(1025)[:-1])) ** 2
    levels, peaks = (
        np.sqrt((windows**2).mean(1)),
        np.fft.rfftfreq(1024, 1 / 16_000)[powers.argmax(1)],
    )
    answers = [{"level": pytest.approx(x), "peak": y} for x, y in zip(levels, peaks, strict=True)]
    return answers, powers.sum(0)


async def ask(connection, frame):
    await connection.send(frame.tobytes())
    return json.loads(await connection.recv())


async def test_connections_keep_their_own_state_and_share_one_spectrum(address):
    async def answers(frames):
        async with client(address) as connection:
            return [await ask(connection, frame) for frame in frames]

    # After 16 frames the position is back at the ring's start.
    voices = [voice(250 * number, 14 + number) for number in range(1, 7)]
    expected, spectra = zip(*map(reference, voices), strict=True)
    assert await asyncio.gather(*map(answers, voices)) == list(expected)
    assert [each[-1]["peak"] for each in expected] == [250, 500, 750, 1000, 1250, 1500]
    np.testing.assert_allclose((await spectrum(address)).json(), sum(spectra))


async def test_bad_frames_are_told_why_and_harm_no_other(address):
    refusals = [
        ("hello", 1003, "bytes, not text"),
        (b"", 1007, "640 bytes, not 0"),
        (bytes(639), 1007, "640 bytes, not 639"),
        (bytes(1280), 1007, "640 bytes, not 1280"),
    ]
    frames = voice(500, len(refusals))
    expected, total = reference(frames)
    async with client(address) as good:
        for (message, code, words), frame, answer in zip(refusals, frames, expected, strict=True):
            async with client(address) as bad:
                await bad.send(message)
                with pytest.raises(ConnectionClosed, match=f"{code}.*{words}"):
                    await bad.recv()
            assert await ask(good, frame) == answer
    np.testing.assert_allclose((await spectrum(address)).json(), total)


async def test_an_overloaded_server_says_so(address, gate):
    async with client(address) as connection:
        await ask(connection, voice(500, 1))
        aa.configure(max_pending=1)
        aa.engine.push(gate.wait)
        with pytest.raises(ConnectionClosed, match=r"1013.*overloaded"):
            await ask(connection, voice(500, 1))
