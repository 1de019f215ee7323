"""Gradients through views. A view submits nothing, so the tape sees only its geometry."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from aarray.core import geometry
from aarray.core.devices import Device
from aarray.core.dtypes import INT64
from aarray.core.geometry import View
from aarray.core.handle import view_of
from aarray.ops import creation
from aarray.ops.elementwise import copying
from aarray.ops.index import gathering
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


class Subarray(NamedTuple):
    """Where a view's elements lie among those of a `frame`, the array that the tape follows."""

    view: View
    frame: View

    @property
    def covers(self) -> bool:
        """Whether the view shows every element of the frame."""
        distinct = zip(self.view.shape, self.view.strides, strict=True)
        return math.prod(n for n, stride in distinct if stride or not n) == math.prod(
            self.frame.shape
        )

    @property
    def repeated(self) -> list[int]:
        """The axes along which it is broadcast."""
        view = self.view
        return [axis for axis, n in enumerate(view.shape) if n > 1 and not view.strides[axis]]

    def zeros(self, device: Device) -> Array:
        """A new array that is laid out as the frame is, so that `within` applies to it."""
        frame = self.frame
        low, high = frame.bounds()
        if _is_row_major(frame):
            return creation.zeros(frame.shape, frame.dtype, device=device)
        storage = creation.zeros(
            -((low - high) // frame.dtype.itemsize), frame.dtype, device=device
        )
        return view_of(storage, frame._replace(offset=frame.offset - low, readonly=False))

    def copy(self, whole: Array) -> Array:
        """`zeros`, filled with an array of the frame's shape."""
        return copying.store("backward", self.zeros(whole.device), whole)

    def within(self, whole: Array) -> Array:
        """The view's part of an array that `zeros` made."""
        shift = whole._geometry().offset - self.frame.offset
        return view_of(whole, self.view._replace(offset=self.view.offset + shift, readonly=False))

    def without_repeats(self, gradient: Array) -> tuple[Subarray, Array]:
        """A subarray that shows no element twice, and the gradient summed to match."""
        view, repeated = self.view, self.repeated
        if repeated:
            gradient = reductions.sum(gradient, repeated, keepdims=True)
            view = view.moved(gradient.shape, view.strides)
        if view.readonly and view.may_repeat():
            view, gradient = _overlap_added(view, gradient)
        return Subarray(view, self.frame), gradient

    def rearranged(self, gradient: Array) -> Array | None:
        """The frame's gradient, if the view only transposes, flips and reshapes the frame."""
        view = self.view
        if not (self.covers and _is_row_major(self.frame)):
            return None
        if backwards := [axis for axis, stride in enumerate(view.strides) if stride < 0]:
            gradient = views.flip(gradient, backwards)
        order = sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis]))
        gradient = views.permute_dims(gradient, order)
        shape = self.frame.shape
        return gradient if gradient.shape == shape else views.reshape(gradient, shape)


def _overlap_added(view: View, gradient: Array) -> tuple[View, Array]:
    """The run of elements that sliding windows lie in, and the sum that each of those gets."""
    (low, high), size = view.bounds(), view.dtype.itemsize
    count, wide = (high - low) // size, INT64.itemsize
    strides = tuple(stride // size * wide for stride in view.strides)
    windows = View(view.shape, INT64, (view.offset - low) // size * wide, strides, readonly=True)
    positions = view_of(creation.arange(count, device=gradient.device), windows)
    total = creation.zeros(count, gradient.dtype, device=gradient.device)
    return View((count,), view.dtype, low, (size,)), gathering.add_at(total, positions, gradient)


def _is_row_major(view: View) -> bool:
    return view.strides == geometry.contiguous(view.shape, view.dtype).strides


def located(x: Array, frame: View | None) -> Subarray:
    """Where `x` lies in `frame`, which is None for its whole chunk."""
    return Subarray(x._geometry(), frame or geometry.contiguous(x._chunk.shape, x._chunk.dtype))


def subarray(x: Array, frame: View | None) -> Subarray | None:
    """`located`, or None if `x` is the frame."""
    if x._view == frame:
        return None
    part = located(x, frame)
    return None if part.view[:4] == part.frame[:4] else part
