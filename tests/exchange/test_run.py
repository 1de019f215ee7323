"""`aa.run`: a foreign function in its arrays' turn."""

import asyncio
import collections
import contextvars
import functools
import threading
import weakref

import anyio
import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_array_equal

import aarray as aa
from aarray import autograd
from tests.support import layouts
from tests.support.arrays import (
    KernelError,
    counted,
    failed,
    needs_prompt_frees,
    next_line,
    pending,
)
from tests.support.waiting import PATIENCE, occupy, until
from tests.support.watching import Seen, Trace

Pair = collections.namedtuple("Pair", "left right")


def fill(values, value=7):
    values[...] = value


def fail(*_):
    raise KernelError("no value")


async def test_it_gives_what_the_function_returns(mode):
    peaks, found = await aa.run(scipy.signal.find_peaks, aa.asarray([0, 2, 0, 5, 0]), height=3)
    assert (peaks.tolist(), found["peak_heights"].tolist()) == ([3], [5])
    assert await aa.run(lambda: None) is None
    assert await aa.run(dict, fn=1, shape=2) == {"fn": 1, "shape": 2}


def test_it_runs_on_a_worker():
    assert aa.run(threading.current_thread).result().name.startswith("aarray-worker")


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_it_works_on_any_loop(backend, mode):
    async def main():
        return await aa.run(np.sum, aa.ones(200_000) * 2)

    assert anyio.run(main, backend=backend) == 400_000


def test_it_takes_its_place_at_the_call(gate):
    x = pending(gate, shape=2)
    before = aa.run(np.sum, x)
    aa.run(fill, x[1:], writes=[x[1:]])
    between = aa.run(np.sum, a=x)
    x += 1
    assert x.version == 2
    gate.set()
    assert (before.result(), between.result(), x.tolist().result()) == (2, 8, [2, 8])


def test_an_array_of_unknown_shape_does_not_block_the_call(gate):
    task = aa.run(len, aa.apply(np.unique, pending(gate)))
    gate.set()
    assert task.result() == 1


def test_views_share_memory_and_only_writes_are_writable():
    x = aa.arange(6.0)

    def look(whole, again, part):
        whole[1] = 10
        return [each.flags.writeable for each in (whole, again, part)], part.tolist()

    assert aa.run(look, x, x, x[1::2], writes=[x]).result() == ([True, True, False], [10, 3, 5])
    with pytest.raises(ValueError, match="read-only"):
        aa.run(fill, x).result()
    assert_array_equal(x, [0, 10, 2, 3, 4, 5])


def test_reshaping_a_view_leaves_the_array_alone():
    x = aa.zeros(4)
    aa.run(lambda values: values.resize(2, 2), x, writes=[x]).result()
    assert np.asarray(x).shape == (4,)


def test_nested_arrays_arrive_as_views(gate):
    x, y = pending(gate, shape=2), aa.zeros(2)
    given = collections.defaultdict(list, pair=Pair([x], "text"))

    def copy(source, *, to):
        assert (type(source), type(source["pair"])) == (collections.defaultdict, Pair)
        to[0][...] = source["pair"].left[0]

    task = aa.run(copy, given, to=(y,), writes=iter([y]))
    assert given["pair"].left[0] is x
    given.clear()
    gate.set()
    task.result()
    assert_array_equal(y, [1, 1])


def test_a_snapshot_of_weights_arrives_as_a_dict():
    snapshot = aa.serve.Weights({"w": aa.ones(2)}).snapshot()
    assert aa.run(lambda weights: type(weights["w"]), snapshot).result() is np.ndarray


def test_other_values_arrive_as_they_are():
    circular, deep = [], []
    circular.append(circular)
    for _ in range(5000):
        deep = [deep]
    given = [], {"a": [1]}, np.zeros(2), circular, deep
    returned = aa.run(lambda x, *others: others, aa.ones(2), *given).result()
    assert [*map(id, returned)] == [*map(id, given)]


