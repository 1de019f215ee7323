"""Chooses a format: to read by a file's first bytes, to write by name."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

from aarray.io import npy, npz, params, shards, tensors
from aarray.io.files import Sink
from aarray.io.snapshot import Snapshot
from aarray.io.source import Contents, Source

#: What people take for a file of arrays, by its first bytes.
_FOREIGN = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the file itself. Run `git lfs pull`.",
    (b"\x1f\x8b\x08",): "compressed with gzip. Unpack it first.",
    (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"): "a pickle, and aarray never unpickles",
}
_MAGICS = (params.MAGIC, npy.MAGIC, *npz.MAGICS)


def is_index(source: Source) -> bool:
    head = source.head()
    return shards.is_index(head) and not tensors.is_start(head)


def contents(source: Source, wanted: Container[str] | None = None) -> Contents:
    """Reads only headers, and leaves `source` after what they describe.

    The entry of a name that is not `wanted` may be None.
    """
    head = source.head()
    if tensors.is_start(head):  # First, since its header's length may equal MXNet's magic number.
        return tensors.read(source)
    if head.startswith(params.MAGIC):
        return params.read(source)
    if head.startswith(npy.MAGIC):
        return npy.read(source)
    if head.startswith(npz.MAGICS):
        found = npz.read(source, wanted)
        source.seek(source.end)
        return found
    if not head:
        raise source.error(f"is empty{f' from byte {source.start} on' if source.start else ''}")
    for magics, kind in _FOREIGN.items():
        if head.startswith(magics):
            raise source.error(f"is {kind}")
    if any(magic.startswith(head) for magic in _MAGICS):
        raise source.error(f"is truncated: it ends at byte {source.end}, in its header")
    is_json = (source.path or "").endswith(".json") and not shards.is_index(head)
    raise source.error(
        f"is not a params, npy, npz or safetensors file: it has {head[:16]!r} at byte "
        f"{source.start}" + (". A checkpoint's index must start with '{'." if is_json else "")
    )


class Writer(NamedTuple):
    #: What the format cannot hold of these arrays, if anything.
    refusal: Callable[[Snapshot], str | None]
    write: Callable[[Sink, Snapshot], None]


def _params(layout: int | None) -> Writer:
    return Writer(partial(params.refusal, layout=layout), partial(params.write, layout=layout))


SUFFIXES = ("params", "npz", "npy", "safetensors")
WRITERS = {
    "params": _params(None),
    "npz": Writer(npz.refusal, npz.write),
    "npy": Writer(npy.refusal, npy.write),
    "safetensors": Writer(tensors.refusal, tensors.write),
    "v2": _params(params.V2),
    "v3": _params(params.V3),
}
