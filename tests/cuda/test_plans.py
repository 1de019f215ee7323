"""Groups and compiled functions on a GPU: one operation each, and the same kernels every time."""

import numpy as np
import pytest

import aarray as aa
from aarray_engine.run import streams as engine_streams
from tests.cuda import standin
from tests.support.arrays import collect_garbage
from tests.support.checks import values
from tests.support.cuda import cuda_stream, ready, until_launched
from tests.support.waiting import until

VALUES = np.arange(16, dtype=np.float32).reshape(4, 4) / 16


def layers(x, weights, xp=aa):
    for w in weights:
        y = x @ w
        x = xp.tanh(y * 0.5 + x)
    return x


def events(sim):
    return sum(call.name == "Event" for call in sim.calls)


def test_products_and_chains_share_one_group_and_one_event(sim, no_clock):
    x = ready(VALUES)
    sim.calls.clear()
    with standin.counted() as counts:
        (y := layers(x, [x] * 3)).wait_to_read().result()
    assert (events(sim), counts.launches, counts.waits) == (1, 6, 0)
    np.testing.assert_allclose(values(y), layers(VALUES, [VALUES] * 3, np), 1e-5)


def test_a_chain_is_the_same_kernel_however_far_behind_the_launcher_is(sim, no_clock, monkeypatch):
    def work(x, meanwhile):
        a, b = x.to_device("cuda:0"), x.to_device("cuda:0")
        meanwhile()
        kept = x_on_gpu * 2
        y = (kept + a) * b
        result = y.to_device("cpu")  # It closes the group while `kept` is alive.
        meanwhile()
        return result

    x, x_on_gpu = ready(VALUES, "cpu"), ready(VALUES)
    expected = values(work(x, until_launched))
    monkeypatch.setattr(engine_streams, "MAX_LAUNCHES", 1)
    with standin.counted() as counts:
        with sim.paused():
            fillers = x_on_gpu @ x_on_gpu, x.to_device("cuda:0")  # Their streams are now full.
            until_launched()
            late = work(x, lambda: None)
        np.testing.assert_array_equal(values(late), expected)
        del fillers
    assert counts.compiled == []


@pytest.mark.parametrize("held", ["closed over", "a snapshot"])
def test_a_compiled_call_is_one_launch_with_no_compile_and_no_wait(sim, held):
    weights, runs = {str(at): ready(VALUES + at) for at in range(40)}, []

    def model(x, scale, given):
        runs.append(1)
        return layers(x, (given or weights).values()) * scale

    given = aa.serve.Weights(weights).snapshot() if held == "a snapshot" else None
    compiled, x = aa.compile(model), ready(VALUES)
    compiled(x, 1.0, given).wait_to_read().result()
    sim.calls.clear()
    with standin.counted() as counts:
        (y := compiled(x, 3.0, given)).wait_to_read().result()
    assert (len(runs), events(sim), counts.compiled, counts.waited) == (1, 1, [], [])
    assert (counts.launches, counts.products) == (80, 40)
    expected = 3 * layers(VALUES, [VALUES + at for at in range(40)], np)
    np.testing.assert_allclose(values(y), expected, 1e-5)


def test_a_compiled_call_frees_its_temporaries_as_it_goes(sim):
    x = ready(VALUES)
    compiled, used, blocks = aa.compile(layers), sim.used_bytes(), len(sim.blocks)
    with sim.paused():
        y = compiled(x, [x] * 20)
        until_launched()
    y.wait_to_read().result()
    assert len(sim.blocks) - blocks <= 4
    until(lambda: sim.used_bytes() == used + 512)


def test_a_compiled_call_keeps_its_order_with_uploads_of_its_many_weights(sim):
    weights = [ready(VALUES) for _ in range(8)]
    total = aa.compile(lambda x: sum(weights, x))
    x = ready(VALUES * 0)
    with sim.paused(cuda_stream("uploads")):
        weights[0].copy_from(VALUES * 2)
        until_launched()
        first = total(x)
        until_launched()
    aa.wait_all().result()
    with sim.paused(cuda_stream("compute")):
        second = total(x)
        until_launched()
        weights[0].copy_from(VALUES * 3)
        third = total(x)
    for result, times in ((first, 9), (second, 9), (third, 10)):
        np.testing.assert_array_equal(values(result), VALUES * times)


