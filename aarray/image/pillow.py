"""From encoded bytes to upright 8-bit pixels. Importing this module imports Pillow."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from aarray.core.errors import FormatError
from aarray.image.budget import budget
from aarray.image.framing import MAX_PIXELS, Framing

# Pillow's other readers are rarer and less tested, and one of them runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")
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
_BICUBIC = Image.Resampling.BICUBIC
_SUPPORT = 2  # How far the bicubic filter reaches, in pixels of the coarser picture.
#: Pillow keeps four bytes a pixel, and a decoder's canvases and our steps make up to five copies.
_PIXEL_BYTES = 20
#: For each row and column: a pointer in each copy, or four of the filter's weights.
_LINE_BYTES = 48


def pixels(file: IO[bytes], label: str, channels: int, framing: Framing) -> np.ndarray[Any, Any]:
    """The picture as (height, width, channels). Errors call it `label`."""
    picture = _opened(file, label)
    # Turning it upright changes none of these areas.
    height, width = framing.resized(picture.height, picture.width)
    for count, problem in (
        (picture.height * picture.width, f"has {picture.height} by {picture.width}"),
        (height * width, f"would be resized to {height} by {width}"),
    ):
        if count > MAX_PIXELS:
            raise FormatError(f"decode: {label} {problem} pixels, and the limit is {MAX_PIXELS:,}")
    needed = math.prod(picture.size) + math.prod(framing.size() or (height, width))
    with budget.reserved(_PIXEL_BYTES * needed + _LINE_BYTES * sum(picture.size)):
        with _reported(label):
            _scale_transparent_colour(picture)
            picture.load()
        # One step a line, so that each frees the copy before it.
        image, picture = _upright(picture), None
        image = _converted(image, _MODES[channels])
        image = _framed(image, framing)
        return np.asarray(image).reshape(image.height, image.width, channels)


def _opened(file: IO[bytes], label: str) -> Any:
    """Reads the header."""
    if not file.seekable():  # A pipe.
        file = io.BytesIO(file.read())
    start = file.read(12)
    if not start:
        raise FormatError(f"decode: {label} is empty")
    with _reported(label), suppress(UnidentifiedImageError):
        return Image.open(file, formats=_FORMATS)
    raise FormatError(
        f"decode: {label} is not a JPEG, PNG, WebP, GIF or BMP picture, or its header is "
        f"truncated or damaged. It starts with {start!r}."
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
        raise FormatError(f"decode: {label} is truncated or damaged: {error}") from error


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


def _upright(picture: Image.Image) -> Image.Image:
    # `ImageOps.exif_transpose` also rewrites the other tags, and fails if one is malformed.
    turn = None
    with suppress(Exception):  # As in a viewer, damaged metadata does not spoil the pixels.
        turn = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(turn)


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode == "I;16":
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
