"""What the network operators share: floating operands, and kernels that work in tiles."""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dtypes, host
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.operators import Op

if TYPE_CHECKING:
    from aarray.array import Array

#: The elements of a tile, which stays in cache from one NumPy call to the next.
TILE = 1 << 17
#: NumPy copies a strided or broadcast operand into its buffer unless a run of it fills that buffer.
_BUFFER_ELEMENTS = 256


def floats(name: str, *values: Any) -> tuple[list[Array], DType]:
    """Operands as arrays, and the real floating dtype that they combine to."""
    arrays, dtype = host.as_arrays(name, values)
    dtypes.require_kind(name, dtype, "f")
    return arrays, dtype


def present(*values: Any) -> list[Any]:
    return [value for value in values if value is not None]


def require_shape(name: str, what: str, x: Array, shape: Shape) -> None:
    if x.shape != shape:
        raise ValueError(f"{name}: {what} must have shape {shape}, not {x.shape}")


def as_real(
    name: str, what: str, given: Any, low: float = -math.inf, high: float = math.inf
) -> float:
    if not isinstance(given, numbers.Real) or isinstance(given, bool):
        raise TypeError(f"{name}: {what} must be a number, not {given!r}")
    if not low <= float(given) <= high:
        raise ValueError(f"{name}: {what} must be from {low} to {high}, not {given}")
    return float(given)


def native_first(op: Op) -> Op:
    """`op`, which fills, made to run its kernel only where the back end has none of its own."""

    def kernel(backend: Backend, *inputs: Buffer, out: Buffer, **parameters: Any) -> None:
        if not backend.try_native(op, *inputs, out=out, **parameters):
            op.kernel(backend, *inputs, out=out, **parameters)

    return dataclasses.replace(op, kernel=kernel)


def widely(kernel: Callable[..., None]) -> Callable[..., None]:
    """Give a kernel that fills `out` floats of one dtype, at least float32, and work to do."""

    @functools.wraps(kernel)
    def run(backend: Backend, *inputs: Buffer, out: Buffer, **parameters: Any) -> None:
        if not out.size:
            return
        wide = dtypes.accumulator(out.dtype)
        result = out if wide == out.dtype else backend.empty(out.shape, wide)
        operands = [x.astype(wide, copy=False) for x in inputs]
        with np.errstate():  # It restores the buffer's size too.
            np.setbufsize(_BUFFER_ELEMENTS)
            kernel(backend, *operands, out=result, **parameters)
        if result is not out:
            backend.copy(out, result)

    return run


def in_tiles(backend: Backend, tile: Callable[[slice], object], x: Buffer, cost: float) -> None:
    """Call `tile` on slices of the first axis of `x`, on all workers. `cost` is per element."""
    # On a GPU, tiles would only multiply the launches.
    step = max(TILE * len(x) // max(x.size, 1) if backend.xp is np else len(x), 1)

    def part(rows: slice) -> None:
        for start in range(rows.start, rows.stop, step):
            tile(slice(start, min(start + step, rows.stop)))

    backend.spread(part, len(x), x.size * cost)
