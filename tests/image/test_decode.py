"""The arguments of `decode`, and its place in call order."""

import os
import threading

import numpy as np
import pytest
from PIL import Image

import aarray as aa
from aarray.image import pillow
from tests.image.pictures import encode, noise
from tests.promises.helpers import stall_kernels

PIXELS = noise(10, 14, 3)
PLANES = PIXELS.transpose(2, 0, 1)
DATA = encode(PIXELS)


async def test_mutable_data_counts_as_of_the_call(gate):
    mutable = bytearray(DATA)
    vector = np.frombuffer(mutable, np.uint8)
    array = aa.asarray(np.repeat(vector, 2))[::2]
    stall_kernels(gate)
    pictures = [aa.image.decode(data) for data in (mutable, memoryview(mutable), vector, array)]
    vector[:] = array[:] = 0
    gate.set()
    for picture in pictures:
        np.testing.assert_array_equal(await picture.numpy(), PLANES, strict=True)


async def test_data_of_unknown_length_does_not_block(gate):
    picture = aa.image.decode(aa.apply(lambda: gate.wait() and np.frombuffer(DATA, np.uint8)))
    assert not picture.is_ready and picture.dtype == np.uint8
    gate.set()
    assert (await picture).shape == (3, 10, 14)


def test_a_path_is_relative_to_the_directory_of_the_call(tmp_path, monkeypatch, gate):
    (tmp_path / "a.jpg").write_bytes(DATA)
    (tmp_path / "empty.png").touch()
    monkeypatch.chdir(tmp_path)
    stall_kernels(gate)
    found, missing, empty = map(aa.image.decode, ["a.jpg", "b.jpg", tmp_path / "empty.png"])
    monkeypatch.chdir(tmp_path.parent)
    gate.set()
    np.testing.assert_array_equal(found, PLANES)
    with pytest.raises(FileNotFoundError, match=r"b\.jpg"):
        np.asarray(missing)
    with pytest.raises(aa.FormatError, match=r"empty\.png' is empty"):
        np.asarray(empty)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_path_may_be_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    picture = aa.image.decode(pipe)
    pipe.write_bytes(DATA)
    np.testing.assert_array_equal(picture, PLANES)


@pytest.mark.parametrize(
    ("size", "resize", "crop", "resized", "box"),
    [
        # What torchvision does: the long side rounds down, and a margin of a half to even.
        ((300, 451), 235, 224, (235, 353), (64, 6, 288, 230)),
        ((451, 300), 235, 224, (353, 235), (6, 64, 230, 288)),
        ((30, 50), 10, None, (10, 16), (0, 0, 16, 10)),
        ((30, 50), (40, 9), None, (40, 9), (0, 0, 9, 40)),
        ((30, 50), None, (10, 20), (30, 50), (15, 10, 35, 20)),
        ((30, 50), 15, np.array([1, 2, 25, 9]), (15, 25), (1, 2, 25, 9)),
    ],
)
def test_resize_and_crop(size, resize, crop, resized, box):
    source = noise(*size, 3)
    expected = Image.fromarray(source).resize(resized[::-1], Image.Resampling.BICUBIC).crop(box)
    picture = aa.image.decode(encode(source), resize=resize, crop=crop, order="HWC")
    np.testing.assert_array_equal(picture, np.asarray(expected), strict=True)


async def test_arguments_fix_the_shape_at_the_call(gate):
    data = aa.apply(lambda: gate.wait() and np.frombuffer(DATA, np.uint8))
    assert aa.image.decode(data, resize=(2, 5), channels=1).shape == (1, 2, 5)
    assert aa.image.decode(data, resize=8, crop=4, order="HWC").shape == (4, 4, 3)
    assert aa.image.decode(data, crop=(1, 2, 3, 7), channels=4).shape == (4, 5, 2)


