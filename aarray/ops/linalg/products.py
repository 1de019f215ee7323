"""Matrix products, and the sum of many arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, TRANSPOSED, WANTED, A, B, JointRule, Rule
from aarray.core.handle import is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops import batching, composing
from aarray.ops.linalg import narrow

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

__all__ = ["add_n", "matmul"]


#: BLAS uses its own threads for a product with more terms than this.
_THREADED_TERMS = 1 << 18


def _matmul(backend: Backend, a: Buffer, b: Buffer, *, out: Buffer) -> None:
    if not backend.try_native(MATMUL, a, b, out=out):
        _multiply(backend, a, b, out)


def _multiply(backend: Backend, a: Buffer, b: Buffer, out: Buffer) -> None:
    xp, wide = backend.xp, dtypes.accumulator(out.dtype)
    result = out if wide == out.dtype else backend.empty(out.shape, wide)
    larger = a if a.size > b.size else b
    if larger.dtype != wide and larger.size > narrow.BLOCK and wide.kind == "f" and out.size:
        _narrow_matmul(backend, a, b, result)
    else:
        a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
        # BLAS shares one floating product out by itself, and NumPy drops the GIL for many results.
        is_one_call = max(a.ndim, b.ndim) <= 2 and wide.kind in "fc"
        is_one_call = is_one_call and out.size > batching.GIL_THRESHOLD
        if xp is not np or is_one_call or out.size * a.shape[-1] <= dispatch.INLINE_WORK:
            xp.matmul(a, b, out=result)
        else:
            _large_matmul(backend, a, b, result)
    if result is not out:
        backend.copy(out, result)


def _as_matrix_operands(a: Buffer, b: Buffer, out: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    if b.ndim == 1:
        b, out = b[:, None], out[..., None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    return a, b, out


def _narrow_matmul(backend: Backend, a: Buffer, b: Buffer, out: Buffer) -> None:
    """The larger operand is not of `out`'s dtype, and must not be widened whole."""
    a, b, out = _as_matrix_operands(a, b, out)
    if a.size > b.size:
        flipped = (
            backend.empty(out.swapaxes(-1, -2).shape, out.dtype) if out.shape[-1] > 1 else None
        )
        result = out.swapaxes(-1, -2) if flipped is None else flipped
        _narrow_matmul(backend, b.swapaxes(-1, -2), a.swapaxes(-1, -2), result)
        if flipped is not None:
            backend.copy(out, flipped.swapaxes(-1, -2))
    elif b.ndim == 2:
        rows = backend.xp.ascontiguousarray(a, out.dtype).reshape(-1, len(b))
        out = out.reshape(len(rows), -1)
        if not backend.try_native(MATMUL, rows, b, out=out):
            narrow.multiply_by_blocks(backend, rows, b, out)
    else:
        a, b = (x[(None,) * (out.ndim - x.ndim)] for x in (a, b))
        step = narrow.BLOCK * len(b) // b.size
        for start in range(0, len(out), step or 1):
            if step:
                part = slice(start, start + step)
                _matmul(backend, a if len(a) == 1 else a[part], b[part], out=out[part])
            else:
                _matmul(backend, a[start % len(a)], b[start % len(b)], out=out[start])


