"""What an array library builds on: `submit`, `run_now`, dropping and `share`."""

import threading

import pytest

from aarray_engine import Var, keep_alive, push, run_now, share, stats, submit, wait_all
from tests.support.engine import Call, fail, nothing
from tests.support.waiting import PATIENCE, occupy


def test_run_now_runs_only_if_nothing_is_in_its_way(gate):
    busy, free, log = Var(), Var(), []
    occupy(gate, reads=[busy])
    push(nothing, reads=[free]).result()
    assert run_now("read", log.append, ["read"], [busy], [free])
    assert not run_now("write", log.append, ["write"], [], [busy])
    push(nothing, writes=[busy])
    assert not run_now("late read", log.append, ["late read"], [busy], [free])
    assert (log, free.version) == (["read"], 1)


def test_an_inline_error_is_raised_at_a_wait():
    v = Var()
    assert run_now("tiny", fail, (), [], [v])
    assert not run_now("reader", nothing, (), [v], [])
    with pytest.raises(ValueError, match="in tiny"):
        v.wait_to_read().result()


def test_an_all_or_none_job_that_is_skipped_leaves_its_targets(mode):
    source, target, job = Var(), Var(), Call(nothing)
    job.all_or_none = True
    push(fail, writes=[source])
    with pytest.raises(ValueError, match="boom"):
        submit("assign", job, [source], [target]).result()
    assert target.wait_to_read().result() is None


@pytest.mark.parametrize("kept", [False, True])
def test_a_long_chain_runs_only_if_its_end_is_wanted(mode, kept):
    first, log = Var(), []
    dropped = stats()["dropped"]
    with first.write():
        last = first
        for _ in range(2000):
            source, last = last, Var()
            result = keep_alive(last)
            submit("step", Call(lambda: log.append(1)), [source], [last], droppable=True)
            wanted = result
        if not kept:
            del wanted, result
    wait_all().result()
    assert (len(log), stats()["dropped"] - dropped) == ((2000, 0) if kept else (0, 2000))


def test_a_push_keeps_the_work_that_it_reads(mode):
    a, b, log = Var(), Var(), []
    wanted = keep_alive(b)
    with a.write():
        submit("make", Call(lambda: log.append("made")), [a], [b], droppable=True)
        reader = push(log.copy, reads=[b])
        del wanted
    assert reader.result() == ["made"]


def test_an_idle_worker_shares_a_kernel_and_its_error_reaches_the_leader():
    both = threading.Barrier(2, timeout=PATIENCE)

    def kernel():
        leader = threading.current_thread()

        def step():
            both.wait()
            return threading.current_thread() is not leader and fail()

        share(step, helpers=1)

    with pytest.raises(ValueError, match="boom"):
        submit("split", Call(kernel)).result()
