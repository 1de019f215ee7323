import asyncio
import threading

import numpy as np
import pytest

import aarray as aa
from tests.support.watching import Seen


def test_it_shows_the_views_that_were_used_and_inputs_as_they_were(mode):
    x, seen = aa.arange(4.0), Seen()
    with aa.monitor(seen):
        x[:2] += 10
        total = aa.sum(x[1:])
        found = aa.apply(np.flatnonzero, x[2:])
    assert seen["add"] == ([[0, 1], 10], [[10, 11]])
    assert seen["sum"] == ([[11, 2, 3]], [16]) and float(total) == 16
    assert seen["apply(flatnonzero)"] == ([[2, 3]], [[0, 1]]) and found.is_ready


async def test_large_operations_are_not_fused(mode):
    x, seen = await aa.ones(300_000), []
    fused = aa.stats()["fused"]
    async with aa.monitor(lambda op: seen.append((op.name, op.outputs[0][-1], op.label))):
        with aa.label("block"):
            y = (x + 1) * 3 - 2
    assert seen == [("add", 2, "block"), ("multiply", 6, "block"), ("subtract", 4, "block")]
    assert aa.stats()["fused"] == fused and y.is_ready


def test_what_copy_from_writes_is_an_output():
    x, seen = aa.zeros(3), Seen()
    with aa.monitor(seen):
        x[1:].copy_from(np.ones(2))
    assert seen == {"copy_from": ([], [[1, 1]])}


def test_a_reduction_of_rows_has_its_own_shape():
    x, shapes = aa.ones((400, 400)), {}
    with aa.monitor(lambda op: shapes.update({op.name: op.outputs[0].shape})):
        total = aa.sum(x, axis=1)
    assert shapes["sum"] == total.shape == (400,)


async def test_tiny_work_still_ends_at_its_call():
    threads = []
    with aa.monitor(lambda op: threads.append(threading.current_thread())):
        assert float(aa.ones(()) + 1) == 2
    assert set(threads) == {threading.current_thread()}


async def test_work_is_shown_even_if_it_ends_after_the_block(gate):
    seen, x = Seen(), aa.ones(1)
    aa.engine.push(gate.wait, reads=[x.var], writes=[x.var])
    with aa.monitor(seen):
        y = -x
    z = y + 1
    gate.set()
    await z
    assert seen == {"negative": ([[1]], [[-1]])}


async def test_other_tasks_are_not_shown():
    async def other():
        return await aa.exp(aa.ones(1))

    seen, task = Seen(), asyncio.create_task(other())
    with aa.monitor(seen):
        await task
    assert not seen


@pytest.mark.parametrize("size", [2, 200_000])
def test_a_callback_that_raises_or_writes_harms_nothing(mode, size, caplog):
    def spoil(op):
        for values in op.outputs:
            values[...] = -1

    with aa.monitor(spoil), aa.monitor(lambda op: pytest.fail("no")):
        y = aa.ones(size) + 1
    assert (np.asarray(y) == 2).all()
    assert caplog.text.count("A monitor failed") == 2


def test_a_callbacks_own_calls_are_not_shown():
    x, names = aa.ones(2), []
    with aa.monitor(lambda op: names.append((op.name, float(aa.sum(aa.asarray(op.outputs[0])))))):
        y = x + 1
    assert names == [("add", 4)] and y.is_ready


def test_sparse_arrays_are_shown_dense():
    x, seen = aa.eye(2).tostype("csr"), Seen()
    with aa.monitor(seen):
        y = x * 2
    assert seen["multiply"][1] == [[[2, 0], [0, 2]]] and y.stype == "csr"


def test_gradients_are_shown_and_unchanged():
    x, names = aa.asarray([0.0, 1.0]), []
    x.attach_grad()
    with aa.monitor(lambda op: names.append(op.name)):
        with aa.autograd.record():
            y = aa.sum(aa.sin(x))
        y.backward()
    assert "cos" in names
    np.testing.assert_allclose(np.asarray(x.grad), np.cos([0, 1]), rtol=1e-6)


@pytest.mark.parametrize("callback", [None, asyncio.sleep])
def test_the_callback_must_be_a_plain_function(callback):
    with pytest.raises(TypeError, match="monitor: callback"):
        aa.monitor(callback)
