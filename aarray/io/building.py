"""Makes arrays of the entries of a file."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dtypes, geometry, host, transfer
from aarray.core.chunk import Chunk
from aarray.core.devices import Buffer, Device, as_device
from aarray.core.dtypes import INT64, DType
from aarray.core.errors import FormatError
from aarray.core.handle import array_of
from aarray.io.source import PIECE_BYTES, Entry, Progress, Section, Source, pieces
from aarray.sparse import checking, construction
from aarray.sparse.chunk import INT32, chunk_of, new_array
from aarray.sparse.parts import CSR, DENSE, Csr, Parts, Rows

if TYPE_CHECKING:
    from aarray.array import Array

_PAGE, _LINE = 4096, 64
_TWO_THREAD_BYTES = 16 << 20
_HAS_PREADV = hasattr(os, "preadv")  # Not Windows.


class Builder:
    """With `mapping`, which is the whole file, arrays are views of it, and read-only if it is."""

    def __init__(
        self, source: Source, device: Device, mapping: Any, progress: Progress | None
    ) -> None:
        self._source = source
        self._destination = device
        self._device = device if device.gpu is None else as_device("cpu", "load")
        self._mapping = mapping
        self._is_read_only = mapping is not None and memoryview(mapping).readonly
        self._progress = progress

    def array(self, entry: Entry, what: str) -> Array:
        if entry.stype == DENSE:
            x = self._dense(*entry.sections)
        else:
            x = self._sparse(entry, f"{self._source.label}, {what}")
        if self._destination is self._device:
            return x
        return transfer.moved("load", x, self._destination)

    def _dense(self, section: Section) -> Array:
        if section.is_float8:
            return self._widened(section)
        if self._mapping is not None:
            return host.wrapped("load", self._mapped(section), self._device)
        chunk = Chunk(section.shape, _native(section.dtype), self._device, written=True)
        if section.member is None and not (
            self._device.shared_memory or self._device.pinned_memory
        ):
            chunk.install(self._room_for(section))
        self._read(section, chunk.data(None))
        return array_of(chunk)

    def _widened(self, section: Section) -> Array:
        """float8 values as bfloat16, which holds each of them exactly."""
        table = _bfloat16_bits(section.dtype)
        chunk = Chunk(section.shape, dtypes.bfloat16(), self._device, written=True)
        self._source.seek(section.offset)
        for piece in pieces(chunk.data(None).reshape(-1).view(np.uint16), INT64.itemsize):
            stored = np.frombuffer(self._source.read(piece.size, "the values"), np.uint8)
            table.take(stored, out=piece, mode="clip")  # The default mode works on a copy.
            if self._progress is not None:
                self._progress(piece.size)
        array = array_of(chunk)
        if self._is_read_only:
            array._view = geometry.contiguous(array.shape, array.dtype)._replace(readonly=True)
        return array

    def _room_for(self, section: Section) -> Buffer:
        """AMD's processors copy four times slower to just past the source's place in a page.

        That is where the first array of a params file would land, so it moves one cache line on.
        """

        def is_slow(buffer: Buffer) -> bool:
            return bool(0 < (buffer.ctypes.data - section.offset) % _PAGE < _LINE)

        backend, dtype = self._device.backend, _native(section.dtype)
        buffer = backend.empty(section.shape, dtype)
        if buffer.nbytes < PIECE_BYTES or not is_slow(buffer):
            return buffer
        del buffer
        room = backend.empty((section.nbytes + _LINE,), np.dtype(np.uint8))
        room = room[_LINE:] if is_slow(room) else room[:-_LINE]
        return room.view(dtype).reshape(section.shape)

    def _values(self, section: Section) -> Buffer:
        if self._mapping is not None:
            return self._mapped(section)
        values = self._device.backend.empty(section.shape, _native(section.dtype))
        self._read(section, values)
        return values

    def _mapped(self, section: Section) -> Buffer:
        start = 0 if section.member is None else section.member.start()
        if start is None or not section.dtype.isnative:
            why = "is compressed" if start is None else "has its bytes in foreign order"
            raise ValueError(
                f"{self._source.label} {why}, so mmap cannot share it. Load it without, or "
                "rewrite it with `aarray convert`."
            )
        order: Any = "F" if section.is_fortran else "C"
        return np.ndarray(
            section.shape, section.dtype, self._mapping, start + section.offset, None, order
        )

    def _read(self, section: Section, target: Buffer) -> None:
        is_plain = section.member is None and section.dtype.isnative and not section.is_fortran
        if is_plain and target.nbytes >= _TWO_THREAD_BYTES and self._source.path and _HAS_PREADV:
            memory = target.reshape(-1).view(np.uint8).data
            self._source.fill_by_two(section.offset, memory, self._progress)
        elif section.member is None:
            self._source.seek(section.offset)
            self._fill(self._source.file, section, target)
        else:
            with section.member.open() as file:
                file.read(section.offset)
                self._fill(file, section, target)

    def _fill(self, file: Any, section: Section, target: Buffer) -> None:
        for piece in pieces(target.T if section.is_fortran else target):
            is_direct = piece.flags.c_contiguous and section.dtype.isnative
            stored = piece if is_direct else np.empty(piece.shape, section.dtype)
            self._source.fill(file, stored.reshape(-1).view(np.uint8).data)
            if not is_direct:
                np.copyto(piece, stored)
            if self._progress is not None:
                self._progress(piece.nbytes)

    def _sparse(self, entry: Entry, name: str) -> Array:
        shape, backend = entry.shape, self._device.backend
        if len(shape) != 2 if entry.stype == CSR else not shape:
            raise FormatError(f"{name}: a {entry.stype} array cannot have shape {shape}")
        for section in entry.sections[1:]:
            if section.dtype.kind not in "iu":
                raise FormatError(f"{name}: indices must be integers, not {section.dtype}")
        data, *indices = map(self._values, entry.sections)
        indices = [x if x.dtype in (INT32, INT64) else x.astype(INT64) for x in indices]
        index_dtypes = [x.dtype for x in indices]
        array = new_array("load", entry.stype, shape, data.dtype, self._device, index_dtypes)
        if entry.scipy_format is not None:
            parts = self._from_scipy(entry, name, data, indices)
        else:
            if _lacks_indptr(entry):
                indices[1] = np.zeros(shape[0] + 1, indices[1].dtype)
            parts = (Csr if entry.stype == CSR else Rows)(shape, data, *indices)
            checking.check(backend, name, parts)
        chunk = chunk_of(array)
        chunk.install(parts)
        chunk.last_version, chunk.intact = 0, True  # Nobody else has seen it yet.
        if self._is_read_only:
            array._view = geometry.contiguous(shape, data.dtype)._replace(readonly=True)
        return array

    def _from_scipy(self, entry: Entry, name: str, data: Buffer, indices: list[Buffer]) -> Parts:
        """SciPy allows entries in any order, and repeats."""
        form, shape, backend = entry.scipy_format, entry.shape, self._device.backend
        if form in ("bsr", "dia"):
            form, (data, *indices) = "coo", _coordinates(entry, name, data, indices)
        if form != "coo":
            lengths = [x.shape for x in (data, *indices)]
            checking.check_lengths(name, CSR, shape if form == CSR else shape[::-1], lengths)
        elif not (data.ndim == 1 and data.shape == indices[0].shape == indices[1].shape):
            raise FormatError(f"{name}: data, row and col must be vectors of one length")
        tidy = construction.FROM_SCIPY.kernel
        parts: Parts = tidy(backend, data, *indices, name=name, form=form, shape=shape, check=True)
        return parts


def implied_bytes(entry: Entry) -> int:
    """The size of an `indptr` that the file does not hold, and so does not bound."""
    is_implied = entry.scipy_format not in (None, CSR) or _lacks_indptr(entry)
    return (entry.shape[0] + 1) * INT64.itemsize if is_implied and entry.shape else 0


def _lacks_indptr(entry: Entry) -> bool:
    """As MXNet saves a csr array that was never written to."""
    return entry.stype == CSR and entry.sections[-1].shape == (0,)


def _coordinates(entry: Entry, name: str, data: Buffer, indices: list[Buffer]) -> Sequence[Buffer]:
    from scipy import sparse

    try:
        kind = sparse.bsr_array if entry.scipy_format == "bsr" else sparse.dia_array
        matrix = kind((data, *indices), shape=entry.shape)
        if entry.scipy_format == "bsr":
            checking.check_indptr(name, indices[1], len(data))
            matrix.check_format(full_check=True)
        elif abs(indices[0].astype(float)).max(initial=0) >= 2**30 + max(entry.shape):
            raise ValueError("a diagonal lies far outside the matrix")
        entries = matrix.tocoo()
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"{name}: not a valid {entry.scipy_format} matrix: {error}") from None
    return entries.data, entries.row, entries.col


@functools.cache
def _bfloat16_bits(float8: DType) -> Buffer:
    """For each byte."""
    with np.errstate(all="ignore"):  # Some are signalling NaNs.
        values = np.arange(256, dtype=np.uint8).view(float8).astype(np.float32)
        return values.astype(dtypes.bfloat16()).view(np.uint16)


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
