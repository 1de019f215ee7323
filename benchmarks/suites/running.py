"""What `aa.run` costs beside `asyncio.to_thread`."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import aarray as aa
from benchmarks.harness import Row, listed, operands, race


def nothing() -> int:
    return 1


def first(values: Any) -> Any:
    return values[0]


async def run() -> AsyncIterator[Row]:
    (host,), (x,) = operands(1, 1024)
    for work, fn, ours, theirs, at_most in (
        ("`aa.run` of a trivial function", nothing, (), (), 1.5),
        ("`aa.run` of a trivial function of an array", first, (await x,), (host,), None),
    ):
        contenders = {
            "aarray": partial(aa.run, fn, *ours),
            "to_thread": partial(asyncio.to_thread, fn, *theirs),
        }
        times = await race(contenders, fn(*theirs), rounds=31, repeats=100)
        ratio = times["aarray"] / times["to_thread"]
        yield Row(work, "time ÷ to_thread's", ratio, listed(times, "µs"), at_most=at_most)
