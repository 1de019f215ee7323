"""Work to give the engine, and threads to give it from."""

import asyncio
import threading
from concurrent.futures import Future
from contextvars import Context

import aarray_engine as engine
from tests.support.waiting import PATIENCE


def nothing():
    pass


def fail():
    raise ValueError("boom")


async def forever():
    await asyncio.Event().wait()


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


class Call(engine.Job):
    def __init__(self, fn):
        self.fn = fn

    def run(self):
        return self.fn()
