"""Promise 5 for Python's lists: they are converted by pieces, and a long one on a loop warns."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from aarray.core import host

LONG = 100_001

USES = {
    "asarray": lambda x, items: aa.asarray(items),
    "asarray with a dtype": lambda x, items: aa.asarray(items, "int8"),
    "nested": lambda x, items: aa.asarray([items[:-1:2], items[1::2], items[1::2]]),
    "tuple": lambda x, items: aa.asarray(tuple(items)),
    "range": lambda x, items: aa.asarray(range(len(items))),
    "copy_from": lambda x, items: x.copy_from(items),
    "operand": lambda x, items: x + items,
    "function": lambda x, items: aa.sum(items),
    "index": lambda x, items: x[items],
    "take": lambda x, items: aa.take(x, items),
    "item assignment": lambda x, items: x.fill(items),
    "searchsorted": lambda x, items: aa.searchsorted(x, items),
    "repeat": lambda x, items: aa.repeat(x, items),
    "delete": lambda x, items: aa.delete(x, items),
    "zeros_like": lambda x, items: aa.zeros_like(items),
    "shape": lambda x, items: aa.zeros(aa.shape(items)),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
async def test_promise_5_a_long_list_warns_on_a_loop_and_nowhere_else(use):
    x, items = aa.zeros(LONG), [1] * LONG
    with pytest.warns(aa.BlockingWarning, match=r"list of [\d,]+ items.*to_thread") as found:
        await use(x, items)
    assert [warning.filename for warning in found] == [__file__]
    await (await asyncio.to_thread(use, x, items))


async def test_promise_5_a_list_warns_by_its_items_and_not_its_elements(recwarn):
    await aa.asarray([0.5] * (LONG - 1))
    await aa.asarray([np.ones(LONG), np.ones(LONG)])
    assert not recwarn.list


async def test_promise_5_copy_from_warns_of_stacking_large_ndarrays():
    with pytest.warns(aa.BlockingWarning, match="copies 10 MB"):
        await aa.zeros((2, 600_000)).copy_from([np.ones(600_000)] * 2)


@pytest.mark.parametrize("shape", [(1_000_001,), (LONG, 1)])
async def test_promise_5_tolist_of_many_objects_warns(shape):
    for x in (aa.ones(shape, "bool"), aa.apply(lambda: np.ones(shape, bool))):
        with pytest.warns(aa.BlockingWarning, match="tolist.*x.numpy") as found:
            lists = await x.tolist()
        assert [warning.filename for warning in found] == [__file__]
        assert lists == np.ones(shape, bool).tolist()


async def test_promise_5_tolist_of_fewer_does_not(recwarn):
    assert len(await aa.ones((1000, 1000), "bool").tolist()) == 1000
    assert not recwarn.list


@pytest.mark.parametrize("shape", [(23,), (5, 2), (3, 2, 7), (1, 1, 9)])
def test_promise_5_numpy_gets_a_list_in_pieces_that_free_the_gil(monkeypatch, shape):
    values, sizes, asarray = np.arange(np.prod(shape)).reshape(shape), [], np.asarray

    def measured(*arguments):
        sizes.append((result := asarray(*arguments)).size)
        return result

    with monkeypatch.context() as patch:
        patch.setattr(host, "LIST_PIECE", 4)
        patch.setattr(np, "asarray", measured)
        x = aa.asarray(values.tolist(), "int16")
    assert max(sizes) <= 4
    assert x.tolist().result() == values.tolist()


@pytest.mark.parametrize("dtype", [None, "uint8", "uint64", "float32"])
@pytest.mark.parametrize(
    "items",
    [
        [True] * 4 + [2],
        [1] * 4 + [0.5],
        [1] * 4 + [1j],
        [1] * 4 + [300],
        [1] * 4 + [2**63],
        [1] * 4 + [2**70],
        [0.5] * 4 + [np.float64(1)],
        [np.float16(1)] * 4 + [aa.bfloat16(2)],
        [1] * 4 + ["1"],
        [1] * 4 + [None],
        [1] * 4 + [[1]],
        [[1, 2], [3, 4], [5]],
        [[1] * 5, [1] * 6],
        [[1] * 5, 1],
        [[1] * 5, np.ones(5, "int8")],
        [[]] * 5,
    ],
    ids=str,
)
def test_pieces_change_neither_the_array_nor_the_error(monkeypatch, items, dtype):
    def outcome():
        try:
            x = aa.asarray(items, dtype)
        except (OverflowError, TypeError, ValueError) as error:
            return type(error), str(error)
        return x.dtype, x.tolist().result()

    whole = outcome()
    monkeypatch.setattr(host, "LIST_PIECE", 4)
    assert outcome() == whole


def test_a_range_that_no_memory_holds_fails_at_once():
    with pytest.raises(MemoryError):
        aa.asarray(range(2**55))
