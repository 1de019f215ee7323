"""NumPy's `.npy`. NumPy reads and writes the headers."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable

import numpy as np

from aarray.core import dtypes
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot, little_endian
from aarray.io.source import Contents, Entry, Section, Source, Unloadable, shown
from aarray.sparse.parts import DENSE

MAGIC = b"\x93NUMPY"

_MAX_HEADER = 10_000  # NumPy's own limit.
_BFLOAT16 = np.dtype([("bfloat16", "<u2")])  # As MXNet writes it.
_UNNAMED_PAIR = np.dtype("V2")


def read(source: Source) -> Contents:
    header = raw_header(source, lambda count: source.read(count, "the header"), "the array")
    section = section_of(source, header, "the array")._replace(offset=source.position)
    # A pickle's length is recorded nowhere.
    nbytes = source.end - source.position if section.dtype.hasobject else section.nbytes
    source.skip(nbytes, "the values")
    return Contents("npy", [entry_of(section, nbytes, "the array")], None)


def raw_header(source: Source, read: Callable[[int], bytes], what: str) -> bytes:
    """All that comes before the values. NumPy would read as much as a header claims."""
    lead = read(len(MAGIC) + 2)
    if not lead.startswith(MAGIC) or lead[-2:] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise source.error(f"is damaged: {what} starts with {lead!r}, as no known npy does")
    length = read(2 if lead[-2] == 1 else 4)
    count = int.from_bytes(length, "little")
    if count > _MAX_HEADER:
        raise source.error(f"is damaged: {what} claims a header of {count} bytes")
    return lead + length + read(count)


def section_of(source: Source, header: bytes, what: str) -> Section:
    try:
        shape, is_fortran, dtype = _parsed(header)
    except Exception as error:  # Python's parser has many ways to refuse.
        raise source.error(f"is damaged: the header of {what} gives {shown(error)}") from None
    if dtype == _BFLOAT16:
        dtype = little_endian(dtypes.bfloat16())
    source.require_shape(shape, dtype, what)
    return Section(shape, dtype, len(header), is_fortran)


def entry_of(section: Section, nbytes: int, what: str) -> Entry | Unloadable:
    dtype = section.dtype
    try:
        dtypes.as_dtype(dtype, "load", any_order=True)
    except TypeError:
        if dtype.hasobject:
            problem = f"holds Python objects in {what}, and aarray never unpickles"
        elif dtype == _UNNAMED_PAIR:
            problem = (
                f"holds two-byte values of no dtype in {what}, as NumPy saves bfloat16. Read it "
                "with np.load, and then .view(aa.bfloat16)"
            )
        else:
            problem = f"holds {what} as {shown(dtype)}, which aarray lacks"
        return Unloadable(problem, nbytes, section.shape, str(dtype))
    return Entry(DENSE, section.shape, (section,))


@functools.lru_cache(256)
def _parsed(header: bytes) -> tuple[Shape, bool, DType]:
    file, library = io.BytesIO(header), np.lib.format
    # Version 3 differs from 2 only in the encoding of field names.
    is_first = library.read_magic(file) == (1, 0)
    parse = library.read_array_header_1_0 if is_first else library.read_array_header_2_0
    shape, is_fortran, dtype = parse(file)
    return tuple(map(int, shape)), is_fortran, dtype


@functools.lru_cache(256)
def header_of(shape: Shape, dtype: DType) -> bytes:
    stored = _BFLOAT16 if dtype.name == "bfloat16" else little_endian(dtype)
    fields = {"descr": np.lib.format.dtype_to_descr(stored), "fortran_order": False, "shape": shape}
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def refusal(snapshot: Snapshot) -> str | None:
    if not snapshot.is_single:
        return f"a {'list' if snapshot.names is None else 'dict'} of arrays"
    return "a sparse array" if snapshot.stypes else None


def write(sink: Sink, snapshot: Snapshot) -> None:
    sink.write(header_of(snapshot.shapes[0], snapshot.dtypes[0]))
    sink.writelines(snapshot.dense(0))
