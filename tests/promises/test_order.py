"""Promises 1 to 3: call order, submitting and waiting, locks and versions."""

import asyncio
import copy
import pickle
import threading

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from tests.support.arrays import (
    KernelError,
    N,
    counted,
    failed,
    flush,
    opened_by_a_waiter,
    pending,
    recorded_warnings,
)
from tests.support.waiting import PATIENCE, occupy


def program(xp, x):
    before = x * 2
    rows = x.reshape(4, 4)
    rows[1:] += rows[:-1]
    middle = xp.sum(rows, axis=0)
    rows[...] = rows.T
    x[::2] -= before[1::2]
    x *= 3
    return before, middle, x, rows @ rows


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("device", ["cpu", "cpu_pinned"])
def test_promise_1_values_are_those_of_running_each_call_to_its_end(path, mode, workers, device):
    aa.configure(workers=workers)
    with recorded_warnings():
        results = program(aa, aa.arange(16.0, device=device))
        for result, expected in zip(results, program(np, np.arange(16.0)), strict=True):
            np.testing.assert_array_equal(result, expected)


async def test_promise_1_a_slow_read_sees_the_value_from_before_a_quick_write(path, gate):
    x = aa.ones(N)
    total = x + pending(gate)
    x[...] = 100
    await flush()
    gate.set()
    assert await total.tolist() == [2] * N
    assert await x.tolist() == [100] * N


async def test_promise_1_calls_with_no_await_between_them_are_atomic(path):
    left, right = aa.full(N, 100.0), aa.zeros(N)

    async def transfer():
        for _ in range(10):
            left[...] -= 1
            right[...] += 1
            await asyncio.sleep(0)

    async def audit():
        return [await (left + right).tolist() for _ in range(10)]

    *_, totals = await asyncio.gather(transfer(), transfer(), audit())
    assert totals == [[100] * N] * 10
    assert await right.tolist() == [20] * N


def test_promise_1_single_calls_are_atomic_across_threads(path):
    x, seen = aa.zeros(N), []

    def work():
        for _ in range(50):
            aa.add(x, 1, out=x)
            seen.append(x.numpy())

    threads = [threading.Thread(target=work) for _ in range(3)]
    with recorded_warnings():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert x.tolist().result() == [150] * N
    assert all(np.ptp(snapshot.result()) == 0 for snapshot in seen)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
async def test_promise_1_the_copy_module_takes_its_place_in_line(tiny_tiles, gate, duplicate):
    x = pending(gate)
    early = duplicate(x)
    x += 1
    gate.set()
    late = duplicate(await x)
    del x
    late += 1
    assert await early.tolist() == [1] * N
    assert await late.tolist() == [3] * N


def test_promise_1_pickling_takes_its_place_in_line(gate):
    x = pending(gate)
    x += 1
    with opened_by_a_waiter(gate):
        saved = pickle.dumps(x)
    x += 1
    assert pickle.loads(saved).tolist().result() == [2] * N


async def test_promise_2_submitting_returns_at_once_and_await_waits(path, gate):
    y = aa.sum(aa.tanh(pending(gate, 0.0)) + 1)
    assert not y.is_ready
    gate.set()
    assert await y is y
    assert y.is_ready
    assert float(y) == N


@pytest.mark.parametrize("read", ["numpy", "item", "tolist"])
async def test_promise_2_a_snapshot_takes_its_place_when_it_is_made(path, gate, read):
    x = pending(gate, shape=())
    snapshot = getattr(x, read)()
    x += 1
    gate.set()
    await x
    assert await snapshot == 1


async def test_promise_2_metadata_is_settled_at_the_call(gate):
    y = aa.argmax(pending(gate, shape=(3, 4)).T, axis=0, keepdims=True).to_device("cpu_pinned")
    assert (y.shape, y.dtype, y.stype, y.device) == ((1, 3), np.int64, "default", "cpu_pinned")
    assert not y.is_ready


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda x: aa.add(x, np.ones(N + 1), out=x)),
        (TypeError, lambda x: aa.add(x, 1j, out=x)),
        (np.exceptions.AxisError, lambda x: aa.sum(x, axis=1)),
        (aa.DeviceError, lambda x: x.to_device("tape")),
        (ValueError, lambda x: x.numpy(out=np.empty(N + 1, np.float32))),
        (ValueError, lambda x: x.copy_from(np.ones(N + 1))),
        (ValueError, lambda x: x.item()),
    ],
)
def test_promise_2_a_mistake_is_raised_at_the_call_and_submits_nothing(gate, error, mistake):
    x = pending(gate)
    with counted() as change, pytest.raises(error):
        mistake(x)
    assert (x.version, change["queued"]) == (0, 0)


