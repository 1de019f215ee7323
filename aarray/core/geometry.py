"""Shapes, axes and views, worked out at the call, before any memory exists."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aarray.core.dtypes import DType

Shape = tuple[int, ...]

MAX_DIMENSIONS = 64  # NumPy's limit.


class View(NamedTuple):
    """Where an array's elements lie in its chunk. Offset and strides are in bytes."""

    shape: Shape
    dtype: DType
    offset: int
    strides: Shape
    readonly: bool = False

    def moved(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> View:
        """Other elements of the same chunk, `offset` bytes further on."""
        lengths, steps = tuple(shape), list(strides)
        if len(lengths) > MAX_DIMENSIONS:
            raise ValueError(f"an array can have {MAX_DIMENSIONS} axes, not {len(lengths)}")
        if 1 in lengths:
            # An axis of one element has no real stride. Fix it, so that equal views compare equal.
            inner = self.dtype.itemsize
            for axis in reversed(range(len(lengths))):
                if lengths[axis] == 1:
                    steps[axis] = inner
                inner = steps[axis] * lengths[axis]
        return View(lengths, self.dtype, self.offset + offset, tuple(steps), self.readonly)

    def bounds(self) -> tuple[int, int]:
        """The first byte, and the one after the last."""
        if 0 in self.shape:
            return 0, 0
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(r for r in reach if r < 0)
        return low, self.offset + sum(r for r in reach if r > 0) + self.dtype.itemsize

    def is_compact(self) -> bool:
        """Whether the elements fill their bytes forwards, in some order of the axes."""
        order = sorted(range(len(self.shape)), key=self.strides.__getitem__, reverse=True)
        view = self.transposed(order)
        return 0 in self.shape or view.strides == contiguous(view.shape, self.dtype).strides

    def may_repeat(self) -> bool:
        """Whether two elements may share bytes, as in a broadcast or in sliding windows."""
        reach = self.dtype.itemsize
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride < reach:
                return 0 not in self.shape
            reach += stride * (length - 1)
        return False

    def transposed(self, axes: Sequence[int]) -> View:
        return self.moved([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def broadcast(self, shape: Shape) -> View:
        """A read-only view with repeated elements. The caller has checked the shapes."""
        added = len(shape) - len(self.shape)
        strides = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return self.moved(shape, [0] * added + strides)._replace(readonly=True)

    def indexed(self, key: Sequence[Any]) -> View:
        """Apply integers, slices and None, with an entry for every axis."""
        shape, strides, offset, axis = [], [], 0, 0
        for entry in key:
            if entry is None:
                shape.append(1)
                strides.append(0)
                continue
            length, stride = self.shape[axis], self.strides[axis]
            if isinstance(entry, slice):
                picked = range(*entry.indices(length))
                shape.append(len(picked))
                strides.append(stride * picked.step if len(picked) > 1 else stride)
                offset += stride * picked.start if picked else 0
            elif -length <= entry < length:
                offset += stride * (entry % length)
            else:
                raise IndexError(
                    f"index {entry} is out of bounds for axis {axis} with size {length}"
                )
            axis += 1
        return self.moved(shape, strides, offset)

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in row-major order, or None if no strides can express that."""
        if 0 in shape:
            return self.moved(shape, contiguous(shape, self.dtype).strides)
        runs = merged_axes(self.shape, [self.strides])
        strides = []
        left, stride = 1, 0
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, (stride,) = runs.pop()
            if left % length:
                return None
            strides.append(stride)
            left, stride = left // length, stride * length
        return self.moved(shape, reversed(strides))

    def reinterpreted(self, dtype: DType) -> View:
        """The same bytes as another type. The last axis absorbs a change of item size."""
        old, new = self.dtype.itemsize, dtype.itemsize
        view = self._replace(dtype=dtype)
        if old == new:
            return view
        problem = None
        if not self.shape:
            problem = "a 0-d array has no axis to resize"
        elif self.strides[-1] != old and 0 not in self.shape:
            problem = "the last axis is not contiguous"
        elif self.shape[-1] * old % new:
            problem = f"the last axis has {self.shape[-1] * old} bytes, not a multiple of {new}"
        if problem:
            raise ValueError(f"view: cannot see {self.dtype} {self.shape} as {dtype}: {problem}")
        shape = (*self.shape[:-1], self.shape[-1] * old // new)
        return view.moved(shape, (*self.strides[:-1], new))


@functools.lru_cache(1024)
def contiguous(shape: Shape, dtype: DType) -> View:
    strides, stride = [], dtype.itemsize
    for length in reversed(shape):
        strides.append(stride)
        stride *= length
    return View(shape, dtype, 0, tuple(reversed(strides)))


def merged_axes(shape: Shape, layouts: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """Join the neighbouring axes that every layout steps through evenly.

    Gives each remaining axis's length, and its stride in each layout.
    """
    runs: list[tuple[int, Shape]] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        strides = tuple(layout[axis] for layout in layouts)
        if runs and runs[-1][1] == tuple(stride * length for stride in strides):
            length *= runs.pop()[0]
        runs.append((length, strides))
    return runs


def as_integer(name: str, what: str, given: Any) -> int:
    """A bool is refused, as in NumPy: it is likely a flag in the wrong position."""
    if type(given) is not bool:
        try:
            return operator.index(given)
        except TypeError:
            pass
    raise TypeError(f"{name}: {what} must be an integer, not {given!r}")


def as_integers(name: str, what: str, given: Any) -> Shape:
    """An integer, or a sequence of them, as a tuple."""
    try:
        many = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0
        return tuple([as_integer(name, what, each) for each in (given if many else (given,))])
    except TypeError:
        raise TypeError(f"{name}: {what} must be one or more integers, not {given!r}") from None


def as_shape(name: str, given: Any) -> Shape:
    shape = as_integers(name, "a shape", given)
    if any(length < 0 for length in shape):
        raise ValueError(f"{name}: shape {shape} has a negative length")
    if len(shape) > MAX_DIMENSIONS or math.prod(filter(None, shape)) >= 1 << 58:
        raise ValueError(f"{name}: shape {shape} is too large for any array")
    return shape


def as_axis(name: str, axis: Any, ndim: int) -> int:
    number = as_integer(name, "axis", axis)
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim, name)
    return number % ndim


def as_axes(name: str, axis: Any, ndim: int) -> Shape:
    """Distinct, non-negative axes, in the order given. None means all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(name, each, ndim) for each in as_integers(name, "axis", axis))
    if len(set(axes)) != len(axes):
        raise ValueError(f"{name}: axis {axis} repeats an axis")
    return axes


def require_row_major(name: str, order: object) -> None:
    """For the `order` of a new array, which changes none of its values."""
    if order not in ("C", "K", "A", None):
        raise ValueError(f"{name}: new arrays are row-major, so order must be 'C', not {order!r}")


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{name}: shapes {listed} cannot be broadcast together")
    return tuple(result)


def require_broadcast(name: str, shape: Shape, target: Shape) -> None:
    if shape != target and (
        len(shape) > len(target)
        or any(n not in (1, m) for n, m in zip(shape[::-1], target[::-1], strict=False))
    ):
        raise ValueError(f"{name}: shape {shape} cannot be broadcast to shape {target}")
