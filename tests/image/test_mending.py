"""Ordinary files that Pillow alone refuses, and the limit on pixels."""

import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import aarray as aa
from tests.support.pictures import encode

NOISE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
RAMP = (np.indices((240, 400)).sum(0)[..., None] * [0.1, 0.2, 0.39]).astype(np.uint8)
JPEGS = [
    {},
    {"progressive": True},
    {"subsampling": 0, "optimize": True},
    {"restart_marker_blocks": 2},
    {"progressive": True, "restart_marker_rows": 1},
]


def pixels(data, **options):
    return np.asarray(aa.image.decode(data, order="HWC", **options))


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_tiff(compression):
    data = encode(Image.fromarray(NOISE), "TIFF", compression=compression, exif=turned(6))
    np.testing.assert_array_equal(pixels(data), np.rot90(NOISE, -1))


@pytest.mark.parametrize("order", "<>")
def test_a_tiff_of_16_bits_keeps_its_high_byte(order):
    levels = (NOISE[..., 0].astype(int) * 256 + 7).astype(f"{order}u2")
    found = pixels(encode(Image.fromarray(levels), "TIFF"), channels=1)
    np.testing.assert_array_equal(found, NOISE[..., :1])


def test_a_tiff_of_floats_is_refused_and_not_clipped():
    with pytest.raises(aa.FormatError, match="which is white"):
        pixels(encode(Image.fromarray(np.full((4, 4), 0.5, "f")), "TIFF"))


def test_avif():
    found = pixels(encode(Image.fromarray(RAMP), "AVIF", quality=95, speed=10, exif=turned(6)))
    np.testing.assert_allclose(found, np.rot90(RAMP, -1), atol=6)


@pytest.mark.parametrize("kind", ["profile", "text", "international text"])
def test_a_png_with_large_metadata(kind):
    info, large = PngImagePlugin.PngInfo(), "abc" * 500_000
    if kind != "profile":
        (info.add_text if kind == "text" else info.add_itxt)("Comment", large, zip=True)
    options = {"icc_profile": large.encode()} if kind == "profile" else {"pnginfo": info}
    data = encode(Image.fromarray(NOISE), "PNG", exif=turned(3), **options)
    np.testing.assert_array_equal(pixels(data), NOISE[::-1, ::-1])
    with pytest.raises(aa.FormatError, match="truncated or damaged"):
        pixels(data[:-3000])


@pytest.mark.parametrize("options", JPEGS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_without_its_end_marker(mode, options):
    data = encode(Image.fromarray(NOISE).convert(mode), "JPEG", **options)
    for lost in (1, 2):
        np.testing.assert_array_equal(pixels(data[:-lost]), pixels(data))


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_lacks_pixels_is_still_an_error(options):
    data = encode(Image.fromarray(NOISE), "JPEG", **options)
    markers = [at for at in range(len(data) - 2) if data[at] == 0xFF and data[at + 1] >= 0xC0]
    for end in (*markers[1:], *range(300, len(data) - 8, 97), len(data) - 6, len(data) - 5):
        with pytest.raises(aa.FormatError):
            pixels(data[:end])


def test_zeros_do_not_stand_for_a_last_scan():
    data = encode(Image.fromarray(NOISE), "JPEG", progressive=True)
    with pytest.raises(aa.FormatError):
        pixels(data[:-100] + bytes(600))


def test_the_limit_is_a_setting():
    data = encode(Image.fromarray(NOISE), "PNG")
    aa.configure(max_pixels=45 * 70 - 1)
    with pytest.raises(aa.FormatError, match=r"45 by 70 pixels.*3,149.*max_pixels"):
        pixels(data, resize=8)
    aa.configure(max_pixels=45 * 70)
    np.testing.assert_array_equal(pixels(data), NOISE)


@pytest.mark.parametrize("resize", [31, (20, 50), 120])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_jpeg_over_the_limit_decodes_at_reduced_size(orientation, resize):
    data = encode(Image.fromarray(RAMP[:, :397]), "JPEG", quality=95, exif=turned(orientation))
    whole = pixels(data, resize=resize)
    aa.configure(max_pixels=30_000)
    np.testing.assert_allclose(pixels(data, resize=resize), whole, atol=4)
    for limit, size in ((30_000, None), (30_000, 121), (20_000, 8)):
        aa.configure(max_pixels=limit)
        with pytest.raises(aa.FormatError, match="240 by 397"):
            pixels(data, resize=size)


def test_108_megapixels():
    # Each block of a flat picture is alike, so a strip's data can be repeated.
    strip = encode(Image.new("L", (12_000, 8), 128), "JPEG")
    frame, scan = strip.index(b"\xff\xc0") + 5, strip.index(b"\xff\xda") + 10
    header = strip[:frame] + struct.pack(">H", 9000) + strip[frame + 2 : scan]
    found = pixels(header + strip[scan:-2] * 1125 + strip[-2:], resize=224)
    assert found.shape == (224, 298, 3) and (found == 128).all()


@pytest.mark.parametrize("framing", [{"crop": 8}, {"resize": 1}])
def test_framing_does_not_hide_that_pixels_are_missing(framing):
    data = encode(Image.fromarray(NOISE), "JPEG")
    np.testing.assert_array_equal(pixels(data[:-2], **framing), pixels(data, **framing))
    with pytest.raises(aa.FormatError, match="truncated"):
        pixels(data[:-20], **framing)


def test_a_png_of_many_large_texts_is_refused_without_inflating_all():
    info = PngImagePlugin.PngInfo()
    info.add_text("Comment", "a" * 1_100_000, zip=True)
    info.chunks *= 100
    with pytest.raises(aa.FormatError, match="too large"):
        pixels(encode(Image.fromarray(NOISE), "PNG", pnginfo=info))
