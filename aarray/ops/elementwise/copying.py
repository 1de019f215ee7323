"""Copies and casts, and `assign`, which writes several arrays or none."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

import aarray_engine as engine
from aarray.core import (
    dispatch,
    dtypes,
    fperrors,
    geometry,
    host,
    mappings,
    placement,
    storage,
    submission,
)
from aarray.core.chunk import Chunk, Ref, may_overlap
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer, Device, as_device
from aarray.core.dtypes import DType
from aarray.core.expressions import Code
from aarray.core.geometry import Shape
from aarray.core.gradients import Rule
from aarray.core.handle import array_of, is_array, view_of
from aarray.core.operators import Elementwise, relative_cost
from aarray.ops.elementwise.typing_rules import ALL, promoted

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike

COPY = Elementwise("copy", None, promoted(ALL), grad=Rule(lambda g: g), code=Code("{0}", "{0}"))


def filled(shape: Shape, dtype: DType, device: Device, source: Array) -> Array:
    """A new array that holds `source`, broadcast and cast. A sparse one of that shape stays so."""
    if source._chunk.is_sparse and source.shape == shape:
        return dispatch.elementwise(
            COPY, (source,), source._chunk.storage.like(source, dtype, device)
        )
    return dispatch.elementwise(COPY, (source,), array_of(Chunk(shape, dtype, device)))


@deferrable
def copy(x: ArrayLike, /, *, order: str | None = "C") -> Array:
    """A new array with the same values, on the same device.

    The copy takes its place in line, so later writes to `x` do not show in it.

    Parameters
    ----------
    x : array_like
        What to copy. The copy of a sparse array is sparse.
    {order}
    """
    geometry.require_row_major("copy", order)
    if not is_array(x):
        return host.copied("copy", x, device=as_device(None, "copy"))
    return filled(x.shape, x.dtype, x.device, x)


@deferrable_with(
    lambda given: bool(given["copy"]) or getattr(given["x"], "_dtype", None) is not None
)
def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """Cast an array to another dtype.

    Parameters
    ----------
    x : array_like
        The values. A sparse array stays sparse.
    dtype : dtype
        The result's dtype. Floats that become integers are rounded towards zero.
    copy : bool
        With False, the result is `x` itself if it has that dtype and device already.
    device : str, optional
        Where the result is kept. By default, on the device of `x`.

    Raises
    ------
    TypeError
        At the call, for a cast from complex to real, where NumPy warns. Use `real` or `abs`.

    Examples
    --------
    >>> await aa.astype([1.7, -1.7], aa.int32).tolist()
    [1, -1]
    """
    x = host.as_array("astype", x)
    dtype = dtypes.as_dtype(dtype, "astype")
    place = x.device if device is None else as_device(device, "astype")
    if not copy and dtype == x.dtype and place is x.device:
        return x
    dtypes.require_cast("astype", x.dtype, dtype)
    return filled(x.shape, dtype, place, x)


def copyto(dst: Array, src: ArrayLike, /) -> Array:
    """Overwrite an array with other values, in call order.

    Parameters
    ----------
    dst : Array
        The array or view to write to.
    src : array_like
        The values, which broadcast to the shape of `dst`. They may overlap it.

    Returns
    -------
    Array
        `dst`, so that the write can be awaited. NumPy returns None.

    Raises
    ------
    TypeError
        At the call, if the cast would lower the kind, as that from float to integer does.
    ValueError
        At the call, if `src` does not broadcast or `dst` is read-only.
    """
    return store("copyto", dst, _source("copyto", dst, src))


def store(name: str, target: Array, source: Array) -> Array:
    """Write `source` over `target`, with any cast."""
    target._require_writable(name)
    if source._chunk is target._chunk and source._view == target._view:
        return target
    dtypes.require_cast(name, source.dtype, target.dtype)
    return dispatch.elementwise(COPY, (fitted(name, source, target.shape),), target)


def fitted(name: str, source: Array, shape: Shape) -> Array:
    """`source`, checked to broadcast to `shape`, less the leading axes of 1 that NumPy allows."""
    extra = source.ndim - len(shape)
    if extra > 0 and set(source.shape[:extra]) == {1}:
        view = source._geometry()
        source = view_of(source, view.moved(view.shape[extra:], view.strides[extra:]))
    geometry.require_broadcast(name, source.shape, shape)
    return source


def require_target(name: str, target: object) -> None:
    if not is_array(target):
        raise TypeError(f"{name}: can write only to an Array, not to {type(target).__name__}")
    target._require_writable(name)


def require_out(name: str, out: object, shape: Shape, dtype: DType) -> None:
    """`out` must be able to take a result of this shape and dtype."""
    if not is_array(out):
        raise TypeError(f"{name}: out must be an Array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"{name}: the result has shape {shape}, but out has {out.shape}")
    dtypes.require_same_kind_cast(name, dtype, out.dtype)
    out._require_writable(name)


def _source(name: str, target: Array, value: Any) -> Array:
    """`value` as an array that can be cast to the target's dtype without a change of kind."""
    require_target(name, target)
    _, source = host.as_operands(name, (target, value), uploads=False)
    if not is_array(source):
        dtype = dtypes.promote(name, (target.dtype, host.operand_type(source)))
        source = host.on_cpu(name, source, dtype)
    dtypes.require_same_kind_cast(name, source.dtype, target.dtype)
    return source


