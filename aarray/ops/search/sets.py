"""Distinct elements, and membership. Both sort, since NumPy's hashing keeps the GIL."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

import aarray as aa
from aarray.core import dispatch, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, INT64, DType
from aarray.core.gradients import Rule, X
from aarray.core.handle import known_shape, with_ndim
from aarray.core.operators import Op
from aarray.ops import composing
from aarray.ops.search import searching, sorting

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

_FEW_CANDIDATES = 16


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _unique(
    backend: Backend, x: Buffer, *, extras: tuple[str, ...], axis: int | None, equal_nan: bool
) -> Any:
    xp = backend.xp
    order: Buffer = None
    if axis is None:
        items = sorting.sortable(x).reshape(-1)
        if "indices" in extras or "inverse" in extras:
            order = sorting.stable_order(xp, items)
            ordered = items[order]
        else:
            ordered = items.copy()
            sorting.sort_lanes(ordered, stable=True)
        differs = ordered[1:] != ordered[:-1]
        if equal_nan and ordered.dtype.kind in "fc":
            differs &= ~xp.isnan(ordered[:-1])  # They sort last.
    else:
        items = xp.moveaxis(sorting.sortable(x), axis, 0)
        items = items.reshape(len(items), math.prod(items.shape[1:]))
        order = xp.lexsort(items.T[::-1]) if items.size else xp.arange(len(items))
        ordered = items[order]
        differs = (ordered[1:] != ordered[:-1]).any(axis=1)
    is_first = xp.ones(len(items), BOOL)
    is_first[1:] = differs
    starts = xp.flatnonzero(is_first)

    results = [ordered[starts] if axis is None else x.take(order[starts], axis)]
    if "indices" in extras:
        results.append(order[starts])
    if "inverse" in extras:
        inverse = backend.empty(x.shape if axis is None else order.shape, INT64)
        inverse.reshape(-1)[order] = xp.cumsum(is_first.astype(INT64)) - 1
        results.append(inverse)
    if "counts" in extras:
        results.append(xp.diff(starts, append=len(items)))
    return searching.as_results(results)


def _unique_grad(
    g: Array | list[Array], x: Array, axis: int | None, equal_nan: bool, **_: Any
) -> Array:
    """Equal elements share the gradient."""
    g = composing.widened(g[0] if isinstance(g, list) else g)
    groups, counts = unique(x, False, True, True, axis, equal_nan=equal_nan)[1:]
    sizes = aa.take(counts, groups)
    if axis is not None:
        sizes = aa.reshape(sizes, (x.shape[axis], *[1] * (x.ndim - axis - 1)))
    return aa.take(g, groups, axis) / sizes


UNIQUE = Op("unique", _unique, cost=256, grad=Rule(_unique_grad, X))


def _distinct(
    name: str, x: Any, extras: tuple[str, ...], axis: Any = None, equal_nan: bool = False
) -> list[Array]:
    """The values, then `extras`: any of "indices", "inverse" and "counts", in that order."""
    array = host.as_array(name, x)
    if axis is not None:
        axis = geometry.as_axis(name, axis, array.ndim)
        axis = axis if array.ndim > 1 else None
    inverse_shape = known_shape(array) if axis is None else (array.shape[axis],)
    results = [(inverse_shape if extra == "inverse" else None, INT64) for extra in extras]
    options = {"extras": extras, "axis": axis, "equal_nan": bool(equal_nan)}
    values, *more = dispatch.call_many(UNIQUE, (array,), [(None, array.dtype), *results], options)
    for extra, result in zip(extras, more, strict=True):
        if extra != "inverse":
            with_ndim(result, 1)
    return [with_ndim(values, 1 if axis is None else array.ndim), *more]


@deferrable
def unique_values(x: ArrayLike, /) -> Array:
    """The distinct elements, as a sorted vector. Every NaN is distinct.

    Parameters
    ----------
    x : array_like
        The values, of any shape.

    Notes
    -----
    {data_sized}
    """
    return _distinct("unique_values", x, ())[0]


@deferrable_with(lambda _: UniqueCounts)
def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs.

    Parameters
    ----------
    x : array_like
        The values, of any shape. Every NaN is distinct.

    Returns
    -------
    values, counts : Array
        A named tuple of the sorted elements and their int64 counts.

    Notes
    -----
    {data_sized}

    Examples
    --------
    >>> values, counts = aa.unique_counts([2, 0, 2, 1, 2])
    >>> await values.tolist(), await counts.tolist()
    ([0, 1, 2], [1, 1, 3])
    """
    return UniqueCounts(*_distinct("unique_counts", x, ("counts",)))


