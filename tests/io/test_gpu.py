"""Files and pictures to and from a GPU."""

import io

import numpy as np
import pytest

import aarray as aa
from tests.support.cuda import gpu, sim  # noqa: F401
from tests.support.files import assert_same, load, saved
from tests.support.pictures import encode, noise
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.usefixtures("gpu")
VALUES = np.arange(24, dtype=np.float32).reshape(4, 6) % 5
PIXELS = noise(4, 6, 3)
PLANES = PIXELS.transpose(2, 0, 1)


@pytest.mark.parametrize("device", ["cuda:0", "cpu_pinned"])
def test_arrays_load_onto_the_device(device, mode):
    data = saved({"x": VALUES, "s": aa.asarray(VALUES).tostype("csr")}, "params")
    loaded = load(data, device=device)
    with aa.default_device(device):
        single = load(saved(VALUES, "npy"))
    assert loaded["s"].stype == "csr"
    for x in (*loaded.values(), single):
        assert x.device == device
        assert_same(x + 0, VALUES)


@pytest.mark.parametrize("format", ["params", "npz"])
def test_arrays_are_saved_from_it_as_of_the_call(format):
    x, file = aa.asarray(VALUES, device="cuda:0"), io.BytesIO()
    save = aa.save(file, {"x": x, "turned": x.T, "s": x.tostype("csr")}, format)
    x += 1
    save.result(PATIENCE)
    assert file.getvalue() == saved(
        {"x": VALUES, "turned": VALUES.T, "s": aa.asarray(VALUES).tostype("csr")}, format
    )


def test_pictures_decode_onto_it():
    data, device = encode(PIXELS), "cuda:0"
    batch, mean = aa.zeros((2, 3, 4, 6), device=device), aa.ones(3, device=device)
    aa.image.decode(data, mean=1, out=batch[0])
    with aa.default_device(device):
        aa.image.decode(data, mean=mean, out=batch[1])
        by_default = aa.image.decode(data)
    assert_same(batch, np.stack([PLANES.astype(np.float32) - 1] * 2))
    beside_data = aa.image.decode(aa.asarray(np.frombuffer(data, np.uint8), device=device))
    for picture in (by_default, beside_data):
        assert picture.device == device
        assert_same(picture, PLANES)
