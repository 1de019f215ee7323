"""The arguments of `decode`, and its place in call order."""

import os
import threading

import numpy as np
import pytest
from PIL import Image

import aarray as aa
from aarray.image import pillow
from aarray.image.budget import budget
from tests.support.arrays import stall_kernels
from tests.support.pictures import encode, noise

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


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("size", "resize", "crop", "resized", "box"),
    [
        ((1, 140), 235, 224, (235, 32900), (16338, 6, 16562, 230)),
        ((90, 3), 235, 224, (7050, 235), (6, 3413, 230, 3637)),
        ((30, 50), 2000, (0, 0, 150, 90), (2000, 3333), (0, 0, 150, 90)),
        ((30, 50), 2000, (3200, 1900, 3333, 2000), (2000, 3333), (3200, 1900, 3333, 2000)),
        ((900, 3), (300, 4000), (1000, 100, 1900, 200), (300, 4000), (1000, 100, 1900, 200)),
    ],
)
def test_a_small_crop_of_a_stretched_picture(size, resize, crop, resized, box, channels):
    source = noise(*size, channels)
    whole = Image.fromarray(source[..., 0] if channels == 1 else source)
    expected = np.atleast_3d(whole.resize(resized[::-1], Image.Resampling.BICUBIC).crop(box))
    options = {"resize": resize, "crop": crop, "channels": channels}
    picture = aa.image.decode(encode(whole), order="HWC", dtype=aa.int16, **options)
    np.testing.assert_allclose(picture, expected, rtol=0, atol=2)
    assert np.mean(np.asarray(picture) != expected) < 0.01


def test_a_tall_picture_that_is_squashed():
    levels = np.linspace(0, 255, 9000).astype(np.uint8)
    source = Image.fromarray(np.stack([levels, levels[::-1]], 1))
    picture = aa.image.decode(encode(source), resize=(50, 200), channels=1, dtype=aa.int16)
    expected = np.asarray(source.resize((200, 50), Image.Resampling.BICUBIC))
    np.testing.assert_allclose(picture[0], expected, rtol=0, atol=2)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((1, 1400), {"resize": 235, "crop": 224}),
        ((1400, 1), {"resize": 235, "crop": 224}),
        ((2, 2), {"resize": 8000, "crop": 224}),
        ((100_000, 1), {"resize": (224, 224)}),
    ],
)
def test_the_cost_follows_the_picture_and_the_result(size, options, monkeypatch):
    areas, resize = [], Image.Image.resize

    def noting(picture, size, *arguments):
        areas.append(size[0] * max(size[1], picture.height))  # The width may change first.
        return resize(picture, size, *arguments)

    monkeypatch.setattr(Image.Image, "resize", noting)
    picture = aa.image.decode(encode(np.full((*size, 3), 77, np.uint8)), **options)
    np.testing.assert_array_equal(picture, np.full((3, 224, 224), 77))
    assert max(areas) <= size[0] * size[1] + 224 * 224


@pytest.mark.parametrize(("decode_bytes", "together"), [(0, 1), (500_000, 2), (10**9, 3)])
def test_pictures_being_decoded_share_a_budget(decode_bytes, together, gate, monkeypatch):
    """Each of the three is reckoned at about 210 kB."""
    aa.configure(workers=3, decode_bytes=decode_bytes)
    unpacked, settled = [], threading.Semaphore(0)
    framed, wait = pillow._framed, budget._changed.wait

    def held(*arguments):
        unpacked.append(None)
        settled.release()
        gate.wait()
        return framed(*arguments)

    monkeypatch.setattr(pillow, "_framed", held)
    monkeypatch.setattr(budget._changed, "wait", lambda _: settled.release() or wait())
    source = noise(100, 100, 3)
    pictures = [aa.image.decode(encode(source), crop=(0, 0, 4, 4), order="HWC") for _ in range(3)]
    assert all(settled.acquire(timeout=20) for _ in pictures)
    assert len(unpacked) == together
    gate.set()
    np.testing.assert_array_equal(pictures, [source[:4, :4]] * 3)


def test_a_bad_picture_gives_its_share_of_the_budget_back():
    aa.configure(decode_bytes=0)
    with pytest.raises(aa.FormatError, match="truncated"):
        np.asarray(aa.image.decode(DATA[:100]))
    assert aa.image.decode(DATA).numpy().result(20).shape == (3, 10, 14)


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