@pytest.mark.parametrize("order", ["CHW", "HWC"])
@pytest.mark.parametrize("shape", [(), (3,), (10, 14), (3, 10, 14), (3, 1, 1)])
@pytest.mark.parametrize("given", [np.ndarray.tolist, aa.asarray])
def test_normalising(order, shape, given):
    mean, std = (np.asarray(noise(*shape, seed=seed) + 0.3) for seed in (1, 2))
    spread = (..., None, None) if len(shape) == 1 else ...
    expected = (PLANES - mean[spread]) / std[spread]
    if order == "HWC":
        expected = expected.transpose(1, 2, 0)
        mean, std = (np.moveaxis(x, 0, 2) if x.ndim == 3 else x for x in (mean, std))
    picture = aa.image.decode(DATA, mean=given(mean), std=given(std), order=order)
    assert picture.dtype == np.float32
    np.testing.assert_allclose(picture, expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_floating_dtype_rounds_once(dtype):
    dtype = getattr(aa, dtype)
    working = PLANES.astype(np.float64 if dtype is np.float64 else np.float32)
    for options, expected in [({"mean": 0.1}, working - 0.1), ({"std": 255}, working / 255)]:
        picture = np.asarray(aa.image.decode(DATA, dtype=dtype, **options))
        np.testing.assert_array_equal(picture, expected.astype(dtype), strict=True)


async def test_slots_decode_in_parallel_and_are_copied_in_order(monkeypatch):
    both_started, read = threading.Barrier(2, timeout=20), pillow.pixels

    def read_together(*arguments):
        both_started.wait()
        return read(*arguments)

    monkeypatch.setattr(pillow, "pixels", read_together)
    batch = aa.zeros((2, 3, 10, 14))
    before = batch.copy()
    slot = batch[0]
    assert aa.image.decode(DATA, out=slot) is slot
    batch += 1
    aa.image.decode(DATA, out=batch[1])
    np.testing.assert_array_equal(await batch.numpy(), [PLANES + 1.0, PLANES])
    assert not (await before.numpy()).any()


def test_many_large_slots(mode, tiny_tiles):
    sources = noise(9, 10, 14, 3)
    batch = aa.empty((9, 3, 10, 14))
    for slot, source in enumerate(sources):
        aa.image.decode(encode(source), std=2, out=batch[slot])
    np.testing.assert_array_equal(batch, sources.transpose(0, 3, 1, 2) / 2)


def test_a_bad_picture_fails_its_batch_until_it_is_recovered():
    batch = aa.zeros((2, 3, 10, 14), dtype=aa.uint8)
    aa.image.decode(DATA, out=batch[0])
    aa.image.decode(b"no", out=batch[1])
    with pytest.raises(aa.FormatError):
        np.asarray(batch[0])
    np.testing.assert_array_equal(batch.recover(), [PLANES, 0 * PLANES])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"crop": 11}, "does not fit a picture 10 high and 14 wide"),
        (lambda: {"crop": (0, 0, 15, 1)}, "does not fit"),
        (lambda: {"mean": np.ones((5, 5))}, r"mean has shape \(5, 5\).*\(3, 10, 14\)"),
        (lambda: {"out": aa.zeros((3, 5, 5))}, r"\(3, 10, 14\), but out has \(3, 5, 5\)"),
    ],
)
def test_mistakes_that_depend_on_the_picture_fail_the_array(options, message):
    picture = aa.image.decode(DATA, **options())
    with pytest.raises(ValueError, match=message):
        np.asarray(picture)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda: {"data": None}, TypeError, "NoneType"),
        (lambda: {"data": np.zeros(3)}, TypeError, "float64"),
        (lambda: {"data": PIXELS}, ValueError, "one axis"),
        (lambda: {"resize": 0}, ValueError, "resize"),
        (lambda: {"resize": ()}, ValueError, "resize"),
        (lambda: {"resize": 2.5}, TypeError, "resize"),
        (lambda: {"resize": 10_000}, ValueError, "80,000,000"),
        (lambda: {"crop": (1, 2, 3)}, ValueError, "crop"),
        (lambda: {"crop": (3, 0, 3, 4)}, ValueError, "crop"),
        (lambda: {"crop": (-1, 0, 3, 4)}, ValueError, "crop"),
        (lambda: {"resize": (4, 9), "crop": 5}, ValueError, "does not fit"),
        (lambda: {"resize": 4, "crop": 5}, ValueError, "does not fit"),
        (lambda: {"channels": 2}, ValueError, "channels"),
        (lambda: {"order": "NCHW"}, ValueError, "NCHW"),
        (lambda: {"mean": [1, 2]}, ValueError, "mean has shape"),
        (lambda: {"mean": np.ones((1, 3, 1, 1))}, ValueError, "mean has shape"),
        (lambda: {"mean": 1j}, TypeError, "complex"),
        (lambda: {"std": [1, 0, 1]}, ValueError, "zero"),
        (lambda: {"std": np.ones((4, 5)), "crop": 4}, ValueError, "std has shape"),
        (lambda: {"dtype": aa.int8}, TypeError, "int8"),
        (lambda: {"dtype": aa.uint8, "mean": 1}, TypeError, "floating"),
        (lambda: {"out": np.zeros((3, 4, 4))}, TypeError, "ndarray"),
        (lambda: {"out": aa.zeros((4, 4, 3))}, ValueError, r"\(3, height, width\)"),
        (lambda: {"out": aa.zeros((2, 3, 4, 4)), "crop": 4}, ValueError, r"\(3, 4, 4\)"),
        (lambda: {"out": aa.zeros((3, 4, 4)), "dtype": aa.uint8}, TypeError, "out has"),
        (lambda: {"out": aa.broadcast_to(aa.zeros(4), (3, 4, 4))}, ValueError, "read-only"),
    ],
)
def test_other_mistakes_raise_at_the_call(options, error, message):
    with pytest.raises(error, match=f"decode.*{message}"):
        aa.image.decode(**{"data": DATA, **options()})
