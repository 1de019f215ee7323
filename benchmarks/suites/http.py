"""Servers over real HTTP, each in a process of its own, with the load from this one.

For a brief try: `python -m benchmarks.suites.http PART SECONDS [PART SECONDS ...]`.
"""

import asyncio
import importlib
import itertools
import shutil
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import json
from safetensors.numpy import load_file, save_file

import aarray as aa
from benchmarks.harness import Row, chain, listed, operands
from benchmarks.load import Request, Server, Tally, request, running
from benchmarks.servers import CHAIN_SIZE, SAMPLE_STEP, on_pytorch
from examples.minilm import Model

CLIENTS, CHAIN_CLIENTS = 32, 4
WARMING = 1.0  # Seconds of load before any is counted.
HEALTH = itertools.repeat(request("GET /health"))
SENTENCES = [
    f"{who} {what}{when}."
    for who in ("The cat", "My neighbour's daughter", "A tired engineer", "Nobody")
    for what in ("slept", "missed the last train", "ordered soup", "painted the kitchen blue")
    for when in ("", " yesterday", " after lunch", " during the storm")
]


def rates(found: dict[str, float]) -> str:
    return ", ".join(f"{name} {rate:.0f}/s" for name, rate in found.items())


def tail(tally: Tally) -> float:
    return float(np.percentile(tally.latencies, 99))


def is_near(found: list[float], expected: np.ndarray) -> bool:
    return len(found) == len(expected) and bool(np.abs(expected - found).max() <= 1e-4)


async def flawless(*loads: object) -> list[Tally]:
    tallies = await asyncio.gather(*loads)
    for tally in tallies:
        tally.require_flawless()
    return tallies


async def the_chain(seconds: float = 3) -> AsyncIterator[Row]:
    expected = chain(np, *operands(3, CHAIN_SIZE)[0])[::SAMPLE_STEP]
    jobs = itertools.repeat(request("GET /job", check=lambda b: is_near(json.decode(b), expected)))
    alone, beside, trivial = {}, {}, {}
    for name in ("aarray", "NumPy"):
        async with running("the_chain", name) as server:
            work = partial(server.clients, CHAIN_CLIENTS, jobs)
            await flawless(work(WARMING))
            (alone[name],) = await flawless(work(seconds))
            others = server.clients(CLIENTS, HEALTH, seconds)
            beside[name], trivial[name] = await flawless(work(seconds), others)
    for work, measure, tallies, target in (
        ("The chain on 2²¹ float32 over HTTP", "jobs a second", alone, 2),
        (f"The same beside {CLIENTS} connections to a trivial route", "jobs a second", beside, 2),
        ("That route meanwhile", "requests a second", trivial, 1),
    ):
        found = {name: tally.per_second for name, tally in tallies.items()}
        ratio = found["aarray"] / found["NumPy"]
        yield Row(work, f"{measure} ÷ those with NumPy in to_thread", ratio, rates(found), target)


@contextmanager
def model_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("model.safetensors", "config.json", "tokenizer.json"):
            shutil.copy(Model().weights_file.with_name(name), folder)
        yield Path(folder)


def questions(*folders: Path) -> Iterator[Request]:
    """An answer must be PyTorch's for the generation that it names. The folders take turns."""
    generations = [on_pytorch(folder, 1)(SENTENCES) for folder in folders]

    def is_right(expected: list[np.ndarray], body: bytes) -> bool:
        answer = json.decode(body)
        return is_near(answer["embedding"], expected[answer["generation"] % len(expected)])

    requests = []
    for text, *answers in zip(SENTENCES, *generations, strict=True):
        check = partial(is_right, [np.array(answer["embedding"]) for answer in answers])
        requests.append(request("POST /embed", json.encode({"text": text}), check))
    np.random.default_rng(0).shuffle(order := np.arange(len(requests)))
    return itertools.cycle([requests[at] for at in order])


async def under_load(server: Server, asked: Iterator[Request], seconds: float) -> list[Tally]:
    """The tallies of /embed and of /health."""
    await flawless(server.clients(CLIENTS, asked, WARMING))
    probe = server.clients(1, HEALTH, seconds, period=0.01)
    return await flawless(server.clients(CLIENTS, asked, seconds), probe)


