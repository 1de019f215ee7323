"""The chunk of a sparse array."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

import aarray_engine as engine
from aarray.core import dtypes
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import Buffer, Device
from aarray.core.dtypes import INT64, DType
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape, View
from aarray.core.handle import Handle, array_of
from aarray.sparse import library, parts, submatrices, sums
from aarray.sparse.parts import CSR, DENSE, Csr, Parts, Value
from aarray.sparse.submatrices import Submatrix

if TYPE_CHECKING:
    from aarray.array import Array

INT32 = np.dtype(np.int32)
_MAX_INT32 = 2**31 - 1
_memory = functools.cache(engine.usable_memory)


def require_room(name: str, shape: Shape, size: DType | int) -> None:
    """`size` is the dtype of a dense array of that shape, or else the bytes needed in all."""
    nbytes = size if isinstance(size, int) else math.prod(shape) * size.itemsize
    if nbytes > _memory():
        raise MemoryError(
            f"{name}: shape {shape} in dense form needs {nbytes / 1e9:,.1f} GB, but there are "
            f"{_memory() / 1e9:,.1f} GB of memory. Work on slices of rows, as in x[a:b], or "
            "with operations that stay sparse."
        )


class SparseChunk(Chunk):
    """Its buffer is `Parts`, and a write installs new ones."""

    __slots__ = ("index_dtype", "stype")

    def __init__(
        self, stype: str, shape: Shape, dtype: DType, device: Device, index_dtype: DType
    ) -> None:
        super().__init__(shape, dtype, device)
        self.is_sparse = True
        self.stype = stype
        self.index_dtype = index_dtype

    def submatrix(self, view: View | None) -> Submatrix | None:
        return submatrices.submatrix(self.stype, self.shape, self.dtype, view)

    def stype_of(self, view: View | None) -> str:
        is_sparse = view is None or (len(view.shape) == len(self.shape) and self.submatrix(view))
        return self.stype if is_sparse else DENSE

    def is_covered_by(self, view: View | None) -> bool:
        size: int = math.prod(self.shape) * self.dtype.itemsize
        return view is None or math.prod(view.shape) * view.dtype.itemsize == size

    def band_bytes(self, view: View | None) -> int:
        """The dense size of the rows that a view lies in."""
        rows, _ = submatrices.band(self.shape, self.dtype, view)
        nbytes: int = len(rows) * math.prod(self.shape[1:]) * self.dtype.itemsize
        return nbytes

    def is_one_row(self, view: View | None) -> bool:
        return view is not None and len(submatrices.band(self.shape, self.dtype, view)[0]) <= 1

    def is_cheap(self, view: View | None) -> bool:
        """Whether a view can be read with no dense copy of other rows' elements."""
        return self.submatrix(view) is not None or self.is_one_row(view)

    def dense_bytes(self, view: View | None) -> int:
        """What `data` allocates."""
        if view is None or self.submatrix(view) is None:
            return self.band_bytes(view)
        return math.prod(view.shape) * view.dtype.itemsize

    # Reading

    def data(self, view: View | None) -> Buffer:
        """A dense copy. It is read-only, since a write to it would be lost."""
        shape = self.shape if view is None else view.shape
        require_room(f"reading a {self.stype} array", shape, self.dense_bytes(view))
        submatrix = self.submatrix(view)
        if submatrix is None:
            band, inner = self.open_band(view)
            dense = band.data(inner)
        else:
            dense = self._cut(submatrix, shape).to_dense(self.device.backend)
            dense = dense.T if submatrix.is_transposed else dense
            dense = dense if dense.shape == shape else dense.reshape(shape)
        if isinstance(dense, np.ndarray):  # CuPy has no such flag.
            dense.flags.writeable = False
        return dense

    def untransposed(self, view: View | None) -> Value:
        """`value`, but a transposed view gives what it is the transpose of."""
        if view is None:
            return self.buffer
        submatrix = self.submatrix(view)
        if submatrix is None or len(view.shape) != len(self.shape):
            return self.data(view)
        return self._cut(submatrix, view.shape)

    def value(self, view: View | None) -> Value:
        """Parts if the view's storage type is sparse, and otherwise a dense copy."""
        value = self.untransposed(view)
        if isinstance(value, Csr) and self.is_transposed(view):
            return library.transposed(self.device.backend, value)
        return value

    def is_transposed(self, view: View | None) -> bool:
        submatrix = self.submatrix(view)
        return submatrix is not None and submatrix.is_transposed

    def _stored(self) -> Parts:
        """There is nothing yet if the first write is under way, or has failed."""
        stored: Parts | None = self.buffer
        return stored or parts.empty(self.device.backend, self.stype, self.shape, self.dtype)

    def _cut(self, submatrix: Submatrix, shape: Shape) -> Parts:
        backend, x = self.device.backend, self._stored()
        if 0 in shape:
            shape = (1, *shape)[-2:] if self.stype == CSR else shape
            return parts.empty(
                backend, x.stype, shape[:: -1 if submatrix.is_transposed else 1], x.dtype
            )
        if len(submatrix.rows) != x.shape[0]:
            x = x.cut(backend, submatrix.rows)
        if isinstance(x, Csr) and submatrix.columns is not None:
            x = x.cut_columns(backend, submatrix.columns)
        return x

    # Writing

    def install(self, buffer: Parts) -> None:
        if self.index_dtype == INT32 and len(buffer.indices) > _MAX_INT32:
            raise OverflowError(f"{len(buffer.indices)} entries are too many for int32 indices")
        data, *indices = buffer.buffers
        kept = [_compact(data, self.dtype), *(_compact(x, self.index_dtype) for x in indices)]
        self.buffer = type(buffer)(self.shape, *kept)
        self.nbytes = self.buffer.nbytes

    def writable_submatrix(self, view: View | None) -> Submatrix | None:
        """The submatrix, if it is a run of whole rows, which can be replaced as they are."""
        submatrix = self.submatrix(view)
        if submatrix is None or submatrix.columns or submatrix.rows.step > 1:
            return None
        return submatrix if self.stype_of(view) != DENSE else None

    def written(self, view: View | None, value: Value, accumulates: bool) -> Parts:
        """The parts to install, to write or add `value` through `view`."""
        backend, submatrix = self.device.backend, self.writable_submatrix(view)
        shape = self.shape if view is None else view.shape
        if 0 in shape:
            return self._stored()
        if submatrix is None:
            band, inner = self.open_band(view)
            sums.store(backend, band.data(inner), value, accumulates)
            return self.close_band(view, band)
        dtype = dtypes.promote("add", (self.dtype, value.dtype)) if accumulates else self.dtype
        new = self._fitted(value, shape, dtype)
        if accumulates:
            new = sums.sparse_total(backend, [self.value(view).astype(dtype), new], dtype)
        if submatrix.is_transposed and isinstance(new, Csr):
            new = library.transposed(self.device.backend, new)
        return self._with_rows(submatrix.rows, new.astype(self.dtype))

    def _fitted(self, value: Value, shape: Shape, dtype: DType) -> Parts:
        backend = self.device.backend
        if isinstance(value, Parts):
            if len(value.shape) == len(shape):
                spread = value.astype(dtype).broadcast(backend, shape)
                return parts.converted(backend, spread, self.stype)
            value = value.to_dense(backend)
        value = value.astype(dtype, copy=False)
        if value.shape != shape:
            if not value.any():
                return parts.empty(backend, self.stype, shape, dtype)
            if value.size == 1:
                require_room(f"filling a {self.stype} array", shape, dtype)
            value = value.reshape((1,) * (len(shape) - value.ndim) + value.shape)
        return parts.converted(backend, value, self.stype).broadcast(backend, shape)

    def _with_rows(self, rows: range, new: Parts) -> Parts:
        if len(rows) == self.shape[0]:
            return new
        return self._stored().spliced(self.device.backend, rows.start, new)

    def open_band(self, view: View | None) -> Ref:
        """A private dense copy of the rows that `view` lies in, and the same view of that."""
        rows, inner = submatrices.band(self.shape, self.dtype, view)
        band = Chunk((len(rows), *self.shape[1:]), self.dtype, self.device)
        band.install(self._cut(Submatrix(rows), band.shape).to_dense(self.device.backend))
        return band, inner

    def close_band(self, view: View | None, band: Chunk) -> Parts:
        """The parts to install, to keep what was written to the result of `open_band`."""
        rows, _ = submatrices.band(self.shape, self.dtype, view)
        return self._with_rows(rows, parts.converted(self.device.backend, band.buffer, self.stype))


