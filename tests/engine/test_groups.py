"""Which steps share a group, when it starts, and what each step's failure or dropping touches."""

import asyncio
import threading
from functools import partial

import pytest

from aarray_engine import (
    Var,
    keep_alive,
    priority,
    push,
    record,
    run_now,
    scope,
    stats,
    submit,
    wait_all,
)
from aarray_engine.order.operation import CHEAP_WORK, SHORT_WORK
from aarray_engine.run.engine import engine
from tests.support.engine import Call, elsewhere, fail, nothing
from tests.support.waiting import PATIENCE, occupy, until

LONG = 2 * SHORT_WORK


class Steps:
    """Records named steps, and notes the groups that they run in."""

    def __init__(self):
        self.groups, self.kept = [], {}

    def __call__(self, name, reads=(), write=None, work=1, run=nothing, **how):
        write = write or Var(written=False)
        self.kept[name] = keep_alive(write)
        job = Planned(run)
        job.groups = self.groups
        record(name, job, reads, [write], work, droppable=True, **how)
        return write

    def finished(self):
        wait_all().result(PATIENCE)
        return sorted(self.groups)


class Planned(Call):
    def plan(self, steps, private):
        self.groups.append(" ".join(step.name for step in steps))
        for at, step in enumerate(steps):
            later = {var for each in steps[at + 1 :] for var in (*each.reads, *each.writes)}
            yield [step], None, [var for var in {*step.reads, *step.writes} if var not in later]


@pytest.fixture
def step(no_clock):
    return Steps()


def test_a_tasks_steps_are_one_operation_that_counts_as_all_of_them(step):
    before, shared = stats()["queued"], Var()
    a = step("a", [shared])
    step("b", [a])
    step("c", [], shared)
    step("d", [shared], a)
    assert len(engine.backlog.operations) == 1
    assert (stats()["pending"], stats()["queued"] - before) == (4, 4)
    assert (a.version, shared.version) == (1, 1)
    assert step.finished() == ["a b c d"]


def test_an_await_is_no_second_operation_and_sees_no_later_step(step):
    a = step("a")
    task = a.wait_to_read()
    assert len(engine.backlog.operations) == 1
    step("b", [], a, run=fail)
    assert task.result(PATIENCE) is None
    with pytest.raises(ValueError, match="in b"):
        a.wait_to_read().result(PATIENCE)


@pytest.mark.parametrize(("work", "runs_here"), [(CHEAP_WORK, True), (CHEAP_WORK + 1, False)])
async def test_only_a_cheap_group_runs_on_the_thread_that_waits(step, work, runs_here):
    threads = []
    a = step("a", work=work, run=lambda: threads.append(threading.current_thread()))
    await a.wait_to_read()
    assert (threads == [threading.current_thread()]) == runs_here


async def test_a_task_that_runs_its_own_groups_still_gives_the_loop_turns(step):
    turns = []
    asyncio.get_running_loop().call_soon(turns.append, None)
    await step("a").wait_to_read()
    assert turns


def hold(var):
    with var.write():
        pass


@pytest.mark.parametrize(
    "meet",
    [
        lambda var: push(nothing, writes=[var]),
        lambda var: submit("write", Call(nothing), [], [var], work=1),
        hold,
        Var.wait_to_write,
        lambda var: wait_all(),
    ],
)
@pytest.mark.parametrize("use", ["reads", "writes"])
def test_whatever_lines_up_behind_an_open_group_starts_it(step, meet, use):
    var, ran = Var(), threading.Event()
    step("first")
    step("a", *(([var], None) if use == "reads" else ([], var)), run=ran.set)
    assert not run_now("inline", nothing, (), [], [var])
    elsewhere(partial(meet, var))
    assert ran.wait(PATIENCE)


def test_readers_of_one_variable_leave_each_others_groups_open(step):
    shared = Var()
    a = step("a", [shared])
    elsewhere(partial(step, "other", [shared]))
    step("b", [a, shared])
    assert step.finished() == ["a b", "other"]


def test_a_step_after_another_threads_write_comes_after_it(step):
    var, log = Var(), []
    step("a", [var], run=partial(log.append, "a"))
    elsewhere(lambda: push(partial(log.append, "write"), writes=[var]))
    step("b", [var], run=partial(log.append, "b"))
    assert (step.finished(), log) == (["a", "b"], ["a", "write", "b"])


def test_a_write_waits_for_another_reader_of_the_groups_turn(step, gate):
    var = Var()
    step("a", [var])
    occupy(gate, reads=[var])
    step("b", [], var)
    until(lambda: step.groups)
    assert not var.is_ready
    gate.set()
    assert step.finished() == ["a", "b"]


async def test_a_group_starts_when_its_task_yields_and_holds_only_its_steps(step):
    async def request(name):
        step(name + "2", [step(name + "1")])

    await asyncio.gather(request("a"), request("b"))
    await asyncio.to_thread(until, lambda: len(step.groups) == 2)
    assert sorted(step.groups) == ["a1 a2", "b1 b2"]


def test_a_group_starts_though_nobody_waits():
    ran = threading.Event()
    submit("alone", Call(ran.set), work=1)
    assert ran.wait(PATIENCE)


@pytest.mark.parametrize("block", [partial(priority, 1), scope])
def test_a_change_of_mode_starts_a_new_group(step, block):
    a = step("a")
    with block():
        b = step("b", [a])
    step("d", [step("c", [b])], modes="other")
    assert step.finished() == ["a", "b", "c", "d"]


def test_a_step_never_waits_for_what_only_its_neighbour_needs(step, gate):
    slow = Var()
    occupy(gate, writes=[slow])
    a = step("a")
    late = step("late2", [step("late1", [a, slow]), slow])
    step("b", [a]).wait_to_read().result(PATIENCE)
    assert not late.is_ready
    gate.set()
    assert step.finished() == ["a", "b", "late1 late2"]


