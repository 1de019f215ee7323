"""The arrays whose gradients are wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray import sparse
from aarray.autograd import graph
from aarray.autograd.graph import Edge, Leaf
from aarray.core import capture, dtypes
from aarray.ops import creation
from aarray.sparse.checking import require_stype

if TYPE_CHECKING:
    from aarray.array import Array


def attach(x: Array, req: str, stype: str | None) -> None:
    if req not in ("write", "add", "null"):
        raise ValueError(f"attach_grad: req must be 'write', 'add' or 'null', not {req!r}")
    dtypes.require_kind("attach_grad", x.dtype, "fc")
    view = x._view if x.stype == "default" else None
    if view and any(n > 1 and not step for n, step in zip(view.shape, view.strides, strict=True)):
        raise ValueError("attach_grad: a broadcast view repeats its elements. Use a copy() of it.")
    if view and view.readonly and not x._chunk.exposed and view.may_repeat():
        raise ValueError("attach_grad: sliding windows share elements. Use a copy() of the view.")
    stype = x.stype if stype is None else stype
    require_stype("attach_grad", stype, x.shape)
    if stype == "default":
        grad = None if req == "null" else creation.zeros(x.shape, x.dtype, device=x.device.results)
    else:
        grad = sparse.zeros(stype, x.shape, dtype=x.dtype, device=x.device.results)
    # Attaching again keeps the node, to which views and earlier results lead.
    leaf = graph.leaf_of(x)
    if leaf is None:
        leaf = Leaf()
        if x._base is None and x._track is not None:
            x._track.follow(x, Edge(leaf))  # Its views share this.
        else:
            graph.start_track(x, Edge(leaf))
    leaf.req, leaf.grad, leaf.is_fresh = req, None if req == "null" else grad, False
    capture.forget_graphs_using(x._chunk)


def grad_of(x: Array) -> Array | None:
    leaf = graph.leaf_of(x)
    return None if leaf is None else leaf.grad


def is_fresh(x: Array) -> bool:
    leaf = graph.leaf_of(x)
    return leaf is not None and leaf.is_fresh


def set_fresh(x: Array, fresh: bool) -> None:
    leaf = graph.leaf_of(x)
    if leaf is None:
        raise ValueError("grad_is_fresh: the array has no gradient. Call attach_grad() first.")
    leaf.is_fresh = bool(fresh)
