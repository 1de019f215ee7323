"""Other libraries' arrays that NumPy cannot read."""

import numpy as np
import pytest

import aarray as aa
from tests.support.files import load, saved

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__


@pytest.fixture(params=["float32", "bfloat16", "torch"])
def foreign(request):
    """It holds `VALUES.T`. With it comes its dtype."""
    if request.param == "torch":
        torch = pytest.importorskip("torch")
        return torch.tensor(VALUES).bfloat16().T, "bfloat16"
    return OnlyDlpack(aa.asarray(VALUES, request.param).T), request.param


def test_asarray_save_and_weights_take_them(foreign):
    value, dtype = foreign
    weights = aa.serve.Weights({"w": value})
    first = weights.snapshot()["w"]
    weights.reload({"w": value}).result()
    for x in (
        aa.asarray(value),
        aa.asarray(value, copy=False),
        load(saved(value, "npy")),
        load(saved({"w": value}, "safetensors"))["w"],
        first,
        weights.snapshot()["w"],
    ):
        assert x.dtype.name == dtype
        assert x.tolist().result() == VALUES.T.tolist()
    assert aa.asarray(value, "int8").tolist().result() == VALUES.T.tolist()


def test_asarray_copies_at_the_call():
    values = VALUES.copy()
    x = aa.asarray(OnlyDlpack(values))
    values[:] = 0
    assert x.tolist().result() == VALUES.tolist()