@deferrable_with(lambda _: UniqueInverse)
def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct elements, and the indices into them that rebuild the array.

    Parameters
    ----------
    x : array_like
        The values, of any shape. Every NaN is distinct.

    Returns
    -------
    values, inverse_indices : Array
        A named tuple, in which `values` is sorted and ``values[inverse_indices]`` equals `x`. The
        indices are int64, and their shape, which is that of `x`, is known at the call.

    Notes
    -----
    {data_sized}
    """
    return UniqueInverse(*_distinct("unique_inverse", x, ("inverse",)))


@deferrable_with(lambda _: UniqueAll)
def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct elements, with their first positions, the inverse indices and the counts.

    Parameters
    ----------
    x : array_like
        The values, of any shape. Every NaN is distinct.

    Returns
    -------
    values, indices, inverse_indices, counts : Array
        A named tuple. `indices` says where each value first occurs in the flattened array. The
        others are as in `unique_inverse` and `unique_counts`.

    Notes
    -----
    {data_sized}
    """
    return UniqueAll(*_distinct("unique_all", x, ("indices", "inverse", "counts")))


@overload
def unique(
    x: ArrayLike,
    /,
    return_index: Literal[False] = False,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Array: ...
@overload
def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> tuple[Array, ...] | Any: ...
@deferrable_with(lambda given: 1 + sum(bool(given[name]) for name in given if "return_" in name))
def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Array | tuple[Array, ...]:
    """The distinct elements, or the distinct slices along an axis, in sorted order.

    Parameters
    ----------
    x : array_like
        The values.
    return_index : bool
        Whether to give the position at which each first occurs.
    return_inverse : bool
        Whether to give the indices into the result that rebuild `x`.
    return_counts : bool
        Whether to give how often each occurs.
    axis : int, optional
        Compare whole slices along this axis, such as rows for 0. By default, `x` is flattened.
    equal_nan : bool
        Whether all NaNs count as one element. Slices that hold a NaN are always distinct.
    sorted : bool
        Accepted as in NumPy. The result is sorted either way.

    Returns
    -------
    Array or tuple of Array
        The distinct values. If more is asked for, a tuple in which those int64 arrays follow.

    Notes
    -----
    {data_sized}

    Examples
    --------
    >>> await aa.unique([[1, 2], [0, 5], [1, 2]], axis=0).tolist()
    [[0, 5], [1, 2]]
    """
    asked = {"indices": return_index, "inverse": return_inverse, "counts": return_counts}
    extras = tuple(extra for extra, is_wanted in asked.items() if is_wanted)
    results = _distinct("unique", x, extras, axis, equal_nan)
    return tuple(results) if extras else results[0]


def _isin(
    backend: Backend, x: Buffer, candidates: Buffer, *, out: Buffer, invert: bool, common: DType
) -> None:
    xp = backend.xp
    table = candidates.astype(common, order="C").reshape(-1)
    is_integer = xp is np and common.kind in "iu" and len(table) > _FEW_CANDIDATES
    if is_integer and int(table.max()) - int(table.min()) <= 4 * (x.size + len(table)):
        # A flag for each integer in their range takes about the inputs' memory, and is faster.
        wide = INT64 if common.kind == "i" else common  # NumPy needs the range to fit the dtype.
        x, table = x.astype(wide, copy=False), table.astype(wide, copy=False)
        out[...] = xp.isin(x, table, invert=invert, kind="table")
        return
    sorting.sort_lanes(table, stable=False)

    def find(part: Buffer) -> Buffer:
        part = part.astype(common, copy=False)
        if len(table) > _FEW_CANDIDATES:
            found = table.take(table[:-1].searchsorted(part)) == part
        else:
            found = xp.zeros(part.shape, BOOL)
            for candidate in table:
                found |= part == candidate
        return ~found if invert else found

    searching.look_up(backend, find, x, len(table), out)


ISIN = Op("isin", _isin, fills=True)


@deferrable
def isin(
    x1: ArrayLike,
    /,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: None = None,
) -> Array:
    """Whether each element equals one of a set of values.

    Parameters
    ----------
    x1 : array_like
        The elements to test. The result has their shape. NaN equals nothing.
    test_elements : array_like
        The values to look for, of any shape.
    assume_unique : bool
        Accepted as in NumPy. The answer is right whether or not it holds.
    invert : bool
        Whether to give the opposite answer.
    kind : None
        NumPy's choice of method. aarray makes its own, so any other value is a NotImplementedError.

    Notes
    -----
    {compared}

    Examples
    --------
    >>> await aa.isin([1, 2, 3], [3, 1]).tolist()
    [True, False, True]
    """
    if kind is not None:
        raise NotImplementedError(f"isin: chooses its own method, so kind cannot be {kind!r}")
    x, candidates, common = searching.comparable("isin", x1, test_elements)
    count = candidates.size
    work = sorting.sort_work(count, count, common) + searching.search_work(x.size, count)
    options = {"invert": bool(invert), "common": common}
    return dispatch.call(ISIN, (x, candidates), x.shape, BOOL, options, work=work)
