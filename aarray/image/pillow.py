"""From encoded bytes to upright 8-bit pixels. Importing this module imports Pillow."""

from __future__ import annotations

import importlib
import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from aarray.core.errors import FormatError
from aarray.core.settings import settings
from aarray.image import mending
from aarray.image.budget import budget
from aarray.image.framing import Framing

Pixels = np.ndarray[Any, Any]

# Pillow's other readers are rarer and less tested, and one of them runs Ghostscript.
_FORMATS = ("Jpeg", "Png", "Gif", "Bmp", "WebP", "Tiff", "Avif")
_PILLOWS_DEFAULT_LIMIT = 2**30 // 4 // 3
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)]
_BICUBIC = Image.Resampling.BICUBIC
_SUPPORT = 2  # How far the bicubic filter reaches, in pixels of the coarser picture.
#: Pillow keeps four bytes a pixel, and a decoder's canvases and our steps make up to five copies.
_PIXEL_BYTES = 20
#: For each row and column: a pointer in each copy, or four of the filter's weights.
_LINE_BYTES = 48
#: A progressive JPEG keeps all its coefficients, even when it is decoded at a reduced size.
_COEFFICIENT_BYTES = 8
#: So a JPEG may have only this many times `max_pixels`.
_MAX_REDUCTION = 4


def pixels(file: IO[bytes], label: str, channels: int, framing: Framing) -> Pixels:
    """The picture as (height, width, channels). Errors call it `label`."""
    if not file.seekable():  # A pipe.
        file = io.BytesIO(file.read())
    try:
        return _decoded(file, label, channels, framing)
    except _Damaged as error:
        refusal = FormatError(*error.args)
        cause = error.__cause__ and error.__cause__.with_traceback(None)  # It keeps the pixels.
    file.seek(0)
    with suppress(Exception):  # What is wrong with the file itself says more.
        checksums: set[int] = set()
        for data in _mended(file):
            found = _decoded(io.BytesIO(data), label, channels, framing, checksums)
        if len(checksums) == 1:
            return found
    raise refusal from cause


class _Damaged(FormatError):
    """One of Pillow's readers has refused the file."""


def _mended(file: IO[bytes]) -> Iterator[bytes]:
    data = file.read()
    if data.startswith(b"\xff\xd8"):
        yield from mending.with_endings(data)
    elif data.startswith(b"\x89PNG"):
        smaller = mending.without_large_metadata(data, PngImagePlugin.MAX_TEXT_CHUNK)
        if len(smaller) < len(data):
            yield smaller


def _decoded(
    file: IO[bytes], label: str, channels: int, framing: Framing, checksums: set[int] | None = None
) -> Pixels:
    """Adds to `checksums` that of all the pixels, since a crop may hide the ones that differ."""
    picture = _opened(file, label)
    # Turning it upright changes none of these areas.
    stored, limit = (picture.height, picture.width), settings.max_pixels
    height, width = framing.resized(*stored)
    if limit < math.prod(stored) <= _MAX_REDUCTION * limit and framing.resize:
        _reduce(picture, max(framing.resize))
    for count, problem in (
        (picture.height * picture.width, f"has too many pixels: it has {stored[0]} by {stored[1]}"),
        (height * width, f"would be resized to {height} by {width}"),
    ):
        if count > limit:
            raise FormatError(
                f"decode: {label} {problem} pixels, and the limit is {limit:,}, which is the "
                "setting max_pixels"
            )
    if picture.mode in ("I", "F"):
        raise FormatError(
            f"decode: {label} has signed, 32-bit or floating samples, so nothing says which is "
            "white. Read it with Pillow, in aa.run."
        )
    needed = math.prod(picture.size) + math.prod(framing.size() or (height, width))
    skipped = _COEFFICIENT_BYTES * (math.prod(stored) - math.prod(picture.size))
    with budget.reserved(_PIXEL_BYTES * needed + _LINE_BYTES * sum(picture.size) + skipped):
        with _reported(label):
            _scale_transparent_colour(picture)
            picture.load()
        if checksums is not None:
            checksums.add(zlib.crc32(picture.tobytes()))
        turn = _turn(picture)
        # One step a line, so that each frees the copy before it.
        image, picture = picture if turn is None else picture.transpose(turn), None
        image = _converted(image, _MODES[channels])
        if skipped:  # The result's size is rounded from the whole picture's.
            upright = stored[::-1] if turn in _SIDEWAYS else stored
            framing = framing._replace(resize=framing.resized(*upright))
        image = _framed(image, framing)
        return np.asarray(image).reshape(image.height, image.width, channels)


