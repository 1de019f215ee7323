"""The GPU's benchmarks, beside raw CuPy and PyTorch. `make bench-gpu` runs them."""

import statistics
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import cupy
import cupyx
import numpy as np

import aarray as aa
from benchmarks import gpu_models
from benchmarks.harness import Row, chain, check, listed, race, speed, timer_lateness

GPU = "cuda:0"
CHAIN_SIZE = 1 << 28
SIDE = 8192
TINY_STEPS = 10_000
BATCHES, BATCH_SHAPE = 16, (1 << 16, 256)
WAKE_SECONDS = 5.0


def operands(count: int, shape: Any, dtype: Any = np.float32) -> tuple[list[Any], list[aa.Array]]:
    """The same random values for CuPy and, in its own memory, for aarray."""
    rng = cupy.random.default_rng(0)
    values = [rng.standard_normal(shape, np.float32).astype(dtype) for _ in range(count)]
    return values, [aa.asarray(x) for x in values]


def synchronised(compute: Callable[..., Any], *arguments: Any) -> Any:
    result = compute(*arguments)
    cupy.cuda.get_current_stream().synchronize()
    return result


async def checked_race(
    contenders: dict[str, Callable[[], Any]], tolerance: float = 1e-5
) -> dict[str, float]:
    """Results are compared with CuPy's on the device, since they are too large to fetch often."""
    expected = contenders["CuPy"]()
    for name, compute in contenders.items():
        result = compute()
        values = cupy.from_dlpack(await result) if isinstance(result, aa.Array) else result
        error = float(abs(values - expected).max())
        if not error <= tolerance * float(abs(expected).max()):
            raise AssertionError(f"{name}'s result differs from CuPy's by {error}")
    return await race(contenders, None)


async def chains() -> AsyncIterator[Row]:
    values, arrays = operands(3, CHAIN_SIZE)
    by_hand = cupy.ElementwiseKernel(
        "float32 a, float32 b, float32 c", "float32 y", "y = tanh(a * b + c) * 0.5f + a * a - b"
    )
    times = await checked_race(
        {
            "aarray": partial(chain, aa, *arrays),
            "CuPy": partial(synchronised, chain, cupy, *values),
            "ElementwiseKernel": partial(synchronised, by_hand, *values),
        }
    )
    yield speed("`tanh(a*b+c)*0.5 + a*a - b`, 2²⁸ float32", times, "CuPy", 3)
    yield speed("The same", times, "ElementwiseKernel", 0.9)


async def products() -> AsyncIterator[Row]:
    for dtype, tolerance in (("float32", 1e-5), ("float16", 2e-3)):
        values, arrays = operands(2, (SIDE, SIDE), dtype)
        contenders = {
            "aarray": partial(aa.matmul, *arrays),
            "CuPy": partial(synchronised, cupy.matmul, *values),
        }
        times = await checked_race(contenders, tolerance)
        yield speed(f"`matmul` {SIDE}², {dtype}", times, "CuPy", 0.97)


def accumulate(x: Any, step: Any) -> Any:
    for _ in range(TINY_STEPS):
        x = x + step
    return x


async def tiny_steps() -> AsyncIterator[Row]:
    values, arrays = operands(2, 16)
    contenders = {
        "aarray": partial(accumulate, *arrays),
        "CuPy": partial(synchronised, accumulate, *values),
    }
    times = await checked_race(contenders)
    work, ratio = f"{TINY_STEPS:,} dependent tiny additions", times["aarray"] / times["CuPy"]
    yield Row(work, "time ÷ CuPy's", ratio, listed(times), at_most=2)


def rotate(x: Any, turn: Any, count: int) -> Any:
    for _ in range(count):
        x = x @ turn
    return x


async def pipeline() -> AsyncIterator[Row]:
    rng = np.random.default_rng(0)
    hosts = [cupyx.empty_pinned(BATCH_SHAPE, np.float32) for _ in range(2 * BATCHES)]
    inputs, outputs = hosts[:BATCHES], hosts[BATCHES:]
    our_inputs = [aa.empty(BATCH_SHAPE, device="cpu_pinned") for _ in inputs]
    our_outputs = [aa.empty(BATCH_SHAPE, device="cpu_pinned") for _ in inputs]
    for host, ours in zip(inputs, our_inputs, strict=True):
        await ours.copy_from(rng.standard_normal(dtype=np.float32, out=host))
    turn = cupy.asarray(np.roll(np.eye(BATCH_SHAPE[1], dtype=np.float32), 1, axis=1))
    our_turn, batch = aa.asarray(turn), cupy.asarray(inputs[0])

    stages = {
        "upload": partial(synchronised, batch.set, inputs[0]),
        "product": partial(synchronised, rotate, batch, turn, 1),
    }
    stage_times = await race(stages, None)
    count = max(round(stage_times["upload"] / stage_times["product"]), 1)

    def one_stream() -> None:
        for source, target in zip(inputs, outputs, strict=True):
            batch.set(source)
            rotate(batch, turn, count).get(out=target, blocking=False)

    def three_streams() -> aa.Task[None]:
        for source, target in zip(our_inputs, our_outputs, strict=True):
            aa.copyto(target, rotate(source.to_device(GPU), our_turn, count))
        return aa.wait_all()

    contenders = {"aarray": three_streams, "one stream": partial(synchronised, one_stream)}
    times = await race(contenders, None)
    for source, *results in zip(inputs, outputs, our_outputs, strict=True):
        for result in results:
            await check(result, np.roll(source, count, axis=1))
    yield speed(f"Upload, {count} products and download, {BATCHES} times", times, "one stream", 1.7)


async def wake_up() -> AsyncIterator[Row]:
    (values,), (x,) = operands(1, (SIDE // 2, SIDE // 2))
    expected, idle, delays = (values @ values).get(), cupy.cuda.Stream(non_blocking=True), []

    async def timed_product() -> aa.Array:
        # Both moments are read from the GPU's clock.
        ended, woke = cupy.cuda.Event(), cupy.cuda.Event()
        result = x @ x
        await aa.apply(lambda product: (ended.record(), product[:0])[1], result)
        idle.record(woke).synchronize()
        delays.append(cupy.cuda.get_elapsed_time(ended, woke) / 1e3)
        return result

    lateness = await timer_lateness(timed_product, expected, WAKE_SECONDS)
    delay, late = statistics.median(delays), float(np.percentile(lateness, 99))
    work, details = "From a kernel's end to the awaiting task", listed({"aarray": delay}, "µs")
    yield Row(work, "median ÷ 200 µs", delay / 200e-6, details, at_most=1)
    work, details = "A 1 ms timer meanwhile", listed({"aarray": late})
    yield Row(work, "99th percentile of lateness ÷ 1 ms", late / 1e-3, details, at_most=1)


#: The most telling come first.
SUITES = {
    suite.__name__: suite
    for suite in (*gpu_models.SUITES, chains, products, tiny_steps, pipeline, wake_up)
}
