"""Kernels that add: arrays to each other, repeated entries, and along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from aarray.core import dtypes
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.ops.elementwise import copying
from aarray.ops.reduce import kernels
from aarray.sparse import library, parts
from aarray.sparse.parts import Csr, Parts, Rows, Value

_MAX_QUICK_RUN = 64  # Single precision can add this many terms in sequence.


def sparse_total(backend: Backend, terms: Sequence[Parts], dtype: DType) -> Parts:
    """The sum of arrays of one format and shape."""
    xp, wide, shape = backend.xp, dtypes.accumulator(dtype), terms[0].shape
    if matrices := [term.astype(wide) for term in terms if isinstance(term, Csr)]:
        while len(matrices) > 1:  # In pairs, so that no entry is passed over once for each term.
            pairs = [matrices[at : at + 2] for at in range(0, len(matrices), 2)]
            matrices = [
                functools.reduce(functools.partial(library.added, backend), pair) for pair in pairs
            ]
        return matrices[0].astype(dtype)
    indices = parts.distinct(backend, xp.concatenate([term.indices for term in terms]))
    data = xp.zeros((len(indices), *shape[1:]), wide)
    for term in terms:
        if len(term.indices) == len(indices):
            data += term.data.astype(wide, copy=False)
        else:
            data[indices.searchsorted(term.indices)] += term.data.astype(wide, copy=False)
    return Rows(shape, data, indices).astype(dtype)


def broadcast_total(backend: Backend, *terms: Parts, shape: Shape, dtype: DType) -> Parts:
    return sparse_total(backend, [x.broadcast(backend, shape) for x in terms], dtype)


def dense_total(backend: Backend, *terms: Value, shape: Shape, dtype: DType) -> Buffer:
    total = backend.empty(shape, dtypes.accumulator(dtype))
    for position, term in enumerate(terms):
        store(backend, total, term, accumulates=position > 0, total=total.dtype)
    return total.astype(dtype, copy=False)


def store(
    backend: Backend, target: Buffer, value: Value, accumulates: bool, total: DType | None = None
) -> None:
    """Write or add `value` to a dense buffer. Adding parts touches only their positions."""
    if accumulates and total is None:
        total = dtypes.promote("add", (target.dtype, value.dtype))
    if isinstance(value, Parts) and len(value.shape) != target.ndim:
        value = value.to_dense(backend)
    if not isinstance(value, Parts):
        if accumulates:
            copying.accumulate(backend, target, value, total)
        else:
            backend.copy(target, value)
        return
    xp, value = backend.xp, value.broadcast(backend, target.shape)
    positions, data = value.positions(backend), value.data
    if not accumulates:
        backend.copy(target, xp.zeros((), target.dtype))

    def scatter(part: slice) -> None:
        at, new = tuple(index[part] for index in positions), data[part]
        if accumulates:
            new = xp.add(target[at], new, dtype=total, casting="unsafe")
        target[at] = new.astype(target.dtype, copy=False)

    backend.spread(scatter, len(data), 4 * data.size + 16 * len(data))


def _in_sequence(dtype: DType, count: int) -> DType:
    """The type in which to add up `count` values one after another, as a sparse product does."""
    drifts = count > _MAX_QUICK_RUN and dtype.kind in "fc"
    return np.promote_types(dtype, dtypes.FLOAT64) if drifts else dtype


def _run_sums(xp: Any, data: Buffer, starts: Buffer) -> Buffer:
    """The sum of each run of a vector. The first starts at 0, and none is empty."""
    if xp is np:
        return xp.add.reduceat(data, starts, dtype=data.dtype)  # Which is pairwise.
    # CuPy's `reduceat` subtracts running totals, so one large value would spoil all later sums.
    sums = xp.zeros(len(starts), data.dtype)
    xp.add_at(sums, starts.searchsorted(xp.arange(len(data)), "right") - 1, data)
    return sums


def summed_repeats(backend: Backend, keys: Buffer, data: Buffer) -> tuple[Buffer, Buffer]:
    """The distinct keys in order, and for each the sum of its entries of `data`, in new memory."""
    xp = backend.xp
    order = xp.argsort(keys, kind="stable")
    keys = keys[order]
    starts = parts.run_starts(backend, keys)
    if len(starts) == len(keys):
        return keys, data[order]
    wide = data.astype(dtypes.accumulator(data.dtype), copy=False)
    if data.ndim == 1:
        sums = _run_sums(xp, wide[order], starts)
    else:  # On rows, `reduceat` is many times slower than a product.
        indptr = xp.append(starts, len(keys))
        wide = wide.astype(_in_sequence(wide.dtype, int(xp.diff(indptr).max())), copy=False)
        adder = Csr((len(starts), len(keys)), xp.ones(len(keys), wide.dtype), order, indptr)
        sums = library.product(backend, adder, wide.reshape(len(keys), math.prod(data.shape[1:])))
    return keys[starts], sums.astype(data.dtype, copy=False).reshape(len(starts), *data.shape[1:])


def sum_along(backend: Backend, x: Parts, *, axes: Shape, shape: Shape, dtype: DType) -> Buffer:
    total = _along(backend, x.astype(dtype), axes, dtypes.accumulator(dtype))
    return total.astype(dtype, copy=False).reshape(shape)


def mean_along(backend: Backend, x: Parts, *, axes: Shape, shape: Shape, dtype: DType) -> Buffer:
    total = _along(backend, x, axes, kernels.mean_accumulator(x.dtype, dtype))
    return (total / math.prod(x.shape[axis] for axis in axes)).astype(dtype).reshape(shape)


def _along(backend: Backend, x: Parts, axes: Shape, wide: DType) -> Buffer:
    xp = backend.xp
    if not axes:
        return x.astype(wide).to_dense(backend)
    if not isinstance(x, Csr):
        sums = kernels.reduce(backend, "add", x.data, axes, wide)
        if 0 in axes:
            return sums
        return Rows((x.shape[0], *sums.shape[1:]), sums, x.indices).to_dense(backend)
    if len(axes) == 2:
        return kernels.reduce(backend, "add", x.data, (0,), wide)
    x = x.astype(wide)
    if axes == (0,):
        if wide.kind != "c":
            x = x.astype(_in_sequence(wide, x.shape[0]))
            return library.product(backend, x, xp.ones(x.shape[0], x.dtype), transposes=True)
        # A complex product by 1 would turn an infinity into NaN.
        columns, sums = summed_repeats(backend, x.indices, x.data)
        return Rows(x.shape[1:], sums, columns).to_dense(backend)
    rows = xp.flatnonzero(xp.diff(x.indptr))
    sums = _run_sums(xp, x.data, x.indptr[rows])
    return Rows(x.shape[:1], sums, rows).to_dense(backend)
