"""Products of vectors and tensors, composed from `matmul`, `multiply` and views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from aarray.core import dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.ops import composing
from aarray.ops.elementwise import arithmetic
from aarray.ops.linalg import products
from aarray.ops.reduce import reductions
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike

__all__ = ["cross", "dot", "inner", "kron", "outer", "tensordot", "trace", "vdot", "vecdot"]


@deferrable
def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: SupportsIndex | Sequence[ShapeLike] = 2
) -> Array:
    """Multiply two arrays, and sum over pairs of their axes.

    Parameters
    ----------
    x1, x2 : array_like
        The operands. Integers stay integers.
    axes : int, or a pair of sequences of int
        A count pairs that many last axes of `x1` with the first axes of `x2`. Otherwise, the axes
        of `x1` and those of `x2` that they pair with.

    Returns
    -------
    Array
        Its axes are the remaining ones of `x1`, and then those of `x2`.

    Raises
    ------
    ValueError
        At the call, if paired axes differ in length.

    Examples
    --------
    >>> aa.tensordot(aa.ones((2, 3, 4)), aa.ones((3, 5)), axes=([1], [0])).shape
    (2, 4, 5)
    """
    (a, b), _ = host.as_arrays("tensordot", (x1, x2))
    if isinstance(axes, Sequence) or getattr(axes, "ndim", 0) > 0:
        pair = cast("Sequence[ShapeLike]", axes)  # Or an ndarray.
        if len(pair) != 2:
            raise ValueError(f"tensordot: axes must be a count or a pair, not {axes!r}")
        left, right = (geometry.as_integers("tensordot", "axes", side) for side in pair)
        return _contracted("tensordot", a, b, left, right)
    count = geometry.as_integer("tensordot", "axes", axes)
    if not 0 <= count <= min(a.ndim, b.ndim):
        raise ValueError(f"tensordot: cannot contract {count} axes of {a.shape} and {b.shape}")
    return _contracted("tensordot", a, b, range(-count, 0), range(count))


def _contracted(name: str, a: Array, b: Array, left: Any, right: Any) -> Array:
    left, right = geometry.as_axes(name, left, a.ndim), geometry.as_axes(name, right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"{name}: axes {left} of shape {a.shape} do not match axes {right} of shape {b.shape}"
        )
    if not left:
        return arithmetic.multiply(views.reshape(a, a.shape + (1,) * b.ndim), b)
    rows = tuple(axis for axis in range(a.ndim) if axis not in left)
    columns = tuple(axis for axis in range(b.ndim) if axis not in right)
    product = products.matmul(_matrix(a, rows, left), _matrix(b, right, columns))
    return views.reshape(product, [*(a.shape[i] for i in rows), *(b.shape[i] for i in columns)])


def _matrix(x: Array, rows: Shape, columns: Shape) -> Array:
    shape = [math.prod(x.shape[axis] for axis in group) for group in (rows, columns)]
    return views.reshape(views.permute_dims(x, rows + columns), shape)


@deferrable
def dot(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """NumPy's dot product, which for vectors and matrices is `matmul`.

    It sums products over the last axis of `x1` and the last but one of `x2`, or its only one. Other
    axes do not broadcast: the result has those of both. With a scalar, it multiplies.

    Parameters
    ----------
    x1, x2 : array_like
        The operands. Integers stay integers.
    {out_alone}

    Raises
    ------
    ValueError
        At the call, if the two axes differ in length.

    Examples
    --------
    >>> await aa.dot([1, 2], [3, 4]).item()
    11
    """
    (a, b), dtype = host.as_arrays("dot", (x1, x2))
    if 0 < a.ndim <= 2 and 0 < b.ndim <= 2 and a.shape[-1] == b.shape[0] and out is None:
        return products.matmul(a, b)
    axes = (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else ((), ())
    return composing.delivered("dot", _contracted("dot", a, b, *axes), dtype, out)


@deferrable
def inner(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Sum products over the last axis of each operand, with no conjugate.

    Parameters
    ----------
    x1, x2 : array_like
        Operands whose last axes have one length. The result has the other axes of `x1`, and then
        those of `x2`. A scalar just multiplies.
    """
    (a, b), _ = host.as_arrays("inner", (x1, x2))
    axis = -1 if a.ndim and b.ndim else ()
    return _contracted("inner", a, b, axis, axis)


