import asyncio
import io
import os
import threading
import warnings

import numpy as np
import pytest

import aarray as aa
from tests.support.cluster import until_kept


async def test_calls_keep_their_order_among_writes(cluster, mode):
    x, w = aa.reshape(aa.arange(14.0), (7, 2)), aa.ones((2, 3))
    expected = np.arange(14.0).reshape(7, 2)
    first = cluster.apply(np.negative, x[::-1], shape=(7, 2), dtype=aa.float32)
    x += 1
    second = cluster.map_rows(np.matmul, x, w, shape=(7, 3), dtype=aa.float32)
    w *= 0
    first += 1
    # Neither of the inner shapes is known at the call.
    third = cluster.map_rows(np.square, cluster.apply(np.transpose, second))
    assert await first.tolist() == (1 - expected[::-1]).tolist()
    assert await third.tolist() == (((expected + 1) @ np.ones((2, 3))).T ** 2).tolist()


async def test_rows_go_to_every_worker(cluster):
    pids = await cluster.map_rows(lambda rows: [os.getpid()] * len(rows), aa.zeros(5)).tolist()
    assert len(pids) == 5 and len(set(pids) - {os.getpid()}) == 2
    for length in (0, 1):
        assert (await cluster.map_rows(np.exp, aa.zeros((length, 3)))).shape == (length, 3)


async def test_every_kind_of_input(cluster):
    values = np.arange(16, dtype=np.float32).reshape(4, 4)
    x = aa.asarray(values)
    for given in (values, x.T, x[1, 1], x > 3, x.astype(aa.bfloat16), x.to_layout("ba")):
        local, found = aa.apply(np.copy, given), cluster.apply(np.copy, given)
        assert await found.tolist() == await local.tolist() and found.dtype == local.dtype
    with warnings.catch_warnings(action="ignore", category=aa.StorageFallbackWarning):
        dense = cluster.apply(np.copy, x.tostype("csr"))
    assert await dense.tolist() == values.tolist()
    table = np.arange(50_000)
    assert await cluster.apply(lambda: table[-1]).item() == table[-1]


async def test_waiting_holds_no_worker_and_no_lock(cluster, remote_gate):
    aa.configure(workers=1)
    x, w = aa.ones(100_000), aa.ones(100_000)
    slow = cluster.apply(remote_gate.before(np.negative), x)
    behind = cluster.apply(np.subtract, slow, w)
    await remote_gate.entered()
    x += 5
    w += 5
    assert await aa.max(x + w).item() == 12 and not slow.is_ready
    with pytest.raises(aa.DeadlockError):
        np.asarray(slow)
    remote_gate.open()
    assert await aa.max(await behind).item() == -2


async def test_a_thread_may_call_and_block(cluster):
    assert await asyncio.to_thread(lambda: float(cluster.apply(np.sum, aa.ones(4)))) == 4


async def test_failures_follow_the_data(cluster):
    def broken(values):
        raise KeyError("no such row")

    x = aa.ones(4)
    failed = cluster.map_rows(broken, x, shape=4, dtype=aa.float32)
    for result in (failed, failed + 1, cluster.apply(np.copy, failed)):
        with pytest.raises(KeyError, match="no such row") as caught:
            await result
        assert "cluster.map_rows(broken), submitted at" in caught.value.__notes__[-1]
        assert "in broken" in caught.value.__notes__[-1]
    with np.errstate(divide="raise"):
        divided = cluster.apply(lambda v: v / 0, x)
    for result, kind, message in [
        (divided, FloatingPointError, "divide"),
        (cluster.apply(lambda v: v.fill(0), x), ValueError, "read-only"),
        (cluster.apply(lambda: __import__("sys").exit(3)), aa.AarrayError, "SystemExit"),
        (cluster.apply(np.copy, x, shape=3), ValueError, r"\(4,\), not \(3,\)"),
        (cluster.map_rows(np.copy, x, dtype=aa.int8), TypeError, "float32, not int8"),
        (cluster.map_rows(np.sum, x), ValueError, r"shape \(\) for 2 rows"),
        (cluster.map_rows(np.diag, aa.ones(3)), ValueError, "cannot be joined"),
    ]:
        with pytest.raises(kind, match=message):
            await result
    assert await cluster.apply(np.copy, x).tolist() == [1] * 4


