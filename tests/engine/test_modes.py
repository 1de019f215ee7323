import random
import threading
from functools import partial

import pytest

from aarray_engine import DeadlockError, Var, configure, push, run_now, wait_all
from aarray_engine.run import ready_queue
from tests.support.engine import fail, in_thread, nothing
from tests.support.waiting import PATIENCE


@pytest.fixture
def patient(monkeypatch):
    """A pause, as on a busy machine, does not make the shuffled queue relent."""
    monkeypatch.setattr(ready_queue, "_SHUFFLE_PATIENCE", 1e6)


@pytest.mark.parametrize("seed", range(3))
def test_every_mode_gives_the_answer_of_a_plain_loop(mode, seed):
    configure(seed=seed)
    rng, variables = random.Random(seed), [Var() for _ in range(6)]
    cells, expected = list(range(6)), list(range(6))

    def step(cells, reads, writes):
        for i in writes:
            cells[i] = hash((cells[i], *(cells[j] for j in reads)))

    for _ in range(300):
        reads, writes = (rng.sample(range(6), rng.randrange(3)) for _ in range(2))
        step(expected, reads, writes)
        declared = ([variables[i] for i in chosen] for chosen in (reads, writes))
        push(partial(step, cells, reads, writes), *declared, priority=rng.randrange(3))
    wait_all().result()
    assert cells == expected


def test_serial_runs_work_at_its_call_and_raises_at_the_wait():
    configure(mode="serial")
    task, failed = push(threading.current_thread), push(fail)
    assert task.done() and failed.done()
    assert task.result() is threading.current_thread()
    assert push(lambda: push(nothing).done()).result()
    with pytest.raises(ValueError, match="boom"):
        failed.result()


def test_serial_runs_work_behind_a_hold_in_order_when_that_ends():
    configure(mode="serial")
    v, log = Var(), []

    def first():
        push(lambda: log.append("nested"))
        log.append("first")

    with v.write():
        push(first, reads=[v])
        push(lambda: log.append("second"), reads=[v])
        assert log == []
    wait_all().result()
    assert log == ["nested", "first", "second"]


def test_serial_work_that_waits_for_its_callers_hold_is_a_cycle():
    configure(mode="serial")
    v = Var()
    with v.write(), pytest.raises(DeadlockError):
        push(lambda: v.wait_to_read().result(PATIENCE)).result()


def test_serial_threads_each_run_their_own_work():
    configure(mode="serial")

    def own_work():
        return {push(threading.get_ident).result() for _ in range(2000)} == {threading.get_ident()}

    assert all(future.result() for future in [in_thread(own_work) for _ in range(3)])


def test_serial_lets_ctrl_c_through():
    configure(mode="serial")
    v = Var()

    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        push(interrupted, reads=[v])
    assert push(nothing, writes=[v]).done()


def shuffled_order(seed):
    configure(mode="shuffled", seed=seed)
    log = []
    for i in range(10):
        push(partial(log.append, i))
    wait_all().result()
    return log


def test_a_seed_repeats_its_order(patient):
    assert shuffled_order(1) == shuffled_order(1) != shuffled_order(2)


@pytest.mark.parametrize(("declared", "answers"), [(True, {1}), (False, {0, 1})])
def test_shuffled_exposes_a_missing_dependency(patient, declared, answers):
    def program(seed):
        configure(mode="shuffled", seed=seed)
        v, log = Var(), []
        push(partial(log.append, None), writes=[v])
        reader = push(partial(len, log), reads=[v] if declared else [])
        wait_all().result()
        return reader.result()

    assert {program(seed) for seed in range(10)} == answers


def test_shuffled_runs_nothing_inline():
    configure(mode="shuffled")
    assert not run_now("tiny", nothing, (), (), [Var()])


def test_shuffled_serves_a_program_that_waits_in_its_own_way():
    configure(mode="shuffled")
    all_three = threading.Barrier(3, timeout=PATIENCE)
    tasks = [push(all_three.wait) for _ in range(2)]
    assert {all_three.wait(), *(task.result() for task in tasks)} == {0, 1, 2}


@pytest.mark.parametrize("after", ["threaded", "serial"])
def test_a_change_of_mode_loses_no_work(patient, after):
    configure(mode="shuffled")
    task = push(lambda: 7)
    assert not task.done()
    configure(mode=after)
    assert task.result(PATIENCE) == 7