@pytest.mark.parametrize("writes", [False, True])
def test_a_result_that_aliases_an_array_is_copied(writes):
    x, own = aa.ones(4), np.zeros(2)
    task = aa.run(lambda v: (v, [{"k": Pair(v[::-1], own)}]), x, writes=[x] * writes)
    (x.__iadd__(1)).wait_to_read().result()
    whole, [inner] = task.result()
    assert whole.tolist() == inner["k"].left.tolist() == [1] * 4
    assert inner["k"].right is own
    whole[...] = 9
    assert aa.run(np.ravel, x).result().flags.owndata
    assert_array_equal(x, [2] * 4)


def test_a_view_that_is_kept_never_shows_another_array(tiny_tiles):
    kept = []
    aa.run(kept.append, aa.full(64, 3.0) + 0).result()
    for _ in range(4):
        np.asarray(aa.full(64, 5.0) + 0)
    assert kept[0].tolist() == [3] * 64


@pytest.mark.parametrize("tag", layouts.TAGS)
def test_a_layout_is_hidden_and_kept(tag):
    expected = layouts.values()
    x = layouts.laid(expected, tag)
    assert_array_equal(aa.run(lambda v: v, x[1:]).result(), expected[1:])
    task = aa.run(lambda part, whole: fill(part) or whole, x[:, 3], x, writes=[x[:, 3]])
    expected[:, 3] = 7
    assert_array_equal(task.result(), expected)
    layouts.check(x, expected, tag)


def test_a_sparse_array_is_read_from_a_copy_and_never_written(monkeypatch):
    monkeypatch.setattr("aarray.sparse.fallback.warned", {})
    x = aa.eye(3).tostype("csr")
    with pytest.warns(aa.StorageFallbackWarning, match="run"):
        assert aa.run(np.trace, x).result() == 3
    with pytest.raises(TypeError, match="run: the array is stored as csr"):
        aa.run(fill, x, writes=[x])


def test_an_exception_fails_the_task_and_the_writes_alone(mode):
    x, y = aa.ones(2), aa.ones(2)
    line = next_line()
    task = aa.run(fail, x, y, writes=[y])
    for each in (task, y.numpy(), y.recover().numpy()):
        with pytest.raises(KernelError) as caught:
            each.result()
        assert f"test_run.py:{line}" in caught.value.__notes__[0]
        assert "run(fail)" in caught.value.__notes__[0]
    assert_array_equal(x, [1, 1])


def test_a_failed_input_skips_the_call_and_its_writes_can_be_recovered():
    calls, y = [], aa.ones(2)
    for arguments in ([failed(), y], [y]):
        with pytest.raises(KernelError):
            aa.run(calls.append, arguments, writes=[y]).result()
    assert (calls, y.recover().tolist().result()) == ([], [1, 1])


async def test_a_scope_waits_for_it_and_raises_its_failure():
    x = aa.ones(2)
    with pytest.raises(KernelError):
        async with aa.scope():
            aa.run(fail, x, writes=[x])


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "plain function", lambda x: aa.run("sum", x)),
        (TypeError, "plain function", lambda x: aa.run(coroutine)),
        (TypeError, "plain function", lambda x: aa.run(functools.partial(coroutine))),
        (TypeError, "list of Array", lambda x: aa.run(fill, x, writes=x)),
        (TypeError, "list of Array", lambda x: aa.run(fill, x, writes=None)),
        (TypeError, "ndarray", lambda x: aa.run(fill, x, writes=[np.ones(2)])),
        (ValueError, "not among the arguments", lambda x: aa.run(fill, x[1:], writes=[x])),
        (
            ValueError,
            "read-only",
            lambda x: aa.run(fill, y := aa.broadcast_to(x, (2, 2)), writes=[y]),
        ),
    ],
)
def test_a_mistake_is_raised_at_the_call(error, message, call):
    x = aa.ones(2)
    with counted() as change, pytest.raises(error, match=f"run: .*{message}"):
        call(x)
    assert (change["queued"], x.version) == (0, 0)


def test_a_returned_coroutine_is_an_error():
    with pytest.raises(TypeError, match="returned a coroutine"):
        aa.run(lambda: coroutine()).result()


def test_it_is_refused_in_a_compiled_function():
    with pytest.raises(aa.AarrayError, match=r"aa\.run at .*test_run\.py.*aa\.apply"):
        aa.compile(lambda x: aa.run(np.sum, x))(aa.ones(2))