@deferrable
def vdot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The dot product of two flattened arrays, with the first conjugated.

    Parameters
    ----------
    x1, x2 : array_like
        Operands with equally many elements.
    """
    (a, b), _ = host.as_arrays("vdot", (x1, x2))
    if a.size != b.size:
        raise ValueError(f"vdot: shapes {a.shape} and {b.shape} differ in size")
    return products.matmul(views.ravel(composing.conjugated(a)), views.ravel(b))


@deferrable
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The dot products of matching vectors in two batches, with the first conjugated.

    Parameters
    ----------
    x1, x2 : array_like
        The batches, whose other axes broadcast.
    axis : int
        The axis along which the vectors lie. It must have the same length in both.

    Examples
    --------
    >>> await aa.vecdot([[1, 0], [2, 3]], [1, 1]).tolist()
    [1, 5]
    """
    a, b, _ = _vectors("vecdot", x1, x2, axis, axis)
    rows = views.expand_dims(composing.conjugated(a), -2)
    return views.squeeze(products.matmul(rows, views.expand_dims(b, -1)), (-2, -1))


def _vectors(name: str, x1: Any, x2: Any, axis1: int, axis2: int) -> tuple[Array, Array, DType]:
    """Two batches of vectors of one length, which run along the last axis."""
    (first, second), dtype = host.as_arrays(name, (x1, x2))
    a = views.moveaxis(first, geometry.as_axis(name, axis1, first.ndim), -1)
    b = views.moveaxis(second, geometry.as_axis(name, axis2, second.ndim), -1)
    if name == "cross" and {a.shape[-1], b.shape[-1]} in ({2}, {2, 3}):
        raise NotImplementedError("cross: needs vectors of length 3. Pad those of length 2.")
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{name}: the vectors in shapes {first.shape} and {second.shape} differ")
    geometry.broadcast_shapes(name, a.shape, b.shape)
    return a, b, dtype


@deferrable
def outer(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """The matrix of every product of an element of `x1` and one of `x2`.

    Parameters
    ----------
    x1, x2 : array_like
        The factors of the rows and of the columns. Both are flattened.
    {out_alone}
    """
    (a, b), dtype = host.as_arrays("outer", (x1, x2))
    product = arithmetic.multiply(views.reshape(a, (a.size, 1)), views.ravel(b))
    return composing.delivered("outer", product, dtype, out)


@deferrable
def kron(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The Kronecker product: a block ``x1[i] * x2`` in the place of each element of `x1`.

    Parameters
    ----------
    x1, x2 : array_like
        The operands. The one with fewer axes gains leading ones of length 1.
    """
    (a, b), _ = host.as_arrays("kron", (x1, x2))
    outside, inside = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    blocks = arithmetic.multiply(
        views.reshape(a, [n for length in outside for n in (length, 1)]),
        views.reshape(b, [n for length in inside for n in (1, length)]),
    )
    return views.reshape(blocks, [m * n for m, n in zip(outside, inside, strict=True)])


@deferrable
def cross(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """The cross products of vectors of length 3.

    Parameters
    ----------
    x1, x2 : array_like
        Vectors, or batches of them that broadcast.
    axisa, axisb, axisc : int
        The axis along which the vectors lie in `x1`, in `x2` and in the result.
    axis : int, optional
        One axis for all three. Give it or them, and not both.

    Raises
    ------
    NotImplementedError
        At the call, for vectors of length 2. Pad them with a zero.
    """
    if axis is not None:
        if (axisa, axisb, axisc) != (-1, -1, -1):
            raise NotImplementedError("cross: give axis, or axisa, axisb and axisc, not both")
        axisa = axisb = axisc = axis
    return cross_along("cross", x1, x2, axisa, axisb, axisc)


def cross_along(name: str, x1: Any, x2: Any, axisa: int, axisb: int, axisc: int) -> Array:
    a, b, dtype = _vectors(name, x1, x2, axisa, axisb)
    dtypes.require_kind(name, dtype, "iufc")
    if a.shape[-1] != 3:
        raise ValueError(f"{name}: needs vectors of length 3, not {a.shape[-1]}")
    axisc = geometry.as_axis(name, axisc, max(a.ndim, b.ndim))
    u, v = (views.unstack(composing.cast(x, dtypes.accumulator(dtype)), -1) for x in (a, b))
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return joining.stack(parts, axisc, dtype=dtype)


@deferrable
def trace(
    x: ArrayLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The sum along a diagonal.

    Parameters
    ----------
    x : array_like
        An array with two axes or more.
    offset : int
        Which diagonal: 0 is the main one, and positive ones lie above it.
    axis1, axis2 : int
        The axes of the rows and the columns. The result has the others.
    {total_dtype}
    {out_alone}
    """
    array = host.as_array("trace", x)
    diagonal = views.diagonal_view("trace", array, offset, (axis1, axis2), True)
    return reductions.sum(diagonal, -1, reductions.total_dtype("trace", dtype, array.dtype), out)
