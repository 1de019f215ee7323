import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aarray as aa
from aarray.backends.pool import ALIGNMENT, MIN_POOLED_BYTES, Pool

SIZE = 2 * MIN_POOLED_BYTES
BYTE = np.dtype("uint8")


@pytest.fixture(autouse=True)
def empty_pool():
    """In serial mode no worker can still have a buffer when a call has returned."""
    aa.configure(mode="serial", pool_bytes=0)
    aa.configure(pool_bytes=4 * SIZE)


def block(nbytes=SIZE, value=1):
    return aa.full(nbytes, value, "uint8")


def address(x):
    with x.read() as values:
        return values.ctypes.data


def pooled():
    return aa.stats()["pool_bytes"]


@pytest.mark.parametrize("nbytes", [SIZE, SIZE - 100])
def test_a_free_buffer_is_reused_for_about_the_same_size(nbytes):
    first = address(block())
    assert pooled() == SIZE
    again = aa.empty(nbytes // 4, "int32")
    assert (address(again), pooled()) == (first, 0)
    assert not np.asarray(again).any()


def test_small_buffers_and_those_over_the_cap_are_not_kept():
    block()
    block(MIN_POOLED_BYTES - 1)
    block(5 * SIZE)
    assert pooled() == SIZE


def test_the_pool_keeps_no_more_than_its_cap():
    arrays = [block() for _ in range(7)]
    del arrays
    assert pooled() == 4 * SIZE
    aa.configure(pool_bytes=SIZE + 1)
    assert pooled() == SIZE


def test_the_size_that_was_used_longest_ago_goes_first():
    block(3 * SIZE)
    recent = address(block())
    block(2 * SIZE)
    assert (pooled(), address(block())) == (3 * SIZE, recent)


def test_threads_never_share_a_buffer_and_leave_the_pool_capped():
    pool = Pool()

    def use(value):
        for _ in range(50):
            buffers = [pool.empty((SIZE,), BYTE) for _ in range(3)]
            for buffer in buffers:
                buffer[:] = value
            assert all((buffer == value).all() for buffer in buffers)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(use, range(4)))
    assert pool.nbytes <= 4 * SIZE


def test_a_finaliser_can_use_the_pool_at_any_point_of_its_own_threads_use():
    pool, inner = Pool(), []

    def interrupt(frame, event, argument):
        inner[:] = [*inner[-2:], pool.empty((SIZE,), BYTE)]
        inner[-1][:] = 0

    sys.setprofile(interrupt)
    try:
        outer = [pool.empty((SIZE,), BYTE) for _ in range(7)]
        for buffer in outer:
            buffer[:] = 1
        del outer[3:]
    finally:
        sys.setprofile(None)
    assert all(buffer.all() for buffer in outer)
    assert 0 < pool.nbytes <= 4 * SIZE


@pytest.mark.parametrize(
    "make",
    [
        lambda n: aa.zeros(n) + 1,
        lambda n: aa.arange(n),
        lambda n: aa.asarray(np.ones(n + 1)[1:]),
        lambda n: aa.apply(lambda: np.ones(n + 1)[1:]),
        lambda n: aa.random.uniform(size=n),
    ],
)
def test_large_buffers_are_aligned(make):
    arrays = [make(MIN_POOLED_BYTES + extra) for extra in (0, 1, 50_001)]
    assert [address(x) % ALIGNMENT for x in arrays] == [0, 0, 0]


@pytest.mark.parametrize(
    "keep",
    [
        lambda values: values,
        lambda values: values[5:9],
        lambda values: values.reshape(2, -1).T[::-1],
        lambda values: memoryview(values),
        lambda values: np.from_dlpack(values),
        lambda values: aa.asarray(values, copy=False),
    ],
)
@pytest.mark.parametrize("pick", [lambda x: x, lambda x: x[2:][::-1]])
def test_a_view_kept_after_its_hold_never_sees_another_array(keep, pick):
    with pick(block()).write() as values:
        kept = keep(values)
    del values
    for _ in range(3):
        block(value=2)
    assert (np.asarray(kept) == 1).all()
    before = pooled()
    del kept
    assert pooled() == before + SIZE


def test_a_view_that_a_kernel_kept_never_sees_another_array():
    kept = []
    aa.apply(lambda values: kept.append(values) or 0, block())
    block(value=2)
    assert (kept[0] == 1).all()


def test_the_pool_gives_up_its_buffers_before_memory_runs_out():
    block()
    with pytest.raises(MemoryError):
        block(1 << 57).wait_to_read().result()
    assert pooled() == 0
