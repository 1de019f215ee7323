"""Losses. The usual call of cross-entropy is one operation, and so is its gradient."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any, Literal

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import CONSTANT, A, B, C, Rule
from aarray.core.operators import Op
from aarray.nn.activations import halves
from aarray.nn.kernels import as_real, floats, present, require_shape
from aarray.nn.probabilities import LOG_SOFTMAX, SOFTMAX, log_softmax, softmax, softmax_grad
from aarray.ops import composing
from aarray.ops.elementwise import logic
from aarray.ops.index import gathering
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

Reduction = Literal["mean", "sum", "none"]

_NAME = "cross_entropy"


def _by_class(backend: Backend, op: Op, x: Buffer) -> Buffer:
    out = backend.empty(x.shape, dtypes.accumulator(x.dtype))
    op.kernel(backend, x, out=out, axis=1)
    return out


def _counted(xp: Any, x: Buffer, target: Buffer, ignored: int) -> tuple[Buffer, Buffer]:
    """The rows that count, and their classes."""
    (rows,) = xp.nonzero(target != ignored)
    classes = target[rows]
    return rows, _in_range(_NAME, classes, x.shape[1])


def _in_range(name: str, classes: Buffer, count: int) -> Buffer:
    if (wrong := classes[(classes < 0) | (classes >= count)]).size:
        raise IndexError(f"{name}: target {wrong[0]} is not one of {count} classes")
    return classes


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
#: Indexing alone would take a negative class from the end.
CHECKED_CLASSES = Op(
    "nll_loss",
    lambda backend, classes, count: _in_range("nll_loss", classes, count).copy(),
    cost=8,
    grad=CONSTANT,
)


def _require_reduction(name: str, size_average: None, reduce: None, reduction: str) -> None:
    if size_average is not None or reduce is not None:
        raise NotImplementedError(
            f"{name}: size_average and reduce are not supported; use reduction"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _without_classes(name: str, x: Array, weights: list[Array]) -> geometry.Shape:
    """The shape of the scores `x` but for their axis of classes, which any weights must fit."""
    axis = min(x.ndim - 1, 1)
    if axis < 0 or not x.shape[axis]:
        raise ValueError(
            f"{name}: input must be (N, C, ...) or (C,), with C above 0, not {x.shape}"
        )
    for each in weights:
        require_shape(name, "weight", each, (x.shape[axis],))
    return x.shape[:axis] + x.shape[axis + 1 :]


@deferrable
def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """The loss of a classifier: the cross-entropy of ``softmax(input)`` against `target`.

    Parameters
    ----------
    input
        Scores for C classes, (N, C, ...) or (C,).
    target
        Integer classes, in the shape of `input` without C. Or floating probabilities, in its whole
        shape.
    weight
        A factor for each class. Against classes, the mean is then a weighted one.
    size_average, reduce
        PyTorch's older forms of `reduction`, which must be None.
    ignore_index
        A target class that counts for nothing.
    reduction
        "mean", "sum", or "none" for each loss by itself.
    label_smoothing
        The share of each target, from 0 to 1, that is spread evenly over all classes.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `ignore_index` is given with probabilities.
    IndexError
        At the wait, if a class is out of range.
    NotImplementedError
        If `size_average` or `reduce` is given.

    Examples
    --------
    >>> round(await aa.nn.cross_entropy([[0.0, 0.0], [5.0, 5.0]], [0, 1]).item(), 3)
    0.693
    """
    _require_reduction(_NAME, size_average, reduce, reduction)
    smoothing = as_real(_NAME, "label_smoothing", label_smoothing, 0, 1)
    ignored = geometry.as_integer(_NAME, "ignore_index", ignore_index)
    (x, *weights), dtype = floats(_NAME, input, *present(weight))
    labels = host.as_array(_NAME, target)
    dtypes.require_kind(_NAME, x.dtype, "f")
    dtypes.require_kind(f"{_NAME}'s target", labels.dtype, "iuf")
    shape = _without_classes(_NAME, x, weights)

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


@deferrable
def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The negative log-likelihood: minus the element of `input` at each target class.

    Parameters
    ----------
    input
        Logarithms of probabilities, (N, C, ...) or (C,), as `log_softmax` gives them.
    target
        Integer classes, in the shape of `input` without C.
    weight
        A factor for each class. The mean is then a weighted one.
    ignore_index
        A target that counts for nothing.
    reduction
        "mean", "sum", or "none" for each loss by itself.
    size_average, reduce
        PyTorch's older forms of `reduction`, which must be None.

    Raises
    ------
    ValueError
        If the shapes do not fit.
    IndexError
        At the wait, if a class is out of range.
    """
    name = "nll_loss"
    _require_reduction(name, size_average, reduce, reduction)
    ignored = geometry.as_integer(name, "ignore_index", ignore_index)
    (x, *weights), dtype = floats(name, input, *present(weight))
    labels = host.as_array(name, target)
    dtypes.require_kind(name, x.dtype, "f")
    dtypes.require_kind(f"{name}'s target", labels.dtype, "iu")
    require_shape(name, "target", labels, _without_classes(name, x, weights))
    axis, labels = min(x.ndim - 1, 1), composing.cast(labels, dtypes.INT64)
    counts = labels != ignored
    options = {"count": x.shape[axis]}
    classes = dispatch.call(
        CHECKED_CLASSES, (labels * counts,), labels.shape, labels.dtype, options
    )
    picked = gathering.take_along_axis(x, views.expand_dims(classes, axis), axis)
    shares = composing.cast(counts, dtypes.accumulator(dtype))
    for each in weights:
        shares = shares * gathering.take(each, classes)
    losses = logic.where(counts, -views.squeeze(picked, axis), 0) * shares
    return composing.cast(_reduced(losses, reductions.sum(shares), reduction), dtype)


