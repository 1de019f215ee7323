"""Other ways to see the same memory. A view shares its base's variable, and submits nothing."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dtypes, geometry, host
from aarray.core.chunk import Chunk
from aarray.core.geometry import Shape, View
from aarray.core.handle import array_of, is_array, view_of
from aarray.ops.elementwise import copying

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "diagonal",
    "expand_dims",
    "flip",
    "hsplit",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "ravel",
    "reshape",
    "shares_memory",
    "split",
    "squeeze",
    "swapaxes",
    "unstack",
    "vsplit",
]


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None, order: str = "C") -> Array:
    """The same elements in another shape, one length of which may be -1. A view if it can be.

    With `order="F"`, elements are read and placed with the first index changing fastest.
    """
    array = host.as_array("reshape", x)
    if order != "C":
        if order != "F":
            raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
        return reshape(array.T, geometry.as_integers("reshape", "shape", shape)[::-1], copy=copy).T
    asked = lengths = geometry.as_integers("reshape", "shape", shape)
    known = -math.prod(asked)
    if asked.count(-1) == 1 and known > 0:
        lengths = tuple(array.size // known if n == -1 else n for n in asked)
    if math.prod(lengths) != array.size or any(n < 0 for n in lengths):
        raise ValueError(f"reshape: cannot give an array of shape {array.shape} the shape {asked}")
    lengths = geometry.as_shape("reshape", lengths)
    view = None if copy else array._geometry().reshaped(lengths)
    if view is not None:
        return view_of(array, view)
    if copy is False:
        raise ValueError(f"reshape: copy=False, but this view needs a copy to take shape {asked}")
    if array.stype != "default":
        array._chunk.storage.note_dense_read(array)
    result = array_of(Chunk(lengths, array.dtype, array.device))
    copying.store("reshape", view_of(result, geometry.contiguous(array.shape, array.dtype)), array)
    return result


def ravel(x: Any, /, *, order: str = "C") -> Array:
    """The elements in one axis, in the `order` of `reshape`. A view if it can be."""
    array = host.as_array("ravel", x)
    return reshape(array, array.size, order=order)


def permute_dims(x: Any, /, axes: Any = None) -> Array:
    """The view whose axis `i` is axis `axes[i]` of `x`. None reverses the axes."""
    array = host.as_array("permute_dims", x)
    axes = range(array.ndim)[::-1] if axes is None else axes
    order = geometry.as_axes("permute_dims", axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError(f"permute_dims: axes {axes} do not cover shape {array.shape}")
    return view_of(array, array._geometry().transposed(order))


def matrix_transpose(x: Any, /) -> Array:
    """The view with the last two axes swapped."""
    array = host.as_array("matrix_transpose", x)
    if array.ndim < 2:
        raise ValueError(f"matrix_transpose: needs two axes or more, not shape {array.shape}")
    return permute_dims(array, (*range(array.ndim - 2), -1, -2))


def moveaxis(x: Any, /, source: Any, destination: Any) -> Array:
    """The view with the `source` axes moved to `destination`, and the rest in their order."""
    array = host.as_array("moveaxis", x)
    moved, places = (
        geometry.as_axes("moveaxis", geometry.as_integers("moveaxis", "axis", given), array.ndim)
        for given in (source, destination)
    )
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: cannot pair axes {source} with {destination}")
    order = [axis for axis in range(array.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(array, order)


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """The view with two axes exchanged."""
    array = host.as_array("swapaxes", x)
    first, second = (geometry.as_axis("swapaxes", axis, array.ndim) for axis in (axis1, axis2))
    order = list(range(array.ndim))
    order[first], order[second] = second, first
    return permute_dims(array, order)


def flip(x: Any, /, axis: Any = None) -> Array:
    """The view that runs backwards along `axis`, or along every axis."""
    array = host.as_array("flip", x)
    axes = geometry.as_axes("flip", axis, array.ndim)
    key = [slice(None, None, -1 if position in axes else 1) for position in range(array.ndim)]
    return view_of(array, array._geometry().indexed(key))


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal. It replaces the two axes, and becomes the last."""
    return diagonal_view("diagonal", host.as_array("diagonal", x), offset, (axis1, axis2), True)


def diagonal_view(name: str, x: Array, offset: Any, axes: Any, readonly: bool) -> Array:
    offset = geometry.as_integer(name, "offset", offset)
    rows, columns = geometry.as_axes(name, axes, x.ndim)
    key = [slice(None)] * x.ndim
    key[columns if offset > 0 else rows] = slice(abs(offset), None)
    view = x._geometry().indexed(key)
    kept = [axis for axis in range(x.ndim) if axis not in (rows, columns)]
    view = view.moved(
        [*(view.shape[axis] for axis in kept), min(view.shape[rows], view.shape[columns])],
        [*(view.strides[axis] for axis in kept), view.strides[rows] + view.strides[columns]],
    )
    return view_of(x, view._replace(readonly=readonly or view.readonly))


def along(x: Array, axis: int, entry: int | slice) -> Array:
    """The view that indexes one axis."""
    key: list[int | slice] = [slice(None)] * x.ndim
    key[axis] = entry
    return view_of(x, x._geometry().indexed(key))


