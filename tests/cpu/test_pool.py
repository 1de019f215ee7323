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


def test_buffers_that_return_while_the_pool_is_busy_are_still_capped():
    pool = Pool()
    buffers = [pool.empty((SIZE,), BYTE) for _ in range(7)]
    with pool._lock:
        del buffers
    other = pool.empty((2 * SIZE,), BYTE)
    assert (pool.nbytes, other.nbytes) == (4 * SIZE, 2 * SIZE)


def test_a_taker_waits_for_a_busy_pool_so_that_returned_blocks_do_not_pile_up():
    class BusyUntilWaitedFor:
        is_busy = True

        def acquire(self, blocking=True, timeout=-1):
            self.is_busy = self.is_busy and not blocking
            return not self.is_busy

        def release(self):
            pass

    pool = Pool()
    buffer = pool.empty((SIZE,), BYTE)
    first, pool._lock = buffer.ctypes.data, BusyUntilWaitedFor()
    del buffer
    assert pool.empty((SIZE,), BYTE).ctypes.data == first


def test_a_finaliser_can_allocate_while_its_own_thread_is_in_the_pool():
    pool = Pool()
    with pool._lock:
        assert pool.empty((SIZE,), BYTE).nbytes == SIZE


def test_a_buffer_that_returns_during_a_trim_is_not_stranded(monkeypatch):
    pool = Pool()
    buffers, shelve = [pool.empty((SIZE,), BYTE)], pool._shelve
    monkeypatch.setattr(pool, "_shelve", lambda: (shelve(), buffers.clear()))
    pool.trim(4 * SIZE)
    assert pool.nbytes == SIZE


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
