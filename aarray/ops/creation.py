"""Making arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.dtypes import DType
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.interop import dlpack, gpu_exchange
from aarray.ops.elementwise import arithmetic, copying
from aarray.ops.shape import joining, views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ShapeLike

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "meshgrid",
    "one_hot",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


@deferrable_with(lambda given: bool(given["copy"]) or not is_array(given["obj"]))
def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    order: str | None = "C",
) -> Array:
    """`obj` as an array. Python floats become the default float; NumPy input keeps its dtype.

    Foreign memory is copied at the call, unless `copy=False` asks to share it.
    """
    geometry.require_row_major("asarray", order)
    wanted = None if dtype is None else _wanted(obj, dtype)
    if is_array(obj):
        place = obj.device if device is None else as_device(device, "asarray")
        if (wanted is None or wanted == obj.dtype) and place is obj.device and not copy:
            return obj
        wanted = obj.dtype if wanted is None else wanted
        if copy is False:
            raise ValueError(
                f"asarray: copy=False, but {obj.dtype} on {obj.device} cannot become "
                f"{wanted} on {place} without a copy"
            )
        return copying.astype(obj, wanted, device=place)
    if copy is not False and is_array(host.first_leaf(obj)):
        # Queued, where NumPy would wait for each array in turn.
        rows = [x if wanted is None and _is_weak(x) else asarray(x, wanted) for x in obj]
        return asarray(joining.stacked("asarray", rows, 0), device=device)
    if gpu_exchange.is_on_gpu(obj):
        imported = gpu_exchange.imported("asarray", obj, copy=copy is not False)
        return asarray(imported, wanted, device=device, copy=False if copy is False else None)
    if type(obj) is bytes:
        obj = memoryview(obj)  # NumPy would see a string.
    if copy is None or copy:
        return host.copied("asarray", obj, wanted, as_device(device, "asarray"))
    if hasattr(obj, "__dlpack__"):
        obj = dlpack.to_numpy("asarray", obj, to_host=False, copy=False)
    try:
        shared = np.asarray(obj, wanted, copy=False)
    except ValueError:
        what = type(obj).__name__ + ("" if wanted is None else f" as {wanted}")
        raise ValueError(f"asarray: copy=False, but {what} cannot be shared") from None
    return host.wrapped("asarray", shared, as_device(device or "cpu", "asarray"))


def _wanted(obj: Any, dtype: Any) -> DType:
    native = dtypes.as_dtype(dtype, "asarray", any_order=True)
    if isinstance(obj, np.ndarray) and obj.dtype == dtype:  # It only describes the input.
        return native
    return dtypes.as_dtype(dtype, "asarray")


def _is_weak(item: Any) -> bool:
    """Whether it may hold Python's floats, which take the precision of the arrays beside them."""
    return isinstance(item, float | complex | list | tuple) and not is_array(host.first_leaf(item))


@deferrable_with(lambda given: bool(given["copy"]) or not is_array(given["obj"]))
def array(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    copy: bool | None = True,
    ndmin: int = 0,
    order: str | None = "C",
) -> Array:
    """`asarray`, which copies by default and gives at least `ndmin` axes."""
    geometry.require_row_major("array", order)
    result = asarray(obj, dtype, device=device, copy=copy)
    missing = geometry.as_integer("array", "ndmin", ndmin) - result.ndim
    return views.expand_dims(result, range(missing)) if missing > 0 else result


def ascontiguousarray(x: Any, /, dtype: Any = None) -> Array:
    """`x` with at least one axis, copied if its elements do not lie in row-major order."""
    result = array(x, dtype, copy=None, ndmin=1)
    is_row_major = (
        result._geometry().strides == geometry.contiguous(result.shape, result.dtype).strides
    )
    return result if is_row_major else copying.copy(result)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array on the memory of another library's, or with `copy=True` a copy of it."""
    if is_array(x):
        return asarray(x, device=device, copy=copy)
    place = as_device("cpu" if device is None else device, "from_dlpack")
    if (device is None or place.gpu is not None) and gpu_exchange.is_on_gpu(x):
        imported = gpu_exchange.imported("from_dlpack", x, copy=bool(copy))
        return asarray(imported, device=device, copy=False if copy is False else None)
    is_apart = place.shared_memory is not None or place.gpu is not None
    values = dlpack.to_numpy("from_dlpack", x, to_host=device is not None, copy=copy)
    if copy or (copy is None and (is_apart or not values.dtype.isnative)):
        return host.copied("from_dlpack", values, device=place)
    return host.wrapped("from_dlpack", values, place)


