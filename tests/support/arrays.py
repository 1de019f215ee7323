"""Ways to put arrays into a known state, through the public API."""

import gc
import sys
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import aarray as aa
from aarray import engine
from aarray_engine import submit
from tests.support.engine import Call
from tests.support.waiting import PATIENCE, until

N = 16


class KernelError(Exception):
    pass


def pending(gate, value=1.0, shape=N):
    """A float32 array that is computed once `gate` opens."""

    def fill():
        assert gate.wait(PATIENCE)
        return np.full(shape, value, np.float32)

    return aa.apply(fill, shape=shape, dtype="float32")


def failed(shape=N, gate=None):
    def fail():
        assert gate is None or gate.wait(PATIENCE)
        raise KernelError("no value")

    return aa.apply(fail, shape=shape, dtype="float32")


def stall_kernels(gate):
    """Keep queued kernels from starting until `gate` opens, which no pushed function can do."""
    workers = aa.configure()["workers"]
    started = threading.Barrier(workers + 1, timeout=PATIENCE)
    for _ in range(workers):
        submit("stall", Call(lambda: (started.wait(), gate.wait(PATIENCE))))
    started.wait()


def flush():
    """A task that ends after all work that is free to start has been given a worker."""
    return engine.push(lambda: None, priority=-1000)


needs_prompt_frees = pytest.mark.skipif(
    "free-threading" in sys.version,
    reason="with no GIL, an object is freed only when the thread that made it next runs",
)


def collect_garbage():
    """A full collection. `gc.collect()` alone does nothing while another thread is collecting."""
    begun = set()

    def note(_phase, info):
        begun.add((threading.get_ident(), info["generation"]))

    gc.callbacks.append(note)
    try:
        until(lambda: gc.collect() >= 0 and (threading.get_ident(), 2) in begun)
    finally:
        gc.callbacks.remove(note)


@contextmanager
def opened_by_a_waiter(gate):
    """Open `gate` once somebody waits, so that the block's first wait is sure to find work."""

    def watch():
        until(lambda: gate.is_set() or aa.stats()["waiters"])
        gate.set()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        gate.set()
        thread.join()


@contextmanager
def recorded_warnings():
    """Warnings as a program has them by default: reported, not raised."""
    with warnings.catch_warnings(record=True) as found:
        warnings.resetwarnings()
        warnings.simplefilter("always")
        yield found


@contextmanager
def counted():
    """By how much each of `aa.stats()` has grown, once the block has ended."""
    before, change = aa.stats(), {}
    yield change
    change.update((name, value - before[name]) for name, value in aa.stats().items())


def next_line():
    return sys._getframe(1).f_lineno + 1
