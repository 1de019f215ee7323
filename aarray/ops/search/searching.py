"""Finding and counting elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, FLOAT64, INT64, DType
from aarray.core.geometry import Shape
from aarray.core.gradients import A, Rule
from aarray.core.handle import is_array, known_ndim, known_shape, with_ndim
from aarray.core.operators import Op, relative_cost
from aarray.ops.elementwise import copying
from aarray.ops.index.index_kernels import unravelled
from aarray.ops.index.selection import select
from aarray.ops.reduce import reductions

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, ShapeLike

__all__ = [
    "argwhere",
    "bincount",
    "count_nonzero",
    "digitize",
    "flatnonzero",
    "nonzero",
    "searchsorted",
    "unravel_index",
]

_MOST_BINS = 1 << 58


def as_results(results: Any) -> Any:
    """What a kernel returns for `dispatch.call_many`, which takes a single result bare."""
    return results[0] if len(results) == 1 else results


def _flatnonzero(backend: Backend, x: Buffer) -> Buffer:
    return backend.xp.flatnonzero(x.astype(BOOL, copy=False))  # Far faster on bools.


def _nonzero(backend: Backend, x: Buffer) -> Any:
    return as_results(unravelled(_flatnonzero(backend, x), x.shape))


FLATNONZERO = Op("flatnonzero", _flatnonzero, cost=8)
NONZERO = Op("nonzero", _nonzero, cost=32)
ARGWHERE = Op("argwhere", lambda backend, x: backend.xp.argwhere(x.astype(BOOL, copy=False)), 32)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The int64 indices of the non-zero elements, as a tuple with an array for each axis.

    Await the tuple's members, and not the tuple.

    Parameters
    ----------
    x : array_like
        An array with one axis or more.

    Notes
    -----
    {data_sized}

    Examples
    --------
    >>> rows, columns = aa.nonzero([[0, 7], [8, 0]])
    >>> await rows.tolist(), await columns.tolist()
    ([0, 1], [1, 0])
    """
    array = host.as_array("nonzero", x)
    ndim = known_ndim(array) or array.ndim
    if not ndim:
        raise ValueError("nonzero: needs one axis or more, not a 0-d array")
    indices = dispatch.call_many(NONZERO, (array,), [(None, INT64)] * ndim)
    return tuple(with_ndim(each, 1) for each in indices)


@deferrable
def flatnonzero(x: ArrayLike, /) -> Array:
    """The int64 indices of the non-zero elements of the flattened array.

    Parameters
    ----------
    x : array_like
        The values to test.

    Notes
    -----
    {data_sized}
    """
    array = host.as_array("flatnonzero", x)
    return with_ndim(dispatch.call(FLATNONZERO, (array,), None, INT64), 1)


@deferrable
def argwhere(x: ArrayLike, /) -> Array:
    """A matrix with a row of int64 indices for each non-zero element.

    Parameters
    ----------
    x : array_like
        The values to test.

    Notes
    -----
    {data_sized}
    """
    return with_ndim(dispatch.call(ARGWHERE, (host.as_array("argwhere", x),), None, INT64), 2)


