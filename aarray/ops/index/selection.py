"""The elements that arrays of indices select: checked at the call, then read or written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aarray.core import dispatch, dtypes, host
from aarray.core.dtypes import BOOL, INT64
from aarray.core.geometry import Shape
from aarray.core.handle import is_array, known_shape
from aarray.core.operators import Op, relative_cost
from aarray.ops.elementwise import copying
from aarray.ops.index import index_kernels
from aarray.ops.index.index_kernels import GATHER, INDEX_COST

if TYPE_CHECKING:
    from aarray.array import Array


def as_index(name: str, given: Any, kinds: str, error: type[Exception] = IndexError) -> Any:
    """An Array as it is, and anything else as an ndarray, which can be checked at the call."""
    index = given
    if not is_array(given):
        host.refuse_masked(name, given)
        try:
            index = host.read(name, given)
        except ValueError as ragged:
            raise ValueError(f"{name}: {ragged}") from None
        if not index.size and not isinstance(given, np.ndarray):
            index = index.astype(INT64)  # An empty list has a float dtype.
    if index.dtype.kind not in kinds:
        wanted = "integers of at most 64 bits" + (", or bools" if "b" in kinds else "")
        raise error(f"{name}: indices must be {wanted}, not {type(given).__name__} ({index.dtype})")
    return index


class Selection(NamedTuple):
    """The inputs and parameters of a primitive in `index_kernels`."""

    x: Array
    indices: list[Array]
    parameters: dict[str, Any]
    shape: Shape | None  # None if it depends on data still to come.
    row: Shape  # The axes after the indexed ones.
    most_picks: float  # A bound on the size of the block.

    def read(self, out: Array | None = None) -> Array:
        inputs, work = (self.x, *self.indices), self._work(GATHER)
        return dispatch.call(
            GATHER, inputs, self.shape, self.x.dtype, self.parameters, out=out, work=work
        )

    def write(self, op: Op, values: Array) -> None:
        """Run `SCATTER` or `SCATTER_ADD`. Shapes that are not known yet are checked in its turn."""
        name, given = self.parameters["name"], known_shape(values)
        dtypes.require_cast(name, values.dtype, self.x.dtype)
        if given is not None and self.shape is not None:
            values = copying.fitted(name, values, self.shape)
        elif given is not None and any(
            n not in (1, m) for n, m in zip(given[::-1], self.row[::-1], strict=False)
        ):
            raise ValueError(f"{name}: shape {given} cannot be broadcast to rows of {self.row}")
        inputs, check = (values, *self.indices), index_kernels.check_write
        dispatch.update(op, self.x, inputs, self.parameters, check=check, work=self._work(op))

    def _work(self, op: Op) -> float:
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
