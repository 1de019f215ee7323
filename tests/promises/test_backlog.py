"""Promises 8 and 9: cancellation, dropped work, and the bounds on the backlog."""

import asyncio
import threading
import tracemalloc
import weakref

import anyio
import numpy as np
import pytest

import aarray as aa
from aarray import engine
from tests.support.arrays import (
    N,
    collect_garbage,
    counted,
    flush,
    needs_prompt_frees,
    opened_by_a_waiter,
    pending,
)
from tests.support.waiting import PATIENCE, await_waiters, occupy, until

MB = 1 << 20


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("wait", [lambda x: x, lambda x: x.numpy(), lambda x: x.wait_to_write()])
async def test_promise_8_cancelling_a_wait_leaves_other_waiters_their_value(gate, wait):
    x = pending(gate)
    shared = wait(x)
    first, second = asyncio.ensure_future(shared), asyncio.ensure_future(shared)
    await await_waiters(2)
    await cancel(first)
    gate.set()
    assert await second is await shared
    assert await x.tolist() == [1] * N


async def test_promise_8_a_timeout_ends_only_the_wait(gate):
    snapshot = pending(gate).tolist()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(snapshot, 0)
    with anyio.move_on_after(0) as scope:
        await snapshot
    assert scope.cancelled_caught
    gate.set()
    assert await snapshot == [1] * N


async def test_promise_8_a_hold_that_is_cancelled_in_line_leaks_no_lock(gate):
    x = aa.ones(N)
    occupy(gate, reads=[x])

    async def holder():
        async with x.write() as values:
            values[...] = 0

    task = asyncio.create_task(holder())
    await await_waiters(1)
    behind = x + 1
    await cancel(task)
    assert await behind.tolist() == [2] * N  # With the gate still shut.


async def test_promise_8_a_hold_that_is_cancelled_inside_leaks_no_lock():
    x = aa.ones(N)
    with anyio.CancelScope() as scope:
        async with x.read():
            scope.cancel()
            await anyio.sleep_forever()
    x += 1
    assert await x.tolist() == [2] * N


async def test_promise_8_a_running_kernel_keeps_its_lock(gate):
    x, started = aa.ones(N), threading.Event()

    def slow(values):
        started.set()
        gate.wait(PATIENCE)
        seen.extend(values)
        return values

    async def request():
        await aa.apply(slow, x)

    seen, task = [], asyncio.create_task(request())
    assert await asyncio.to_thread(started.wait, PATIENCE)
    await cancel(task)
    del task
    x += 1
    await flush()
    assert not x.is_ready
    gate.set()
    await x
    assert seen == [1] * N


async def test_promise_8_a_cancelled_request_stops_costing_cpu(path, gate):
    x, calls = pending(gate), []

    async def request():
        y = aa.apply(lambda values: calls.append(1) or values, x * 2, shape=N, dtype="float32")
        return await aa.sum(y + 1).numpy()

    with counted() as change:
        task = asyncio.create_task(request())
        await await_waiters(1)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        del task
        await asyncio.sleep(0)  # The loop lets go of the task's exception, and so of its frames.
    assert change["dropped"] == 5
    gate.set()
    await aa.wait_all()
    assert calls == []


@pytest.mark.parametrize(
    "reach", [lambda y: y[::-1], lambda y: y + 0, lambda y: aa.apply(np.copy, y), aa.Array.tolist]
)
async def test_promise_8_work_is_kept_while_anything_can_reach_its_result(path, gate, reach):
    y = pending(gate) * 2
    y[1:] += 1
    y[0] = 3
    kept = reach(y)
    del y
    gate.set()
    assert await (kept.tolist() if isinstance(kept, aa.Array) else kept) == [3] * N


def test_promise_8_dropping_a_draw_does_not_change_later_ones(gate):
    kept, dropped = aa.random.Generator(1), aa.random.Generator(1)
    kept.normal(size=N).wait_to_read().result()
    loc = pending(gate)
    with counted() as change:
        dropped.normal(loc)
    assert change["dropped"] == 1
    np.testing.assert_array_equal(dropped.normal(size=N), kept.normal(size=N))


async def test_promise_8_push_and_writes_to_reachable_memory_are_never_dropped(path, gate):
    slow, w, seen = pending(gate), aa.zeros(N), []
    wrapped, out = np.zeros(N, np.float32), np.zeros(N, np.float32)
    temporary = slow * 5
    engine.push(lambda: seen.append("pushed"), reads=[temporary.var])
    w[1:] += slow[1:] * 2
    aa.assign([w[:1]], [slow[:1] * 2])
    aa.multiply(slow + 2, 1, out=aa.asarray(wrapped, copy=False))
    (slow * 4).numpy(out=out)
    del slow, temporary
    gate.set()
    await aa.wait_all()
    assert seen == ["pushed"]
    assert (await w.tolist(), wrapped.tolist(), out.tolist()) == ([2] * N, [3] * N, [4] * N)


