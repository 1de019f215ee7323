"""Times contenders in turns, checks every result, and states ratios against targets."""

from __future__ import annotations

import asyncio
import inspect
import platform
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import aarray as aa


@dataclass
class Row:
    work: str
    measure: str
    ratio: float
    details: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        target = "none"
        if self.at_least is not None:
            target = f"≥ {self.at_least:g}, {'met' if self.ratio >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}, {'met' if self.ratio <= self.at_most else 'MISSED'}"
        return f"| {self.work} | {self.measure} | {self.ratio:.2f} | {target} | {self.details} |"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def chain(xp: Any, a: Any, b: Any, c: Any) -> Any:
    return xp.tanh(a * b + c) * 0.5 + a * a - b


async def finished(result: Any) -> Any:
    """`result`, once whichever library made it has computed it."""
    if inspect.isawaitable(result):
        result = await result
    return result.block_until_ready() if hasattr(result, "block_until_ready") else result


async def check(result: Any, expected: Any, tolerance: float = 1e-5) -> None:
    values = await result.numpy() if isinstance(result, aa.Array) else np.asarray(result)
    if values.shape != np.shape(expected):
        raise AssertionError(f"shape {values.shape} is not NumPy's {np.shape(expected)}")
    error = np.abs(values - expected).max()
    if not error <= tolerance * np.abs(expected).max():
        raise AssertionError(f"a result differs from NumPy's by {error}")


async def race(
    contenders: Mapping[str, Callable[[], Any]],
    expected: Any,
    rounds: int = 15,
    tolerance: float = 1e-5,
    repeats: int = 1,
) -> dict[str, float]:
    """Each contender's median time in seconds, after one round to warm up.

    The order rotates, so that drift in the machine's speed and a neighbour's effect on the
    caches fall on all alike. Libraries whose idle threads spin slow the next one down, so they
    need several `repeats` in each turn. If `expected` is None, the caller checks the results.
    """
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            for _ in range(repeats):
                began = time.perf_counter()
                result = await finished(contenders[name]())
                times[name].append(time.perf_counter() - began)
                if expected is not None:
                    await check(result, expected, tolerance)
                del result
    return {name: statistics.median(seconds[repeats:]) for name, seconds in times.items()}


async def extra_memory(compute: Callable[[], Any], expected: Any) -> int:
    """The peak of what `compute` allocates. The pool starts empty, or it would hide that."""
    aa.configure(pool_bytes=aa.configure(pool_bytes=0)["pool_bytes"])
    tracemalloc.start()
    result = await finished(compute())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    await check(result, expected)
    return peak


async def beside_a_busy_task(compute: Callable[[], Any]) -> Any:
    async def never_idle() -> None:
        while True:
            burst_ends = time.perf_counter() + 200e-6
            while time.perf_counter() < burst_ends:
                pass
            await asyncio.sleep(0)

    busy = asyncio.create_task(never_idle())
    try:
        return await compute()
    finally:
        busy.cancel()


async def timer_lateness(compute: Callable[[], Any], expected: Any, seconds: float) -> list[float]:
    """How late each tick of a 1 ms timer is, while `compute` runs again and again."""
    lateness = []

    async def tick() -> None:
        while True:
            due = time.perf_counter() + 1e-3
            await asyncio.sleep(1e-3)
            lateness.append(time.perf_counter() - due)

    timer = asyncio.create_task(tick())
    ends = time.perf_counter() + seconds
    while time.perf_counter() < ends:
        result = await finished(compute())
        await asyncio.sleep(0)
    timer.cancel()
    await check(result, expected)
    return lateness


def listed(times: Mapping[str, float], unit: str = "ms") -> str:
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    return ", ".join(f"{name} {seconds * scale:.3g} {unit}" for name, seconds in times.items())


def speed(work: str, times: Mapping[str, float], peer: str, at_least: float | None) -> Row:
    """The row for aarray's speed as a multiple of one peer's."""
    ratio = times[peer] / times["aarray"]
    pair = {name: times[name] for name in ("aarray", peer)}
    return Row(work, f"speed ÷ {peer}'s", ratio, listed(pair), at_least=at_least)


def operands(count: int, *shape: int) -> tuple[list[np.ndarray], list[aa.Array]]:
    """The same random float32 values for NumPy and, in its own memory, for aarray."""
    rng = np.random.default_rng(0)
    values = [rng.standard_normal(shape, np.float32) for _ in range(count)]
    return values, [aa.copy(aa.asarray(host, copy=False)) for host in values]