def test_a_step_that_needs_one_of_two_slow_inputs_waits_for_that_alone(step, gate):
    first, second, other_gate = Var(), Var(), threading.Event()
    occupy(gate, writes=[first])
    occupy(other_gate, writes=[second])
    step("both", [first, second])
    one = step("one", [second])
    other_gate.set()
    one.wait_to_read().result(PATIENCE)


def test_long_independent_steps_run_side_by_side(step):
    both, a = threading.Barrier(2, timeout=PATIENCE), step("a")
    step("left", [a], work=LONG, run=both.wait)
    step("right", [a], work=LONG, run=both.wait)
    assert step.finished() == ["a left", "right"]


def test_a_long_group_lets_go_of_a_variable_after_its_last_use(step, gate):
    counter = Var()
    step("count", [counter], counter)
    last = step("long", [step("copy", [counter])], work=LONG, run=gate.wait)
    counter.wait_to_read().result(PATIENCE)
    push(nothing, writes=[counter]).result(PATIENCE)
    assert not last.is_ready
    gate.set()
    assert step.finished() == ["count copy long"]


def test_a_long_group_shares_a_variable_after_its_last_write(step, gate):
    shared = Var()
    step("first", [], shared)
    step("second", [shared], shared)
    step("long", [shared], work=LONG, run=gate.wait)
    reader, writer = push(lambda: shared.version, reads=[shared]), push(nothing, writes=[shared])
    assert reader.result(PATIENCE) == 2
    assert not writer.done()
    gate.set()
    assert step.finished() == ["first second long"]


def test_a_long_group_keeps_a_variable_until_its_last_write(step, gate):
    shared, started = Var(), threading.Event()
    long = partial(step, work=LONG, family="any")
    long("first", [], shared)
    long("second", [shared], shared, run=lambda: started.set() or gate.wait())
    reader = push(gate.is_set, reads=[shared])
    assert started.wait(PATIENCE)
    push(nothing).result(PATIENCE)  # The other worker would have taken the reader first.
    gate.set()
    assert (reader.result(PATIENCE), step.finished()) == (True, ["first second"])


def test_a_task_does_not_wait_for_a_long_step_after_it(step, gate):
    a = step("a")
    task = submit("fetch", Call(lambda: 7), [a], work=1)
    step("long", [a], work=LONG, family="any", run=gate.wait)
    assert task.result(PATIENCE) == 7


def test_a_long_step_that_nothing_can_fuse_into_starts_at_once(step):
    step("long", [step("a")], work=LONG)
    step("alone", work=LONG)
    until(lambda: sorted(step.groups) == ["a long", "alone"])


def test_a_long_pass_starts_while_its_caller_is_still_submitting(step):
    layer = partial(step, "layer", work=LONG, family="network")
    last = layer()
    for _ in range(20):
        last = layer([step("light", [last], family="rows")])
    until(lambda: step.groups)
    assert engine.open_groups


def test_a_failure_marks_only_what_derives_from_it(step):
    shared, good = Var(), step("good")
    bad = step("bad", [good], run=fail)
    step("in place", [shared, bad], shared, run=pytest.fail)
    beside = step("beside", [good])
    with pytest.raises(ValueError, match="in bad"):
        shared.wait_to_read().result()
    shared.recover()
    assert [var.wait_to_read().result() for var in (good, beside, shared)] == [None] * 3
    assert step.groups == ["good bad in place beside"]


def test_only_steps_that_feed_nothing_reachable_are_dropped(step):
    dropped, a = stats()["dropped"], step("a")
    step("unwanted", [step("feeds unwanted", [a])])
    step("wanted", [a])
    del step.kept["a"], step.kept["unwanted"], step.kept["feeds unwanted"]
    assert (step.finished(), stats()["dropped"] - dropped) == (["a wanted"], 2)


def test_a_step_is_kept_for_a_reader_outside_its_group(step):
    step("wanted")
    reader = push(nothing, reads=[step("a", work=1)])
    del step.kept["a"]
    assert (reader.result(PATIENCE), step.groups) == (None, ["wanted a"])


def test_a_long_group_stops_when_nobody_wants_the_rest(step, gate):
    started, dropped = threading.Event(), stats()["dropped"]
    a = step("a", work=LONG, family="any", run=lambda: (started.set(), gate.wait()))
    step("b", [a], work=LONG, run=pytest.fail)
    assert not a.is_ready and started.wait(PATIENCE)
    del step.kept["b"]
    gate.set()
    assert (step.finished(), stats()["dropped"] - dropped) == (["a b"], 1)
    assert a.wait_to_read().result() is None


@pytest.mark.parametrize("is_first", [True, False])
def test_an_unwanted_step_that_is_held_up_delays_no_writer(step, gate, is_first):
    slow, shared = Var(), Var()
    occupy(gate, writes=[slow])
    step("unwanted", [slow if is_first else step("wanted", [slow]), shared])
    step("write", [shared], shared)
    del step.kept["unwanted"]
    shared.wait_to_read().result(PATIENCE)
    gate.set()
    assert step.finished() == ["wanted", "write"][is_first:]


def test_a_write_behind_a_dropped_step_does_not_wait_for_a_later_steps_input(step, gate):
    slow, shared = Var(), Var()
    occupy(gate, writes=[slow])
    step("unwanted", [slow, shared])
    step("write", [shared], shared)
    step("later", [slow, shared])
    del step.kept["unwanted"]
    shared.wait_to_read().result(PATIENCE)
    gate.set()
    assert step.finished() == ["later", "write"]
