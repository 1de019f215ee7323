"""What the tests of `batched` wrap, and how they wait."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from aarray.serve import batched
from tests.support.arrays import KernelError


class Model:
    """Doubles its batch once `go` is set, and fails for a negative item."""

    def __init__(self, go=False, **options):
        self.seen, self.started, self.go = [], asyncio.Event(), asyncio.Event()
        self.predict = batched(self._predict, **options)
        if go:
            self.go.set()

    async def _predict(self, x):
        values = await x.tolist()
        self.seen.append(values)
        self.started.set()
        await self.go.wait()
        if np.min(values) < 0:
            raise KernelError(np.min(values))
        return x * 2

    async def queue(self, *items):
        """A task for each item, once it is in the queue or a batch."""
        tasks = [asyncio.create_task(self.predict(item)) for item in items]
        await turns()
        return tasks

    async def busy(self):
        """The task of a caller whose batch is running."""
        task = asyncio.create_task(self.predict(0))
        await self.started.wait()
        return task


async def turns(count=4):
    for _ in range(count):
        await asyncio.sleep(0)


async def outcomes(calls):
    """Each call's value, or the type of its error."""
    found = await asyncio.gather(*calls, return_exceptions=True)
    return [await x.tolist() if isinstance(x, aa.Array) else type(x) for x in found]


def plain(x):
    return x * 2


async def awaiting(x):
    return await (x * 2)


both_kinds = pytest.mark.parametrize("fn", [plain, awaiting])
