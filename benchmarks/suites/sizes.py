"""The chain at every size, awaited each time. It draws the README's chart."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from functools import partial

import numpy as np

import aarray as aa
from benchmarks import chart
from benchmarks.harness import Row, chain, operands, race

EXPONENTS = range(4, 25)
FIRST_LARGE = 20
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def power(exponent: int) -> str:
    return "2" + str(exponent).translate(_SUPERSCRIPTS)


async def times_at(exponent: int) -> dict[str, float]:
    values, arrays = operands(3, 1 << exponent)
    numpy, ours = partial(chain, np, *values), partial(chain, aa, *arrays)
    contenders = {"aarray": ours, "NumPy": numpy, "to_thread": partial(asyncio.to_thread, numpy)}
    async with aa.warm_up():
        await ours()
    repeats = 30 if exponent < FIRST_LARGE else 3
    aa.configure(jit=False)
    by_tiles = await race(contenders, numpy(), rounds=5, repeats=repeats)
    aa.configure(jit=True)
    return {**await race(contenders, numpy(), 5, repeats=repeats), "tiles": by_tiles["aarray"]}


def worst(work: str, peer: str, speeds: Mapping[int, float], at_least: float = 1) -> Row:
    shown = ", ".join(f"{power(n)} {s:.2f}" for n, s in speeds.items() if s < 1 or n % 4 == 0)
    return Row(work, f"least speed ÷ {peer}'s", min(speeds.values()), shown, at_least)


async def run() -> AsyncIterator[Row]:
    times = {exponent: await times_at(exponent) for exponent in EXPONENTS}

    def speeds(name: str, peer: str, least: int = 0) -> dict[int, float]:
        return {n: found[peer] / found[name] for n, found in times.items() if n >= least}

    yield worst("The chain at each size from 2⁴ to 2²⁴", "to_thread", speeds("aarray", "to_thread"))
    yield worst("The same without Numba", "to_thread", speeds("tiles", "to_thread"), 0.7)
    yield worst("The chain from 2²⁰ up", "NumPy", speeds("aarray", "NumPy", FIRST_LARGE))
    yield worst("The same without Numba", "NumPy", speeds("tiles", "NumPy", FIRST_LARGE))
    names = {
        "aarray": "aarray with Numba",
        "tiles": "aarray",
        "NumPy": "NumPy, blocking the loop",
        "to_thread": "NumPy in to_thread",
    }
    chart.draw({label: speeds(name, "to_thread") for name, label in names.items()})
