"""The maxima and means of windows. Each is taken down the rows, and then along the columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import aarray as aa
from aarray.core import dispatch, geometry
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import INT64, DType
from aarray.core.geometry import Shape
from aarray.core.gradients import CONSTANT, SHAPES, Rule, X, Y
from aarray.core.operators import Op, Primitive, relative_cost
from aarray.nn import sliding
from aarray.nn.kernels import floats, in_tiles, native_first, widely
from aarray.nn.sliding import Slide, Slides
from aarray.ops.reduce import reductions

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, ShapeLike


def _planes(x: Buffer) -> Buffer:
    return x.reshape(-1, *x.shape[-2:])


def _cost(window: Slides) -> int:
    return 2 * (window[0].size + window[1].size)


def _pool(
    backend: Backend, ufunc: Any, start: float, x: Buffer, out: Buffer, window: Slides
) -> None:
    x, out, (down, across) = _planes(x), _planes(out), window

    def tile(planes: slice) -> None:
        source, result = x[planes], out[planes]
        rows = backend.xp.full((len(source), down.count, across.length), start, x.dtype)
        for positions, met in down.taps():
            ufunc(rows[:, positions], source[:, met], out=rows[:, positions])
        result.fill(start)
        for positions, met in across.taps():
            ufunc(result[..., positions], rows[..., met], out=result[..., positions])

    in_tiles(backend, tile, x, _cost(window))


@widely
def _max_pool(backend: Backend, x: Buffer, *, out: Buffer, window: Slides) -> None:
    _pool(backend, backend.xp.maximum, -math.inf, x, out, window)


def _winners(backend: Backend, x: Buffer, y: Buffer, *, out: Buffer, window: Slides) -> None:
    """Where in its plane of `x` each maximum in `y` first occurs."""
    xp, (down, across) = backend.xp, window
    x, y, out = _planes(x), _planes(y), _planes(out)
    plane = down.length * across.length
    # Counted from the end, the first is the greatest, and no choice has to branch.
    from_end = xp.arange(plane, 0, -1, dtype=xp.min_scalar_type(plane)).reshape(x.shape[1:])

    def tile(planes: slice) -> None:
        found = xp.zeros(y[planes].shape, from_end.dtype)
        has_nan = xp.isnan(y[planes]).any()
        for rows, ys in down.taps():
            for columns, xs in across.taps():
                seen, best = x[planes, ys, xs], found[:, rows, columns]
                wins = seen == y[planes, rows, columns]
                if has_nan:
                    wins |= xp.isnan(seen)
                xp.maximum(best, wins * from_end[ys, xs], out=best)
        out[planes] = plane - xp.maximum(found, 1)

    in_tiles(backend, tile, y, 8 * down.size * across.size)


def _divisors(xp: Any, window: Slides, dtype: DType, padded: bool, divisor: int | None) -> Any:
    def counts(slide: Slide) -> Buffer:
        low, high = (-slide.before, slide.length + slide.after) if padded else (0, slide.length)
        starts = xp.arange(slide.count) * slide.stride - slide.before
        return xp.minimum(starts + slide.size, high) - xp.maximum(starts, low)

    return divisor or xp.outer(*map(counts, window)).astype(dtype)


@widely
def _avg_pool(backend: Backend, x: Buffer, *, out: Buffer, window: Slides, **counting: Any) -> None:
    _pool(backend, backend.xp.add, 0, x, out, window)
    out /= _divisors(backend.xp, window, out.dtype, **counting)


@widely
def _avg_unpool(
    backend: Backend, g: Buffer, *, out: Buffer, window: Slides, **counting: Any
) -> None:
    g, out, (down, across) = _planes(g), _planes(out), window
    divisors = _divisors(backend.xp, window, out.dtype, **counting)

    def tile(planes: slice) -> None:
        shares, result = g[planes] / divisors, out[planes]
        rows = backend.xp.zeros((len(shares), down.count, across.length), out.dtype)
        for positions, met in across.taps():
            rows[..., met] += shares[..., positions]
        result.fill(0)
        for positions, met in down.taps():
            result[:, met] += rows[:, positions]

    in_tiles(backend, tile, out, _cost(window))


def _bins(length: int, count: int) -> Iterator[slice]:
    return (slice(at * length // count, -(-(at + 1) * length // count)) for at in range(count))


@widely
def _adaptive_pool(backend: Backend, x: Buffer, *, out: Buffer) -> None:
    rows = backend.empty((*out.shape[:-1], x.shape[-1]), out.dtype)
    for source, result in ((x.swapaxes(-1, -2), rows.swapaxes(-1, -2)), (rows, out)):
        for at, members in enumerate(_bins(source.shape[-1], result.shape[-1])):
            total = backend.fold("add", source[..., members], (x.ndim - 1,), out.dtype)
            backend.xp.divide(total[..., 0], members.stop - members.start, out=result[..., at])


@widely
def _adaptive_unpool(backend: Backend, g: Buffer, *, out: Buffer) -> None:
    rows = backend.empty((*g.shape[:-1], out.shape[-1]), out.dtype)
    for source, result in ((g, rows), (rows.swapaxes(-1, -2), out.swapaxes(-1, -2))):
        result.fill(0)
        for at, members in enumerate(_bins(result.shape[-1], source.shape[-1])):
            result[..., members] += source[..., at, None] / (members.stop - members.start)


def _max_pool_grad(g: Array, x: Array, y: Array, window: Slides) -> Array:
    """The first of the elements that tie gets all of the gradient."""
    starts = aa.arange(0, x.size, math.prod(x.shape[-2:]), device=g.device)
    places = winners(x, y, window) + aa.reshape(starts, (*x.shape[:-2], 1, 1))
    total = aa.zeros(x.size, g.dtype, device=g.device)
    return aa.reshape(aa.add_at(total, aa.ravel(places), aa.ravel(g)), x.shape)


def _by(transpose: Callable[[], Op]) -> Rule:
    """The rule of a linear operator, whose transpose is an operator too."""
    return Rule(lambda g, shapes, **given: launch(transpose(), g, shapes[0][-2:], **given), SHAPES)


MAX_POOL2D = native_first(
    Op(
        "max_pool2d",
        _max_pool,
        fills=True,
        primitive=Primitive.MAX_POOL,
        grad=Rule(_max_pool_grad, X, Y),
    )
)
WINNERS = native_first(Op("max_pool2d's indices", _winners, fills=True, grad=CONSTANT))
AVG_POOL2D: Op = native_first(
    Op(
        "avg_pool2d",
        _avg_pool,
        fills=True,
        primitive=Primitive.AVG_POOL,
        grad=_by(lambda: AVG_UNPOOL2D),
    )
)
AVG_UNPOOL2D: Op = Op(
    "avg_pool2d's gradient", _avg_unpool, fills=True, grad=_by(lambda: AVG_POOL2D)
)
ADAPTIVE_POOL2D: Op = native_first(
    Op("adaptive_avg_pool2d", _adaptive_pool, fills=True, grad=_by(lambda: ADAPTIVE_UNPOOL2D))
)
ADAPTIVE_UNPOOL2D: Op = Op(
    "adaptive_avg_pool2d's gradient",
    _adaptive_unpool,
    fills=True,
    grad=_by(lambda: ADAPTIVE_POOL2D),
)


def launch(op: Op, x: Array, size: Shape, **parameters: Any) -> Array:
    """Submit an operator that turns each plane of `x` into one of `size`."""
    shape = x.shape[:-2] + size
    if "window" in parameters:
        cost = calls = _cost(parameters["window"])
    else:
        cost, calls = 8, 4 * sum(size if op is ADAPTIVE_POOL2D else x.shape[-2:])
    work = max(x.size, math.prod(shape)) * cost * relative_cost(x.dtype) + 2048 * calls
    return dispatch.call(op, (x,), shape, x.dtype, parameters, work=work)


def winners(x: Array, y: Array, window: Slides) -> Array:
    work = (8 * y.size * relative_cost(x.dtype) + 8192) * window[0].size * window[1].size + x.size
    return dispatch.call(WINNERS, (x, y), y.shape, INT64, {"window": window}, work=work)


def _checked(
    name: str,
    axes: int,
    input: Any,
    size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
) -> tuple[Array, Slides]:
    (x,), _ = floats(name, input)
    x = sliding.as_pictures(name, x, axes)
    size = sliding.per_axis(name, "kernel_size", size, 1, axes)
    padding = sliding.per_axis(name, "padding", padding, 0, axes)
    if 2 * padding[0] > size[0] or 2 * padding[-1] > size[-1]:
        raise ValueError(f"{name}: padding {padding} is more than half of kernel_size {size}")
    if stride is None or (isinstance(stride, list | tuple) and not stride):
        stride = size
    return x, sliding.window_over(name, x, size, stride, padding, dilation, bool(ceil_mode))


@overload
def max_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Array: ...
@overload
def max_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Array, Array]: ...
@deferrable_with(lambda given: 2 if given["return_indices"] else 1)
def max_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array | tuple[Array, Array]:
    """The maximum of each window over pictures.

    Parameters
    ----------
    input
        Pictures (N, C, H, W) or (C, H, W).
    kernel_size, stride, dilation
        A window's size, the distance between windows (by default `kernel_size`), and that between a
        window's elements. Each is one number, or one for the height and one for the width.
    padding
        How far windows may reach past each side.
    ceil_mode
        Keep a last window that overhangs the padding.
    return_indices
        Also give where each maximum is in its flattened plane. Of elements that tie, the first gets
        the index and the gradient.

    Raises
    ------
    ValueError
        If no window fits, or `padding` is more than half of `kernel_size`.

    Examples
    --------
    >>> await aa.nn.max_pool2d(aa.arange(16.0).reshape(1, 4, 4), 2).tolist()
    [[[5.0, 7.0], [13.0, 15.0]]]
    """
    x, window = _checked("max_pool2d", 2, input, kernel_size, stride, padding, dilation, ceil_mode)
    y = launch(MAX_POOL2D, x, (window[0].count, window[1].count), window=window)
    return (y, winners(x, y, window)) if return_indices else y


@deferrable
def avg_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window over pictures.

    Parameters
    ----------
    input, kernel_size, stride, padding, ceil_mode
        As for `max_pool2d`.
    count_include_pad
        Count the padding as zeros in the means.
    divisor_override
        Divide each window's sum by this, and not by the number of its elements.

    Raises
    ------
    ValueError
        If no window fits, `padding` is more than half of `kernel_size`, or `divisor_override` is 0.
    """
    x, window = _checked("avg_pool2d", 2, input, kernel_size, stride, padding, 1, ceil_mode)
    divisor = divisor_override
    if divisor is not None:
        divisor = geometry.as_integer("avg_pool2d", "divisor_override", divisor)
        if not divisor:
            raise ValueError("avg_pool2d: divisor_override must not be 0")
    size = window[0].count, window[1].count
    return launch(
        AVG_POOL2D, x, size, window=window, padded=bool(count_include_pad), divisor=divisor
    )


