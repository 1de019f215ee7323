"""Functions of sampled values: histograms, interpolation and convolution."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any, Literal

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import FLOAT64
from aarray.core.gradients import INPUTS, SHAPES, WANTED, A, B, JointRule, Rule
from aarray.core.handle import is_array
from aarray.core.operators import Op, relative_cost
from aarray.ops import composing
from aarray.ops.reduce import cumulative, reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

__all__ = ["convolve", "histogram", "interp"]

_HISTOGRAM_COST = 32
_SLOW_SETUP = 60_000  # NumPy's histogram spends tens of microseconds in Python.
_VALUES_PER_BIN_TO_SPLIT = 64  # Or the partial counts would rival the input in size.


def _histogram(
    backend: Backend, x: Buffer, *others: Buffer, bins: int | None, limits: Any, weighted: bool
) -> tuple[Buffer, Buffer]:
    """`others` are the weights if `weighted`, and then the edges unless there is a count."""
    xp, wide = backend.xp, composing.working_dtype(x.dtype)
    if bins is None:
        edges = others[-1].astype(dtypes.accumulator(others[-1].dtype), copy=False)
        wide = dtypes.accumulator(x.dtype) if x.dtype != dtypes.BOOL else wide
    elif limits is None and x.size:
        limits = wide.type(x.min().item()), wide.type(x.max().item())

    def count(part: slice) -> Any:
        weights = None
        if weighted:
            # NumPy takes differences of running sums, which single precision would ruin.
            own = reductions.total_dtype("histogram", None, others[0].dtype)
            precise = dtypes.promote("histogram", (own, dtypes.FLOAT64))
            weights = others[0][part].astype(own if own.kind in "iu" else precise, copy=False)
        values = x[part].astype(wide, copy=False)
        return xp.histogram(values, bins or edges, limits, weights=weights)

    is_worth_splitting = x.size >= (bins or len(edges)) * _VALUES_PER_BIN_TO_SPLIT
    parts = backend.spread(count, x.size, x.size * _HISTOGRAM_COST * is_worth_splitting)
    return sum(counts for counts, _ in parts), parts[0][1]


def _histogram_grad(
    g: list[Array],
    inputs: list[Array],
    wanted: list[bool],
    bins: int | None,
    limits: Any,
    weighted: bool,
) -> list[Array | None]:
    """Counts change with the values and the edges only in steps."""
    x = inputs[0]
    found: list[Array | None] = [None] * len(inputs)
    if bins is None:
        found[-1] = g[1]
    elif limits is None and wanted[0] and x.size:
        nearness = aa.linspace(0, 1, bins + 1, dtype=FLOAT64, device=g[1].device)
        is_least, is_greatest = x == x.min(), x == x.max()
        of_least = is_least * ((g[1] * (1 - nearness)).sum() / is_least.sum())
        found[0] = of_least + is_greatest * ((g[1] * nearness).sum() / is_greatest.sum())
    if weighted and wanted[1]:
        # The edges that were returned may have been rounded.
        x = composing.widened(x)
        edges = inputs[-1] if bins is None else histogram(x, bins, limits)[1]
        places = aa.where(x == edges[-1], edges.size - 1, aa.searchsorted(edges, x, "right"))
        found[1] = aa.take(aa.pad(g[0], 1), places)
    return found


HISTOGRAM = Op(
    "histogram", _histogram, _HISTOGRAM_COST, grad=JointRule(_histogram_grad, INPUTS, WANTED)
)


@deferrable_with(lambda _: 2)
def histogram(
    x: ArrayLike,
    /,
    bins: ArrayLike | str = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Count the values that fall in each of a row of bins.

    Parameters
    ----------
    x : array_like
        Real values, of any shape.
    bins : int, array_like or str
        A number of equal bins, or their rising edges. Each bin includes its left edge, and the last
        its right edge too. With the name of a rule, such as "auto", NumPy's own function does the
        work, and the results' shapes are known once they are awaited.
    range : (float, float), optional
        The outer edges of equal bins. By default, the least and the greatest value.
    density : bool, optional
        Whether to scale the counts so that the area under them is 1.
    weights : array_like, optional
        What each value adds to its bin, in place of 1. It has the shape of `x`.

    Returns
    -------
    counts : Array
        One for each bin. Without weights or `density`, they are int64.
    edges : Array
        One more than there are bins.

    Raises
    ------
    ValueError
        At the wait, if the edges are out of order, or if the range has to be found from values that
        are not all finite.
    NotImplementedError
        At the call, if both edges and a range are given.

    Examples
    --------
    >>> counts, edges = aa.histogram([1, 1, 3], bins=2, range=(0, 4))
    >>> await counts.tolist(), await edges.tolist()
    ([2, 1], [0.0, 2.0, 4.0])
    """
    name = "histogram"
    if isinstance(bins, str):
        counts, edges = composing.by_numpy(name, x, bins, range, density, weights)
        return counts, edges
    array = host.as_array(name, x)
    dtypes.require_kind(name, array.dtype, "biuf")
    others, count_dtype = [], dtypes.INT64
    if weights is not None:
        others.append(host.as_operands(name, (array, weights))[1])
        if getattr(others[0], "shape", None) != array.shape:
            raise ValueError(f"{name}: the weights must have the values' shape, {array.shape}")
        own = others[0].dtype
        is_kept = dtypes.follows_numpy() and not density
        count_dtype = own if is_kept else reductions.total_dtype(name, None, own)
    parameters: dict[str, Any] = {"bins": None, "limits": None, "weighted": weights is not None}
    if isinstance(bins, list | tuple | builtins.range) or getattr(bins, "ndim", 0) > 0:
        floats = composing.working_dtype(array.dtype)
        edges = bins if is_array(bins) else host.copied(name, bins, floats=floats)
        dtypes.require_kind(name, edges.dtype, "iuf")
        if range is not None:
            raise NotImplementedError(f"{name}: give the edges or a range, not both")
        if edges.ndim != 1 or not edges.size:
            raise ValueError(f"{name}: the edges must be a vector, not of shape {edges.shape}")
        others.append(edges)
        count, edge_dtype = edges.size - 1, edges.dtype
    else:
        count, edge_dtype = geometry.as_integer(name, "bins", bins), dtypes.floating(array.dtype)
        if count < 1:
            raise ValueError(f"{name}: needs at least one bin, not {count}")
        parameters |= {"bins": count, "limits": None if range is None else _limits(range)}
    # A density is rounded once, from exact counts and edges.
    stored = [count_dtype, edge_dtype]
    if density:
        stored = [dtypes.promote(name, (each, dtypes.FLOAT64)) for each in stored]
    counts, edges = dispatch.call_many(
        HISTOGRAM,
        [views.ravel(each) for each in (array, *others)],
        [((count,), stored[0]), ((count + 1,), stored[1])],
        parameters,
        work=(array.size + count) * _HISTOGRAM_COST + _SLOW_SETUP,
    )
    if density:
        heights = counts / cumulative.diff(edges) / reductions.sum(counts)
        dtype = dtypes.promote(name, (dtypes.floating(array.dtype), count_dtype))
        return composing.cast(heights, dtypes.double_in_numpy(dtype)), composing.cast(
            edges, edge_dtype
        )
    return counts, edges