@needs_prompt_frees
async def test_a_cancelled_call_is_dropped_unless_it_writes(gate):
    calls, x = [], pending(gate)

    async def request(name, x):
        await aa.run(lambda _: calls.append(name), x, writes=[x] if name == "writes" else [])

    tasks = [asyncio.create_task(request(name, x)) for name in ("reads", "writes")]
    await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    del task, tasks, x
    await asyncio.sleep(0)
    gate.set()
    await aa.wait_all()
    assert calls == ["writes"]


async def test_cancelling_a_running_call_leaves_it_its_lock(gate):
    x, started = aa.zeros(2), threading.Event()
    task = aa.run(lambda v: (started.set(), gate.wait(PATIENCE), fill(v)), x, writes=[x])
    assert started.wait(PATIENCE)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 0)
    after = x.tolist()
    assert not after.done()
    gate.set()
    assert await after == [7, 7]


@needs_prompt_frees
def test_a_finished_task_keeps_no_argument():
    x, other = aa.ones(2), threading.Event()
    refs = weakref.ref(x), weakref.ref(other)
    task = aa.run(lambda *_: 1, x, other)
    del x, other
    assert task.result() == 1
    until(lambda: [ref() for ref in refs] == [None, None])


def test_many_that_block_do_not_stop_kernels(gate):
    tasks = [aa.run(gate.wait, PATIENCE) for _ in range(50)]
    assert aa.sum(aa.ones(1 << 20) + 1).item().result() == 1 << 21
    assert not any(task.done() for task in tasks)
    gate.set()
    assert all(task.result() for task in tasks)


def test_calls_may_wait_for_one_another():
    def count(n):
        return n and 1 + aa.run(count, n - 1).result()

    assert aa.run(count, 8).result(PATIENCE) == 8


def test_waiting_for_its_own_write_is_a_deadlock():
    x = aa.ones(2)
    with pytest.raises(aa.DeadlockError):
        aa.run(lambda _: (x + 1).numpy().result(), x, writes=[x]).result(PATIENCE)


def test_a_higher_priority_starts_first(gate):
    aa.configure(workers=1)
    occupy(gate)
    order = []
    tasks = [aa.run(order.append, "ordinary")]
    with aa.priority(1):
        tasks.append(aa.run(order.append, "urgent"))
    gate.set()
    for task in tasks:
        task.result()
    assert order == ["urgent", "ordinary"]


def test_it_gets_a_copy_of_the_context(mode):
    name = contextvars.ContextVar("name")
    name.set("caller")
    with np.errstate(divide="raise"):
        task = aa.run(lambda: (name.get(), np.geterr()["divide"], name.set("function")))
    assert (*task.result()[:2], name.get()) == ("caller", "raise", "caller")


def test_a_backward_pass_notices_its_write_to_a_recorded_result():
    x = aa.ones(2)
    x.attach_grad()
    with autograd.record():
        y = x + x
        assert aa.run(np.sum, y).result() == 4
        aa.run(fill, y, writes=[y])
        loss = aa.sum(y)
    with pytest.raises(aa.AarrayError, match="a write that was not recorded"):
        loss.backward()


def test_profiles_and_monitors_see_it(tmp_path):
    x, y, seen = aa.ones(2), aa.zeros(3), Seen()
    with aa.profile(tmp_path / "trace.json"), aa.monitor(seen):
        aa.run(functools.partial(np.copyto), y[1:], x, writes=[y[1:]]).result()
    assert seen["run(copyto)"] == ([[1, 1]], [[1, 1]])
    assert Trace(tmp_path / "trace.json").lane("run(copyto)").startswith("aarray-worker")


async def test_with_the_plugin_a_batch_and_warm_up(aarray_engine):
    @aa.serve.batched
    async def totals(rows):
        return await aa.run(np.sum, rows, axis=1)

    async with aa.warm_up():
        found = await asyncio.gather(*(totals(np.full(3, n)) for n in range(4)))
    assert [await aa.asarray(total).item() for total in found] == [0, 3, 6, 9]
