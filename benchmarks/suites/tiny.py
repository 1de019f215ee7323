"""The cost of one call."""

import asyncio
import warnings
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import torch

import aarray as aa
from benchmarks.harness import Row, listed, race
from benchmarks.peers import jnp

COUNT = 10_000


def add_up(step: Any) -> Any:
    total = step
    for _ in range(COUNT):
        total = total + step
    return total


async def add_up_in_threads(step: np.ndarray) -> np.ndarray:
    total = step
    for _ in range(COUNT):
        total = await asyncio.to_thread(np.add, total, step)
    return total


async def run() -> AsyncIterator[Row]:
    warnings.filterwarnings("ignore", "this task has made array calls")  # No contender yields.
    step = np.arange(16, dtype=np.float32)
    ours, theirs, tensor = aa.asarray(step), jnp.asarray(step), torch.tensor(step)
    contenders = {
        "aarray": lambda: add_up(ours),
        "JAX eager": lambda: add_up(theirs),
        "PyTorch eager": lambda: add_up(tensor),
        "to_thread": lambda: add_up_in_threads(step),
    }
    times = await race(contenders, add_up(step), rounds=9)
    for peer, target in (("PyTorch eager", 3), ("JAX eager", 0.8), ("to_thread", 0.2)):
        each = listed({name: times[name] / COUNT for name in ("aarray", peer)}, "µs")
        ratio = times["aarray"] / times[peer]
        work = "10,000 dependent adds of 16 elements"
        yield Row(work, f"time ÷ {peer}'s", ratio, f"each: {each}", at_most=target)