@deferrable
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """An array that holds `fill_value` everywhere."""
    geometry.require_row_major("full", order)
    return _full("full", shape, fill_value, dtype, device)


def zeros(
    shape: Any, dtype: Any = None, *, device: str | None = None, order: str | None = "C"
) -> Array:
    """An array of zeros."""
    geometry.require_row_major("zeros", order)
    return _full("zeros", shape, 0.0, dtype, device)


def ones(
    shape: Any, dtype: Any = None, *, device: str | None = None, order: str | None = "C"
) -> Array:
    """An array of ones."""
    geometry.require_row_major("ones", order)
    return _full("ones", shape, 1.0, dtype, device)


def empty(
    shape: Any, dtype: Any = None, *, device: str | None = None, order: str | None = "C"
) -> Array:
    """An array to be overwritten. It is zeroed, so that pooled memory never shows old data."""
    geometry.require_row_major("empty", order)
    return _full("empty", shape, 0.0, dtype, device)


@deferrable
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """`full`, with the shape, dtype and device of `x`."""
    geometry.require_row_major("full_like", order)
    return _full_like("full_like", x, fill_value, dtype, device, shape)


@deferrable
def zeros_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """`zeros`, with the shape, dtype and device of `x`."""
    geometry.require_row_major("zeros_like", order)
    return _full_like("zeros_like", x, 0, dtype, device, shape)


@deferrable
def ones_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """`ones`, with the shape, dtype and device of `x`."""
    geometry.require_row_major("ones_like", order)
    return _full_like("ones_like", x, 1, dtype, device, shape)


@deferrable
def empty_like(
    x: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
    shape: ShapeLike | None = None,
) -> Array:
    """`empty`, with the shape, dtype and device of `x`."""
    geometry.require_row_major("empty_like", order)
    return _full_like("empty_like", x, 0, dtype, device, shape)


def _full_like(name: str, x: Any, value: Any, dtype: Any, device: str | None, shape: Any) -> Array:
    if is_array(x):
        own, device = x.dtype, device or x.device
    else:
        x, own = host.to_numpy(name, x)
    shape = x.shape if shape is None else shape
    return _full(name, shape, value, own if dtype is None else dtype, device)


def _full(name: str, shape: Any, value: Any, dtype: Any, device: str | None) -> Array:
    shape, place = geometry.as_shape(name, shape), as_device(device, name)
    wanted = None if dtype is None else dtypes.as_dtype(dtype, name)
    source = value if is_array(value) else host.on_cpu(name, value, wanted)
    wanted = source.dtype if wanted is None else wanted
    dtypes.require_cast(name, source.dtype, wanted)
    return copying.filled(shape, wanted, place, copying.fitted(name, source, shape))


def _arange(backend: Backend, *, start: Any, step: Any, count: int, dtype: DType) -> Buffer:
    xp = backend.xp
    if dtypes.kind(dtype) in "iu" and isinstance(start + step, int):
        # Modular arithmetic, so that a step may be negative, or wider than the dtype.
        steps = xp.arange(count, dtype=np.uint64) * np.uint64(step % 2**64)
        return steps + np.uint64(start % 2**64)
    return xp.arange(count, dtype=np.float64) * step + start


