"""A chain of elementwise operators: its speed, its memory, and what it does to the loop."""

from collections.abc import AsyncIterator
from functools import partial

import numpy as np

import aarray as aa
from benchmarks.harness import (
    Row,
    beside_a_busy_task,
    chain,
    extra_memory,
    listed,
    operands,
    race,
    speed,
    timer_lateness,
)
from benchmarks.peers import jit, jnp

JIT = False  # These targets are for the base install.
WORK = "`tanh(a*b+c)*0.5 + a*a - b`, 2²⁴ float32"


async def run() -> AsyncIterator[Row]:
    values, arrays = operands(3, 1 << 24)
    numpy, ours = partial(chain, np, *values), partial(chain, aa, *arrays)
    expected = numpy()
    contenders = {
        "aarray": ours,
        "NumPy": numpy,
        "jax.jit": partial(jit(partial(chain, jnp)), *map(jnp.asarray, values)),
        "aarray, busy": partial(beside_a_busy_task, ours),
    }
    times = await race(contenders, expected)
    yield speed(WORK, times, "NumPy", 2.5)
    yield speed("The same", times, "jax.jit", None)

    peak = await extra_memory(ours, expected)
    sizes = f"{peak / 2**20:.1f} MiB for {expected.nbytes / 2**20:.0f} MiB"
    yield Row("The same", "extra memory ÷ the result", peak / expected.nbytes, sizes, at_most=1.25)

    pair = {"aarray": times["aarray, busy"], "NumPy": times["NumPy"]}
    work, ratio = "The same beside a task that never idles", pair["aarray"] / pair["NumPy"]
    yield Row(work, "time ÷ idle NumPy's", ratio, listed(pair), at_most=1.5)

    samples: dict[str, list[float]] = {"aarray": [], "NumPy": []}
    for _ in range(4):
        for name, found in samples.items():
            found += await timer_lateness(contenders[name], expected, seconds=2)
    late = {name: float(np.percentile(found, 99)) for name, found in samples.items()}
    work, ratio = "A 1 ms timer while it repeats", late["aarray"] / late["NumPy"]
    yield Row(work, "99th percentile of lateness ÷ NumPy's", ratio, listed(late), at_most=0.1)
