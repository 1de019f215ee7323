"""Users' functions that block, and the kernels that go on meanwhile."""

import asyncio
import threading
from functools import partial

import pytest

import aarray as aa
from aarray_engine import configure, priority, push, share, stats, submit, wait_all
from tests.support.engine import Call, nothing
from tests.support.scripts import run_engine_script
from tests.support.waiting import PATIENCE, occupy, until

WAYS = {
    "push": push,
    "apply": aa.apply,
    "batched": lambda fn: aa.serve.batched(lambda x: fn() and x)(1.0),
}


@pytest.mark.parametrize("mode", ["threaded", "shuffled"])
@pytest.mark.parametrize("way", WAYS)
async def test_blocked_functions_stop_no_kernel_and_keep_to_the_limit(gate, way, mode):
    configure(mode=mode)
    x, started, entered = await aa.ones(200_000), threading.Semaphore(0), []

    def blocked():
        entered.append(None)
        started.release()
        return gate.wait()

    calls = asyncio.gather(*(WAYS[way](blocked) for _ in range(6)))
    for _ in range(2):
        assert await asyncio.to_thread(started.acquire, timeout=PATIENCE)
    with priority(-1):  # So that the other functions have had their chance.
        assert await asyncio.wait_for(aa.sum(x + 1).item(), PATIENCE) == 400_000
    assert len(entered) == 2
    gate.set()
    await calls
    assert len(entered) == 6


def test_kernels_keep_every_worker_and_gain_none(gate):
    for _ in range(20):
        push(gate.wait)
    both = threading.Barrier(2, timeout=PATIENCE)
    assert submit("split", Call(lambda: share(lambda: both.wait() < 0, 1))).result(PATIENCE) is None
    kernels = [submit("kernel", Call(gate.wait)) for _ in range(20)]
    until(lambda: stats()["running"] == 4)
    until(lambda: stats()["threads"] == 4)
    gate.set()
    assert all(kernel.result(PATIENCE) for kernel in kernels)


def test_kernels_go_on_when_the_limit_drops_below_the_blocked_functions(gate):
    configure(workers=4)
    for _ in range(4):
        occupy(gate)
    configure(workers=1)
    assert submit("kernel", Call(lambda: 7)).result(PATIENCE) == 7


def test_a_kernel_may_wait_for_another_beside_blocked_functions(gate):
    configure(workers=1)
    occupy(gate)
    outer = submit("outer", Call(lambda: submit("inner", Call(lambda: 7)).result()))
    assert outer.result(PATIENCE) == 7


def test_functions_that_found_no_place_start_by_priority_then_age(gate):
    configure(workers=1)
    occupy(gate)
    log = []
    for name, level in [("d", -1), ("c", 0), ("a", 5), ("b", 5)]:
        push(partial(log.append, name), priority=level)
        with priority(-9):
            submit("kernel", Call(nothing)).result(PATIENCE)
    assert not log
    gate.set()
    wait_all().result(PATIENCE)
    assert log == ["a", "b", "c", "d"]


def test_exit_runs_a_function_that_a_save_needs_though_it_found_no_place(tmp_path):
    path = tmp_path / "x.npy"
    run_engine_script(f"""
        import aarray as aa
        aa.configure(workers=1, exit_timeout=0)
        push(threading.Event().wait)
        aa.save({str(path)!r}, aa.apply(lambda: [1, 2], shape=2, dtype="int64"))
        aa.sum(aa.ones(200_000)).item().result()
    """)
    assert aa.load(path).result().tolist().result() == [1, 2]
