"""Promise 11: modes follow the task."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import N, pending
from tests.support.waiting import occupy


async def test_promise_11_priority_is_captured_at_the_call(gate):
    aa.configure(workers=1)
    occupy(gate)
    order = []

    async def submit(level):
        with aa.priority(level):
            await asyncio.sleep(0)  # The other tasks enter their blocks meanwhile.
            return aa.apply(lambda: order.append(level) or 0)

    results = await asyncio.gather(*map(submit, (0, 5, -1, 2)))
    gate.set()
    await asyncio.gather(*results)
    assert order == [5, 2, 0, -1]


async def test_promise_11_the_default_device_follows_the_task(path):
    both = asyncio.Barrier(2)

    async def create():
        return aa.zeros(N), aa.asarray([1]), aa.arange(N), aa.random.normal(size=N)

    async def devices(name):
        with aa.default_device(name):
            await both.wait()
            arrays = *await create(), *await asyncio.create_task(create())
            await both.wait()
        return {x.device for x in await asyncio.gather(*arrays)}

    assert await asyncio.gather(devices("cpu_pinned"), devices("cpu")) == [{"cpu_pinned"}, {"cpu"}]
    assert aa.zeros(1).device == "cpu"


@pytest.mark.parametrize(
    "overflow",
    [
        lambda x: x * x,
        lambda x: x.astype("float16"),
        lambda x: aa.sum(x),
        lambda x: aa.add_n([x, x]),
        lambda x: aa.apply(np.square, x),
    ],
)
@pytest.mark.parametrize("waits", [False, True])
def test_promise_11_errstate_is_captured_at_the_call(path, gate, overflow, waits):
    x = pending(gate, 3e38) if waits else aa.full(N, 3e38)
    with np.errstate(over="raise"):
        strict = overflow(x)
    with np.errstate(over="ignore"):
        lenient = overflow(x)
    gate.set()
    with np.errstate(over="ignore"), pytest.raises(FloatingPointError, match="overflow"):
        strict.numpy().result()
    with np.errstate(over="raise"):
        assert np.isinf(lenient.numpy().result()).all()


async def test_promise_11_errstate_follows_the_task(path):
    x, both = aa.zeros(N), asyncio.Barrier(2)

    async def divide(mode):
        with np.errstate(divide=mode):
            await both.wait()
            y = 1 / x
            await both.wait()
        return await y.tolist()

    strict, lenient = await asyncio.gather(
        divide("raise"), divide("ignore"), return_exceptions=True
    )
    assert isinstance(strict, FloatingPointError)
    assert lenient == [np.inf] * N


def test_promise_11_a_handler_for_errstate_is_called_once(path):
    calls = []
    with np.errstate(divide="call", call=lambda problem, flag: calls.append(problem)):
        y = 1 / aa.zeros(N)
    y.wait_to_read().result()
    assert calls == ["divide by zero"]
