"""`load` and `load_metadata`."""

from __future__ import annotations

import io
import mmap as memory_maps
import operator
import os
from collections.abc import Collection, Generator, Hashable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any, Literal, TypeAlias

import aarray_engine as engine
from aarray.core import host
from aarray.core.devices import as_device
from aarray.io import building, files, formats, npz, shards
from aarray.io.source import PIECE_BYTES, Contents, Entry, Progress, Source, Unloadable, shown

#: A path, the bytes of a file, or an open binary file.
Readable: TypeAlias = "str | os.PathLike[Any] | bytes | bytearray | memoryview | IO[bytes]"

_RANDOM_ACCESS = ("readinto", "seek", "tell")
_COPY_ON_WRITE = ("copy_on_write", "c")
_MAX_LISTED = 5


def load(
    source: Readable,
    device: str | None = None,
    mmap: bool | Literal["r", "copy_on_write", "c"] = False,
    max_bytes: int | None = None,
    *,
    names: Iterable[str] | None = None,
) -> engine.Task[Any]:
    """Read a params, npy, npz or safetensors file, or a sharded checkpoint, on a disk thread.

    The content decides the format, and nothing is ever unpickled. float8 values load as bfloat16,
    which holds them exactly.

    Parameters
    ----------
    source : path, bytes or binary file
        A sharded checkpoint is given by the path of its index or its folder. An open file is read
        from where it stands, and left after what was read. Keep it open until the task ends. A zip
        or safetensors must be the last thing in it. One that cannot seek is first read into memory.
    device : str, optional
        Where the arrays are put. By default, the task's default device, wherever they were saved
        from. For a GPU they are read on the host, and their uploads are queued.
    mmap : bool or {"r", "copy_on_write", "c"}
        True or "r" gives read-only arrays on the file's own pages. "copy_on_write" or "c" gives
        writable ones, and a write leaves the file alone. It needs a path, a file on disk or bytes,
        which "copy_on_write" copies at once. SciPy's entries and float8 values are still copied,
        and an npz's checksums are not compared.
    max_bytes : int, optional
        The most that compressed members may unpack to, with any ``indptr`` that the file leaves
        out. By default, the memory of the machine or container.
    names : iterable of str, optional
        The arrays to read, in the order of the result. Other members are not read, and shards
        that hold none of these need not be there.

    Returns
    -------
    Task
        It gives a dict of arrays by name, a list if they have no names, or for npy one array. An
        empty record of MXNet's is None. SciPy's ``save_npz`` of two axes gives ``{"": x}``, where
        ``x`` is csr, sorted and with repeats added up.

    Raises
    ------
    FormatError
        At the wait, if the file is empty, damaged or of another kind, or unpacks to more than
        `max_bytes`. Also if a member that is asked for has bad sparse indices, or a dtype that
        aarray lacks: strings, objects, floats of under 8 bits, or ``np.save`` of bfloat16. A header
        that claims more than the file holds is refused before anything is allocated.
    ValueError
        At the wait, if the file lacks one of `names` or has no names, or if it cannot be mapped
        because it is compressed or big-endian.
    OSError
        At the wait, if the file cannot be opened. A missing shard is noticed before any read.

    Notes
    -----
    A folder stands for its ``model.safetensors``, or else its ``model.safetensors.index.json``, or
    else its only index of another name, or else its only safetensors file.

    An index cannot name a file outside its folder: a shard's name with ``..``, a backslash, a colon
    or a leading slash raises `FormatError`. So do an array that is not in its shard, a name given
    to two shards, and an index of over 100 MB. Symbolic links are followed wherever they lead,
    since Hugging Face's cache is made of them.

    Examples
    --------
    >>> np.savez("data.npz", x=np.arange(3), classes=["cat", "dog"])
    >>> loaded = await aa.load("data.npz", names=["x"])
    >>> await loaded["x"].tolist()
    [0, 1, 2]
    """
    return engine.transfer("load", Load(source, device, mmap, max_bytes, names))


def load_metadata(source: Readable) -> engine.Task[dict[str, str]]:
    """Read the text that a safetensors file keeps beside its arrays, and none of the arrays.

    Parameters
    ----------
    source : path, bytes or binary file
        What `load` takes. An open file is left where it stood, if it can seek. A sharded
        checkpoint gives its shards' metadata, without the keys on which they differ.

    Returns
    -------
    Task
        It gives a dict of strings, which is empty for a file that has no metadata.

    Raises
    ------
    FormatError
        At the wait, if the file is damaged or of another kind.
    """
    return engine.transfer("load_metadata", _LoadMetadata(source, "cpu"))


