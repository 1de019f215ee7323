"""Those of the table's functions that need no kernel, most of them because they give views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import geometry, host
from aarray.ops.delegated.rows import composed

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike


@composed
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    x = host.as_array("rot90", m)
    plane = [geometry.as_axis("rot90", axis, x.ndim) for axis in axes]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"rot90: axes must be two different axes, not {axes}")
    turns = geometry.as_integer("rot90", "k", k) % 4
    flipped = aa.flip(x, ((), plane[1], tuple(plane), plane[0])[turns])
    return aa.swapaxes(flipped, *plane) if turns % 2 else flipped


@composed
def atleast_3d(*arys: ArrayLike) -> Any:
    arrays = [aa.atleast_2d(x) for x in arys]
    arrays = [x[..., None] if x.ndim == 2 else x for x in arrays]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@composed
def dsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    x = host.as_array("dsplit", ary)
    if x.ndim < 3:
        raise ValueError(f"dsplit: needs at least three axes, not shape {x.shape}")
    return aa.split(x, indices_or_sections, 2)


@composed
def fromfunction(
    function: Callable[..., Any],
    shape: Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Any:
    ranges = [aa.arange(float(n), dtype=dtype) for n in geometry.as_shape("fromfunction", shape)]
    return function(*aa.meshgrid(*ranges, indexing="ij"), **kwargs)
