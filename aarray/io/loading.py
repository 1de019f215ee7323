"""`load`."""

from __future__ import annotations

import io
import mmap as memory_maps
import operator
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import aarray_engine as engine
from aarray.core import host
from aarray.core.devices import as_device
from aarray.io import building, files, formats, npz
from aarray.io.source import PIECE_BYTES, Contents, Progress, Source, shown

_RANDOM_ACCESS = ("readinto", "seek", "tell")


def load(
    source: str | os.PathLike[Any] | bytes | bytearray | memoryview | IO[bytes],
    device: str | None = None,
    mmap: bool = False,
    max_bytes: int | None = None,
) -> engine.Task[Any]:
    """Read a params, npy, npz or safetensors file. Gives a dict, a list or, for npy, an array.

    `mmap` gives read-only arrays on the file's own pages. `max_bytes` bounds what compressed
    members unpack to, and defaults to the machine's memory.
    """
    return engine.transfer("load", Load(source, device, mmap, max_bytes))


class Load(engine.Transfer):
    progress: Progress | None = None
    #: The file's, once it has been read.
    metadata: dict[str, str] | None = None

    def __init__(
        self, source: Any, device: Any = None, mmap: bool = False, max_bytes: Any = None
    ) -> None:
        self._device = as_device(device, "load")
        self._maps = bool(mmap)
        if mmap and self._device != "cpu":
            raise ValueError(f"load: mmap=True gives arrays on 'cpu', not on {self._device!r}")
        self._max_bytes = None if max_bytes is None else _as_limit(max_bytes)
        self._path = files.as_path("load", source)
        if isinstance(source, bytearray | memoryview):
            host.warn_of_copy("load", memoryview(source).nbytes, "Pass bytes, which cannot change.")
            source = bytes(source)
        self._given = source
        if isinstance(source, bytes):
            self.file = object()
        elif self._path is None:
            files.require_binary("load", source, "read", "a path, bytes or a binary file")
            if mmap and not isinstance(getattr(source, "raw", source), io.FileIO):
                kind = type(source).__name__
                raise ValueError(
                    f"load: mmap=True needs a path, bytes or a file on disk, not {kind}"
                )
            self.file, self.is_exclusive = id(source), True  # It has one position.

    def locate(self) -> Hashable:
        assert self._path is not None
        return files.identity(self._path)

    def run(self) -> object:
        with self.opened() as source:
            found = formats.contents(source)
            end, self.metadata = source.position, found.metadata
            self._require_room(source, found)
            builder = building.Builder(source, self._device, self._mapping(source), self.progress)
            arrays = []
            for at, name in enumerate(found.names or range(len(found.entries))):
                entry, found.entries[at] = found.entries[at], None  # Freed as the arrays grow.
                arrays.append(entry and builder.array(entry, f"array {shown(name)}"))
            source.seek(end)
        if found.names is not None:
            return dict(zip(found.names, arrays, strict=True))
        return arrays[0] if found.format == "npy" else arrays

    @contextmanager
    def opened(self) -> Iterator[Source]:
        if self._path is not None:
            with open(self._path, "rb") as file:
                yield _source(f"load: {self._path!r}", file, self._path)
        elif isinstance(self._given, bytes):
            yield Source("load: the data", io.BytesIO(self._given))
        else:
            yield _source("load: the file", self._given, None)

    def _require_room(self, source: Source, found: Contents) -> None:
        needed = npz.unpacked_bytes(found)
        needed += sum(building.implied_bytes(entry) for entry in found.entries if entry)
        if needed:
            limit = engine.usable_memory() if self._max_bytes is None else self._max_bytes
            if needed > limit:
                raise source.error(f"unpacks to {needed} bytes, more than max_bytes={limit}")

    def _mapping(self, source: Source) -> Any:
        if not self._maps:
            return None
        if isinstance(self._given, bytes):
            return self._given
        if isinstance(source.file, io.BytesIO):
            raise ValueError(f"{source.label} is a stream, so mmap=True cannot share it")
        return memory_maps.mmap(source.file.fileno(), 0, access=memory_maps.ACCESS_READ)


def _as_limit(given: Any) -> int:
    try:
        limit = operator.index(given)
    except TypeError:
        raise TypeError(f"load: max_bytes must be an integer, not {given!r}") from None
    if limit < 0:
        raise ValueError(f"load: max_bytes must not be negative, but is {limit}")
    return limit


def _source(label: str, file: Any, path: str | None) -> Source:
    if all(hasattr(file, method) for method in _RANDOM_ACCESS) and files.can_seek(file):
        return Source(label, file, path)
    # Only its end tells whether a stream holds what its headers claim.
    whole = io.BytesIO()
    while data := file.read(PIECE_BYTES):
        whole.write(data)
    whole.seek(0)
    return Source(label, whole)
