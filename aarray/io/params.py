"""MXNet's list container: a count, that many records, and then their names."""

from __future__ import annotations

import functools
import struct

from aarray.core import dtypes
from aarray.core.dtypes import INT64, DType
from aarray.core.geometry import MAX_DIMENSIONS, Shape
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot, little_endian
from aarray.io.source import Contents, Entry, Source, Unloadable, shown
from aarray.sparse.parts import CSR, DENSE, ROW_SPARSE

MAGIC = struct.pack("<Q", 0x112)
V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA

#: By flag.
_DTYPES = (
    *("float32", "float64", "float16", "uint8", "int32", "int8", "int64"),
    *("bool", "int16", "uint16", "uint32", "uint64", "bfloat16"),
)
#: By flag, which is also the number of index arrays.
_STYPES = (DENSE, ROW_SPARSE, CSR)
_DEVICE_TYPES = {"cpu": 1, "cpu_pinned": 3, "cpu_shared": 5}
_SMALLEST_RECORD = 4


def read(source: Source) -> Contents:
    _, _, count = struct.unpack("<3Q", source.read(24, "the header"))
    source.require(count * _SMALLEST_RECORD, f"{count} arrays")
    entries: list[Entry | Unloadable | None] = [
        _record(source, f"array {at}") for at in range(count)
    ]
    named = _size(source, "the number of names")
    if named not in (0, count):
        raise source.error(
            f"is damaged: it has {count} arrays, but claims {named} names at byte "
            f"{source.position - 8}"
        )
    return Contents("params", entries, [_name(source, at) for at in range(named)] or None)


def _size(source: Source, what: str) -> int:
    return int.from_bytes(source.read(8, what), "little")


def _number(source: Source, what: str) -> int:
    return int.from_bytes(source.read(4, what), "little")


def _name(source: Source, at: int) -> str:
    what = f"name {at}"
    encoded = source.read(_size(source, what), what)
    try:
        return encoded.decode()
    except UnicodeDecodeError:
        raise _damaged(
            source, what, f"the bytes {shown(encoded)}, not UTF-8", len(encoded)
        ) from None


def _record(source: Source, what: str) -> Entry | None:
    layout = _number(source, what)
    index_count = _number(source, what) if layout in (V2, V3) else 0
    if index_count >= len(_STYPES):
        raise _damaged(source, what, f"the unknown storage type {index_count}")
    stored_shape = _shape(source, what) if index_count else None
    # The oldest layout starts with the rank.
    shape = _shape(source, what) if layout in (V1, V2, V3) else _extents(source, what, layout, "I")
    if -1 in shape if layout == V3 else not shape:
        return None
    source.read(8, what)  # The device that it was saved from.
    dtype = _dtype(source, what)
    if stored_shape is None:
        return Entry(DENSE, shape, (source.section(shape, dtype, what),))
    source.require_shape(shape, dtype, what)
    described = [(_dtype(source, what), _shape(source, what)) for _ in range(index_count)]
    data = source.section(stored_shape, dtype, what)
    indices = [source.section(shape, dtype, what) for dtype, shape in described]
    return Entry(_STYPES[index_count], shape, (data, *reversed(indices)))


def _shape(source: Source, what: str) -> Shape:
    return _extents(source, what, _number(source, what), "q")


def _extents(source: Source, what: str, rank: int, code: str) -> Shape:
    if rank > MAX_DIMENSIONS:
        raise _damaged(source, what, f"{rank} axes")
    layout = f"<{rank}{code}"
    return struct.unpack(layout, source.read(struct.calcsize(layout), what))


def _dtype(source: Source, what: str) -> DType:
    flag = _number(source, what)
    if flag >= len(_DTYPES):
        raise _damaged(source, what, f"the unknown dtype flag {flag}")
    return _flagged(flag)


@functools.cache
def _flagged(flag: int) -> DType:
    return little_endian(dtypes.as_dtype(_DTYPES[flag], "load"))


def _damaged(source: Source, what: str, found: str, length: int = 4) -> Exception:
    return source.error(f"is damaged: {what} has {found}, at byte {source.position - length}")


def refusal(snapshot: Snapshot, layout: int | None) -> str | None:
    scalar = snapshot.label(snapshot.shapes.index(())) if () in snapshot.shapes else None
    sparse = snapshot.label(min(snapshot.stypes)) if snapshot.stypes else None
    if scalar and layout == V2:
        return f"{scalar}, which is 0-d"
    if sparse and layout == V3:
        return f"{sparse}, which is sparse"
    if scalar and sparse:
        return f"both {scalar}, which is 0-d, and {sparse}, which is sparse"
    return snapshot.with_other_dtype(_DTYPES)


def write(sink: Sink, snapshot: Snapshot, layout: int | None) -> None:
    if layout is None:
        # In V2 an extent of 0 means "unknown". But V3 is only for dense arrays.
        needs_v3 = any(not shape or 0 in shape for shape in snapshot.shapes)
        layout = V3 if needs_v3 and not snapshot.stypes else V2
    flags = {dtype: _DTYPES.index(dtype.name) for dtype in {*snapshot.dtypes, INT64}}
    sink.write(MAGIC + struct.pack("<2Q", 0, len(snapshot)))
    for at, (shape, dtype) in enumerate(zip(snapshot.shapes, snapshot.dtypes, strict=True)):
        stype = snapshot.stypes.get(at, DENSE)
        context = struct.pack("<3i", _DEVICE_TYPES[snapshot.chunks[at].device], 0, flags[dtype])
        sink.write(struct.pack("<2I", layout, _STYPES.index(stype)))
        if stype == DENSE:
            sink.write(_packed(shape) + context)
            sink.writelines(snapshot.dense(at))
            continue
        data, *indices = snapshot.parts(at).buffers
        sink.write(_packed(data.shape) + _packed(shape) + context)
        sink.writelines(struct.pack("<i", flags[INT64]) + _packed(x.shape) for x in indices[::-1])
        sink.writelines(snapshot.part(data, dtype))
        for values in indices[::-1]:
            sink.writelines(snapshot.part(values, INT64))
    names = [name.encode() for name in snapshot.names or ()]
    sink.write(struct.pack("<Q", len(names)))
    sink.writelines(struct.pack("<Q", len(name)) + name for name in names)


def _packed(shape: Shape) -> bytes:
    return struct.pack(f"<I{len(shape)}q", len(shape), *shape)
