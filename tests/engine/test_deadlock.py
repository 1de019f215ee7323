import asyncio
import contextlib
import contextvars
import threading

import pytest

from aarray_engine import DeadlockError, Var, configure, push, scope, stats, wait_all
from tests.support.engine import elsewhere, in_thread, nothing
from tests.support.waiting import PATIENCE, until, until_waiters


async def test_blocking_a_loop_on_its_own_coroutine(mode):
    v = Var()
    direct = push(answer, writes=[v])
    indirect = push(nothing, reads=[v])
    for task in (direct, indirect):
        with pytest.raises(DeadlockError, match=r"answer.*needs the event loop"):
            task.result()
    assert await asyncio.gather(direct, indirect) == [42, None]


async def answer():
    return 42


@pytest.mark.parametrize("plain", [False, True])
async def test_blocking_a_loop_on_another_tasks_hold(plain):
    v, go = Var(), asyncio.Event()

    async def holder():
        async with contextlib.AsyncExitStack() as stack:
            if plain:
                stack.enter_context(v.write())
            else:
                await stack.enter_async_context(v.write())
            await go.wait()

    task = asyncio.create_task(holder())
    while not stats()["holds"]:
        await asyncio.sleep(0)
    try:
        with pytest.raises(DeadlockError, match="needs the event loop"):
            v.wait_to_read().result(PATIENCE)
    finally:
        go.set()
        await task


async def test_a_write_inside_a_read_hold_raises_at_the_call(mode):
    v = Var()

    async def child():
        push(nothing, writes=[v])

    async with v.read():
        with pytest.raises(DeadlockError, match="holds for reading"), v.write():
            pass
        with pytest.raises(DeadlockError, match="A task started inside a hold"):
            await asyncio.create_task(child())
    assert v.version == 0


@pytest.mark.parametrize("wait_for", [asyncio.ensure_future, asyncio.gather, lambda task: task])
async def test_waiting_inside_a_hold_for_work_behind_it(mode, wait_for):
    v = Var()
    async with v.write():
        behind = push(lambda: 42, reads=[v], name="behind")
        for task in (behind, v.wait_to_read(), v.wait_to_write(), wait_all()):
            with pytest.raises(DeadlockError, match="inside that hold"):
                await wait_for(task)
    assert await behind == 42


def test_a_scope_inside_a_hold_cannot_wait_for_work_behind_it():
    v = Var()
    with v.write(), pytest.raises(DeadlockError, match="the end of a scope"), scope():
        push(nothing, reads=[v])


@pytest.mark.parametrize("wait", [Var.wait_to_read, lambda v: wait_all()])
def test_a_kernel_waiting_for_work_behind_it(mode, wait):
    v = Var()
    with pytest.raises(DeadlockError, match="inside that operation"):
        push(lambda: wait(v).result(PATIENCE), writes=[v]).result()


def test_a_kernel_and_the_kernel_that_it_pushed_waiting_for_each_other(mode):
    v = Var()

    def outer():
        push(lambda: v.wait_to_read().result(PATIENCE)).result()

    with pytest.raises(DeadlockError):
        push(outer, writes=[v]).result()


def test_of_two_holds_in_opposite_orders_one_raises_and_one_goes_on():
    a, b, both = Var(), Var(), threading.Barrier(2, timeout=PATIENCE)

    def nest(outer, inner):
        with outer.write():
            both.wait()
            try:
                with inner.write():
                    return "entered"
            except DeadlockError:
                return "refused"

    futures = [in_thread(lambda: nest(a, b)), in_thread(lambda: nest(b, a))]
    assert sorted(future.result(PATIENCE) for future in futures) == ["entered", "refused"]


@pytest.mark.filterwarnings("ignore::aarray_engine.BlockingWarning")
async def test_a_kernel_waiting_for_a_loop_that_is_blocked_on_it():
    on_loop = push(answer)

    def kernel():
        until_waiters(1)
        on_loop.result()

    with pytest.raises(DeadlockError):
        push(kernel).result(PATIENCE)
    assert await on_loop == 42


def test_a_read_that_must_come_both_before_and_after_a_write():
    held, other, out = Var(), Var(), Var()
    with held.read():
        elsewhere(lambda: push(nothing, writes=[held, other]))
        with pytest.raises(DeadlockError, match="Hold both variables together"):
            push(nothing, reads=[held, other], writes=[out])
    assert (out.version, out.wait_to_write().done()) == (0, True)


async def test_a_cancelled_wait_is_no_longer_part_of_a_cycle():
    a, b, gave_up, go = Var(), Var(), asyncio.Event(), asyncio.Event()

    async def other():
        async with b.write():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(a.wait_to_read(), 0.001)
            gave_up.set()
            await go.wait()

    async with a.write():
        task = asyncio.create_task(other(), context=contextvars.Context())
        await gave_up.wait()
        go.set()
        assert await b.wait_to_read() is None
    await task


@pytest.mark.parametrize("wait", [lambda task: task.result(), asyncio.run], ids=["block", "await"])
def test_kernels_that_wait_with_no_cycle_never_use_up_the_workers(mode, wait):
    configure(workers=1)

    def depth(n):
        return 0 if n == 0 else 1 + wait(push(lambda: depth(n - 1)))

    assert push(lambda: depth(8)).result(PATIENCE) == 8
    until(lambda: stats()["threads"] <= 2)  # The stand-ins leave.


def test_waiting_kernels_leave_room_for_the_work_that_they_wait_for(mode):
    configure(workers=1)
    start, v = Var(), Var()
    with start.write():
        waiting = [push(lambda: v.wait_to_read().result(PATIENCE), [start]) for _ in range(4)]
        push(nothing, [start], [v])
    assert [task.result() for task in waiting] == [None] * 4
