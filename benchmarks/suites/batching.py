"""`aa.serve.batched`: what it adds to a call, and real models beside other ways to serve them.

For one part: `python -m benchmarks.suites.batching PART [PART ...]`.
"""

import asyncio
import contextlib
import importlib
import itertools
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import aarray as aa
from benchmarks.harness import Row, listed, race

ROUNDS, CLIENTS = 100, 32
Call = Callable[[Any], Awaitable[Any]]


async def unchanged(x: aa.Array) -> aa.Array:
    return x


async def in_bursts(call: Call, items: np.ndarray) -> Any:
    for _ in range(ROUNDS):
        rows = await asyncio.gather(*map(call, items)) if len(items) > 1 else [await call(items[0])]
    return np.stack(rows)


async def overhead() -> AsyncIterator[Row]:
    calls = {
        "async": aa.serve.batched(unchanged),
        "plain": aa.serve.batched(lambda x: x),
        "as_numpy": aa.serve.batched(lambda x: x, as_numpy=True),
        "as_list": aa.serve.batched(lambda x: x, as_list=True),
        "to_thread": partial(asyncio.to_thread, np.copy),
    }
    for count, work in ((1, "A lone call"), (32, "32 calls at once")):
        items = np.random.default_rng(0).random((count, 384), np.float32)
        times = await race({name: partial(in_bursts, f, items) for name, f in calls.items()}, items)
        for kind in ("async", "plain", "as_numpy", "as_list"):
            each = listed({key: times[key] / ROUNDS / count for key in (kind, "to_thread")}, "µs")
            ratio = times[kind] / times["to_thread"]
            target = 1.5 if count == 1 and kind != "async" else None
            measure = "time ÷ to_thread's"
            yield Row(f"{work}, {kind} function", measure, ratio, f"each: {each}", at_most=target)


async def served(
    call: Call,
    items: Sequence[Any],
    expected: Sequence[Any],
    seconds: float,
    clients: int = CLIENTS,
) -> float:
    """Answers a second, for clients that call again at once. All are checked afterwards."""
    numbers, answers = itertools.cycle(range(len(items))), []
    began = time.perf_counter()

    async def client() -> None:
        while time.perf_counter() < began + seconds:
            at = next(numbers)
            answers.append((at, await call(items[at])))

    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(answers) / (time.perf_counter() - began)
    asked, found = zip(*answers, strict=True)
    np.testing.assert_allclose(np.array(found), np.asarray(expected)[[*asked]], atol=1e-4)
    return rate


