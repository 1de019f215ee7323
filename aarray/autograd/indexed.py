"""The nodes for reads and writes by arrays of indices.

The operators' own rules make a whole new gradient. These nodes touch only the picked elements.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from aarray.autograd import graph
from aarray.autograd.accumulator import Accumulator, dense
from aarray.autograd.graph import AccumulatorAt
from aarray.autograd.nodes import Applied
from aarray.autograd.subarrays import Subarray, located, subarray
from aarray.core import geometry
from aarray.core.dtypes import BOOL
from aarray.core.operators import Op
from aarray.ops import creation
from aarray.ops.index.selection import GATHER, SCATTER, SCATTER_ADD, Selection, select

if TYPE_CHECKING:
    from aarray.array import Array


def applies(op: object, inputs: Sequence[Any]) -> bool:
    """Not to a constant, a view that repeats elements, or a mask that costs the whole anyway."""
    if op not in (GATHER, SCATTER, SCATTER_ADD):
        return False
    x, last = inputs[0], inputs[-1]
    edge, track = graph.edge_of(x), graph.track_of(x)
    if edge is None or track is None or isinstance(edge.node, graph.Refusal):
        return False
    return not x._geometry().may_repeat() and (last.dtype != BOOL or last.size < x.size)


class _Indexed(Applied):
    """Its first edge leads to the whole frame, of which the indexed array is `_part`."""

    __slots__ = ("_axes", "_part")

    def __init__(self, op: Op, inputs: Sequence[Array], parameters: Mapping[str, Any]) -> None:
        x, *others = inputs
        track = graph.track_of(x)
        assert track is not None
        edges = [graph.whole_edge(x, track), *map(graph.edge_of, others)]
        super().__init__(op, inputs, edges, parameters, None if op is GATHER else x._chunk)
        self._part = located(x, track.frame)
        if op is GATHER and subarray(x, track.frame) is None:
            # Foreign memory may have overlapping elements, and each needs a gradient of its own.
            plain = geometry.contiguous(x.shape, x.dtype)
            self._part = Subarray(plain, plain)
        self._axes = parameters["axis"], parameters["labels"]

    def _picks(self, inside: Array, first_index: int) -> Selection:
        indices = [*map(self._input, range(first_index, len(self.edges)))]
        return select("backward", inside, indices, *self._axes)


class Gathered(_Indexed):
    __slots__ = ()

    def propagate(
        self, sums: dict[int, Accumulator], wanted: Sequence[bool], sum_at: AccumulatorAt
    ) -> None:
        gradient, edge = dense(sums[0].total()), self.edges[0]
        assert edge is not None
        inside = sum_at(edge).writable(self._part, gradient.device)
        self._picks(inside, 1).write(SCATTER_ADD, gradient)
        self.check(wanted)  # Again, since another thread may have written to the indices.


class Scattered(_Indexed):
    """Its result is the whole frame."""

    __slots__ = ()

    def propagate(
        self, sums: dict[int, Accumulator], wanted: Sequence[bool], sum_at: AccumulatorAt
    ) -> None:
        earlier, source = self.edges[:2]
        inside = sums[0].writable(self._part)
        gradient = self.backward({0: inside}, [False, *wanted[1:]])[1] if wanted[1] else None
        if earlier is not None and wanted[0]:
            if self._op is SCATTER:
                zero = creation.zeros((), inside.dtype, device=inside.device)
                self._picks(inside, 2).write(SCATTER, zero)
                self.check(wanted)
            sum_at(earlier).merge(sums[0])
        if source is not None and gradient is not None:
            sum_at(source).add(gradient, source.part)
