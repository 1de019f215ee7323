"""`aa.testing.isolated` and `assert_allclose`."""

import asyncio
import contextvars
import threading

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from aarray.testing import assert_allclose, isolated
from tests.support.arrays import KernelError, failed, next_line, opened_by_a_waiter, pending
from tests.support.waiting import PATIENCE


def test_settings_last_for_the_block():
    before = aa.configure()
    with isolated("serial", default_float="float64"):
        aa.configure(max_pending=7)
        with isolated(seed=3):
            assert (aa.configure()["mode"], aa.configure()["seed"]) == ("serial", 3)
        assert aa.zeros(1).dtype == aa.float64
    assert aa.configure() == before


@pytest.mark.parametrize(
    ("options", "error"),
    [({"mode": "fast"}, ValueError), ({"colour": 1}, TypeError), ({"timeout": 0}, ValueError)],
)
def test_bad_settings_change_nothing(options, error):
    before = aa.configure()
    with pytest.raises(error, match=next(iter(options))), isolated(workers=5, **options):
        pass
    assert aa.configure() == before


async def test_it_waits_for_its_own_work_alone(gate):
    earlier, own_gate = pending(gate), threading.Event()
    with opened_by_a_waiter(own_gate):
        async with isolated():
            own = pending(own_gate)
    assert own.is_ready and not earlier.is_ready


async def test_unseen_failures_fail_it(mode):
    with pytest.raises(AssertionError, match=r"(?s)awaited.*no value.*awaited.*no value") as caught:
        async with aa.scope(), isolated():
            kept = [failed(), contextvars.Context().run(failed)]
    assert isinstance(caught.value.__cause__, KernelError) and kept[0].is_ready
    await aa.wait_all()  # They are not reported twice.


async def test_failures_that_were_seen_or_came_earlier_do_not():
    earlier = aa.one_hot(5, 3)
    async with isolated():
        with pytest.raises(KernelError):
            await failed()
    with pytest.raises(IndexError):
        await earlier


async def test_wait_all_still_raises_inside():
    async with isolated():
        engine.push(lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await aa.wait_all()


async def test_a_leaked_hold_fails_it_and_is_ended(mode):
    x = aa.zeros(2)
    with pytest.raises(AssertionError, match="an open hold: a read hold") as caught:
        async with isolated():
            line = next_line()
            await x.read().__aenter__()
            contextvars.Context().run(aa.add, x, 1, out=x)
    assert f"{__file__}:{line}" in str(caught.value)
    assert x.is_ready and await x.tolist() == [1, 1]


def test_a_hold_that_its_loop_had_to_end_counts():
    x = aa.zeros(2)

    async def leak():
        await x.read().__aenter__()

    with pytest.raises(AssertionError, match="an open hold"), isolated():
        asyncio.run(leak())
        x.wait_to_write().result()


def test_a_hold_around_it_or_in_its_running_work_is_no_leak(gate):
    x, entered = aa.zeros(2), threading.Event()

    def hold():
        with x.read():
            entered.set()
            return gate.wait(PATIENCE)

    with opened_by_a_waiter(gate), x.read(), isolated():
        task = engine.push(hold)
        assert entered.wait(PATIENCE)
    assert task.result()


def test_the_blocks_own_error_comes_first(gate):
    before = aa.configure()
    with pytest.raises(KeyError), isolated(workers=3):
        slow, _ = pending(gate), aa.one_hot(5, 3)
        aa.zeros(1).read().__enter__()
        raise KeyError
    assert aa.configure() == before and not slow.is_ready and aa.stats()["holds"] == 0


async def test_work_that_does_not_finish(gate):
    def in_a_thread():
        with isolated(timeout=0.01):
            engine.push(gate.wait)

    with pytest.raises(AssertionError, match=r"(?s)did not finish in 0\.01 s.*wait"):
        await asyncio.to_thread(in_a_thread)
    with pytest.raises(AssertionError, match="did not finish"):
        async with isolated(timeout=0.01):
            engine.push(gate.wait)


def test_a_coroutine_left_on_a_stopped_loop():
    async def leave():
        return engine.push(release.wait)

    with asyncio.Runner() as runner:
        release = asyncio.Event()
        with pytest.raises(AssertionError, match=r"cannot finish.*event loop"), isolated():
            left = runner.run(leave())
        release.set()
        runner.run(asyncio.wait_for(left, PATIENCE))


async def test_assert_allclose_compares_the_values_of_the_call(gate):
    x, expected = pending(gate, 0.1, shape=2), np.full(2, 0.1)
    check = assert_allclose(x, expected)
    x += 1
    expected += 5
    gate.set()
    await check
    with pytest.raises(AssertionError, match=r"(?s)the label.*Mismatched elements: 2 / 2"):
        await assert_allclose(x, expected, err_msg="the label")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "complex64"])
async def test_the_default_tolerance_follows_the_dtype(dtype):
    x = aa.asarray([0.1, 3.3], dtype=getattr(aa, dtype))
    await assert_allclose(x, [0.1, 3.3])
    off = 1 + max(30 * float(aa.finfo(x.dtype).eps), 1e-6) * (10 if x.itemsize > 2 else 1)
    with pytest.raises(AssertionError):
        await assert_allclose(x, [0.1 * off, 3.3])


@pytest.mark.parametrize(
    ("x", "expected", "options", "passes"),
    [
        ([1.0, 1.0], 1, {}, True),
        (1.0, [1.0, 1.0], {}, False),
        ([[1.0]], [1.0], {}, False),
        ([2**60], [2**60 + 1], {}, False),
        ([5], [6], {"atol": 1}, True),
        ([1.0], [1.1], {"rtol": 0.1}, True),
        ([np.nan], [np.nan], {}, True),
        ([np.nan], [np.nan], {"equal_nan": False}, False),
        ([True], [True], {}, True),
    ],
)
async def test_what_assert_allclose_accepts(x, expected, options, passes):
    check = assert_allclose(aa.asarray(x), aa.asarray(expected), **options)
    (outcome,) = await asyncio.gather(check, return_exceptions=True)
    assert outcome is None if passes else isinstance(outcome, AssertionError)


async def test_assert_allclose_raises_the_arrays_failure():
    with pytest.raises(KernelError):
        await assert_allclose(failed(), 0)