def _large_matmul(backend: Backend, a: Buffer, b: Buffer, out: Buffer) -> None:
    xp = backend.xp
    a, b, out = _as_matrix_operands(a, b, out)
    batch, length = out.shape[:-2], a.shape[-1]
    a, b = (xp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    work_per_result = length * _work_per_term(out.dtype) * relative_cost(out.dtype)
    if out.dtype.kind not in "fc":
        axis = batching.axis_to_cut(out.shape, range(out.ndim - 1))
    elif math.prod(out.shape[-2:]) * length <= _THREADED_TERMS:
        axis = batching.axis_to_cut(out.shape, range(len(batch)))
    else:
        axis = None

    def multiply(index: Any) -> None:
        left, right, part = a[index], b if axis == len(batch) else b[index], out[index]
        if batching.would_stall(xp, part.size, part.size * work_per_result):
            for at in np.ndindex(part.shape[:-2]):
                part[at] = xp.dot(left[at], right[at])
        else:
            xp.matmul(left, right, out=part)

    batching.spread_along(backend, multiply, out.shape, axis, out.size * work_per_result)


def _work_per_term(dtype: DType) -> float:
    return 0.5 if dtypes.kind(dtype) in "fc" else 4  # Integers get no BLAS.


def _as_matrices(g: Array, shapes: list[Shape]) -> Array:
    """The gradient, with the axes that a vector operand removed."""
    g = aa.expand_dims(g, -1) if len(shapes[1]) == 1 else g
    return aa.expand_dims(g, -2) if len(shapes[0]) == 1 else g


def _product(left: Array, right: Array, transposed: bool) -> Array:
    """`left @ right`, laid out like the operand that it is the gradient of."""
    if transposed and left.stype == right.stype == "default":
        return (right.mT @ left.mT).mT
    return left @ right


def _left_grad(g: Array, b: Array, shapes: list[Shape], transposed: list[bool]) -> Array:
    return _product(_as_matrices(g, shapes), b[None] if b.ndim == 1 else b.mT, transposed[0])


def _right_grad(g: Array, a: Array, shapes: list[Shape], transposed: list[bool]) -> Array:
    if (a.ndim, len(shapes[1])) == (2, 1):
        return a.mT @ g
    g, a = _as_matrices(g, shapes), a[None] if a.ndim == 1 else a
    if len(shapes[1]) <= 2:  # One product for the whole batch, in place of a sum of many.
        g, a = composing.as_rows(g), composing.as_rows(a)
    found = _product(a.mT, g, transposed[1])
    return aa.reshape(found, shapes[1]) if len(shapes[1]) == 1 else found


MATMUL = Op(
    "matmul",
    _matmul,
    fills=True,
    grad=(Rule(_left_grad, B, SHAPES, TRANSPOSED), Rule(_right_grad, A, SHAPES, TRANSPOSED)),
)


@deferrable
def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    req: Literal["write", "add", "null"] = "write",
) -> Array:
    """The matrix product, ``x1 @ x2``.

    Parameters
    ----------
    x1, x2 : array_like
        Matrices of shapes (..., M, K) and (..., K, N), whose leading axes broadcast. A vector
        counts as a row on the left or a column on the right, and the result lacks that axis.
    {out}

    Raises
    ------
    ValueError
        At the call, if the shapes do not fit, or an operand is a scalar.

    Notes
    -----
    Integers stay integers. Floats go through BLAS, and 16-bit ones are added up in float32 and
    rounded once. A large operand that is narrower than the result, such as a bfloat16 or int8 table
    beside a float32 vector, is read as it is, and never widened whole. For int8 weights with
    scales, see `aarray.nn.quantize`.

    Examples
    --------
    >>> await aa.matmul([[1, 2], [3, 4]], [1, 1]).tolist()
    [3, 7]
    """
    (a, b), dtype = host.as_arrays("matmul", (x1, x2))
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} cannot be multiplied")
    try:
        batch = geometry.broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(
            f"matmul: the leading axes of shapes {a.shape} and {b.shape} cannot be broadcast"
        ) from None
    shape = batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    work = product_work(a, b, shape, dtype)
    return dispatch.call(MATMUL, (a, b), shape, dtype, out=out, req=req, work=work)


def product_work(a: Array, b: Array, shape: Shape, dtype: DType) -> float:
    """Of a product along the last axis of `a`, whose result has `shape` and `dtype`."""
    per_result = max(a.shape[-1] * _work_per_term(dtype), 1)
    return (math.prod(shape) * per_result + a.size + b.size) * relative_cost(dtype)


def _add_n(backend: Backend, *terms: Buffer, out: Buffer) -> None:
    xp, wide = backend.xp, dtypes.accumulator(out.dtype)
    out = xp.atleast_1d(out)
    first, *rest = (xp.broadcast_to(term, out.shape) for term in terms)

    def add(part: slice) -> None:
        total = out[part] if wide == out.dtype else xp.empty(out[part].shape, wide)
        total[...] = first[part]
        for term in rest:
            xp.add(total, term[part], out=total, dtype=wide, casting="unsafe")
        if wide != out.dtype:
            out[part] = total

    backend.spread(add, len(out), out.size * len(terms))


ADD_N = Op(
    "add_n",
    _add_n,
    fills=True,
    pointwise=True,
    grad=JointRule(lambda g, wanted: [g] * len(wanted), WANTED),
)


@deferrable
def add_n(
    arrays: Iterable[ArrayLike],
    /,
    *,
    out: Array | None = None,
    req: Literal["write", "add", "null"] = "write",
) -> Array:
    """Add several arrays element by element, as one operation.

    Parameters
    ----------
    arrays : iterable of array_like
        One or more terms, which broadcast. 16-bit floats are added in float32 and rounded once.
    {out}

    Raises
    ------
    TypeError
        At the call, if `arrays` is itself an `Array`. To add up its rows, use `sum`.
    ValueError
        At the call, if there are no terms, or their shapes do not broadcast.

    Examples
    --------
    >>> await aa.add_n([[1, 2], [10, 20], 100]).tolist()
    [111, 122]
    """
    if is_array(arrays):
        raise TypeError("add_n: takes a list of arrays, not one array")
    values = list(arrays)
    if not values:
        raise ValueError("add_n: needs at least one array")
    terms, dtype = host.as_arrays("add_n", values)
    shape = geometry.broadcast_shapes("add_n", *dict.fromkeys(term.shape for term in terms))
    work = (math.prod(shape) * relative_cost(dtype) + 4096) * len(terms)
    return dispatch.call(ADD_N, terms, shape, dtype, out=out, req=req, work=work)
