"""Promise 6: holds, and the cycles that waits can close."""

import asyncio
import threading

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from tests.support.arrays import N, flush, pending
from tests.support.waiting import PATIENCE, await_waiters

WRITES = {
    "in place": lambda x: x.__iadd__(1),
    "through a view": lambda x: x.__setitem__(slice(2), 5),
    "out": lambda x: aa.add_n([1, 2 * x], out=x),
    "assign": lambda x: aa.assign([x], [5]),
    "copy_from": lambda x: x.copy_from(np.zeros(N)),
    "recover": lambda x: x.recover(),
    "hold": lambda x: x.write().__enter__(),
}


async def test_promise_6_blocking_a_loop_on_its_own_coroutine_operation_raises(path):
    x, go = aa.ones(N), asyncio.Event()
    engine.push(go.wait, writes=[x.var])
    total = aa.sum(x * 2)
    with pytest.raises(aa.DeadlockError, match="event loop"):
        float(total)
    go.set()
    assert await total.item() == 2 * N


async def test_promise_6_blocking_a_loop_on_a_hold_of_another_of_its_tasks_raises():
    x, entered, leave = aa.ones(N), asyncio.Event(), asyncio.Event()

    async def holder():
        async with x.write():
            entered.set()
            await leave.wait()

    task = asyncio.create_task(holder())
    await entered.wait()
    with pytest.raises(aa.DeadlockError):
        np.asarray(x)
    leave.set()
    await task


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_promise_6_a_write_inside_your_own_read_hold_raises_at_the_call(path, write):
    x = aa.ones(N)
    with x.read(), pytest.raises(aa.DeadlockError):
        write(x)
    assert (x.version, x.tolist().result()) == (0, [1] * N)


async def test_promise_6_waiting_inside_a_write_hold_for_work_behind_it_raises(path):
    x = aa.ones(N)
    async with x.write() as values:
        y = x * 2 + 1
        with pytest.raises(aa.DeadlockError):
            await y
        values[...] = 2
    assert await y.tolist() == [5] * N


async def test_promise_6_a_kernel_that_waits_on_work_behind_it_raises(path, gate):
    behind = []

    def kernel():
        gate.wait(PATIENCE)
        return np.asarray(behind[0])

    x = aa.apply(kernel, shape=N, dtype="float32")
    behind.append(x + 1)
    gate.set()
    with pytest.raises(aa.DeadlockError):
        await x


async def test_promise_6_two_holds_that_wait_for_each_other_raise():
    a, b, both = aa.ones(N), aa.ones(N), asyncio.Barrier(2)

    async def cross(own, other):
        async with own.write():
            await both.wait()
            try:
                await other
            except aa.DeadlockError:
                return "refused"
        return "waited"

    assert sorted(await asyncio.gather(cross(a, b), cross(b, a))) == ["refused", "waited"]


def test_promise_6_kernels_that_wait_with_no_cycle_never_use_up_the_workers(tiny_tiles):
    aa.configure(workers=1)

    def nested(depth):
        inner = aa.apply(lambda: nested(depth - 1)) if depth else aa.zeros(N)
        return np.asarray(inner + 1)

    results = [aa.apply(lambda: nested(3)) for _ in range(3)]
    assert [x.tolist().result(PATIENCE) for x in results] == [[4] * N] * 3


async def test_promise_6_a_hold_takes_its_place_on_entry(path):
    x = aa.zeros(N)
    hold = x.read()
    x += 1
    async with hold as values:
        assert values.tolist() == [1] * N
        assert not values.flags.writeable


async def test_promise_6_arrays_held_together_take_their_places_together(gate):
    slow, quick = pending(gate), aa.zeros(N)

    async def holder():
        async with aa.hold(read=[slow], write=[quick]) as (source, target):
            target[...] = source

    task = asyncio.create_task(holder())
    await await_waiters(1)
    after = quick + 1
    gate.set()
    await task
    assert await after.tolist() == [2] * N


async def test_promise_6_reads_inside_a_read_hold_see_the_held_version(path):
    x, entered = aa.ones(N), asyncio.Event()

    async def writer():
        await entered.wait()
        x[...] = 9
        return x.version

    task = asyncio.create_task(writer())
    async with x.read() as values:
        entered.set()
        assert await task == 1
        assert x.version == 0
        assert await (x[::-1] * 2 + x).tolist() == [3] * N
        assert await aa.apply(np.sum, x).item() == N
        assert np.asarray(await x).tolist() == values.tolist() == [1] * N
        unawaited = x + 1
    assert await unawaited.tolist() == [2] * N
    assert await x.tolist() == [9] * N


async def test_promise_6_a_view_kept_after_its_hold_is_memory_safe_but_unordered(tiny_tiles):
    x = aa.ones(N)
    async with x.read() as kept:
        pass
    await x.__iadd__(1)
    del x
    others = await asyncio.gather(*(aa.full(N, 7.0) for _ in range(8)))
    assert kept.tolist() == [2] * N
    assert not any(aa.shares_memory(other, kept) for other in others)


async def test_promise_6_a_task_started_inside_a_hold_is_inside_it_until_it_ends(path):
    x, ended = aa.ones(N), asyncio.Event()

    async def write(after=None):
        if after:
            await after.wait()
        await x.__iadd__(1)

    async with x.read():
        late = asyncio.create_task(write(ended))
        with pytest.raises(aa.DeadlockError, match="task started inside a hold"):
            await asyncio.create_task(write())
    ended.set()
    await late
    assert await x.tolist() == [2] * N


def test_promise_6_a_wait_on_the_hold_of_another_thread_is_no_cycle(gate):
    x, entered = aa.ones(N), threading.Event()

    def holder():
        with x.write() as values:
            entered.set()
            gate.wait(PATIENCE)
            values[...] = 2

    thread = threading.Thread(target=holder)
    thread.start()
    assert entered.wait(PATIENCE)
    snapshot = x.tolist()
    flush().result()
    assert not snapshot.done()
    gate.set()
    assert snapshot.result() == [2] * N
    thread.join()