@deferrable
def count_nonzero(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Count the elements that are not zero, as int64.

    Parameters
    ----------
    x : array_like
        The values to test.
    {axes}
    {keepdims}
    """
    array = host.as_array("count_nonzero", x)
    axes = geometry.as_axes("count_nonzero", axis, array.ndim)
    return reductions.sum(copying.astype(array, BOOL, copy=False), axes, keepdims=keepdims)


def comparable(name: str, first: Any, second: Any) -> tuple[Array, Array, DType]:
    """Two operands as arrays, and a dtype in which to compare them without rounding integers."""
    if isinstance(first, np.ndarray) or is_array(first):
        a = host.as_array(name, first)
        b = _beside(name, second, a.dtype)
    else:
        b = second if is_array(second) else host.copied(name, second, floats=FLOAT64)
        a = _beside(name, first, b.dtype)
    dtypes.promote(name, (a.dtype, b.dtype))  # Refuses uint64 with a signed type.
    return a, b, np.result_type(dtypes.accumulator(a.dtype), dtypes.accumulator(b.dtype))


def _beside(name: str, value: Any, other: DType) -> Array:
    """Python's floats take the precision of `other`, and its integers that type if they fit."""
    if is_array(value) or isinstance(value, np.ndarray | np.generic):
        return host.as_array(name, value)
    floats = other if dtypes.kind(other) in "fc" else FLOAT64
    values, dtype = host.to_numpy(name, value, floats=floats)
    if dtypes.kind(other) in "iu" and (dtype.kind in "iu" or not values.size):
        limits = np.iinfo(other)
        if not values.size or limits.min <= int(values.min()) <= int(values.max()) <= limits.max:
            dtype = other
    return host.copied(name, values, dtype)


def look_up(
    backend: Backend, find: Callable[[Buffer], Buffer], x: Buffer, length: int, out: Buffer
) -> None:
    """Fill `out` with `find` of parts of `x`, which searches `length` sorted values."""
    flat, found = x.reshape(-1), out.reshape(-1)

    def fill(part: slice) -> None:
        found[part] = find(flat[part])

    backend.spread(fill, x.size, search_work(x.size, length))


def search_work(count: int, length: int) -> float:
    return 32 * count * math.log2(length + 2)


def _searchsorted(
    backend: Backend, ordered: Buffer, x: Buffer, *, out: Buffer, side: str, common: DType
) -> None:
    table = backend.xp.ascontiguousarray(ordered, common)

    def find(part: Buffer) -> Buffer:
        return table.searchsorted(part.astype(common, copy=False), side)

    look_up(backend, find, x, len(table), out)


def _digitize(
    backend: Backend, bins: Buffer, x: Buffer, *, out: Buffer, side: str, common: DType
) -> None:
    bins = bins.astype(common, copy=False)
    is_rising = _is_rising(bins)
    _searchsorted(backend, bins if is_rising else bins[::-1], x, out=out, side=side, common=common)
    if not is_rising:
        backend.xp.subtract(len(bins), out, out=out)


def _is_rising(bins: Buffer) -> bool:
    is_rising = not (bins[1:] < bins[:-1]).any()
    if not is_rising and (bins[1:] > bins[:-1]).any():
        raise ValueError("digitize: the bins must be in increasing or in decreasing order")
    return is_rising


SEARCHSORTED = Op("searchsorted", _searchsorted, fills=True)
DIGITIZE = Op("digitize", _digitize, fills=True)


@deferrable
def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Find the int64 positions at which values could be inserted to keep a vector sorted.

    Parameters
    ----------
    x1 : array_like
        A vector in rising order, which is not checked.
    x2 : array_like
        The values to look up. The result has their shape.
    side : {"left", "right"}
        Whether a value goes before the elements that equal it, or after them.
    sorter : array_like of int, optional
        Indices that sort `x1`, if it is not sorted itself.

    Notes
    -----
    {compared}

    Examples
    --------
    >>> await aa.searchsorted([10, 20, 30], [20, 25]).tolist()
    [1, 2]
    """
    name = "searchsorted"
    if side not in ("left", "right"):
        raise ValueError(f"{name}: side must be 'left' or 'right', not {side!r}")
    ordered, values, common = comparable(name, x1, x2)
    _require_vector(name, "the sorted array", ordered.shape)
    if sorter is not None:
        order = host.as_index(name, sorter, "iu", TypeError)
        if order.shape != ordered.shape:
            raise ValueError(f"{name}: sorter has shape {order.shape}, not {ordered.shape}")
        ordered = select(name, ordered, [order], 0, (0,)).read()
    is_as_needed = ordered.dtype == common and ordered._view is None
    return _search(SEARCHSORTED, ordered, values, side, common, passes=int(not is_as_needed))


@deferrable
def digitize(x: ArrayLike, /, bins: ArrayLike, right: bool = False) -> Array:
    """The int64 number of the bin that each value falls in.

    With rising edges, a value below the first gets 0, and one above the last gets ``len(bins)``.

    Parameters
    ----------
    x : array_like
        Real values.
    bins : array_like
        A vector of edges, which rise or fall.
    right : bool
        Whether a bin includes its greater edge, and not its lesser one.

    Raises
    ------
    ValueError
        If the edges are out of order: at the wait if they are an `Array`, and otherwise at the
        call.

    Notes
    -----
    {compared}
    """
    values, edges, common = comparable("digitize", x, bins)
    for operand in (values, edges):
        dtypes.require_kind("digitize", operand.dtype, "biuf")
    _require_vector("digitize", "bins", edges.shape)
    if not is_array(bins):
        _is_rising(np.asarray(bins, common))
    return _search(DIGITIZE, edges, values, "left" if right else "right", common, passes=3)


def _search(op: Op, ordered: Array, x: Array, side: str, common: DType, passes: int) -> Array:
    work = search_work(x.size, ordered.size) + passes * ordered.size * relative_cost(ordered.dtype)
    options = {"side": side, "common": common}
    return dispatch.call(op, (ordered, x), x.shape, INT64, options, work=work)


def _require_vector(name: str, what: str, shape: Shape) -> None:
    if len(shape) != 1:
        raise ValueError(f"{name}: {what} must have one axis, not shape {shape}")


def _require_below(name: str, x: Buffer, limit: int) -> None:
    for extreme in (int(x.min()), int(x.max())) if x.size else ():
        if not 0 <= extreme < limit:
            problem = "negative" if extreme < 0 else f"out of bounds for size {limit}"
            raise ValueError(f"{name}: {extreme} is {problem}")


def _bincount(backend: Backend, x: Buffer, *weights: Buffer, minlength: int) -> Buffer:
    _require_vector("bincount", "x", x.shape)
    _require_below("bincount", x, _MOST_BINS)
    precise = (each.astype(FLOAT64, copy=False) for each in weights)
    return backend.xp.bincount(x.astype(INT64, copy=False), *precise, minlength=minlength)


BINCOUNT = Op(
    "bincount",
    _bincount,
    grad=(None, Rule(lambda g, a, minlength: aa.take(g, a.astype(INT64, copy=False), 0), A)),
)


@deferrable
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """Count how often each of 0, 1, 2 and so on occurs.

    Parameters
    ----------
    x : array_like of int
        A vector of integers that are not negative.
    weights : array_like, optional
        What each element adds to its count, in place of 1. They are added in float64.
    minlength : int
        The least length of the result.

    Returns
    -------
    Array
        The int64 counts, up to that of the greatest value. Floating weights give their own dtype.
        Others give float64, as all do with ``types="numpy"``.

    Raises
    ------
    ValueError
        If a value is negative: at the wait if `x` is an `Array`, and otherwise at the call.

    Notes
    -----
    {data_sized}

    Examples
    --------
    >>> await aa.bincount([2, 0, 2]).tolist()
    [1, 0, 2]
    """
    name = "bincount"
    minlength = geometry.as_integer(name, "minlength", minlength)
    if minlength < 0:
        raise ValueError(f"{name}: minlength {minlength} is negative")
    index = host.as_index(name, x, "biu", TypeError)
    if not is_array(index):
        _require_below(name, index, _MOST_BINS)
    inputs = [host.as_array(name, index)]
    dtype: DType = INT64
    if known_shape(inputs[0]) is not None:
        _require_vector(name, "x", index.shape)
    if weights is not None:
        each = host.as_array(name, weights)
        dtypes.require_kind(name, each.dtype, "biuf")
        if each.shape != index.shape:
            raise ValueError(f"{name}: weights have shape {each.shape}, but x has {index.shape}")
        inputs.append(each)
        dtype = dtypes.double_in_numpy(each.dtype) if dtypes.kind(each.dtype) == "f" else FLOAT64
    # One large value makes a long result, so the work has no bound.
    counts = dispatch.call(BINCOUNT, inputs, None, dtype, {"minlength": minlength}, work=math.inf)
    return with_ndim(counts, 1)


def _unravel_index(backend: Backend, flat: Buffer, *, lengths: Shape, step: int) -> Any:
    _require_below("unravel_index", flat, math.prod(lengths))
    return as_results(unravelled(flat.astype(INT64, copy=False), lengths[::step])[::step])


UNRAVEL_INDEX = Op("unravel_index", _unravel_index, cost=32)


def unravel_index(
    indices: ArrayLike, /, shape: ShapeLike, order: Literal["C", "F"] = "C"
) -> tuple[Array, ...]:
    """Turn positions in a flattened array into int64 coordinates, with an array for each axis.

    Parameters
    ----------
    indices : array_like of int
        The positions.
    shape : int or tuple of int
        The shape of the array, with one axis or more.
    order : {"C", "F"}
        Whether it was flattened in row-major or in column-major order.

    Raises
    ------
    ValueError
        If a position is out of range: at the wait if it is in an `Array`, and otherwise at the
        call.
    """
    name = "unravel_index"
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order must be 'C' or 'F', not {order!r}")
    lengths, index = geometry.as_shape(name, shape), host.as_index(name, indices, "iu", TypeError)
    if not lengths:
        raise NotImplementedError(f"{name}: shape () has no axis to give coordinates for")
    if not is_array(index):
        _require_below(name, index, math.prod(lengths))
    flat = host.as_array(name, index)
    options = {"lengths": lengths, "step": 1 if order == "C" else -1}
    results = [(known_shape(flat), INT64)] * len(lengths)
    return tuple(dispatch.call_many(UNRAVEL_INDEX, (flat,), results, options))