ARANGE = Op("arange", _arange, cost=8, grad="it takes no floating array")


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: str | None = None
) -> Array:
    """Values from `start` up to, but not including, `stop`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    (start, stop, step), natural = _numbers("arange", int, *given)
    dtypes.require_kind("arange", natural, "iuf")
    natural = dtypes.double_in_numpy(natural) if dtypes.kind(natural) == "f" else natural
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "arange")
    whole = dtypes.kind(natural) == "i"
    if step == 0 or not (whole or (math.isfinite(step) and math.isfinite((stop - start) / step))):
        raise ValueError(f"arange: cannot count from {start} to {stop} in steps of {step}")
    count = max(-((start - stop) // step) if whole else math.ceil((stop - start) / step), 0)
    if count and dtypes.kind(wanted) in "iu":
        host.to_numpy("arange", [start, start + (count - 1) * step], wanted)  # Checks the range.
        if dtypes.follows_numpy():  # It rounds the first two values, and steps by their difference.
            start, step = int(start), int(start + step) - int(start)
    parameters = {"start": start, "step": step, "count": count, "dtype": wanted}
    shape = geometry.as_shape("arange", count)
    return dispatch.call(ARANGE, (), shape, wanted, parameters, device=as_device(device, "arange"))


def _linspace(backend: Backend, *, dtype: DType, **arguments: Any) -> Buffer:
    values = backend.xp.linspace(**arguments)
    return backend.xp.floor(values) if dtypes.kind(dtype) in "iu" else values


LINSPACE = Op("linspace", _linspace, cost=8, grad="it takes no floating array")


@overload
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: str | None = None,
    retstep: Literal[False] = False,
) -> Array: ...
@overload
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: str | None = None,
    retstep: Literal[True],
) -> tuple[Array, Array]: ...
@deferrable_with(lambda given: 2 if given["retstep"] else 1)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: str | None = None,
    retstep: bool = False,
) -> Array | tuple[Array, Array]:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    With `retstep`, also the step between them, which is NaN if there is none.
    """
    if retstep:
        values = linspace(start, stop, num, endpoint, dtype=dtype, device=device)
        both = linspace(start, stop, 2, device=device)
        steps = len(values) - bool(endpoint)
        first, last = (
            asarray(end, np.result_type(dtypes.accumulator(both.dtype), float), device=both.device)
            for end in (start, stop)
        )
        return values, copying.astype(
            (last - first) / (steps if steps > 0 else math.nan), both.dtype
        )
    if not (np.isscalar(start) and np.isscalar(stop)):
        return _linspace_between_arrays(start, stop, num, endpoint, dtype, device)
    (start, stop), natural = _numbers("linspace", float, start, stop)
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "linspace")
    dtypes.require_cast("linspace", natural, wanted)
    shape = geometry.as_shape("linspace", geometry.as_integer("linspace", "num", num))
    if shape[0] and dtypes.kind(wanted) in "iu":
        last = stop if endpoint and shape[0] > 1 else stop + (start - stop) / shape[0]
        host.to_numpy("linspace", [start // 1, last // 1], wanted)  # Checks the range.
    ends = {"start": start * 1.0, "stop": stop * 1.0, "endpoint": bool(endpoint)}
    parameters = {**ends, "num": shape[0], "dtype": wanted}
    place = as_device(device, "linspace")
    return dispatch.call(LINSPACE, (), shape, wanted, parameters, device=place)


def _linspace_between_arrays(
    start: Any, stop: Any, num: Any, endpoint: bool, dtype: Any, device: str | None
) -> Array:
    name = "linspace"
    ends = host.as_operands(name, (start, stop))
    natural = dtypes.promote(name, (float, *map(host.operand_type, ends)))
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, name)
    dtypes.require_cast(name, natural, wanted)
    (count,) = geometry.as_shape(name, geometry.as_integer(name, "num", num))
    precise = dtypes.promote(name, (natural, dtypes.FLOAT64))
    first, last = (
        asarray(end if is_array(given) else given, precise)
        for given, end in zip((start, stop), ends, strict=True)
    )
    shape = geometry.broadcast_shapes(name, first.shape, last.shape)
    steps = views.reshape(arange(count, dtype=dtypes.FLOAT64), (count, *[1] * len(shape)))
    values = steps * ((last - first) / max(count - bool(endpoint), 1)) + first
    if endpoint and count > 1:
        values[-1] = last
    if dtypes.kind(wanted) in "iu":
        values = arithmetic.floor(values)
    return copying.astype(values, wanted, copy=False, device=device)


@deferrable
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    (start, stop, base), natural = _numbers("logspace", float, start, stop, base)
    precise = np.result_type(dtypes.accumulator(natural), dtypes.FLOAT64)
    powers = linspace(start, stop, num, dtype=precise, device=device, endpoint=endpoint)
    wanted = natural if dtype is None else dtypes.as_dtype(dtype, "logspace")
    return copying.astype(arithmetic.pow(base, powers), wanted, copy=False, device=powers.device)


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> list[Array]:
    """Each vector, repeated along the others' axes. Unlike "ij", "xy" swaps the first two."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        views.reshape(vector, [vector.size if other == axis else 1 for other in sorted(axes)])
        for axis, x in zip(axes, arrays, strict=True)
        for vector in [host.as_array("meshgrid", x)]
    ]
    grids = grids if sparse else views.broadcast_arrays(*grids)
    return [copying.copy(grid) for grid in grids] if copy else grids


def _eye(backend: Backend, *, out: Buffer, k: int) -> None:
    out[...] = 0
    backend.xp.fill_diagonal(out[:, k:] if k >= 0 else out[-k:], 1)


EYE = Op("eye", _eye, fills=True, grad="it takes no floating array")


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: str | None = None,
    order: str | None = "C",
) -> Array:
    """A matrix with ones on the diagonal that is `k` above the main one."""
    geometry.require_row_major("eye", order)
    shape = geometry.as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    wanted = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype, "eye")
    k = geometry.as_integer("eye", "k", k)
    return dispatch.call(EYE, (), shape, wanted, {"k": k}, device=as_device(device, "eye"))


def identity(n: int, /, dtype: Any = None, *, device: str | None = None) -> Array:
    """A square `eye`."""
    return eye(n, dtype=dtype, device=device)


def _one_hot(backend: Backend, indices: Buffer, *, out: Buffer) -> None:
    xp, depth = backend.xp, out.shape[-1]
    flat = indices.reshape(-1)
    outside = (flat < 0) | (flat >= depth)
    if outside.any():
        raise IndexError(f"one_hot: index {flat[outside][0]} is out of range for depth {depth}")
    out[...] = 0
    out.reshape(flat.size, depth)[xp.arange(flat.size), flat] = 1


ONE_HOT = Op("one_hot", _one_hot, fills=True, grad="it takes no floating array")


@deferrable
def one_hot(
    indices: Any, depth: int, /, *, dtype: Any = None, out: Array | None = None, req: str = "write"
) -> Array:
    """Add a last axis of length `depth`, which is 1 at each index and 0 elsewhere."""
    indices = host.as_array("one_hot", indices)
    if indices.size:
        dtypes.require_kind("one_hot", indices.dtype, "iu")
    else:
        indices = copying.astype(indices, dtypes.INT64)  # An empty list has a float dtype.
    depth = geometry.as_integer("one_hot", "depth", depth)
    shape = geometry.as_shape("one_hot", (*indices.shape, depth))
    if dtype is None:
        dtype = out.dtype if is_array(out) else dtypes.default_float()
    wanted = dtypes.as_dtype(dtype, "one_hot")
    return dispatch.call(ONE_HOT, (indices,), shape, wanted, out=out, req=req)


def _numbers(name: str, least: type, *values: Any) -> tuple[list[Any], DType]:
    """Scalar arguments as Python numbers, and their dtype. NumPy's floats keep their precision."""
    numbers = [host.as_number(name, value) for value in values]
    own = [dtypes.as_dtype(x.dtype, name, any_order=True) for x in values if hasattr(x, "dtype")]
    floats = [dtype for dtype in own if dtypes.kind(dtype) in "fc"]
    return numbers, dtypes.promote(name, (least, *map(type, numbers), *floats))
