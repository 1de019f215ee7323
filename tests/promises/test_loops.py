"""Promises 4 and 5: any loop or thread, and no loop blocked in silence."""

import asyncio
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from aarray.core import host
from tests.support.arrays import N, counted, failed, next_line, opened_by_a_waiter, pending
from tests.support.scripts import run_script
from tests.support.waiting import PATIENCE, await_waiters

MADE_AT_IMPORT = aa.ones(200_000) * 2

BLOCKING_CALLS = {
    "float": float,
    "int": int,
    "bool": bool,
    "complex": complex,
    "asarray": np.asarray,
    "index": lambda x: operator.index(x.astype("int32")),
    "format": lambda x: float(f"{x:.1f}"),
    "in": lambda x: 1 in x,
    "result": lambda x: x.item().result(),
}
blocking_calls = pytest.mark.parametrize("call", BLOCKING_CALLS.values(), ids=BLOCKING_CALLS)


async def test_promise_4_an_array_made_at_import_works_in_any_test():
    assert await aa.max(MADE_AT_IMPORT + 1).item() == 3


def test_promise_4_an_array_outlives_the_loop_that_submitted_it(path, gate):
    made = []  # Not returned: on some Pythons `asyncio.run` takes its result's repr, which waits.

    async def start():
        made.extend([pending(gate) + 1, aa.ones(N) * 3])

    async def add(x, y):
        return await (x + y).tolist()

    asyncio.run(start())
    x, y = made
    gate.set()
    assert asyncio.run(add(x, y)) == [5] * N
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(np.asarray, x).result().tolist() == [2] * N


async def test_promise_4_two_loops_and_a_thread_wait_for_one_array(gate):
    snapshot = pending(gate).tolist()
    with ThreadPoolExecutor(2) as threads:
        others = [threads.submit(asyncio.run, snapshot), threads.submit(snapshot.result)]
        await await_waiters(2)
        gate.set()
        assert [await snapshot, *(other.result() for other in others)] == [[1] * N] * 3


def test_promise_4_a_loop_that_closes_fails_only_its_coroutine_operations(path, gate):
    made = []

    async def start():
        started, target = asyncio.Event(), aa.zeros(N)

        async def forever():
            started.set()
            await asyncio.Event().wait()

        engine.push(forever, writes=[target.var])
        y = pending(gate) * 2
        waiter = asyncio.ensure_future(y)
        await started.wait()
        made.extend([target, y, waiter])

    asyncio.run(start())
    target, y, waiter = made
    gate.set()
    assert waiter.cancelled()
    assert y.tolist().result(PATIENCE) == [2] * N
    with pytest.raises(aa.AarrayError):
        target.wait_to_read().result(PATIENCE)


def test_promise_4_importing_starts_no_thread_and_changes_no_setting():
    source = """
        import gc, logging, os, signal, sys, threading, warnings
        import numpy as np, threadpoolctl

        def state():
            return (
                threading.enumerate(), sys.getswitchinterval(), np.geterr(), np.geterrcall(),
                dict(os.environ), list(warnings.filters), signal.getsignal(signal.SIGINT),
                gc.get_threshold(), list(logging.root.handlers), threadpoolctl.threadpool_info(),
            )

        before = state()
        import aarray
        print(state() == before)
    """
    assert run_script(source) == "True"


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + 1,
        lambda x: x.astype("float64"),
        lambda x: x @ x.T,
        lambda x: x[:, :1] * x[:1],
        lambda x: x.numpy(),
        lambda x: x.tolist(),
        lambda x: aa.sum(x, axis=0),
        lambda x: aa.assign([x], [0]),
        lambda x: aa.zeros(x.shape),
        lambda x: aa.random.normal(size=x.shape),
    ],
)
@pytest.mark.parametrize(("side", "inline"), [(4, 1), (400, 0)])
def test_promise_5_only_cheap_work_runs_inline(call, side, inline):
    x = aa.asarray(np.ones((side, side), np.float32))
    # Where a warning would raise, `assign` queues, so that its task can carry the error.
    with np.errstate(all="ignore"), counted() as change:
        call(x)
    assert (change["inline"], change["queued"]) == (inline, 1 - inline)