async def test_the_handler_of_errstate_hears_of_a_workers_problems(cluster):
    x, heard, log = aa.arange(4.0), [], io.StringIO()
    with np.errstate(all="call", call=lambda *problem: heard.append(problem)):
        called = cluster.map_rows(lambda v: v / 0, x)
    with np.errstate(divide="log", invalid="ignore", call=log):
        logged = cluster.apply(lambda v: v / 0, x)
    for result in (called, logged):
        np.testing.assert_array_equal(await result.numpy(), [np.nan, np.inf, np.inf, np.inf])
    assert heard == [("divide by zero", 1), ("invalid value", 8)]
    assert log.getvalue() == "Warning: divide by zero encountered in cluster.apply(<lambda>)\n"


async def test_errstate_with_no_handler_says_so(cluster):
    with np.errstate(all="call"):
        results = [cluster.apply(lambda v: v / 0, aa.ones(4)), aa.ones(1_000_000) / 0]
    for result in results:
        with pytest.raises(NameError, match=r"divide by zero.*but no call="):
            await result


async def test_mistakes_raise_at_the_call(cluster):
    lock, x = threading.Lock(), aa.ones(3)
    queued = aa.stats()["queued"]
    with pytest.raises(TypeError, match=r"cluster\.apply: fn must be a plain"):
        cluster.apply(asyncio.sleep, x)
    with pytest.raises(TypeError, match="cannot pickle"):
        cluster.apply(lambda: lock)
    with pytest.raises(ValueError, match="no rows"):
        cluster.map_rows(np.copy, 1.0)
    with pytest.raises(ValueError, match=r"3 rows, but shape is \(2,\)"):
        cluster.map_rows(np.copy, x, shape=2)
    assert aa.stats()["queued"] == queued


async def test_gradients_are_given_or_refused(cluster):
    x = aa.arange(3.0)
    x.attach_grad()
    like = {"shape": 3, "dtype": x.dtype}
    with aa.autograd.record():
        y = aa.sum(cluster.map_rows(np.square, x, grad=lambda g, y, x: 2 * g * x, **like))
        z = aa.sum(cluster.apply(np.square, x, **like))
    await y.backward()
    assert await x.grad.tolist() == [0, 2, 4]
    with pytest.raises(Exception, match="grad="):
        await z.backward()


async def test_unreachable_work_is_cancelled_remotely(cluster, client, remote_gate, tmp_path):
    ran = tmp_path / "ran"
    busy = cluster.map_rows(remote_gate.before(np.copy), aa.ones(2))
    await remote_gate.entered(2)
    await until_kept(client, 4)
    unwanted = cluster.apply(np.copy, cluster.apply(lambda: ran.touch() or 1))
    await until_kept(client, 5)
    del unwanted
    await until_kept(client, 4)
    remote_gate.open()
    assert await busy.tolist() == [1, 1]
    await cluster.map_rows(np.copy, busy)
    assert not ran.exists()


async def test_dropping_calls_harms_no_other(cluster):
    x = aa.arange(4.0)
    results = [cluster.apply(np.add, x, at) for at in range(16)]
    while results:
        at = len(results) - 1
        assert await results.pop().tolist() == [at, at + 1, at + 2, at + 3]
        results.pop()


async def test_a_profile_has_the_call_and_its_time_away(cluster):
    async with aa.profile() as profile:
        await cluster.apply(np.negative, aa.ones(2))
    assert any(row.startswith("cluster.apply(negative) ") for row in str(profile).splitlines())