#: The call's name for errors, a target, and a source that can be cast to it.
Assignment = tuple[str, "Array", "Array"]
#: A buffer, the index of some of its elements, and the function that writes those.
Write = tuple[Buffer, Any, Callable[[], object]]


class Patch(NamedTuple):
    """The part of an `assign` that changes only some elements of dense arrays.

    `prepare(backend, *targets, *inputs, **parameters)` does whatever can fail, and changes nothing.
    """

    prepare: Callable[..., Sequence[Write]]
    targets: Sequence[Array]
    inputs: Sequence[Array]
    parameters: dict[str, Any]
    work: float = math.inf
    other_reads: Sequence[Array] = ()  # Sparse arrays, which `prepare` reads for itself.


def assign_whole(targets: Any, sources: Any, req: str = "write") -> engine.Task[None]:
    """`aa.assign`, for whole arrays."""
    return assign_all(assignments(targets, sources, req), req)


def assignments(targets: Any, sources: Any, req: str) -> list[Assignment]:
    """Pair two lists, or two mappings."""
    if req not in ("write", "add"):
        raise ValueError(f"assign: req must be 'write' or 'add', not {req!r}")
    if is_array(targets) or is_array(sources) or isinstance(sources, np.ndarray):
        raise TypeError("assign: takes lists, as in assign([target], [source])")
    if mappings.is_by_name(targets) and mappings.is_by_name(sources):
        calls = [f"assign, for {name!r}" for name in targets]
        values = mappings.values_for("assign", "the sources", targets, sources)
        targets = list(targets.values())
    elif any(mappings.is_by_name(each) and each for each in (targets, sources)):
        raise TypeError("assign: takes two lists or two mappings, and not one of each")
    else:
        targets, values = list(targets), list(sources)
        calls = ["assign"] * len(targets)
    if len(targets) != len(values):
        raise ValueError(f"assign: got {len(targets)} targets but {len(values)} sources")
    entries = []
    for call, target, value in zip(calls, targets, values, strict=True):
        source = _source(call, target, value)
        if req == "add":
            dtypes.promote(call, (target.dtype, source.dtype))
        entries.append((call, target, source))
    return entries


def assign_all(
    entries: Sequence[Assignment], req: str, patches: Sequence[Patch] = (), name: str = "assign"
) -> engine.Task[None]:
    """Make the assignments and then the patches: all as one operation, or none."""
    targets = [target for _, target, _ in entries]
    sources = [fitted(call, source, target.shape) for call, target, source in entries]
    placement.require_together(name, targets)
    placed = placement.together(name, sources, placement.home(targets))
    pairs = list(zip(targets, placed, strict=True))

    reads = [source._chunk for source in placed]
    reads += (t._chunk for t in targets if req == "add" or not t._chunk.is_covered_by(t._view))
    if sparse := storage.of((*targets, *placed)):
        job, work = sparse.assignment(pairs, req == "add"), math.inf
    else:
        job = Assign(pairs, req == "add")
        work = sum(target.size * relative_cost(target.dtype) for target in targets)
    for patch in patches:
        cast(Assign, job).add(patch)
        targets += patch.targets
        reads += (x._chunk for x in (*patch.targets, *patch.inputs, *patch.other_reads))
        work += patch.work
    writes = list(dict.fromkeys(target._chunk for target in targets))
    if (
        work <= dispatch.INLINE_WORK
        and not (patches or fperrors.can_raise())  # A failure inline would mark the targets.
        and engine.run_now(name, job.run, (), reads, writes)
    ):
        return engine.completed(None)
    return submission.submit(name, job, reads, targets, work=work / dispatch.INLINE_WORK)


