"""The geometry of a window that slides over pictures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from aarray.core import geometry

if TYPE_CHECKING:
    from aarray.array import Array


class Slide(NamedTuple):
    """A window's path along one axis."""

    length: int  # Of the input.
    size: int
    stride: int
    dilation: int
    before: int  # The padding at each end.
    after: int
    count: int  # type: ignore[assignment]  # Of positions. With ceil_mode the last may overhang.

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def taps(self) -> Iterator[tuple[slice, slice]]:
        """For each element of the window: the positions at which it meets the input, and where."""
        for start in range(-self.before, self.span - self.before, self.dilation):
            first = min(max(-(start // self.stride), 0), self.count)
            end = max(min((self.length - 1 - start) // self.stride + 1, self.count), first)
            low, high = (start + position * self.stride for position in (first, end))
            yield slice(first, end), slice(low, high, self.stride)

    def part(self, positions: slice) -> tuple[Slide, slice]:
        """The path over some of the positions, and the part of the input that it sees."""
        count = positions.stop - positions.start
        start = positions.start * self.stride - self.before
        stop = start + (count - 1) * self.stride + self.span
        low, high = (min(max(end, 0), self.length) for end in (start, stop))
        path = self._replace(length=high - low, before=low - start, after=stop - high, count=count)
        return path, slice(low, high)


#: A window's paths down the rows, and along the columns.
Slides = tuple[Slide, Slide]


def pair(name: str, what: str, given: Any, least: int) -> tuple[int, int]:
    values = (given,) if type(given) is int else geometry.as_integers(name, what, given)
    if len(values) not in (1, 2) or min(values) < least:
        raise ValueError(
            f"{name}: {what} must be one or two integers of at least {least}, not {given!r}"
        )
    return values[0], values[-1]


def require_pictures(name: str, x: Array) -> None:
    if x.ndim not in (3, 4) or 0 in x.shape[-2:]:
        raise ValueError(
            f"{name}: input must have shape (N, C, H, W) or (C, H, W), with H and W above 0, "
            f"not {x.shape}"
        )


def window_over(
    name: str,
    x: Array,
    size: tuple[int, ...],
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> Slides:
    """A `padding` of None keeps the size of the pictures, with any odd element at the end."""
    strides, dilations = pair(name, "stride", stride, 1), pair(name, "dilation", dilation, 1)
    pads = None if padding is None else pair(name, "padding", padding, 0)
    slides = []
    for axis, length in enumerate(x.shape[-2:]):
        step, span = strides[axis], (size[axis] - 1) * dilations[axis] + 1
        before, after = (pads[axis], pads[axis]) if pads else ((span - 1) // 2, span // 2)
        count = (length + before + after - span + (step - 1 if ceil_mode else 0)) // step + 1
        if ceil_mode and (count - 1) * step >= length + before:
            count -= 1  # A window may not start in the padding at the end.
        if count < 1:
            raise ValueError(
                f"{name}: a window of {size} with dilation {dilations} does not fit pictures of "
                f"{x.shape[-2:]} with padding {pads}"
            )
        slides.append(Slide(length, size[axis], step, dilations[axis], before, after, count))
    return slides[0], slides[1]