async def test_promise_2_a_size_that_depends_on_the_data_is_known_once_awaited():
    found = await aa.apply(np.flatnonzero, aa.asarray([0, 3, 0, 5]))
    with pytest.raises(ValueError, match="exactly one"):
        found.item()
    assert (found.shape, found.dtype) == ((2,), np.intp)
    assert await (found + 1).tolist() == [2, 4]


@pytest.mark.parametrize("need", [lambda x: x.shape, lambda x: (x + 1).shape, lambda x: x[:].shape])
async def test_promise_2_needing_that_size_earlier_blocks_with_a_warning(gate, need):
    found = aa.apply(np.flatnonzero, pending(gate))
    with opened_by_a_waiter(gate), pytest.warns(aa.BlockingWarning):
        assert need(found) == (N,)


async def test_promise_2_what_does_not_need_that_size_does_not_block(gate):
    found = aa.apply(np.flatnonzero, pending(gate))
    total, snapshot = aa.apply(np.sum, found), found.numpy()
    assert "pending" in repr(found)
    gate.set()
    assert await total.item() == (await snapshot).sum() == sum(range(N))


def test_promise_3_readers_share():
    x, both = aa.ones(N), threading.Barrier(2)
    readers = [aa.apply(lambda values: values[0] + both.wait(PATIENCE), x) for _ in range(2)]
    assert sorted(map(float, readers)) == [1, 2]


async def test_promise_3_a_writer_is_alone_and_the_first_to_come_is_served_first(path, gate):
    x = await aa.ones(N)
    occupy(gate, reads=[x])
    assert await (x + 0).tolist() == [1] * N
    x += 1
    later = x + 0
    await flush()
    assert not x.is_ready
    assert not later.is_ready
    gate.set()
    assert await later.tolist() == [2] * N


async def test_promise_3_a_view_shares_the_variable_of_its_base(path, gate):
    x = aa.zeros(N)
    views = [x[:8], x.reshape(4, 4).T, x.view("int32"), aa.broadcast_to(x, (2, N))]
    x[8:] = pending(gate, shape=8)
    for view in views:
        assert view.var is x.var
        assert (view.version, view.is_ready) == (1, False)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__iadd__(1),
        lambda x: x.__setitem__(0, 1),
        lambda x: aa.copyto(x, 1),
        lambda x: aa.add_n([x, x], out=x),
        lambda x: aa.assign([x[:2], x[2:]], [1, 2]),
        lambda x: x.copy_from(np.ones(N)),
        lambda x: x.recover(),
    ],
)
def test_promise_3_the_version_rises_by_one_when_a_write_is_submitted(gate, write):
    ready, waiting = aa.zeros(N), pending(gate)
    for x in (ready, waiting):
        assert x.version == 0
        write(x)
        assert x.version == 1


async def test_promise_3_reads_and_null_writes_leave_the_version(path):
    x = aa.zeros(N)
    await asyncio.gather(x + 1, x.numpy(), aa.add(x, 1, out=x, req="null"))
    async with x.read():
        pass
    assert x.version == 0


@pytest.mark.parametrize("key", [..., slice(1, None, 2), (None, slice(3, 4))])
async def test_promise_3_assigning_a_view_to_itself_submits_nothing(path, key):
    w = await aa.ones(N)
    with counted() as change:
        w[key] -= 1
    assert (w.version, change["inline"] + change["queued"]) == (1, 1)
    assert not np.any(await w[key].numpy())


async def test_promise_3_wait_to_read_waits_for_earlier_writes_alone(gate):
    x, later = pending(gate), threading.Event()
    reader = engine.push(lambda: later.wait(PATIENCE), reads=[x.var])
    wait = x.wait_to_read()
    x += 1
    await flush()
    assert not wait.done()
    gate.set()
    await wait
    assert not reader.done()
    later.set()


async def test_promise_3_wait_to_write_waits_for_earlier_reads_too(gate):
    x = aa.ones(N)
    reader = occupy(gate, reads=[x])
    wait = x.wait_to_write()
    await flush()
    assert not wait.done()
    gate.set()
    await wait
    assert reader.done()


@pytest.mark.parametrize("wait", ["wait_to_read", "wait_to_write"])
async def test_promise_3_waits_raise_the_failure_keep_no_lock_and_leave_the_version(wait):
    x = failed()
    kept = getattr(x, wait)()
    with pytest.raises(KernelError):
        await kept
    assert x.version == 0
    x[...] = 2
    kept = getattr(x, wait)()
    await kept
    x += 1
    assert await x.tolist() == [3] * N
    assert x.version == 2