async def peers(seconds: float = 5) -> AsyncIterator[Row]:
    """A peer runs one call on all processors, then one on each. The faster setting counts."""
    with model_folder() as folder:
        asked = questions(folder)
        async with running("the_example", folder) as server:
            ours, our_health = await under_load(server, asked, seconds)
        for peer, name, target, tail_target in (
            ("PyTorch in to_thread", "in_to_thread", None, 1),
            ("LitServe", "in_litserve", 1.2, None),
        ):
            tried = []
            for at_once in {1, aa.configure()["workers"]}:
                async with running(name, folder, at_once) as server:
                    tried.append((*await under_load(server, asked, seconds), at_once))
            theirs, health, at_once = max(tried, key=lambda each: each[0].per_second)
            found = {"aarray": ours.per_second, f"{peer} ({at_once} at once)": theirs.per_second}
            work, ratio = f"MiniLM, {CLIENTS} clients", ours.per_second / theirs.per_second
            yield Row(work, f"requests a second ÷ those of {peer}", ratio, rates(found), target)
            tails = {"aarray": tail(our_health), peer: tail(health)}
            measure, ratio = f"99th percentile ÷ that of {peer}", tails["aarray"] / tails[peer]
            yield Row("`/health` meanwhile", measure, ratio, listed(tails), at_most=tail_target)


async def overload(seconds: float = 60) -> AsyncIterator[Row]:
    with model_folder() as folder:
        asked, memory = questions(folder), []
        async with running("the_example", folder) as server:
            await flawless(server.clients(CLIENTS, asked, WARMING))
            # The more that wait, the less padding a batch has. The server refuses past 128.
            tried = [
                (await flawless(server.clients(count, asked, min(seconds, 4))))[0]
                for count in (2 * CLIENTS, 120)
            ]
            full = max(tried, key=lambda tally: tally.per_second)
            flood = asyncio.create_task(server.at_a_rate(5 * full.per_second, asked, seconds))
            while not flood.done():
                await asyncio.wait([flood], timeout=seconds / 60)
                memory.append(server.process.memory_info().rss / 2**20)
    tally, peak = flood.result(), full.per_second
    offered, refused = tally.statuses.total() / seconds, tally.statuses[503]
    work = f"MiniLM at {offered / peak:.1f} times its peak load for {seconds:g} s"
    found = rates({"peak": peak, "offered": offered, "served": tally.per_second})
    found += f"; with {2 * CLIENTS} clients {tried[0].per_second:.0f}/s"
    yield Row(work, "throughput ÷ the peak", tally.per_second / peak, found, at_least=0.8)
    _, early, _, late = map(statistics.median, np.array_split(memory, 4))
    sizes = f"{early:.0f} MiB, then {late:.0f} MiB; at most {max(memory):.0f} MiB"
    measure = "memory in the last quarter ÷ the second"
    yield Row("The same", measure, late / early, sizes, at_most=1.05)
    counts = f"{tally.statuses[200]} answered, {refused} refused with 503"
    faults = tally.wrong + tally.failed - refused
    yield Row("The same", "wrong answers and other statuses", faults, counts, at_most=0)


async def reloading(seconds: float = 10) -> AsyncIterator[Row]:
    """Every array differs between the two files, so a mix of them matches neither."""
    with model_folder() as served, model_folder() as even, model_folder() as odd:
        file, rng = "model.safetensors", np.random.default_rng(0)
        weights = load_file(even / file)
        for x in weights.values():
            x += (0.01 * rng.standard_normal(x.shape, np.float32)).astype(x.dtype)
        save_file(weights, odd / file)

        def swaps() -> Iterator[Request]:
            for folder in itertools.cycle([odd, even]):
                (served / file).unlink()
                (served / file).hardlink_to(folder / file)
                yield request("POST /reload")

        asked = questions(even, odd)
        async with running("the_example", served) as server:
            tally, reloads = await asyncio.gather(
                server.clients(CLIENTS, asked, seconds), server.clients(1, swaps(), seconds, 1)
            )
    counts = f"{tally.statuses[200]} answers at {tally.per_second:.0f}/s"
    counts += f", {reloads.statuses[200]} reloads"
    faults = tally.failed + tally.wrong + reloads.failed
    work, measure = "MiniLM, reloaded every second", "failed requests and mixed answers"
    yield Row(work, measure, faults, counts, at_most=0)


PARTS = {part.__name__: part for part in (the_chain, peers, overload, reloading)}


async def run() -> AsyncIterator[Row]:
    for part in PARTS.values():
        async for row in part():
            yield row


async def briefly(arguments: list[str]) -> None:
    for name, seconds in zip(arguments[::2], arguments[1::2], strict=True):
        async for row in PARTS[name](float(seconds)):
            print(row, flush=True)


if __name__ == "__main__":
    loop = asyncio if sys.platform == "win32" else importlib.import_module("uvloop")
    loop.run(briefly(sys.argv[1:]))
