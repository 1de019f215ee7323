"""Other ways to see the same memory. A view shares its base's variable, and submits nothing."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from aarray.core import dtypes, geometry, host
from aarray.core.chunk import Chunk
from aarray.core.geometry import Shape, View
from aarray.core.handle import array_of, is_array, view_of
from aarray.ops.elementwise import copying

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, ShapeLike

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


def reshape(
    x: ArrayLike, /, shape: ShapeLike, *, copy: bool | None = None, order: str = "C"
) -> Array:
    """Give an array another shape. The result is a view wherever NumPy's would be.

    Parameters
    ----------
    x : array_like
        The array.
    shape : int or tuple of int
        The new shape. One length may be -1, and is worked out from the others.
    copy : bool, optional
        True always copies, and False never does. None copies only if no view has that shape.
    order : {"C", "F"}
        Whether the last index changes fastest as the elements are taken and placed, or with "F" the
        first.

    Raises
    ------
    ValueError
        If the number of elements would change, or `copy` is False and a copy is needed.

    Examples
    --------
    >>> await aa.reshape(aa.arange(6), (2, -1)).tolist()
    [[0, 1, 2], [3, 4, 5]]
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


def ravel(x: ArrayLike, /, *, order: str = "C") -> Array:
    """The elements of an array in one axis. The result is a view if it can be.

    Parameters
    ----------
    x : array_like
        The array. `Array.flatten` does the same, and always copies.
    order : {"C", "F"}
        Whether the last index changes fastest as the elements are taken and placed, or with "F" the
        first.
    """
    array = host.as_array("ravel", x)
    return reshape(array, array.size, order=order)


