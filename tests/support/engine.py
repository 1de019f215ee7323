import asyncio
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Future
from contextvars import Context

import aarray_engine as engine

PATIENCE = 20  # Seconds. Reached only by a test that is failing.


def nothing():
    pass


def fail():
    raise ValueError("boom")


async def forever():
    await asyncio.Event().wait()


def until(condition):
    """Poll for a state that no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, engine.describe()
        time.sleep(0.001)


def until_waiters(count):
    until(lambda: engine.stats()["waiters"] == count)


def occupy(gate, **variables):
    """Push a function that waits for `gate`, and return its task once it is running."""
    started = threading.Event()

    def occupant():
        started.set()
        gate.wait()

    task = engine.push(occupant, **variables)
    assert started.wait(PATIENCE)
    return task


def in_thread(fn):
    """Call `fn` in a new thread, which is inside none of the caller's holds or scopes."""
    future = Future()

    def run():
        try:
            future.set_result(fn())
        except BaseException as error:
            future.set_exception(error)

    # On a free-threaded build it would inherit this context.
    Context().run(threading.Thread(target=run, daemon=True).start)
    return future


def elsewhere(fn):
    return in_thread(fn).result(PATIENCE)


def run_script(source, env=None, first=""):
    """Run `source` in a new interpreter, where it must succeed, and return the process."""
    prelude = f"{first}\nimport os, sys, threading\nfrom aarray_engine import *\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(source)],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=env,
    )
    assert done.returncode == 0, done.stderr
    return done


class Call(engine.Job):
    def __init__(self, fn):
        self.fn = fn

    def run(self):
        return self.fn()
