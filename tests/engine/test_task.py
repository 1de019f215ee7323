import asyncio
import inspect
import threading

import anyio
import pytest

from aarray_engine import BlockingWarning, Var, completed, push, stats
from tests.support.engine import fail, in_thread, nothing
from tests.support.waiting import occupy, until_waiters


async def by_await(task):
    return await task


async def by_gather(task):
    first, second = await asyncio.gather(task, task)
    assert first == second
    return first


async def by_timeout(task):
    async with asyncio.timeout(60):
        return await task


async def by_create_task_twice(task):
    return (await asyncio.gather(asyncio.create_task(task), asyncio.create_task(task)))[1]


async def by_task_group(task):
    async with asyncio.TaskGroup() as group:
        child = group.create_task(task)
    return child.result()


async def by_anyio_task_group(task):
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: task)
    return task.result(timeout=0)


WAYS = {
    "await": by_await,
    "gather": by_gather,
    "wait_for": lambda task: asyncio.wait_for(task, 60),
    "timeout": by_timeout,
    "shield": asyncio.shield,
    "as_completed": lambda task: next(iter(asyncio.as_completed([task]))),
    "ensure_future": asyncio.ensure_future,
    "create_task": by_create_task_twice,
    "TaskGroup": by_task_group,
    "anyio": by_anyio_task_group,
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


async def waiters_reach(count):
    while stats()["waiters"] < count:
        await asyncio.sleep(0)


@every_way
async def test_a_value_arrives_pending_or_finished(way, gate):
    task = push(lambda: gate.wait() and (1, 2))
    waiting = asyncio.ensure_future(way(task))
    await waiters_reach(1)
    gate.set()
    assert await waiting == await way(task) == await way(completed((1, 2))) == (1, 2)


@every_way
async def test_a_failure_arrives_with_its_type(way):
    with pytest.raises((ValueError, ExceptionGroup)) as raised:
        await way(push(fail))
    assert raised.type is ValueError or raised.group_contains(ValueError, match="boom")


@every_way
async def test_cancelling_one_wait_leaves_the_work_and_other_waits(way, gate):
    v = Var()
    task = push(lambda: gate.wait() and 7, writes=[v])
    cancelled = asyncio.ensure_future(way(task))
    await waiters_reach(1)
    kept = asyncio.create_task(task)
    await asyncio.sleep(0)
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    assert not (task.done() or v.is_ready)
    gate.set()
    assert await kept == 7


async def test_a_timeout_ends_only_the_wait_and_leaves_no_waiter(gate):
    task = occupy(gate)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 0.001)
    with pytest.raises(TimeoutError):
        in_thread(lambda: task.result(timeout=0.001)).result()
    assert stats()["waiters"] == 0
    assert not task.done()
    assert not hasattr(task, "cancel")


async def test_an_anyio_group_cancels_a_task_that_it_runs(gate):
    task = occupy(gate)
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: task)
        await waiters_reach(1)
        group.cancel_scope.cancel()
    assert stats()["waiters"] == 0
    assert not task.done()


async def test_tools_can_inspect_an_asyncio_task_that_runs_one(gate):
    running = asyncio.create_task(occupy(gate))
    await waiters_reach(1)
    # Older anyio asks this before it delivers a cancellation.
    assert inspect.getcoroutinestate(running.get_coro()) == inspect.CORO_SUSPENDED
    assert "pending" in repr(running)
    assert id(running) in [info.id for info in anyio.get_running_tasks()]
    gate.set()
    await running


async def test_a_cancelled_anyio_scope_still_releases_a_hold():
    v = Var()
    with anyio.CancelScope() as cancel_scope:
        async with v.read():
            cancel_scope.cancel()
            await anyio.sleep_forever()
    assert cancel_scope.cancelled_caught
    assert v.wait_to_write().done()


async def test_an_anyio_scope_does_not_cancel_a_pushed_coroutine():
    go = asyncio.Event()
    with anyio.move_on_after(0):
        task = push(go.wait)
        await task
    go.set()
    assert await task is True


def test_threads_and_loops_wait_for_one_task(gate):
    task = push(lambda: gate.wait() and 7)
    waits = [task.result, lambda: asyncio.run(task), lambda: asyncio.run(by_await(task))]
    futures = [in_thread(wait) for wait in waits]
    until_waiters(3)
    gate.set()
    assert [future.result() for future in futures] == [7] * 3


async def test_awaiting_finished_work_lets_other_tasks_run():
    finished = push(nothing)
    await finished
    for task in (finished, completed(None)):
        turn = threading.Event()
        asyncio.get_running_loop().call_soon(turn.set)
        for _ in range(16):
            await task
        assert turn.is_set()


async def test_blocking_a_loop_warns_only_if_it_has_to_wait(gate):
    task = occupy(gate)
    with pytest.warns(BlockingWarning) as caught, pytest.raises(TimeoutError):
        task.result(timeout=0.001)
    assert caught[0].filename == __file__
    gate.set()
    await task
    assert task.result() is None
