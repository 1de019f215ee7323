"""Sparse arrays: the storage types "csr" and "row_sparse"."""

from aarray.core import docstrings as _docstrings
from aarray.sparse.chunk import SparseChunk as _SparseChunk
from aarray.sparse.construction import csr_array, row_sparse_array, zeros
from aarray.sparse.routing import Router as _Router
from aarray.sparse.rows import retain

__all__ = ["csr_array", "retain", "row_sparse_array", "zeros"]

_SparseChunk.storage = _Router()


_docstrings.fill(globals().values())
