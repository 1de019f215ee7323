"""Sparse arrays, which store only some of their elements: the storage types "csr" and "row_sparse".

A sparse array is an `Array` of any dtype. `Array.numpy`, `Array.tolist` and ``np.asarray`` give its
dense values, with no warning. Its ``size`` and ``nbytes`` are those of the dense array, and
`zeros_like` and its kin are dense, but the backlog's limits count the bytes that are stored.
``copy``, ``astype``, ``to_device`` and pickling keep the storage type. Holds, ``copy_from`` and
DLPack need an array's own dense memory, so they raise for a sparse one.

Views of a sparse array cost the following. To "fall back" is to work on a dense copy.

- ``x[a:b]`` is sparse. A read takes only those rows, and a write rebuilds the parts with no dense
  copy.
- ``csr.T`` and ``csr[a:b].T`` are csr, and free for ``@``. Each other use transposes the entries,
  so ``copy()`` the view to do that once. A view with one element in all cannot be told from its
  transpose, so its product is dense.
- ``x[a:b:step]`` and ``csr[:, c:d]``, going forwards, stay sparse when read. A write falls back.
- ``x[i]`` and ``x[i, j]`` are dense. A read copies that row or element, and a write goes through a
  dense copy of the row.
- ``csr[:, j]`` is dense. A read copies that column, and a write falls back.
- Any other view, such as ``reshape`` or ``x[::-1]``, is dense, falls back, and warns when it is
  made.

In arithmetic, a scalar is Python's or NumPy's. A 0-d `Array` counts as a dense array, since its
value is not known at the call. A sparse operand broadcasts along its axes of length 1, but falls
back if it needs more axes. A missing entry has no sign, so ``-x`` holds 0 where the dense result
has -0. A sum of two csr arrays does not report overflow.

Products run in SciPy. With the ``jit`` extra, ``csr @ w`` and ``w @ csr.T`` of real floats become a
compiled loop once they have run often, if each entry multiplies at least eight values of ``w``.
"""

from aarray.core import docstrings as _docstrings
from aarray.sparse.chunk import SparseChunk as _SparseChunk
from aarray.sparse.construction import csr_array, row_sparse_array, zeros
from aarray.sparse.routing import Router as _Router
from aarray.sparse.rows import retain

__all__ = ["csr_array", "retain", "row_sparse_array", "zeros"]

_SparseChunk.storage = _Router()


_docstrings.fill(globals().values())
