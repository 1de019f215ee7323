"""Gradients among tasks, threads, failures and limits."""

import asyncio
import threading
from contextvars import Context

import numpy as np
import pytest

import aarray as aa
from aarray.autograd import grad, is_recording, record, recorder
from aarray.core import recording
from tests.support.leaves import leaf, listed


def test_promise_7_a_failure_marks_the_gradient():
    x = leaf([1.0, 2.0])
    with record():
        y = x * aa.one_hot(5, 2)
    for waiting in (y.backward(), x.grad.numpy()):
        with pytest.raises(IndexError):
            waiting.result()


async def test_promise_9_backward_is_admitted_whole(gate):
    x = leaf([1.0])
    with record():
        y = x * aa.apply(lambda: gate.wait() and [2.0], shape=1, dtype=aa.float32) * 3 * 4
    aa.configure(max_pending=aa.stats()["pending"] + 1)
    written = y.backward(retain_graph=True)
    with pytest.raises(aa.OverloadedError, match="backward"):
        y.backward()
    gate.set()
    await written
    assert await x.grad.tolist() == [24]


async def test_promise_11_recording_follows_the_task():
    ended = asyncio.Event()

    async def observe():
        before = is_recording()
        await ended.wait()
        return before, is_recording()

    beside = asyncio.create_task(observe())
    with record():
        inside = asyncio.create_task(observe())
        await asyncio.sleep(0)
    with record():  # Another block, which is not theirs.
        ended.set()
        assert await asyncio.gather(beside, inside) == [(False, False), (True, False)]


async def test_two_tasks_that_train_the_same_weights_do_not_mix_their_gradients():
    w, both_recorded = leaf([0.0, 0.0], req="null"), asyncio.Barrier(2)

    async def train(direction):
        with record():
            loss = (w * direction).sum()
            await both_recorded.wait()
        step = await grad(loss, w)
        await aa.assign([w], [step], req="add")
        return await step.tolist()

    assert await asyncio.gather(train([1.0, 0.0]), train([0.0, 2.0])) == [[1, 0], [0, 2]]
    assert await w.tolist() == [1, 2]


async def test_recording_does_not_wait_for_a_shape(gate):
    x = leaf([1.0, 2.0])
    with record():
        y = x[aa.flatnonzero(aa.apply(lambda: gate.wait() and [0, 1], shape=2, dtype=int))]
    gate.set()
    assert await grad(await y, x).tolist() == [0, 1]


@pytest.mark.parametrize("first", [0, 1])
def test_a_head_that_is_a_grad_counts_as_of_the_call(first):
    xs = leaf([1.0], req="add"), leaf([1.0], req="add")
    for x in xs:
        x.grad[...] = 5
    with record():
        y = xs[0] + xs[1]
    y.backward(xs[first].grad)
    assert [listed(x.grad) for x in xs] == [[10], [10]]


@pytest.mark.parametrize("head", [None, 2.0])
@pytest.mark.parametrize("stype", ["default", "csr"])
def test_a_failed_forward_pass_updates_no_weights(stype, head):
    w = leaf(np.ones((3, 1)))
    with record():
        y = aa.nn.embedding([-1], w, sparse=True).tostype(stype)
    with pytest.raises(IndexError, match="negative"):
        aa.assign([w], [grad(y, w, head)], req="add").result()
    assert listed(w) == [[1], [1], [1]]


@pytest.mark.parametrize("moment", ["forward", "backward"])
def test_a_write_from_another_thread_during_a_call_is_noticed(moment, monkeypatch):
    w, factor = leaf([1.0]), aa.asarray([2.0])

    def write():
        thread = threading.Thread(target=Context().run, args=(factor.fill, 7))
        thread.start()
        thread.join()

    def run_and_write(run):
        results = recording.paused(run)
        write()
        return results

    def pass_on(head, y, x):
        if moment == "backward":
            write()
        return head

    with record():
        with monkeypatch.context() as patch:
            if moment == "forward":
                patch.setattr(recorder, "paused", run_and_write)
            product = w * factor
        y = aa.apply(np.copy, product, shape=(1,), dtype=w.dtype, grad=pass_on)
    with pytest.raises(aa.AarrayError, match=r"multiply.*overwritten"):
        grad(y, w)
