"""Promise 12: exit and fork are safe. Each test runs an interpreter of its own."""

import os

import pytest

from tests.support.scripts import run_script

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

FORKING = """
        import asyncio, os, sys, threading, traceback
        import numpy as np
        import aarray as aa

        def in_child(function):
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                return
            try:
                print(function(), flush=True)
            except BaseException:
                traceback.print_exc()
            os._exit(0)

        def outcome(x):
            try:
                return aa.max(x).item().result(20)
            except aa.AarrayError as error:
                return "forked" if "forked" in str(error) else error
"""


def test_promise_12_exit_with_unfinished_work_is_quiet():
    source = """
        import aarray as aa
        a = aa.random.normal(size=(500, 500))
        a.wait_to_read().result()
        kept = [aa.tanh(a @ a) + 1 for _ in range(100)]
        with a.read() as view:
            pass
        print("done")
    """
    assert run_script(source) == "done"


def test_promise_12_exit_does_not_hang_on_a_kernel_or_hold_that_never_ends():
    source = """
        import threading
        import aarray as aa
        aa.configure(exit_timeout=0.05)
        started, x = threading.Event(), aa.ones(1 << 20)
        never = threading.Event()
        stuck = aa.apply(lambda _: started.set() or never.wait(), x, shape=2, dtype="f4")
        behind, held = stuck + 1, aa.ones(1 << 20)
        started.wait()
        hold = held.write()
        view = hold.__enter__()
        held += 1
        print("done")
    """
    assert run_script(source) == "done"


def test_promise_12_arrays_work_in_exit_handlers():
    source = """
        import atexit
        atexit.register(lambda: print(float(aa.max(x + 1))))
        import aarray as aa
        x = aa.ones(1 << 20) * 2
    """
    assert run_script(source) == "3.0"


@forks
def test_promise_12_a_fork_finishes_array_work_and_the_child_has_a_working_engine():
    source = """
        w = aa.ones((400, 400))
        for _ in range(10):
            w = aa.apply(np.sqrt, w @ w / 400, shape=w.shape, dtype=w.dtype)
        w += 1

        async def serve():
            return w.is_ready, await aa.max(w @ w + 1).item()

        in_child(lambda: asyncio.run(serve()))
        print(asyncio.run(serve()))
    """
    assert run_script(FORKING + source).splitlines() == ["(True, 1601.0)"] * 2


@forks
def test_promise_12_a_child_has_fresh_unseeded_generators_and_keeps_seeded_ones():
    source = """
        generators = aa.random, aa.random.Generator(), aa.random.Generator(1)

        def draws():
            return " ".join(str(float(each.normal(dtype="float64"))) for each in generators)

        draws()
        in_child(draws)
        in_child(draws)
        print(draws())
    """
    rows = map(str.split, run_script(FORKING + source).splitlines())
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [3, 3, 1]


@forks
def test_promise_12_work_that_is_left_fails_clearly_in_the_child_alone():
    source = """
        gate, whole = threading.Event(), aa.ones(4)
        slow = aa.apply(lambda: gate.wait() and np.ones(4), shape=4, dtype="float64")
        arrays = [whole, slow, slow + 1]

        async def fork_on_a_loop():
            in_child(threaded)

        def threaded():
            found = []
            thread = threading.Thread(target=lambda: found.extend(map(outcome, arrays)))
            thread.start()
            thread.join()
            return found

        asyncio.run(fork_on_a_loop())
        gate.set()
        print(threaded())
    """
    child, parent = run_script(FORKING + source).splitlines()
    assert (child, parent) == ("[1.0, 'forked', 'forked']", "[1.0, 1.0, 2.0]")


@forks
def test_promise_12_a_fork_does_not_wait_for_work_that_cannot_finish():
    source = """
        x, entered, leave = aa.ones(1 << 20), threading.Event(), threading.Event()

        def holder():
            with x.write():
                entered.set()
                leave.wait()

        threading.Thread(target=holder).start()
        entered.wait()
        behind, free = x + 1, aa.ones(1 << 20) + 2
        in_child(lambda: [outcome(behind), outcome(free)])
        leave.set()
        print(outcome(behind))
    """
    assert run_script(FORKING + source).splitlines() == ["['forked', 3.0]", "2.0"]
