"""Sorting and partitioning. The lanes along the axis are shared among the workers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import INT64, DType
from aarray.core.geometry import Shape
from aarray.core.gradients import Rule, X, Y
from aarray.core.operators import Op, relative_cost
from aarray.ops import composing
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

__all__ = ["argpartition", "argsort", "partition", "sort", "topk"]

Kind = Literal["quicksort", "heapsort", "mergesort", "stable"]
_KIND_IS_STABLE = {"quicksort": False, "heapsort": False, "mergesort": True, "stable": True}
_LANE_WORK = 256
_SELECT_COST = 64
_FEW_TO_SORT = 256  # Making keys for so few takes longer than sorting them.


def sort_work(size: int, length: int, dtype: DType) -> float:
    """For `size` elements in lanes of `length`, allowing for a sort that is not vectorised."""
    per_element = 16 * math.log2(length + 1) * relative_cost(dtypes.accumulator(dtype))
    return size * (per_element + _LANE_WORK / max(length, 1))


def sortable(x: Buffer) -> Buffer:
    """16-bit floats as float32, which holds them exactly and which NumPy orders far faster."""
    return x.astype(dtypes.accumulator(x.dtype), copy=False)


def _by_lanes(
    backend: Backend, fill: Callable[[Buffer, Buffer], None], x: Buffer, out: Buffer, axis: int
) -> None:
    """Call `fill` on matching parts of `x` and `out`, in which `axis` is the last."""
    if not x.size:
        return
    if x.ndim == 1:
        fill(x, out)
        return
    work = sort_work(x.size, x.shape[axis], x.dtype)
    x, out = x.swapaxes(axis, -1)[None], out.swapaxes(axis, -1)[None]
    longest = max(range(x.ndim - 1), key=x.shape.__getitem__)
    x, out = x.swapaxes(0, longest), out.swapaxes(0, longest)
    backend.spread(lambda part: fill(x[part], out[part]), len(x), work)


def _rearrange(
    backend: Backend, change: Callable[[Buffer], None], x: Buffer, out: Buffer, axis: int
) -> None:
    """Fill `out`, which may be `x`, with the lanes as `change` leaves them."""

    def fill(source: Buffer, target: Buffer) -> None:
        lanes = sortable(source) if dtypes.is_half(x.dtype) else target
        if lanes is target and x is not out:
            target[...] = source
        change(lanes)
        if lanes is not target:
            target[...] = lanes

    _by_lanes(backend, fill, x, out, axis)


def sort_lanes(lanes: Buffer, stable: bool) -> None:
    """Sort along the last axis, in place. Among reals, stability shows only in signed zeros."""
    if not isinstance(lanes, np.ndarray):  # CuPy's sort is stable, but needs contiguous lanes.
        ordered = lanes.astype(lanes.dtype, order="C", copy=False)
        ordered.sort()
        lanes[...] = ordered
        return
    dtype, zeros = lanes.dtype, None
    if stable and dtype.kind == "f" and lanes.size:
        negative_zero = -1 << (8 * dtype.itemsize - 1)  # As an integer, it is the least.
        if lanes.view(f"i{dtype.itemsize}").min() == negative_zero:
            zeros = lanes[lanes == 0]
    # For single bytes the stable sort is a radix sort, and the faster.
    is_stable = (stable and dtype.kind == "c") or dtype.itemsize == 1
    lanes.sort(kind="stable" if is_stable else None)
    if zeros is not None:
        lanes[lanes == 0] = zeros


def stable_order(xp: Any, lanes: Buffer) -> Buffer:
    """A stable `argsort` along the last axis."""
    lanes, length = sortable(lanes), lanes.shape[-1]
    if xp is not np or lanes.dtype.itemsize != 4 or length >> 32 or lanes.size <= _FEW_TO_SORT:
        return lanes.argsort(kind="stable")
    # Sorting each value with its position in the low bits takes NumPy's vectorised path.
    if lanes.dtype.kind == "f":
        bits = lanes.view("i4")
        keys = ((bits & 0x7FFFFFFF) * xp.sign(bits)).astype(INT64)
        keys[xp.isnan(lanes)] = 0x7FFFFFFF
    else:
        keys = lanes.astype(INT64)
        keys -= 1 << 31 if lanes.dtype.kind == "u" else 0
    keys <<= 32
    keys |= xp.arange(length)
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def _sort(
    backend: Backend, x: Buffer, *, out: Buffer, axis: int, descending: bool, stable: bool
) -> None:
    def change(lanes: Buffer) -> None:
        sort_lanes(lanes[..., ::-1] if descending else lanes, stable)

    _rearrange(backend, change, x, out, axis)


def _argsort(
    backend: Backend, x: Buffer, *, out: Buffer, axis: int, descending: bool, stable: bool
) -> None:
    def fill(lanes: Buffer, target: Buffer) -> None:
        lanes = lanes[..., ::-1] if descending else lanes
        order = stable_order(backend.xp, lanes) if stable else sortable(lanes).argsort()
        target[...] = x.shape[axis] - 1 - order[..., ::-1] if descending else order

    _by_lanes(backend, fill, x, out, axis)


def _partition(backend: Backend, x: Buffer, *, out: Buffer, axis: int, kth: Shape) -> None:
    if backend.xp is np:
        _rearrange(backend, lambda lanes: lanes.partition(kth), x, out, axis)
    else:  # CuPy's partition compares with `<`, which misplaces NaN.
        _sort(backend, x, out=out, axis=axis, descending=False, stable=False)


def _argpartition(backend: Backend, x: Buffer, *, out: Buffer, axis: int, kth: Shape) -> None:
    def fill(lanes: Buffer, target: Buffer) -> None:
        lanes = sortable(lanes)
        target[...] = lanes.argpartition(kth) if backend.xp is np else lanes.argsort()

    _by_lanes(backend, fill, x, out, axis)


def _top_indices(backend: Backend, x: Buffer, *, out: Buffer, axis: int, largest: bool) -> None:
    length, k = x.shape[axis], out.shape[axis]
    if not out.size:
        return
    if backend.xp is not np or length < 16 * k:
        order = backend.empty(x.shape, INT64)
        _argsort(backend, x, out=order, axis=axis, descending=largest, stable=True)
        out.swapaxes(axis, 0)[...] = order.swapaxes(axis, 0)[:k]
        return

    def fill(source: Buffer, target: Buffer) -> None:
        """Sort only what is no worse than the k-th: `argpartition` would break ties at random."""
        lanes, kth = sortable(source).reshape(-1, length), length - k if largest else k - 1
        bound = np.partition(lanes, kth)[:, kth, None]
        rows, places = np.divmod(
            np.flatnonzero(~(lanes < bound if largest else lanes > bound)), length
        )
        wanted = rows.searchsorted(np.arange(len(lanes)))[:, None] + np.arange(k)
        step = -1 if largest else 1
        rows, places = rows[::step], places[::step]
        order = np.lexsort((lanes[rows, places], rows * step))[::step]
        target[...] = places[order[wanted]].reshape(target.shape)

    _by_lanes(backend, fill, x, out, axis)


def _sort_grad(g: Array, x: Array, axis: int, descending: bool, **_: Any) -> Array:
    order = argsort(x, axis, descending=descending)
    return aa.put_along_axis(aa.empty_like(g), order, g, axis)


def _partition_grad(g: Array, x: Array, y: Array, axis: int, **_: Any) -> Array:
    """`argpartition` may arrange the elements otherwise, so they are matched by rank."""
    return _sort_grad(aa.take_along_axis(g, argsort(y, axis), axis), x, axis, False)


SORT = Op("sort", _sort, fills=True, grad=Rule(_sort_grad, X))
SORT_IN_PLACE = Op(
    "sort",
    lambda backend, x, **options: _sort(backend, x, out=x, **options),
    grad=Rule(_sort_grad, X),
)
ARGSORT = Op("argsort", _argsort, fills=True)
PARTITION = Op("partition", _partition, _SELECT_COST, fills=True, grad=Rule(_partition_grad, X, Y))
ARGPARTITION = Op("argpartition", _argpartition, _SELECT_COST, fills=True)
TOP_INDICES = Op("topk", _top_indices, fills=True)


@deferrable
def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: Kind | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """A sorted copy of an array.

    Parameters
    ----------
    x : array_like
        The values. NaN is the greatest, so it comes first when descending. Complex numbers are
        ordered by real part, and then by imaginary part.
    axis : int or None
        The axis to sort along. None sorts the flattened array.
    {sort_options}

    Notes
    -----
    The workers share the rows out between them, but each row is sorted by one worker.

    Examples
    --------
    >>> await aa.sort([2, 3, 1], descending=True).tolist()
    [3, 2, 1]
    """
    array, axis = views.with_axis("sort", x, axis)
    options, work = _plan("sort", array, axis, kind, descending, stable)
    return dispatch.call(SORT, (array,), array.shape, array.dtype, options, work=work)


def sort_in_place(
    x: Array,
    /,
    axis: int = -1,
    kind: Kind | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """Sort the array in place, in the order of `aarray.sort`, and return it.

    Parameters
    ----------
    x : Array
        The array to change.
    axis : int
        The axis to sort along.
    {sort_options}
    """
    axis = geometry.as_axis("sort", axis, x.ndim)
    options, work = _plan("sort", x, axis, kind, descending, stable)
    return dispatch.update(SORT_IN_PLACE, x, (), options, work=work)


@deferrable
def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: Kind | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """The int64 indices that would sort an array.

    Parameters
    ----------
    x : array_like
        The values, which are ordered as by `sort`.
    axis : int or None
        The axis to sort along. None gives indices into the flattened array.
    {sort_options}

    Examples
    --------
    >>> await aa.argsort([5, 9, 5], descending=True).tolist()
    [1, 0, 2]
    """
    array, axis = views.with_axis("argsort", x, axis)
    options, work = _plan("argsort", array, axis, kind, descending, stable)
    return dispatch.call(ARGSORT, (array,), array.shape, INT64, options, work=work)


def _plan(
    name: str, x: Array, axis: int, kind: Any, descending: bool, stable: bool | None
) -> tuple[dict[str, Any], float]:
    if kind is not None:
        if stable is not None:
            raise ValueError(f"{name}: give kind or stable, not both")
        if kind not in _KIND_IS_STABLE:
            raise ValueError(f"{name}: kind must be one of {list(_KIND_IS_STABLE)}, not {kind!r}")
        stable = _KIND_IS_STABLE[kind]
    options = {"axis": axis, "descending": bool(descending), "stable": stable is None or stable}
    return options, sort_work(x.size, x.shape[axis], x.dtype)


@deferrable
def partition(
    x: ArrayLike,
    /,
    kth: SupportsIndex | Sequence[SupportsIndex],
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
) -> Array:
    """A copy with the `kth` element where sorting would put it.

    No element before it is greater, and none after it is less. The order is otherwise undefined.

    Parameters
    ----------
    x : array_like
        The values, which are ordered as by `sort`.
    kth : int or sequence of int
        One position or several. A negative one counts from the end.
    axis : int or None
        The axis to partition along. None uses the flattened array.
    kind : {"introselect"}
        Accepted as in NumPy, which has only this one.

    Raises
    ------
    ValueError
        At the call, if a position is outside the axis.
    """
    return _select(PARTITION, x, kth, axis, kind)


@deferrable
def argpartition(
    x: ArrayLike,
    /,
    kth: SupportsIndex | Sequence[SupportsIndex],
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
) -> Array:
    """The int64 indices that would partition an array, as `partition` does.

    Parameters
    ----------
    x : array_like
        The values, which are ordered as by `sort`.
    kth : int or sequence of int
        One position or several. A negative one counts from the end.
    axis : int or None
        The axis to partition along. None uses the flattened array.
    kind : {"introselect"}
        Accepted as in NumPy, which has only this one.

    Raises
    ------
    ValueError
        At the call, if a position is outside the axis.
    """
    return _select(ARGPARTITION, x, kth, axis, kind)


def _select(op: Op, x: Any, kth: Any, axis: Any, kind: str) -> Array:
    array, axis = views.with_axis(op.name, x, axis)
    if kind != "introselect":
        raise ValueError(f"{op.name}: kind must be 'introselect', not {kind!r}")
    places, length = geometry.as_integers(op.name, "kth", kth), array.shape[axis]
    if not places or (length and not all(-length <= place < length for place in places)):
        raise ValueError(f"{op.name}: kth {kth} is not a position in an axis of size {length}")
    dtype = INT64 if op is ARGPARTITION else array.dtype
    return dispatch.call(op, (array,), array.shape, dtype, {"axis": axis, "kth": places})


class TopKResult(NamedTuple):
    """The elements that `topk` chose, and their indices along the axis."""

    values: Array
    indices: Array


@deferrable_with(lambda _: TopKResult)
def topk(
    x: ArrayLike,
    /,
    k: int,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: int | None = None,
) -> TopKResult:
    """The `k` greatest elements along an axis, greatest first, and their indices.

    Parameters
    ----------
    x : array_like
        Real numbers. NaN counts as the greatest, and of elements that tie the first comes first.
    k : int
        How many to take.
    axis, dim : int, optional
        The axis, under NumPy's name or PyTorch's. By default the last.
    largest : bool
        If false, take the least, least first.
    sorted : bool
        Accepted as in PyTorch. The result is in order either way.

    Returns
    -------
    values, indices : Array
        A named tuple of the elements and their int64 positions. In both, the axis has length `k`.

    Raises
    ------
    ValueError
        At the call, if `k` is negative, or more than the length of the axis.

    Examples
    --------
    >>> best = aa.topk([0.1, 0.7, 0.2], 2)
    >>> await best.indices.tolist()
    [1, 2]
    """
    array = host.as_array("topk", x)
    dtypes.require_kind("topk", array.dtype, "biuf")
    axis = composing.axis_or_dim("topk", axis, dim)
    axis = geometry.as_axis("topk", -1 if axis is None else axis, array.ndim)
    k, length = geometry.as_integer("topk", "k", k), array.shape[axis]
    if not 0 <= k <= length:
        raise ValueError(f"topk: k must be from 0 to the axis's length, {length}, not {k}")
    shape = (*array.shape[:axis], k, *array.shape[axis + 1 :])
    options = {"axis": axis, "largest": bool(largest)}
    work = sort_work(array.size, length, array.dtype)  # If all tie, all are sorted.
    indices = dispatch.call(TOP_INDICES, (array,), shape, INT64, options, work=work)
    return TopKResult(aa.take_along_axis(array, indices, axis), indices)
