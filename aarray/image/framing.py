"""The sizes and boxes that `resize=` and `crop=` stand for."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aarray.core import geometry
from aarray.core.settings import settings


class Framing(NamedTuple):
    """Rounds as torchvision's `Resize` and `CenterCrop` do, since models are trained on those."""

    resize: tuple[int, ...]  # Nothing, a short side, or a height and width.
    crop: tuple[int, ...]  # Nothing, a height and width, or a box.

    def resized(self, height: int, width: int) -> tuple[int, int]:
        match self.resize:
            case (side,):
                short = min(height, width)
                return side * height // short, side * width // short
            case (rows, columns):
                return rows, columns
        return height, width

    def box(self, height: int, width: int) -> tuple[int, int, int, int]:
        """What to keep of a resized picture."""
        match self.crop:
            case (rows, columns):
                left, top = round((width - columns) / 2), round((height - rows) / 2)
                right, bottom = left + columns, top + rows
            case _:
                left, top, right, bottom = self.crop or (0, 0, width, height)
        if min(left, top) < 0 or right > width or bottom > height:
            raise ValueError(
                f"decode: crop={self.crop} does not fit a picture {height} high and {width} wide"
            )
        return left, top, right, bottom

    def size(self) -> tuple[int, ...] | None:
        """The result's height and width, if they are the same for every picture."""
        if len(self.crop) == 4:
            left, top, right, bottom = self.crop
            return bottom - top, right - left
        return self.crop or (self.resize if len(self.resize) == 2 else None)


def as_framing(resize: Any, crop: Any) -> Framing:
    sides, kept = _integers("resize", resize), _integers("crop", crop)
    if resize is not None:
        if len(sides) not in (1, 2) or min(sides) < 1:
            raise ValueError(
                f"decode: resize must be a positive short side or (height, width), not {resize!r}"
            )
        if sides[0] * sides[-1] > (limit := settings.max_pixels):
            raise ValueError(f"decode: resize={resize!r} is over {limit:,} pixels (max_pixels)")
    framing = Framing(sides, kept * 2 if len(kept) == 1 else kept)
    if crop is not None:
        if len(kept) not in (1, 2, 4) or min(kept) < 0 or min(framing.size() or ()) < 1:
            raise ValueError(
                "decode: crop must be a positive size, (height, width), or a box "
                f"(x0, y0, x1, y1) with 0 <= x0 < x1 and 0 <= y0 < y1, not {crop!r}"
            )
        if len(sides) == 2:
            framing.box(*sides)
        elif sides and min(framing.crop[-2:]) > sides[0]:
            raise ValueError(f"decode: crop={crop!r} does not fit a short side of {sides[0]}")
    return framing


def _integers(argument: str, value: Any) -> tuple[int, ...]:
    if value is None:
        return ()
    items = value.tolist() if isinstance(value, np.ndarray) else value
    items = items if isinstance(items, tuple | list) else [items]
    return tuple(geometry.as_integer("decode", argument, item) for item in items)
