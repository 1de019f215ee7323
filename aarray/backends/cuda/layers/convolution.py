"""Convolution and its two transposes, as one kernel (im2col or col2im) and one product."""

from __future__ import annotations

import math
from typing import Any

import cupy

from aarray.backends.cuda.layers import cublas, products, windows
from aarray.backends.cuda.layers.templates import Kernel, steps
from aarray.backends.cuda.layers.windows import EACH_TAP, POSITION
from aarray.core import dtypes
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType

#: The most elements of patches at once. A batch that has more goes by runs of its pictures, and
#: a picture that has more is left to the operator's own kernel, which goes by tiles.
MAX_PATCHES = 1 << 29

_UNFOLD = Kernel(
    "unfold",
    f"""{POSITION}
    const Index picture = plane / channels, channel = plane % channels;
    const auto source = x + picture * step0 + channel * step1;
    {EACH_TAP}
      const Index tap = (channel * y_size + i) * x_size + j;
      out[picture * picture_step + tap * tap_step + position] =
          is_inside ? real(source[row * step2 + column * step3]) : Real(0);
    }}""",
)
_FOLD = Kernel(
    "fold",
    """
    const Index plane = item / x_length / y_length, picture = plane / channels;
    const Index row = item / x_length % y_length + y_before, column = item % x_length + x_before;
    Real total = 0;
    for (Index i = 0; i < y_size; i++) for (Index j = 0; j < x_size; j++) {
      const Index top = row - i * y_dilation, left = column - j * x_dilation;
      if (top < 0 || left < 0 || top % y_stride || left % x_stride) continue;
      const Index down = top / y_stride, across = left / x_stride;
      const Index tap = (plane % channels * y_size + i) * x_size + j;
      if (down < y_count && across < x_count)
        total += x[picture * picture_step + tap * tap_step + down * x_count + across];
    }
    out[item] = total;""",
)


def convolve(
    x: Buffer, weight: Buffer, bias: Buffer = None, *, out: Buffer, window: Any, groups: int
) -> bool:
    dtype = cublas.operand_dtype(x.dtype, weight.dtype, out.dtype)
    filters, is_joined = weight.reshape(groups, len(weight) // groups, -1), groups > 1
    offsets = None if bias is None else bias.reshape(groups, -1, 1)
    for pictures in (runs := _runs(x, window)):
        patches, target = _patches(x[pictures], window, groups, is_joined, dtype), out[pictures]
        if is_joined:
            target = target.swapaxes(0, 1)
            result = cupy.empty(target.shape, out.dtype)
            products.multiply(filters, patches, result.reshape(*filters.shape[:2], -1), offsets)
            cupy.copyto(target, result)
        else:
            products.multiply(filters, patches, _matrices(target, 1, False), offsets)
        del patches  # The next run gets the same memory.
    return bool(runs)


def input_gradient(g: Buffer, weight: Buffer, *, out: Buffer, window: Any, groups: int) -> bool:
    filters, is_joined = weight.reshape(groups, len(weight) // groups, -1).mT, groups > 1
    for pictures in (runs := _runs(out, window)):
        target = out[pictures]
        patches, placing = _room(target, window, groups, is_joined, dtypes.accumulator(out.dtype))
        products.multiply(filters, _matrices(g[pictures], groups, is_joined), patches)
        _FOLD(target.size, x=patches, out=target, **placing)
        del patches
    return bool(runs)


def weight_gradient(g: Buffer, x: Buffer, *, out: Buffer, window: Any, groups: int) -> bool:
    if len(_runs(x, window)) != 1:
        return False
    patches = _patches(x, window, groups, True, cublas.operand_dtype(g.dtype, x.dtype, out.dtype))
    total = out.reshape(groups, len(out) // groups, -1)
    products.multiply(_matrices(g, groups, True), patches.mT, total)
    return True


def _runs(x: Buffer, window: Any) -> list[slice]:
    most = MAX_PATCHES // (x.shape[1] * math.prod(s.size * s.count for s in window))
    return [slice(at, at + most) for at in range(0, len(x), most)] if most else []


def _matrices(x: Buffer, groups: int, is_joined: bool) -> Buffer:
    """Rows of channels: a matrix for each picture, or if `is_joined`, for each group of all.

    cuBLAS steps along only one axis of a stack, so it cannot have one for each of both.
    """
    if is_joined:
        return x.swapaxes(0, 1).reshape(groups, x.shape[1] // groups, -1)
    return x.reshape(*x.shape[:2], -1)


def _room(
    x: Buffer, window: Any, groups: int, is_joined: bool, dtype: DType
) -> tuple[Buffer, dict[str, int]]:
    """A buffer for the patches of `x`, as `_matrices` lie, and the arguments that describe it."""
    (count, channels), (down, across) = x.shape[:2], window
    taps, positions = channels * down.size * across.size, down.count * across.count
    shape = (groups, taps // groups, count * positions) if is_joined else (count, taps, positions)
    placing = {"picture_step": positions * (1 if is_joined else taps), "tap_step": shape[2]}
    return cupy.empty(shape, dtype), {"channels": channels, **placing, **windows.arguments(window)}


def _patches(x: Buffer, window: Any, groups: int, is_joined: bool, dtype: DType) -> Buffer:
    if all(s.size == 1 and s.count == s.length and s.before == s.after == 0 for s in window):
        return _matrices(x, groups, is_joined)
    patches, placing = _room(x, window, groups, is_joined, dtype)
    strides = {f"step{axis}": step for axis, step in enumerate(steps(x))}
    items = math.prod(x.shape[:2]) * window[0].count * window[1].count
    _UNFOLD(items, x=x, out=patches, **strides, **placing)
    return patches
