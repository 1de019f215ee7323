"""Hot chains as compiled loops, beside the compilers that need a decorator."""

import asyncio
import statistics
import threading
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import numexpr
import numpy as np
import torch

import aarray as aa
from benchmarks.harness import Row, chain, check, finished, listed, operands, race, speed
from benchmarks.peers import enable_x64, jit, jnp
from benchmarks.suites.chain import WORK
from benchmarks.suites.rows import layer_norm, softmax


def adam(xp: Any, w: Any, g: Any, m: Any, v: Any) -> Any:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return w - 0.01 * (m / 0.1) / (xp.sqrt(v / 0.001) + 1e-8), m, v


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def polynomial_sum(xp: Any, x: Any) -> Any:
    return xp.sum((((0.5 * x + 1.5) * x - 2.0) * x + 0.25) * x + 1.0)


async def first_of(compute: Callable[..., Any], *arguments: Any) -> Any:
    """Wait for every result, and give the one to check."""
    results = compute(*arguments)
    ready = [await finished(x) for x in (results if isinstance(results, tuple) else [results])]
    return ready[0]


async def warmed(compute: Callable[[], Any]) -> Callable[[], Any]:
    async with aa.warm_up():
        await compute()
    return compute


async def by_tiles(compute: Callable[[], Any]) -> Any:
    aa.configure(jit=False)
    try:
        return await compute()
    finally:
        aa.configure(jit=True)


async def the_chain() -> AsyncIterator[Row]:
    values, arrays = operands(3, 1 << 24)
    out, named = (
        np.empty_like(values[0]),
        dict(zip("abc", values, strict=True), half=np.float32(0.5)),
    )
    numexpr.set_num_threads(aa.configure()["workers"])
    contenders = {
        "aarray": await warmed(partial(chain, aa, *arrays)),
        "jax.jit": partial(jit(partial(chain, jnp)), *map(jnp.asarray, values)),
        "torch.compile": partial(torch.compile(partial(chain, torch)), *map(torch.tensor, values)),
        "numexpr": partial(numexpr.evaluate, "tanh(a*b+c)*half + a*a - b", named, out=out),
    }
    expected = chain(np, *values)
    for compute in contenders.values():
        await check(await finished(compute()), expected)
    times = await race(
        {**contenders, "a copy": partial(np.copyto, out, values[0])}, None, 5, repeats=5
    )
    for peer, target in (("jax.jit", 2), ("torch.compile", 1), ("numexpr", 1)):
        yield speed(f"{WORK}, compiled", times, peer, target)
    pair = {name: times[name] for name in ("aarray", "a copy")}
    ratio = pair["aarray"] / pair["a copy"]
    yield Row("The same", "time ÷ that of copying one operand", ratio, listed(pair), at_most=2.5)


async def the_five() -> AsyncIterator[Row]:
    (matrix,), (w, g, m, v) = operands(1, 4096, 1024)[0], operands(4, 1 << 22)[0]
    ratios = []
    for name, function, values in (
        ("An Adam update, 2²² float32", adam, [w, g, m, v * v]),
        ("gelu, 2²² float32", gelu, [w]),
        ("softmax, 4096 rows of 1024", softmax, [matrix]),
        ("layer norm, 4096 rows of 1024", layer_norm, [matrix, *operands(2, 1024)[0]]),
        ("A polynomial and its sum, 2²² float64", polynomial_sum, [w.astype(float)]),
    ):
        arrays = [aa.copy(aa.asarray(host, copy=False)) for host in values]
        with enable_x64(values[0].dtype == float):
            theirs = partial(jit(partial(function, jnp)), *map(jnp.asarray, values))
            ours = await warmed(partial(first_of, function, aa, *arrays))
            contenders = {
                "aarray": ours,
                "tiles": partial(by_tiles, ours),
                "jax.jit": partial(first_of, theirs),
            }
            times = await race(contenders, await first_of(function, np, *values), 9, 1e-4, 5)
        ratios.append(times["jax.jit"] / times["aarray"])
        yield speed(name, times, "jax.jit", None)
        yield speed("The same", times, "tiles", 1)
    mean = statistics.geometric_mean(ratios)
    yield Row("Those five", "geometric mean of speed ÷ jax.jit's", mean, "", at_least=1.1)


async def lateness_until(is_done: Callable[[], bool]) -> list[float]:
    found = []
    while not is_done():
        due = time.perf_counter() + 1e-3
        await asyncio.sleep(1e-3)
        found.append(time.perf_counter() - due)
    return found


async def while_compiling() -> AsyncIterator[Row]:
    (values,), (x,) = operands(1, 1 << 17)
    samples: dict[str, list[float]] = {"compiling": [], "Python": []}

    def spin(until: float) -> None:
        while time.perf_counter() < until:
            pass

    def new_chain(xp: Any, y: Any, length: int) -> Any:
        for _ in range(length):
            y = xp.tanh(y) * 1.5
        return y

    for length in range(1, 9):
        began = time.perf_counter()
        compiling = asyncio.ensure_future(warmed(partial(new_chain, aa, x, length)))
        samples["compiling"] += await lateness_until(compiling.done)
        thread = threading.Thread(target=spin, args=[2 * time.perf_counter() - began])
        thread.start()
        samples["Python"] += await lateness_until(lambda t=thread: not t.is_alive())
        await check(compiling.result()(), new_chain(np, values, length), 1e-4)
    late = {name: float(np.percentile(found, 99)) for name, found in samples.items()}
    measure = "99th percentile of lateness ÷ that beside pure Python"
    ratio = late["compiling"] / late["Python"]
    yield Row("A 1 ms timer while loops compile", measure, ratio, listed(late), at_most=2)


async def run() -> AsyncIterator[Row]:
    for part in (the_chain, the_five, while_compiling):
        async for row in part():
            yield row
