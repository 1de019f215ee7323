"""For functions made of several operators: work in a wide dtype, and round once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import dtypes, geometry
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.ops.elementwise import arithmetic, copying

if TYPE_CHECKING:
    from aarray.array import Array


def working_dtype(dtype: DType) -> DType:
    """The floating type to compute in. Integers need float64 to stay exact."""
    return dtypes.FLOAT64 if dtypes.kind(dtype) in "biu" else dtypes.accumulator(dtype)


def cast(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else copying.filled(x.shape, dtype, x.device.results, x)


def widened(x: Array) -> Array:
    return cast(x, working_dtype(x.dtype))


def conjugated(x: Array) -> Array:
    return arithmetic.conj(x) if x.dtype.kind == "c" else x


def squared_magnitude(x: Array) -> Array:
    if x.dtype.kind != "c":
        return arithmetic.square(x)
    return arithmetic.add(*(arithmetic.square(f(x)) for f in (arithmetic.real, arithmetic.imag)))


def filled_axes(name: str, x: Array, axis: Any) -> Shape:
    """The axes for a reduction that needs at least one element."""
    axes = geometry.as_axes(name, axis, x.ndim)
    if not all(x.shape[each] for each in axes):
        raise ValueError(f"{name}: shape {x.shape} has no elements along axis {axis}")
    return axes


def delivered(name: str, x: Array, dtype: DType, out: Any = None) -> Array:
    """`x` rounded to `dtype`, and written to `out` if there is one."""
    if out is None:
        return cast(x, dtype)
    copying.require_out(name, out, x.shape, dtype)
    return copying.store(name, out, cast(x, dtype))
