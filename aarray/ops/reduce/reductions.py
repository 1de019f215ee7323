"""Reductions. Large ones are split, in a way that does not depend on the number of workers."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import BOOL, INT64, UINT64, DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, Gradient, Rule, X, Y
from aarray.core.operators import Elementwise, Op, Primitive, relative_cost
from aarray.ops import composing
from aarray.ops.elementwise.typing_rules import promoted

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"]

_MIN_FOLDED_ROW = 256
_MIN_ROWS_PER_PART = 8  # Or the partial results would rival the input in size.


def reduce(
    backend: Backend,
    ufunc: str,
    x: Buffer,
    axes: Shape,
    dtype: DType,
    prepare: Callable[[Any], Buffer] | None = None,
) -> Buffer:
    """Reduce with a ufunc in `dtype`, keeping the axes. `prepare(index)` replaces `x[index]`."""
    xp = backend.xp
    fold = partial(backend.fold, ufunc, axes=axes, dtype=dtype)
    take = prepare or x.__getitem__
    work = x.size * relative_cost(x.dtype)
    if work <= dispatch.INLINE_WORK or x.size < 2:
        return fold(take(...))
    # Cutting the axis with the longest stride leaves each part a compact block of memory.
    axis = builtins.max(
        range(x.ndim),
        key=lambda a: (_most_parts(x, a, axes) > 1, abs(x.strides[a])),
    )
    grain = x.shape[axis] / builtins.max(_most_parts(x, axis, axes), 1)

    def part(rows: slice) -> Buffer:
        cut = slice(round(rows.start * grain), round(rows.stop * grain))
        return fold(take((slice(None),) * axis + (cut,)))

    parts = backend.spread(part, builtins.max(_most_parts(x, axis, axes), 1), work)
    joined = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis)
    return fold(joined) if axis in axes and len(parts) > 1 else joined


def _most_parts(x: Buffer, axis: int, axes: Shape) -> int:
    length: int = x.shape[axis]
    is_total = len(axes) == x.ndim
    return length // _MIN_ROWS_PER_PART if axis in axes and not is_total else length


def _fold(ufunc: str, backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    def rounded(index: Any) -> Buffer:
        return x[index].astype(dtype, copy=False)

    wide = dtypes.accumulator(dtype)
    return reduce(backend, ufunc, x, axes, wide, None if wide == dtype else rounded)


def _mean(backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    total = reduce(backend, "add", x, axes, mean_accumulator(x.dtype, dtype))
    return total / _count(x.shape, axes)


def _var(backend: Backend, x: Buffer, *, axes: Shape, dtype: DType, correction: float) -> Buffer:
    xp = backend.xp
    mean = xp.broadcast_to(_mean(backend, x, axes=axes, dtype=x.dtype), x.shape)

    def squared_deviation(index: Any) -> Buffer:
        deviation = xp.subtract(x[index], mean[index], dtype=mean.dtype)
        if deviation.dtype.kind == "c":
            return deviation.real**2 + deviation.imag**2
        deviation *= deviation
        return deviation

    total = reduce(backend, "add", x, axes, dtypes.real_part(mean.dtype), squared_deviation)
    return total / builtins.max(_count(x.shape, axes) - correction, 0)


def _std(backend: Backend, x: Buffer, **parameters: Any) -> Buffer:
    return backend.xp.sqrt(_var(backend, x, **parameters))


def mean_accumulator(source: DType, result: DType) -> DType:
    """What to add up in for a mean. Integers need float64 to stay exact."""
    if dtypes.kind(source) in "biu" and dtypes.kind(result) != "c":
        return dtypes.FLOAT64
    return dtypes.accumulator(result)


def _locate(method: str, backend: Backend, x: Buffer, *, axes: Shape, dtype: DType) -> Buffer:
    xp, work = backend.xp, x.size * relative_cost(x.dtype)
    if dtypes.is_half(x.dtype):
        x = x.astype(dtypes.FLOAT32)
    locate = getattr(xp, method)
    if len(axes) < x.ndim:
        (axis,) = axes
        rows = xp.moveaxis(x, axis, -1)
        found = backend.spread(lambda part: locate(rows[part], -1), len(rows), work)
        return xp.concatenate(found)
    flat = x.reshape(-1)
    found = backend.spread(lambda part: part.start + locate(flat[part]), x.size, work)
    return found[locate(flat[found]) if len(found) > 1 else 0]


def _shaped(kernel: Callable[..., Buffer]) -> Callable[..., None]:
    def fill(backend: Backend, x: Buffer, *, out: Buffer, **parameters: Any) -> None:
        backend.copy(out, kernel(backend, x, dtype=out.dtype, **parameters).reshape(out.shape))

    return fill


def _kept(reduced: Array, shape: Shape, axes: Shape) -> Array:
    """A result or its gradient, with the axes that were reduced."""
    return aa.reshape(reduced, reduced_shape(shape, axes, keepdims=True))


def _count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


def _wide(g: Array) -> Array:
    """A count can be more than a 16-bit float holds."""
    return g.astype(dtypes.accumulator(g.dtype), copy=False)


def _sum_grad(g: Array, shapes: list[Shape], axes: Shape) -> Array:
    return _kept(g, shapes[0], axes)


def _mean_grad(g: Array, shapes: list[Shape], axes: Shape) -> Array:
    return _kept(_wide(g), shapes[0], axes) / builtins.max(_count(shapes[0], axes), 1)


def _extreme_grad(g: Array, x: Array, y: Array, axes: Shape) -> Array:
    """Elements that tie share the gradient."""
    y = _kept(y, x.shape, axes)
    is_chosen = (x == y) | (x != x)
    ties = sum(is_chosen, axes, keepdims=True)
    return aa.where(is_chosen, _kept(_wide(g), x.shape, axes) / ties, 0)


def _prod_grad(g: Array, x: Array, axes: Shape) -> Array:
    ends = range(-len(axes), 0)
    moved = aa.moveaxis(_wide(x), axes, ends)
    rows = aa.reshape(moved, (*moved.shape[: x.ndim - len(axes)], _count(x.shape, axes)))
    others = composing.products_of_others(rows)
    return _kept(g, x.shape, axes) * aa.moveaxis(others.reshape(moved.shape), ends, axes)


def _var_grad(g: Array, x: Array, axes: Shape, correction: float) -> Array:
    x = _wide(x)
    deviation = composing.conjugated(x - mean(x, axes, keepdims=True))
    freedom = builtins.max(_count(x.shape, axes) - correction, 0)
    return _kept(_wide(g), x.shape, axes) * 2 / freedom * deviation


def _std_grad(g: Array, x: Array, y: Array, axes: Shape, correction: float) -> Array:
    return _var_grad(g / aa.where(y == 0, 1, y * 2), x, axes, correction)


def _reduction(
    name: str, kernel: Callable[..., Buffer], grad: Gradient = "", cost: float = 2, rows: str = ""
) -> Op:
    typing = promoted("f", dtypes.accumulator)
    row_fold = Elementwise(name, rows, typing, folds=True) if rows else None
    return Op(name, _shaped(kernel), cost, fills=True, row_fold=row_fold, grad=grad)


SUM = _reduction("sum", partial(_fold, "add"), Rule(_sum_grad, SHAPES), rows="add")
PROD = _reduction("prod", partial(_fold, "multiply"), Rule(_prod_grad, X), cost=4)
MAX = _reduction("max", partial(_fold, "maximum"), Rule(_extreme_grad, X, Y), rows="maximum")
MIN = _reduction("min", partial(_fold, "minimum"), Rule(_extreme_grad, X, Y), rows="minimum")
ALL = _reduction("all", partial(_fold, "logical_and"))
ANY = _reduction("any", partial(_fold, "logical_or"))
MEAN = replace(
    _reduction("mean", _mean, Rule(_mean_grad, SHAPES), rows="mean"), primitive=Primitive.MEAN
)
VAR = _reduction("var", _var, Rule(_var_grad, X), cost=8)
STD = _reduction("std", _std, Rule(_std_grad, X, Y), cost=8)
ARGMAX = _reduction("argmax", partial(_locate, "argmax"))
ARGMIN = _reduction("argmin", partial(_locate, "argmin"))

_NEED_AN_ELEMENT = (MAX, MIN, ARGMAX, ARGMIN)


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def _is_total_of_long_rows(x: Array, axes: Shape, dtype: DType) -> bool:
    return (
        len(axes) == x.ndim > 1
        and x.shape[-1] >= _MIN_FOLDED_ROW
        and not x._chunk.is_sparse
        and dispatch.has_foldable_rows(x, (x.ndim - 1,), dtype)
    )


def _run(
    op: Op,
    x: Any,
    axis: Any,
    keepdims: bool,
    out: Array | None,
    typing: Callable[[DType], DType],
    **parameters: Any,
) -> Array:
    array = host.as_array(op.name, x)
    axes = geometry.as_axes(op.name, axis, array.ndim)
    if op in _NEED_AN_ELEMENT:
        dtypes.require_kind(op.name, array.dtype, "biufc" if dtypes.follows_numpy() else "biuf")
        if builtins.any(array.shape[a] == 0 for a in axes):
            raise ValueError(f"{op.name}: shape {array.shape} has no elements along axis {axis}")
    shape = reduced_shape(array.shape, axes, keepdims)
    dtype = typing(array.dtype)
    if op in (SUM, MEAN) and _is_total_of_long_rows(array, axes, dtype):
        array = _run(op, array, -1, True, None, dtypes.accumulator)  # Which can end a chain.
        if array.dtype != dtype:  # Only the whole total may be rounded to 16 bits.
            array = _run(op, array, None, True, None, dtypes.accumulator)
    parameters["axes"] = axes
    return dispatch.call(op, (array,), shape, dtype, parameters, out=out)


def total_dtype(name: str, requested: Any, own: DType) -> DType:
    """The dtype of a sum or product: integers widen to 64 bits."""
    if requested is None:
        return {"b": INT64, "i": INT64, "u": UINT64}.get(dtypes.kind(own), own)
    dtype = dtypes.as_dtype(requested, name)
    dtypes.require_cast(name, own, dtype)
    return dtype


@deferrable
def sum(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The sum. Integers widen to 64 bits, and 16-bit floats are added in float32."""
    if initial is not None or where is not True:
        return composing.by_numpy(
            "sum",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )[0]
    return _run(SUM, x, axis, keepdims, out, partial(total_dtype, "sum", dtype))


