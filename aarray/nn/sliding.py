"""The geometry of a window that slides over pictures. A signal is a picture of one row."""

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


#: The path down a picture of one row.
_ONE_ROW = Slide(1, 1, 1, 1, 0, 0, 1)
#: The names of the axes that a window slides along, by their number.
AXES = {1: "L", 2: "H, W"}


def per_axis(name: str, what: str, given: Any, least: int, axes: int) -> tuple[int, ...]:
    values = (given,) if type(given) is int else geometry.as_integers(name, what, given)
    if len(values) not in (1, axes) or min(values) < least:
        many = "one integer" if axes == 1 else f"1 or {axes} integers"
        raise ValueError(f"{name}: {what} must be {many} of at least {least}, not {given!r}")
    return values * (axes // len(values))


def as_pictures(name: str, x: Array, axes: int) -> Array:
    """The input of an operator on this many `axes`, checked, and with two."""
    if x.ndim - axes not in (1, 2) or 0 in x.shape[-axes:]:
        own = AXES[axes]
        raise ValueError(
            f"{name}: input must have shape (N, C, {own}) or (C, {own}), with {own} above 0, "
            f"not {x.shape}"
        )
    return x if axes == 2 else x[..., None, :]


def from_pictures(y: Array, axes: int) -> Array:
    return y if axes == 2 else y[..., 0, :]


def as_window(slides: list[Slide]) -> Slides:
    return slides[0] if len(slides) == 2 else _ONE_ROW, slides[-1]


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
    axes = len(size)
    strides = per_axis(name, "stride", stride, 1, axes)
    dilations = per_axis(name, "dilation", dilation, 1, axes)
    pads = None if padding is None else per_axis(name, "padding", padding, 0, axes)
    slides = []
    for axis, length in enumerate(x.shape[-axes:]):
        step, span = strides[axis], (size[axis] - 1) * dilations[axis] + 1
        before, after = (pads[axis], pads[axis]) if pads else ((span - 1) // 2, span // 2)
        count = (length + before + after - span + (step - 1 if ceil_mode else 0)) // step + 1
        if ceil_mode and (count - 1) * step >= length + before:
            count -= 1  # A window may not start in the padding at the end.
        if count < 1:
            raise ValueError(
                f"{name}: a window of {size} with dilation {dilations} does not fit lengths of "
                f"{x.shape[-axes:]} with padding {pads}"
            )
        slides.append(Slide(length, size[axis], step, dilations[axis], before, after, count))
    return as_window(slides)


def window_giving(
    name: str,
    y: Array,
    size: tuple[int, ...],
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
) -> Slides:
    """The window that has a position for each element of `y`, for a transposed convolution."""
    axes, slides = len(size), []
    for count, taps, step, pad, extra, gap in zip(
        y.shape[-axes:],
        size,
        per_axis(name, "stride", stride, 1, axes),
        per_axis(name, "padding", padding, 0, axes),
        per_axis(name, "output_padding", output_padding, 0, axes),
        per_axis(name, "dilation", dilation, 1, axes),
        strict=True,
    ):
        if extra >= max(step, gap):
            raise ValueError(
                f"{name}: output_padding {extra} must be less than stride {step} or dilation {gap}"
            )
        length = (count - 1) * step + (taps - 1) * gap + 1 - 2 * pad + extra
        if length < 1:
            raise ValueError(f"{name}: padding {pad} leaves the result a length of {length}")
        after = pad - max(extra - step + 1, 0)  # There must be no room for another position.
        slides.append(Slide(length, taps, step, gap, pad, after, count))
    return as_window(slides)
