"""Loops that close in the middle of an operation."""

import asyncio
import sys
import weakref

import pytest

from aarray_engine import AarrayError, Var, push
from tests.support.arrays import collect_garbage
from tests.support.engine import forever, nothing
from tests.support.waiting import PATIENCE, occupy


@pytest.fixture(params=["asyncio"] + ["uvloop"] * (sys.platform != "win32"))
def new_loop(request):
    return __import__(request.param).new_event_loop


@pytest.fixture(params=["shut down", "closed abruptly"])
def run(request, new_loop):
    """Runs a coroutine on a new loop, and closes the loop with or without cancelling its tasks."""

    def run(main):
        if request.param == "shut down":
            with asyncio.Runner(loop_factory=new_loop) as runner:
                return runner.run(main)
        loop = new_loop()
        loop.set_exception_handler(lambda loop, context: None)  # Of tasks destroyed while pending.
        result = loop.run_until_complete(main)
        abandoned.extend(asyncio.all_tasks(loop))  # So that no finaliser does the engine's job.
        loop.close()
        return result

    abandoned = []
    yield run
    for task in abandoned:
        task.get_coro().close()


async def start(coroutine):
    task = asyncio.create_task(coroutine)
    for _ in range(3):
        await asyncio.sleep(0)
    assert not task.done()


def test_a_variable_serves_one_loop_after_another(run):
    v, log = Var(), []

    async def main():
        await push(lambda: log.append(v.version), writes=[v])

    run(main())
    run(main())
    assert log == [1, 2]


def test_a_function_outlives_the_loop_that_awaited_it(run, gate):
    async def main():
        task = push(lambda: gate.wait() and 7)
        await start(task)
        return task

    task = run(main())
    gate.set()
    assert task.result() == 7


def test_a_running_coroutine_fails_and_frees_its_variables(run):
    a, b = Var(), Var()

    async def main():
        started = asyncio.Event()

        async def stuck():
            started.set()
            await forever()

        push(stuck, [a], [b])
        await started.wait()

    run(main())
    push(nothing, writes=[a]).result(PATIENCE)
    b.recover()
    with pytest.raises(AarrayError, match="event loop close"):
        b.wait_to_read().result(PATIENCE)


def test_a_queued_coroutine_fails_in_its_turn_and_can_be_recovered(run, gate):
    v = Var()
    occupy(gate, writes=[v])
    earlier = push(lambda: "read", reads=[v])

    async def main():
        task = push(forever, writes=[v])
        await asyncio.sleep(0)
        return task

    task = run(main())
    gate.set()
    assert earlier.result() == "read"
    with pytest.raises(AarrayError, match="event loop close"):
        task.result(PATIENCE)
    v.recover()
    assert v.wait_to_read().result() is None


def test_holds_end_with_their_loop(run, gate):
    read, written, queued = Var(), Var(), Var()
    occupy(gate, reads=[queued])

    async def keep(hold):
        async with hold:
            await forever()

    async def main():
        for hold in (read.read(), written.write(), queued.write()):
            await start(keep(hold))

    run(main())
    assert read.wait_to_write().result(PATIENCE) is None
    assert queued.wait_to_read().result(PATIENCE) is None
    with pytest.raises(AarrayError, match="a write hold"):
        written.wait_to_read().result(PATIENCE)


async def test_a_pushed_coroutine_survives_the_collector():
    v, futures = Var(), weakref.WeakSet()

    async def unreferenced():
        future = asyncio.get_running_loop().create_future()
        futures.add(future)
        await future

    push(unreferenced, writes=[v])
    while not futures:
        await asyncio.sleep(0)
    collect_garbage()
    futures.pop().set_result(None)
    assert await v.wait_to_read() is None
