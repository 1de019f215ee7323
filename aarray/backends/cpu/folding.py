"""A ufunc's reduction, with a faster and more accurate way to add up floats."""

from __future__ import annotations

import math

import numpy as np

from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape

_RUN = 1024  # Short enough that its rounding error stays near that of a pairwise sum.
_MIN_SIZE = 1 << 15
_IN_SEQUENCE = 32  # The most terms that are added one after another.
_BUFFER = 8192  # NumPy casts this many elements at a time, and adds their sums in sequence.


def fold(ufunc: str, x: Buffer, axes: Shape, dtype: DType) -> Buffer:
    if ufunc != "add" or x.size <= _IN_SEQUENCE or dtype.kind not in "fc" or not axes:
        return getattr(np, ufunc).reduce(x, axis=axes, dtype=dtype, keepdims=True)
    is_contiguous = x.dtype == dtype and x.flags.c_contiguous
    if not (is_contiguous and min(axes) == x.ndim - len(axes)):
        # Long rows are the quickest to add up, and leave the least.
        last = tuple(at for at in axes if all(later in axes for later in range(at, x.ndim)))
        if is_contiguous and math.prod(x.shape[at] for at in last) > _IN_SEQUENCE:
            x = fold(ufunc, x, last, dtype)
        for axis in sorted(axes, key=lambda axis: (x.shape[axis] == 1, -abs(x.strides[axis]))):
            x = _sum_along(x, axis, dtype)
        return x
    if x.size >= _MIN_SIZE and dtype.char in "fd":
        kept = x.shape[: x.ndim - len(axes)]
        total = _row_sums(x.reshape(math.prod(kept), -1))
        # einsum reports no overflow or invalid value, so NumPy's own sum handles those.
        if np.isfinite(total).all():
            return total.reshape(kept + (1,) * len(axes))
    return np.add.reduce(x, axes, dtype, keepdims=True)


def _sum_along(x: Buffer, axis: int, dtype: DType) -> Buffer:
    """NumPy adds pairwise only along the innermost axis. Along the others, this adds in a tree."""
    before = (slice(None),) * axis
    while x.shape[axis] > _IN_SEQUENCE and not _is_pairwise(x, axis, dtype):
        length, rest = divmod(x.shape[axis], _IN_SEQUENCE // 2)
        shape = (*x.shape[:axis], -1, length, *x.shape[axis + 1 :])
        sums = np.add.reduce(x[(*before, slice(rest, None))].reshape(shape), axis, dtype)
        if rest:
            first = sums[(*before, slice(1))]
            first += np.add.reduce(x[(*before, slice(rest))], axis, dtype, keepdims=True)
        x = sums
    return np.add.reduce(x, axis, dtype, keepdims=True)


def _is_pairwise(x: Buffer, axis: int, dtype: DType) -> bool:
    others = (abs(step) for at, step in enumerate(x.strides) if at != axis and x.shape[at] > 1)
    is_innermost: bool = 0 < abs(x.strides[axis]) < min(others, default=math.inf)
    return is_innermost and (x.dtype == dtype or x.shape[axis] <= _BUFFER)


def fold_rows(how: str, rows: Buffer, out: Buffer) -> None:
    """Reduce the last axis. A row's result must not depend on how many rows its tile has."""
    rows = rows.astype(out.dtype, copy=False)
    if how not in ("add", "mean"):
        getattr(np, how).reduce(rows, axis=-1, out=out, keepdims=True)
        return
    is_strided = rows.strides[-1] != rows.itemsize and rows.shape[-1] > _IN_SEQUENCE
    total = _pairwise_sums(rows) if is_strided else _row_sums(rows)
    if not (finite := np.isfinite(total)).all():
        total = np.where(finite, total, rows.sum(axis=-1))  # Which reports the problem.
    np.divide(total, rows.shape[-1] if how == "mean" else 1, out=out[..., 0])


def _row_sums(rows: Buffer) -> Buffer:
    """einsum's inner loop is vectorised and `add.reduce`'s is not, but only that is pairwise."""
    length = rows.shape[-1]
    whole = length - length % _RUN
    total = np.einsum("...j->...", rows[..., whole:])
    if whole:
        runs = rows[..., :whole].reshape(*rows.shape[:-1], -1, _RUN)
        total += np.einsum("...k->...", runs).sum(axis=-1)
    return total


def _pairwise_sums(rows: Buffer) -> Buffer:
    """For a layout that stores columns, which einsum and `add.reduce` would add in sequence."""
    with np.errstate(all="ignore"):  # The caller reports what is not finite.
        while (length := rows.shape[-1]) > 1:
            half = length // 2
            sums = rows[..., :half] + rows[..., -half:]
            if length % 2:
                sums[..., 0] += rows[..., half]
            rows = sums
    return rows[..., 0]
