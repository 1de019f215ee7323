"""The three primitives of indexing by arrays: gather, scatter and scatter-add.

Each works on `x[(slice(None),) * axis + indices]`. An index is an array of integers, which takes
one axis, or a mask, which takes as many as it has. The indices broadcast to a block, which stands
in the selection in place of their axes. The parameters `name` and `labels`, the user's numbers
for those axes, serve only error messages.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aarray.core import dispatch, dtypes, geometry
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, INT64
from aarray.core.geometry import Shape

#: The cost of following one index, which is likely to miss the cache.
INDEX_COST = 16
_PIECE = 1 << 16  # `add.at` keeps the GIL, so it gets this many elements at a time.
_WIDE_ROW = 1 << 12


def axes_taken(index: Any) -> int:
    return int(index.ndim) if index.dtype == BOOL else 1


def block_shape(name: str, shapes: Sequence[Shape]) -> Shape:
    try:
        return shapes[0] if len(shapes) == 1 else geometry.broadcast_shapes(name, *shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise IndexError(f"{name}: indices of shapes {listed} do not broadcast together") from None


def require_in_bounds(name: str, index: Buffer, length: int, label: int) -> None:
    """Compares Python integers, since a cast would wrap a huge uint64 into range."""
    for extreme in (int(index.min()), int(index.max())) if index.size else ():
        if not -length <= extreme < length:
            raise IndexError(
                f"{name}: index {extreme} is out of bounds for axis {label} with size {length}"
            )


def _checked_shape(
    backend: Backend, x: Buffer, indices: Sequence[Buffer], axis: int, name: str, labels: Shape
) -> Shape:
    """The shape of the selection, once the indices have proved valid."""
    xp = backend.xp
    shapes = [(int(xp.count_nonzero(i)),) if i.dtype == BOOL else i.shape for i in indices]
    block = block_shape(name, shapes)
    at = axis
    for index in indices:
        # As in NumPy, an index that is broadcast to nothing may hold anything.
        is_used = index.dtype != BOOL and (0 not in block or not index.ndim)
        if is_used and not backend.lies_within(index, -x.shape[at], x.shape[at]):
            require_in_bounds(name, index, x.shape[at], labels[at - axis])
        at += axes_taken(index)
    return (*x.shape[:axis], *block, *x.shape[at:])


def _as_positions(
    xp: Any, x: Buffer, indices: Sequence[Buffer], axis: int
) -> tuple[Buffer, list[Buffer]]:
    """A view of `x` and int64 indices that select the same. They are faster than masks."""
    first = indices[0]
    end = axis + first.ndim
    is_lone_mask = len(indices) == 1 and first.dtype == BOOL
    if is_lone_mask and x.flags.c_contiguous and first.shape == x.shape[axis:end]:
        return x.reshape(*x.shape[:axis], first.size, *x.shape[end:]), [xp.flatnonzero(first)]
    positions: list[Buffer] = []
    for index in indices:
        positions += xp.nonzero(index) if index.dtype == BOOL else [index.astype(INT64, copy=False)]
    return x, positions


def gather(backend: Backend, x: Buffer, *indices: Buffer, axis: int, **naming: Any) -> Buffer:
    if backend.xp is np and len(indices) == 1 and _is_small_take(x, indices[0], axis):
        with suppress(IndexError):  # The check below words it.
            return x.take(indices[0], axis)
    shape = _checked_shape(backend, x, indices, axis, **naming)
    return gather_valid(backend, x, indices, axis, shape)


def _is_small_take(x: Buffer, index: Buffer, axis: int) -> bool:
    """NumPy then checks and gathers in less time than it takes us to check."""
    return bool(
        index.dtype.kind == "i"
        and x.size
        and x.flags.c_contiguous
        and x.flags.aligned
        and INDEX_COST * index.size * (x.size // x.shape[axis]) < dispatch.INLINE_WORK
    )


def gather_valid(
    backend: Backend, x: Buffer, indices: Sequence[Buffer], axis: int, shape: Shape
) -> Buffer:
    """The selection, which has `shape`, by indices that have been checked."""
    xp, out = backend.xp, backend.empty(shape, x.dtype)
    if not out.size:
        return out
    x, positions = _as_positions(xp, x, indices, axis)
    if len(positions) > 1:
        positions = xp.broadcast_arrays(*positions)

    def pick(source: Buffer, picks: Sequence[Buffer], into: Buffer) -> None:
        # `take` is the faster, but would copy the whole of any other source.
        if len(picks) == 1 and xp is not np:
            source.take(picks[0], axis, into)
        elif len(picks) == 1 and source.flags.c_contiguous and source.flags.aligned:
            source.take(picks[0], axis, into, "wrap")
        else:
            into[...] = source[(*[slice(None)] * axis, *picks)]

    work = out.size + INDEX_COST * len(positions) * positions[0].size
    if axis:
        backend.spread(lambda part: pick(x[part], positions, out[part]), len(out), work)
    elif positions[0].ndim:
        backend.spread(
            lambda part: pick(x, [p[part] for p in positions], out[part]), len(out), work
        )
    else:
        backend.copy(out, x[tuple(positions)])
    return out


def check_write(
    backend: Backend, target: Buffer, values: Buffer, *indices: Buffer, **parameters: Any
) -> None:
    shape = _checked_shape(backend, target, indices, **parameters)
    geometry.require_broadcast(parameters["name"], _trimmed(values, len(shape)).shape, shape)


def _trimmed(values: Buffer, ndim: int) -> Buffer:
    """Less the extra leading axes of length 1 that NumPy allows."""
    while values.ndim > ndim and len(values) == 1:
        values = values[0, ...]
    return values


def scatter(
    backend: Backend, target: Buffer, values: Buffer, *indices: Buffer, axis: int, **_: Any
) -> None:
    xp, values = backend.xp, _trimmed(values, 0)
    target, positions = _as_positions(xp, target, indices, axis)
    if xp is not np and any(index.dtype != BOOL for index in indices):
        values = _last_of_each(xp, target, values, positions, axis)
    # NumPy writes in the order of memory, and the last in the order of indices must win.
    positions = [xp.asarray(each, order="C") for each in positions]
    if len(positions) > 1 and max(each.ndim for each in positions) > 1:
        values = xp.asarray(values, order="C")  # Broadcast indices may not settle that order.
    target[(*[slice(None)] * axis, *positions)] = values


def _last_of_each(
    xp: Any, target: Buffer, values: Buffer, positions: Sequence[Buffer], axis: int
) -> Buffer:
    """On a GPU any write to an element may win, so give them all the value of the last."""
    end = axis + len(positions)
    block = xp.broadcast_shapes(*(p.shape for p in positions))
    before, after = target.shape[:axis], target.shape[end:]
    if math.prod(block) < 2 or values.size < 2 or not target.size:
        return values
    slots = xp.ravel_multi_index(positions, target.shape[axis:end], "wrap").ravel()
    order = slots.argsort(kind="stable")
    last = order[slots[order].searchsorted(slots, "right") - 1]
    values = xp.broadcast_to(values, (*before, *block, *after))
    return values.reshape(*before, len(last), *after).take(last, axis).reshape(values.shape)


def scatter_add(
    backend: Backend, target: Buffer, values: Buffer, *indices: Buffer, axis: int, **_: Any
) -> None:
    xp = backend.xp
    target, positions = _as_positions(xp, target, indices, axis)
    end = axis + len(positions)
    block, lengths = xp.broadcast_shapes(*(p.shape for p in positions)), target.shape[axis:end]
    shape = (*target.shape[:axis], *block, *target.shape[end:])
    if 0 in shape:
        return
    # With the indexed axes first, every case adds rows to a table.
    slots = positions[0] if len(lengths) == 1 else xp.ravel_multi_index(positions, lengths, "wrap")
    slots, count = xp.ravel(slots), math.prod(lengths)
    values = xp.broadcast_to(_trimmed(values, 0), shape)
    values = xp.moveaxis(values, range(axis, axis + len(block)), range(len(block)))
    rows = values.reshape(len(slots), -1)
    target = xp.moveaxis(target, range(axis, end), range(len(lengths)))
    if target.flags.c_contiguous and not dtypes.is_half(target.dtype):
        _add_rows(xp, target.reshape(count, -1), slots, rows)
        return
    touched, slots = xp.unique(slots % count, return_inverse=True)
    key = unravelled(touched, lengths)
    table = xp.ascontiguousarray(target[key], dtypes.accumulator(target.dtype))
    _add_rows(xp, table.reshape(len(touched), -1), slots, rows)
    target[key] = table


def _add_rows(xp: Any, table: Buffer, slots: Buffer, rows: Buffer) -> None:
    """`add.at` is fast only for single elements of one dtype, so it is given those."""
    if xp is not np:
        xp.add_at(table, slots, rows)
        return
    width = table.shape[1]
    if width >= _WIDE_ROW:
        for slot, row in zip(slots, rows, strict=True):
            table[slot] += row.astype(table.dtype, copy=False)
        return
    columns, step = xp.arange(width), _PIECE // width
    for start in range(0, len(slots), step):
        piece = slice(start, start + step)
        elements = slots[piece] if width == 1 else slots[piece, None] * width + columns
        addends = rows[piece].astype(table.dtype, copy=False)
        xp.add.at(table.reshape(-1), elements.reshape(-1), addends.reshape(-1))


def unravelled(flat: Buffer, lengths: Shape) -> tuple[Buffer, ...]:
    """The coordinates of row-major positions that are in range."""
    coordinates = []
    for length in lengths[:0:-1]:
        flat, coordinate = divmod(flat, length)
        coordinates.append(coordinate)
    return (flat, *reversed(coordinates))
