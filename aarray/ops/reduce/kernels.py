"""The reductions' kernels. They split large inputs in the same way for any number of workers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from aarray.core import dispatch, dtypes
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.operators import relative_cost

_MIN_ROWS_PER_PART = 8  # Or the partial results would rival the input in size.


def reduce(
    backend: Backend,
    ufunc: str,
    x: Buffer,
    axes: Shape,
    dtype: DType,
    prepare: Callable[[Any], Buffer] | None = None,
) -> Buffer:
    """Reduce with a ufunc in `dtype`, keeping the axes. `prepare(index)` replaces `x[index]`."""
    xp = backend.xp
    fold = partial(backend.fold, ufunc, axes=axes, dtype=dtype)
    take = prepare or x.__getitem__
    work = x.size * relative_cost(x.dtype)
    if work <= dispatch.INLINE_WORK or x.size < 2:
        return fold(take(...))
    # Cutting the axis with the longest stride leaves each part a compact block of memory.
    axis = max(
        range(x.ndim),
        key=lambda a: (_most_parts(x, a, axes) > 1, abs(x.strides[a])),
    )
    grain = x.shape[axis] / max(_most_parts(x, axis, axes), 1)

    def part(rows: slice) -> Buffer:
        cut = slice(round(rows.start * grain), round(rows.stop * grain))
        return fold(take((slice(None),) * axis + (cut,)))

    parts = backend.spread(part, max(_most_parts(x, axis, axes), 1), work)
    joined = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis)
    return fold(joined) if axis in axes and len(parts) > 1 else joined


def _most_parts(x: Buffer, axis: int, axes: Shape) -> int:
    length: int = x.shape[axis]
    is_total = len(axes) == x.ndim
    return length // _MIN_ROWS_PER_PART if axis in axes and not is_total else length


def folded(ufunc: str, backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    def rounded(index: Any) -> Buffer:
        return x[index].astype(dtype, copy=False)

    wide = dtypes.accumulator(dtype)
    return reduce(backend, ufunc, x, axes, wide, None if wide == dtype else rounded)


def mean(backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    total = reduce(backend, "add", x, axes, mean_accumulator(x.dtype, dtype))
    return total / count(x.shape, axes)


def var(backend: Backend, x: Buffer, *, axes: Shape, dtype: DType, correction: float) -> Buffer:
    xp = backend.xp
    center = xp.broadcast_to(mean(backend, x, axes=axes, dtype=x.dtype), x.shape)

    def squared_deviation(index: Any) -> Buffer:
        deviation = xp.subtract(x[index], center[index], dtype=center.dtype)
        if deviation.dtype.kind == "c":
            return deviation.real**2 + deviation.imag**2
        deviation *= deviation
        return deviation

    total = reduce(backend, "add", x, axes, dtypes.real_part(center.dtype), squared_deviation)
    return total / max(count(x.shape, axes) - correction, 0)


def std(backend: Backend, x: Buffer, **parameters: Any) -> Buffer:
    return backend.xp.sqrt(var(backend, x, **parameters))


def mean_accumulator(source: DType, result: DType) -> DType:
    """What to add up in for a mean. Integers need float64 to stay exact."""
    if dtypes.kind(source) in "biu" and dtypes.kind(result) != "c":
        return dtypes.FLOAT64
    return dtypes.accumulator(result)


def located(method: str, backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    xp, work = backend.xp, x.size * relative_cost(x.dtype)
    if dtypes.is_half(x.dtype):
        x = x.astype(dtypes.FLOAT32)
    locate = getattr(xp, method)
    if len(axes) < x.ndim:
        (axis,) = axes
        rows = xp.moveaxis(x, axis, -1)
        found = backend.spread(lambda part: locate(rows[part], -1), len(rows), work)
        return xp.concatenate(found)
    flat = x.reshape(-1)
    found = backend.spread(lambda part: part.start + locate(flat[part]), x.size, work)
    return found[locate(flat[found]) if len(found) > 1 else 0]


def count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)
