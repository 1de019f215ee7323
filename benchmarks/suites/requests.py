"""Requests as servers get them, each written once for NumPy and for aarray."""

import asyncio
import statistics
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.special

import aarray as aa
from benchmarks.harness import Row, listed, race

NUMPY = SimpleNamespace(
    xp=np, erf=scipy.special.erf, rng=np.random.Generator(np.random.SFC64(0)), kept=np.asarray
)
AARRAY = SimpleNamespace(xp=aa, erf=aa.erf, rng=aa.random.Generator(0), kept=aa.asarray)


def search(lib: Any, table: Any, query: np.ndarray) -> Any:
    xp = lib.xp
    scores = table @ xp.asarray(query)
    best = xp.argpartition(scores, -10)[-10:]
    return best[xp.argsort(-scores[best])]


def audio_frame(lib: Any, window: Any, samples: np.ndarray) -> Any:
    xp = lib.xp
    signal = xp.asarray(samples).astype(xp.float32) / 32768
    spectrum = xp.abs(xp.fft.rfft(signal * window))
    totals = xp.cumsum(spectrum)
    return (totals[16:] - totals[:-16]) / 16


def tile(lib: Any, colours: Any, bands: np.ndarray) -> Any:
    xp = lib.xp
    red, infrared = xp.asarray(bands).astype(xp.float32)
    ratio = (infrared - red) / (infrared + red + 1e-6)
    level = xp.where(red > 0, xp.clip(ratio * 127 + 128, 1, 255), 0)
    return xp.take(colours, level.astype(xp.uint8), axis=0)


def black_scholes(lib: Any, book: Any, spot: float) -> Any:
    xp, (strike, years, volatility), rate = lib.xp, book, 0.03
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    n1, n2 = (0.5 + 0.5 * lib.erf(d * 0.5**0.5) for d in (d1, d1 - spread))
    return spot * n1 - strike * xp.exp(-rate * years) * n2


def monte_carlo(lib: Any, drift: Any, spot: float) -> Any:
    xp = lib.xp
    shocks = lib.rng.standard_normal((2000, 64), dtype=xp.float32)
    paths = spot * xp.exp(xp.cumsum(drift + 0.025 * shocks, axis=1))
    return xp.mean(xp.maximum(xp.mean(paths, axis=1) - 80, 0))


def cases() -> Iterator[tuple[str, Callable[..., Any], np.ndarray, Any, float]]:
    """Each has what the server keeps, what the request brings, and a tolerance."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((10_000, 384), np.float32)
    yield "A top-10 search of 10,000 by 384", search, table, table[7] + table[11], 0
    samples = rng.integers(-30_000, 30_000, 8000, np.int16)
    window = np.hanning(8000).astype(np.float32)
    yield "An audio frame of 8,000 samples", audio_frame, window, samples, 1e-3
    colours = rng.integers(0, 256, (256, 4), np.uint8)
    yield "A 256 by 256 tile", tile, colours, rng.integers(0, 4096, (2, 256, 256), np.uint16), 0
    for count in (10_000, 100_000):
        book = rng.uniform((80, 0.1, 0.1), (120, 2, 0.5), (count, 3)).T.copy()
        yield f"Black-Scholes on {count:,} options", black_scholes, book, 100.0, 1e-12
    # The two libraries draw different paths, and the estimate's standard error is 1.3%.
    yield "2,000 Monte Carlo paths", monte_carlo, np.full(64, 1e-4, np.float32), 100.0, 0.12


async def answer(request: Callable[[], aa.Array]) -> np.ndarray:
    return await request().numpy()


#: How aarray runs them: whether compiled, and with Numba. Then the targets for the mean and least.
WAYS = {
    "plain": (False, True, 0.9, 0.6),
    "plain, without Numba": (False, False, None, None),
    "compiled": (True, True, 1.5, 1),
    "compiled, without Numba": (True, False, None, 0.8),
}


async def run() -> AsyncIterator[Row]:
    speeds: dict[str, list[float]] = {way: [] for way in WAYS}
    for name, request, kept, brought, tolerance in cases():
        theirs = partial(request, NUMPY, NUMPY.kept(kept), brought)
        plain = partial(request, AARRAY, await asyncio.to_thread(AARRAY.kept, kept))
        for way, (is_compiled, jit, *_) in WAYS.items():
            aa.configure(jit=jit)
            ours = partial(answer, partial(aa.compile(plain) if is_compiled else plain, brought))
            async with aa.warm_up():
                await ours()
            contenders = {"aarray": ours, "to_thread": partial(asyncio.to_thread, theirs)}
            times = await race(contenders, theirs(), 9, tolerance, repeats=30)
            speeds[way].append(speed := times["to_thread"] / times["aarray"])
            yield Row(f"{name}, {way}", "speed ÷ NumPy's in to_thread", speed, listed(times, "µs"))
        aa.configure(jit=True)
    for way, (*_, mean, least) in WAYS.items():
        found = statistics.geometric_mean(speeds[way])
        yield Row(f"Those six, {way}", "geometric mean of those speeds", found, "", at_least=mean)
        yield Row("The same", "the least of them", min(speeds[way]), "", at_least=least)
