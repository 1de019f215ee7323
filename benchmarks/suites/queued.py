"""What queued work costs its caller."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import aarray as aa
from benchmarks.harness import Row, chain, check, listed, operands, race

LINKS = 8  # How many times the chain of seven steps is applied to its own result.
SIZE = 1 << 17  # Too many elements for any step to run inline.


def time_for_each_step(compute: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = compute()
    return (time.perf_counter() - began) / (7 * LINKS), result


def long_chain(xp: Any, a: Any, b: Any, c: Any) -> Any:
    for _ in range(LINKS):
        c = chain(xp, a, b, c)
    return c


def tiny_adds(step: Any) -> Any:
    total = step
    for _ in range(7 * LINKS):
        total = total + step
    return total


async def python_calls(compute: Callable[[], aa.Array]) -> tuple[int, aa.Array]:
    """On this thread, from the first step until the await has ended. The loop's own count too."""
    events: list[str] = []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        result = await compute()
    finally:
        sys.setprofile(None)
    return events.count("call"), result


async def run() -> AsyncIterator[Row]:
    values, arrays = operands(3, SIZE)
    ours, expected = partial(chain, aa, *arrays), chain(np, *values)
    theirs = partial(tiny_adds, torch.arange(16.0))
    async with aa.warm_up():
        await ours()
        await long_chain(aa, *arrays)

    samples: dict[str, list[float]] = {"aarray": [], "PyTorch eager": []}
    expected_at_length = long_chain(np, *values)
    for _ in range(300):
        seconds, result = time_for_each_step(partial(long_chain, aa, *arrays))
        samples["aarray"].append(seconds)
        await check(result, expected_at_length, 1e-3)
        del result
        samples["PyTorch eager"].append(time_for_each_step(theirs)[0])
    times = {name: statistics.median(found) for name, found in samples.items()}
    work, ratio = "One queued call in a chain", times["aarray"] / times["PyTorch eager"]
    yield Row(
        work, "the caller's time ÷ PyTorch's for a tiny add", ratio, listed(times, "µs"), None, 5
    )

    counts = []
    for _ in range(25):
        count, result = await python_calls(ours)
        counts.append(count)
        await check(result, expected)
    work = "The chain and its await"
    yield Row(work, "Python calls on the caller's thread", statistics.median(counts), "", None, 150)

    contenders = {
        "aarray": partial(aa.add, *arrays[:2]),
        "to_thread": partial(asyncio.to_thread, np.add, *values[:2]),
    }
    times = await race(contenders, values[0] + values[1], repeats=50)
    ratio = times["aarray"] / times["to_thread"]
    yield Row("A lone add of 2¹⁷", "time ÷ to_thread's", ratio, listed(times, "µs"), at_most=1.3)
