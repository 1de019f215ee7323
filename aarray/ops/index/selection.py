"""The elements that arrays of indices select: checked at the call, then read or written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, host
from aarray.core.dtypes import BOOL, INT64
from aarray.core.geometry import Shape
from aarray.core.gradients import INDICES, SHAPES, WANTED, Rule
from aarray.core.handle import is_array, known_ndim, known_shape, with_ndim
from aarray.core.operators import Op, relative_cost
from aarray.ops.elementwise import copying
from aarray.ops.index import index_kernels
from aarray.ops.index.index_kernels import INDEX_COST

if TYPE_CHECKING:
    from aarray.array import Array


class Selection(NamedTuple):
    """The inputs and parameters of a primitive in `index_kernels`."""

    x: Array
    indices: list[Array]
    parameters: dict[str, Any]
    shape: Shape | None  # None if it depends on data still to come.
    row: Shape  # The axes after the indexed ones.
    most_picks: float  # A bound on the size of the block.

    def read(self, out: Array | None = None) -> Array:
        inputs, work = (self.x, *self.indices), self.work(GATHER)
        result = dispatch.call(
            GATHER, inputs, self.shape, self.x.dtype, self.parameters, out=out, work=work
        )
        if self.shape is None:
            block = [1 if index.dtype == BOOL else known_ndim(index) for index in self.indices]
            if None not in block:
                with_ndim(result, self.parameters["axis"] + max(block) + len(self.row))  # type: ignore[type-var]
        return result

    def write(self, op: Op, values: Array) -> None:
        """Run `SCATTER` or `SCATTER_ADD`."""
        inputs, check = (self.fitted(values), *self.indices), index_kernels.check_write
        dispatch.update(op, self.x, inputs, self.parameters, check=check, work=self.work(op))

    def fitted(self, values: Array) -> Array:
        """`values`, checked for a write. Shapes that are not known yet are checked in its turn."""
        name, given = self.parameters["name"], known_shape(values)
        dtypes.require_cast(name, values.dtype, self.x.dtype)
        if given is not None and self.shape is not None:
            values = copying.fitted(name, values, self.shape)
        elif given is not None and any(
            n not in (1, m) for n, m in zip(given[::-1], self.row[::-1], strict=False)
        ):
            raise ValueError(f"{name}: shape {given} cannot be broadcast to rows of {self.row}")
        return values

    def work(self, op: Op) -> float:
        if self.most_picks == math.inf:
            return math.inf
        elements = math.prod(self.row) * relative_cost(self.x.dtype) * op.cost
        repeats = max(math.prod(self.x.shape[: self.parameters["axis"]]), 1)
        picking = self.most_picks * repeats * (elements + INDEX_COST * len(self.indices))
        return picking + sum(index.size for index in self.indices)


def select(name: str, x: Array, indices: Sequence[Any], axis: int, labels: Shape) -> Selection:
    """Apply results of `as_index` to neighbouring axes from `axis` on, which are `labels`."""
    shapes, unknown_picks = [], 0.0
    for index in indices:
        if not is_array(index):
            shapes.append((int(np.count_nonzero(index)),) if index.dtype == BOOL else index.shape)
        elif index.dtype == BOOL:
            unknown_picks += max(index.size, 1)
        elif known_shape(index) is None:
            unknown_picks = math.inf
        else:
            shapes.append(index.shape)
    block = index_kernels.block_shape(name, shapes)

    at = axis
    for index in indices:
        end = at + index_kernels.axes_taken(index)
        lengths, label = x.shape[at:end], labels[at - axis]
        if index.dtype == BOOL:
            if any(n not in (0, m) for n, m in zip(index.shape, lengths, strict=True)):
                raise IndexError(
                    f"{name}: a mask of shape {index.shape} does not match the lengths {lengths} "
                    f"from axis {label}"
                )
        elif not is_array(index) and (0 not in block or not index.ndim):
            index_kernels.require_in_bounds(name, index, lengths[0], label)
        at = end

    arrays = [i if is_array(i) else host.copied(name, i, device=x.device.results) for i in indices]
    parameters = {"axis": axis, "name": name, "labels": labels}
    row = x.shape[at:]
    if unknown_picks:
        return Selection(x, arrays, parameters, None, row, max(math.prod(block), 1) * unknown_picks)
    return Selection(x, arrays, parameters, (*x.shape[:axis], *block, *row), row, math.prod(block))


def _is_lone_mask(indices: list[Array]) -> bool:
    """Such a selection names no element twice."""
    return len(indices) == 1 and indices[0].dtype == BOOL


def _gather_grad(
    g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape, name: str
) -> Array:
    total = aa.zeros(shapes[0], g.dtype, device=g.device)
    op = SCATTER if _is_lone_mask(indices) else SCATTER_ADD
    select(name, total, indices, axis, labels).write(op, g)
    return total


def _unwritten(
    g: Array, indices: list[Array], wanted: list[bool], axis: int, labels: Shape, name: str
) -> Array:
    kept = copying.copy(g)
    indices = indices[2 - len(wanted) :]  # The values may be integers too.
    select(name, kept, indices, axis, labels).write(SCATTER, aa.zeros((), g.dtype, device=g.device))
    return kept


def _added(
    g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape, name: str
) -> Array:
    row = g.shape[axis + len(labels) :]
    is_one_for_all = shapes[1][::-1][len(row) : len(row) + 1] in ((), (1,))
    if not (_is_lone_mask(indices) and is_one_for_all and indices[0].size):
        return select(name, g, indices, axis, labels).read()
    # This needs no count of the mask, so nothing waits for it.
    mask = aa.reshape(indices[0], indices[0].shape + (1,) * len(row))
    total = aa.sum(aa.where(mask, g, 0), tuple(range(axis, axis + len(labels))))
    return aa.expand_dims(total, axis)


def _written(
    g: Array, indices: list[Array], shapes: list[Shape], axis: int, labels: Shape, name: str
) -> Array:
    """Of several writes to one element, only the last counts."""
    found = _added(g, indices, shapes, axis, labels, name)
    if _is_lone_mask(indices):
        return found
    end = axis + len(labels)
    block = found.shape[axis : found.ndim - (g.ndim - end)]
    turns = aa.reshape(aa.arange(math.prod(block), dtype=INT64, device=g.device), block)
    table = aa.empty(g.shape[axis:end], INT64, device=g.device)
    latest = select(name, table, indices, 0, labels)
    latest.write(SCATTER, turns)
    is_last = aa.reshape(latest.read() == turns, block + (1,) * (g.ndim - end))
    return aa.where(is_last, found, 0)


#: Takes `x, *indices`.
GATHER = Op("gather", index_kernels.gather, cost=2, grad=Rule(_gather_grad, INDICES, SHAPES))
#: These two change their target, and take `values, *indices`.
SCATTER = Op(
    "scatter",
    index_kernels.scatter,
    cost=4,
    grad=(Rule(_unwritten, INDICES, WANTED), Rule(_written, INDICES, SHAPES)),
)
SCATTER_ADD = Op(
    "scatter_add",
    index_kernels.scatter_add,
    cost=16,
    grad=(Rule(lambda g, **_: g), Rule(_added, INDICES, SHAPES)),
)
