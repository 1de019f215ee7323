"""Safetensors: the length of a JSON header, that header, and the values with no gaps.

Its own package would copy the values all at once with the GIL held, could not map them, and could
not let go of an array during a slow write. It reads a header alone only from a path.
"""

from __future__ import annotations

import functools
import itertools
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from aarray.core import dtypes
from aarray.core.dtypes import DType
from aarray.core.geometry import MAX_DIMENSIONS, Shape
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot, little_endian
from aarray.io.source import Contents, Entry, Source, Unloadable, shown
from aarray.sparse.parts import DENSE

_CODES = {
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"},
}
_DTYPES = {code: name for name, code in _CODES.items()}
#: By ml_dtypes' names.
_FLOAT8 = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_RESERVED_NAME = "__metadata__"
_MAX_HEADER = 100_000_000  # The package's limit.


class _Tensor(NamedTuple):
    start: int
    stop: int
    name: str
    code: str
    shape: Shape


def is_start(head: bytes) -> bool:
    is_object = len(head) > 8 and head[8:].lstrip(b" \t\r\n")[:1] in (b"{", b"")
    return is_object and int.from_bytes(head[:8], "little") <= _MAX_HEADER


def read(source: Source) -> Contents:
    fields = _header(source)
    metadata = fields.pop(_RESERVED_NAME, None)
    if metadata is not None and not (
        isinstance(metadata, dict) and all(isinstance(x, str) for x in metadata.values())
    ):
        raise source.error(f"is damaged: its metadata {shown(metadata)} is not text by name")
    tensors = sorted(_tensor(source, name, field) for name, field in fields.items())
    first = source.position
    entries: list[Entry | Unloadable | None] = []
    for tensor in tensors:
        if tensor.start != source.position - first:
            raise source.error(
                f"is damaged: array {shown(tensor.name)} starts at offset {tensor.start}, but "
                f"the values before it end at {source.position - first}"
            )
        entries.append(_entry(source, tensor))
    if source.position != source.end:
        raise source.error(
            f"is damaged: its values end at byte {source.position}, but it goes on to {source.end}"
        )
    return Contents("safetensors", entries, [tensor.name for tensor in tensors], metadata)


def _header(source: Source) -> dict[str, Any]:
    import json

    text = source.read(int.from_bytes(source.read(8, "the header"), "little"), "the header")
    try:
        # A hook in Python lets other threads have the GIL during a long header.
        fields = json.loads(text.decode(), object_hook=lambda fields: fields)
    except (RecursionError, ValueError) as error:
        raise source.error(f"is damaged: its header is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise source.error(f"is damaged: its header is {shown(fields)}, not a JSON object")
    return fields


def _tensor(source: Source, name: str, field: Any) -> _Tensor:
    match field:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [start, stop]} if (
            len(shape) <= MAX_DIMENSIONS
            and all(type(n) is int and 0 <= n < 2**64 for n in (*shape, start, stop))
            and start <= stop
        ):
            return _Tensor(start, stop, name, code, tuple(shape))
    raise source.error(f"is damaged: its header describes array {shown(name)} as {shown(field)}")


def _entry(source: Source, tensor: _Tensor) -> Entry | Unloadable:
    """Skips the tensor's values."""
    what, nbytes = f"array {shown(tensor.name)}", tensor.stop - tensor.start
    if tensor.code not in _DTYPES and tensor.code not in _FLOAT8:
        source.skip(nbytes, f"the values of {what}")
        problem = f"holds {what} as {shown(tensor.code)}, which aarray lacks"
        return Unloadable(problem, nbytes, tensor.shape, tensor.code)
    if tensor.code in _FLOAT8:  # It loads twice as wide.
        source.require_shape(tensor.shape, np.dtype(np.uint16), what)
    section = source.section(tensor.shape, _dtype(tensor.code), what)
    if section.nbytes != nbytes:
        raise source.error(
            f"is damaged: {what} has {nbytes} bytes, but {tensor.code} of shape "
            f"{shown(tensor.shape)} needs {section.nbytes}"
        )
    return Entry(DENSE, tensor.shape, (section,))


@functools.cache
def _dtype(code: str) -> DType:
    if code in _DTYPES:
        return little_endian(dtypes.as_dtype(_DTYPES[code], "load"))
    import ml_dtypes  # Slow to import.

    dtype: DType = np.dtype(getattr(ml_dtypes, _FLOAT8[code]))
    return dtype


def refusal(snapshot: Snapshot) -> str | None:
    if snapshot.names is None:
        return "arrays that have no names, as a dict's have"
    if snapshot.stypes:
        return f"{snapshot.label(min(snapshot.stypes))}, which is sparse"
    if _RESERVED_NAME in snapshot.names:
        return f"the name {_RESERVED_NAME!r}"
    return snapshot.with_other_dtype(_CODES)


def write(sink: Sink, snapshot: Snapshot) -> None:
    import json

    assert snapshot.names is not None
    names, shapes, types = snapshot.names, snapshot.shapes, snapshot.dtypes
    codes = {dtype: _CODES[dtype.name] for dtype in set(types)}
    # The widest first, so that every array is aligned.
    order = sorted(range(len(snapshot)), key=lambda at: -types[at].itemsize)
    ends = itertools.accumulate(
        (math.prod(shapes[at]) * types[at].itemsize for at in order), initial=0
    )
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    # One at a time, since the encoder keeps the GIL.
    fields = [
        encode({names[at]: {"dtype": codes[types[at]], "shape": shapes[at], "data_offsets": span}})
        for at, span in zip(order, itertools.pairwise(ends), strict=True)
    ]
    if snapshot.metadata is not None:  # Sorted, so that equal content gives equal bytes.
        fields.insert(0, encode({_RESERVED_NAME: dict(sorted(snapshot.metadata.items()))}))
    header = ("{" + ",".join(field[1:-1] for field in fields) + "}").encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _MAX_HEADER:
        raise ValueError(f"save: safetensors cannot hold a header of {len(header)} bytes. npz can.")
    sink.write(struct.pack("<Q", len(header)) + header)
    for at in order:
        sink.writelines(snapshot.dense(at))
