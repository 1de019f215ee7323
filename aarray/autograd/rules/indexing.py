"""Indexing by arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray.autograd.calculus import define
from aarray.core.dtypes import BOOL, INT64
from aarray.core.geometry import Shape
from aarray.ops import creation
from aarray.ops.elementwise import copying, logic
from aarray.ops.index import gathering
from aarray.ops.index.index_kernels import GATHER, SCATTER, SCATTER_ADD
from aarray.ops.index.selection import select
from aarray.ops.reduce import reductions
from aarray.ops.search import searching
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array

_NAME = "backward"


def added_along(g: Array, positions: Array, axis: int, length: int) -> Array:
    """The gradient of `take(x, positions, axis)`, where that axis of `x` has `length`."""
    shape = (*g.shape[:axis], length, *g.shape[axis + positions.ndim :])
    return _gather(g, [positions], [shape], axis, (axis,))


def _is_lone_mask(indices: list[Array]) -> bool:
    """Such a selection names no element twice."""
    return len(indices) == 1 and indices[0].dtype == BOOL


def _gather(g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape) -> Array:
    total = creation.zeros(shapes[0], g.dtype, device=g.device)
    op = SCATTER if _is_lone_mask(indices) else SCATTER_ADD
    select(_NAME, total, indices, axis, labels).write(op, g)
    return total


def _unwritten(
    g: Array, indices: list[Array], wanted: list[bool], axis: int, labels: Shape
) -> Array:
    kept = copying.copy(g)
    indices = indices[2 - len(wanted) :]  # The values may be integers too.
    select(_NAME, kept, indices, axis, labels).write(
        SCATTER, creation.zeros((), g.dtype, device=g.device)
    )
    return kept


def _added(g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape) -> Array:
    row = g.shape[axis + len(labels) :]
    is_one_for_all = shapes[1][::-1][len(row) : len(row) + 1] in ((), (1,))
    if not (_is_lone_mask(indices) and is_one_for_all and indices[0].size):
        return select(_NAME, g, indices, axis, labels).read()
    # This needs no count of the mask, so nothing waits for it.
    mask = views.reshape(indices[0], indices[0].shape + (1,) * len(row))
    total = reductions.sum(logic.where(mask, g, 0), tuple(range(axis, axis + len(labels))))
    return views.expand_dims(total, axis)


def _written(
    g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape
) -> Array:
    """Of several writes to one element, only the last counts."""
    found = _added(g, indices, shapes, axis, labels)
    if _is_lone_mask(indices):
        return found
    end = axis + len(labels)
    block = found.shape[axis : found.ndim - (g.ndim - end)]
    turns = views.reshape(creation.arange(math.prod(block), dtype=INT64, device=g.device), block)
    table = creation.empty(g.shape[axis:end], INT64, device=g.device)
    latest = select(_NAME, table, indices, 0, labels)
    latest.write(SCATTER, turns)
    is_last = views.reshape(latest.read() == turns, block + (1,) * (g.ndim - end))
    return logic.where(is_last, found, 0)


define(GATHER, _gather)
define(SCATTER, _unwritten, _written)
define(SCATTER_ADD, lambda g: g, _added)
define(searching.BINCOUNT, None, lambda g, a: gathering.take(g, a.astype(INT64, copy=False), 0))
