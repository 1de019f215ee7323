"""`aa.serve.batched`."""

import asyncio
import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

import aarray as aa
from aarray.serve import batched
from aarray.sparse import fallback
from aarray_engine import current_priority
from tests.support.arrays import KernelError, counted, failed, pending
from tests.support.batching import Model, both_kinds, outcomes, plain, turns
from tests.support.scripts import run_script
from tests.support.waiting import PATIENCE, await_waiters, occupy


@both_kinds
async def test_each_caller_gets_its_row(fn, mode):
    double = batched(max_size=4)(fn)
    items = [aa.asarray([1.0, 2.0]), np.array([3, 4], np.float32), [5.0, 6.0], [aa.ones(()), 7.0]]
    assert await outcomes(map(double, items * 3)) == [[2, 4], [6, 8], [10, 12], [2, 14]] * 3
    assert double.__name__ == fn.__name__


@both_kinds
async def test_large_items(fn, mode):
    items = np.random.default_rng(0).random((5, 300, 300), np.float32)
    found = await asyncio.gather(*map(batched(fn), items))
    assert all(row.is_ready for row in found)
    np.testing.assert_array_equal(await aa.stack(found).numpy(), items * 2)


async def test_a_row_has_its_own_variable_and_memory():
    table = aa.zeros((2, 3))
    lookup = batched(lambda x: table)
    first, second = await asyncio.gather(lookup(0), lookup(1))
    assert len({first.var, second.var, table.var}) == 3 and not first.is_view
    first += 1
    table += 5
    assert await aa.stack([first, second]).tolist() == [[1, 1, 1], [0, 0, 0]]


async def test_several_arguments_and_results():
    class Pair(NamedTuple):
        total: aa.Array
        scale: aa.Array

    @batched
    def combine(x, y, *, scale):
        assert all(isinstance(each, aa.Array) for each in (x, y, scale))
        return Pair((x + y).sum(axis=1) * scale, np.asarray(scale))

    found = await asyncio.gather(combine([1, 2], [3, 4], scale=2), combine([1], y=[1], scale=3))
    assert [(await p.total.item(), await p.scale.item()) for p in found] == [(20, 2), (6, 3)]
    (only,) = await batched(lambda x: (x,))([1])
    assert await only.tolist() == [1]


async def test_a_lone_call_starts_at_once_and_the_next_batch_forms_meanwhile():
    model = Model(max_size=3)
    with counted() as change:
        tasks = [await model.busy(), *await model.queue(1, 2), *await model.queue(3, 4)]
        assert model.seen == [[0]] and aa.stats()["batch_queue"] == 4
        model.go.set()
        assert await outcomes(tasks) == [0, 2, 4, 6, 8]
    assert model.seen == [[0], [1, 2, 3], [4]]
    names = ["batch_queue", "batches", "batch_items", *(f"batches_up_to_{n}" for n in (1, 2, 4))]
    assert [change[name] for name in names] == [0, 3, 5, 2, 2, 3]


async def test_max_wait_holds_a_batch_until_it_is_full():
    model = Model(go=True, max_size=2, max_wait=3600)
    (other,), first = await model.queue(0.5), await model.queue(1)
    assert model.seen == []
    assert await outcomes([*first, model.predict(2)]) == [2, 4]
    assert model.seen == [[1, 2]]
    other.cancel()
    assert await outcomes([other]) == [asyncio.CancelledError]


async def test_max_wait_ends():
    assert await outcomes(map(batched(plain, max_wait=0.002), [1, 2.5])) == [2, 5]


async def test_shapes_dtypes_and_devices_do_not_mix():
    seen = []

    @batched
    async def note(x):
        seen.append((x.shape, x.dtype.name, x.device))
        return x

    pinned = aa.asarray([1], device="cpu_pinned")
    assert await outcomes(map(note, [[1], [1, 2], [1.5], pinned, [2], []])) == [
        [1],
        [1, 2],
        [1.5],
        [1],
        [2],
        [],
    ]
    assert sorted(seen) == [
        ((1, 0), "float32", "cpu"),
        ((1, 1), "float32", "cpu"),
        ((1, 1), "int64", "cpu_pinned"),
        ((1, 2), "int64", "cpu"),
        ((2, 1), "int64", "cpu"),
    ]


async def test_a_burst_fills_its_batches():
    model = Model(go=True)
    assert await outcomes(map(model.predict, range(64))) == list(range(0, 128, 2))
    assert list(map(len, model.seen)) == [32, 32]


async def test_a_sparse_item_is_made_dense():
    fallback.warned.clear()
    with pytest.warns(aa.StorageFallbackWarning):
        call = batched(plain)(aa.eye(2).tostype("csr"))
    assert await outcomes([call]) == [[[2, 0], [0, 2]]]


async def test_an_item_counts_with_its_value_at_the_call(gate):
    ours, theirs, slow = aa.ones(1), np.ones(1, np.float32), pending(gate, shape=1)
    calls = list(map(batched(plain), [ours, theirs, slow]))
    ours += 1
    theirs += 1
    slow += 1
    gate.set()
    assert await outcomes(calls) == [[2]] * 3


