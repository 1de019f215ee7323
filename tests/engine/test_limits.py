import asyncio

import pytest

from aarray_engine import (
    BlockingWarning,
    DeadlockError,
    OverloadedError,
    Var,
    configure,
    push,
    ready,
    run_now,
    stats,
    submit,
    wait_all,
)
from tests.support.engine import Call, in_thread, nothing
from tests.support.waiting import PATIENCE, occupy, until_waiters


@pytest.fixture
def full(gate):
    """A variable with enough work in its line to fill the backlog, until the gate opens."""
    configure(max_pending=2)
    v = Var()
    occupy(gate, writes=[v])
    push(nothing, reads=[v])
    return v


async def test_a_loops_call_past_the_limit_submits_nothing(full, gate):
    v, before = Var(), stats()
    for fn in (nothing, asyncio.Event().wait):
        with pytest.raises(OverloadedError, match=r'configure\(overload="wait"\)'):
            push(fn, writes=[v])
    assert not run_now("tiny", nothing, (), (), [v])
    assert (v.version, stats()["pending"], stats()["refused"] - before["refused"]) == (0, 2, 2)
    gate.set()
    await ready()
    assert await push(lambda: 7) == 7


@pytest.mark.parametrize("relief", ["work ends", "limit rises"])
def test_a_threads_call_past_the_limit_waits(full, gate, relief):
    v = Var()
    call = in_thread(lambda: push(lambda: 7, writes=[v]))
    until_waiters(1)
    assert v.version == 0
    if relief == "work ends":
        gate.set()
    else:
        configure(max_pending=3)
    assert call.result(PATIENCE).result() == 7


async def test_overload_wait_blocks_a_loop_with_a_warning(full, gate):
    configure(overload="wait")
    opener = in_thread(lambda: (until_waiters(1), gate.set()))
    with pytest.warns(BlockingWarning, match="room in the backlog"):
        task = push(lambda: 7)
    assert await task == 7
    opener.result()


async def test_waiting_for_room_that_only_this_loop_can_make_is_a_cycle():
    configure(max_pending=1, overload="wait")
    go = asyncio.Event()
    task = push(go.wait)
    with pytest.raises(DeadlockError, match="cannot shrink"):
        push(nothing)
    go.set()
    await task


async def test_waits_holds_recover_and_exempt_jobs_are_admitted(full, gate):
    waits = [full.wait_to_read(), full.wait_to_write(), wait_all()]
    full.recover()
    assert await submit("snapshot", Call(lambda: 1), exempt=True) == 1
    async with Var().write():
        assert ready().done()
        assert await push(lambda: 2) == 2
    gate.set()
    await asyncio.gather(*waits)


def test_calls_inside_a_kernel_are_admitted(mode):
    configure(max_pending=1)
    assert push(lambda: push(lambda: 7).result()).result(PATIENCE) == 7


async def test_memory_counts_once_per_variable_until_its_last_use(gate):
    configure(max_pending_bytes=1000)
    a, b = Var(), Var()
    a.nbytes = b.nbytes = 600
    occupy(gate, writes=[a])
    push(nothing, reads=[a])
    assert stats()["pending_bytes"] == 600
    push(nothing, reads=[a], writes=[b])
    with pytest.raises(OverloadedError, match="1200 bytes"):
        push(nothing)
    gate.set()
    await wait_all()
    assert stats()["pending_bytes"] == 0


@pytest.mark.parametrize(
    "limit", [{"soft_pending": 2}, {"max_pending": 4}, {"soft_pending_bytes": 20}], ids=str
)
def test_ready_waits_for_the_soft_limits(gate, limit):
    configure(**limit)
    a, b = Var(), Var()
    a.nbytes = b.nbytes = 10
    occupy(gate, writes=[a])
    assert ready().done()
    push(nothing, [a], [b])
    room = ready()
    assert not room.done()
    gate.set()
    room.result(PATIENCE)


async def test_a_paced_producer_is_never_refused(mode):
    configure(max_pending=4)
    v, log = Var(), []
    for _ in range(200):
        await ready()
        push(lambda: log.append(stats()["pending"]), writes=[v])
    await wait_all()
    assert len(log) == 200
    assert max(log) <= 4
