"""A compiled call keeps the promises of the plain calls that it stands for."""

import asyncio
import json
import threading

import numpy as np
import pytest
import trio

import aarray as aa
from aarray.plan.arguments import MIN_READ_SET
from aarray_engine.run import context
from tests.support.waiting import PATIENCE, occupy, until

LARGE = 1 << 17


def queued_by(call):
    before = aa.stats()["queued"]
    result = call()
    return aa.stats()["queued"] - before, result


def test_a_call_is_one_operation():
    x = aa.asarray(np.ones((256, 512), "float32"))
    step = aa.compile(lambda x: aa.sum(aa.tanh(x @ x.T) * 2 + 1, axis=0))
    count, y = queued_by(lambda: step(x))
    assert (count, y.tolist().result()) == (1, [768] * 256)


@pytest.mark.parametrize("count", [2, MIN_READ_SET])
def test_writes_to_closed_over_arrays_keep_their_order(count, gate):
    weights = [aa.asarray(np.ones(LARGE, "float32")) for _ in range(count)]
    total = aa.compile(lambda x: sum(weights, x))
    x = aa.asarray(np.zeros(LARGE, "float32"))
    total(x).wait_to_read().result()
    aa.configure(workers=1)
    started = threading.Event()
    busy = aa.apply(lambda: started.set() or gate.wait(PATIENCE), shape=(), dtype=bool)
    assert started.wait(PATIENCE)
    results = []
    for weight in (*weights, weights[0]):
        results += [total(x), total(x)]
        weight += 1
    gate.set()
    assert busy.item().result()
    assert [y[0].item().result() for y in results] == [count + n // 2 for n in range(len(results))]


def test_a_write_hold_waits_for_a_running_call_and_later_calls_see_it(gate):
    weights = [aa.ones(2) for _ in range(MIN_READ_SET)]
    started = threading.Event()

    def slowly(x):
        started.set()
        assert gate.wait(PATIENCE)
        return x

    total = aa.compile(lambda x: sum(weights, aa.apply(slowly, x, shape=2, dtype="float32")))
    first = total(aa.zeros(2))
    assert started.wait(PATIENCE)
    written = aa.engine.push(lambda: None, writes=[weights[3].var])
    weights[3] += 10
    assert not written.done()
    second = total(aa.zeros(2))
    gate.set()
    assert [y[0].item().result() for y in (first, second)] == [MIN_READ_SET, MIN_READ_SET + 10]


def test_a_failed_weight_fails_later_calls():
    weights = [aa.asarray([2, 2]) for _ in range(MIN_READ_SET)]
    total = aa.compile(lambda x: (sum(weights, x), x + 1))
    assert total(aa.arange(2))[0].tolist().result() == [16, 17]
    aa.pow(weights[5], np.array([-1]), out=weights[5])
    failed, spared = total(aa.arange(2))
    assert spared.tolist().result() == [1, 2]
    with pytest.raises(ValueError, match="negative"):
        failed.numpy().result()


def test_steps_do_not_wait_for_a_held_array_that_they_do_not_need(gate):
    both = aa.compile(lambda a, b: (a + 1, b + 1))
    a, b = aa.zeros(2), aa.zeros(2)
    occupy(gate, writes=[a])
    waiting, free = both(a, b)
    assert free.tolist().result(PATIENCE) == [1, 1]
    gate.set()
    assert waiting.tolist().result() == [1, 1]


def test_inside_a_hold():
    x, bump = aa.zeros(2), aa.compile(lambda x: x + 1)
    with aa.hold(read=[x]):
        assert bump(x).tolist().result(PATIENCE) == [1, 1]


@pytest.mark.parametrize("size", [2, LARGE])
def test_a_failure_marks_only_what_depends_on_it_and_names_its_line(size, mode):
    @aa.compile
    def step(x, power):
        powers = x**power
        return powers + 1, x + 1

    x = aa.asarray(np.full(size, 2))
    for power in (-1, 2, -1, 3):
        found, spared = step(x, np.array([power]))
        assert spared[0].item().result() == 3
        if power > 0:
            assert found[0].item().result() == 2**power + 1
            continue
        with pytest.raises(ValueError, match="negative") as caught:
            found.numpy().result()
        line = step.__wrapped__.__code__.co_firstlineno + 2
        assert f"test_order.py:{line}" in str(caught.value.__notes__)


async def test_a_cancelled_call_still_makes_all_its_writes(gate):
    keys, values = aa.zeros(LARGE), aa.zeros(LARGE)
    started = threading.Event()

    def slowly(x):
        started.set()
        assert gate.wait(PATIENCE)
        return x

    @aa.compile
    def step(x):
        keys[...] += x
        values[...] += aa.apply(slowly, keys, shape=LARGE, dtype="float32")
        return keys * values

    async def request():
        await step(aa.ones(1))

    task = asyncio.create_task(request())
    await asyncio.to_thread(started.wait, PATIENCE)
    task.cancel()
    await asyncio.wait([task])
    gate.set()
    assert (await keys[-1].item(), await values[-1].item()) == (1, 1)


def test_a_call_that_nobody_wants_stops_between_steps(gate):
    started, calls = threading.Event(), []

    def slowly(x):
        calls.append(None)
        started.set()
        assert gate.wait(PATIENCE)
        return x

    @aa.compile
    def twice(x):
        for _ in range(2):
            x = aa.apply(slowly, x, shape=2, dtype="float32")
        return x

    y = twice(aa.zeros(2))
    assert started.wait(PATIENCE)
    del y
    gate.set()
    until(lambda: not aa.stats()["pending"])
    assert len(calls) == 1


def test_steps_that_no_result_needs_never_run():
    calls = []

    @aa.compile
    def step(x):
        aa.apply(lambda x: calls.append(x) or x, x, shape=2, dtype="float32") + 1
        return x + 1

    assert (step(aa.zeros(2)).tolist().result(), calls) == ([1, 1], [])


def test_steps_fuse_across_reshapes_and_slices():
    values = np.arange(2 * LARGE, dtype="float32")
    step, x = aa.compile(lambda x: ((x + 1).reshape(2, -1)[1] * 2)[::2] - 3), aa.asarray(values)
    before = aa.stats()["fused"]
    np.testing.assert_array_equal(step(x), step.__wrapped__(values))
    assert aa.stats()["fused"] - before == 2


def test_threads_share_one_function():
    step = aa.compile(lambda x, by: aa.cumsum(x * by)[-1])
    x, found = aa.ones(LARGE, dtype="float64"), {}

    def work(by):
        found[by] = [step(x, by).item().result() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(float(by),)) for by in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {by: [by * LARGE] * 20 for by in range(4)}


def test_it_runs_at_its_callers_priority():
    step = aa.compile(lambda: aa.apply(running_priority, shape=(), dtype=int))
    for level in (0, 3, -1):
        with aa.priority(level):
            assert step().item().result() == level


def running_priority():
    return context.enclosing()[0].priority


async def test_a_scope_waits_for_it_and_raises_its_failure():
    step = aa.compile(lambda x: x ** np.array([-1]))
    with pytest.raises(ValueError, match="negative"):
        async with aa.scope():
            kept = step(aa.asarray(np.ones(LARGE, int)))
    del kept


def test_the_profiler_shows_the_steps_inside(tmp_path):
    step, x = aa.compile(lambda x: aa.sum(aa.tanh(x))), aa.ones(LARGE)
    step(x).wait_to_read().result()
    with aa.profile(tmp_path / "trace.json"):
        step(x).wait_to_read().result()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"tanh", "sum"} <= {event["name"] for event in events}


