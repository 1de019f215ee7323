import asyncio
import contextvars

import pytest

from aarray_engine import AarrayError, Hold, Var, push, stats
from tests.support.engine import elsewhere, fail, nothing
from tests.support.waiting import occupy


async def enter(hold):
    async with hold:
        return "entered"


async def test_a_write_hold_is_alone(mode):
    v, log = Var(), []
    push(lambda: log.append("before"), reads=[v])
    async with v.write():
        after = push(lambda: log.append("after"), reads=[v])
        await push(nothing)
        log.append("hold")
    await after
    assert log == ["before", "hold", "after"]


def test_a_hold_takes_its_place_on_entry(mode):
    v, log = Var(), []
    hold = v.read()
    push(lambda: log.append("write"), writes=[v])
    with hold:
        assert log == ["write"]


def test_variables_are_taken_together():
    a, b = Var(), Var()
    with Hold([a], [b], lambda: "exposed") as value:
        assert value == "exposed"
        assert elsewhere(lambda: (a.is_ready, b.is_ready)) == (True, False)
    assert (a.version, b.version) == (0, 1)


async def test_reads_inside_a_read_hold_pass_a_queued_write(mode):
    v, cell = Var(), ["old"]
    async with v.read():
        write = elsewhere(lambda: push(lambda: cell.append("new"), writes=[v]))
        assert await push(lambda: cell[-1], reads=[v]) == "old"
        assert await asyncio.create_task(enter(v.read())) == "entered"
        await v.wait_to_read()
        assert not write.done()
    assert await push(lambda: cell[-1], reads=[v]) == "new"


async def test_a_child_task_is_outside_once_the_hold_has_ended():
    v, ended = Var(), asyncio.Event()

    async def child():
        await ended.wait()
        return await enter(v.write())

    async with v.read():
        task = asyncio.create_task(child())
    ended.set()
    assert await task == "entered"


async def test_holds_on_declared_variables_enter_at_once(mode):
    a, b = Var(), Var()

    def function():
        with a.read(), b.write():
            return "entered"

    async def coroutine():
        async with a.read():
            return await enter(b.write())

    tasks = [push(fn, reads=[a], writes=[b]) for fn in (function, coroutine)]
    await push(nothing, writes=[a, b])
    assert await asyncio.gather(*tasks) == ["entered"] * 2


async def test_a_hold_cancelled_in_line_lets_later_work_through(gate):
    v = Var()
    occupy(gate, reads=[v])
    waiting = asyncio.create_task(enter(v.write()))
    await asyncio.sleep(0)
    later = push(lambda: "read", reads=[v])
    assert not v.is_ready
    waiting.cancel()
    assert await later == "read"


async def test_a_hold_cancelled_just_as_it_is_granted_does_not_leak_or_fail():
    v = Var()
    async with v.write():
        waiting = asyncio.create_task(enter(v.write()), context=contextvars.Context())
        await asyncio.sleep(0)
    waiting.cancel()
    assert await enter(v.write()) == "entered"
    assert waiting.cancelled()


def test_an_exception_spoils_only_what_was_held_for_writing(mode):
    a, b = Var(), Var()
    with pytest.raises(ValueError, match="boom"), Hold([a], [b], nothing):
        fail()
    a.wait_to_write().result()
    b.recover()
    with pytest.raises(ValueError, match="in a write hold"), b.read():
        pytest.fail("entered a hold on a failed variable")


def test_an_error_in_exposing_releases_the_hold_unspoilt():
    v = Var()
    with pytest.raises(ValueError, match="boom"), Hold([], [v], fail):
        pass
    assert v.wait_to_write().result() is None
    assert stats()["holds"] == 0


def test_one_hold_serves_one_block_at_a_time():
    v = Var()
    hold = v.write()
    with hold, pytest.raises(AarrayError, match="in use"), hold:
        pass
    with hold:
        assert v.version == 2
