"""The tape: a graph of nodes, which lives as long as an array that derives from it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import aarray_engine as engine
from aarray.autograd.accumulator import Accumulator, dense
from aarray.autograd.subarrays import Subarray, subarray
from aarray.core import dtypes
from aarray.core.geometry import View
from aarray.core.handle import array_of, is_array

if TYPE_CHECKING:
    from aarray.array import Array

_sequence = itertools.count()


class Edge(NamedTuple):
    """Where the gradient of an array goes: to one result of a node, or to a part of it."""

    node: Node
    result: int = 0
    part: Subarray | None = None


#: Gives the sum of the result that an edge leads to.
AccumulatorAt = Callable[[Edge], Accumulator]


class Node:
    """A step of the backward pass. As it stands, it passes its gradient on unchanged."""

    __slots__ = ("edges", "sequence")

    def __init__(self, edges: Sequence[Edge | None] = ()) -> None:
        self.edges = edges
        self.sequence = next(_sequence)  # Higher than that of every node that it leads to.

    def check(self, wanted: Sequence[bool]) -> None:
        """Raise if `backward` could not give the right answer."""

    def propagate(
        self, sums: dict[int, Accumulator], wanted: Sequence[bool], sum_at: AccumulatorAt
    ) -> None:
        """Pass the sums of its results on, along the edges that are `wanted`."""
        results = self.backward({at: dense(each.total()) for at, each in sums.items()}, wanted)
        for edge, gradient, want in zip(self.edges, results, wanted, strict=False):
            if want and edge is not None and gradient is not None:
                sum_at(edge).add(gradient, edge.part)

    def backward(
        self, gradients: dict[int, Array], wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        """From the gradients of its results, one for each edge that is `wanted`."""
        return [gradients[0]]

    def release(self) -> None:
        """Let go of the arrays that `backward` needs."""


class Refusal(Node):
    """Stands where a gradient cannot pass. That matters only if one has to."""

    __slots__ = ("_reason",)

    def __init__(self, edges: Sequence[Edge | None], reason: str) -> None:
        super().__init__(edges)
        self._reason = reason

    def check(self, wanted: Sequence[bool]) -> None:
        raise engine.AarrayError(f"backward: {self._reason}")


class Leaf(Node):
    """An array with `attach_grad`."""

    __slots__ = ("grad", "is_fresh", "req")

    grad: Array | None
    is_fresh: bool
    req: str


class Track:
    """What an array and its views share: the node that gave their present value."""

    __slots__ = ("edge", "frame", "next_write", "version")

    def __init__(self, frame: View | None) -> None:
        self.frame = frame
        self.edge: Edge | None = None

    def follow(self, x: Array, edge: Edge | None) -> None:
        """`edge` gave the value that `x` has now."""
        self.edge, self.version, self.next_write = edge, x.version, x._chunk.watch()


def track_of(x: Array) -> Track | None:
    track: Track | None = x._track
    return x._base._track if track is None and x._base is not None else track


def start_track(x: Array, edge: Edge | None) -> None:
    x._track = Track(x._view)
    x._track.follow(x, edge)


def leaf_of(x: Array) -> Leaf | None:
    track = track_of(x)
    if track is None or track.edge is None or not isinstance(track.edge.node, Leaf):
        return None
    return None if subarray(x, track.frame) else track.edge.node


def may_be_inexact(x: Array) -> bool:
    """Whether its dtype has gradients, or is not known yet."""
    dtype = x._chunk.dtype if x._dtype is None else x._dtype
    return dtype is None or dtypes.kind(dtype) in "fc"


def whole_edge(x: Array, track: Track) -> Edge | None:
    """The edge of the frame that `x` is a part of."""
    edge = track.edge
    if edge is None or isinstance(edge.node, Leaf) or x.version == track.version:
        return edge
    reason = (
        f"a recorded result was changed at {track.next_write} by a write that was not recorded, "
        "and then used. Make that write an operator inside record(), or use detach()."
    )
    return Edge(Refusal([edge], reason))


def edge_of(x: Any) -> Edge | None:
    """None for a constant."""
    track = track_of(x) if is_array(x) else None
    edge = track and may_be_inexact(x) and whole_edge(x, track)
    if not track or not edge:
        return None
    part = subarray(x, track.frame)
    if part is None:
        return edge
    if part.view.dtype != part.frame.dtype:
        return Edge(Refusal([edge], f"a view of {part.frame.dtype} as {x.dtype} has no gradient"))
    return Edge(edge.node, edge.result, part)


def twin(x: Array) -> Array:
    """Another handle on the same elements, which the tape does not follow."""
    other = array_of(x._chunk)
    other._view, other._shape, other._dtype = x._view, x._shape, x._dtype
    other._keep_alive = engine.keep_alive(x._chunk)
    return other


def detached(x: Array) -> Array:
    other = twin(x)
    other._base = x if x._base is None else x._base
    other._track = Track(x._view)
    return other
