"""`batched` with items on a GPU."""

import asyncio

import numpy as np

import aarray as aa
from aarray.serve import batched


async def test_a_padded_batch_and_its_rows_stay_on_the_device(gpu):
    @batched(pad=-1, lengths=True, max_size=2, max_wait=3600)
    def model(x, lengths):
        assert x.device == lengths.device == gpu
        return x * lengths[:, None]

    items = [await aa.asarray(values, device=gpu) for values in ([1], [2, 3])]
    first, second = await asyncio.gather(*map(model, items))
    assert first.device == second.device == gpu and await second.tolist() == [4, 6]
    assert await first.tolist() == [1, -1]


async def test_ndarrays_come_from_the_device(gpu):
    model = batched(lambda x: aa.asarray(x, device=gpu) * 2, as_numpy=True)
    row = await model(aa.asarray([1, 2], device=gpu))
    assert type(row) is np.ndarray and row.tolist() == [2, 4]
