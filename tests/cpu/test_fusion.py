import asyncio
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray_engine.process.guard import lock
from aarray_engine.run.engine import engine
from tests.support.arrays import KernelError, counted, failed, next_line, pending, recorded_warnings
from tests.support.fusion import fusing, values

LARGE = 1 << 22

pytestmark = pytest.mark.usefixtures("no_clock")


def chain(xp, a, b, c):
    return xp.tanh(a * b + c) * 0.5 + a * a - b


def test_a_chain_runs_as_one_and_stores_only_its_result(peak_bytes):
    hosts = [values(LARGE, seed=seed) for seed in range(3)]
    arrays = [aa.asarray(h) for h in hosts]
    with fusing(6):
        result, peak = peak_bytes(lambda: chain(aa, *arrays))
    assert peak <= 1.25 * result.nbytes
    assert_allclose(result, chain(np, *hosts), rtol=1e-5, atol=1e-6)


def test_an_intermediate_that_is_held_is_stored(peak_bytes):
    x = aa.asarray(np.ones(LARGE, np.float32))

    def compute():
        held = x + 1
        return held[::-1], (held * 2 + 1) * 2

    with fusing(3):
        (held, result), peak = peak_bytes(compute)
    assert 2 * x.nbytes <= peak <= 2.25 * x.nbytes
    assert (np.asarray(held) == 2).all()
    assert (np.asarray(result) == 10).all()


def test_in_place_steps_on_a_temporary_store_nothing(peak_bytes):
    x = aa.asarray(np.ones(LARGE, np.float32))

    def compute():
        t = x * 3
        t += x
        aa.multiply(x, 2, out=t, req="add")
        return t == 6

    with fusing(3):
        result, peak = peak_bytes(compute)
    assert peak < 0.6 * x.nbytes
    assert np.asarray(result).all()


async def test_a_chain_ends_where_its_task_yields(tiny_tiles):
    x = aa.asarray(values(40))
    with counted() as change:
        y = x + 1 + 1
        while aa.stats()["pending"]:
            await asyncio.sleep(0)
        await (y * 2 * 2)
    assert change["fused"] == 2


def test_a_long_chain_is_cut_into_several(tiny_tiles):
    x = aa.asarray(np.zeros(40))
    with fusing(200 - 4):
        for _ in range(200):
            x = x + 1
    assert_array_equal(x, np.full(40, 200))


@pytest.mark.parametrize("read", [aa.sum, aa.Array.numpy, lambda t: t[:8] + 0, lambda t: t.T + 0])
def test_an_unheld_intermediate_is_stored_for_a_reader_outside_the_chain(tiny_tiles, gate, read):
    t = pending(gate, shape=(16, 16)) + 1
    result, outside = t * 2, read(t)
    del t
    gate.set()
    outside = np.asarray(outside) if isinstance(outside, aa.Array) else outside.result()
    assert np.unique(np.asarray(outside)).tolist() == [2 * 256 if read is aa.sum else 2]
    assert np.unique(np.asarray(result)).tolist() == [4]


def test_fusion_adds_no_dependency(tiny_tiles, gate):
    quick = aa.asarray(np.ones(16, np.float32)) + 1
    slow = quick + pending(gate)
    assert (quick * 2).tolist().result(20) == [4] * 16
    gate.set()
    assert slow.tolist().result() == [3] * 16


def in_place(xp, x, y):
    before = x * 1
    x += y
    y *= x
    x -= before
    return (before,)


def overwritten_after_use(xp, x, y):
    t = x + y
    u = t * t
    xp.subtract(u, t, out=x)
    xp.add(u, 1, out=y)
    return ()


def one_view(xp, x, y):
    left, right = x[1:, ::-2], y[:-1, ::2]
    left += right
    left *= left
    return (left - right,)


def two_views_that_are_only_read(xp, x, y):
    return (x[1:] * x[:-1] + x[1:],)


def mixed_types(xp, x, y):
    return (xp.where(x > y, x.astype("float64") * 3, (y * 9).astype("int8")),)


@pytest.mark.parametrize(
    ("program", "fused"),
    [
        (in_place, 3),
        (overwritten_after_use, 3),
        (one_view, 2),
        (two_views_that_are_only_read, 1),
        (mixed_types, 5),
    ],
)
def test_writes_and_views_fuse(tiny_tiles, program, fused):
    hosts = [values(12, 12, seed=seed) for seed in range(2)]
    arrays = [aa.asarray(h) for h in hosts]
    with fusing(fused):
        results = program(aa, *arrays)
    for found, expected in zip((*results, *arrays), (*program(np, *hosts), *hosts), strict=True):
        assert_array_equal(found, expected)


VIEWS = [
    lambda x: x,
    lambda x: x,
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[:, ::-1],
]
SOURCES = [*VIEWS, lambda x: x[2], lambda x: x[:, 3:4]]


def crowded_program(xp, seed):
    """Steps of one shape on few arrays, so that most could join a chain, and many must not."""
    rng = random.Random(seed)
    arrays = [xp.asarray(np.arange(49).reshape(7, 7) * k) for k in (1, 2, 3)]
    for _ in range(25):
        ufunc = getattr(xp, rng.choice(["add", "subtract", "bitwise_xor"]))
        a, b = rng.choice(VIEWS)(rng.choice(arrays)), rng.choice(SOURCES)(rng.choice(arrays))
        at = rng.randrange(len(arrays))
        if rng.random() < 0.5:
            arrays[at] = ufunc(a, b)
        else:
            ufunc(a, b, out=rng.choice(VIEWS)(arrays[at]))
    return arrays[:2]


