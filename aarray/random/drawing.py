"""Checks a draw at the call, and runs it by blocks on every worker."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.devices import Backend, Buffer, Device, as_device
from aarray.core.dtypes import DType
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape
from aarray.core.gradients import Gradient
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.random.seeding import Key, Keys

if TYPE_CHECKING:
    from aarray.array import Array

#: Each block of a draw has its own stream. Changing this changes the values.
BLOCK = 1 << 18
#: Making a stream, in float32 additions.
SETUP_WORK = 32_768


class Domain(NamedTuple):
    description: str
    holds: Callable[[Any], Any]


class Sampler(NamedTuple):
    name: str
    #: `(rng, out, *parameters)`. Returns the flat block `out`, filled, or values to cast into it.
    draw: Callable[..., Buffer]
    #: From the result's dtype to each parameter's name and domain.
    domains: Callable[[DType], Mapping[str, Domain]]
    #: Kinds of dtype that it can give. If integers are among them, the default is int64.
    kinds: str = "f"
    #: Per element, in float32 additions.
    cost: float = 32
    #: `(dtype, *parameters)` gives a condition on them together, and where it holds.
    relation: Callable[..., tuple[str, Any]] | None = None
    grad: Gradient = ""

    def named(self, name: str) -> Sampler:
        return self._replace(name=name)


def draw(
    keys: Keys,
    sampler: Sampler,
    given: Sequence[Any],
    size: Any,
    dtype: Any,
    device: str | None,
    out: Array | None,
) -> Array:
    name = sampler.name
    place = result_device(name, device, out, given)
    dtype = result_dtype(name, dtype, out, sampler.kinds)
    parameters = [_parameter(name, x, dtype, place) for x in given]
    inputs = [x for x in parameters if is_array(x)]
    scalars = [None if is_array(x) else x for x in parameters]
    _check(sampler, dtype, scalars)
    natural = geometry.broadcast_shapes(name, *(x.shape for x in inputs))
    shape = result_shape(name, size, out, natural)
    geometry.require_broadcast(name, natural, shape)
    work = math.prod(shape) * sampler.cost + SETUP_WORK
    with keys.next(place) as key:
        options = {"sampler": sampler, "scalars": scalars, "key": key}
        op = operator(sampler)
        return dispatch.call(op, inputs, shape, dtype, options, out=out, device=place, work=work)


@functools.cache
def operator(sampler: Sampler) -> Op:
    return Op(sampler.name, _kernel, fills=True, grad=sampler.grad)


def integer_limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def result_device(name: str, device: str | None, out: Any, operands: Sequence[Any]) -> Device:
    if out is None:
        first = next(filter(is_array, operands), None)
        return (
            as_device(device, name) if device is not None or first is None else first.device.results
        )
    if not is_array(out):
        raise TypeError(f"{name}: out must be an Array, not {type(out).__name__}")
    if device is not None and as_device(device, name) is not out.device:
        raise DeviceError(f"{name}: device is {device!r}, but out is on {out.device!r}")
    return out.device


def result_dtype(name: str, dtype: Any, out: Array | None, kinds: str) -> DType:
    if dtype is None:
        if out is not None and dtypes.kind(out.dtype) in kinds:
            return out.dtype
        return dtypes.INT64 if "i" in kinds else dtypes.default_float()
    wanted = dtypes.as_dtype(dtype, name)
    dtypes.require_kind(name, wanted, kinds)
    return wanted


def result_shape(name: str, size: Any, out: Array | None, natural: Shape) -> Shape:
    if size is not None:
        return geometry.as_shape(name, size)
    return natural if out is None else out.shape


def real_array(name: str, value: Any, device: Device) -> Array:
    """A parameter as an array. Python's floats keep their precision."""
    x = value if is_array(value) else host.copied(name, value, None, device.results, dtypes.FLOAT64)
    dtypes.require_kind(name, x.dtype, "biuf")
    return x


