"""Kernels for `@`. A transposed csr operand arrives as it is stored."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from aarray.backends import jit
from aarray.backends.jit.compiling import Kernel
from aarray.backends.jit.library import try_table
from aarray.backends.jit.table import for_kernel
from aarray.core import dtypes
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, DType
from aarray.core.geometry import Shape
from aarray.sparse import library, parts
from aarray.sparse.parts import Csr, Rows, Value

_COLUMNS_PER_PART = 32  # Each part of a transposed product passes over all the entries.
_MIN_LOOP_WIDTH = 8  # Shorter rows do not fill a vector register, and SciPy is as fast.
_WORK_PER_CLAIM = 1 << 17


def csr_times(backend: Backend, a: Csr, b: Value, *, shape: Shape, dtype: DType) -> Buffer:
    """`a @ b`, where `b` is dense or row_sparse."""
    if isinstance(b, Rows):
        mask, places = parts.found(backend, a.indices, b.indices)
        a = replace(a.filtered(backend, mask), shape=(a.shape[0], len(b.indices)), indices=places)
        b = b.data
    return _by_rows(backend, a, _matrix(b), dtype).reshape(shape)


def transposed_times(backend: Backend, a: Csr, b: Value, *, shape: Shape, dtype: DType) -> Rows:
    """`a.T @ b`. Its time does not depend on the number of `a`'s empty columns."""
    xp = backend.xp
    if isinstance(b, Rows):
        a = a.filtered(backend, parts.found(backend, a.rows(backend), b.indices)[0])
        indptr = xp.concatenate([a.indptr[b.indices], a.indptr[-1:]])
        a, b = replace(a, shape=(len(b.indices), a.shape[1]), indptr=indptr), b.data
    if a.shape[1] <= 4 * len(a.indices):
        is_used = xp.zeros(a.shape[1], BOOL)
        is_used[a.indices] = True
        used, places = xp.flatnonzero(is_used), (xp.cumsum(is_used) - 1)[a.indices]
    else:
        used = parts.distinct(backend, a.indices)
        places = used.searchsorted(a.indices)
    packed = replace(a, shape=(a.shape[0], len(used)), indices=places)
    data = _by_columns(backend, packed, _matrix(b), dtype)
    return Rows(shape, data.reshape(len(used), *shape[1:]), used)


def times_csr(backend: Backend, a: Buffer, b: Csr, *, shape: Shape, dtype: DType) -> Buffer:
    """`a @ b`, where `a` is dense."""
    return _by_columns(backend, b, _matrix(a.T), dtype).reshape(shape[::-1]).T


def times_transposed(backend: Backend, a: Buffer, b: Csr, *, shape: Shape, dtype: DType) -> Buffer:
    """`a @ b.T`, where `a` is dense."""
    return _by_rows(backend, b, _matrix(a.T), dtype).reshape(shape[::-1]).T


def _matrix(x: Buffer) -> Buffer:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _by_rows(backend: Backend, a: Csr, b: Buffer, dtype: DType) -> Buffer:
    xp, wide = backend.xp, dtypes.accumulator(dtype)
    if (b.dtype != wide or not b.flags.c_contiguous) and len(a.indices) < len(b):
        # Converting all of a large table would cost more than the product.
        used = parts.distinct(backend, a.indices)
        places = used.searchsorted(a.indices).astype(a.indices.dtype)  # So one loop serves.
        a = replace(a, shape=(a.shape[0], len(used)), indices=places)
        b = b[used]
    b = xp.ascontiguousarray(b, wide)
    out = backend.empty((a.shape[0], b.shape[1]), dtype)
    if xp is np and _try_loop(backend, a, b, out):
        return out
    before = a.indptr + xp.arange(len(a.indptr))  # The work before each row.

    def multiply(share: slice) -> None:
        start, stop = before.searchsorted(xp.asarray([share.start, share.stop])).tolist()
        if start < stop:
            out[start:stop] = library.product(
                backend, a.cut(backend, range(start, stop)).astype(wide), b
            )

    total = int(before[-1])
    backend.spread(multiply, total, total * (b.shape[1] / 2 + 2))
    return out


def _try_loop(backend: Backend, a: Csr, b: Buffer, out: Buffer) -> bool:
    """Fill `out` by the compiled loop. False, with nothing done, if that is not ready or no use."""
    rows, width = out.shape
    units, cost = len(a.indices) + rows, width / 2 + 2
    suits = b.dtype.kind == "f" and width >= _MIN_LOOP_WIDTH and units * cost >= jit.MIN_WORK
    if not (suits and jit.is_usable()):
        return False
    variant = b.dtype.name, a.indices.dtype.name, a.indptr.dtype.name
    kernel = Kernel("aarray.backends.jit.csr", "csr_product", variant)
    grain = math.ceil(_WORK_PER_CLAIM / cost)
    table = for_kernel(kernel, units, grain, range(5), (rows, width), units * cost)
    wide = out if out.dtype == b.dtype else backend.empty(out.shape, b.dtype)
    if not try_table(table, (*map(np.ascontiguousarray, a.astype(b.dtype).buffers), b, wide)):
        return False
    if wide is not out:
        backend.copy(out, wide)
    return True


def _by_columns(backend: Backend, a: Csr, b: Buffer, dtype: DType) -> Buffer:
    wide, width = dtypes.accumulator(dtype), b.shape[1]
    a, groups = a.astype(wide), max(width // _COLUMNS_PER_PART, 1)
    out = backend.empty((a.shape[1], width), dtype)

    def multiply(share: slice) -> None:
        columns = slice(share.start * width // groups, share.stop * width // groups)
        factor = backend.xp.ascontiguousarray(b[:, columns], wide)
        out[:, columns] = library.product(backend, a, factor, transposes=True)

    backend.spread(multiply, groups, (len(a.indices) + a.shape[1]) * width / 2)
    return out
