"""A file that is being read, and what its headers say that it holds."""

from __future__ import annotations

import contextlib
import io
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from aarray.core.dtypes import DType
from aarray.core.errors import FormatError
from aarray.core.geometry import MAX_DIMENSIONS, Shape

#: Memory moves in pieces of this size, which stay in cache and keep the GIL only briefly.
PIECE_BYTES = 1 << 20

#: Is told of each piece's size. It may raise, which ends the work.
Progress = Callable[[int], None]

_MAX_BYTES = 2**63 - 1
_MAX_SHOWN = 80
_HEAD_BYTES = 256


class Member(Protocol):
    """A part of an archive."""

    def open(self) -> AbstractContextManager[Any]:
        """A binary file of its content."""

    def start(self) -> int | None:
        """Where its content lies in the archive. None if it is compressed."""


class Section(NamedTuple):
    """A run of stored elements. The dtype has the file's byte order."""

    shape: Shape
    dtype: DType
    offset: int  # In the member, if there is one.
    is_fortran: bool = False
    member: Member | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_float8(self) -> bool:
        return self.dtype.itemsize == 1 and self.dtype.kind not in "biu"


class Entry(NamedTuple):
    """A stored array. Its sections are the values and then any indices, in constructors' order."""

    stype: str
    shape: Shape
    sections: Sequence[Section]
    #: If SciPy's rules apply to the sections, its name for their format.
    scipy_format: str | None = None


class Unloadable(NamedTuple):
    """A valid member that no array can hold. It is an error only for whoever asks for it."""

    #: Continues a sentence that starts with the file's name.
    problem: str
    nbytes: int
    shape: Shape | None = None
    dtype: str | None = None


class Contents(NamedTuple):
    format: str
    entries: list[Entry | Unloadable | None]
    names: list[str] | None  # None for a list, or for the one array of an npy file.
    metadata: dict[str, str] | None = None  # Only safetensors has any.


class Source:
    """Reads from where `file` stands now, and never asks for more bytes than it has."""

    def __init__(self, label: str, file: Any, path: str | None = None) -> None:
        self.label = label
        self.file = file
        self.path = path
        self.start: int = file.tell()
        file.seek(0, io.SEEK_END)
        self.end: int = file.tell()
        self.seek(self.start)

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self.label} {problem}")

    def seek(self, position: int) -> None:
        self.file.seek(position)
        self.position = position

    def head(self) -> bytes:
        """The first bytes, which tell the format."""
        head = self.read(min(max(self.end - self.start, 0), _HEAD_BYTES), "the header")
        self.seek(self.start)
        return head

    def require(self, count: int, what: str) -> None:
        if count > self.end - self.position:
            raise self.error(
                f"is truncated, or a header claims more than it holds: {count} bytes are needed "
                f"for {what} at byte {self.position}, but it ends at byte {self.end}"
            )

    def read(self, count: int, what: str) -> bytes:
        self.require(count, what)
        data: bytes = self.file.read(count)
        if len(data) < count:
            rest = bytearray(count - len(data))
            self.fill(self.file, memoryview(rest))
            data += rest
        self.position += count
        return data

    def skip(self, count: int, what: str) -> int:
        """Gives the position of what it skipped."""
        self.require(count, what)
        self.seek(self.position + count)
        return self.position - count

    def section(self, shape: Shape, dtype: DType, what: str) -> Section:
        """Skip the values that come next, and say where they lie."""
        self.require_shape(shape, dtype, f"{what}, before byte {self.position},")
        nbytes = math.prod(shape) * dtype.itemsize
        return Section(shape, dtype, self.skip(nbytes, f"the values of {what}"))

    def fill(self, file: Any, target: memoryview) -> None:
        while target:
            count = file.readinto(target)
            if not count:
                raise self.error(f"is truncated: its data ended {len(target)} bytes early")
            target = target[count:]

    def fill_by_two(self, offset: int, target: memoryview, progress: Progress | None) -> None:
        """Read a path with a second thread, since one spends half its time on page faults."""
        step, descriptor = 8 * PIECE_BYTES, self.file.fileno()
        unread = deque(range(0, len(target), step))
        errors: list[Exception] = []

        def read(take: Callable[[], int]) -> None:
            try:
                while not errors:
                    start = take()
                    stop = min(start + step, len(target))
                    while start < stop:
                        count = os.preadv(descriptor, [target[start:stop]], offset + start)
                        if not count:
                            raise self.error(f"is truncated: it ended at byte {offset + start}")
                        start += count
                        if progress is not None:
                            progress(count)
            except IndexError:  # Nothing is left to take.
                pass
            except Exception as error:
                errors.append(error)

        helper = threading.Thread(None, read, "aarray-reader", [unread.pop], daemon=True)
        with contextlib.suppress(RuntimeError):  # No thread is to be had, and one is enough.
            helper.start()
        read(unread.popleft)
        if helper.is_alive():
            helper.join()
        if errors:
            raise errors.pop()

    def require_shape(self, shape: Shape, dtype: DType, what: str) -> None:
        """NumPy limits the size even of an array that has no elements."""
        if (
            len(shape) > MAX_DIMENSIONS
            or min(shape, default=0) < 0
            or math.prod(filter(None, shape)) * dtype.itemsize > _MAX_BYTES
        ):
            raise self.error(f"is damaged: {what} claims the impossible shape {shown(shape)}")


def shown(value: object) -> str:
    """Something from a file, short and free of control characters."""
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "..."


def pieces(values: Any, itemsize: int = 0) -> Iterator[Any]:
    """Views of at most `PIECE_BYTES` that cover `values`, in row-major order."""
    limit = max(PIECE_BYTES // max(itemsize, values.itemsize), 1)
    if values.size <= limit:
        if values.size:
            yield values
    elif values.flags.c_contiguous or values.size // len(values) <= limit:
        values = values.reshape(-1) if values.flags.c_contiguous else values
        rows = limit // (values.size // len(values))
        for start in range(0, len(values), rows):
            yield values[start : start + rows]
    else:
        for row in values:
            yield from pieces(row, itemsize)
