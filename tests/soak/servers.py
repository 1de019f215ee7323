"""The example servers under load, with disconnects, bad bodies and reloads. Nothing may grow.

    python -m tests.soak.servers [--minutes 10] [--cores 1] [digits] [image] [embedding]

They run at the same time, on loopback. The last two download their models.
"""

import argparse
import asyncio
import contextlib
import io
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from tests.soak.servers_traffic import SERVERS, Request, Traffic
from tests.support.paths import EXAMPLES

HOST = "127.0.0.1"
JSON = "application/json"
PATIENCE = 180  # Seconds for a server to start, to answer or to stop.
ROUNDS = 40
#: The pool and glibc's arenas keep freed memory, and grow at each rare peak, as a leak would. With
#: these settings they give it back, so that resident memory is what is in use.
ENVIRONMENT = {
    **os.environ,
    "AARRAY_POOL_BYTES": str(8 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(128 * 2**10),
}
#: What each may gain from the second quarter of the rounds to the last. Pools of threads fill late.
ALLOWANCES = {"MiB": lambda early: 0.05 * early, "threads": lambda _: 2, "descriptors": lambda _: 0}


class SoakError(Exception):
    pass


class Client:
    """Sends bursts of requests, and checks every answer that it stays for."""

    def __init__(self, traffic: Traffic, port: int) -> None:
        self.traffic, self.port = traffic, port
        self.rng = random.Random(0)
        self.counts: Counter[str] = Counter()

    async def warm_up(self) -> None:
        """A burst of each size. oneDNN's primitives are kept by shape, at about 1 MiB a shape."""
        for size in range(1, self.traffic.largest_burst + 1):
            async with self.asking() as ask:
                await asyncio.gather(*(ask(self.traffic.good(self.rng)) for _ in range(size)))

    @contextlib.asynccontextmanager
    async def asking(self):
        """On new connections, since reusing one would race with the server's idle timeout."""
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PATIENCE)) as session:
            yield partial(self.ask, session)

    async def burst(self) -> None:
        traffic, rng = self.traffic, self.rng
        async with self.asking() as ask, asyncio.TaskGroup() as group:
            group.create_task(traffic.reload(ask, rng))
            for _ in range(rng.randint(1, traffic.largest_burst)):
                if (draw := rng.random()) < 0.15:
                    group.create_task(ask(rng.choice(traffic.bad)))
                else:
                    group.create_task((self.leave if draw < 0.35 else ask)(traffic.good(rng)))

    async def ask(self, session: aiohttp.ClientSession, request: Request) -> None:
        url, headers = f"http://{HOST}:{self.port}{request.path}", {"Content-Type": JSON}
        async with session.post(url, data=io.BytesIO(request.body), headers=headers) as response:
            status, text = response.status, await response.text()
        if status != request.status or (status == 200 and not request.check(json.loads(text))):
            raise SoakError(f"{request.path} answered {request.body[:60]} by {status} {text[:200]}")
        self.counts[f"{request.path} {status}"] += 1

    async def leave(self, request: Request) -> None:
        """Hang up in the middle of the request, or a moment after its end."""
        head = f"POST {request.path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {JSON}\r\n"
        message = f"{head}Content-Length: {len(request.body)}\r\n\r\n".encode() + request.body
        _, writer = await asyncio.open_connection(HOST, self.port)
        writer.write(message[: self.rng.randrange(2 * len(message))])
        await asyncio.sleep(self.rng.expovariate(30))
        writer.transport.abort()
        self.counts["disconnects"] += 1


