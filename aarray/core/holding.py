"""Holds, whose block sees plain memory whatever the arrays' layouts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import aarray_engine as engine
from aarray.core import dispatch, host, jobs, submission
from aarray.core.chunk import Chunk, Ref
from aarray.core.devices import Buffer
from aarray.core.unpacking import Unpacking

T = TypeVar("T")


def read_only(buffer: Buffer) -> Buffer:
    view = buffer.view()
    if isinstance(view, np.ndarray):  # CuPy has no such flag.
        view.flags.writeable = False
    return view


class PlainHold(engine.Hold[Any]):
    """Its block gets `present(views)`. With `async with`, large copies are made on a worker."""

    def __init__(
        self,
        read: Sequence[Ref],
        write: Sequence[Ref],
        present: Callable[[list[Buffer]], object],
        name: str | None = None,
    ) -> None:
        reads, writes = [chunk for chunk, _ in read], [chunk for chunk, _ in write]
        super().__init__(reads, writes, lambda: None, name)
        self._read, self._write, self._present = read, write, present
        self._unpackings: list[Unpacking] = []

    def __enter__(self) -> Any:
        super().__enter__()
        try:
            unpackings, copied = self._needs()
            _warn_of_copies(_sizes(unpackings, copied))
            return self._open(unpackings, _copies(unpackings, copied))
        except BaseException:
            self._withdraw()
            raise

    async def __aenter__(self) -> Any:
        await super().__aenter__()
        try:
            unpackings, copied = self._needs()
            copies = await _off_loop(lambda: _copies(unpackings, copied), unpackings, copied)
            return self._open(unpackings, copies)
        except BaseException:
            self._withdraw()
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        sizes = _sizes(self._unpackings, ())
        self._close(error)
        if error is None:
            _warn_of_copies(sizes)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        unpackings = self._unpackings
        try:
            if error is None and unpackings:
                await _off_loop(lambda: _pack(unpackings), unpackings)
        except GeneratorExit as abandoned:
            error = abandoned
            raise
        finally:  # If that wait was cancelled, the values are written back here.
            self._close(error)

    def _needs(self) -> tuple[list[Unpacking], list[Ref]]:
        """A written chunk is unpacked whole, so that its views still share memory."""
        written = dict.fromkeys(chunk for chunk, _ in self._write)
        return (
            [Unpacking(chunk) for chunk in written if chunk.always_queued],
            [ref for ref in self._read if ref[0].layout is not None and ref[0] not in written],
        )

    def _open(self, unpackings: list[Unpacking], copies: dict[Ref, Buffer]) -> object:
        for unpacking in unpackings:
            if unpacking.open():
                self._unpackings.append(unpacking)
        views = [read_only(copies[r] if r in copies else r[0].data(r[1])) for r in self._read]
        return self._present(views + [chunk.data(view).view() for chunk, view in self._write])

    def _withdraw(self) -> None:
        """Leave before the block has begun, with nothing changed."""
        while self._unpackings:
            self._unpackings.pop().discard()
        super().__exit__(None, None, None)

    def _close(self, error: BaseException | None) -> None:
        try:
            while self._unpackings:
                unpacking = self._unpackings.pop()
                if error is None:
                    unpacking.close()
                elif isinstance(error, GeneratorExit):  # Its loop, and so its turn, may have gone.
                    unpacking.stay_plain()
                else:
                    unpacking.discard()
        finally:
            super().__exit__(None, error, None)


def _copies(unpackings: Sequence[Unpacking], copied: Sequence[Ref]) -> dict[Ref, Buffer]:
    """It changes no chunk, since it may outlast a hold whose entry is cancelled."""
    for unpacking in unpackings:
        unpacking.prepare_open()
    return {ref: ref[0].plain_copy(ref[1]) for ref in copied}


def _pack(unpackings: Sequence[Unpacking]) -> None:
    for unpacking in unpackings:
        unpacking.prepare_close()


def _sizes(unpackings: Sequence[Unpacking], copied: Sequence[Ref]) -> int:
    """Bounds the bytes to copy."""
    chunks: list[Chunk] = [each.chunk for each in unpackings if each.is_needed()]
    chunks += (chunk for chunk, _ in copied)
    return sum(math.prod(chunk.shape) * chunk.dtype.itemsize for chunk in chunks)


def _warn_of_copies(nbytes: int) -> None:
    host.warn_of_copy("a hold on an array that has a layout", nbytes, "Use `async with`.")


async def _off_loop(
    copy: Callable[[], T], unpackings: Sequence[Unpacking], copied: Sequence[Ref] = ()
) -> T:
    if _sizes(unpackings, copied) <= dispatch.INLINE_WORK:
        return copy()
    result: T = await submission.submit("a hold's copy", jobs.Call(copy, ()), ())
    return result