def permute_dims(x: ArrayLike, /, axes: Axis = None) -> Array:
    """A view with the axes in another order. NumPy calls it ``transpose``.

    Parameters
    ----------
    x : array_like
        The array.
    axes : tuple of int, optional
        Every axis, once: axis ``i`` of the result is axis ``axes[i]`` of `x`. By default, the axes
        are reversed.

    Examples
    --------
    >>> aa.permute_dims(aa.zeros((480, 640, 3)), (2, 0, 1)).shape
    (3, 480, 640)
    """
    array = host.as_array("permute_dims", x)
    axes = range(array.ndim)[::-1] if axes is None else axes
    order = geometry.as_axes("permute_dims", axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError(f"permute_dims: axes {axes} do not cover shape {array.shape}")
    return view_of(array, array._geometry().transposed(order))


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped, as ``x.mT`` is.

    Parameters
    ----------
    x : array_like
        A matrix, or a stack of them.
    """
    array = host.as_array("matrix_transpose", x)
    if array.ndim < 2:
        raise ValueError(f"matrix_transpose: needs two axes or more, not shape {array.shape}")
    return permute_dims(array, (*range(array.ndim - 2), -1, -2))


def moveaxis(x: ArrayLike, /, source: ShapeLike, destination: ShapeLike) -> Array:
    """A view with some axes moved. The others keep their order.

    Parameters
    ----------
    x : array_like
        The array.
    source, destination : int or tuple of int
        The axes to move, and the position of each in the result.

    Examples
    --------
    >>> aa.moveaxis(aa.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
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


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged.

    Parameters
    ----------
    x : array_like
        The array.
    axis1, axis2 : int
        The axes.
    """
    array = host.as_array("swapaxes", x)
    first, second = (geometry.as_axis("swapaxes", axis, array.ndim) for axis in (axis1, axis2))
    order = list(range(array.ndim))
    order[first], order[second] = second, first
    return permute_dims(array, order)


def flip(x: ArrayLike, /, axis: Axis = None) -> Array:
    """A view that runs backwards along some axes.

    Parameters
    ----------
    x : array_like
        The array.
    axis : int or tuple of int, optional
        The axes to reverse. By default, all of them.
    """
    array = host.as_array("flip", x)
    axes = geometry.as_axes("flip", axis, array.ndim)
    key = [slice(None, None, -1 if position in axes else 1) for position in range(array.ndim)]
    return view_of(array, array._geometry().indexed(key))


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal. To write to one, use `fill_diagonal`.

    Parameters
    ----------
    x : array_like
        An array with two axes or more.
    offset : int
        How far the diagonal is above the main one. It is below if `offset` is negative.
    axis1, axis2 : int
        The axes of the rows and the columns. They go, and the diagonal becomes the last axis.
    """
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


def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Array, ...]:
    """Take an array apart, into a tuple with a view for each position along an axis.

    Parameters
    ----------
    x : array_like
        The array.
    axis : int
        The axis to take apart, which the views do not have.
    """
    array = host.as_array("unstack", x)
    axis = geometry.as_axis("unstack", axis, array.ndim)
    return tuple(along(array, axis, position) for position in range(array.shape[axis]))


def split(x: ArrayLike, /, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    """Cut an array along an axis, into a list of views.

    Parameters
    ----------
    x : array_like
        The array.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the positions to cut at.
    axis : int
        The axis to cut.

    Raises
    ------
    ValueError
        If the length does not divide into that many equal parts.

    Examples
    --------
    >>> head, tail = aa.split(aa.arange(5), [2])
    >>> await tail.tolist()
    [2, 3, 4]
    """
    return _split("split", x, indices_or_sections, axis)


def array_split(x: ArrayLike, /, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    """Cut an array into a list of views, as `split` does, but into parts that need not be equal.

    If the length does not divide evenly, the first parts are one longer than the rest.

    Parameters
    ----------
    x : array_like
        The array.
    indices_or_sections : int or sequence of int
        The number of parts, or the positions to cut at.
    axis : int
        The axis to cut.
    """
    return _split("array_split", x, indices_or_sections, axis)


def vsplit(x: ArrayLike, /, indices_or_sections: ArrayLike) -> list[Array]:
    """Cut an array along its first axis, into a list of views that are groups of rows.

    Parameters
    ----------
    x : array_like
        The array.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the positions to cut at.

    Raises
    ------
    ValueError
        If the length does not divide into that many equal parts.
    """
    return _split("vsplit", x, indices_or_sections, 0)


def hsplit(x: ArrayLike, /, indices_or_sections: ArrayLike) -> list[Array]:
    """Cut an array along its second axis, into a list of views that are groups of columns.

    Parameters
    ----------
    x : array_like
        The array. A vector is cut along its only axis.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the positions to cut at.

    Raises
    ------
    ValueError
        If the length does not divide into that many equal parts.
    """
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


@overload
def atleast_1d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(x1: ArrayLike, x2: ArrayLike, /, *arrays: ArrayLike) -> tuple[Array, ...]: ...
@overload
def atleast_1d() -> tuple[()]: ...
def atleast_1d(*arrays: ArrayLike) -> Any:
    """Give each array at least one axis.

    Parameters
    ----------
    *arrays : array_like
        The arrays. A 0-d one becomes a view of length 1, and any other stays as it is.

    Returns
    -------
    Array or tuple of Array
        One array if one was given, and otherwise a tuple.
    """
    return _at_least("atleast_1d", 1, arrays)


@overload
def atleast_2d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(x1: ArrayLike, x2: ArrayLike, /, *arrays: ArrayLike) -> tuple[Array, ...]: ...
@overload
def atleast_2d() -> tuple[()]: ...
def atleast_2d(*arrays: ArrayLike) -> Any:
    """Give each array at least two axes.

    Parameters
    ----------
    *arrays : array_like
        The arrays. One with fewer axes becomes a view of one row, and any other stays as it is.

    Returns
    -------
    Array or tuple of Array
        One array if one was given, and otherwise a tuple.
    """
    return _at_least("atleast_2d", 2, arrays)


def _at_least(name: str, ndim: int, values: tuple[Any, ...]) -> Any:
    arrays = [host.as_array(name, value) for value in values]
    widened = tuple(x if x.ndim >= ndim else expand_dims(x, range(ndim - x.ndim)) for x in arrays)
    return widened[0] if len(widened) == 1 else widened


def expand_dims(x: ArrayLike, /, axis: ShapeLike = 0) -> Array:
    """A view with new axes of length 1.

    Parameters
    ----------
    x : array_like
        The array.
    axis : int or tuple of int
        The positions of the new axes in the result.

    Examples
    --------
    >>> aa.expand_dims([1, 2, 3], (0, -1)).shape
    (1, 3, 1)
    """
    array = host.as_array("expand_dims", x)
    ndim = array.ndim + len(geometry.as_integers("expand_dims", "axis", axis))
    added = geometry.as_axes("expand_dims", axis, ndim)
    key = [None if position in added else slice(None) for position in range(ndim)]
    return view_of(array, array._geometry().indexed(key))


def squeeze(x: ArrayLike, /, axis: Axis = None) -> Array:
    """A view without axes of length 1.

    Parameters
    ----------
    x : array_like
        The array.
    axis : int or tuple of int, optional
        The axes to remove. By default, all that have length 1.

    Raises
    ------
    ValueError
        If one of `axis` has another length.
    """
    array = host.as_array("squeeze", x)
    ones = [position for position, length in enumerate(array.shape) if length == 1]
    removed = ones if axis is None else geometry.as_axes("squeeze", axis, array.ndim)
    if not set(removed).issubset(ones):
        raise ValueError(f"squeeze: axis {axis} of shape {array.shape} does not have length 1")
    key = [0 if position in removed else slice(None) for position in range(array.ndim)]
    return view_of(array, array._geometry().indexed(key))


def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Array:
    """A read-only view that repeats an array to fill a shape. It takes no more memory.

    Parameters
    ----------
    x : array_like
        The array.
    shape : int or tuple of int
        The view's shape.

    Raises
    ------
    ValueError
        If `x` does not broadcast to `shape`.

    Examples
    --------
    >>> await aa.broadcast_to([1, 2], (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    array = host.as_array("broadcast_to", x)
    target = geometry.as_shape("broadcast_to", shape)
    geometry.require_broadcast("broadcast_to", array.shape, target)
    return view_of(array, array._geometry().broadcast(target))


def broadcast_arrays(*arrays: ArrayLike) -> list[Array]:
    """A list of read-only views of some arrays, all in the shape that they broadcast to.

    Parameters
    ----------
    *arrays : array_like
        The arrays.

    Raises
    ------
    ValueError
        If their shapes do not broadcast.
    """
    inputs = [host.as_array("broadcast_arrays", x) for x in arrays]
    shape = geometry.broadcast_shapes("broadcast_arrays", *(x.shape for x in inputs))
    return [broadcast_to(x, shape) for x in inputs]


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that arrays of some shapes would broadcast to.

    Parameters
    ----------
    *shapes : int or tuple of int
        The shapes.

    Raises
    ------
    ValueError
        If they do not broadcast.
    """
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


def shares_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays have a byte in common. The answer is exact, and it never waits.

    Parameters
    ----------
    a, b : Array or numpy.ndarray
        The arrays.

    Examples
    --------
    >>> x = aa.arange(4)
    >>> aa.shares_memory(x, x[1:]), aa.shares_memory(x[::2], x[1::2])
    (True, False)
    """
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
