"""A reorder's place in line, and holds on arrays that have a layout."""

import asyncio
import threading

import numpy as np
import pytest

import aarray as aa
from aarray.backends.cpu import CpuBackend
from tests.support.engine import elsewhere
from tests.support.layouts import check, laid, physical, values

tags = pytest.mark.parametrize("tag", ["nhwc", "nChw8c"])


async def settled(x, expected, tag):
    await asyncio.to_thread(check, x, expected, tag)


async def test_promise_3_a_reorder_locks_as_a_write_and_keeps_the_version(gate):
    host = values()
    x = aa.asarray(host)
    next_write = x.var.watch()
    aa.engine.push(gate.wait, reads=[x.var])
    task = x.reorder("nChw8c")
    later = x.numpy()
    await aa.engine.push(lambda: None)
    assert not task.done() and not later.done()
    assert (x.version, x.layout, next_write.site) == (0, aa.Layout("nChw8c"), None)
    gate.set()
    assert await task is None
    np.testing.assert_array_equal(await later, host)
    assert x.version == 0


def test_a_reorder_inside_a_read_hold_changes_nothing():
    x = aa.asarray(values())
    with x.read(), pytest.raises(aa.DeadlockError):
        x.reorder("nhwc")
    check(x, values(), None)


def test_promise_7_a_reorder_keeps_a_failure(mode):
    host = values()
    x = laid(host, "nhwc")
    x += aa.one_hot(5, 3)
    for wait in (x.reorder("nChw8c"), x.wait_to_read()):
        with pytest.raises(IndexError):
            wait.result()
    x.recover().wait_to_read().result()
    check(x, host, "nhwc")


async def test_a_reorder_in_the_middle_of_a_chain(tiny_tiles):
    x = aa.asarray(values()) * 2
    x.reorder("nChw8c")
    x += 1
    y = x * 3
    del x
    await settled(y, values() * 6 + 3, "nChw8c")


def test_promise_10_shared_memory_is_never_reordered_in_place():
    exported = aa.asarray(values())
    np.from_dlpack(exported)
    for x in (exported, aa.asarray(values(), copy=False)):
        with pytest.raises(ValueError, match="shared"):
            x.reorder("nhwc")
        x.reorder("nchw").result()
        check(x.to_layout("nhwc"), values(), "nhwc")


def test_an_export_ahead_in_line_fails_the_reorder():
    x = aa.asarray(values())
    with x.read():
        task = elsewhere(lambda: x.reorder("nhwc"))
        exported = np.from_dlpack(x)
    with pytest.raises(ValueError, match="shared"):
        task.result()
    check(x, values(), None)
    assert aa.shares_memory(x, exported)


@tags
@pytest.mark.parametrize("on_worker", [False, True])
async def test_holds_see_plain_copies(tag, on_worker, request):
    if on_worker:
        request.getfixturevalue("tiny_tiles")
    host = values()
    x = await laid(host, tag)
    async with x[:, 1:].read() as seen, x.read(raw=True) as raw:
        assert seen.flags.c_contiguous and not seen.flags.writeable
        np.testing.assert_array_equal(seen, host[:, 1:])
        np.testing.assert_array_equal(raw, physical(host, tag))
    async with aa.hold(read=[x[0]], write=[x, x[1]]) as (first, whole, second):
        assert whole.flags.c_contiguous and x.layout == aa.Layout(tag)
        whole += 1
        second += first
    host += 1
    host[1] += host[0]
    await settled(x, host, tag)
    with x[2].write() as third:
        third[...] = host[2] = -1
    await settled(x, host, tag)


@tags
async def test_an_error_in_a_write_hold_keeps_the_layout(tag):
    x = laid(values(), tag)
    with pytest.raises(KeyError):
        async with x.write():
            raise KeyError
    with pytest.raises(KeyError):
        await x.recover()
    await settled(aa.copyto(x, values()), values(), tag)


@tags
async def test_holds_overlap_inside_a_pushed_function(tag, tiny_tiles):
    x = laid(values(), tag)

    async def increment(row):
        async with x[row].write() as seen:
            await asyncio.sleep(0)
            seen += 1

    async def all_rows():
        await asyncio.gather(*map(increment, range(3)))

    await aa.engine.push(all_rows, reads=[x.var], writes=[x.var])
    await settled(x, values() + 1, tag)


@pytest.mark.parametrize("copy", ["in", "back"])
async def test_promise_8_cancelling_a_holds_copy_loses_nothing(copy, gate, tiny_tiles, monkeypatch):
    x, reached = await laid(values(), "nChw8c"), threading.Event()
    reorder, loop_thread = CpuBackend.reorder, threading.current_thread()

    def stalled(backend, target, source):
        is_chosen = (target.layout is None) == (copy == "in")
        if is_chosen and threading.current_thread() is not loop_thread and not reached.is_set():
            reached.set()
            gate.wait()
        reorder(backend, target, source)

    async def increment():
        async with x.write() as seen:
            seen += 1

    monkeypatch.setattr(CpuBackend, "reorder", stalled)
    task = asyncio.ensure_future(increment())
    await asyncio.to_thread(reached.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await x.__imul__(2)
    gate.set()
    await aa.wait_all()
    await settled(x, 2 * (values() + (copy == "back")), "nChw8c")
