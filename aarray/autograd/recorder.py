"""Recording: turns the dispatch path's calls into nodes of the tape."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import aarray_engine as engine
from aarray.autograd import graph, indexed
from aarray.autograd.graph import Edge, Leaf, Node, Refusal, Track
from aarray.autograd.nodes import Applied, Form, Written
from aarray.autograd.subarrays import subarray
from aarray.core import dispatch, recording
from aarray.core.chunk import Chunk
from aarray.core.gradients import CONSTANT
from aarray.core.handle import is_array
from aarray.core.operators import Op, Operator
from aarray.core.recording import paused
from aarray.ops.elementwise import arithmetic
from aarray.ops.elementwise.copying import COPY
from aarray.ops.index.selection import GATHER

if TYPE_CHECKING:
    from aarray.array import Array


@engine.with_block
def record() -> Iterator[None]:
    """Record the operations in a ``with`` block, so that they can be differentiated.

    It follows the arrays that have `Array.attach_grad`, and whatever is computed from them. Only
    the current task records. A task that is started inside the block records too, until the block
    ends. It cannot be used as a decorator.

    Examples
    --------
    >>> x = aa.asarray(3.0)
    >>> x.attach_grad("null")
    >>> with aa.autograd.record():
    ...     y = x * x
    >>> await aa.autograd.grad(y, x).item()
    6.0
    """
    with recording.using(_Recorder()):
        yield


@engine.with_block
def pause() -> Iterator[None]:
    """Record nothing in a ``with`` block, even inside `record`.

    What the block computes counts as a constant. Like `record`, it applies to the current task,
    and cannot be used as a decorator.
    """
    with recording.using(None):
        yield


def is_recording() -> bool:
    """Whether the current task is inside `record`, and has not paused it."""
    return recording.active() is not None


class _Recorder:
    """See `recording.Recorder`."""

    def follows(self, x: object) -> bool:
        return graph.edge_of(x) is not None

    def create(
        self,
        op: Operator,
        inputs: Sequence[Any],
        parameters: Mapping[str, Any],
        run: Callable[[], list[Array]],
        overwritten: Chunk | None = None,
    ) -> list[Array]:
        node = _node(op, inputs, parameters, overwritten)
        results = paused(run)
        if isinstance(node, Applied):
            node.note_results(results)
        for index, y in enumerate(results):
            if node and graph.may_be_inexact(y):
                graph.start_track(y, Edge(node, index))
        return results

    def store(
        self,
        op: Operator,
        inputs: Sequence[Any],
        parameters: Mapping[str, Any],
        out: Array,
        req: str,
        run: Callable[[Array | None, str], Array],
    ) -> Array:
        if req not in ("write", "add") or not is_array(out) or not graph.may_be_inexact(out):
            return paused(run, out, req)
        _refuse_leaf(op, out)
        if op is COPY or not any(map(graph.edge_of, inputs)):
            source = inputs[0] if op is COPY else None
            return _write(out, source, req == "add", lambda: run(out, req))
        # The result gets an array of its own, since a rule may need it. Fusion hides the cost.
        paused(run, out, "null")
        (result,) = self.create(op, inputs, parameters, lambda: [run(None, "write")], out._chunk)
        if req == "add":
            return _write(out, result, True, lambda: arithmetic.add(out, result, out))
        return _write(out, result, False, lambda: dispatch.elementwise(COPY, (result,), out))

    def update(
        self,
        op: Op,
        target: Array,
        inputs: Sequence[Array],
        parameters: Mapping[str, Any],
        run: Callable[[], Array],
    ) -> Array:
        if not graph.may_be_inexact(target):
            return paused(run)
        _refuse_leaf(op, target)
        if (track := graph.track_of(target)) and indexed.applies(op, (target, *inputs)):
            scattered = indexed.Scattered(op, (target, *inputs), parameters)
            paused(run)
            scattered.note_results([target])
            track.follow(target, Edge(scattered))
            return target
        node = _node(op, (target, *inputs), parameters, target._chunk)
        _replace(target, Edge(node) if node else None, Form(target), False, run)
        if isinstance(node, Applied):
            node.note_results([target])
        return target


def _node(
    op: Operator, inputs: Sequence[Any], parameters: Mapping[str, Any], overwritten: Chunk | None
) -> Node | None:
    """None if the results are constants."""
    edges = [*map(graph.edge_of, inputs)]
    if not any(edges) or op.grad == CONSTANT:
        return None
    if op is GATHER and indexed.applies(op, inputs):
        return indexed.Gathered(GATHER, inputs, parameters)
    if not isinstance(op.grad, str):
        return Applied(op, inputs, edges, parameters, overwritten)
    why = op.grad and f": {op.grad}"
    reason = f"{op.name}, called at {engine.where(engine.submitted_at())}, has no gradient{why}"
    return Refusal(edges, f"{reason}. To treat an input as a constant, use detach().")


def _refuse_leaf(op: Operator, target: Array) -> None:
    track = graph.track_of(target)
    if track and track.edge and isinstance(track.edge.node, Leaf):
        raise engine.AarrayError(
            f"{op.name}: cannot record a write to an array that has attach_grad. Update it "
            "outside record(), under autograd.pause(), or with aa.assign."
        )


def _write(out: Array, source: Any, accumulates: bool, run: Callable[[], Array]) -> Array:
    edge = graph.edge_of(source)
    return _replace(out, edge, edge and Form(source), accumulates, run)


def _replace(
    out: Array, source: Edge | None, form: Form | None, accumulates: bool, run: Callable[[], Array]
) -> Array:
    """Make a write to `out`, whose value comes from `source`, and move its track on."""
    track = graph.track_of(out)
    earlier = graph.whole_edge(out, track) if track else None
    paused(run)
    if earlier is None and source is None:
        return out
    if track is None:
        owner = out if out._base is None else out._base
        track = owner._track = Track(owner._view)
    part = subarray(out, track.frame)
    if not accumulates and (part is None or part.covers):
        earlier = None
    node: Node = Written(earlier, source, form, part, accumulates)
    if part is not None and part.view.dtype != part.frame.dtype:
        node = Refusal(node.edges, "a write through a view of another dtype has no gradient")
    track.follow(out, Edge(node) if earlier or source else None)
    return out
