"""Order on the device, completion on the host, and the life of memory in between."""

import asyncio
import contextlib
import threading

import numpy as np
import pytest

import aarray as aa
import aarray_engine
from aarray.backends.cuda import runtime
from aarray.core.devices import as_device
from aarray_engine.run import streams as engine_streams
from tests.programs import cancel
from tests.support.arrays import counted, needs_prompt_frees, pending
from tests.support.cuda import cuda_stream, ready, until_launched
from tests.support.waiting import PATIENCE, until

VALUES = np.arange(16, dtype=np.float32).reshape(4, 4)


def test_a_chain_is_launched_whole_before_any_of_it_has_run(sim):
    with sim.paused():
        x = aa.asarray(VALUES, device="cuda:0")
        for _ in range(5):
            x = (x @ aa.eye(4, device="cuda:0")).to_device("cuda:1").to_device("cuda:0") + 1
        result = x.to_device("cpu_pinned")
        until_launched()
        assert not x.is_ready and not result.is_ready
        assert "launched:" in aa.describe()
    np.testing.assert_array_equal(result, VALUES + 5)
    waits = [call for call in sim.calls if call.kind == "block"]
    assert {(call.name, call.thread.name.split()[0]) for call in waits} == {
        ("Event.synchronize", "aarray-waiter")
    }
    assert "Event.done" not in {call.name for call in sim.calls}


async def test_the_loop_calls_nothing_in_cuda_and_nothing_runs_inline(sim):
    aa.zeros(1, device="cuda:0"), aa.zeros(1, device="cpu_pinned")  # First use may block.
    sim.calls.clear()
    pinned = aa.asarray(VALUES, device="cpu_pinned")
    with counted() as change:
        x = await pinned.to_device("cuda:0")
        x += VALUES
        x[0] = 1
        await aa.assign([x], [x * 2])
        await x.copy_from(await x.numpy())
        assert await aa.sum(x[1:]).item() == 4 * VALUES[1:].sum()
    assert change["inline"] == 0
    for made in (aa.ones(3, device="cpu_pinned"), aa.arange(3, device="cpu_pinned")):
        await made
    assert repr(x) == "Array(<on the GPU>, shape=(4, 4), dtype=float32, device='cuda:0')"
    assert [call for call in sim.calls if call.thread is threading.current_thread()] == []


