import asyncio
import contextvars
import functools
import threading
import weakref

import pytest

from aarray_engine import AarrayError, Var, push, wait_all
from tests.support.engine import fail, nothing
from tests.support.waiting import PATIENCE, occupy


def test_a_function_runs_on_a_worker():
    assert push(threading.current_thread).result().name.startswith("aarray-worker")


async def test_a_coroutine_runs_as_a_task_on_the_pushing_loop(mode):
    async def where():
        return asyncio.get_running_loop(), asyncio.current_task()

    loop, task = await push(where)
    assert loop is asyncio.get_running_loop()
    assert task is not asyncio.current_task()


async def test_partials_and_objects_can_be_coroutine_functions():
    async def double(x):
        return 2 * x

    class Three:
        async def __call__(self):
            return 3

    task = push(functools.partial(double, 4))
    assert "double" in repr(task)
    assert [await task, await push(Three())] == [8, 3]


def test_readers_share():
    v, both = Var(), threading.Barrier(2, timeout=PATIENCE)
    tasks = [push(both.wait, reads=[v]) for _ in range(2)]
    assert sorted(task.result() for task in tasks) == [0, 1]


def test_a_writer_waits_for_readers_and_later_readers_for_it(gate):
    v, log = Var(), []
    occupy(gate, reads=[v])
    push(lambda: log.append("write"), writes=[v])
    last = push(lambda: log.append("read"), reads=[v])
    push(lambda: log.append("unrelated")).result()  # Anything granted early would run first.
    gate.set()
    last.result()
    assert log == ["unrelated", "write", "read"]


async def test_a_coroutine_keeps_its_turn_across_awaits(mode):
    v, log, started, go = Var(), [], asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await go.wait()
        log.append("coroutine")

    push(lambda: log.append("before"), writes=[v])
    push(slow, writes=[v])
    last = push(lambda: log.append("after"), reads=[v])
    await started.wait()
    await push(nothing)
    go.set()
    await last
    assert log == ["before", "coroutine", "after"]


async def test_a_failed_input_skips_a_coroutine(mode):
    a, b, ran = Var(), Var(), []

    async def later():
        ran.append(True)

    push(fail, writes=[a])
    for task in (push(later, reads=[a], writes=[b]), b.wait_to_read()):
        with pytest.raises(ValueError, match="boom"):
            await task
    assert not ran


async def test_a_coroutines_error_marks_its_outputs():
    async def broken():
        fail()

    v = Var()
    push(broken, writes=[v])
    with pytest.raises(ValueError, match="in broken, submitted at"):
        await v.wait_to_read()


async def test_context_is_captured_at_the_call_and_does_not_leak_back(mode):
    colour = contextvars.ContextVar("colour")

    def swap():
        return colour.set("green").old_value

    async def swap_on_loop():
        return swap()

    colour.set("red")
    tasks = [push(swap), push(swap_on_loop)]
    colour.set("blue")
    assert await asyncio.gather(*tasks) == ["red", "red"]
    assert colour.get() == "blue"


def test_a_push_is_never_dropped(gate):
    v, log = Var(), []
    occupy(gate, writes=[v])
    push(lambda: log.append("ran"), reads=[v])
    gate.set()
    wait_all().result()
    assert log == ["ran"]


def test_a_finished_task_does_not_keep_its_function():
    def fn():
        pass

    task, ref = push(fn), weakref.ref(fn)
    del fn
    task.result()
    assert ref() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fn": 3}, "fn must be a function"),
        ({"reads": Var()}, "reads must be a list of Var"),
        ({"reads": [3]}, "reads must hold Var"),
        ({"priority": 1.5}, "integer"),
    ],
)
def test_a_mistake_raises_at_the_call_and_changes_nothing(arguments, message):
    v = Var()
    with pytest.raises(TypeError, match=message):
        push(**{"fn": nothing, "writes": [v], **arguments})
    assert v.version == 0


def test_a_coroutine_needs_a_loop_and_cannot_hide_in_a_lambda():
    async def fn():
        pass

    with pytest.raises(AarrayError, match="needs a running loop"):
        push(fn)
    with pytest.raises(TypeError, match="returned a coroutine"):
        push(lambda: fn()).result()
