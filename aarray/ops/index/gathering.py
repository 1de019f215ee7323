"""Reading and writing elements by arrays of indices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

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
    from aarray.core.types import ArrayLike

__all__ = ["add_at", "put_along_axis", "take", "take_along_axis"]


@deferrable
def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: Array | None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Array:
    """Copy the slices at some positions along an axis, as a look-up of embeddings does.

    Parameters
    ----------
    x : array_like
        The array to take from.
    indices : array_like of int
        The positions. Their axes replace `axis` in the result.
    axis : int, optional
        The axis to take along. By default, `x` is flattened first.
    out : Array, optional
        An array of the result's shape to write it to. It is returned.
    mode : {"raise", "wrap", "clip"}
        Whether an index out of range is an error, wraps round, or is moved to the nearest end. A
        negative one counts from the end, except that "clip" moves it to 0.

    Raises
    ------
    IndexError
        If an index is out of range: at the wait if it is in an `Array`, and otherwise at the call.

    Examples
    --------
    >>> await aa.take([[1, 2], [3, 4]], [1, 1, 0], axis=0).tolist()
    [[3, 4], [3, 4], [1, 2]]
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
def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Array:
    """Copy elements along an axis, with separate positions for each row, such as `argsort` gives.

    Parameters
    ----------
    x : array_like
        The array to take from.
    indices : array_like of int
        The positions along `axis`. They have as many axes as `x`, and the others broadcast.
    axis : int or None
        The axis to take along. With None, `x` is flattened first.

    Raises
    ------
    IndexError
        If an index is out of range: at the wait if it is in an `Array`, and otherwise at the call.

    Examples
    --------
    >>> await aa.take_along_axis([[1, 2], [3, 4]], [[1], [0]]).tolist()
    [[2], [3]]
    """
    name = "take_along_axis"
    array, axis = views.with_axis(name, x, axis)
    return _by_lanes(name, array, indices, axis).read()


def put_along_axis(
    x: Array, /, indices: ArrayLike, values: ArrayLike, axis: int | None = -1
) -> Array:
    """Write values, in place, to the elements that `take_along_axis` would read.

    Parameters
    ----------
    x : Array
        The array to write to.
    indices : array_like of int
        The positions along `axis`. They have as many axes as `x`, and the others broadcast.
    values : array_like
        What to write. It broadcasts to the shape that `take_along_axis` would give.
    axis : int or None
        The axis to write along. With None, `x` counts as flattened.

    Returns
    -------
    Array
        `x`, so that the write can be awaited.

    Raises
    ------
    IndexError
        If an index is out of range: at the wait if it is in an `Array`, and otherwise at the call.
    ValueError
        At the call, if `axis` is None and `x` is a view that only a copy could flatten.
    """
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


def add_at(x: Array, indices: object, values: ArrayLike, /) -> Array:
    """Add values to some elements of an array, in place, once for each time that one is named.

    ``x[indices] += values`` adds only once to an element that is named twice, and blocks on a
    pending mask. This does neither. Its time and memory follow the size of the update, not that of
    `x`. ``np.add.at`` and ``aa.add.at`` call it.

    Parameters
    ----------
    x : Array
        The array to add to. 16-bit floats are added in float32, and rounded once.
    indices : index
        Anything that ``x[indices]`` takes.
    values : array_like
        What to add. It broadcasts to the shape of ``x[indices]``.

    Returns
    -------
    Array
        `x`, so that the write can be awaited.

    Raises
    ------
    IndexError
        If an index is out of range: at the wait if it is in an `Array`, and otherwise at the call.
    TypeError
        At the call, if floats would be added to integers, which ``+=`` refuses too.

    Examples
    --------
    >>> await aa.add_at(aa.zeros(3, aa.int64), [0, 2, 2], 1).tolist()
    [1, 0, 2]
    """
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