WAITS = {
    "await": lambda x: x.wait_to_read(),
    "snapshot": lambda x: x.numpy(),
    "push": lambda x: aa.engine.push(lambda: None, reads=[x.var]),
    "wait_all": lambda x: aa.wait_all(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_the_host_waits_for_the_end_and_not_the_launch(sim, wait):
    x = ready(VALUES)
    with sim.paused():
        x += 1
        until_launched()
        task = WAITS[wait](x)
        aa.engine.push(lambda: None).result()
        assert not task.done()
        assert aa.stats()["pending_bytes"] >= x.nbytes
    task.result()
    assert x.is_ready


def test_a_launched_read_holds_up_the_hosts_writes_but_not_its_reads(sim):
    x = ready(VALUES)
    with sim.paused():
        y = x + 1
        until_launched()
        assert x.wait_to_read().done()
        tasks = x.wait_to_write(), aa.engine.push(lambda: None, writes=[x.var])
        aa.engine.push(lambda: None).result()
        assert not any(task.done() for task in tasks)
    tasks[1].result()
    assert y.is_ready


def test_a_job_that_locks_its_reads_alone_follows_the_launched_reads(sim):
    class Nothing(aarray_engine.Job):
        def run(self):
            pass

    x, downloads = ready(VALUES), as_device("cuda:0", "test").gpu.downloads
    with sim.paused(cuda_stream("compute")):
        y = x + 1
        until_launched()
        sim.calls.clear()
        task = aarray_engine.submit("alone", Nothing(), [x.var], stream=downloads, alone=True)
        until_launched()
        assert "wait_event" in {call.name for call in sim.calls}
    task.result()
    np.testing.assert_array_equal(y, VALUES + 1)


def test_pinned_memory_is_not_written_while_it_is_being_uploaded(sim):
    pinned = ready(VALUES, "cpu_pinned")
    with sim.paused():
        x = pinned.to_device("cuda:0")
        until_launched()
        pinned += 1
        assert not pinned.is_ready
    np.testing.assert_array_equal(x, VALUES)


def test_transfers_overlap_with_computing(sim):
    x, y, pinned = ready(VALUES), ready(VALUES), ready(VALUES + 1, "cpu_pinned")
    with sim.paused(cuda_stream("compute")):
        x += 1
        aa.copyto(y, pinned)
        np.testing.assert_array_equal(y.to_device("cpu_pinned"), VALUES + 1)
        assert not x.is_ready


@pytest.mark.parametrize("purpose", ["compute", "uploads", "downloads"])
def test_a_stream_takes_what_waits_by_priority(sim, monkeypatch, purpose):
    monkeypatch.setattr(engine_streams, "MAX_LAUNCHES", 1)
    source = ready(VALUES, "cpu_pinned" if purpose == "uploads" else "cuda:0")
    place, order = "cpu_pinned" if purpose == "downloads" else "cuda:0", []
    aa.configure(workers=1)
    with sim.paused():
        results = [aa.astype(source, "float32", device=place)]
        until_launched()
        for level in (1, 3, 2):
            with aa.priority(level):
                results.append(aa.astype(source, "float32", device=place))
                aa.engine.push(lambda level=level: order.append(level), reads=[results[-1].var])
        assert not results[-1].is_ready
    aa.wait_all().result()
    assert order == [3, 2, 1]


def test_a_check_on_the_data_comes_before_its_dependants(gpu):
    x = ready(VALUES)
    x += x[aa.asarray([0, 1, 2, 9], device=gpu)]
    with pytest.raises(IndexError):
        x.wait_to_read().result()
    np.testing.assert_array_equal(x.recover(), VALUES)


async def test_cancelling_a_wait_frees_nothing_launched(sim):
    x = await aa.asarray(VALUES, device="cuda:0")
    with sim.paused():
        y = x + 1
        until_launched()
        used, waiter = sim.used_bytes(), asyncio.ensure_future(y)
        await asyncio.sleep(0)
        waiter.cancel()
        await asyncio.gather(waiter, return_exceptions=True)
        del x, y, waiter
        await asyncio.sleep(0)  # Until this turn ends, the loop keeps the error, which holds y.
        assert sim.used_bytes() == used
    await aa.wait_all()
    until(lambda: sim.used_bytes() == 0)


async def test_a_cancelled_request_launches_nothing_more(sim, gate):
    x = pending(gate).to_device("cuda:0")
    with counted() as change:
        await cancel(aa.sum(x * 2).numpy())
        await asyncio.sleep(0)  # The loop lets go of the task.
    assert change["dropped"] == change["queued"] == 4


async def test_reading_on_a_loop_warns_even_when_the_array_is_ready(sim):
    x = await aa.ones((), device="cuda:0")
    with contextlib.ExitStack() as pause:
        pause.enter_context(sim.paused())
        resume = asyncio.to_thread(lambda: (until(lambda: aa.stats()["waiters"]), pause.close()))
        resuming = asyncio.ensure_future(resume)
        await asyncio.sleep(0)
        with pytest.warns(aa.BlockingWarning, match=r"float\(x\)"):
            assert float(x) == 1
        await resuming


def test_a_function_in_apply_may_wait_for_other_work_on_its_gpu(gpu):
    x = ready(VALUES)
    y = aa.apply(lambda values: values + float(aa.sum(x)), x)
    np.testing.assert_array_equal(y.numpy().result(PATIENCE), VALUES + VALUES.sum())


def test_serial_mode_finishes_each_call_on_the_callers_thread(sim):
    aa.configure(mode="serial")
    x = aa.asarray(VALUES, device="cuda:0") + 1
    assert x.is_ready
    assert {call.thread for call in sim.calls} == {threading.current_thread()}


# Out of memory


@needs_prompt_frees
def test_an_allocation_waits_for_the_memory_of_launched_work(sim):
    with sim.paused():
        dying = aa.ones(1024, device="cuda:0")
        until_launched()
        del dying
        sim.memory_limit = sim.used_bytes()
        sim.calls.clear()
        x = aa.full(1024, 2.0, device="cuda:0")
        assert not x.is_ready
        until(lambda: any(call.name == "alloc" for call in sim.calls))
    assert x.tolist().result() == [2] * 1024


def test_out_of_memory_fails_one_operation(sim):
    x = ready(VALUES)
    sim.memory_limit = 1 << 16
    large = aa.ones(1 << 20, device="cuda:0")
    with pytest.raises(MemoryError):
        (large + 1).wait_to_read().result()
    np.testing.assert_array_equal(x + 1, VALUES + 1)


def test_an_event_that_cannot_be_made_fails_one_operation(sim):
    x = ready(VALUES)
    sim.failing_events = 1
    with pytest.raises(RuntimeError, match="cudaError 2"):
        (x + 1).wait_to_read().result()
    np.testing.assert_array_equal(x + 1, VALUES + 1)


def test_a_hold_whose_event_cannot_be_made_still_comes_before_later_work(sim):
    x = ready(VALUES)
    with x.write() as values:
        values += 1
        sim.failing_events = 1
    np.testing.assert_array_equal(x + 1, VALUES + 2)


# A sticky error


@pytest.mark.parametrize("mode", ["threaded", "shuffled"])
def test_a_sticky_error_fails_what_is_pending_and_spares_the_cpu(sim, mode):
    x, before = ready(VALUES), ready(VALUES, "cpu_pinned")
    aa.configure(mode=mode)
    with sim.paused():
        launched = x + 1
        elsewhere = launched.to_device("cuda:1")
        until_launched()
        blocker = threading.Event()
        aa.engine.push(blocker.wait, writes=[x.var], reads=[x.var])
        queued, on_host = x * 2, launched.to_device("cpu") + 1
        sim.fault()
    blocker.set()
    for y in (launched, elsewhere, queued, on_host, aa.ones(2, device="cuda:0"), x.copy()):
        with pytest.raises(aa.DeviceError, match=r"cudaError 700.*restarts"):
            y.wait_to_read().result(PATIENCE)
    with pytest.raises(aa.DeviceError, match="restarts"), x.read():
        pass
    np.testing.assert_array_equal(before + aa.ones(4, device="cpu_pinned"), VALUES + 1)


def test_a_sticky_error_at_a_launch_is_a_device_error_too(sim):
    x = ready(VALUES)
    y = aa.apply(lambda values: (sim.fault(710), values + 1), x)
    with pytest.raises(aa.DeviceError, match="cudaError 710"):
        y.wait_to_read().result(PATIENCE)
    assert runtime.fault is not None