@pytest.mark.parametrize("mode", ["threaded", "shuffled"], indirect=True)
def test_overlapping_views_in_chains_give_numpys_answer(tiny_tiles, mode):
    with recorded_warnings(), counted() as change:
        for seed in range(40):
            found, expected = crowded_program(aa, seed), crowded_program(np, seed)
            assert_array_equal([*map(np.asarray, found)], expected, f"seed {seed}")
    assert change["fused"] > 100


def test_a_shuffled_queue_keeps_nothing_of_fused_operations(tiny_tiles):
    """What it kept would change the order that a seed gives to later work."""
    aa.configure(mode="shuffled")
    x = aa.asarray(np.ones(400, np.float32))
    with fusing(2):
        y = (x + 1) * (x + 2)  # Both sums are ready, and one joins the other's chain.
        y.wait_to_read().result()
        with lock:
            assert not engine.ready.entries


def test_a_warning_comes_once_from_the_line_of_its_step(tiny_tiles):
    x = aa.asarray(np.zeros(400, np.float32))
    with fusing(3) as found:
        y = x * 2
        line = next_line()
        y = 1 / y
        y = y - y
        y = y + 1
    assert [(str(w.message), w.filename, w.lineno) for w in found] == [
        ("divide by zero encountered in divide", __file__, line),
        ("invalid value encountered in subtract", __file__, line + 1),
    ]
    assert np.isnan(np.asarray(y)).all()


def test_a_step_that_fails_marks_what_derives_from_it_and_no_other_step(tiny_tiles):
    x = aa.asarray(np.zeros(400, np.float32))
    with counted() as change:
        before = x * 2
        after = aa.log(before) * 0 + 1  # Warnings are errors here.
        beside = before + 1
        with pytest.raises(RuntimeWarning, match="divide by zero encountered in log"):
            after.wait_to_read().result()
    assert change["fused"] == 4
    assert (float(aa.max(before)), float(aa.max(beside))) == (0, 1)
    aa.wait_all().result()  # The invalid product was a mere consequence, and is not raised.


@pytest.mark.parametrize("errors", [{"divide": "raise"}, {"divide": "warn"}])
def test_a_write_after_a_step_that_fails_is_skipped_and_can_be_recovered(tiny_tiles, errors):
    w, x = aa.asarray(np.ones(400)), aa.asarray(np.zeros(400))
    with np.errstate(**errors):
        w += 1
        w -= 1 / x * 2
    with pytest.raises((FloatingPointError, RuntimeWarning)):
        w.wait_to_read().result()
    assert_array_equal(w.recover(), np.full(400, 2))


def test_a_step_that_its_values_can_fail_does_not_spoil_the_chain_around_it(tiny_tiles):
    w, x = aa.asarray(np.ones(400, int)), aa.asarray(np.arange(400))
    with recorded_warnings():
        exponent = 200 - x
        w += x**exponent
        beside = exponent + x
    with pytest.raises(ValueError, match="negative"):
        w.wait_to_read().result()
    assert_array_equal(w.recover(), np.ones(400))
    assert_array_equal(beside, np.full(400, 200))


def test_a_failed_input_fails_only_the_steps_that_read_it(tiny_tiles, gate):
    good, w = pending(gate), aa.asarray(np.ones(16, np.float32))
    with recorded_warnings():
        t = good + 1
        w += t * failed(gate=gate)
        beside = t * 2
    gate.set()
    with pytest.raises(KernelError):
        w.wait_to_read().result()
    assert (w.recover().tolist().result(), beside.tolist().result()) == ([1] * 16, [4] * 16)


def test_each_step_keeps_the_errstate_of_its_own_call(tiny_tiles):
    x = aa.asarray(np.zeros(400, np.float32))
    with recorded_warnings() as found:
        with np.errstate(all="ignore"):
            quiet = 1 / x + 1
        loud = aa.log(x) + quiet * 0.0 * 0.0
        with np.errstate(divide="raise"):
            strict = 2 / x
        loud.wait_to_read().result()
    assert sorted(str(w.message) for w in found) == [
        "divide by zero encountered in log",
        "invalid value encountered in multiply",
    ]
    with pytest.raises(FloatingPointError):
        strict.wait_to_read().result()


def test_the_temporaries_of_a_loop_do_not_all_exist_at_once(peak_bytes):
    a = aa.asarray(values(1024, 1024))

    def totals():
        x = a + 1
        return aa.stack([aa.sum(x * i + 1, axis=0) for i in range(30)]).numpy().result()

    found, peak = peak_bytes(totals)
    assert_allclose(found[29], ((values(1024, 1024) + 1) * 29 + 1).sum(0), 1e-5)
    assert peak < 8 * a.nbytes


@pytest.mark.parametrize("length", [100_000, 1_000_000])
def test_the_mean_of_a_long_vector_of_ones_is_exactly_one(length):
    assert aa.mean(aa.ones(length)).item().result() == 1
