import asyncio
import contextvars
from functools import partial

import pytest

from aarray_engine import Var, configure, priority, push, wait_all
from tests.support.waiting import occupy


@pytest.fixture
def log(gate):
    """The only worker is busy until `finish`."""
    configure(workers=1)
    occupy(gate)
    return []


def finish(gate):
    gate.set()
    wait_all().result()


def test_higher_goes_first_then_older(gate, log):
    for name, level in [("d", -1), ("c", 0), ("a", 5), ("b", 5)]:
        push(partial(log.append, name), priority=level)
    finish(gate)
    assert log == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("first", "second"), [("writes", "reads"), ("reads", "writes"), ("writes", "writes")]
)
def test_a_priority_never_overtakes_a_dependency(gate, log, first, second):
    v = Var()
    push(partial(log.append, "low"), **{first: [v]}, priority=-9)
    push(partial(log.append, "high"), **{second: [v]}, priority=9)
    finish(gate)
    assert log == ["low", "high"]


def test_a_block_sets_the_default_and_an_argument_overrides_it(gate, log):
    push(partial(log.append, "before"))
    with priority(2):
        push(partial(log.append, "argument"), priority=0)
        push(partial(log.append, "block"))
    push(partial(log.append, "after"))
    finish(gate)
    assert log == ["block", "before", "argument", "after"]


async def test_a_priority_follows_its_task_and_may_end_in_another(gate, log):
    block = priority(1)

    async def urgent():
        block.__enter__()
        await asyncio.sleep(0)
        push(partial(log.append, "urgent"))

    task = asyncio.create_task(urgent())
    await asyncio.sleep(0)
    push(partial(log.append, "usual"))
    await task
    contextvars.Context().run(block.__exit__, None, None, None)
    gate.set()
    await wait_all()
    assert log == ["urgent", "usual"]


async def test_a_reader_inherits_though_an_earlier_urgent_writer_withdrew(gate):
    configure(workers=1)
    shared, log = Var(), []
    occupy(gate, reads=[shared])

    async def write():
        with priority(5):
            async with shared.write():
                pass

    withdrawn = asyncio.create_task(write())
    await asyncio.sleep(0)
    withdrawn.cancel()
    await asyncio.wait([withdrawn])
    push(partial(log.append, "usual"))
    push(partial(log.append, "reader"), reads=[shared], priority=-1)
    push(partial(log.append, "urgent"), writes=[shared], priority=5)
    gate.set()
    await wait_all()
    assert log == ["reader", "urgent", "usual"]
