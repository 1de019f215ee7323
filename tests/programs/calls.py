"""The names that programs use. They work under asyncio and Trio."""

import asyncio
import contextlib
import math

import anyio
import anyio.lowlevel
import numpy as np

import aarray as aa
from tests.programs.model import FAILED

TABLE = np.arange(24).reshape(4, 6)


def with_gaps(shape, dtype, period):
    values = np.arange(1, math.prod(shape) + 1, dtype=dtype).reshape(shape)
    values[values % period != 0] = 0
    values[1::3] = 0
    return values


def edge_values(shape, dtype, seed):
    """Integers of every magnitude, and often the limits and the powers of two beside them."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, 509, dtype, endpoint=True)
    values >>= rng.integers(0, limits.bits, 509, dtype)
    root = 1 << limits.bits // 2
    edges = np.array([limits.min, limits.min + 1, limits.max, 0, 1, root - 1, root], dtype)
    return rng.choice(np.concatenate([values, *[edges, ~edges] * 12]), shape)


def whole(x):
    """Floats from -3 to 4, whose sums and products are exact."""
    return ((x & 7) - 3).astype("float32")


def small(x):
    return (x.tostype("default") % 5).astype("float64")


def reorder(x, tag):
    if not x.is_view and x.device.gpu is None:
        x.reorder(tag)


def to_layout(x, tag):
    return x.to_layout(tag if x.device.gpu is None else None)


def negated(values):
    return -values


def fail():
    raise ValueError("on purpose")


async def nothing():
    pass


@contextlib.contextmanager
def intended_failures():
    """Swallows the errors that programs cause on purpose, and no others."""
    try:
        yield
    except ValueError as error:
        if not is_intended(str(error)):
            raise


def is_intended(message):
    return "on purpose" in message or ("negative" in message and "power" in message)


async def outcome(awaitable):
    with intended_failures():
        return await awaitable
    return FAILED


def _near(values):
    """CuPy launches on the current device. That follows the thread, so do not await inside."""
    return contextlib.nullcontext() if isinstance(values, np.ndarray) else values.device


def _add(values, amount):
    with _near(values):
        values += amount


def _copy(values):
    with _near(values):
        return values.copy() if isinstance(values, np.ndarray) else values.get()


async def read_held(x):
    with intended_failures():
        async with x.read() as view:
            return _copy(view)
    return FAILED


async def increment_held(x, fails):
    with intended_failures():
        async with x.write() as view:
            _add(view, 1)
            if fails:
                fail()


def _increment(x, fails=False):
    with intended_failures(), x.write() as view:
        _add(view, 1)
        if fails:
            fail()


async def increment_in_thread(x, fails):
    await anyio.to_thread.run_sync(_increment, x, fails)


def increment_in_function(x):
    aa.engine.push(lambda: _increment(x), reads=[x.var], writes=[x.var])


def increment_in_coroutine(x):
    async def increment():
        await increment_held(x, fails=False)

    aa.engine.push(increment, reads=[x.var], writes=[x.var])


async def copy_held(target, source):
    async with aa.hold(read=[source], write=[target]) as (values, into):
        await anyio.lowlevel.checkpoint()
        with _near(values):
            into[...] = values.copy()


async def idle_held(x):
    async with x.write():
        pass


async def cancel(awaitable, turns=1):
    """Cancel a wait for `awaitable` after so many turns of the loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        async with anyio.create_task_group() as group:
            group.start_soon(outcome, awaitable)
            await _pass(turns)
            group.cancel_scope.cancel()
    else:
        task = asyncio.ensure_future(awaitable)
        await _pass(turns)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await outcome(task)


async def _pass(turns):
    for _ in range(turns):
        await anyio.lowlevel.checkpoint()


class Shared:
    """Arrays that several programs use at once.

    Outside a hold, `table` is always `TABLE`, and `credit` and `debit` cancel out.
    """

    def __init__(self, device=None):
        self.table = aa.asarray(TABLE, device=device)
        self.credit, self.debit = aa.zeros_like(self.table), aa.zeros_like(self.table)

    async def scramble(self):
        async with self.table.write() as values:
            _add(values, 100)
            await anyio.lowlevel.checkpoint()
            _add(values, -100)

    def add(self, amount):
        aa.assign([self.credit, self.debit], [amount, -amount], req="add")

    async def add_held(self, amount):
        async with aa.hold(write=[self.debit, self.credit]) as (debit, credit):
            _add(debit, -amount)
            await anyio.lowlevel.checkpoint()
            _add(credit, amount)

    def balance(self):
        return self.credit + self.debit

    def check(self, tally):
        """Once the programs have ended, having added `tally` in all."""
        for x, expected in ((self.table, TABLE), (self.credit, tally), (self.debit, -tally)):
            np.testing.assert_array_equal(x.numpy().result(), expected, "a shared array")
