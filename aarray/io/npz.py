"""Zip archives of `.npy` members: NumPy's, SciPy's and MXNet's.

A sparse array is a folder of members, one of which names its format. SciPy's has no name.
"""

from __future__ import annotations

import math
import os
import re
import struct
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core.dtypes import INT64, DType
from aarray.core.geometry import MAX_DIMENSIONS, Shape
from aarray.io import npy
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot
from aarray.io.source import Contents, Entry, Section, Source, Unloadable, shown
from aarray.sparse.parts import CSR, ROW_SPARSE

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAGICS = (b"PK\3\4", b"PK\5\6")

_COMPRESSED = ("data", "indices", "indptr")
_PARTS = {
    ROW_SPARSE: ("data", "indices"),
    CSR: _COMPRESSED,
    "csc": _COMPRESSED,
    "bsr": _COMPRESSED,
    "coo": ("data", "row", "col"),
    "dia": ("data", "offsets"),
}
_TEXT_DTYPE = re.compile(rb"'descr': '[|<>][sSU]\d")
_STORED, _DEFLATED = 0, 8
_MAX_DEFLATE_RATIO = 1032
_LOCAL_HEADER, _END_RECORD = 30, 22
_ZIP64_FIELD = 20
#: Smaller members have their sizes in the header's own fields, where every reader looks.
_ZIP64_BYTES = 2_000_000_000
_ALIGNMENT = 64
_MAX_NAME = 16_000  # Characters. A zip allows 65,535 bytes.


@contextmanager
def _reported(source: Source, where: str) -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise source.error(f"is truncated or damaged, in {where}: {shown(error)}") from None


class _Member:
    __slots__ = ("_archive", "_source", "info")

    def __init__(self, source: Source, archive: ZipFile, info: ZipInfo) -> None:
        self._source = source
        self._archive = archive
        self.info = info

    def __str__(self) -> str:
        return f"member {shown(self.info.filename)}"

    @contextmanager
    def open(self) -> Iterator[Any]:
        with _reported(self._source, str(self)), self._archive.open(self.info) as file:
            yield file

    def start(self) -> int | None:
        if self.info.compress_type != _STORED:
            return None
        source = self._source
        source.seek(self.info.header_offset + _LOCAL_HEADER - 4)
        source.skip(sum(struct.unpack("<2H", source.read(4, str(self)))), str(self))
        return source.skip(self.info.file_size, str(self))

    def header(self, file: Any) -> bytes:
        return npy.raw_header(self._source, partial(self.exactly, file), str(self))

    def exactly(self, file: Any, count: int) -> bytes:
        data = bytearray(count)
        self._source.fill(file, memoryview(data))
        return bytes(data)

    def section(self) -> Section:
        with self.open() as file:
            section = npy.section_of(self._source, self.header(file), str(self))
        # With bytes left over, the checksum would never be compared.
        if section.offset + section.nbytes != self.info.file_size and not section.dtype.hasobject:
            raise self._source.error(
                f"is damaged: the header of {self} claims {section.nbytes} bytes of values, but it "
                f"holds {self.info.file_size - section.offset}"
            )
        return section._replace(member=self)

    def obstacle(self) -> str | None:
        """Why not even its header can be read."""
        if not self.info.filename.endswith(".npy"):
            return f"has the {self}, which is not an array"
        if self.info.compress_type not in (_STORED, _DEFLATED):
            return f"compresses {self} by method {self.info.compress_type}, not deflate"
        return None

    def entry(self) -> Entry | Unloadable:
        if (problem := self.obstacle()) is not None:
            return Unloadable(problem, self.info.file_size)
        section = self.section()
        return npy.entry_of(section, self.info.file_size - section.offset, str(self))

    def text(self) -> str | None:
        """A short text, if that is what it holds. NumPy cannot parse MXNet's header for one."""
        if self.obstacle():
            return None
        with self.open() as file:
            if not _TEXT_DTYPE.search(self.header(file)):
                return None
            text: str = file.read(64).replace(b"\0", b"").decode("latin-1")
            return text

    def shape(self) -> Shape:
        if (problem := self.obstacle()) is not None:
            raise self._source.error(problem)
        section = self.section()
        shape = section.shape
        if section.dtype.kind not in "iu" or len(shape) != 1 or shape[0] > MAX_DIMENSIONS:
            raise self._source.error(f"is damaged: {self} is not a shape")
        with self.open() as file:
            data = self.exactly(file, self.info.file_size)
        return tuple(np.frombuffer(data, section.dtype, offset=section.offset).tolist())