def _limits(given: Any) -> tuple[float, ...]:
    limits = tuple(host.as_real("histogram", end) for end in given)
    if len(limits) != 2 or not -math.inf < limits[0] <= limits[1] < math.inf:
        raise ValueError(f"histogram: range must be two finite numbers in order, not {given!r}")
    return limits


def _interp(
    backend: Backend, x: Buffer, knots: Buffer, values: Buffer, *, out: Buffer, **options: Any
) -> None:
    # NumPy works in double precision, and would otherwise convert these for every part.
    knots = knots.astype(dtypes.FLOAT64, copy=False)
    values = values.astype(dtypes.promote("interp", (values.dtype, dtypes.FLOAT64)), copy=False)
    x, out = x.reshape(-1), out.reshape(-1)

    def part(rows: slice) -> None:
        out[rows] = backend.xp.interp(x[rows].astype(dtypes.FLOAT64), knots, values, **options)

    backend.spread(part, x.size, _interp_work(x.size, knots.size) * (x.size > knots.size))


def _interp_work(points: int, knots: int) -> float:
    return (points + knots) * 16 * math.log2(2 * knots)


def _interp_grad(
    g: Array, inputs: list[Array], left: Any = None, right: Any = None, period: Any = None
) -> list[Array]:
    x, knots = (composing.cast(each, FLOAT64) for each in inputs[:2])
    values, count = composing.widened(inputs[2]), knots.size
    sources = aa.arange(count, device=g.device)
    if period is not None:
        period = abs(period)
        x, knots = x % period, knots % period
        sources = aa.pad(aa.argsort(knots), 1, "wrap")
        knots, values = knots[sources], values[sources]
        knots = aa.concat([knots[:1] - period, knots[1:-1], knots[-1:] + period])
    is_below, is_above = x < knots[0], x > knots[-1]
    if left is not None:
        g = aa.where(is_below, 0, g)
    if right is not None:
        g = aa.where(is_above, 0, g)

    upper = aa.minimum(aa.searchsorted(knots[1:], x, "right") + 1, knots.size - 1)
    lower = aa.maximum(upper - 1, 0)
    start = aa.take(knots, lower)
    width = aa.take(knots, upper) - start
    is_level = is_below | is_above | (width == 0)
    width = aa.where(is_level, 1, width)
    fraction = aa.where(is_level, ~is_below, (aa.where(is_level, start, x) - start) / width)
    along = aa.real(g * aa.where(is_level, 0, aa.take(values, upper) - aa.take(values, lower)))
    along = along / width

    def shared(whole: Array) -> Array:
        total = composing.added_along(whole * (1 - fraction), aa.take(sources, lower), 0, count)
        return aa.add_at(total, aa.take(sources, upper), whole * fraction)

    return [along, -shared(along), shared(g)]