@deferrable
def adaptive_avg_pool2d(input: ArrayLike, output_size: ShapeLike | Sequence[int | None]) -> Array:
    """The means of a grid of windows that are spread evenly over pictures.

    Parameters
    ----------
    input
        Pictures (N, C, H, W) or (C, H, W).
    output_size
        The number of windows down and across, or one number for both. A length of None keeps that
        of `input`.

    Raises
    ------
    ValueError
        If `input` has another shape, or a length is below 1.

    Examples
    --------
    >>> await aa.nn.adaptive_avg_pool2d([[[1.0, 2.0], [3.0, 4.0]]], 1).tolist()
    [[[2.5]]]
    """
    return _adaptive("adaptive_avg_pool2d", 2, input, output_size)


def _adaptive(name: str, axes: int, input: Any, output_size: Any) -> Array:
    (x,), _ = floats(name, input)
    pictures = sliding.as_pictures(name, x, axes)
    if isinstance(output_size, list | tuple) and len(output_size) == axes:
        lengths = zip(output_size, x.shape[-axes:], strict=True)
        output_size = [own if given is None else given for given, own in lengths]
    size = sliding.per_axis(name, "output_size", output_size, 1, axes)
    if max(size) == 1 and x.device.gpu is None:  # On a GPU, a mean is several launches.
        return reductions.mean(x, (-2, -1)[-axes:], keepdims=True)
    return sliding.from_pictures(launch(ADAPTIVE_POOL2D, pictures, (1, *size)[-2:]), axes)


