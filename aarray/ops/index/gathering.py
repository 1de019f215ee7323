"""Reading and writing elements by arrays of indices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.dtypes import INT64, UINT64
from aarray.core.handle import is_array, known_shape, view_of
from aarray.ops import creation
from aarray.ops.elementwise import arithmetic, copying
from aarray.ops.index import indexing
from aarray.ops.index.selection import SCATTER, SCATTER_ADD, Selection, select
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = ["add_at", "put_along_axis", "take", "take_along_axis"]


@deferrable
def take(
    x: Any, /, indices: Any, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    """The slices at `indices` along `axis`, or with None the elements of the flattened array.

    An index out of range is an error, unless `mode` is "wrap" or "clip".
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    array, axis = views.with_axis("take", x, axis)
    index = host.as_index("take", indices, "iu", TypeError)
    length = array.shape[axis]
    if mode != "raise" and length:
        wide = UINT64 if index.dtype.kind == "u" else INT64
        index = copying.astype(host.as_array("take", index), wide, copy=False)
        index = index % length if mode == "wrap" else arithmetic.clip(index, 0, length - 1)
    if out is not None and is_array(index) and known_shape(index) is None:
        index._settle()  # `out` must be checked against the result's shape.
    return select("take", array, [index], axis, (axis,)).read(out)


@deferrable
def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Array:
    """From each lane along `axis`, the elements at that lane of `indices`."""
    name = "take_along_axis"
    array, axis = views.with_axis(name, x, axis)
    return _by_lanes(name, array, indices, axis).read()


def put_along_axis(x: Array, /, indices: Any, values: Any, axis: int | None = -1) -> Array:
    """Write `values` where `take_along_axis` would read, and return `x`."""
    name = "put_along_axis"
    copying.require_target(name, x)
    target = x
    if axis is None:
        flat = x._geometry().reshaped((x.size,))
        if flat is None:
            raise ValueError(f"{name}: axis=None, but this view cannot be flattened in place")
        target, axis = view_of(x, flat), 0
    picked = _by_lanes(name, target, indices, geometry.as_axis(name, axis, target.ndim))
    picked.write(SCATTER, values if is_array(values) else host.copied(name, values, x.dtype))
    return x


def add_at(x: Array, indices: Any, values: Any, /) -> Array:
    """`x[indices] += values`, but an element named twice is added to twice. Returns `x`."""
    name = "add_at"
    copying.require_target(name, x)
    picked = indexing.as_selection(name, indexing.locate(name, x, indices))
    _, addends = host.as_operands(name, (x, values))
    if not is_array(addends):
        total = dtypes.promote(name, (x.dtype, host.operand_type(addends)))
        addends = host.copied(name, addends, dtypes.accumulator(total))
    if not {dtypes.kind(x.dtype), dtypes.kind(addends.dtype)} <= {"i", "u"}:
        dtypes.require_same_kind_cast(name, addends.dtype, x.dtype)
    picked.write(SCATTER_ADD, addends)
    return x


def _by_lanes(name: str, x: Array, indices: Any, axis: int) -> Selection:
    index = host.as_index(name, indices, "iu")
    if index.ndim != x.ndim:
        raise ValueError(f"{name}: indices {index.shape} need as many axes as shape {x.shape}")
    key = []
    for other, length in enumerate(x.shape):
        if other == axis:
            key.append(index)
        elif length == 1 or index.shape[other] in (1, length):
            lanes = creation.arange(length, device=x.device.results)
            key.append(views.reshape(lanes, (length, *[1] * (x.ndim - other - 1))))
        else:
            raise IndexError(f"{name}: indices {index.shape} do not match shape {x.shape}")
    return select(name, x, key, 0, tuple(range(x.ndim)))