@deferrable
def mse_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: None = None,
    reduce: None = None,
    reduction: Reduction = "mean",
    weight: ArrayLike | None = None,
) -> Array:
    """The squared error, ``(input - target) ** 2``.

    Parameters
    ----------
    input, target
        Real floats. Unequal shapes are broadcast with a warning, since that is seldom meant.
    reduction
        "mean", "sum", or "none" for each loss by itself.
    size_average, reduce
        PyTorch's older forms of `reduction`, which must be None.
    weight
        A factor for each element. The mean is then a weighted one.

    Raises
    ------
    ValueError
        If the shapes do not fit.
    """
    name = "mse_loss"
    _require_reduction(name, size_average, reduce, reduction)
    (x, y, *weights), dtype = floats(name, input, target, *present(weight))
    shape = geometry.broadcast_shapes(name, x.shape, y.shape)
    for each in weights:
        require_shape(name, "weight", each, shape)
    if x.shape != y.shape:
        problem = f"{name}: input {x.shape} and target {y.shape} differ, and are broadcast"
        warnings.warn(problem, stacklevel=2)
    x, y, *weights = (composing.cast(each, dtypes.accumulator(dtype)) for each in (x, y, *weights))
    losses = math.prod(weights, start=aa.square(x - y))
    count = reductions.sum(weights[0]) if weights else losses.size
    return composing.cast(_reduced(losses, count, reduction), dtype)


@deferrable
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: Reduction = "mean",
    pos_weight: ArrayLike | None = None,
) -> Array:
    """The cross-entropy of ``sigmoid(input)`` against `target`, accurate for scores of any size.

    Parameters
    ----------
    input, target
        Scores, and probabilities of the same shape.
    weight, pos_weight
        Factors that broadcast to that shape: for the whole loss, and for its positive term.
    reduction
        "mean", "sum", or "none" for each loss by itself.
    size_average, reduce
        PyTorch's older forms of `reduction`, which must be None.

    Raises
    ------
    ValueError
        If the shapes do not fit.
    """
    name = "binary_cross_entropy_with_logits"
    _require_reduction(name, size_average, reduce, reduction)
    arrays, dtype = floats(name, input, target, *present(weight, pos_weight))
    require_shape(name, "target", arrays[1], arrays[0].shape)
    for each in arrays[2:]:
        geometry.require_broadcast(name, each.shape, arrays[0].shape)
    x, odds, *weights = (composing.cast(each, dtypes.accumulator(dtype)) for each in arrays)
    positive = odds if pos_weight is None else odds * weights.pop()
    high, low = halves(x)
    tail = aa.log1p(aa.exp(low - high))
    losses = math.prod(weights, start=(1 - odds) * (tail + high) + positive * (tail - low))
    return composing.cast(_reduced(losses, x.size, reduction), dtype)