class Assign(submission.ArrayJob):
    """`assign` on dense chunks. A subclass says how to read, restore and write sparse ones."""

    __slots__ = ("_accumulates", "_pairs", "_patches", "_writing")

    all_or_none = can_replay = True

    def __init__(self, pairs: Sequence[tuple[Array, Array]], accumulates: bool) -> None:
        self._pairs = [((x._chunk, x._view), (y._chunk, y._view)) for x, y in pairs]
        self._patches: list[tuple[Callable[..., Sequence[Write]], list[Ref], list[Ref], Any]] = []
        self._accumulates = accumulates
        self._writing = False

    def add(self, patch: Patch) -> None:
        targets, inputs = ([x._ref() for x in each] for each in (patch.targets, patch.inputs))
        self._patches.append((patch.prepare, targets, inputs, patch.parameters))

    def run(self) -> None:
        self._writing = False
        _, targets = self.shown()
        written = {target[0] for target in targets}
        exposed = [target for target in targets if target[0].exposed]

        def changes(source: Ref) -> bool:
            return source[0] in written or any(may_overlap(source, ref) for ref in exposed)

        work = []
        for target, source in self._pairs:
            if not target[0].is_sparse:
                target[0].data(target[1])  # Allocates, so that no write fails for lack of memory.
            work.append((target, self._read(source, changes(source))))
        writes: list[Write] = []
        for prepare, patched, inputs, parameters in self._patches:
            backend = patched[0][0].device.backend
            backend.prepare()
            buffers = [chunk.data(view) for chunk, view in patched]
            buffers += (Assign._read(self, ref, changes(ref)) for ref in inputs)
            writes += prepare(backend, *buffers, **parameters)
        can_raise = fperrors.can_raise()
        undo = [self._undo(*item) for item in work if can_raise or item[0][0].is_sparse]
        undo += (partial(x.__setitem__, key, x[key]) for x, key, _ in writes if can_raise)
        try:
            fperrors.run("assign", self._write_all, work)
            for _, _, write in writes:
                self._writing = True
                fperrors.run("assign", write)
        except Exception:
            for restore in undo:
                restore()
            self._writing = self._writing and not can_raise
            raise

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        sources, targets = [y for _, y in self._pairs], [x for x, _ in self._pairs]
        for _, patched, inputs, _ in self._patches:
            sources += inputs
            targets += patched
        return sources, targets

    def _read(self, source: Ref, changes: bool) -> Any:
        values = source[0].data(source[1])
        return values.copy() if changes else values

    def _undo(self, target: Ref, value: Any) -> Callable[[], object]:
        dense = target[0].data(target[1])
        return partial(dense.__setitem__, ..., dense.copy())

    def _write_all(self, work: Sequence[tuple[Ref, Any]]) -> None:
        self._writing = True
        for (chunk, view), values in work:
            backend, target = chunk.device.backend, chunk.data(view)
            if self._accumulates:
                total = dtypes.promote("assign", (target.dtype, values.dtype))
                accumulate(backend, target, values, total)
            else:
                backend.copy(target, values)

    def has_written(self) -> bool:
        return self._writing


def accumulate(backend: Backend, target: Buffer, values: Buffer, total: DType | None) -> None:
    """Add `values` to `target`, computing in `total`."""
    xp = backend.xp
    target = xp.atleast_1d(target)
    if values.shape != target.shape:
        values = xp.broadcast_to(values, target.shape)

    def add(part: slice) -> None:
        xp.add(target[part], values[part], out=target[part], dtype=total, casting="unsafe")

    backend.spread(add, len(target), target.size)