INTERP = Op("interp", _interp, fills=True, grad=JointRule(_interp_grad, INPUTS))


@deferrable
def interp(
    x: ArrayLike,
    /,
    xp: ArrayLike,
    fp: ArrayLike,
    left: complex | None = None,
    right: complex | None = None,
    period: float | None = None,
) -> Array:
    """Interpolate linearly between known points.

    Parameters
    ----------
    x : array_like
        The real positions at which values are wanted.
    xp : array_like
        The positions of the known points. They must rise, which is not checked.
    fp : array_like
        The values there, which may be complex.
    left, right : scalar, optional
        What to give before the first point and after the last. By default, those points' values.
    period : float, optional
        Makes the positions wrap around, as angles do. It excludes `left` and `right`.

    Returns
    -------
    Array
        It has the shape of `x`, and the floating dtype that the arrays promote to, where NumPy
        gives double precision.

    Raises
    ------
    ValueError
        At the call, unless `xp` and `fp` are vectors of one length, with at least one element.

    Examples
    --------
    >>> await aa.interp([0.5, 3.0], [0, 1], [10, 20]).tolist()
    [15.0, 20.0]
    """
    # Python's numbers are weak, but keep their precision, since the kernel works in double.
    given = x, xp, fp
    at, knots, values = arrays = [
        y if is_array(y) else host.copied("interp", y, floats=dtypes.FLOAT64) for y in given
    ]
    typed = [y.dtype for y, raw in zip(arrays, given, strict=True) if hasattr(raw, "dtype")]
    floats = [each for each in typed if dtypes.kind(each) in "fc"]
    dtype = dtypes.promote("interp", [*floats, complex if values.dtype.kind == "c" else float])
    dtype = dtypes.double_in_numpy(dtype)
    for each in (at, knots):
        dtypes.require_kind("interp", each.dtype, "biuf")
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {knots.shape} and {values.shape}"
        )
    as_value = host.as_number if values.dtype.kind == "c" else host.as_real
    ends = {"left": left, "right": right}
    options = {end: as_value("interp", value) for end, value in ends.items() if value is not None}
    if period is not None:
        if options:
            raise NotImplementedError("interp: a periodic function has no left or right")
        options["period"] = host.as_real("interp", period)
        if not options["period"]:
            raise ValueError("interp: the period must not be 0")
    work = _interp_work(at.size, knots.size)
    return dispatch.call(INTERP, (at, knots, values), at.shape, dtype, options, work=work)


def _convolve(backend: Backend, a: Buffer, b: Buffer, *, out: Buffer, mode: str) -> None:
    wide = dtypes.accumulator(out.dtype)
    a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
    backend.copy(out, backend.xp.convolve(a, b, mode))


def _convolve_grad(g: Array, other: Array, length: int, mode: str) -> Array:
    """The gradient of the operand that has `length`."""
    short, full = min(length, other.size), length + other.size - 1
    if mode == "valid":
        return convolve(g, other[::-1], "full" if length > short else "valid")
    if mode == "same":
        start = (short - 1) // 2
        g = aa.pad(g, (start, full - start - g.size))
    return convolve(g, other[::-1], "valid")


CONVOLVE = Op(
    "convolve",
    _convolve,
    fills=True,
    grad=(
        Rule(lambda g, b, shapes, mode: _convolve_grad(g, b, shapes[0][0], mode), B, SHAPES),
        Rule(lambda g, a, shapes, mode: _convolve_grad(g, a, shapes[1][0], mode), A, SHAPES),
    ),
)


@deferrable
def convolve(
    x1: ArrayLike, x2: ArrayLike, /, mode: Literal["full", "same", "valid"] = "full"
) -> Array:
    """The discrete convolution of two vectors.

    It is computed directly, so the time grows with the product of the lengths. For two long
    vectors, multiply their Fourier transforms instead.

    Parameters
    ----------
    x1, x2 : array_like
        The vectors.
    mode : {"full", "same", "valid"}
        Which terms to give: all where the vectors overlap, as many of the middle ones as the longer
        vector has elements, or those where they overlap wholly.

    Raises
    ------
    ValueError
        At the call, if either is empty or has more than one axis.

    Examples
    --------
    >>> await aa.convolve([1, 2, 3], [1, 1], "valid").tolist()
    [3, 5]
    """
    (a, b), dtype = host.as_arrays("convolve", (x1, x2))
    if a.ndim > 1 or b.ndim > 1 or not a.size or not b.size:
        raise ValueError(f"convolve: needs two vectors with elements, not {a.shape} and {b.shape}")
    short, long = sorted((a.size, b.size))
    lengths = {"full": long + short - 1, "same": long, "valid": long - short + 1}
    if mode not in lengths:
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    work = lengths[mode] * (2 * short + 32) * relative_cost(dtype)
    inputs = views.ravel(a), views.ravel(b)
    return dispatch.call(CONVOLVE, inputs, (lengths[mode],), dtype, {"mode": mode}, work=work)