def read(source: Source, wanted: Container[str] | None) -> Contents:
    members = _members(source)
    sparse: dict[str, tuple[str, str, str]] = {}  # By the member that gives it its place.
    used: set[str] = set()
    for name, member in members.items():
        folder, slash, last = name.rpartition("/")
        is_marker = last == "format" and f"{folder}{slash}shape" in members
        if is_marker and (form := member.text() or "") in _PARTS:
            sparse[name] = folder, folder + slash, form
            parts = (*_stored(form), "shape", "_is_array")
            used.update(folder + slash + x for x in parts)
    names: list[str] = []
    entries: list[Entry | Unloadable | None] = []
    for name, member in members.items():
        if name in used:
            continue
        names.append(sparse[name][0] if name in sparse else name)
        if wanted is not None and names[-1] not in wanted:
            entries.append(None)
        elif name in sparse:
            entries.append(_sparse(source, members, *sparse[name][1:]))
        else:
            entries.append(member.entry())
    return Contents("npz", entries, names)


def _stored(form: str) -> tuple[str, ...]:
    """SciPy keeps `coords` in place of `row` and `col`, unless the array has two axes."""
    return (*_PARTS[form], "coords") if form == "coo" else _PARTS[form]


def unpacked_bytes(entries: Iterable[Entry]) -> int:
    members = (section.member for entry in entries for section in entry.sections)
    infos = (member.info for member in members if isinstance(member, _Member))
    return sum(info.file_size for info in infos if info.compress_type != _STORED)


def _members(source: Source) -> dict[str, _Member]:
    import zipfile

    with _reported(source, f"the directory that should end at byte {source.end}"):
        archive = zipfile.ZipFile(source.file)
    # The module finds the last directory, which may be that of another archive.
    empty = source.end - _END_RECORD - len(archive.comment)
    first = min((info.header_offset for info in archive.infolist()), default=empty)
    if first != source.start:
        raise source.error(
            f"is damaged, or has a second zip after the first: the directory at its end is that "
            f"of a zip at byte {first}, not at byte {source.start}"
        )
    if len({info.header_offset for info in archive.infolist()}) < len(archive.infolist()):
        raise source.error("is damaged: its directory puts two members at the same byte")
    members, packed = {}, 0
    others = {name for name in archive.namelist() if not name.endswith(".npy")}
    for info in archive.infolist():
        member = _Member(source, archive, info)
        if info.filename.endswith("/") and not info.file_size:
            continue
        if info.filename.endswith("/data.pkl"):
            raise source.error("is a PyTorch checkpoint, and aarray never unpickles")
        packed += info.compress_size  # A sum, since members that overlap could multiply the size.
        ratio = 1 if info.compress_type == _STORED else _MAX_DEFLATE_RATIO
        if (
            packed > source.end - source.start
            or info.header_offset > source.end - info.compress_size
            or (info.file_size > info.compress_size * ratio and not member.obstacle())
        ):
            raise source.error(
                f"is damaged: {member} claims more than the file holds, {info.file_size} bytes "
                f"packed into {info.compress_size} at byte {info.header_offset}"
            )
        name = info.filename.removesuffix(".npy")
        members[info.filename if name in others else name] = member
    if members and not any(x.info.filename.endswith(".npy") for x in members.values()):
        some = next(iter(members.values()))
        raise source.error(f"is a zip, but not one of arrays: it has the {some}")
    return members


