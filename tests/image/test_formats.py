"""Pictures as people send them, and bytes that are not pictures."""

import struct
import subprocess
import sys
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

import aarray as aa
from tests.support.pictures import encode, noise, ramp

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"]


def pixels(data, **options):
    return np.asarray(aa.image.decode(data, order="HWC", **options))


def png(width, height, depth, colour_type, rows, transparent=None):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    key = b"" if transparent is None else chunk(b"tRNS" + np.array(transparent, ">u2").tobytes())
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + key + chunk(data) + chunk(b"IEND")


@pytest.mark.parametrize(
    ("mode", "format", "options", "tolerance"),
    [
        ("RGB", "JPEG", {"quality": 98, "subsampling": 0}, 4),
        ("RGB", "JPEG", {"quality": 98, "subsampling": 0, "progressive": True}, 4),
        ("CMYK", "JPEG", {"quality": 98}, 4),
        (
            "RGB",
            "MPO",
            {"quality": 98, "save_all": True, "append_images": [Image.new("RGB", (8, 8))]},
            12,
        ),
        ("RGB", "PNG", {}, 0),
        ("RGB", "WEBP", {"lossless": True}, 0),
        ("RGB", "WEBP", {"quality": 98}, 12),
        ("RGB", "BMP", {}, 0),
    ],
)
def test_colour_pictures(mode, format, options, tolerance):
    data = encode(Image.fromarray(ramp()).convert(mode), format, **options)
    np.testing.assert_allclose(pixels(data).astype(int), ramp(), atol=tolerance)
    assert (pixels(data, channels=4)[..., 3] == 255).all()
    luma = ramp() @ [[0.299], [0.587], [0.114]]
    np.testing.assert_allclose(pixels(data, channels=1), luma, atol=tolerance + 0.51)


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP"])
def test_a_palette_is_looked_up_before_resizing(format):
    indices, palette = noise(12, 16), noise(256, 3, seed=1)
    picture = Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    data = encode(picture, format)
    np.testing.assert_array_equal(pixels(data), palette[indices])
    np.testing.assert_array_equal(
        pixels(data, resize=7), pixels(encode(palette[indices]), resize=7)
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_of_1_8_and_16_bits(channels):
    grey = noise(5, 7)
    deep = grey.astype(np.uint16) * 256 + noise(5, 7, seed=1)
    for stored, levels in [(grey, grey), (deep, grey), (grey > 99, (grey > 99) * 255)]:
        expected = np.dstack([levels] * channels)
        np.testing.assert_array_equal(pixels(encode(stored), channels=channels), expected)


def test_colour_of_16_bits():
    deep = (ramp().astype(int) * 256 + 77).astype(">u2")
    np.testing.assert_array_equal(pixels(png(40, 24, 16, 2, deep)), ramp())


@pytest.mark.parametrize(("format", "depth"), [("PNG", 4), ("PNG", 2), ("WEBP", 4)])
def test_alpha_is_kept_or_laid_over_white(format, depth):
    stored = noise(6, 8, depth)
    colour, alpha = np.broadcast_to(stored[..., :-1], (6, 8, 3)), stored[..., -1:]
    data = encode(stored, format, lossless=True, exact=True)
    np.testing.assert_array_equal(pixels(data, channels=4), np.dstack([colour, alpha]))
    np.testing.assert_allclose(pixels(data), colour * (alpha / 255) + (255 - alpha), atol=0.51)


@pytest.mark.parametrize(
    ("mode", "format", "transparency"),
    [("P", "PNG", b"\0\xff"), ("P", "GIF", 0), ("L", "PNG", 0), ("I;16", "PNG", 0)],
)
def test_a_transparent_colour_is_white(mode, format, transparency):
    picture = Image.fromarray(np.array([[0, 1]], np.uint16 if mode == "I;16" else np.uint8))
    if mode == "P":
        picture.putpalette([0, 0, 0, 1, 1, 1])
    data = encode(picture, format, transparency=transparency)
    assert pixels(data, channels=1).ravel().tolist() == [255, 0 if mode == "I;16" else 1]
    assert pixels(data, channels=4)[0, :, 3].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "transparent"),
    [
        (2, 0, np.uint8([0b0001_0000]), [1]),
        (4, 0, np.uint8([0x01]), [1]),
        (16, 2, np.array([0x0200] * 3 + [0x0102] * 3, ">u2"), [0x0102] * 3),
    ],
)
def test_a_transparent_colour_of_other_than_8_bits(depth, colour_type, row, transparent):
    data = png(2, 1, depth, colour_type, [row], transparent)
    assert pixels(data, channels=4)[0, :, 3].tolist() == [255, 0]


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame(format):
    first, second = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    data = encode(first, format, save_all=True, append_images=[second], lossless=True)
    assert (pixels(data) == [255, 0, 0]).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_undone_before_the_resize(format, orientation):
    upright = ramp()
    rows, columns = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    stored = upright[::rows, ::columns]
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = stored.swapaxes(0, 1) if orientation > 4 else stored
    data = encode(stored, format, exif=exif, quality=98, subsampling=0, lossless=True)
    np.testing.assert_allclose(pixels(data).astype(int), upright, atol=4)
    assert pixels(data, resize=12).shape == (12, 20, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_damaged_exif_does_not_spoil_the_picture(format):
    data = encode(ramp(), format, exif=b"Exif\0\0not a directory")
    np.testing.assert_array_equal(pixels(data), pixels(encode(ramp(), format)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found", "not a JPEG.*<html>"),
        *[(encode(ramp(), other), "not a JPEG") for other in ("PPM", "EPS", "ICO")],
        (png(9000, 9000, 8, 0, []), "9000 by 9000 pixels.*80,000,000"),
        (png(10_000, 10_000, 8, 0, []), "too many pixels"),
        (png(60_000, 60_000, 8, 0, []), "too many pixels"),
        (encode(noise(1, 9000)), "would be resized.*80,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bytes_fail_the_array_and_not_the_call(data, message):
    picture = aa.image.decode(data, resize=235, crop=224)
    with pytest.raises(aa.FormatError, match=message):
        np.asarray(picture)


@pytest.mark.parametrize("format", FORMATS)
def test_truncation_is_an_error(format):
    data = encode(noise(20, 20, 3), format)
    for length in range(1, len(data) - 30, 41):
        with pytest.raises(aa.FormatError, match="truncated"):
            pixels(data[:length])


@pytest.mark.parametrize("format", FORMATS)
def test_damage_gives_a_picture_or_a_format_error(format):
    rng = np.random.default_rng(0)
    data = np.frombuffer(encode(noise(9, 9, 3), format), np.uint8)
    outcomes = set()
    for _ in range(60):
        damaged = data.copy()
        damaged[rng.integers(len(data) if rng.random() < 0.5 else 60)] ^= 1 << rng.integers(3)
        try:
            with warnings.catch_warnings(action="ignore"):
                outcomes.add(pixels(damaged, resize=(4, 4)).shape)
        except aa.FormatError:
            outcomes.add("refused")
    assert {"refused"} <= outcomes <= {"refused", (4, 4, 3)}


def test_a_missing_pillow_names_the_extra():
    program = "import sys; sys.modules['PIL'] = None; import aarray; aarray.image.decode(b'')"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].endswith("pip install 'aarray[image]'")
