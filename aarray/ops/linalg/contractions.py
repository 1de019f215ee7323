"""Products of vectors and tensors, composed from `matmul`, `multiply` and views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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

__all__ = ["cross", "dot", "inner", "kron", "outer", "tensordot", "trace", "vdot", "vecdot"]


@deferrable
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sum products over the last `axes` axes of `x1` and the first of `x2`, or over two lists."""
    (a, b), _ = host.as_arrays("tensordot", (x1, x2))
    if isinstance(axes, Sequence) or getattr(axes, "ndim", 0) > 0:
        if len(axes) != 2:
            raise ValueError(f"tensordot: axes must be a count or a pair, not {axes!r}")
        left, right = (geometry.as_integers("tensordot", "axes", side) for side in axes)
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
def dot(x1: Any, x2: Any, /, out: Array | None = None) -> Array:
    """Sum products over the last axis of `x1` and the last but one of `x2`, or its only one."""
    (a, b), dtype = host.as_arrays("dot", (x1, x2))
    if 0 < a.ndim <= 2 and 0 < b.ndim <= 2 and a.shape[-1] == b.shape[0] and out is None:
        return products.matmul(a, b)
    axes = (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else ((), ())
    return composing.delivered("dot", _contracted("dot", a, b, *axes), dtype, out)


@deferrable
def inner(x1: Any, x2: Any, /) -> Array:
    """Sum products over the last axis of each, with no conjugate."""
    (a, b), _ = host.as_arrays("inner", (x1, x2))
    axis = -1 if a.ndim and b.ndim else ()
    return _contracted("inner", a, b, axis, axis)


@deferrable
def vdot(x1: Any, x2: Any, /) -> Array:
    """The dot product of the flattened arrays, with the first conjugated."""
    (a, b), _ = host.as_arrays("vdot", (x1, x2))
    if a.size != b.size:
        raise ValueError(f"vdot: shapes {a.shape} and {b.shape} differ in size")
    return products.matmul(views.ravel(composing.conjugated(a)), views.ravel(b))


@deferrable
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Dot products along `axis`, with the first conjugated. The other axes broadcast."""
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
def outer(x1: Any, x2: Any, /, out: Array | None = None) -> Array:
    """The matrix of every product of an element of `x1` and one of `x2`."""
    (a, b), dtype = host.as_arrays("outer", (x1, x2))
    product = arithmetic.multiply(views.reshape(a, (a.size, 1)), views.ravel(b))
    return composing.delivered("outer", product, dtype, out)


@deferrable
def kron(x1: Any, x2: Any, /) -> Array:
    """The Kronecker product: a block `x1[i] * x2` for each element of `x1`."""
    (a, b), _ = host.as_arrays("kron", (x1, x2))
    outside, inside = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    blocks = arithmetic.multiply(
        views.reshape(a, [n for length in outside for n in (length, 1)]),
        views.reshape(b, [n for length in inside for n in (1, length)]),
    )
    return views.reshape(blocks, [m * n for m, n in zip(outside, inside, strict=True)])


@deferrable
def cross(
    x1: Any, x2: Any, /, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """Cross products of vectors of length 3. `axis` stands for all three of the other axes."""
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
    x: Any,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """The sum of a diagonal, with the dtypes of `sum`."""
    array = host.as_array("trace", x)
    diagonal = views.diagonal_view("trace", array, offset, (axis1, axis2), True)
    return reductions.sum(diagonal, -1, reductions.total_dtype("trace", dtype, array.dtype), out)
