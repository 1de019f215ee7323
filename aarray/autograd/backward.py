"""The backward pass. It checks the whole tape, and then queues ordinary operations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

import aarray_engine as engine
from aarray.autograd import graph, recorder
from aarray.autograd.accumulator import Accumulator, dense
from aarray.autograd.graph import Edge, Leaf, Node
from aarray.autograd.nodes import Form
from aarray.core import capture, dtypes, host, jobs, mappings, submission
from aarray.core.handle import is_array
from aarray.ops.elementwise import arithmetic, copying, logic
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

K = TypeVar("K")


def backward(y: Array, head: Any, retain_graph: bool) -> engine.Task[None]:
    with engine.admitted("backward"), recorder.pause():
        found = _propagate("backward", y, head, _has_grad, retain_graph)
        written = []
        for leaf, gradients in found.items():
            assert isinstance(leaf, Leaf) and leaf.grad is not None
            gradient = _conjugate(gradients[0])
            if leaf.req == "add":
                arithmetic.add(leaf.grad, gradient, leaf.grad)
            else:
                copying.copyto(leaf.grad, gradient)
            written.append(leaf.grad._chunk)
        if (noting := capture.current()) is not None:
            noting.defer(lambda _, leaves=[*found]: _mark_fresh(leaves))  # type: ignore[misc]
            return engine.completed(None)
        _mark_fresh(found)
        job = jobs.Call(lambda: None, ())
        return submission.submit("backward", job, [y._chunk, *written], work=0)


def _mark_fresh(leaves: Iterable[Any]) -> None:
    for leaf in leaves:
        leaf.is_fresh = True


def _has_grad(node: Node) -> bool:
    return isinstance(node, Leaf) and node.grad is not None


@overload
def grad(  # type: ignore[overload-overlap]
    y: Array,
    xs: Array,
    head: ArrayLike | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> Array: ...
@overload
def grad(  # type: ignore[overload-overlap]
    y: Array,
    xs: Mapping[K, Array],
    head: ArrayLike | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> dict[K, Array]: ...
@overload
def grad(
    y: Array,
    xs: Iterable[Array],
    head: ArrayLike | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Array]: ...
def grad(
    y: Array,
    xs: Array | Mapping[K, Array] | Iterable[Array],
    head: ArrayLike | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> Array | dict[K, Array] | list[Array]:
    """Compute the gradients of `y` with respect to `xs`, as new arrays.

    It changes no `Array.grad`, so tasks that share weights can each have gradients of their own.
    The backward pass is queued like any other work. If `y` fails, so do all its gradients.

    Parameters
    ----------
    y : Array
        A result that was computed inside `record`.
    xs : Array, or a list or mapping of them
        Arrays that have `Array.attach_grad`, or that were recorded from such arrays.
    head : array_like, optional
        A scalar, or weights in the shape of `y`. What is differentiated is ``sum(y * head)``.
        By default it is 1.
    retain_graph : bool, optional
        Whether to keep the tape for another backward pass. By default it follows `create_graph`.
    create_graph : bool
        Whether to record this pass, so that its results can be differentiated again.

    Returns
    -------
    Array, list or dict
        One array for one array, a dict for any mapping, and otherwise a list. The gradient is zero
        for an array that `y` does not depend on. A row_sparse gradient is returned as it is.

    Raises
    ------
    ValueError
        If `y` or one of `xs` was not recorded, or `head` has another shape.
    AarrayError
        At the call, if the pass needs an array that has since been overwritten, a tape that was
        not retained, or an operator that has no gradient.

    Examples
    --------
    >>> x = aa.asarray([1.0, 2.0])
    >>> x.attach_grad("null")
    >>> with aa.autograd.record():
    ...     y = (x**3).sum()
    >>> slope = aa.autograd.grad(y, x, create_graph=True)
    >>> await slope.tolist()
    [3.0, 12.0]
    >>> await aa.autograd.grad(slope, x).tolist()
    [6.0, 12.0]
    """
    if is_array(xs):
        return grad(y, [xs], head, retain_graph, create_graph)[0]
    named: dict[Any, Any] = dict(xs if mappings.is_by_name(xs) else enumerate(xs))
    targets = []
    for key, x in named.items():
        edge = graph.edge_of(x)
        if edge is None:
            raise ValueError(
                f"grad: xs[{key!r}] is not an array that is recorded. Call its attach_grad() "
                "before the forward pass."
            )
        targets.append((x, edge))
    nodes = {edge.node for _, edge in targets}
    retains = create_graph if retain_graph is None else retain_graph
    with engine.admitted("grad"), recorder.record() if create_graph else recorder.pause():
        found = _propagate("grad", y, head, nodes.__contains__, retains)
        results, taken = [], set()
        for x, (node, result, part) in targets:
            gradient = found.get(node, {}).get(result)
            if gradient is None:
                gradient = Form(x).zeros()
            elif part is not None:
                gradient = copying.copy(part.within(part.copy(dense(gradient))))
            elif gradient.stype == "csr" and x.stype != "csr":
                gradient = dense(gradient)
            gradient = _conjugate(gradient)
            # The caller may write to each, so none may be shared or repeat an element.
            if gradient._chunk in taken or _is_read_only(gradient):
                gradient = copying.copy(gradient)
            taken.add(gradient._chunk)
            results.append(gradient)
        return dict(zip(named, results, strict=True)) if mappings.is_by_name(xs) else results


def _is_read_only(x: Array) -> bool:
    return x.stype == "default" and x._view is not None and x._view.readonly


def _conjugate(x: Array) -> Array:
    return arithmetic.conj(x) if dtypes.kind(x.dtype) == "c" else x


def _propagate(
    name: str, y: Array, head: Any, is_target: Callable[[Node], bool], retain_graph: bool
) -> dict[Node, dict[int, Array]]:
    """The gradients that reach the targets, by result."""
    if not is_array(y):
        raise TypeError(f"{name}: y must be one Array, not {type(y).__name__}")
    start = graph.edge_of(y)
    if start is None:
        raise ValueError(
            f"{name}: the array was not recorded. Compute it inside autograd.record(), from "
            "floating arrays that have attach_grad()."
        )
    plan = _plan(start.node, is_target)
    for node, wanted in plan:
        if any(wanted):
            node.check(wanted)
    by_node: defaultdict[Node, dict[int, Accumulator]] = defaultdict(dict)

    def sum_at(edge: Edge) -> Accumulator:
        return by_node[edge.node].setdefault(edge.result, Accumulator())

    sum_at(start).add(_head(name, y, head), start.part)
    found = {}
    for node, wanted in plan:
        sums = by_node.pop(node, None)
        if sums and is_target(node):
            found[node] = {result: each.total() for result, each in sums.items()}
        if sums and any(wanted):
            node.propagate(sums, wanted, sum_at)
        if any(wanted) and not retain_graph:
            node.release()
    if not retain_graph and (noting := capture.current()) is not None:
        noting.has_used_tape = True
    return found


def _head(name: str, y: Array, head: Any) -> Array:
    """The first gradient, in new memory. It reads `y`, so that all of them fail if `y` does."""
    y = graph.twin(y)
    first = 1 if head is None else _given_head(name, y, head)
    if y.stype == "default" and (not is_array(first) or first.stype == "default"):
        return logic.where(True, first, y)
    one = reductions.sum(y[:0]) + 1
    return views.broadcast_to(one, y.shape) if head is None else first * one


def _given_head(name: str, y: Array, head: Any) -> Array:
    given = head if is_array(head) else host.copied(name, head, y.dtype, y.device.results)
    if given.shape not in (y.shape, ()):
        raise ValueError(f"{name}: the head has shape {given.shape}, but the array has {y.shape}")
    dtypes.require_cast(name, given.dtype, y.dtype)
    return _conjugate(Form(y).fit(given))


def _plan(start: Node, is_target: Callable[[Node], bool]) -> list[tuple[Node, list[bool]]]:
    """The nodes that lead to a target, latest first, each with the edges that do."""
    seen, frontier = {start}, [start]
    for node in frontier:
        for edge in node.edges:
            if edge is not None and edge.node not in seen:
                seen.add(edge.node)
                frontier.append(edge.node)
    useful: dict[Node, list[bool]] = {}
    for node in sorted(seen, key=lambda node: node.sequence):
        wanted = [edge is not None and edge.node in useful for edge in node.edges]
        if any(wanted) or is_target(node):
            useful[node] = wanted
    return list(reversed(useful.items()))
