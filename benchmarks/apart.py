"""Contenders that each have a process to themselves.

PyTorch and oneDNN would share one OpenMP library, which stops spinning, and slows both, once it
has more threads than there are processors.
"""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

import aarray as aa
from benchmarks.harness import Row, listed

Model = Callable[[], np.ndarray]


def on_a_loop(compute: Callable[[], aa.Array]) -> Model:
    """As a server would run it: submitted and awaited by a task."""
    loop = asyncio.new_event_loop()

    async def values() -> np.ndarray:
        return await compute().numpy()

    with aa.warm_up():
        loop.run_until_complete(values())
    return lambda: loop.run_until_complete(values())


def call_times(compute: Callable[[], aa.Array], rounds: int = 30) -> Model:
    """The loop's median seconds to hand `compute` over: as it is, and through `to_thread`.

    Each call follows a whole pass, so both find the caches as cold as a server would.
    """

    async def medians() -> np.ndarray:
        times = []
        async with aa.warm_up():
            await compute()
        for _ in range(rounds + 1):
            began = time.perf_counter()
            result = compute()
            ours = time.perf_counter() - began
            await result
            began = time.perf_counter()
            call = asyncio.to_thread(lambda: compute().wait_to_read().result())
            handed_over = call.send(None)  # It runs up to its wait for the thread.
            times.append((ours, time.perf_counter() - began))
            await asyncio.wait([handed_over])
            handed_over.result()
            call.close()
        return np.median(times[1:], axis=0)

    return lambda: asyncio.run(medians())


def loop_time(work: str, build: Callable[[], Model]) -> Row:
    """The row for what `build` returns from `call_times`."""
    with in_processes({work: build}) as models:
        ours, theirs = models[work]()
    figures = listed({"aarray": ours, "to_thread": theirs}, "µs")
    return Row(work, "the loop's time for a call ÷ to_thread's", ours / theirs, figures, at_most=3)


def _serve(build: Callable[[], Model], pipe: Any) -> None:
    model = build()
    while pipe.recv():
        pipe.send(model())


def _ask(pipe: Any) -> np.ndarray:
    pipe.send(True)
    return pipe.recv()


@contextmanager
def in_processes(builders: Mapping[str, Callable[[], Model]]) -> Iterator[dict[str, Model]]:
    context, models = multiprocessing.get_context("spawn"), {}
    with ExitStack() as stack:
        for name, build in builders.items():
            pipe, far_end = context.Pipe()
            process = context.Process(target=_serve, args=(build, far_end), daemon=True)
            process.start()
            far_end.close()
            stack.callback(process.join)
            stack.callback(pipe.send, False)
            models[name] = partial(_ask, pipe)
        yield models
