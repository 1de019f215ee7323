"""A task that is used as if it were its result."""

import asyncio
import operator

import numpy as np
import pytest

import aarray as aa
from tests.support.engine import nothing

VALUES = {
    "item": lambda x: x.sum().item(),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x.numpy(),
    "nnz": lambda x: x.tostype("csr").nnz(),
    "scipy": lambda x: x.tostype("csr").scipy(),
}


@pytest.mark.parametrize("name", VALUES)
def test_the_truth_of_a_value_warns_at_its_line(name, mode):
    task = VALUES[name](aa.zeros((2, 2)))
    with pytest.warns(RuntimeWarning, match=f"missing `await`: the task from {name}") as caught:
        assert task
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("other", [1, 1.0, True, np.float32(1), np.True_, [1.0]], ids=repr)
def test_comparing_a_value_warns(other):
    task = aa.ones(1).item()
    with pytest.warns(RuntimeWarning, match="missing `await`"):
        assert not operator.eq(task, other)
    with pytest.warns(RuntimeWarning, match="missing `await`"):
        assert other != task


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_ordering_any_task_and_a_number_warns_and_raises(compare):
    for task in (aa.ones(1).item(), aa.engine.push(int)):
        with pytest.warns(RuntimeWarning, match="missing `await`"), pytest.raises(TypeError):
            compare(task, 1)


async def test_tasks_are_still_plain_objects():
    pushed, value, twin = aa.engine.push(nothing), aa.ones(1).item(), aa.ones(1).item()
    assert pushed and aa.wait_all() and aa.ones(1).wait_to_read()
    assert value in [None, "text", pushed, twin, value] and value not in [pushed, twin]
    assert operator.eq(value, value) and not operator.ne(value, value) and value != twin
    assert {pushed: 0, value: 1, twin: 2}[value] == 1
    assert await asyncio.gather(value, value, asyncio.wait_for(twin, 20)) == [1, 1, 1]
