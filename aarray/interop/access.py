"""Getting values in and out: holds, snapshots and `copy_from`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import aarray_engine as engine
from aarray.core import (
    dispatch,
    dtypes,
    fperrors,
    geometry,
    host,
    jobs,
    placement,
    storage,
    submission,
    transfer,
)
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.handle import is_array, known_shape
from aarray.core.holding import PlainHold, read_only

if TYPE_CHECKING:
    from aarray.array import Array

T = TypeVar("T")
NDArray = np.ndarray[Any, Any]

#: The collector walks new lists with the GIL held, whichever thread built them.
_MAX_QUIET_NUMBERS, _MAX_QUIET_ROWS = 1_000_000, 100_000
_INSTEAD_OF_HOLDS = 'Use x.scipy(), x.data or x.tostype("default"), and write with aa.copyto.'


def hold(
    read: Iterable[Array] = (), write: Iterable[Array] = ()
) -> engine.Hold[tuple[NDArray, ...]]:
    """Hold several dense arrays together, in an ``async with`` or ``with`` block.

    The block gets a tuple of NumPy views, with those of `read` first. It takes one place in line,
    on entry, so it cannot deadlock as nested holds in different orders can. An array's failure is
    raised there. A view that is kept after the block is memory-safe, but no longer ordered.

    Parameters
    ----------
    read : iterable of Array
        Their views are read-only, and other readers go on meanwhile.
    write : iterable of Array
        The block is alone on these. An exception that leaves it fails them.

    Examples
    --------
    >>> x, y = aa.arange(3), aa.zeros(3, aa.int64)
    >>> async with aa.hold(read=[x], write=[y]) as (source, target):
    ...     target[...] = source[::-1]
    >>> await y.tolist()
    [2, 1, 0]
    """
    read, write = _arrays("read", read), _arrays("write", write)
    for x in (*read, *write):
        storage.require_dense("hold", x._chunk, _INSTEAD_OF_HOLDS)
    return hold_arrays(read, write, tuple)


def hold_one(x: Array, write: bool) -> engine.Hold[NDArray]:
    storage.require_dense("write" if write else "read", x._chunk, _INSTEAD_OF_HOLDS)
    return hold_arrays([] if write else [x], [x] if write else [], lambda views: views[0])


def _arrays(argument: str, given: Iterable[Array]) -> list[Array]:
    arrays = [None] if is_array(given) else list(given)
    found = [x for x in arrays if is_array(x)]
    if len(found) != len(arrays):
        raise TypeError(f"hold: {argument} must be a list of Array")
    return found


def hold_arrays(
    read: Sequence[Array],
    write: Sequence[Array],
    present: Callable[[list[NDArray]], T],
    name: str | None = None,
) -> engine.Hold[T]:
    for x in write:
        x._require_writable("a write hold")
    if (gpu := next(filter(None, (x.device.gpu for x in (*read, *write))), None)) is not None:
        placement.require_together("hold", (*read, *write))
        gpu.require_health()
        return engine.Hold(
            [x._chunk for x in read],
            [x._chunk for x in write],
            lambda: present([x._chunk.data(x._view).view() for x in (*read, *write)]),
            stream=gpu.holds,
        )
    return PlainHold(
        [(x._chunk, x._view) for x in read], [(x._chunk, x._view) for x in write], present, name
    )


def read_blocking(name: str, x: Array, convert: Callable[[NDArray], T]) -> T:
    """Wait for `x` on this thread and return `convert(values)`, which must not keep them."""
    x = transfer.on_host(name, x)
    with engine.Hold([x._chunk], [], lambda: read_only(x._chunk.data(x._view)), name) as values:
        return convert(values)


def snapshot_blocking(name: str, x: Array, dtype: Any = None) -> NDArray:
    def copy(values: NDArray) -> NDArray:
        host.warn_of_copy(name, values.nbytes, "Use `await x.numpy()`, or a read hold.")
        return np.array(values, dtype, order="C")

    return read_blocking(name, x, copy)


def snapshot(x: Array, out: NDArray | None) -> engine.Task[NDArray]:
    if out is not None:
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise TypeError("numpy: out must be a writable NumPy array")
        if out.shape != x.shape:
            raise ValueError(f"numpy: the array has shape {x.shape}, but out has {out.shape}")
        wanted = dtypes.as_dtype(out.dtype, "numpy", any_order=True)
        dtypes.require_same_kind_cast("numpy", x.dtype, wanted)
    backend, is_copy = as_device("cpu", "numpy").backend, x._chunk.is_sparse
    is_download = x.device.gpu is not None and x.stype == "default"

    def copy(values: Buffer) -> NDArray:
        if out is not None:
            _copy_foreign("numpy", backend, out, values)
            return out
        if is_download or (is_copy and values.flags.owndata):
            values.flags.writeable = True
            return values  # type: ignore[no-any-return]
        target = np.empty(values.shape, values.dtype)
        backend.copy(target, values)
        return target

    return dispatch.fetch("numpy", x, copy, droppable=out is None)


def item(x: Array) -> engine.Task[Any]:
    if known_shape(x) is not None and x.size != 1:
        raise ValueError(f"item: needs exactly one element, not shape {x.shape}")
    return dispatch.fetch("item", x, lambda values: values.item())


def tolist(x: Array) -> engine.Task[Any]:
    convert = _nested_lists
    if (shape := x._shape) is not None:
        if math.prod(shape) > _MAX_QUIET_ROWS and engine.running_loop() is not None:
            _warn_of_lists(shape)
    elif engine.running_loop() is not None:  # The size is not known before its turn.

        def convert(values: NDArray) -> Any:
            _warn_of_lists(values.shape, engine.submitted_at())
            return _nested_lists(values)

    return dispatch.fetch("tolist", x, convert, cost=64)


def _warn_of_lists(shape: geometry.Shape, site: engine.Site | None = None) -> None:
    if math.prod(shape) > _MAX_QUIET_NUMBERS or math.prod(shape[:-1]) > _MAX_QUIET_ROWS:
        message = (
            f"tolist of shape {shape} makes so many objects that Python's garbage collector "
            "stalls the event loop. Use `await x.numpy()`, or convert a slice at a time."
        )
        engine.warn(message, engine.BlockingWarning, site)


def _nested_lists(values: NDArray) -> Any:
    """By pieces, because NumPy's `tolist` keeps the GIL, and so would stall the loop."""
    if values.size <= host.LIST_PIECE:
        return values.tolist()
    rows = host.LIST_PIECE * len(values) // values.size
    if not rows:
        return [_nested_lists(row) for row in values]
    result = []
    for start in range(0, len(values), rows):
        result += values[start : start + rows].tolist()
    return result


