"""Norms of vectors and matrices, composed from reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dtypes, geometry, host, recording
from aarray.core.deferring import deferrable
from aarray.core.geometry import Shape
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic, logic
from aarray.ops.linalg import lapack
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


@deferrable
def norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, or a matrix norm over two. By default, the Euclidean norm."""
    array = host.as_array("norm", x)
    axes = geometry.as_axes("norm", axis, array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _vector_norm("norm", array, axes, 2 if ord is None else ord, keepdims)
    if len(axes) != 2:
        raise ValueError(f"norm: needs one axis or two, not axes {axes} of shape {array.shape}")
    return _matrix_norm("norm", array, axes, ord, keepdims)


@deferrable
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The `ord`-norm of the elements along `axis`, or of all."""
    array = host.as_array("vector_norm", x)
    axes = geometry.as_axes("vector_norm", axis, array.ndim)
    return _vector_norm("vector_norm", array, axes, ord, keepdims)


@deferrable
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """A norm of the matrices in the last two axes."""
    array, _ = lapack.matrices("matrix_norm", x)
    return _matrix_norm("matrix_norm", array, (array.ndim - 2, array.ndim - 1), ord, keepdims)


def _vector_norm(name: str, x: Array, axes: Shape, order: Any, keepdims: bool) -> Array:
    if isinstance(order, str):
        raise ValueError(f"{name}: ord must be a number for vectors, not {order!r}")
    power, wide = host.as_real(name, order), composing.widened(x)
    if power == 2:
        result = _root(arithmetic.sqrt, reductions.sum(composing.squared_magnitude(wide), axes))
    elif power == 1:
        result = reductions.sum(abs(wide), axes)
    elif power == 0:
        result = reductions.sum(logic.not_equal(wide, 0), axes)
    elif math.isinf(power):
        result = _extreme(name, abs(wide), axes, power)
    elif power > 1:
        result = _root(lambda total: total ** (1 / power), reductions.sum(abs(wide) ** power, axes))
    elif power > 0:
        result = reductions.sum(_root(lambda size: size**power, abs(wide)), axes) ** (1 / power)
    else:
        result = reductions.sum(abs(wide) ** power, axes) ** (1 / power)
    return _finished(result, x, axes, keepdims)


def _root(take: Callable[[Array], Array], total: Array) -> Array:
    """A root's slope at zero is infinite, but the gradient of a norm there is taken as zero."""
    if not recording.active():
        return take(total)
    is_zero = total == 0
    return logic.where(is_zero, 0, take(logic.where(is_zero, 1, total)))


def _matrix_norm(name: str, x: Array, axes: Shape, order: Any, keepdims: bool) -> Array:
    if order in (None, "fro", "f"):
        return _vector_norm(name, x, axes, 2, keepdims)
    if order not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"{name}: ord must be 'fro', 'nuc', ±1, ±2 or ±inf, not {order!r}")
    wide = views.moveaxis(composing.widened(x), axes, (-2, -1))
    if order in ("nuc", 2, -2):
        parts = aa.linalg.svdvals(wide)
    else:
        parts = reductions.sum(abs(wide), -2 if order in (1, -1) else -1)
    result = reductions.sum(parts, -1) if order == "nuc" else _extreme(name, parts, (-1,), order)
    return _finished(result, x, axes, keepdims)


def _extreme(name: str, magnitudes: Array, axes: Shape, order: float) -> Array:
    """The greatest for a positive order, which is 0 if there are none. Otherwise the least."""
    if all(magnitudes.shape[axis] for axis in axes):
        return (reductions.max if order > 0 else reductions.min)(magnitudes, axes)
    if order < 0:
        raise ValueError(f"{name}: ord={order} needs at least one element")
    return reductions.sum(magnitudes, axes)


def _finished(result: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    result = composing.cast(result, dtypes.real_part(dtypes.floating(x.dtype)))
    return views.expand_dims(result, axes) if keepdims else result
