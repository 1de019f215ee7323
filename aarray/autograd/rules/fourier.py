"""Fourier transforms. Their matrices are symmetric, so each rule is a transform again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray import fft
from aarray.autograd.calculus import define
from aarray.core.geometry import Shape
from aarray.ops import creation
from aarray.ops.elementwise.logic import where
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array


def _resized(g: Array, shape: Shape, axis: int) -> Array:
    """Undoes the cutting or padding of the input."""
    missing = shape[axis] - g.shape[axis]
    if missing > 0:
        return rearranging.pad(g, {axis: (0, missing)})
    return views.along(g, axis, slice(shape[axis]))


def _forward(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    return _resized(fft.fft(g, n, axis, norm), shapes[0], axis)


def _inverse(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    return _resized(fft.ifft(g, n, axis, norm), shapes[0], axis)


def _real_inverse(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    """Most terms stand for their mirror images too."""
    terms = fft.ihfft(g, n, axis, norm)
    cycles = creation.arange(n // 2 + 1, device=g.device)
    cycles = views.reshape(cycles, (cycles.size, *[1] * (g.ndim - axis - 1)))
    return _resized(where(2 * cycles % n == 0, terms, 2 * terms), shapes[0], axis)


define(fft.FFT, _forward)
define(fft.RFFT, _forward)
define(fft.IFFT, _inverse)
define(fft.IRFFT, _real_inverse)
