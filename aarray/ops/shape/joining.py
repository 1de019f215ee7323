"""Joining arrays along an axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, JointRule
from aarray.core.handle import is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike

__all__ = ["append", "column_stack", "concat", "dstack", "hstack", "stack", "vstack"]

_WORK_PER_PART = 1024


def _concat(backend: Backend, *parts: Buffer, out: Buffer, axis: int) -> None:
    start = 0
    for part in parts:
        stop = start + part.shape[axis]
        backend.copy(out[(slice(None),) * axis + (slice(start, stop),)], part)
        start = stop


def _concat_grad(g: Array, shapes: list[Shape], axis: int) -> list[Array]:
    ends = accumulate((shape[axis] for shape in shapes), initial=0)
    return [views.along(g, axis, slice(*pair)) for pair in pairwise(ends)]


CONCAT = Op("concat", _concat, fills=True, grad=JointRule(_concat_grad, SHAPES))


@deferrable
def concat(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Join arrays end to end, along an axis that they already have.

    Parameters
    ----------
    arrays : sequence of array_like
        One or more arrays, whose shapes differ only along `axis`.
    axis : int or None
        The axis to join along. With None, the arrays are flattened first.
    out : Array, optional
        An array of the result's shape to write it to. It is returned.
    dtype : dtype, optional
        The result's dtype. By default, the one that theirs combine to.

    Raises
    ------
    ValueError
        At the call, if there are no arrays, or their shapes do not fit.
    TypeError
        At the call, if `dtype` is of a lower kind than theirs.

    Notes
    -----
    NumPy's short forms work too: ``aa.r_[a, 0, 1:4]`` joins arrays, numbers and ranges along the
    first axis, and ``aa.c_[a, b]`` joins them as columns. There is no matrix class for their
    directives "r" and "c".

    Examples
    --------
    >>> await aa.concat([[1, 2], [3]]).tolist()
    [1, 2, 3]
    """
    parts, dtype = _parts("concat", arrays, dtype)
    if axis is None:
        parts, axis = [views.ravel(part) for part in parts], 0
    return _joined("concat", parts, axis, dtype, out)


@deferrable
def append(x: ArrayLike, /, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array that holds `x` and then `values`.

    Parameters
    ----------
    x, values : array_like
        The two parts. Neither is changed.
    axis : int, optional
        The axis to join along, as for `concat`. By default, both are flattened first.
    """
    return concat((x, values), axis)


@deferrable
def stack(
    arrays: Iterable[ArrayLike],
    /,
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Join arrays of one shape along a new axis.

    Parameters
    ----------
    arrays : sequence of array_like
        One or more arrays.
    axis : int
        The position of the new axis in the result.
    out : Array, optional
        An array of the result's shape to write it to. It is returned.
    dtype : dtype, optional
        The result's dtype. By default, the one that theirs combine to.

    Raises
    ------
    ValueError
        At the call, if there are no arrays, or their shapes differ.

    Examples
    --------
    >>> await aa.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    return stacked("stack", arrays, axis, dtype, out)


def stacked(
    name: str, arrays: Any, axis: Any, dtype: Any = None, out: Array | None = None
) -> Array:
    parts, dtype = _parts(name, arrays, dtype)
    shapes = list(dict.fromkeys(part.shape for part in parts))
    if len(shapes) > 1:
        raise ValueError(f"{name}: the arrays must have one shape, not {shapes[0]} and {shapes[1]}")
    axis = geometry.as_axis(name, axis, len(shapes[0]) + 1)
    return _joined(name, [views.expand_dims(part, axis) for part in parts], axis, dtype, out)


@deferrable
def vstack(arrays: Iterable[ArrayLike], /, *, dtype: DTypeLike | None = None) -> Array:
    """Join arrays one below another, along the first axis.

    Parameters
    ----------
    arrays : sequence of array_like
        The parts. A vector counts as a row.
    dtype : dtype, optional
        The result's dtype. By default, the one that theirs combine to.
    """
    parts, dtype = _parts("vstack", arrays, dtype)
    return _joined("vstack", [*map(views.atleast_2d, parts)], 0, dtype)


@deferrable
def hstack(arrays: Iterable[ArrayLike], /, *, dtype: DTypeLike | None = None) -> Array:
    """Join arrays side by side, along the second axis.

    Parameters
    ----------
    arrays : sequence of array_like
        The parts. Vectors are joined end to end.
    dtype : dtype, optional
        The result's dtype. By default, the one that theirs combine to.
    """
    parts, dtype = _parts("hstack", arrays, dtype)
    return _joined("hstack", [*map(views.atleast_1d, parts)], int(parts[0].ndim > 1), dtype)


@deferrable
def dstack(arrays: Iterable[ArrayLike], /) -> Array:
    """Join arrays one behind another, along the third axis, as the channels of an image are.

    Parameters
    ----------
    arrays : sequence of array_like
        The parts. A matrix counts as one channel, and a vector as a matrix of one row.
    """
    parts, dtype = _parts("dstack", arrays, None)
    layers = [x if x.ndim > 2 else views.expand_dims(views.atleast_2d(x), 2) for x in parts]
    return _joined("dstack", layers, 2, dtype)


@deferrable
def column_stack(arrays: Iterable[ArrayLike], /) -> Array:
    """Join vectors and matrices as the columns of one matrix.

    Parameters
    ----------
    arrays : sequence of array_like
        The parts. A vector counts as a column.
    """
    parts, dtype = _parts("column_stack", arrays, None)
    columns = [x if x.ndim > 1 else views.reshape(x, (x.size, 1)) for x in parts]
    return _joined("column_stack", columns, 1, dtype)


def _parts(name: str, arrays: Any, requested: Any) -> tuple[list[Array], DType]:
    values = views.unstack(arrays) if is_array(arrays) else list(arrays)
    if not values:
        raise ValueError(f"{name}: needs at least one array")
    parts, dtype = host.as_arrays(name, values)
    wanted = dtype if requested is None else dtypes.as_dtype(requested, name)
    dtypes.require_same_kind_cast(name, dtype, wanted)
    return parts, wanted


def _joined(
    name: str, parts: Sequence[Array], axis: Any, dtype: DType, out: Array | None = None
) -> Array:
    first = parts[0].shape
    axis = geometry.as_axis(name, axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for shape in (part.shape for part in parts):
        if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after):
            raise ValueError(f"{name}: shapes {first} and {shape} differ outside axis {axis}")
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    work = sum(part.size * relative_cost(dtype) + _WORK_PER_PART for part in parts)
    return dispatch.call(CONCAT, parts, shape, dtype, {"axis": axis}, out=out, work=work)
