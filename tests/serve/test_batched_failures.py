"""`batched` when items fail, callers leave or queues fill."""

import asyncio
import inspect
from functools import partial

import numpy as np
import pytest

import aarray as aa
from aarray.serve import batched
from tests.support.arrays import KernelError, counted, pending
from tests.support.batching import Model, awaiting, outcomes, plain, turns


@pytest.mark.parametrize("bad", [{0}, {7}, {2, 3}, {1, 4, 6}, set(range(8))], ids=str)
async def test_only_the_callers_at_fault_get_the_error(bad):
    model = Model(go=True)
    items = [-1 - at if at in bad else at for at in range(8)]
    found = await asyncio.gather(*map(model.predict, items), return_exceptions=True)
    for item, outcome in zip(items, found, strict=True):
        assert outcome.args == (item,) if item < 0 else await outcome.item() == 2 * item
    assert len(model.seen) <= min(2 * len(items) - 1, 1 + 6 * len(bad))


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_kernel_that_fails_after_its_input_was_changed(is_async, mode):
    def encode(x):
        x += 1
        return aa.one_hot(x, 3), aa.one_hot(x, 4)

    async def encode_async(x):
        return encode(x)

    fn = batched(encode_async if is_async else encode)
    async with aa.testing.isolated():
        good, bad = await asyncio.gather(fn(1), fn(9), return_exceptions=True)
    assert await good[0].tolist() == [0, 0, 1] and isinstance(bad, IndexError)


async def test_a_function_that_raises_cancellation_fails_only_that_item():
    @batched
    async def fragile(x):
        if 0 in await x.tolist():
            raise asyncio.CancelledError
        return x

    assert await outcomes(map(fragile, [1, 0, 2])) == [1, aa.AarrayError, 2]


async def test_a_batch_that_is_cancelled_does_not_wedge_the_queue():
    model = Model()
    tasks = [await model.busy(), *await model.queue(1)]
    (batch,) = [task for task in asyncio.all_tasks() if task.get_name() == "batched(_predict)"]
    batch.cancel()
    model.go.set()
    assert await outcomes(tasks) == [aa.AarrayError, 2]


@pytest.mark.parametrize("victim", range(4))
async def test_a_caller_cancelled_at_any_turn_affects_no_other(victim):
    items, expected = [1, -1, 2, 3], [2, KernelError, 4, 6]
    for delay in range(200):
        model = Model(go=True, max_size=3)
        tasks = [asyncio.create_task(model.predict(item)) for item in items]
        await turns(delay)
        if not tasks[victim].cancel():
            break
        wanted = [*expected[:victim], asyncio.CancelledError, *expected[victim + 1 :]]
        assert await outcomes(tasks) == wanted
        assert aa.stats()["batch_queue"] == 0
    assert delay > 2 and await outcomes(tasks) == expected


async def test_a_full_queue_refuses_and_a_cancelled_caller_frees_its_place():
    model = Model(max_queue=2)
    running, (leaver, stayer) = await model.busy(), await model.queue(1, 2)
    with counted() as change, pytest.raises(aa.OverloadedError, match="max_queue=2"):
        await model.predict(3)
    assert change["batch_refused"] == 1
    leaver.cancel()
    await turns()
    late = await model.queue(4)
    model.go.set()
    assert await outcomes([running, stayer, *late]) == [0, 4, 8]
    assert model.seen == [[0], [2, 4]]


async def test_a_full_backlog_refuses_the_batch_without_retries(gate):
    slow = pending(gate)
    aa.configure(max_pending=1)
    with counted() as change:
        assert await outcomes(map(batched(plain), [1, 2, 3])) == [aa.OverloadedError] * 3
    assert change["batches"] == 1 and not slow.is_ready


async def test_a_recorded_item_is_refused():
    x = aa.ones(2)
    x.attach_grad()
    with aa.autograd.record(), pytest.raises(TypeError, match="would lose its gradient"):
        batched(plain)(x)


async def test_a_function_that_awaits_itself():
    @batched
    async def circular(x):
        return await circular(x[0])

    with pytest.raises(aa.DeadlockError, match="its own batch"):
        await circular(1)


async def test_functions_that_await_each_other():
    @batched
    async def first(x):
        return (await second(x[0]))[None]

    @batched
    async def second(x):
        return (await first(x[0]))[None] if await x.item() else x

    assert await (await first(0)).item() == 0
    with pytest.raises(aa.DeadlockError, match="one that this waits for"):
        await first(1)


@pytest.mark.parametrize(
    ("fn", "error", "text"),
    [
        (lambda x: None, TypeError, "or a tuple or dict of arrays, not NoneType"),
        (lambda x: {"y": {1}}, TypeError, "not set"),
        (lambda x: x.sum(), ValueError, r"each of the batch's 1 items, but it has shape \(\)"),
        (lambda x: (x, aa.zeros(3)), ValueError, r"shape \(3,\)"),
        (lambda x: awaiting(x), TypeError, "returned a coroutine"),
    ],
)
async def test_bad_results(fn, error, text):
    with pytest.raises(error, match=text):
        await batched(fn)(1)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: batched(32), TypeError),
        (lambda: batched(max_size=0), ValueError),
        (lambda: batched(max_size=1.5), TypeError),
        (lambda: batched(max_queue=0), ValueError),
        (lambda: batched(max_wait=-1), ValueError),
        (lambda: batched(max_wait=float("nan")), ValueError),
        (lambda: batched(max_wait="1"), TypeError),
        (lambda: batched(plain)(), TypeError),
        (lambda: batched(plain)("text"), TypeError),
        (lambda: batched(plain)([[1], [1, 2]]), ValueError),
        (lambda: batched(plain)(1).send(None), aa.AarrayError),
    ],
)
def test_bad_calls(call, error):
    with pytest.raises(error, match="batched"):
        call()


async def one_hot(x):
    return aa.one_hot(x, 3)


@pytest.mark.parametrize(
    "fn", [lambda x: 1 // (9 not in np.asarray(x)) * x, partial(aa.one_hot, depth=3), one_hot]
)
async def test_a_failure_is_noted_with_a_line_of_the_users(fn):
    model = batched(fn)
    good = model(1)
    bad, line = model(9), inspect.currentframe().f_lineno
    _, error = await asyncio.gather(good, bad, return_exceptions=True)
    line = one_hot.__code__.co_firstlineno + 1 if fn is one_hot else line
    assert f"submitted at {__file__}:{line}" in error.__notes__[-1]
