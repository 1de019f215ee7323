"""Operators that only sparse arrays have. The others use the dense operators' rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.ops import creation
from aarray.ops.search import searching
from aarray.sparse import construction, members, rows
from aarray.sparse.parts import CSR, ROW_SPARSE

if TYPE_CHECKING:
    from aarray.array import Array


def _at_csr_entries(g: Array, b: Array, c: Array) -> Array:
    entries = creation.arange(len(b), device=b.device)
    return g[searching.searchsorted(c, entries, side="right") - 1, b]


def _data(g: Array, x: Array) -> Array:
    if x.stype == CSR:
        return construction.csr_array((g, x.indices, x.indptr), shape=x.shape)
    return construction.row_sparse_array((g, x.indices), shape=x.shape)


define(construction.FROM_PARTS[CSR], _at_csr_entries)
define(construction.FROM_PARTS[ROW_SPARSE], lambda g, b: g[b])
define(members.DATA, _data)
define(rows.RETAIN, lambda g, b: rows.retain(g, b))
define(rows.SUMMED_ROWS, lambda g, b: g[b])
