"""A sliding window, as the arguments of a kernel."""

from __future__ import annotations

from typing import Any

_FIELDS = "length", "size", "stride", "dilation", "before", "after", "count"


def arguments(window: Any) -> dict[str, int]:
    """Each field of its two `Slide`s, such as `y_stride` down the rows and `x_stride` across."""
    return {
        f"{axis}_{field}": int(getattr(slide, field))
        for axis, slide in zip("yx", window, strict=True)
        for field in _FIELDS
    }


#: For a kernel with an item for each position in each plane: where the window is,
POSITION = """
    const Index plane = item / (y_count * x_count), position = item % (y_count * x_count);
    const Index top = position / x_count * y_stride - y_before;
    const Index left = position % x_count * x_stride - x_before;
"""
#: and the opening of a block that runs for each of its elements.
EACH_TAP = """
    for (Index i = 0; i < y_size; i++) for (Index j = 0; j < x_size; j++) {
      const Index row = top + i * y_dilation, column = left + j * x_dilation;
      const bool is_inside = 0 <= row && row < y_length && 0 <= column && column < x_length;
"""