def test_promise_8_writes_to_an_array_that_a_finaliser_saved_are_not_dropped(tiny_tiles):
    saved = []

    class Owner:
        def __del__(self):
            saved.append(self.x)

    owner = Owner()
    owner.x, owner.cycle = aa.zeros(N), owner
    owner.x.wait_to_read().result()
    del owner
    collect_garbage()
    (x,) = saved
    x += 1
    assert x.tolist().result() == [1] * N


@pytest.fixture
def traced():
    aa.configure(pool_bytes=0)
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def test_promise_9_a_buffer_is_allocated_when_its_operation_starts(gate, traced):
    x = aa.broadcast_to(pending(gate, shape=()), (MB,))
    results = [x + 1, x.copy(), aa.add_n([x, x])]
    flush().result()
    assert traced() < MB
    gate.set()
    for result in results:
        result.wait_to_read().result()
    assert traced() >= 3 * 4 * MB


@needs_prompt_frees
def test_promise_9_a_buffer_is_released_after_its_last_use(gate, traced):
    x = pending(gate, shape=MB)
    for _ in range(20):
        x = aa.add_n([x, 1])
    total = aa.max(x)
    del x
    gate.set()
    assert float(total) == 21
    assert tracemalloc.get_traced_memory()[1] < 4 * 4 * MB
    until(lambda: traced() < MB)


def test_promise_9_a_finished_task_keeps_no_input_alive():
    h = np.ones(N)
    alive, task = weakref.ref(h), aa.zeros(N).copy_from(h)
    del h
    task.result()
    until(lambda: alive() is None)
    assert task.done()


@pytest.mark.parametrize("limit", [{"soft_pending": 3}, {"soft_pending_bytes": 4 * N}])
async def test_promise_9_ready_waits_until_the_backlog_is_under_its_soft_limits(gate, limit):
    aa.configure(**limit)
    await aa.ready()
    slow, x = pending(gate), aa.ones(N)
    results = [slow + x for _ in range(4)]
    room = aa.ready()
    await flush()
    assert not room.done()
    gate.set()
    await room
    assert any(result.is_ready for result in results)


@pytest.fixture(params=["max_pending", "max_pending_bytes"])
def full(request, gate):
    """Fills the backlog until the gate opens, and gives an array that is free to use."""
    aa.configure(**{request.param: 1})
    free, busy = aa.ones(N), aa.ones(N)
    occupy(gate, reads=[busy])
    return free


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.__iadd__(1),
        lambda x: aa.add_n([x, x], out=x),
        lambda x: aa.assign([x], [2]),
        lambda x: aa.apply(np.sum, x),
        lambda x: x.copy_from(np.zeros(N)),
    ],
)
def test_promise_9_past_a_hard_limit_a_call_on_a_loop_raises_and_submits_nothing(full, call):
    async def on_loop():
        call(full)

    with counted() as change, pytest.raises(aa.OverloadedError, match=r'\(overload="wait"\)'):
        asyncio.run(on_loop())
    assert (full.version, change["queued"], change["inline"]) == (0, 0, 0)
    assert np.asarray(full).tolist() == [1] * N


def test_promise_9_past_a_hard_limit_a_plain_thread_waits(full, gate):
    thread = threading.Thread(target=full.__iadd__, args=(1,))
    thread.start()
    until(lambda: aa.stats()["waiters"])
    assert full.version == 0
    gate.set()
    thread.join()
    assert full.tolist().result() == [2] * N


async def test_promise_9_a_notebook_can_choose_to_wait(full, gate):
    aa.configure(overload="wait")
    with opened_by_a_waiter(gate), pytest.warns(aa.BlockingWarning):
        y = full + 1
    assert await y.tolist() == [2] * N


async def test_promise_9_waits_recover_and_calls_inside_holds_are_exempt(full):
    await full.recover()
    await full.wait_to_write()
    assert await full.tolist() == [1] * N
    async with full.read():
        assert await (full + 1).tolist() == [2] * N


async def test_promise_9_calls_inside_kernels_are_exempt():
    aa.configure(max_pending=1)
    y = aa.apply(lambda: np.asarray(aa.ones(N) + 1))
    assert await y.tolist() == [2] * N