class Load(engine.Transfer):
    progress: Progress | None = None
    #: These three are known once the files have been opened.
    metadata: dict[str, str] | None = None
    file_bytes = 0
    has_float8 = False

    def __init__(
        self,
        source: Any,
        device: Any = None,
        mmap: Any = False,
        max_bytes: Any = None,
        names: Any = None,
    ) -> None:
        self._device = as_device(device, "load")
        self._access = _as_access(mmap)
        if mmap and self._device != "cpu":
            raise ValueError(f"load: mmap={mmap!r} gives arrays on 'cpu', not on {self._device!r}")
        self._names = None if names is None else as_names("load", names)
        self._max_bytes = None if max_bytes is None else _as_limit(max_bytes)
        self._path = files.as_path("load", source, may_be_folder=True)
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
                    f"load: mmap={mmap!r} needs a path, bytes or a file on disk, not {kind}"
                )
            self.file, self.is_exclusive = id(source), True  # It has one position.

    def locate(self) -> Hashable:
        assert self._path is not None
        is_folder = os.path.isdir(self._path)
        return files.identity(os.path.join(self._path, shards.WHOLE) if is_folder else self._path)

    def run(self) -> object:
        named: dict[str, Any] = {}
        with closing(self.headers()) as headers:
            for source, found in headers:
                arrays = self._arrays(source, found)
                if found.names is None:
                    return arrays[0] if found.format == "npy" else arrays
                named.update(zip(found.names, arrays, strict=True))
        return named if self._names is None else {name: named[name] for name in self._names}

    def headers(self) -> Generator[tuple[Source, Contents]]:
        """Each file while it is open, with the members that are wanted of it."""
        with self._opened() as source:
            if not formats.is_index(source):
                found = _selected(source, formats.contents(source, self._names), self._names)
                self.metadata, self.file_bytes = found.metadata, source.end - source.start
                yield source, found
                return
            index = shards.read_index(source)
            if self._names is None:
                self._names = dict.fromkeys(index)
            _require_names(source, self._names, index)
            groups = shards.grouped(source, index, self._names)
        self.file_bytes, metadata = sum(map(os.path.getsize, groups)), []
        for path, names in groups.items():
            with open(path, "rb") as file:
                shard = Source(f"load: the shard {path!r}", file, path)
                found = formats.contents(shard)
                if found.format != "safetensors":
                    raise shard.error(f"is in the format {found.format}, not safetensors")
                held = set(found.names or ())
                if lacking := [name for name in names if name not in held]:
                    raise shard.error(f"lacks {_listed(lacking)}, which the index puts there")
                metadata.append(found.metadata)
                yield shard, _selected(shard, found, set(names))
        self.metadata = shards.agreed(metadata)

    @contextmanager
    def _opened(self) -> Iterator[Source]:
        if self._path is not None:
            path = shards.file_in(self._path) if os.path.isdir(self._path) else self._path
            with open(path, "rb") as file:
                yield _source(f"load: {path!r}", file, path)
        elif isinstance(self._given, bytes):
            yield Source("load: the data", io.BytesIO(self._given))
        else:
            yield _source("load: the file", self._given, None)

    def _arrays(self, source: Source, found: Contents) -> list[Any]:
        end, entries = source.position, _loadable(source, found)
        found.entries.clear()
        self._require_room(source, [entry for entry in entries if entry])
        self.has_float8 |= any(entry.sections[0].is_float8 for entry in entries if entry)
        builder = building.Builder(source, self._device, self._mapping(source), self.progress)
        arrays = []
        for at, name in enumerate(found.names or range(len(entries))):
            entry, entries[at] = entries[at], None  # Freed as the arrays grow.
            arrays.append(entry and builder.array(entry, f"array {shown(name)}"))
        source.seek(end)
        return arrays

    def _require_room(self, source: Source, entries: list[Entry]) -> None:
        needed = npz.unpacked_bytes(entries) + sum(map(building.implied_bytes, entries))
        if needed:
            limit = engine.usable_memory() if self._max_bytes is None else self._max_bytes
            if needed > limit:
                raise source.error(f"unpacks to {needed} bytes, more than max_bytes={limit}")

    def _mapping(self, source: Source) -> Any:
        if self._access is None:
            return None
        if isinstance(self._given, bytes):  # Only a copy of them can be written to.
            return self._given if self._access == memory_maps.ACCESS_READ else None
        if isinstance(source.file, io.BytesIO):
            raise ValueError(f"{source.label} is a stream, so mmap cannot share it")
        return memory_maps.mmap(source.file.fileno(), 0, access=self._access)


class _LoadMetadata(Load):
    def run(self) -> dict[str, str]:
        for source, _ in self.headers():
            source.seek(source.start)  # So that a load of the same open file can follow.
        return self.metadata or {}


def _selected(source: Source, found: Contents, names: Collection[str] | None) -> Contents:
    """Only the members called `names`, still in the order in which they lie."""
    if names is None:
        return found
    if found.names is None:
        raise ValueError(f"{source.label} has no names for its arrays. Load it without names=.")
    entries = dict(zip(found.names, found.entries, strict=True))
    _require_names(source, names, entries)
    kept = [name for name in entries if name in names]
    return found._replace(entries=[entries[name] for name in kept], names=kept)


def _require_names(source: Source, names: Iterable[str], held: Collection[str]) -> None:
    if lacking := [name for name in names if name not in held]:
        raise ValueError(f"{source.label} lacks {_listed(lacking)}. It has {_listed(list(held))}.")


def _loadable(source: Source, found: Contents) -> list[Entry | None]:
    entries = [entry for entry in found.entries if not isinstance(entry, Unloadable)]
    for entry in found.entries:
        if isinstance(entry, Unloadable):
            remedy = " Choose the other members with names=[...]; `aarray inspect` lists them."
            raise source.error(f"{entry.problem}.{remedy if found.names else ''}")
    return entries


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    first = ", ".join(map(shown, names[:_MAX_LISTED])) or "no arrays"
    return first + (f" and {more} more" if more > 0 else "")


def as_names(call: str, given: Any) -> dict[str, None]:
    """The names in order, each once."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{call}: names must be a list of strings, not {shown(given)}")
    names = list(given)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{call}: a name must be a string, not {shown(name)}")
    return dict.fromkeys(names)


def _as_access(mmap: Any) -> int | None:
    if mmap in _COPY_ON_WRITE:
        return memory_maps.ACCESS_COPY
    if mmap and isinstance(mmap, str) and mmap != "r":
        engine.warn(
            f"load: mmap={mmap!r} is not a mode, and gives read-only arrays as True does. "
            "'copy_on_write' gives writable ones. No mode writes to the file.",
            RuntimeWarning,
        )
    return memory_maps.ACCESS_READ if mmap else None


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