def test_under_trio_and_the_plugin(aarray_engine):
    async def main():
        return await aa.compile(lambda x: aa.sum(x * 2))(aa.ones(LARGE)).item()

    assert trio.run(main) == 2 * LARGE


async def test_batched_with_snapshots_that_are_reloaded():
    runs = []

    @aa.compile
    def forward(w, x):
        runs.append(None)
        return x * w["scale"] + w["shift"]

    weights = aa.serve.Weights({"scale": aa.ones(2), "shift": aa.zeros(2)})
    predict = aa.serve.batched(lambda x: forward(weights.snapshot(), x))
    for generation in range(1, 4):
        assert await (await predict(np.ones(2, "float32"))).tolist() == [generation] * 2
        await weights.reload({"scale": aa.ones(2), "shift": aa.full(2, float(generation))})
    assert len(runs) == 1


def test_a_returned_constant_keeps_its_write_when_the_call_goes_step_by_step(gate):
    @aa.compile
    def shifted(x):
        made = aa.asarray(np.ones(3, np.float32))
        made += x
        return made

    x = aa.arange(3.0)
    aa.engine.push(gate.wait, writes=[x.var])
    result = shifted(x)
    gate.set()
    assert result.tolist().result() == [1, 2, 3]


def test_a_write_to_a_returned_constant_waits_for_the_call_that_reads_it(gate):
    @aa.compile
    def scaled(x):
        scale = aa.asarray(np.ones(1, np.float32))
        return scale, x * scale

    x = aa.asarray(np.ones(LARGE, np.float32))
    aa.configure(workers=1)
    started = threading.Event()
    busy = aa.apply(lambda: started.set() or gate.wait(PATIENCE), shape=(), dtype=bool)
    assert started.wait(PATIENCE)
    scale, product = scaled(x)
    scale += 1
    gate.set()
    assert busy.item().result()
    assert (scale.item().result(), product.max().item().result()) == (2, 1)