@overload
def max_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Array: ...
@overload
def max_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Array, Array]: ...
@deferrable_with(lambda given: 2 if given["return_indices"] else 1)
def max_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array | tuple[Array, Array]:
    """The maximum of each window along signals.

    Parameters
    ----------
    input
        Signals (N, C, L) or (C, L).
    kernel_size, stride, dilation
        A window's elements, the distance between windows (by default `kernel_size`), and that
        between a window's elements.
    padding
        How far windows may reach past each end.
    ceil_mode
        Keep a last window that overhangs the padding.
    return_indices
        Also give where in its signal each maximum first is.

    Raises
    ------
    ValueError
        If no window fits, or `padding` is more than half of `kernel_size`.
    """
    x, window = _checked("max_pool1d", 1, input, kernel_size, stride, padding, dilation, ceil_mode)
    y = launch(MAX_POOL2D, x, (1, window[1].count), window=window)
    return (y[..., 0, :], winners(x, y, window)[..., 0, :]) if return_indices else y[..., 0, :]


@deferrable
def avg_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window along signals.

    Parameters
    ----------
    input, kernel_size, stride, padding, ceil_mode
        As for `max_pool1d`.
    count_include_pad
        Count the padding as zeros in the means.

    Raises
    ------
    ValueError
        If no window fits, or `padding` is more than half of `kernel_size`.
    """
    x, window = _checked("avg_pool1d", 1, input, kernel_size, stride, padding, 1, ceil_mode)
    size, padded = (1, window[1].count), bool(count_include_pad)
    return launch(AVG_POOL2D, x, size, window=window, padded=padded, divisor=None)[..., 0, :]


@deferrable
def adaptive_avg_pool1d(input: ArrayLike, output_size: ShapeLike) -> Array:
    """The means of windows that are spread evenly along signals.

    Parameters
    ----------
    input
        Signals (N, C, L) or (C, L).
    output_size
        The number of windows.

    Raises
    ------
    ValueError
        If `input` has another shape, or `output_size` is below 1.
    """
    return _adaptive("adaptive_avg_pool1d", 1, input, output_size)
