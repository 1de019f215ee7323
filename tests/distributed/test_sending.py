import asyncio
import gc

import numpy as np
import pytest

import aarray as aa
from tests.support.cluster import until_kept
from tests.support.cuda import simulated


@pytest.fixture
def sent(client, monkeypatch):
    """The size of each array that goes to the cluster."""
    sizes, scatter = [], client.scatter

    def counting(data, **options):
        sizes.extend(values.size for values in data)
        return scatter(data, **options)

    monkeypatch.setattr(client, "scatter", counting)
    return sizes


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def test_an_unchanged_input_is_sent_once(cluster, sent):
    x, w = aa.ones((4, 3)), aa.ones(3)
    for _ in range(2):
        await asyncio.gather(*(cluster.map_rows(np.dot, x, w) for _ in range(3)))
        assert await cluster.apply(np.dot, w[1:], w[1:]).item() == 2
    assert sorted(sent) == [2, 3, 6, 6]


async def test_a_changed_input_is_never_stale(cluster):
    x = aa.zeros(2)
    assert await cluster.apply(np.sum, x).item() == 0
    x[0] = 1
    assert await cluster.apply(np.sum, x).item() == 1
    async with x.write() as values:
        values[0] = 2
    async with x.read():
        assert await cluster.apply(np.sum, x).item() == 2
    exported = np.from_dlpack(await x)
    for value in (3, 4):
        exported[0] = value
        assert await cluster.apply(np.sum, x).item() == value


async def test_old_versions_are_released(cluster, client, no_collector):
    x, y = aa.zeros(2), aa.zeros(2)
    for _ in range(3):
        x += 1
        await cluster.map_rows(np.add, x, y[:1])
    await until_kept(client, 3)
    for _ in range(5):  # The other block may fail too, or be cancelled first.
        with pytest.raises(ZeroDivisionError):
            await cluster.map_rows(lambda *_: 1 / 0, x, y[:1])
    x += 1
    await until_kept(client, 1)
    del y
    await until_kept(client, 0)


async def test_the_views_of_one_array_are_bounded(cluster, client):
    x = aa.arange(100)
    for start in range(8):
        assert await cluster.apply(np.min, x[start : start + 90]).item() == start
    await until_kept(client, 4)


async def test_an_input_on_a_gpu_gives_a_result_there(cluster, sent):
    with simulated():
        x = aa.asarray([1, 2, 3], device="cuda:0")
        results = [cluster.apply(np.negative, x) for _ in range(2)]
        for y in results:
            assert await y.tolist() == [-1, -2, -3] and y.device == "cuda:0"
    assert sent == [3]
