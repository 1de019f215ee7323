"""`save`."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import host, quantized
from aarray.core.handle import Handle, is_array
from aarray.io import files, formats
from aarray.io.snapshot import Snapshot
from aarray.io.source import Progress, shown

if TYPE_CHECKING:
    from aarray.core.quantized import QuantizedWeight
    from aarray.core.types import ArrayLike, SupportsDLPack


def save(
    target: str | os.PathLike[Any] | IO[bytes],
    arrays: Mapping[str, ArrayLike | SupportsDLPack | QuantizedWeight]
    | Sequence[ArrayLike | SupportsDLPack]
    | SupportsDLPack
    | np.generic,
    format: str | None = None,
    *,
    metadata: Mapping[str, str] | None = None,
) -> engine.Task[None]:
    """Write a dict, a list or one array, with the values that they have at this call.

    Parameters
    ----------
    target : path or binary file
        A path is replaced atomically and durably. The new file has the old one's permissions, and
        its owner where that is allowed, and a symbolic link is followed. An open file is written in
        place, flushed and left open.
    arrays : mapping, list or array
        Those of NumPy, PyTorch and other libraries with DLPack are copied at the call. A Python
        float in a dict takes the default float. A GPU's arrays are recorded as the CPU's.
    format : {"params", "v2", "v3", "npz", "npy", "safetensors"}, optional
        By default, the target's suffix. :doc:`/files` says what each can hold.
    metadata : mapping of str to str, optional
        Text by name, for a safetensors file. `load_metadata` reads it.

    Returns
    -------
    Task
        It ends when the file is complete. Cancelling a wait for it does not stop the save.

    Raises
    ------
    ValueError
        At the call, if the format is unknown or cannot hold the arrays or the metadata.
    TypeError
        At the call, if a name or the metadata is not text, or a value is not an array.
    OverloadedError
        At a call on an event loop, if pending saves add up to ``max_pending_bytes``. A plain
        thread waits instead. Saves do not count in ``pending_bytes``, so never hold up `ready`.
    OSError
        At the wait, if the file is read-only, or cannot be written or replaced.

    Notes
    -----
    A pipe, a device and a path that stands for an open file, such as ``/dev/stdout``, are written
    directly. Such a file is emptied first, unless the process has it open to append.

    Windows cannot sync a folder, so there a power cut just after a save may bring back the old
    file. Nor does it replace a file that is open or mapped: a save tries for about four seconds,
    and then raises `PermissionError`.

    An npz has each member's size in its header, which cnpy and Java's ``ZipInputStream`` need, if
    the target is a path, a ``BytesIO`` or a file on disk that does not append. In other streams the
    sizes follow each member. NumPy reads both. Sparse members and bfloat16 are written as MXNet 2
    writes them, with int64 indices. SciPy's ``load_npz`` reads ``{"": x}`` for a csr ``x``.

    Examples
    --------
    >>> await aa.save("model.safetensors", {"w": aa.ones(3)}, metadata={"step": "100"})
    """
    return engine.transfer("save", Save(target, arrays, format, metadata))


class Save(engine.Transfer):
    is_save = True
    progress: Progress | None = None

    def __init__(self, target: Any, arrays: Any, format: str | None, metadata: Any = None) -> None:
        self._target = target
        self._path = files.as_path("save", target)
        if self._path is None:
            files.require_binary("save", target, "write", "a path or a binary file")
            self.file = id(target)
        format = chosen_format(self._path or getattr(target, "name", None), format)
        self._writer = formats.WRITERS[format]
        metadata = None if metadata is None else _as_metadata(metadata, format)
        self._snapshot = snapshot = _snapshot(arrays)
        snapshot.metadata = metadata
        if (refusal := self._writer.refusal(snapshot)) is not None:
            others = [repr(x) for x in formats.SUFFIXES if not formats.WRITERS[x].refusal(snapshot)]
            remedy = f"Use {' or '.join(others)}." if others else "Rename it, and use 'npz'."
            raise ValueError(f"save: the format {format!r} cannot hold {refusal}. {remedy}")
        self.borrows, self.nbytes = snapshot.chunks, snapshot.nbytes

    def locate(self) -> Hashable:
        assert self._path is not None
        return files.identity(self._path)

    def let_go(self, var: Any) -> None:
        self._snapshot.let_go(var)

    def run(self) -> None:
        if self._path is not None:
            with files.replacing(self._path) as file:
                self._write(file)
        else:
            self._write(self._target)
            if hasattr(self._target, "flush"):
                self._target.flush()

    def _write(self, file: Any) -> None:
        sink = files.Sink(file, self._path is None, self.progress)
        self._writer.write(sink, self._snapshot)
        sink.flush()


def chosen_format(name: object, format: object) -> str:
    if format is None:
        suffix = os.path.splitext(name)[1][1:].lower() if isinstance(name, str) else None
        if suffix not in formats.SUFFIXES:
            listed = ", ".join(f".{suffix}" for suffix in formats.SUFFIXES)
            target = "a file with no name" if suffix is None else repr(name)
            raise ValueError(
                f"save: give a format for {target}, or end its name in one of {listed}"
            )
        return suffix
    if not isinstance(format, str) or format not in formats.WRITERS:
        listed = ", ".join(map(repr, formats.WRITERS))
        raise ValueError(f"save: format must be one of {listed}, not {format!r}")
    return format


def _as_metadata(given: Any, format: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise TypeError(f"save: metadata must be a dict of strings, not {type(given).__name__}")
    if given and format != "safetensors":
        raise ValueError(f"save: the format {format!r} cannot hold metadata. Use 'safetensors'.")
    for key, value in given.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(
                f"save: metadata holds only strings, not {shown(key)}: {shown(value)}. Use str or "
                "json.dumps."
            )
        _require_utf8("the metadata", key + value)
    return dict(given)


def _require_utf8(what: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        odd = text[error.start]
        raise ValueError(f"save: {what} has {odd!r}, which UTF-8 cannot encode") from None


def _snapshot(arrays: Any) -> Snapshot:
    if isinstance(arrays, Mapping):
        arrays = quantized.split("save", arrays)
        names, values = list(arrays), list(arrays.values())
        try:
            _require_utf8("a name", "".join(names))
        except TypeError:
            odd = next(name for name in names if not isinstance(name, str))
            raise TypeError(f"save: names must be strings, not {odd!r}") from None
    elif type(arrays) is quantized.QuantizedWeight:
        raise TypeError('save: a QuantizedWeight needs a name. Save {"weight": weight}.')
    elif isinstance(arrays, list | tuple):
        names, values = None, list(arrays)
    elif is_array(arrays):
        return Snapshot([arrays], None, is_single=True)
    elif isinstance(arrays, np.generic) or hasattr(arrays, "__dlpack__"):
        return Snapshot([host.on_cpu("save", arrays, None)], None, is_single=True)
    else:
        raise TypeError(f"save: expected a dict, a list or an array, not {type(arrays).__name__}")
    copied = largest = 0
    for at in [at for at, value in enumerate(values) if not isinstance(value, Handle)]:
        name = f"save: array {at if names is None else shown(names[at])}"
        if names is None and host.scalar_type(values[at]):
            raise TypeError(f"{name} is a number. To save a list as one array, use aa.asarray.")
        values[at] = x = host.on_cpu(name, values[at], None)
        copied, largest = copied + x.nbytes, max(largest, x.nbytes)
    if copied > largest:
        host.warn_of_copy("save", copied, "Share NumPy's arrays with aa.asarray(h, copy=False).")
    return Snapshot(values, names, is_single=False)
