"""Norms of vectors and matrices, composed from reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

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
    from aarray.core.types import ArrayLike, Axis


@deferrable
def norm(
    x: ArrayLike,
    /,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axis = None,
    keepdims: bool = False,
) -> Array:
    """A vector norm over one axis, or a matrix norm over two.

    Parameters
    ----------
    x : array_like
        The values. The result is real, and integers give the default float.
    ord : float or {"fro", "nuc"}, optional
        Which norm, as in `vector_norm` or `matrix_norm`. By default, the square root of the sum of
        the squared magnitudes.
    axis : int or pair of int, optional
        The axis of the vectors, or the axes of the matrices. By default, all of them.
    {keepdims}

    Raises
    ------
    ValueError
        At the call, if there are over two axes, unless both `ord` and `axis` are left out.

    Examples
    --------
    >>> await aa.linalg.norm([[3, 4], [0, 2]], axis=1).tolist()
    [5.0, 2.0]
    """
    array = host.as_array("norm", x)
    axes = geometry.as_axes("norm", axis, array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _vector_norm("norm", array, axes, 2 if ord is None else ord, keepdims)
    if len(axes) != 2:
        raise ValueError(f"norm: needs one axis or two, not axes {axes} of shape {array.shape}")
    return _matrix_norm("norm", array, axes, ord, keepdims)


@deferrable
def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """The norm of the elements along some axes, taken as one vector.

    Parameters
    ----------
    x : array_like
        The values. The result is real, and integers give the default float.
    {axes}
    {keepdims}
    ord : float
        The ``p`` in ``sum(abs(x) ** p) ** (1 / p)``. ``inf`` gives the greatest magnitude, ``-inf``
        the least, and 0 the number of non-zero elements.
    """
    array = host.as_array("vector_norm", x)
    axes = geometry.as_axes("vector_norm", axis, array.ndim)
    return _vector_norm("vector_norm", array, axes, ord, keepdims)


@deferrable
def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """The norm of each matrix.

    Parameters
    ----------
    {matrices}
    {keepdims}
    ord : {"fro", "nuc", 1, -1, 2, -2, inf, -inf}
        "fro" is the square root of the sum of the squared magnitudes, and "nuc" the sum of the
        singular values. 2 is the greatest singular value, 1 the greatest sum of a column's
        magnitudes, and ``inf`` that of a row's. A negative order gives the least instead.
    """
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