async def rates(calls: dict[str, Call], *load: Any, rounds: int) -> dict[str, float]:
    """The medians of turns, after one to warm up."""
    found = [{k: await served(f, *load) for k, f in calls.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(each[name] for each in found[1:]) for name in calls}


def per_second(found: dict[str, float]) -> str:
    return ", ".join(f"{name} {rate:.0f}/s" for name, rate in found.items())


class ByHand:
    """The least that a batcher can be: no limit, no check, and a failure would stop it."""

    def __init__(self, fn: Callable[[np.ndarray], Any]) -> None:
        self.fn, self.queue = fn, asyncio.Queue()
        self.task = asyncio.create_task(self.run())

    async def __call__(self, item: np.ndarray) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self.queue.put_nowait((item, answer))
        return await answer

    async def run(self) -> None:
        while True:
            batch = [await self.queue.get()]
            while len(batch) < 32 and not self.queue.empty():
                batch.append(self.queue.get_nowait())
            rows = await asyncio.to_thread(self.fn, np.array([item for item, _ in batch]))
            for (_, answer), row in zip(batch, rows, strict=True):
                answer.set_result(row)


async def scikit_learn() -> AsyncIterator[Row]:
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    features, labels = load_digits(return_X_y=True)
    features /= 16
    predict = LogisticRegression(max_iter=1000).fit(features, labels).predict
    calls = {
        "by hand": (by_hand := ByHand(predict)),
        "as_list": aa.serve.batched(predict, as_list=True),
        "as_numpy": aa.serve.batched(predict, as_numpy=True),
        "Arrays": aa.serve.batched(predict),
    }
    found = await rates(calls, list(features), predict(features), 0.1, rounds=7)
    by_hand.task.cancel()
    for kind in ("as_list", "as_numpy", "Arrays"):
        work = f"Logistic regression in scikit-learn, {CLIENTS} clients, {kind}"
        details = per_second({name: found[name] for name in (kind, "by hand")})
        ratio = found[kind] / found["by hand"]
        yield Row(work, "answers a second ÷ a hand-written batcher's", ratio, details, 0.9)


async def onnx_runtime() -> AsyncIterator[Row]:
    """Each side runs one call on all processors, and one on each. Its faster setting counts."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    def model(threads: int) -> Callable[[np.ndarray], np.ndarray]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        export = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        session = onnxruntime.InferenceSession(export, options)

        def embed(ids: np.ndarray) -> np.ndarray:
            mask = np.sign(ids)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            total = np.einsum("nld,nl->nd", session.run(None, inputs)[0], mask.astype(np.float32))
            return total / np.linalg.norm(total, axis=1, keepdims=True)

        return embed

    def in_a_thread(embed: Callable[..., np.ndarray], pool: ThreadPoolExecutor) -> Call:
        loop = asyncio.get_running_loop()
        return lambda ids: loop.run_in_executor(pool, lambda: embed(ids[None])[0])

    workers, ours, theirs = aa.configure()["workers"], {}, {}
    with contextlib.ExitStack() as pools:
        for at_once in sorted({1, workers}):
            embed = model(workers // at_once)
            pool = pools.enter_context(ThreadPoolExecutor(at_once))
            theirs[f"to_thread ({at_once} at once)"] = in_a_thread(embed, pool)
            ours[f"batched ({at_once} at once)"] = aa.serve.batched(
                embed, as_numpy=True, pad=0, max_size=CLIENTS // at_once, concurrency=at_once
            )
        usual = model(0)  # ONNX Runtime's own choice of threads, under asyncio's own pool.
        untuned = {
            "to_thread (defaults)": partial(asyncio.to_thread, lambda ids: usual(ids[None])[0])
        }
        rng = np.random.default_rng(0)
        for shortest, longest in ((4, 32), (4, 128)):
            lengths = np.geomspace(shortest, longest, 96).round().astype(int)
            texts = [rng.integers(1000, 30_000, length) for length in rng.permutation(lengths)]
            expected = [embed(ids[None])[0] for ids in texts]
            found = await rates(ours | theirs | untuned, texts, expected, 0.6, rounds=3)
            ratio = max(map(found.get, ours)) / max(map(found.get, theirs | untuned))
            work = f"MiniLM on ONNX Runtime, {shortest} to {longest} tokens, {CLIENTS} clients"
            yield Row(work, "answers a second ÷ to_thread's", ratio, per_second(found), 1.5)


async def a_bad_client() -> AsyncIterator[Row]:
    def model(x: np.ndarray) -> np.ndarray:
        time.sleep(0.01)
        if (x < 0).any():
            raise ValueError("negative")
        return x

    async def fail(call: Call) -> None:
        while True:
            with contextlib.suppress(ValueError):
                await call(-1)
            await asyncio.sleep(0.001)

    load = {"items": range(64), "expected": range(64), "seconds": 1.5}
    usual = await served(aa.serve.batched(model, as_numpy=True), clients=64, **load)
    for work, check in (("no check", None), ("a check", lambda x: x >= 0)):
        call = aa.serve.batched(model, as_numpy=True, check=check)
        bad = asyncio.create_task(fail(call))
        rate = await served(call, clients=63, **load)
        bad.cancel()
        work = f"64 clients and 10 ms a run, one always fails, {work}"
        details = per_second({"with it": rate, "without": usual})
        yield Row(work, "good answers ÷ those without it", rate / usual, details, 0.5)


PARTS = {part.__name__: part for part in (overhead, scikit_learn, onnx_runtime, a_bad_client)}


async def run(names: Sequence[str] = tuple(PARTS)) -> AsyncIterator[Row]:
    for name in names:
        async for row in PARTS[name]():
            yield row


async def show(names: Sequence[str]) -> None:
    async for row in run(names):
        print(row, flush=True)


if __name__ == "__main__":
    loop = asyncio if sys.platform == "win32" else importlib.import_module("uvloop")
    loop.run(show(sys.argv[1:]))
