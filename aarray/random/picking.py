"""Choices and permutations. Each draws positions, and then takes an array's slices there."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.devices import Backend, Buffer, Device
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import B, Rule
from aarray.core.operators import Op
from aarray.ops import composing
from aarray.ops.elementwise import copying
from aarray.ops.index import gathering
from aarray.ops.shape import views
from aarray.random import drawing
from aarray.random.drawing import integer_limits
from aarray.random.seeding import Key, Keys

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

_COST = 64
_SEARCH_COST = 256
_ODDS_COST = 32
_MAX_BUCKETS = 64  # Changing this changes the values.


def _permute(backend: Backend, *, out: Buffer, key: Key) -> None:
    """Deal the positions into buckets at random, and shuffle each: uniform, and parallel."""
    buckets = min(out.size // drawing.BLOCK, _MAX_BUCKETS)
    if buckets < 4 or backend.xp is not np:
        out[...] = key.stream(0, backend.xp).permutation(out.size)
        return
    edges = np.arange(buckets + 1) * out.size // buckets
    # Row i says how many positions the i-th run gives to each bucket.
    counts = key.stream(0).multinomial(np.diff(edges), np.full(buckets, 1 / buckets))
    ends = counts.T.cumsum().reshape(buckets, buckets).T

    def deal(runs: slice) -> None:
        for run in range(runs.start, runs.stop):
            positions = np.arange(edges[run], edges[run + 1], dtype=out.dtype)
            key.stream(1 + run).shuffle(positions)
            hands = np.split(positions, counts[run].cumsum()[:-1])
            for hand, end in zip(hands, ends[run], strict=True):
                out[end - hand.size : end] = hand

    def shuffle(part: slice) -> None:
        for bucket in range(part.start, part.stop):
            start = ends[-1, bucket - 1] if bucket else 0
            key.stream(1 + buckets + bucket).shuffle(out[start : ends[-1, bucket]])

    backend.spread(deal, buckets, out.size * _COST)
    backend.spread(shuffle, buckets, out.size * _COST)


def _choose(
    backend: Backend, *p: Buffer, out: Buffer, key: Key, count: int, replace: bool, shuffle: bool
) -> None:
    weights = _checked_weights(*p) if p else None
    if not out.size:
        return
    if replace:
        # Not in place, which would keep the GIL.
        bounds = None if weights is None else np.cumsum(weights)

        def fill(rng: Any, block: Buffer, start: int) -> Buffer:
            if bounds is None:
                return rng.integers(0, count, block.size)
            return bounds.searchsorted(rng.random(block.size) * bounds[-1], "right")

        drawing.by_blocks("choice", backend, out, key, _SEARCH_COST if p else _COST, fill)
    elif weights is None:
        rng = key.stream(0, backend.xp)
        out[...] = rng.choice(count, out.shape, replace=False, shuffle=shuffle)
    else:
        out[...] = _first_to_ring(key.stream(0, backend.xp), weights, out.size).reshape(out.shape)


def _checked_weights(p: Buffer) -> Buffer:
    weights = p.astype(np.float64)
    if weights.size and not (least := weights.min()) >= 0:
        raise ValueError(f"choice: p must be zero or more, not {least}")
    # Rounding at the precision in which `p` was probably normalised.
    if not abs((total := weights.sum()) - 1) <= (0.02 if dtypes.is_half(p.dtype) else 3.5e-4):
        raise ValueError(f"choice: p must sum to 1, not {total}")
    return weights


def _first_to_ring(rng: Any, rates: Buffer, wanted: int) -> Buffer:
    """Exponential clocks ring in the order of successive weighted draws without replacement."""
    if (possible := np.count_nonzero(rates)) < wanted:
        raise ValueError(f"choice: cannot take {wanted} when only {possible} of p are above zero")
    with np.errstate(divide="ignore", invalid="ignore"):
        times = np.log(rng.standard_exponential(rates.size)) - np.log(rates)
    first = times.argpartition(wanted - 1)[:wanted]
    return first[np.argsort(times[first])]


def _categorical(backend: Backend, logits: Buffer, *, out: Buffer, key: Key) -> None:
    """Each row takes one uniform draw, and finds it among the running totals of its odds."""
    if not out.size:
        return
    xp, count = backend.xp, logits.shape[-1]
    logits, out = logits.reshape(-1, count), out.reshape(-1)
    draws = key.stream(0, xp).random((out.size, 1))
    step = max(drawing.BLOCK // count, 1) if xp is np else out.size

    def run(blocks: slice) -> None:
        for start in range(blocks.start * step, blocks.stop * step, step):
            rows = slice(start, start + step)
            scores = logits[rows].astype(composing.working_dtype(logits.dtype), copy=False)
            peak = scores.max(axis=1, keepdims=True)
            if not (finite := xp.isfinite(peak)).all():
                raise ValueError(
                    "categorical: the greatest of a row's logits must be finite, "
                    f"not {peak[~finite][0]}"
                )
            with np.errstate(over="ignore", under="ignore"):  # Either way the odds are 0.
                bounds = xp.exp(scores - peak).astype(np.float64, copy=False).cumsum(axis=1)
            out[rows] = (bounds > draws[rows] * bounds[:, -1:]).argmax(axis=1)

    backend.spread(run, -(-out.size // step), logits.size * _ODDS_COST)


def _reorder(backend: Backend, target: Buffer, order: Buffer, *, axis: int) -> None:
    backend.copy(target, backend.xp.take(target, order, axis))


CHOOSE = Op("choice", _choose, fills=True)
CATEGORICAL = Op("categorical", _categorical, fills=True)
PERMUTE = Op("permutation", _permute, fills=True)
REORDER = Op(
    "shuffle",
    _reorder,
    cost=16,
    grad=Rule(lambda g, b, axis: composing.added_along(g, b, axis, b.size), B),
)


class _Population:
    """What is drawn from: `range(count)`, or an array's slices along an axis."""

    def __init__(self, name: str, given: Any, axis: Any) -> None:
        self.name = name
        self.array: Array | None = None
        if np.isscalar(given) or getattr(given, "ndim", None) == 0:
            count = geometry.as_integer(name, "a population that is not an array", given)
            if not 0 <= count < 2**63:
                raise ValueError(f"{name}: cannot draw from a population of {count}")
            shape: Shape = (count,)
        else:
            self.array = host.as_array(name, given)
            shape = self.array.shape
        self.axis = geometry.as_axis(name, axis, len(shape))
        self.count = shape[self.axis]
        self.before, self.after = shape[: self.axis], shape[self.axis + 1 :]

    def position_dtype(self, dtype: Any, out: Array | None) -> DType:
        if self.array is not None:
            return dtypes.INT64
        wanted = drawing.result_dtype(self.name, dtype, out, "iu")
        if self.count - 1 > integer_limits(wanted)[1]:
            raise ValueError(f"{self.name}: {self.count - 1} does not fit {wanted}")
        return wanted

    def draw(
        self,
        op: Op,
        inputs: list[Array],
        shape: Shape,
        options: dict[str, Any],
        work: float,
        dtype: Any,
        place: Device,
        out: Array | None,
    ) -> Array:
        """Run `op` for positions of this shape, and give the members there."""
        name, array, whole = self.name, self.array, self.position_dtype(dtype, out)
        work += drawing.SETUP_WORK
        if array is None:
            return dispatch.call(
                op, inputs, shape, whole, options, out=out, device=place, work=work
            )
        wanted = array.dtype if dtype is None else dtypes.as_dtype(dtype, name)
        dtypes.require_cast(name, array.dtype, wanted)
        if out is not None:
            copying.require_out(name, out, (*self.before, *shape, *self.after), wanted)
        positions = dispatch.call(
            op, inputs, shape, whole, options, device=place.results, work=work
        )
        taken = gathering.take(array, positions, self.axis)
        result = copying.astype(taken, wanted, copy=False, device=place if out is None else None)
        return result if out is None else copying.store(name, out, result)


