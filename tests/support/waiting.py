"""Waiting for a state that a test has arranged."""

import asyncio
import threading
import time

import aarray_engine as engine

PATIENCE = 20  # Seconds. Reached only by a test that is failing.


def until(condition):
    """Poll for a state that no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, engine.describe()
        time.sleep(0.001)


def until_waiters(count):
    until(lambda: engine.stats()["waiters"] == count)


def occupy(gate, reads=(), writes=(), **options):
    """A running task that has its turn on these arrays or variables until `gate` opens."""
    started = threading.Event()

    def occupant():
        started.set()
        assert gate.wait(PATIENCE)

    reads, writes = ([getattr(x, "var", x) for x in used] for used in (reads, writes))
    task = engine.push(occupant, reads, writes, **options)
    assert started.wait(PATIENCE)
    return task


async def await_waiters(count):
    while engine.stats()["waiters"] < count:
        await asyncio.sleep(0)
