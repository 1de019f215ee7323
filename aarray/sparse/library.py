"""Every use of `scipy.sparse`, or of CuPy's twin of it. Both are imported on first use.

It has no 16-bit floats, so callers widen those. It trusts indices, so they must have been checked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from aarray.core import dtypes
from aarray.core.devices import Backend, Buffer
from aarray.sparse.parts import Csr


def is_foreign(value: object) -> bool:
    """Whether `value` is one of SciPy's sparse arrays or matrices."""
    if not any(kind.__module__.startswith("scipy.sparse") for kind in type(value).__mro__):
        return False
    return bool(sys.modules["scipy.sparse"].issparse(value))


def foreign_parts(matrix: Any) -> tuple[str, tuple[Any, Any, Any]]:
    """A format and its arrays, which may be `matrix`'s own, and may break any rule.

    They are data, indices and indptr for "csr" and "csc", and data, rows and columns for "coo".
    """
    if matrix.format in ("csr", "csc"):
        return matrix.format, (matrix.data, matrix.indices, matrix.indptr)
    entries = matrix.tocoo()
    return "coo", (entries.data, entries.row, entries.col)


def exported(x: Csr, copy: bool = False) -> Any:
    from scipy import sparse

    return sparse.csr_array(x.buffers, shape=x.shape, copy=copy)


def _run(backend: Backend, what: str, use: Callable[..., Any], x: Csr, *others: Buffer) -> Any:
    """`use(matrix, as_matrix, *others)`, where `as_matrix` wraps three parts of `x`'s shape."""

    def routine(sparse: Any, *buffers: Buffer) -> Any:
        def as_matrix(*three: Buffer) -> Any:
            matrix = sparse.csr_array(three, shape=x.shape)
            if backend.xp is not np:
                matrix.has_canonical_format = True  # Or CuPy would wait to find that out.
            return matrix

        return use(as_matrix(*buffers[:3]), as_matrix, *buffers[3:])

    if backend.xp is not np:
        return backend.xp.with_sparse(what, routine, *x.buffers, *others)
    from scipy import sparse

    return routine(sparse, *x.buffers, *others)


def _parts(matrix: Any) -> tuple[Buffer, Buffer, Buffer]:
    return matrix.data, matrix.indices, matrix.indptr


def transposed(backend: Backend, x: Csr) -> Csr:
    wide = x.astype(dtypes.accumulator(x.dtype))
    moved = _run(backend, "csr transposes", lambda matrix, _: _parts(matrix.tocsc()), wide)
    return Csr(x.shape[::-1], *moved).astype(x.dtype)


def added(backend: Backend, a: Csr, b: Csr) -> Csr:
    def add(matrix: Any, as_matrix: Callable[..., Any], *other: Buffer) -> Any:
        total = matrix + as_matrix(*other)
        if backend.xp is not np:
            total.eliminate_zeros()  # As SciPy has done.
        return _parts(total)

    return Csr(a.shape, *_run(backend, "csr sums", add, a, *b.buffers))


def product(backend: Backend, a: Csr, b: Buffer, transposes: bool = False) -> Buffer:
    """`a @ b`, or `a.T @ b`."""
    if not (b.size and a.data.size):
        return backend.xp.zeros((a.shape[transposes], *b.shape[1:]), b.dtype)
    return _run(backend, "csr products", lambda x, _, y: (x.T if transposes else x) @ y, a, b)