@deferrable
def prod(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The product, with the dtypes of `sum`."""
    if initial is not None or where is not True:
        return composing.by_numpy(
            "prod",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )[0]
    return _run(PROD, x, axis, keepdims, out, partial(total_dtype, "prod", dtype))


@deferrable
def max(
    x: Any,
    /,
    axis: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element, or NaN if there is one."""
    if initial is not None or where is not True:
        return composing.by_numpy(
            "max", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _run(MAX, x, axis, keepdims, out, lambda own: own)


@deferrable
def min(
    x: Any,
    /,
    axis: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The least element, or NaN if there is one."""
    if initial is not None or where is not True:
        return composing.by_numpy(
            "min", x, axis=axis, out=out, keepdims=keepdims, initial=initial, where=where
        )[0]
    return _run(MIN, x, axis, keepdims, out, lambda own: own)


@deferrable
def all(
    x: Any,
    /,
    axis: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Whether every element is non-zero."""
    if where is not True:
        return composing.by_numpy("all", x, axis=axis, out=out, keepdims=keepdims, where=where)[0]
    return _run(ALL, x, axis, keepdims, out, lambda _: BOOL)


@deferrable
def any(
    x: Any,
    /,
    axis: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """Whether some element is non-zero."""
    if where is not True:
        return composing.by_numpy("any", x, axis=axis, out=out, keepdims=keepdims, where=where)[0]
    return _run(ANY, x, axis, keepdims, out, lambda _: BOOL)


@deferrable
def mean(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The mean. Integers give the default float."""
    if where is not True:
        return composing.by_numpy(
            "mean", x, axis=axis, dtype=dtype, out=out, keepdims=keepdims, where=where
        )[0]
    typing = dtypes.floating if dtype is None else partial(total_dtype, "mean", dtype)
    return _run(MEAN, x, axis, keepdims, out, typing)


@deferrable
def var(
    x: Any,
    /,
    axis: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The variance, divided by the count less `correction`, which NumPy calls `ddof`."""
    if dtype is not None or where is not True:
        return composing.by_numpy(
            "var",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=lost_freedom("var", ddof, correction),
        )[0]
    return _spread(VAR, x, axis, correction, ddof, keepdims, out)


@deferrable
def std(
    x: Any,
    /,
    axis: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The square root of `var`."""
    if dtype is not None or where is not True:
        return composing.by_numpy(
            "std",
            x,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            where=where,
            ddof=lost_freedom("std", ddof, correction),
        )[0]
    return _spread(STD, x, axis, correction, ddof, keepdims, out)


def lost_freedom(name: str, ddof: float, correction: float) -> float:
    correction, ddof = host.as_real(name, correction), host.as_real(name, ddof)
    if correction and ddof:
        raise ValueError(f"{name}: give correction or ddof, not both")
    return correction or ddof


def _spread(
    op: Op, x: Any, axis: Any, correction: float, ddof: float, keepdims: bool, out: Array | None
) -> Array:
    correction = lost_freedom(op.name, ddof, correction)

    def typing(own: DType) -> DType:
        return dtypes.real_part(dtypes.floating(own))

    return _run(op, x, axis, keepdims, out, typing, correction=correction)


@deferrable
def argmax(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first greatest element: along `axis`, or in the flattened array."""
    return _run(ARGMAX, x, _one_axis("argmax", axis), keepdims, out, lambda _: INT64)


@deferrable
def argmin(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first least element: along `axis`, or in the flattened array."""
    return _run(ARGMIN, x, _one_axis("argmin", axis), keepdims, out, lambda _: INT64)


def _one_axis(name: str, axis: Any) -> int | None:
    return None if axis is None else geometry.as_integer(name, "axis", axis)