def test_weights_that_are_dropped_outlive_the_call_that_reads_them(sim):
    total = aa.compile(lambda given: sum(given.values()))
    weights = aa.serve.Weights({str(at): ready(VALUES) for at in range(8)}).snapshot()
    values(total(weights))
    with sim.paused(cuda_stream("compute")):
        y = total(weights)
        until_launched()
        del weights
        collect_garbage()
        ready(VALUES * 0)
    np.testing.assert_array_equal(values(y), VALUES * 8)


def test_a_compiled_function_takes_numpy_values_and_views_and_writes_in_place(gpu, mode):
    cache, offsets, runs = ready(np.zeros((3, 4), np.float32)), np.ones(4, np.float32), []

    @aa.compile
    def step(row, given, scale):
        runs.append(1)
        row += given
        row[0] = scale
        return row * scale + offsets

    for at in range(3):
        offsets += 1
        expected = np.array([at, *VALUES[at, 1:]]) * at + offsets
        np.testing.assert_array_equal(values(step(cache[at], VALUES[at], float(at))), expected)
    np.testing.assert_array_equal(values(cache)[:, 1:], VALUES[:3, 1:])
    assert len(runs) == (3 if mode == "shuffled" else 1)  # That mode checks each capture.


def test_a_failure_in_a_compiled_call_spares_the_next(gpu):
    pick, x = aa.compile(lambda x, at: x[at] + 1), ready(VALUES)
    with pytest.raises(IndexError):
        values(pick(x, ready([9])))
    np.testing.assert_array_equal(values(pick(x, ready([2]))), VALUES[2:3] + 1)


@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_a_failed_argument_gets_its_memory_on_the_stream_that_writes_it(sim, mode, device):
    @aa.compile
    def overwrite(target, source):
        target[...] = source + 1

    x = ready(VALUES, device)
    failed = x[ready([9, 9, 9, 9], device)] * 2  # It is skipped, so it has no memory.
    with pytest.raises(IndexError):
        values(failed)
    overwrite(failed.T, x)
    np.testing.assert_array_equal(values(failed), VALUES.T + 1)
    streams = {call.stream for call in sim.calls if call.name == "alloc"}
    assert all(stream.ptr and stream.device_id == int(device[-1]) for stream in streams)


def test_each_call_of_a_compiled_function_draws_anew(gpu):
    noise = aa.compile(lambda x: x + aa.random.random(4, device=gpu))
    x = ready(VALUES[0])
    assert (values(noise(x)) != values(noise(x))).all()


def test_a_function_that_computes_on_two_devices_runs_at_each_call(gpu):
    compiled, x = aa.compile(lambda x: (x + 1).to_device("cpu") * 2), ready(VALUES)
    for _ in range(2):
        y = compiled(x)
        assert y.device == "cpu"
        np.testing.assert_array_equal(values(y), (VALUES + 1) * 2)
    mixed = aa.compile(lambda x, given: x + given * 2)
    np.testing.assert_array_equal(values(mixed(x, VALUES)), VALUES * 3)


@pytest.mark.parametrize("wrap", [lambda step: step, aa.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_training_neither_compiles_nor_waits_after_its_first_step(sim, no_clock, name, wrap):
    def trainer(device):
        w, x = ready(VALUES, device), ready(VALUES.T, device)
        w.attach_grad()
        optimiser = getattr(aa.optim, name)([w], 0.1)

        def step(rate):
            with aa.autograd.record():
                loss = aa.sum(aa.tanh(x @ w))
            optimiser.lr = rate
            optimiser.step(aa.autograd.grad(loss, [w]))

        return w, wrap(step)

    (w, step), (expected, on_cpu) = trainer("cuda:0"), trainer("cpu")
    step(0.1), on_cpu(0.1)
    aa.wait_all().result()
    with standin.counted() as counts:
        for rate in (0.2, 0.3):
            step(rate), on_cpu(rate)
            aa.wait_all().result()
    assert (counts.compiled, counts.waited) == ([], [])
    np.testing.assert_allclose(values(w), values(expected), 1e-4, 1e-6)
