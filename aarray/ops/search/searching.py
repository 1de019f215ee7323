"""Finding and counting elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the non-zero elements. Their length is known once awaited."""
    array = host.as_array("nonzero", x)
    ndim = known_ndim(array) or array.ndim
    if not ndim:
        raise ValueError("nonzero: needs one axis or more, not a 0-d array")
    indices = dispatch.call_many(NONZERO, (array,), [(None, INT64)] * ndim)
    return tuple(with_ndim(each, 1) for each in indices)


@deferrable
def flatnonzero(x: Any, /) -> Array:
    """The indices of the non-zero elements of the flattened array."""
    array = host.as_array("flatnonzero", x)
    return with_ndim(dispatch.call(FLATNONZERO, (array,), None, INT64), 1)


@deferrable
def argwhere(x: Any, /) -> Array:
    """A row of indices for each non-zero element."""
    return with_ndim(dispatch.call(ARGWHERE, (host.as_array("argwhere", x),), None, INT64), 2)


@deferrable
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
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
def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """Where to insert each of `x2` into the sorted vector `x1`, or `x1[sorter]`."""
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
def digitize(x: Any, /, bins: Any, right: bool = False) -> Array:
    """The bin of each element, between edges that rise or fall. `right` closes the right ends."""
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
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each of 0, 1, 2 and so on occurs in `x`, or the sum of its `weights`."""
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


def unravel_index(indices: Any, /, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """For each axis of `shape`, the coordinates of positions in the flattened array."""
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
