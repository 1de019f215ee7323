import asyncio
import contextvars

import pytest

from aarray_engine import Var, push, scope, wait_all
from tests.support.engine import fail, in_thread, nothing
from tests.support.waiting import occupy, until_waiters


async def test_a_scope_waits_for_its_work_and_for_what_that_submits(mode):
    log = []
    async with scope():
        push(lambda: push(lambda: push(lambda: log.append("third"))))
    assert log == ["third"]


def test_a_scope_does_not_wait_for_other_work(gate):
    other = occupy(gate)
    with scope():
        own = push(nothing)
    assert (own.done(), other.done()) == (True, False)


def test_a_scope_raises_one_unseen_failure_and_logs_the_rest(mode, caplog):
    v = Var()
    with pytest.raises(ValueError, match="in first"), scope():
        push(fail, writes=[v], name="first")
        push(fail, writes=[v], name="second")
    assert caplog.text.count("in second") == 1
    assert "in first" not in caplog.text


def test_a_seen_failure_is_not_raised_again(mode):
    with scope(), pytest.raises(ValueError, match="boom"):
        push(fail).result()
    assert wait_all().result() is None


def test_a_failure_belongs_to_the_innermost_scope_and_not_to_wait_all(mode):
    with scope(), pytest.raises(ValueError, match="boom"), scope():
        push(fail)
        wait_all().result()
        reached = True
    assert reached


def test_the_blocks_own_exception_wins_after_the_wait(mode):
    with pytest.raises(KeyError), scope():
        task = push(fail)
        raise KeyError
    assert task.done()
    assert wait_all().result() is None


async def test_a_scope_may_exit_in_another_task():
    block = scope()

    async def set_up():
        await block.__aenter__()
        push(fail)

    await asyncio.create_task(set_up())
    with pytest.raises(ValueError, match="boom"):
        await asyncio.create_task(block.__aexit__(None, None, None), context=contextvars.Context())


async def test_a_child_task_that_outlives_its_scope_is_outside_it():
    ended = asyncio.Event()

    async def child():
        await ended.wait()
        push(fail)

    async with scope():
        task = asyncio.create_task(child())
    ended.set()
    await task
    with pytest.raises(ValueError, match="boom"):
        await wait_all()


@pytest.mark.parametrize("in_body", [True, False])
async def test_a_cancelled_scope_leaves_its_work_to_wait_all(gate, in_body):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0), scope():
            push(lambda: gate.wait() and fail())
            if in_body:
                await asyncio.Event().wait()
    gate.set()
    with pytest.raises(ValueError, match="boom"):
        await wait_all()


def test_wait_all_waits_only_for_earlier_work(gate):
    v = Var()
    with v.write():
        push(nothing, reads=[v])
        earlier = wait_all()
        later = push(gate.wait)
        assert not earlier.done()
    earlier.result()
    assert not later.done()


def test_wait_all_raises_a_failure_once(mode):
    push(fail)
    with pytest.raises(ValueError, match="boom"):
        wait_all().result()
    assert wait_all().result() is None


def test_a_wait_all_that_timed_out_does_not_take_the_failure_from_the_next(gate):
    push(lambda: gate.wait() and fail())
    with pytest.raises(TimeoutError):
        wait_all().result(timeout=0)
    retry = in_thread(lambda: wait_all().result())
    until_waiters(1)
    gate.set()
    with pytest.raises(ValueError, match="boom"):
        retry.result()


def test_seen_failures_do_not_crowd_an_unseen_one_out_of_wait_all():
    push(fail, name="unseen")
    for _ in range(150):
        with pytest.raises(ValueError, match="boom"):
            push(fail).result()
    with pytest.raises(ValueError, match="in unseen"):
        wait_all().result()
