"""Safetensors. Its package parses and checks the header.

The values are moved here. The package would copy them all at once with the GIL held, could not
map them, and could not let go of an array during a slow write.
"""

from __future__ import annotations

import itertools
import math
import os
import struct
from typing import Any

from aarray.core import dtypes
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot, little_endian
from aarray.io.source import Contents, Entry, Source, shown
from aarray.sparse.parts import DENSE

_CODES = {
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"},
}
_DTYPES = {code: name for name, code in _CODES.items()}
_RESERVED_NAME = "__metadata__"
_MAX_HEADER = 100_000_000  # The package's limit.

#: Each tensor's name, code and shape, and the metadata.
_Description = tuple[list[Any], dict[str, str] | None]


def is_start(head: bytes) -> bool:
    return head[8:9] == b"{" and int.from_bytes(head[:8], "little") <= _MAX_HEADER


def read(source: Source) -> Contents:
    length = source.read(8, "the header")
    header = length + source.read(int.from_bytes(length, "little"), "the header")
    names: list[str] = []
    entries: list[Entry | None] = []
    tensors, metadata = _described(source, header)
    # The format allows no gaps, so the order and the sizes give the offsets.
    for name, code, shape in tensors:
        what = f"array {shown(name)}"
        if code not in _DTYPES:
            raise source.error(f"holds {what} as {code}, a dtype that aarray lacks")
        dtype = little_endian(dtypes.as_dtype(_DTYPES[code], "load"))
        names.append(name)
        entries.append(Entry(DENSE, shape, (source.section(shape, dtype, what),)))
    return Contents("safetensors", entries, names, metadata)


def _described(source: Source, header: bytes) -> _Description:
    import tempfile

    try:
        import safetensors
    except ImportError as error:
        raise ImportError(
            f"{source.label} is a safetensors file. Reading it needs the extra: "
            'pip install "aarray[safetensors]"'
        ) from error

    def describe(path: str) -> _Description:
        opened: Any = safetensors.safe_open
        try:
            with opened(path, framework="numpy") as file:
                slices = ((name, file.get_slice(name)) for name in file.offset_keys())
                tensors = [(name, x.get_dtype(), tuple(x.get_shape())) for name, x in slices]
                return tensors, file.metadata()
        except safetensors.SafetensorError as error:
            raise source.error(
                f"is truncated or damaged: for its header and the {source.end - len(header)} "
                f"bytes after byte {len(header)}, safetensors reports {shown(str(error))}"
            ) from None

    if source.path is not None and source.path.isprintable():
        described = describe(source.path)
        # Another process may have replaced the file since we opened it.
        if os.path.samestat(os.stat(source.path), os.fstat(source.file.fileno())):
            return described
    # Without the values, the package takes only a path. A hole stands in for them.
    with tempfile.TemporaryDirectory(prefix="aarray-") as folder:
        path = os.path.join(folder, "header")
        with open(path, "wb") as file:
            file.write(header)
            file.truncate(source.end - source.start)
        return describe(path)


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
    if snapshot.metadata is not None:  # The package gives it in an order that varies.
        fields.insert(0, encode({_RESERVED_NAME: dict(sorted(snapshot.metadata.items()))}))
    header = ("{" + ",".join(field[1:-1] for field in fields) + "}").encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _MAX_HEADER:
        raise ValueError(f"save: safetensors cannot hold a header of {len(header)} bytes. npz can.")
    sink.write(struct.pack("<Q", len(header)) + header)
    for at in order:
        sink.writelines(snapshot.dense(at))