@contextlib.asynccontextmanager
async def running(command: list[str], log: Path):
    """Gives the process and its port. It must stop when told to, and log no trouble."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *command, f"--port={port}"]
    with log.open("wb") as errors:
        process = psutil.Popen(
            command, cwd=EXAMPLES, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=errors
        )
    try:
        async with asyncio.timeout(PATIENCE):
            while "Uvicorn running" not in log.read_text(errors="replace"):
                if process.poll() is not None:
                    raise SoakError(f"It exited with status {process.returncode}")
                await asyncio.sleep(0.2)
        yield process, port
        process.terminate()
        await asyncio.to_thread(process.wait, PATIENCE)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()
        lines = log.read_text(errors="replace").splitlines()
        trouble = [line for line in lines if not line.startswith("INFO:")]
        print(*trouble[:100], sep="\n", end="\n" if trouble else "", file=sys.stderr)
    if trouble:
        raise SoakError(f"It logged {len(trouble)} lines of trouble")


async def load(client: Client, process: psutil.Process, seconds: float, cores: float) -> None:
    """Bursts, with the pauses that keep the server to about that many cores."""

    def seconds_used() -> float:
        return sum(process.cpu_times()[:2])

    began, before = time.monotonic(), seconds_used()
    while time.monotonic() < began + seconds:
        await client.burst()
        earned = min((seconds_used() - before) / cores, seconds)
        await asyncio.sleep(began + earned - time.monotonic())


def sample(process: psutil.Process) -> dict[str, float]:
    memory = process.memory_info()
    return {
        # Linux drops the pages of mapped files at will, and their return would look like a leak.
        "MiB": (memory.rss - getattr(memory, "shared", 0)) / 2**20,
        "threads": process.num_threads(),
        "descriptors": process.num_handles() if sys.platform == "win32" else process.num_fds(),
    }


def growth(name: str, samples: list[dict[str, float]]) -> list[str]:
    """Print each measure's median by quarter, and give those that grew. The first warms up."""
    grown = []
    for measure, allowance in ALLOWANCES.items():
        quarters = np.array_split([each[measure] for each in samples], 4)
        _, early, _, late = medians = [np.median(quarter) for quarter in quarters]
        print(f"{name}: {measure} by quarter:", *(f"{median:.0f}" for median in medians))
        if late > early + allowance(early):
            grown.append(measure)
    return grown


async def soak(name: str, traffic: Traffic, log: Path, minutes: float, cores: float) -> None:
    samples = []
    async with running(traffic.command, log) as (process, port):
        client = Client(traffic, port)
        await client.warm_up()
        began = time.monotonic()
        for done in range(ROUNDS):
            left = began + 60 * minutes - time.monotonic()
            await load(client, process, max(left / (ROUNDS - done), 0.01), cores)
            await asyncio.sleep(0.2)  # For the server to close its ends of the connections.
            samples.append(sample(process))
    print(f"{name}:", ", ".join(f"{n} of {kind}" for kind, n in sorted(client.counts.items())))
    if grown := growth(name, samples):
        raise SoakError(f"{name} grew in {' and '.join(grown)}")


async def soak_all(names: list[str], minutes: float, cores: float) -> None:
    """One server's failure does not cut the others short."""
    with tempfile.TemporaryDirectory() as folder:
        soaks = [
            soak(name, SERVERS[name](Path(folder)), Path(folder, f"{name}.log"), minutes, cores)
            for name in names
        ]
        outcomes = await asyncio.gather(*soaks, return_exceptions=True)
    errors = {name: error for name, error in zip(names, outcomes, strict=True) if error}
    if errors:
        raise ExceptionGroup(f"These servers failed: {', '.join(errors)}", list(errors.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--cores", type=float, default=1, help="for the servers together")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SERVERS)} (default: all)")
    arguments = parser.parse_args()
    names = list(dict.fromkeys(arguments.names or SERVERS))
    if unknown := set(names) - set(SERVERS):
        parser.error(f"no such server: {', '.join(sorted(unknown))}")
    if not (arguments.minutes > 0 and arguments.cores > 0):
        parser.error("--minutes and --cores must be above 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
    asyncio.run(soak_all(names, arguments.minutes, arguments.cores / len(names)))


if __name__ == "__main__":
    main()
