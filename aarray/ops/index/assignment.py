"""`assign`, which writes several arrays, or parts of them: all as one operation, or none."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import aarray_engine as engine
from aarray.core import mappings, placement, storage
from aarray.core.devices import Backend, Buffer
from aarray.ops.elementwise import copying
from aarray.ops.index import index_kernels, indexing
from aarray.ops.index.selection import SCATTER, SCATTER_ADD, Selection

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike


def assign(
    targets: Iterable[Array] | Mapping[Any, Array],
    sources: Iterable[ArrayLike] | Mapping[Any, ArrayLike],
    req: Literal["write", "add"] = "write",
    *,
    at: Sequence[object] | Mapping[Any, object] | None = None,
) -> engine.Task[None]:
    """Write, or add, each source to its target: all as one operation, or none.

    Use it to update state that requests share. Every source and index is read before any target
    changes. If one has failed, or an index is out of range, the task raises and the targets stay as
    they were.

    Parameters
    ----------
    targets, sources : list or mapping
        Two lists of one length, or two mappings with the same keys in any order. Each source
        broadcasts to its target.
    req : {"write", "add"}
        Whether to overwrite the targets or add to them.
    at : list or mapping, optional
        For each target, what ``target[index] = source`` takes as its index, or None for all of it.
        A mapping may leave out the whole ones. An element that is named twice gets the last of its
        values, or with "add" both. A sparse target takes no list or array as an index.

    Returns
    -------
    Task
        It ends when the targets have been written.

    Raises
    ------
    ValueError, TypeError, IndexError
        At the call, if the sources do not fit the targets, or an index that is not an `Array` is
        out of range.

    Warns
    -----
    RuntimeWarning
        If a target is a temporary copy, as ``x[[1]]`` is. Give such an index as `at`.

    Examples
    --------
    >>> w, b = aa.zeros(3), aa.zeros(1)
    >>> await aa.assign([w, b], [5, 1], at=[[0, 2], None])
    >>> await w.tolist(), await b.tolist()
    ([5.0, 0.0, 5.0], [1.0])
    """
    task, unused = _submit(targets, sources, req, at)
    del targets  # An array that only this list held is gone now.
    if any(ref() is None for ref in unused):
        engine.warn(
            "assign: a target is a temporary copy, as x[[1]] or x[mask] is, so nobody can read "
            "what is written to it. To change a part of x, use assign([x], [values], at=[index]).",
            RuntimeWarning,
        )
    return task


def _submit(
    targets: Any, sources: Any, req: str, at: Any
) -> tuple[engine.Task[None], list[weakref.ref[Array]]]:
    """The task, and the targets that may be temporary copies."""
    entries = copying.assignments(targets, sources, req)
    unused = [
        weakref.ref(x if x._base is None else x._base)
        for _, x, _ in entries
        if x._chunk.last_version <= 0 and not x._chunk.exposed
    ]
    if at is None:
        return copying.assign_all(entries, req), unused
    placement.require_together("assign", [target for _, target, _ in entries])
    whole, patches, patched = [], [], set()
    for (call, target, source), key in zip(entries, _keys(targets, len(entries), at), strict=True):
        part = target if key is None else indexing.locate(call, target, key)
        if isinstance(part, Selection) or target._chunk in patched:  # Patches are written last.
            storage.require_dense(call, target._chunk, 'Write to a copy from x.tostype("default").')
            patches.append(_patch(indexing.as_selection(call, part), source, req))
            patched.add(target._chunk)
        else:
            whole.append((call, part, source))
    return copying.assign_all(whole, req, patches), unused


def _keys(targets: Any, count: int, at: Any) -> Sequence[Any]:
    if mappings.is_by_name(targets) and isinstance(at, Mapping):
        return mappings.values_for(
            "assign", "the indices", targets, dict.fromkeys(targets) | {**at}
        )
    if mappings.is_by_name(targets) or not isinstance(at, list | tuple):
        raise TypeError(
            "assign: at must be a list with an index for each target, as in at=[index], or a "
            "mapping if the targets are"
        )
    if len(at) != count:
        raise ValueError(
            f"assign: got {count} targets but {len(at)} indices. Give one for each, as in "
            "at=[[1, 2]] for two rows, or at=[(1, 2)] for an element."
        )
    return at


def _patch(part: Selection, source: Array, req: str) -> copying.Patch:
    op = SCATTER_ADD if req == "add" else SCATTER
    inputs = placement.together("assign", (part.fitted(source), *part.indices), part.x.device)
    parameters = {"kernel": op.kernel, **part.parameters}
    return copying.Patch(_prepare, [part.x], inputs, parameters, part.work(op))


def _prepare(
    backend: Backend, x: Buffer, values: Buffer, *indices: Buffer, kernel: Any, **parameters: Any
) -> list[copying.Write]:
    index_kernels.check_write(backend, x, values, *indices, **parameters)
    key = (*[slice(None)] * parameters["axis"], *indices)
    return [(x, key, partial(kernel, backend, x, values, *indices, **parameters))]
