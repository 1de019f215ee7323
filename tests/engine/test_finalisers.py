"""Finalisers that run while a thread holds the engine's lock, as an inline kernel's does."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from aarray_engine import AarrayError, Var, configure, describe, push, ready, run_now, submit
from aarray_engine.process import guard
from tests.support.engine import Call, fail, nothing
from tests.support.waiting import PATIENCE, occupy, until


def under_the_lock(fn):
    outcome = Var()
    assert run_now("finaliser", fn, (), (), [outcome])
    outcome.wait_to_read().result()


def suspended_in_a_hold(v):
    def holder():
        with v.read():
            yield

    generators = [holder()]
    contextvars.Context().run(next, generators[0])
    return generators


@pytest.mark.parametrize("mode", ["threaded", "serial"])
def test_an_abandoned_hold_is_released_after_the_lock(mode):
    configure(mode=mode)
    v = Var()
    generators = suspended_in_a_hold(v)
    writer = push(lambda: "written", writes=[v])

    def collect():
        generators.clear()
        assert "held:" in describe()  # Nothing changed under the interrupted code.

    under_the_lock(collect)
    until(writer.done)
    assert writer.result() == "written"


def test_unreachable_work_is_dropped_after_the_lock(gate):
    v = Var()
    occupy(gate, reads=[v])
    tasks = [submit("unwanted", Call(fail), writes=[v], droppable=True)]

    def collect():
        tasks.clear()
        assert "unwanted" in describe()

    under_the_lock(collect)
    assert v.wait_to_read().result(PATIENCE) is None


def clear_inside_an_allocator(garbage):
    """Meanwhile another thread, which has the engine's lock, waits for that allocator."""
    allocator, inside = threading.Lock(), threading.Event()

    def free_memory():
        inside.set()
        assert allocator.acquire(timeout=PATIENCE)

    with ThreadPoolExecutor(1) as pool, allocator:
        freeing = pool.submit(under_the_lock, free_memory)
        assert inside.wait(PATIENCE)
        garbage.clear()
    freeing.result()


def test_a_finaliser_inside_another_lock_cannot_deadlock_with_the_engine(gate, monkeypatch):
    monkeypatch.setattr(guard, "FINALISER_WAIT_SECONDS", 0.01)
    v = Var()
    occupy(gate, reads=[v])
    clear_inside_an_allocator([submit("unwanted", Call(fail), writes=[v], droppable=True)])
    assert v.wait_to_read().result(PATIENCE) is None


def test_an_abandoned_hold_inside_another_lock_cannot_deadlock_either(monkeypatch):
    monkeypatch.setattr(guard, "FINALISER_WAIT_SECONDS", 0.01)
    v = Var()
    generators = suspended_in_a_hold(v)
    writer = push(lambda: "written", writes=[v])
    clear_inside_an_allocator(generators)
    assert writer.result(PATIENCE) == "written"


def test_an_ordinary_exit_waits_for_the_lock(monkeypatch):
    """Or the code after the block could find its own hold still in force."""
    monkeypatch.setattr(guard, "finalise", fail)
    with Var().write():
        assert "held:" in describe()
    assert "held:" not in describe()


def test_a_failure_is_logged_off_the_lock(caplog):
    variables = [Var()]
    run_now("forgotten", fail, (), (), variables)
    under_the_lock(variables.clear)
    until(lambda: "in forgotten" in caplog.text)
    assert caplog.records[-1].threadName == "aarray-watcher"


def test_a_finaliser_that_submits_or_waits_is_refused(gate):
    v = Var()
    pending = occupy(gate)
    for call in (lambda: push(nothing, writes=[v]), pending.result, ready):
        with pytest.raises(AarrayError, match="called from a finaliser"):
            under_the_lock(call)
    assert v.version == 0


def test_what_a_function_refers_to_is_finalised_off_the_lock(gate):
    pushed = []

    class Resource:
        def use(self):
            gate.wait()

        def __del__(self):
            pushed.append(push(lambda: "closed"))

    task = push(Resource().use)
    gate.set()
    task.result()
    assert pushed[0].result() == "closed"