def unstack(x: Any, /, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along `axis`."""
    array = host.as_array("unstack", x)
    axis = geometry.as_axis("unstack", axis, array.ndim)
    return tuple(along(array, axis, position) for position in range(array.shape[axis]))


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of that many equal parts, or of the parts between those positions."""
    return _split("split", x, indices_or_sections, axis)


def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """`split`, where the first parts may be one longer than the rest."""
    return _split("array_split", x, indices_or_sections, axis)


def vsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    """`split` into groups of rows."""
    return _split("vsplit", x, indices_or_sections, 0)


def hsplit(x: Any, /, indices_or_sections: Any) -> list[Array]:
    """`split` into groups of columns."""
    array = host.as_array("hsplit", x)
    return _split("hsplit", array, indices_or_sections, 1 if array.ndim > 1 else 0)


def _split(name: str, x: Any, where: Any, axis: Any) -> list[Array]:
    array = host.as_array(name, x)
    axis = geometry.as_axis(name, axis, array.ndim)
    length, cuts = array.shape[axis], geometry.as_integers(name, "indices_or_sections", where)
    if not isinstance(where, list | tuple | range) and not getattr(where, "ndim", 0):
        (count,) = cuts
        if count < 1 or (length % count and name != "array_split"):
            raise ValueError(f"{name}: cannot cut a length of {length} into {count} equal parts")
        size, longer = divmod(length, count)
        cuts = tuple(accumulate(size + (part < longer) for part in range(count - 1)))
    return [along(array, axis, slice(*ends)) for ends in pairwise((0, *cuts, length))]


def atleast_1d(*arrays: Any) -> Any:
    """Each array with one axis or more. Several give a tuple."""
    return _at_least("atleast_1d", 1, arrays)


def atleast_2d(*arrays: Any) -> Any:
    """Each array with two axes or more. Several give a tuple."""
    return _at_least("atleast_2d", 2, arrays)


def _at_least(name: str, ndim: int, values: tuple[Any, ...]) -> Any:
    arrays = [host.as_array(name, value) for value in values]
    widened = tuple(x if x.ndim >= ndim else expand_dims(x, range(ndim - x.ndim)) for x in arrays)
    return widened[0] if len(widened) == 1 else widened


def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    """The view with an axis of length 1 at each of `axis`."""
    array = host.as_array("expand_dims", x)
    ndim = array.ndim + len(geometry.as_integers("expand_dims", "axis", axis))
    added = geometry.as_axes("expand_dims", axis, ndim)
    key = [None if position in added else slice(None) for position in range(ndim)]
    return view_of(array, array._geometry().indexed(key))


def squeeze(x: Any, /, axis: Any = None) -> Array:
    """The view without the given axes of length 1, or without all of them."""
    array = host.as_array("squeeze", x)
    ones = [position for position, length in enumerate(array.shape) if length == 1]
    removed = ones if axis is None else geometry.as_axes("squeeze", axis, array.ndim)
    if not set(removed).issubset(ones):
        raise ValueError(f"squeeze: axis {axis} of shape {array.shape} does not have length 1")
    key = [0 if position in removed else slice(None) for position in range(array.ndim)]
    return view_of(array, array._geometry().indexed(key))


def broadcast_to(x: Any, /, shape: Any) -> Array:
    """A read-only view that repeats `x` to fill `shape`."""
    array = host.as_array("broadcast_to", x)
    target = geometry.as_shape("broadcast_to", shape)
    geometry.require_broadcast("broadcast_to", array.shape, target)
    return view_of(array, array._geometry().broadcast(target))


def broadcast_arrays(*arrays: Any) -> list[Array]:
    """Read-only views of the arrays, in the shape that they broadcast to."""
    inputs = [host.as_array("broadcast_arrays", x) for x in arrays]
    shape = geometry.broadcast_shapes("broadcast_arrays", *(x.shape for x in inputs))
    return [broadcast_to(x, shape) for x in inputs]


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that these broadcast to."""
    name = "broadcast_shapes"
    return geometry.broadcast_shapes(name, *(geometry.as_shape(name, shape) for shape in shapes))


def refuse_shape_for_dtype(*given: Any) -> None:
    lengths = given[0] if isinstance(given[0], list | tuple) else given
    if len(given) > 1 or all(isinstance(each, int | np.integer) for each in lengths):
        listed = ", ".join(map(repr, given))
        raise TypeError(
            "view: takes one dtype, as in NumPy. "
            f"For another shape, as PyTorch gives, write x.reshape({listed})"
        )


def reinterpret(x: Array, dtype: Any) -> Array:
    wanted = x.dtype if dtype is None else dtypes.as_dtype(dtype, "view")
    return view_of(x, x._geometry().reinterpreted(wanted))


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether two arrays, or an array and an ndarray, have a byte in common. It never waits."""
    if is_array(a) and is_array(b) and a._chunk is b._chunk:
        return bool(np.shares_memory(_outline(a._geometry()), _outline(b._geometry())))
    buffers = [_memory(a), _memory(b)]
    return all(buffer is not None for buffer in buffers) and bool(np.shares_memory(*buffers))


def _memory(x: Any) -> Any:
    if not is_array(x):
        return x
    chunk = x._chunk
    if chunk.buffer is None or chunk.is_sparse:
        return None
    if chunk.device.gpu is not None:  # CuPy's own test would launch kernels, and wait for them.
        view = x._geometry()
        return _outline(view._replace(offset=view.offset + chunk.buffer.data.ptr - _ORIGIN))
    return chunk.data(x._view) if chunk.layout is None else chunk.buffer


_ORIGIN = 4096


class _Address:
    """Addresses for NumPy to compare. Nothing lies there, so they must never be read."""

    def __init__(self, view: View) -> None:
        self.__array_interface__ = {
            "version": 3,
            "shape": view.shape,
            "typestr": f"|V{view.dtype.itemsize}",
            "strides": view.strides,
            "data": (_ORIGIN + view.offset, True),
        }


def _outline(view: View) -> Any:
    return np.asarray(_Address(view))


def with_axis(name: str, x: Any, axis: Any) -> tuple[Array, int]:
    """An operand and one of its axes. None flattens it."""
    array = host.as_array(name, x)
    if axis is None:
        return ravel(array), 0
    return array, geometry.as_axis(name, axis, array.ndim)