def _parameter(name: str, value: Any, dtype: DType, device: Device) -> Any:
    """A Python number, or an array."""
    if is_array(value) or not (np.isscalar(value) or getattr(value, "ndim", None) == 0):
        return real_array(name, value, device)
    number = host.as_number(name, value)
    if isinstance(number, complex):
        raise TypeError(f"{name}: expected a real number, not {number}")
    wide = dtypes.accumulator(dtype) if dtypes.kind(dtype) == "f" else dtypes.FLOAT64
    if float(np.finfo(wide).max) < abs(number) < math.inf:
        raise ValueError(f"{name}: {number} does not fit {wide}")
    return number


def _check(sampler: Sampler, dtype: DType, parameters: Sequence[Any]) -> None:
    """None stands for a parameter whose values are not known yet."""
    domains = sampler.domains(dtype)
    for (what, domain), x in zip(domains.items(), parameters, strict=True):
        if x is not None and not _everywhere(valid := domain.holds(x)):
            problem = f"{what} must be {domain.description}, not {_first_invalid(x, valid)}"
            raise ValueError(f"{sampler.name}: {problem}")
    if sampler.relation is not None and all(x is not None for x in parameters):
        with np.errstate(all="ignore"):
            condition, valid = sampler.relation(dtype, *parameters)
        if not _everywhere(valid):
            pairs = zip(domains, parameters, strict=True)
            listed = " and ".join(f"{what}={_first_invalid(x, valid)}" for what, x in pairs)
            raise ValueError(f"{sampler.name}: {listed} are not {condition}")


def _everywhere(valid: Any) -> bool:
    return bool(valid if np.isscalar(valid) else valid.all())


def _first_invalid(x: Any, valid: Any) -> Any:
    return x if np.isscalar(x) else np.broadcast_to(x, valid.shape).ravel()[valid.argmin()]


def _kernel(
    backend: Backend,
    *inputs: Buffer,
    out: Buffer,
    sampler: Sampler,
    scalars: Sequence[Any],
    key: Key,
) -> None:
    arrays = (x.astype(dtypes.accumulator(x.dtype), copy=False) for x in inputs)
    parameters = [next(arrays) if x is None else x for x in scalars]
    if inputs:
        _check(sampler, out.dtype, parameters)

    def within(x: Any, start: int, stop: int) -> Any:
        if np.isscalar(x):
            return x
        return x.item() if x.size == 1 else _flat_run(np.broadcast_to(x, out.shape), start, stop)

    def fill(rng: Any, block: Buffer, start: int) -> Buffer:
        stop = start + block.size
        return sampler.draw(rng, block, *(within(x, start, stop) for x in parameters))

    by_blocks(sampler.name, backend, out, key, sampler.cost, fill)


def by_blocks(
    name: str,
    backend: Backend,
    out: Buffer,
    key: Key,
    cost: float,
    fill: Callable[[Any, Buffer, int], Buffer],
) -> None:
    """`fill(rng, block, start)` gives the values of each flat block, or the block once filled."""
    xp, flat = backend.xp, out.reshape(-1)
    length = BLOCK if xp is np else max(out.size, 1)

    def run(blocks: slice) -> None:
        for index in range(blocks.start, blocks.stop):
            block = flat[index * length : (index + 1) * length]
            values = fill(key.stream(index, xp), block, index * length)
            if values is block:
                continue
            is_narrower = block.dtype != values.dtype and dtypes.kind(block.dtype) in "iu"
            if is_narrower and (greatest := values.max().item()) > integer_limits(block.dtype)[1]:
                raise OverflowError(f"{name}: drew {greatest}, which does not fit {block.dtype}")
            block[...] = values

    backend.spread(run, -(-out.size // length), out.size * cost)


def _flat_run(x: Buffer, start: int, stop: int) -> Buffer:
    """`x.reshape(-1)[start:stop]`, without copying the rest of a broadcast array."""
    row = x.size // len(x)
    first, end = start // row, -(-stop // row)
    if row <= BLOCK or stop - start == x.size:
        return x[first:end].reshape(-1)[start - first * row : stop - first * row]
    return np.concatenate(
        [
            _flat_run(x[at], max(start - at * row, 0), min(stop - at * row, row))
            for at in range(first, end)
        ]
    )