def _sparse(
    source: Source, members: dict[str, _Member], prefix: str, form: str
) -> Entry | Unloadable:
    what = f"sparse array {shown(prefix[:-1])}"
    shape = members[prefix + "shape"].shape()
    if form != ROW_SPARSE and len(shape) != 2:
        stored = (members.get(prefix + part) for part in _stored(form))
        problem = f"gives {what} the shape {shown(shape)}, but csr arrays have two axes"
        return Unloadable(problem, sum(x.info.file_size for x in stored if x), shape)
    sections: list[Section] = []
    for part in _PARTS[form]:
        if prefix + part not in members:
            raise source.error(f"is damaged: {what} has no member {shown(prefix + part + '.npy')}")
        entry = members[prefix + part].entry()
        if isinstance(entry, Unloadable):
            return entry._replace(shape=shape)
        sections += entry.sections
    source.require_shape(shape, sections[0].dtype, what)
    if form == ROW_SPARSE or (form == CSR and prefix):
        return Entry(form, shape, sections)
    return Entry(CSR, shape, sections, form)


def refusal(snapshot: Snapshot) -> str | None:
    if not snapshot.names:
        return None
    names, joined = snapshot.names, "".join(snapshot.names)
    for character in {"\0", os.sep} - {"/"}:  # The zipfile module changes these.
        if character in joined:
            return f"the name {shown(next(name for name in names if character in name))}"
    if len(longest := max(names, key=len)) > _MAX_NAME:
        return f"the name {shown(longest)}, which is too long"
    dense = set(names).difference(names[at] for at in snapshot.stypes) if snapshot.stypes else ()
    for at, stype in snapshot.stypes.items():
        for part in (*_PARTS[stype], "shape", "format", "_is_array"):
            if (name := _prefix(names[at]) + part) in dense:
                return f"both the name {shown(name)} and the sparse array {snapshot.label(at)}"
    return None


def _prefix(name: str) -> str:
    return name and name + "/"


def write(sink: Sink, snapshot: Snapshot) -> None:
    import zipfile

    def add(name: str, shape: Shape, dtype: DType, values: Iterable[bytes | memoryview]) -> None:
        info = zipfile.ZipInfo(name + ".npy")
        is_large = math.prod(shape) * dtype.itemsize >= _ZIP64_BYTES
        # An extra field pads the header, so that mapped arrays are aligned.
        header = _LOCAL_HEADER + len(info.filename.encode()) + _ZIP64_FIELD * is_large + 4
        padding = -(sink.tell() + header) % _ALIGNMENT
        info.extra = struct.pack("<2H", 0xA77A, padding) + bytes(padding)
        with archive.open(info, "w", force_zip64=is_large) as member:
            member.write(npy.header_of(shape, dtype))
            for data in values:
                member.write(data)
        info.extra = b""  # The directory needs no padding.

    # If the sink cannot seek, the sizes follow each member, where few readers of streams look.
    with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
        try:
            for at, name in enumerate(snapshot.names or map("arr_{}".format, range(len(snapshot)))):
                shape, dtype = snapshot.shapes[at], snapshot.dtypes[at]
                if at not in snapshot.stypes:
                    add(name, shape, dtype, snapshot.dense(at))
                    continue
                parts, prefix = snapshot.parts(at), _prefix(name)
                for part, values in zip(_PARTS[parts.stype], parts.buffers, strict=True):
                    stored = dtype if part == "data" else INT64
                    add(prefix + part, values.shape, stored, snapshot.part(values, stored))
                add(prefix + "shape", (len(shape),), INT64, [np.array(shape, "<i8").tobytes()])
                add(prefix + "format", (), np.dtype(f"S{len(parts.stype)}"), [parts.stype.encode()])
        except BaseException:
            sink.abandon()
            raise
