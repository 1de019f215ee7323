"""`aa.run` gives NumPy arrays on every device."""

import numpy as np
import pytest

import aarray as aa


def test_an_array_on_a_gpu_is_read_from_a_copy(gpu):
    x = aa.arange(4.0, device=gpu)
    task = aa.run(lambda a, b: (type(a), (a + b).tolist()), x[::2], aa.ones(2))
    x += 1
    assert task.result() == (np.ndarray, [1, 3])


def test_an_array_on_a_gpu_cannot_be_written(gpu):
    x = aa.zeros(4, device=gpu)
    with pytest.raises(aa.DeviceError, match=r"run: writes\[0\] is on cuda:0"):
        aa.run(np.ndarray.sort, x, writes=[x])