def copy_from(x: Array, source: Any) -> engine.Task[None]:
    if is_array(source):
        raise TypeError("copy_from: takes NumPy data. Between arrays, use aa.copyto.")
    x._require_writable("copy_from")
    storage.require_dense("copy_from", x._chunk, "Use aa.copyto(x, aa.asarray(h, copy=False)).")
    values, dtype = host.to_numpy("copy_from", source)
    if isinstance(source, list | tuple) and isinstance(host.first_leaf(source), np.ndarray):
        host.warn_of_copy("copy_from", values.nbytes, "Copy each ndarray into its own row.")
    dtypes.require_same_kind_cast("copy_from", dtype, x.dtype)
    geometry.require_broadcast("copy_from", values.shape, x.shape)
    chunk, gpu = x._chunk, x.device.gpu

    def copy(target: Buffer) -> None:
        if gpu is None:
            _copy_foreign("copy_from", chunk.device.backend, target, values)
        else:
            gpu.transfer(target, values)

    reads = () if chunk.is_covered_by(x._view) else (chunk,)
    job = jobs.Call(copy, [x._ref()])
    stream = None if gpu is None else gpu.uploads
    return submission.submit("copy_from", job, reads, (x,), stream=stream)


def _copy_foreign(name: str, backend: Backend, target: Buffer, source: Buffer) -> None:
    """One side is the user's memory, which may overlap the other and have another dtype."""
    if np.may_share_memory(target, source):
        source = source.copy()
    fperrors.run(name, backend.copy, target, source)