def _compact(buffer: Buffer, dtype: DType) -> Buffer:
    """Row-major, and keeping alive no memory much larger than itself."""
    is_slice = getattr(buffer.base, "nbytes", 0) > 2 * buffer.nbytes
    return buffer.astype(dtype, order="C", copy=is_slice)


def chunk_of(x: Handle) -> SparseChunk:
    chunk = x._chunk
    assert isinstance(chunk, SparseChunk)
    return chunk


def new_array(
    name: str, stype: str, shape: Shape, dtype: DType, device: Device, index_dtypes: list[DType]
) -> Array:
    """An array with no value yet. Its indices are int32 if those that it is made from all are."""
    if stype == DENSE:
        require_room(name, shape, dtype)
        return array_of(Chunk(shape, dtype, device))
    if device.shared_memory is not None:
        raise DeviceError(f"{name}: {device!r} holds only dense arrays, not {stype}")
    is_narrow = set(index_dtypes) == {INT32} and max(shape) <= _MAX_INT32
    return array_of(SparseChunk(stype, shape, dtype, device, INT32 if is_narrow else INT64))


def index_dtypes(*operands: object) -> list[DType]:
    chunks = (getattr(x, "_chunk", None) for x in operands)
    return [chunk.index_dtype for chunk in chunks if isinstance(chunk, SparseChunk)]