async def test_a_slow_or_failed_item_affects_no_other(gate):
    double = batched(plain)
    slow = asyncio.create_task(double(aa.nonzero(pending(gate, shape=2))[0]))
    assert await outcomes([double(failed(1)), double([1.0])]) == [KernelError, [2]]
    gate.set()
    assert await outcomes([slow]) == [[0, 2]]


async def test_a_result_whose_shape_depends_on_the_data():
    @batched
    async def through_numpy(x):
        return aa.apply(np.negative, x)

    assert await outcomes(map(through_numpy, [1, 2])) == [-1, -2]


async def test_a_plain_function_blocks_no_loop(gate):
    loop, started = asyncio.get_running_loop(), asyncio.Event()

    @batched
    def slow(x):
        loop.call_soon_threadsafe(started.set)
        assert gate.wait(PATIENCE)
        return np.asarray(x) + 1

    call = asyncio.create_task(slow(1))
    await started.wait()
    gate.set()
    assert await outcomes([call]) == [2]


async def test_a_scikit_learn_model():
    from sklearn.linear_model import LogisticRegression

    features = np.array([[0.0], [1], [8], [9]])
    model = LogisticRegression().fit(features, [0, 0, 1, 1])
    calls = map(batched(model.predict), [*features, np.array([np.nan])])
    assert await outcomes(calls) == [*model.predict(features), ValueError]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("levels", "expected"),
    [((0, 5, -1), ["batch", "rival"]), ((0, 2, 1), ["rival", "batch"])],
)
async def test_a_batch_runs_at_its_callers_highest_priority(levels, expected, is_async, gate):
    aa.configure(workers=1)
    order = []

    def double(x):
        order.append("batch")
        return x * 2

    async def double_async(x):
        return await aa.engine.push(lambda: double(x))

    fn, calls = batched(double_async if is_async else double), []
    for level in levels:
        with aa.priority(level):
            calls.append(fn(1))
    occupy(gate)
    rival = aa.engine.push(lambda: order.append("rival"), priority=3)
    answers = asyncio.ensure_future(outcomes(calls))
    await await_waiters(1)
    gate.set()
    assert await answers == [2, 2, 2]
    await rival
    assert order == expected


async def test_a_batch_of_low_priorities_stays_low():
    fn = batched(lambda x: x * 0 + current_priority.get())
    calls = []
    for level in (-3, -2):
        with aa.priority(level):
            calls.append(fn(1))
    assert await outcomes(calls) == [-2, -2]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_batch_inherits_no_context(is_async):
    user = contextvars.ContextVar("user", default=None)

    def check(x):
        assert (user.get(), aa.zeros(1).device, np.geterr()["divide"]) == (None, "cpu", "warn")
        user.set("an earlier batch")
        return x

    async def check_async(x):
        return check(x)

    fn = batched(check_async if is_async else check, max_size=1)
    user.set("a caller")
    with aa.default_device("cpu_pinned"), np.errstate(divide="raise"), aa.autograd.record():
        assert await outcomes(map(fn, [1, 2])) == [1, 2]


class Scaler:
    unbound = batched(np.negative)

    def __init__(self, factor):
        self.factor = factor

    @batched
    def scale(self, x):
        return x * self.factor + len(x) * 100


async def test_each_instance_has_its_own_batches_and_is_not_kept():
    two, three = Scaler(2), Scaler(3)
    calls = [two.scale(1), three.scale(1), Scaler.scale(two, x=2), two.scale(3), two.unbound(1)]
    assert await outcomes(calls) == [202, 103, 104, 206, -1]
    await turns()
    alive = weakref.ref(two)
    del two, calls
    assert alive() is None


async def test_nothing_waits_for_the_collector():
    batches = []

    @batched
    async def keep(x):
        batches.append(weakref.ref(x))
        if 0 in await x.tolist():
            raise KernelError
        return x

    gc.disable()
    try:
        row = weakref.ref(await keep(1))
        with pytest.raises(KernelError):
            await keep(0)
        await turns()
        assert [ref() for ref in (row, *batches)] == [None] * 3
    finally:
        gc.enable()


def test_loops_on_several_threads():
    together = threading.Barrier(2, timeout=PATIENCE)

    @batched
    def meet(x):
        together.wait()
        return x

    with ThreadPoolExecutor(2) as pool:
        assert [int(row) for row in pool.map(asyncio.run, [meet(1), meet(2)])] == [1, 2]


def test_from_import_time_and_after_loops_that_ended_in_a_batch():
    script = """
        import sys
        import aarray as aa
        assert not {"asyncio", "aarray.serve", "aarray.testing"} & set(sys.modules)
        import asyncio

        @aa.serve.batched(max_size=1)
        async def double(x):
            if not x[0]:
                await asyncio.Event().wait()
            return x * 2

        async def leave():
            global callers
            callers = [asyncio.create_task(double(0)) for _ in range(3)]
            for _ in range(5):
                await asyncio.sleep(0)

        for _ in range(2):
            asyncio.run(leave())
            print(int(asyncio.run(double(4))), aa.stats()["batch_queue"])
    """
    assert run_script(script).split() == ["8", "0"] * 2
