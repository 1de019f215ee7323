"""Arrays work after Ctrl-C, a lack of memory, or a very long chain. `make soak` tries harder."""

import signal
import sys

import numpy as np
import pytest

import aarray as aa
from aarray.backends import pool
from tests.support.arrays import pending
from tests.support.interrupted import CALLS, Arrays, read
from tests.support.interrupting import at_each_step, usual_handler  # noqa: F401
from tests.support.waiting import until


@pytest.mark.parametrize("name", ["count", "assign", "hold a layout"])
def test_arrays_work_after_ctrl_c(name):
    arrays = Arrays(16)
    arrays.check()
    steps = range(0, sys.maxsize, 1 if name == "count" else 13)
    at_each_step(lambda: (lambda: CALLS[name](arrays), arrays.check), steps)


def test_a_hold_ends_when_ctrl_c_comes_as_its_exit_is_called():
    """That is where Python handles a signal that came during the block's last NumPy call."""
    x = aa.zeros(4)

    def on_call(frame, event, argument):
        if event == "call":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as kept, x.write():
        sys.setprofile(on_call)
    assert aa.stats()["holds"] == 0, kept
    with pytest.raises(aa.AarrayError, match="interrupted by KeyboardInterrupt"):
        read(x)


def test_the_pool_gets_its_block_back_after_ctrl_c_at_any_step():
    def prepare():
        buffers = pool.Pool()

        def check():
            buffers.trim(0)
            # The traceback may keep the buffer. Nothing else may keep its memory.
            assert all(buffer() is not None for buffer in buffers._allocations.values())
            assert not buffers.nbytes

        return lambda: buffers.empty((pool.MIN_POOLED_BYTES,), np.dtype("u1")).size, check

    at_each_step(prepare)


def test_a_hold_on_a_temporary_array_keeps_its_work(gate):
    hold = (pending(gate) + 1).read()
    gate.set()
    with hold as values:
        assert (values == 2).all()


def test_a_lack_of_memory_fails_only_what_needs_it(mode):
    x = aa.ones(4)
    vast = aa.broadcast_to(x[:1], (1 << 55,)) + 1
    with pytest.raises(MemoryError):
        read(vast[:2] + 1)
    assert (read(x + 1) == 2).all()


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_chain_may_be_deeper_than_the_stack(gate, is_wanted):
    depth = 2 * sys.getrecursionlimit()
    leaf = aa.ones(16)
    leaf.attach_grad()
    with aa.autograd.record():
        y = pending(gate) * leaf
        for _ in range(depth):
            y = y + leaf
    if is_wanted:
        y.backward()
        gate.set()
        assert (read(leaf.grad) == depth + 1).all()
    del y
    until(lambda: aa.stats()["pending"] <= 1)
