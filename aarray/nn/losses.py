"""Cross-entropy. The usual call is one operation, and so is its gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import A, B, C, Rule
from aarray.core.operators import Op
from aarray.nn.kernels import as_real, floats, present, require_shape
from aarray.nn.probabilities import LOG_SOFTMAX, SOFTMAX, log_softmax, softmax, softmax_grad
from aarray.ops import composing
from aarray.ops.elementwise import logic
from aarray.ops.index import gathering
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array

_NAME = "cross_entropy"


def _by_class(backend: Backend, op: Op, x: Buffer) -> Buffer:
    out = backend.empty(x.shape, dtypes.accumulator(x.dtype))
    op.kernel(backend, x, out=out, axis=1)
    return out


def _counted(xp: Any, x: Buffer, target: Buffer, ignored: int) -> tuple[Buffer, Buffer]:
    """The rows that count, and their classes."""
    (rows,) = xp.nonzero(target != ignored)
    classes = target[rows]
    if (wrong := classes[(classes < 0) | (classes >= x.shape[1])]).size:
        raise IndexError(f"{_NAME}: target {wrong[0]} is not one of {x.shape[1]} classes")
    return rows, classes


def _loss(backend: Backend, x: Buffer, target: Buffer, ignored: int, reduction: str) -> Buffer:
    rows, classes = _counted(backend.xp, x, target, ignored)
    counted = -_by_class(backend, LOG_SOFTMAX, x)[rows, classes]
    if reduction != "none":
        return counted.sum() / (len(rows) if reduction == "mean" else 1)
    losses = backend.xp.zeros(len(x), counted.dtype)
    losses[rows] = counted
    return losses


def _gradient(
    backend: Backend, g: Buffer, x: Buffer, target: Buffer, ignored: int, reduction: str
) -> Buffer:
    rows, classes = _counted(backend.xp, x, target, ignored)
    errors = _by_class(backend, SOFTMAX, x)
    errors[rows, classes] -= 1
    errors *= g.astype(errors.dtype)[..., None] / (max(len(rows), 1) if reduction == "mean" else 1)
    if len(rows) < len(x):
        errors[target == ignored] = 0
    return errors


def _errors(g: Array, a: Array, b: Array, ignored: int, reduction: str) -> Array:
    parameters = {"ignored": ignored, "reduction": reduction}
    return dispatch.call(GRADIENT, (g, a, b), a.shape, a.dtype, parameters)


def _errors_for_head(g: Array, b: Array, c: Array, ignored: int, reduction: str) -> Array:
    one = aa.ones((), g.dtype, device=g.device)
    return reductions.sum(g * _errors(one, b, c, ignored, reduction), 1)


def _errors_for_scores(
    g: Array, a: Array, b: Array, c: Array, ignored: int, reduction: str
) -> Array:
    counts = c.astype("int64") != ignored
    head = a / reductions.sum(counts).clip(1) if reduction == "mean" else a
    return softmax_grad(g * aa.where(counts, head, 0)[:, None], softmax(b, 1), 1)


#: They take scores (N, C) and classes (N,).
CROSS_ENTROPY = Op(_NAME, _loss, cost=20, grad=Rule(_errors, A, B))
GRADIENT = Op(
    "cross_entropy's gradient",
    _gradient,
    cost=20,
    grad=(Rule(_errors_for_head, B, C), Rule(_errors_for_scores, A, B, C)),
)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """The loss of scores (N, C, ...) or (C,), against classes or against their probabilities.

    A class that is out of range is an IndexError at the wait.
    """
    if size_average is not None or reduce is not None:
        raise NotImplementedError(
            f"{_NAME}: size_average and reduce are not supported; use reduction"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{_NAME}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    smoothing = as_real(_NAME, "label_smoothing", label_smoothing, 0, 1)
    ignored = geometry.as_integer(_NAME, "ignore_index", ignore_index)
    (x, *weights), dtype = floats(_NAME, input, *present(weight))
    labels = host.as_array(_NAME, target)
    dtypes.require_kind(_NAME, x.dtype, "f")
    dtypes.require_kind(f"{_NAME}'s target", labels.dtype, "iuf")
    axis = min(x.ndim - 1, 1)
    if axis < 0 or not x.shape[axis]:
        raise ValueError(
            f"{_NAME}: input must be (N, C, ...) or (C,), with C above 0, not {x.shape}"
        )
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    for each in weights:
        require_shape(_NAME, "weight", each, (x.shape[axis],))

    if dtypes.kind(labels.dtype) == "f":
        require_shape(_NAME, "a target of probabilities", labels, x.shape)
        if ignored != -100:
            raise ValueError(f"{_NAME}: ignore_index needs a target of classes, not {labels.dtype}")
        loss = _against_odds(_rows(x), _rows(labels), weights, smoothing, reduction)
    else:
        require_shape(_NAME, "a target of classes", labels, shape)
        labels = labels if labels.ndim == 1 else views.ravel(labels)
        if weights or smoothing:
            loss = _weighted(_rows(x), labels, weights, smoothing, ignored, reduction)
        else:
            loss = _plain(_rows(x), labels, ignored, reduction)
    return composing.cast(views.reshape(loss, shape) if reduction == "none" else loss, dtype)


def _rows(x: Array) -> Array:
    if x.ndim < 3:
        return x if x.ndim == 2 else x[None]
    return views.reshape(views.moveaxis(x, 1, -1), (x.size // x.shape[1], x.shape[1]))


def _plain(x: Array, classes: Array, ignored: int, reduction: str) -> Array:
    shape = classes.shape if reduction == "none" else ()
    parameters = {"ignored": ignored, "reduction": reduction}
    return dispatch.call(CROSS_ENTROPY, (x, classes), shape, x.dtype, parameters)


def _weighted(
    x: Array, classes: Array, weights: list[Array], smoothing: float, ignored: int, reduction: str
) -> Array:
    x, classes = composing.widened(x), composing.cast(classes, dtypes.INT64)
    losses = _plain(x, classes, ignored, "none")
    counts = classes != ignored
    shares = composing.cast(counts, x.dtype)
    for weight in weights:
        shares = shares * gathering.take(weight, classes.clip(0, weight.size - 1))
    losses = losses * shares
    if smoothing:
        spread = -reductions.mean(math.prod(weights, start=log_softmax(x, 1)), 1)
        losses = (1 - smoothing) * losses + smoothing * logic.where(counts, spread, 0)
    return _reduced(losses, reductions.sum(shares), reduction)


def _against_odds(
    x: Array, odds: Array, weights: list[Array], smoothing: float, reduction: str
) -> Array:
    odds = composing.widened(odds)
    if smoothing:
        odds = (1 - smoothing) * odds + smoothing / x.shape[1]
    terms = math.prod(weights, start=odds) * log_softmax(composing.widened(x), 1)
    return _reduced(-reductions.sum(terms, 1), len(x), reduction)


def _reduced(losses: Array, count: Array | int, reduction: str) -> Array:
    if reduction == "none":
        return losses
    return reductions.sum(losses) / count if reduction == "mean" else reductions.sum(losses)
