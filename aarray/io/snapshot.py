"""The arrays of a save, with the values that they had at the call."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import transfer
from aarray.core.chunk import Chunk
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.io import source
from aarray.sparse.chunk import SparseChunk
from aarray.sparse.parts import DENSE, Parts

if TYPE_CHECKING:
    from aarray.array import Array


class _Reading:
    """What is left to write of one array."""

    __slots__ = ("error", "lock", "rest")

    def __init__(self) -> None:
        self.lock = threading.Lock()  # Held while the array's memory is read, never over a write.
        self.rest: Any = None  # Pieces, or sparse parts.
        self.error: Exception | None = None


class Snapshot:
    """A disk thread reads the arrays piece by piece, while workers may call `let_go`.

    The disk never sees an array's own memory, since nobody could take that back from a slow write.
    """

    #: Only safetensors writes it.
    metadata: dict[str, str] | None = None

    def __init__(self, arrays: Sequence[Array], names: list[str] | None, is_single: bool) -> None:
        # Kept, since work for an array that nobody holds is dropped.
        self._arrays = arrays = [transfer.on_host("save", x) for x in arrays]
        # Flat lists, which are quickest to make on the caller's thread.
        self.names = names
        self.is_single = is_single
        self.shapes = [x._shape or x.shape for x in arrays]
        self.dtypes: list[DType] = [x.dtype if x._dtype is None else x._dtype for x in arrays]
        self.chunks = [x._chunk for x in arrays]
        self._views = [x._view for x in arrays]
        #: The storage types of the sparse ones, by position.
        self.stypes: dict[int, str] = {}
        sizes = [(x._view is None and x._chunk.nbytes) or x.nbytes for x in arrays]
        for at in [at for at, chunk in enumerate(self.chunks) if chunk.is_sparse]:
            if (stype := arrays[at].stype) == DENSE:
                self.chunks[at].storage.note_dense_read(arrays[at])
            else:
                self.stypes[at], sizes[at] = stype, self.chunks[at].nbytes
        self.nbytes: int = sum(sizes)
        self._readings: dict[int, _Reading] = {}

    def __len__(self) -> int:
        return len(self.chunks)

    def label(self, at: int) -> str:
        if self.names is not None:
            return source.shown(self.names[at])
        return "the array" if self.is_single else f"array {at}"

    def with_other_dtype(self, known: Container[str]) -> str | None:
        """Describes the first array whose dtype has none of these names, if there is one."""
        for dtype in dict.fromkeys(self.dtypes):
            if dtype.name not in known:
                return f"{self.label(self.dtypes.index(dtype))}, which is {dtype}"
        return None

    def dense(self, at: int) -> Iterator[memoryview]:
        """The array's row-major, little-endian bytes. Each piece is valid until the next."""
        reading, dtype = self._reading(at), self.dtypes[at]
        while True:
            with reading.lock:
                rest = self._rest(at, reading)
                if not rest:
                    return
                data = self._staged(rest.popleft(), dtype)
            yield data

    def parts(self, at: int) -> Parts:
        reading = self._reading(at)
        with reading.lock:
            parts: Parts = self._rest(at, reading)
            return parts

    def part(self, values: Buffer, dtype: DType) -> Iterator[memoryview]:
        """Like `dense`, for one of the buffers of `parts`."""
        return (self._staged(piece, dtype) for piece in source.pieces(values, dtype.itemsize))

    def let_go(self, chunk: Chunk) -> None:
        """Copy what is still needed of `chunk`. Sparse parts never change, so they are kept."""
        for at in self._positions[chunk]:
            reading = self._reading(at)
            with reading.lock:
                try:
                    rest = self._rest(at, reading)
                    if at not in self.stypes and rest:
                        reading.rest = _copies(chunk.device.backend, list(rest))
                except Exception as error:  # It fails the save, and not the write.
                    reading.error = error.with_traceback(None)

    @cached_property
    def _positions(self) -> dict[Chunk, list[int]]:
        positions: dict[Chunk, list[int]] = {}
        for at, chunk in enumerate(self.chunks):
            positions.setdefault(chunk, []).append(at)
        return positions

    @cached_property
    def _stage(self) -> Buffer:
        return np.empty(source.PIECE_BYTES + 16, np.uint8)  # A piece has one element at least.

    def _reading(self, at: int) -> _Reading:
        return self._readings.setdefault(at, _Reading())

    def _rest(self, at: int, reading: _Reading) -> Any:
        if reading.error is not None:
            raise reading.error
        if reading.rest is None:
            chunk, view = self.chunks[at], self._views[at]
            if at in self.stypes:
                assert isinstance(chunk, SparseChunk)
                reading.rest = chunk.value(view)
            else:
                reading.rest = deque(source.pieces(chunk.data(view)))
        return reading.rest

    def _staged(self, piece: Buffer, dtype: DType) -> memoryview:
        staged = np.ndarray(piece.shape, little_endian(dtype), self._stage)
        np.copyto(staged, piece)
        data: memoryview = self._stage.data[: staged.nbytes]
        return data


def little_endian(dtype: DType) -> DType:
    return dtype if np.little_endian else dtype.newbyteorder("<")


def _copies(backend: Backend, pieces: list[Buffer]) -> deque[Buffer]:
    block = backend.empty((sum(piece.size for piece in pieces),), pieces[0].dtype)
    copies, start = [], 0
    for piece in pieces:
        copies.append(block[start : start + piece.size].reshape(piece.shape))
        start += piece.size

    def copy(part: slice) -> None:
        for target, piece in zip(copies[part], pieces[part], strict=True):
            backend.xp.copyto(target, piece)

    backend.spread(copy, len(pieces), block.size)
    return deque(copies)