def choice(
    keys: Keys,
    a: Any,
    size: Any,
    replace: bool,
    p: Any,
    axis: int,
    shuffle: bool,
    dtype: Any,
    device: str | None,
    out: Array | None,
) -> Array:
    name = "choice"
    place = drawing.result_device(name, device, out, (a, p))
    population = _Population(name, a, axis)
    count, shape = population.count, drawing.result_shape(name, size, out, ())
    if size is None:  # Of the axes of `out`, some are the members' own.
        shape = shape[len(population.before) : len(shape) - len(population.after)]
    wanted = math.prod(shape)
    if wanted > count and not (replace and count):
        how = "" if replace else " without replacement"
        raise ValueError(f"{name}: cannot take {wanted} from a population of {count}{how}")
    inputs = [] if p is None else [drawing.real_array(name, p, place)]
    if inputs and inputs[0].shape != (count,):
        raise ValueError(f"{name}: p must have shape {(count,)}, not {inputs[0].shape}")
    work = (wanted + count) * _SEARCH_COST if inputs else wanted * _COST
    with keys.next(place) as key:
        options = {"key": key, "count": count, "replace": bool(replace), "shuffle": bool(shuffle)}
        return population.draw(CHOOSE, inputs, shape, options, work, dtype, place, out)


def categorical(keys: Keys, logits: ArrayLike, axis: int) -> Array:
    name = "categorical"
    x = host.as_array(name, logits)
    dtypes.require_kind(name, x.dtype, "iuf")
    (axis,) = composing.filled_axes(name, x, geometry.as_axis(name, axis, x.ndim))
    rows = x if axis == x.ndim - 1 else views.moveaxis(x, axis, -1)
    work = x.size * _ODDS_COST + drawing.SETUP_WORK
    with keys.next(x.device.results) as key:
        shape = rows.shape[:-1]
        return dispatch.call(CATEGORICAL, [rows], shape, dtypes.INT64, {"key": key}, work=work)


def permutation(
    keys: Keys, x: Any, axis: int, dtype: Any, device: str | None, out: Array | None
) -> Array:
    name = "permutation"
    place = drawing.result_device(name, device, out, (x,))
    population = _Population(name, x, axis)
    shape, work = geometry.as_shape(name, population.count), population.count * _COST
    with keys.next(place) as key:
        return population.draw(PERMUTE, [], shape, {"key": key}, work, dtype, place, out)


def shuffle(keys: Keys, x: Array, axis: int) -> Array:
    copying.require_target("shuffle", x)
    axis = geometry.as_axis("shuffle", axis, x.ndim)
    count = x.shape[axis]
    work = count * _COST + drawing.SETUP_WORK
    with keys.next(x.device) as key:
        order = dispatch.call(
            PERMUTE, [], (count,), dtypes.INT64, {"key": key}, device=x.device.results, work=work
        )
        return dispatch.update(REORDER, x, [order], {"axis": axis})
