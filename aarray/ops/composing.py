"""For functions made of several operators: work in a wide dtype, and round once."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dtypes, geometry
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.interop import protocols
from aarray.ops.elementwise import arithmetic, copying

if TYPE_CHECKING:
    from aarray.array import Array


def by_numpy(name: str, *args: Any, **options: Any) -> list[Array]:
    """Queue NumPy's function of that name, for an option that no kernel here has.

    Options that are None are left out.
    """
    if protocols.is_called_by_numpy.get():
        raise NotImplementedError
    from aarray.interop import delegation  # Late, for a quick import.

    return delegation.for_option(name, args, {k: v for k, v in options.items() if v is not None})


def working_dtype(dtype: DType) -> DType:
    """The floating type to compute in. Integers need float64 to stay exact."""
    return dtypes.FLOAT64 if dtypes.kind(dtype) in "biu" else dtypes.accumulator(dtype)


def cast(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else copying.filled(x.shape, dtype, x.device.results, x)


def widened(x: Array) -> Array:
    return cast(x, working_dtype(x.dtype))


def conjugated(x: Array) -> Array:
    return arithmetic.conj(x) if x.dtype.kind == "c" else x


def adjoint(x: Array) -> Array:
    return conjugated(x).mT


def squared_magnitude(x: Array) -> Array:
    if x.dtype.kind != "c":
        return arithmetic.square(x)
    return arithmetic.add(*(arithmetic.square(f(x)) for f in (arithmetic.real, arithmetic.imag)))


def as_rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def products_of_others(rows: Array) -> Array:
    """For each element, the product of the rest of its row. With no division, zeros do no harm."""

    def before(values: Array) -> Array:
        return aa.cumulative_prod(values, axis=-1, include_initial=True)[..., :-1]

    return before(rows) * before(rows[..., ::-1])[..., ::-1]


def added_along(g: Array, positions: Array, axis: int, length: int) -> Array:
    """The gradient of `take(x, positions, axis)`, where that axis of `x` has `length`."""
    shape = (*g.shape[:axis], length, *g.shape[axis + positions.ndim :])
    total = aa.zeros(shape, g.dtype, device=g.device)
    return aa.add_at(total, (*[slice(None)] * axis, positions), g)


def axis_or_dim(name: str, axis: Any, dim: Any) -> Any:
    """For the functions that come from PyTorch, and take its name for the axis too."""
    if axis is not None and dim is not None:
        raise TypeError(f"{name}: give axis or dim, not both")
    return axis if dim is None else dim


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