def test_promise_5_a_costly_function_of_few_elements_is_queued():
    x = aa.asarray(np.ones(30_000, np.float32))
    with counted() as change:
        results = [x**x, aa.sin(x), x.tolist()]
    assert change["queued"] == len(results)


@pytest.mark.parametrize("shape", [(), (0, 9), (23,), (5, 2), (3, 2, 7), (1, 1, 9)])
def test_promise_5_a_long_list_is_built_in_pieces_that_free_the_gil(monkeypatch, shape):
    monkeypatch.setattr(host, "LIST_PIECE", 4)
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    assert aa.asarray(values).T.tolist().result() == values.T.tolist()


@pytest.mark.parametrize(
    "finished", [lambda x: x, lambda x: x + 1, lambda x: x.numpy(), lambda x: aa.ready()]
)
async def test_promise_5_a_task_that_keeps_awaiting_finished_work_lets_others_run(finished):
    x, turns = aa.ones(N), []
    asyncio.get_running_loop().call_soon(turns.append, "other")
    for _ in range(100):
        await finished(x)
    assert turns == ["other"]


async def test_promise_5_a_task_that_keeps_entering_free_holds_lets_others_run():
    x, turns = aa.ones(N), []
    asyncio.get_running_loop().call_soon(turns.append, "other")
    for _ in range(100):
        async with x.read():
            pass
    assert turns == ["other"]


@blocking_calls
def test_promise_5_conversions_block_quietly_in_a_script(gate, call):
    x = pending(gate, shape=())
    with opened_by_a_waiter(gate):
        assert call(x) == 1


@blocking_calls
async def test_promise_5_conversions_warn_on_a_loop_if_they_had_to_wait(gate, call):
    x = pending(gate, shape=())
    with opened_by_a_waiter(gate), pytest.warns(aa.BlockingWarning) as found:
        assert call(x) == 1
    assert [warning.filename for warning in found] == [__file__]
    assert call(x) == 1  # Another warning would be an error.


async def test_promise_5_the_warning_names_the_line_that_blocked(gate):
    x = pending(gate, shape=())
    with opened_by_a_waiter(gate), pytest.warns(aa.BlockingWarning) as found:
        line = next_line()
        float(x)
    assert found[0].lineno == line


def test_promise_5_numpy_gets_a_snapshot():
    x = aa.ones(N)
    first, second = np.asarray(x), np.asarray(x)
    first[...] = 7
    x += 1
    assert (second.tolist(), x.tolist().result()) == ([1] * N, [2] * N)


async def test_promise_5_repr_on_a_loop_shows_a_pending_array_as_pending(gate):
    x = pending(gate, shape=2)
    assert repr(x) == str(x) == f"{x}" == "Array(<pending>, shape=(2,), dtype=float32)"
    gate.set()
    assert repr(await x) == "Array([1., 1.], dtype=float32)"


def test_promise_5_repr_off_a_loop_waits(gate):
    with opened_by_a_waiter(gate):
        assert repr(pending(gate, shape=2)) == "Array([1., 1.], dtype=float32)"
    assert "<failed: KernelError>" in repr(failed())


@pytest.mark.parametrize(
    "call",
    [
        lambda h, x: h + x,
        lambda h, x: h < x,
        lambda h, x: h @ x,
        lambda h, x: h[1] * x,
        lambda h, x: np.exp(x),
        lambda h, x: np.maximum(h, x),
        lambda h, x: np.add(x, h, out=x),
    ],
)
async def test_promise_5_ndarray_operators_and_ufuncs_queue(gate, call):
    h = np.arange(N, dtype=np.float32)
    result = call(h, pending(gate))
    assert isinstance(result, aa.Array)
    assert not result.is_ready
    gate.set()
    np.testing.assert_allclose(await result.numpy(), call(h, np.ones_like(h)), rtol=1e-6)


async def test_promise_5_work_that_is_held_back_for_fusion_starts_without_a_wait(tiny_tiles):
    ran = threading.Event()
    y = aa.ones(N) + 1
    engine.push(ran.set, reads=[y.var])
    assert await asyncio.to_thread(ran.wait, PATIENCE)