def _reduce(picture: Image.Image, side: int) -> None:
    """Have a JPEG decode at a half, quarter or eighth, with twice `side` left if it can."""
    ratio = min(picture.size) // side
    if ratio >= 2:
        scale = max(ratio // 2, 2)
        picture.draft(None, (picture.width // scale, picture.height // scale))


def _opened(file: IO[bytes], label: str) -> Any:
    """Reads the header. `Image.open` would apply Pillow's default limit, whatever ours is."""
    start = file.read(16)
    if not start:
        raise FormatError(f"decode: {label} is empty")
    for name in _FORMATS:
        importlib.import_module(f"PIL.{name}ImagePlugin")
        factory, accepts = Image.OPEN[name.upper()]
        if accepts and accepts(start):
            file.seek(0)
            with _reported(label), suppress(SyntaxError, IndexError, TypeError, struct.error):
                picture = factory(file, "")
                if Image.MAX_IMAGE_PIXELS != _PILLOWS_DEFAULT_LIMIT:
                    Image._decompression_bomb_check(picture.size)
                return picture
    raise FormatError(
        f"decode: {label} is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF picture, or its header "
        f"is truncated or damaged. It starts with {start[:12]!r}."
    )


@contextmanager
def _reported(label: str) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise FormatError(f"decode: {label} has too many pixels for Pillow: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise many types.
        raise _Damaged(f"decode: {label} is truncated or damaged: {error}") from error


def _framed(picture: Image.Image, framing: Framing) -> Image.Image:
    """Resize and crop, by way of nothing that is much larger than the picture and the result."""
    height, width = framing.resized(picture.height, picture.width)
    left, top, right, bottom = box = framing.box(height, width)
    columns, rows = right - left, bottom - top
    affordable = 2 * (picture.height * picture.width + rows * columns) + (1 << 20)
    # Pillow may change the width first. The whole is preferred, since a part can round otherwise.
    if width * max(height, picture.height) <= affordable:
        if picture.size != (width, height):
            picture = picture.resize((width, height), _BICUBIC)
        return picture if box == (0, 0, width, height) else picture.crop(box)
    x0, x1, x_start, x_stop = _span(left, right, width, picture.width)
    y0, y1, y_start, y_stop = _span(top, bottom, height, picture.height)
    picture = picture.crop((x0, y0, x1, y1))  # Pillow's box is float32, so its numbers stay small.
    if columns * picture.height > affordable:
        all_columns = 0, y_start, picture.width, y_stop
        picture = picture.resize((picture.width, rows), _BICUBIC, all_columns)
        y_start, y_stop = 0, rows
    return picture.resize((columns, rows), _BICUBIC, (x_start, y_start, x_stop, y_stop))


def _span(start: int, stop: int, resized: int, length: int) -> tuple[int, int, float, float]:
    """Along one axis: the pixels that a resized range draws on, and where it lies among them."""
    low, high = start * length / resized, stop * length / resized
    reach = _SUPPORT * max(length / resized, 1)
    first, last = max(math.floor(low - reach), 0), min(math.ceil(high + reach), length)
    return first, last, low - first, high - first


def _scale_transparent_colour(picture: ImageFile.ImageFile) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but not the colour that stands for transparent."""
    colour = picture.info.get("transparency")
    if picture.format == "PNG" and colour is not None:
        match picture.tile[0][3]:
            case "L;2":
                picture.info["transparency"] = colour % 4 * 85
            case "L;4":
                picture.info["transparency"] = colour % 16 * 17
            case "RGB;16B":
                picture.info["transparency"] = tuple(level >> 8 for level in colour)


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """What makes a loaded picture upright."""
    # `ImageOps.exif_transpose` also rewrites the other tags, and fails if one is malformed.
    with suppress(Exception):  # As in a viewer, damaged metadata does not spoil the pixels.
        return _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode.startswith("I;16"):
        picture = _narrowed(picture)
    if picture.has_transparency_data and mode != "RGBA":
        # Dropping alpha would show the colour under transparent pixels, which is often black.
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    return picture if picture.mode == mode else picture.convert(mode)


def _narrowed(picture: Image.Image) -> Image.Image:
    """Keep the high byte of 16-bit grey, as Pillow does for colour. `convert` would clip."""
    levels = np.asarray(picture)
    grey = Image.fromarray((levels >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        grey.putalpha(Image.fromarray(levels != picture.info["transparency"]))
    return grey
