"""Resizing signals and pictures, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.dtypes import FLOAT32, FLOAT64, INT64
from aarray.nn import sliding
from aarray.nn.kernels import as_real
from aarray.ops import composing

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, ShapeLike

_NAME = "interpolate"
#: For each mode, the numbers of axes that its input may have.
_MODES = {"nearest": (3, 4, 5), "linear": (3,), "bilinear": (4,), "trilinear": (5,)}
_MISSING_MODES = ("area", "bicubic", "nearest-exact")


def _nearest(x: Array, axis: int, count: int, step: float) -> Array:
    # In float32, as PyTorch finds them, or some that fall on a boundary would differ.
    dtype = FLOAT32 if max(count, x.shape[axis]) <= 1 << 24 else FLOAT64
    places = aa.arange(count, dtype=dtype, device=x.device.results) * step
    return aa.take(x, places.astype(INT64), axis, mode="clip")


def _linear(x: Array, axis: int, count: int, step: float, align_corners: bool) -> Array:
    last = x.shape[axis] - 1
    at = aa.arange(count, dtype=FLOAT64, device=x.device.results)
    places = at * (last / max(count - 1, 1)) if align_corners else (at + 0.5) * step - 0.5
    places = places.clip(0, last)
    before = places.astype(INT64)
    share = (places - before).astype(x.dtype).reshape(count, *[1] * (x.ndim - 1 - axis))
    low, high = aa.take(x, before, axis), aa.take(x, before + 1, axis, mode="clip")
    return low * (1 - share) + high * share


def _factors(given: Any, count: int) -> list[float]:
    factors = given if isinstance(given, list | tuple) else [given] * count
    if len(factors) != count:
        raise ValueError(f"{_NAME}: scale_factor must be one number or {count}, not {given!r}")
    return [as_real(_NAME, "scale_factor", each, 0, 2**63) for each in factors]


@deferrable
def interpolate(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resize the axes of `input` (N, C, ...) that follow the channels.

    Parameters
    ----------
    input
        Three to five axes of real floats, or for "nearest" of any dtype.
    size, scale_factor
        The new lengths, or what to multiply the old by before rounding down. Give one of the two.
    mode
        "nearest", or "linear", "bilinear" or "trilinear" to resize one, two or three axes.
    align_corners
        For the linear modes: match the centres of the first and last elements, and not their edges.
    recompute_scale_factor
        Space the samples by the ratio of the lengths, and not by `scale_factor`.
    antialias
        Must be false.

    Raises
    ------
    ValueError
        If the arguments do not fit `input` or each other, or a resized axis would be empty.
    NotImplementedError
        For `antialias`, and for PyTorch's other modes.

    Notes
    -----
    With a `scale_factor` that is not whole, "nearest" can differ from PyTorch's on small pictures,
    where PyTorch ignores the factor if a length stays or doubles.

    Examples
    --------
    >>> await aa.nn.interpolate([[[1.0, 2.0]]], scale_factor=2).tolist()
    [[[1.0, 1.0, 2.0, 2.0]]]
    """
    x = host.as_array(_NAME, input)
    if antialias or mode in _MISSING_MODES:
        what = "antialias" if antialias else f"mode {mode!r}"
        raise NotImplementedError(f"{_NAME}: {what} is not supported")
    if mode not in _MODES:
        raise ValueError(f"{_NAME}: mode must be one of {list(_MODES)}, not {mode!r}")
    if x.ndim not in _MODES[mode]:
        counts = " or ".join(map(str, _MODES[mode]))
        raise ValueError(
            f"{_NAME}: mode {mode!r} needs (N, C, ...) of {counts} axes, not {x.shape}"
        )
    if mode != "nearest":
        dtypes.require_kind(_NAME, x.dtype, "f")
    elif align_corners is not None:
        raise ValueError(f"{_NAME}: align_corners is only for the linear modes")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{_NAME}: give either size or scale_factor")
    lengths, factors = x.shape[2:], None
    if size is None:
        factors = _factors(scale_factor, len(lengths))
        sizes = tuple(math.floor(n * factor) for n, factor in zip(lengths, factors, strict=True))
    elif recompute_scale_factor:
        raise ValueError(f"{_NAME}: recompute_scale_factor needs scale_factor, not size")
    else:
        sizes = sliding.per_axis(_NAME, "size", size, 1, len(lengths))
    if 0 in lengths + sizes:
        raise ValueError(f"{_NAME}: cannot resize {lengths} to {sizes}: lengths must be above 0")
    geometry.as_shape(_NAME, x.shape[:2] + sizes)

    y = x if mode == "nearest" else composing.widened(x)
    # Axes that shrink go first, so nothing in between is larger than both input and result.
    # Then the last, whose elements are taken one by one.
    for at in sorted(range(len(sizes)), key=lambda at: (sizes[at] > lengths[at], -at)):
        count = sizes[at]
        step = 1 / factors[at] if factors and not recompute_scale_factor else lengths[at] / count
        if mode == "nearest":
            y = _nearest(y, 2 + at, count, step)
        elif count != lengths[at]:
            y = _linear(y, 2 + at, count, step, bool(align_corners))
    return x.copy() if y is x else composing.cast(y, x.dtype)
