"""Many waiters cost in proportion, urgent work gets through, and a busy task is told."""

import asyncio
import itertools
import sys
import threading
import warnings
from functools import partial

import pytest

from aarray_engine import (
    BlockingWarning,
    Var,
    affords,
    completed,
    configure,
    priority,
    push,
    record,
    run_now,
    share,
    submit,
    wait_all,
)
from aarray_engine.api import pacing
from aarray_engine.order.operation import CHEAP_WORK, SHORT_WORK
from tests.support.engine import Call, elsewhere, nothing
from tests.support.waiting import PATIENCE, await_waiters


async def lines_run(scenario, count):
    """The engine's lines of Python on this thread, which measure cost on any machine."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if "aarray_engine" in frame.f_code.co_filename:
            next(lines)
            return trace
        return None

    sys.settrace(trace)
    try:
        await scenario(count)
    finally:
        sys.settrace(None)
    return next(lines)


async def awaits_inside_a_contended_hold(count):
    var = Var()

    async def holder():
        async with var.write():
            await push(partial(asyncio.sleep, 0))

    await asyncio.gather(*(holder() for _ in range(count)))


async def wait_all_behind_stuck_work(count):
    var = Var()
    async with var.write():
        waits = [(push(nothing, reads=[var]), wait_all()) for _ in range(count)]
    await waits[-1][1]
    assert all(work.done() and wait.done() for work, wait in waits)


async def writers_cancelled_newest_first(count):
    var, stuck = Var(), asyncio.Event()

    async def hold(kind):
        async with kind():
            await stuck.wait()

    tasks = [asyncio.create_task(hold(kind)) for kind in [var.write, var.read] * count]
    await await_waiters(len(tasks) - 1)
    for task in tasks[-2:0:-2]:
        task.cancel()
    await asyncio.gather(*tasks[2::2], return_exceptions=True)
    stuck.set()
    await asyncio.gather(tasks[0], *tasks[1::2])


@pytest.mark.parametrize(
    "scenario",
    [awaits_inside_a_contended_hold, wait_all_behind_stuck_work, writers_cancelled_newest_first],
)
async def test_ten_times_the_tasks_cost_about_ten_times_as_much(scenario):
    assert await lines_run(scenario, 500) < 12 * await lines_run(scenario, 50)


@pytest.fixture
def log(gate):
    """The only worker is busy until the gate opens."""
    configure(workers=1)
    started = threading.Event()
    submit("stall", Call(lambda: (started.set(), gate.wait())))
    assert started.wait(PATIENCE)
    return []


def noting(log, name, level, reads=(), writes=()):
    with priority(level):
        return submit(name, Call(partial(log.append, name)), reads, writes)


def urgent_hold(var):
    with var.read():
        pass


@pytest.mark.parametrize(
    "wait",
    [
        lambda var: push(nothing, reads=[var]).result(PATIENCE),
        lambda var: var.wait_to_read().result(PATIENCE),
        lambda var: var.wait_to_write().result(PATIENCE),
        urgent_hold,
    ],
)
def test_urgent_work_lifts_all_that_it_waits_for(gate, log, wait):
    source, shared = Var(), Var()
    noting(log, "unrelated", 0)
    noting(log, "source", -1, [], [source])
    noting(log, "write", -1, [source], [shared])

    def urgent():
        with priority(1):
            wait(shared)

    thread = threading.Thread(target=urgent)
    thread.start()
    asyncio.run(await_waiters(1))
    gate.set()
    thread.join()
    wait_all().result()
    assert log == ["source", "write", "unrelated"]


def test_waiting_for_background_work_leaves_it_in_the_background(gate, log):
    var = Var()
    noting(log, "background", -1, [], [var])
    noting(log, "ordinary", 0)
    waits = var.wait_to_read(), var.wait_to_write(), wait_all()
    gate.set()
    waits[-1].result()
    assert log == ["ordinary", "background"]


@pytest.mark.parametrize("pieces", ["steps", "tiles"])
@pytest.mark.parametrize("urgent", ["kernel", "function"])
def test_urgent_work_waits_for_one_piece_of_a_long_job(no_clock, gate, pieces, urgent):
    configure(workers=1)
    started, served, count = threading.Event(), threading.Event(), itertools.count()

    def piece():
        if next(count):
            assert served.wait(PATIENCE)
            return False
        started.set()
        return gate.wait(PATIENCE)

    class Stepwise(Call):
        def plan(self, steps, private):
            return [([step], None, ()) for step in steps]

    if pieces == "tiles":
        long = submit("long", Call(partial(share, piece, 1)))
    else:
        record("first", Stepwise(piece), [], [], 2 * SHORT_WORK, "one")
        long = submit("second", Stepwise(piece), work=2 * SHORT_WORK, family="one")
    assert not long.done() and started.wait(PATIENCE)
    with priority(1):
        push(served.set) if urgent == "function" else submit("urgent", Call(served.set))
    gate.set()
    long.result(PATIENCE)


async def test_only_a_turns_first_cheap_kernels_run_at_their_calls(no_clock):
    assert not affords(CHEAP_WORK + 1) and not await asyncio.to_thread(affords, 2)
    for give_turn in (partial(asyncio.sleep, 0), partial(completed, None)):
        assert [affords(CHEAP_WORK) for _ in range(3)] == [True, True, False]
        await give_turn()
    record("step", Call(nothing), (), (), 1)
    assert not affords(2)


def test_a_thread_that_runs_its_own_group_takes_on_no_urgent_work(no_clock, gate, log):
    def piece():
        elsewhere(lambda: noting(log, "urgent", 1))
        return next(pieces)

    pieces = iter([True, False])
    submit("cheap", Call(partial(share, piece, 0)), work=1).result(PATIENCE)
    assert not log


class TestSubmittingForLong:
    @pytest.fixture(autouse=True)
    def found(self, monkeypatch):
        """Each check finds that a millisecond has passed."""
        monkeypatch.setattr(pacing, "perf_counter", itertools.count(0, 0.001).__next__)
        with warnings.catch_warnings(record=True) as found:
            warnings.simplefilter("always")
            yield found

    def submit_for(self, milliseconds, queued=False):
        for _ in range(milliseconds * pacing.CALLS_PER_CHECK):
            if queued:
                record("step", Call(nothing), (), (), 0)
            else:
                assert run_now("tiny", nothing, (), (), ())

    @pytest.mark.parametrize("queued", [False, True])
    async def test_a_task_is_warned_once(self, found, queued):
        self.submit_for(45, queued)
        assert not found
        self.submit_for(100, queued)
        await asyncio.sleep(0)
        self.submit_for(60, queued)
        assert [(each.category, each.filename) for each in found] == [(BlockingWarning, __file__)]

    async def test_tasks_that_yield_and_threads_are_not(self, found):
        async def request():
            for _ in range(3):
                self.submit_for(30)
                await asyncio.sleep(0)

        await asyncio.gather(request(), request(), asyncio.to_thread(self.submit_for, 100))
        assert not found
