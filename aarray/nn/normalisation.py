"""Normalisation: of batches, layers and groups, by the root mean square and by a norm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, recording
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import INPUTS, WANTED, JointRule
from aarray.core.handle import is_array
from aarray.core.operators import Op, Primitive
from aarray.nn.kernels import (
    as_real,
    floats,
    in_tiles,
    native_first,
    present,
    require_shape,
    widely,
)
from aarray.ops import composing, creation
from aarray.ops.elementwise import copying
from aarray.ops.reduce import reductions

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, Axis, ShapeLike

#: BLAS adds up so many squares accurately, and on one thread.
_SHORT_ROW = 8192


@widely
def _batch_norm(
    backend: Backend,
    x: Buffer,
    mean: Buffer,
    variance: Buffer,
    weight: Buffer,
    bias: Buffer,
    *,
    out: Buffer,
    eps: float,
) -> None:
    xp = backend.xp
    scale = weight / xp.sqrt(variance + eps)
    shift = bias - mean * scale
    x, out = (each.reshape(*out.shape[:2], -1) for each in (x, out))

    def tile(pictures: slice) -> None:
        result = xp.multiply(x[pictures], scale[:, None], out=out[pictures])
        result += shift[:, None]

    in_tiles(backend, tile, x, BATCH_NORM.cost)


def _batch_norm_grad(
    g: Array, inputs: list[Array], wanted: list[bool], eps: float
) -> list[Array | None]:
    x, mean, variance, weight = map(composing.widened, inputs[:4])
    g, axes = composing.widened(g), (0, *range(2, x.ndim))
    column = (x.shape[1],) + (1,) * (x.ndim - 2)
    inverse = 1 / aa.sqrt(variance + eps)
    scale = weight * inverse
    found: list[Array | None] = [g * aa.reshape(scale, column) if wanted[0] else None]
    if not any(wanted[1:]):
        return found
    for_bias = reductions.sum(g, axes)
    for_weight = reductions.sum(g * (x - aa.reshape(mean, column)), axes) * inverse
    return [*found, -for_bias * scale, for_weight * scale * inverse * -0.5, for_weight, for_bias]


#: Its inputs are x, mean, variance, weight and bias.
BATCH_NORM = native_first(
    Op(
        "batch_norm",
        _batch_norm,
        cost=3,
        fills=True,
        primitive=Primitive.BATCH_NORM,
        grad=JointRule(_batch_norm_grad, INPUTS, WANTED),
    )
)


@deferrable_with(lambda given: not given["training"])
def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalise each channel by a mean and a variance, and then scale and shift it.

    Parameters
    ----------
    input
        Real floats of shape (N, C, ...). A 16-bit input gives a 16-bit result.
    running_mean, running_var
        The statistics of each channel, (C,). In training they must be arrays of aarray's, or both
        None.
    weight, bias
        A scale and an offset for each channel.
    training
        Whether to use the batch's own statistics, and move the running ones towards them in place.
        Both change in one write, so a failed batch leaves them alone.
    momentum
        How far the running statistics move, from 0 to 1.
    eps
        Added to the variance.

    Raises
    ------
    ValueError
        If the shapes do not fit, the statistics are missing outside training, or a training batch
        has only one value in each channel.
    """
    name = "batch_norm"
    given = {
        "running_mean": running_mean,
        "running_var": running_var,
        "weight": weight,
        "bias": bias,
    }
    given = {what: value for what, value in given.items() if value is not None}
    (x, *vectors), dtype = floats(name, input, *given.values())
    dtypes.require_kind(name, x.dtype, "f")
    if dtypes.is_half(x.dtype):
        dtype = x.dtype  # Such a network keeps its statistics in float32.
    if x.ndim < 2:
        raise ValueError(f"{name}: input must have shape (N, C, ...), not {x.shape}")
    channels, arrays = x.shape[1:2], dict(zip(given, vectors, strict=True))
    for what, vector in arrays.items():
        require_shape(name, what, vector, channels)
    eps = as_real(name, "eps", eps, 0, math.inf)
    momentum = as_real(name, "momentum", momentum, 0, 1)
    running = present(running_mean, running_var)
    if len(running) != 2 and (running or not training):
        raise ValueError(f"{name}: needs running_mean and running_var, or in training neither")
    statistics = _batch_statistics(x, running, momentum) if training else vectors[:2]
    scale = (
        creation.ones(channels, dtype, device=x.device.results)
        if weight is None
        else arrays["weight"]
    )
    shift = (
        creation.zeros(channels, dtype, device=x.device.results) if bias is None else arrays["bias"]
    )
    return dispatch.call(BATCH_NORM, (x, *statistics, scale, shift), x.shape, dtype, {"eps": eps})


def _batch_statistics(x: Array, running: list[Any], momentum: float) -> list[Array]:
    axes = (0, *range(2, x.ndim))
    count = math.prod(x.shape[axis] for axis in axes)
    if count < 2:
        raise ValueError(
            f"batch_norm: training needs two values in each channel, not shape {x.shape}"
        )
    for each in running:
        if not is_array(each) or dtypes.kind(each.dtype) != "f":
            raise TypeError(
                "batch_norm: training updates running_mean and running_var in place, so they "
                "must be floating Arrays"
            )
        each._require_writable("batch_norm")
    wide = composing.widened(x)
    mean, variance = reductions.mean(wide, axes), reductions.var(wide, axes)
    if running:
        with recording.using(None):
            latest = mean, variance * (count / (count - 1))
            pairs = zip(running, latest, strict=True)
            copying.assign_whole(
                running, [(1 - momentum) * old + momentum * new for old, new in pairs]
            )
    return [mean, variance]


@widely
def _layer_norm(
    backend: Backend, x: Buffer, *affine: Buffer, out: Buffer, axes: int, eps: float, scales: bool
) -> None:
    xp, width = backend.xp, math.prod(out.shape[-axes:])
    x, out = x.reshape(-1, width), out.reshape(-1, width)
    steps = [*zip((xp.multiply, xp.add)[not scales :], (v.ravel() for v in affine), strict=False)]

    def tile(rows: slice) -> None:
        mean = backend.fold("add", x[rows], (1,), x.dtype) / width
        result = xp.subtract(x[rows], mean, out=out[rows])
        variance = backend.fold("add", xp.square(result), (1,), x.dtype) / width
        result *= 1 / xp.sqrt(variance + eps)
        for ufunc, vector in steps:
            ufunc(result, vector, out=result)

    in_tiles(backend, tile, x, LAYER_NORM.cost)


def _layer_norm_grad(
    g: Array, inputs: list[Array], wanted: list[bool], axes: int, eps: float, scales: bool
) -> list[Array | None]:
    def mean(values: Array) -> Array:
        return reductions.mean(values, tuple(range(g.ndim - axes, g.ndim)), keepdims=True)

    x, g = composing.widened(inputs[0]), composing.widened(g)
    centred = x - mean(x)
    inverse = 1 / aa.sqrt(mean(aa.square(centred)) + eps)
    unit, h = centred * inverse, g * inputs[1] if scales else g
    for_x = (h - mean(h) - unit * mean(h * unit)) * inverse if wanted[0] else None
    return [for_x, g * unit if wanted[1] else None, g] if scales else [for_x, g]


#: Its inputs are x, then weight if it `scales`, then any bias. It normalises the last `axes` axes.
LAYER_NORM = native_first(
    Op(
        "layer_norm",
        _layer_norm,
        cost=10,
        fills=True,
        primitive=Primitive.LAYER_NORM,
        grad=JointRule(_layer_norm_grad, INPUTS, WANTED),
    )
)


def _last_lengths(name: str, x: Array, normalized_shape: Any) -> geometry.Shape:
    shape = geometry.as_integers(name, "normalized_shape", normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{name}: input {x.shape} does not end in normalized_shape {shape}")
    return shape


@deferrable
def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Give each example a mean of 0 and a variance of 1 over its last axes.

    Parameters
    ----------
    input
        Real floats.
    normalized_shape
        The lengths of the axes to normalise, in which the shape of `input` ends.
    weight, bias
        Scales and offsets of that shape, which are applied afterwards.
    eps
        Added to the variance.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `eps` is negative.

    Examples
    --------
    >>> await aa.nn.layer_norm([[1.0, 3.0], [8.0, 0.0]], 2, eps=0).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    name = "layer_norm"
    (x, *affine), dtype = floats(name, input, *present(weight, bias))
    shape = _last_lengths(name, x, normalized_shape)
    for what, vector in zip(("weight", "bias")[weight is None :], affine, strict=False):
        require_shape(name, what, vector, shape)
    eps = as_real(name, "eps", eps, 0, math.inf)
    parameters = {"axes": len(shape), "eps": eps, "scales": weight is not None}
    return dispatch.call(LAYER_NORM, (x, *affine), x.shape, dtype, parameters)


def _rms_norm(backend: Backend, *inputs: Buffer, out: Buffer, **parameters: Any) -> None:
    if backend.try_native(RMS_NORM, *inputs, out=out, **parameters):
        return
    is_short_row = parameters["axes"] == 1 and 0 < out.size == out.shape[-1] <= _SHORT_ROW
    if is_short_row and inputs[0].dtype == out.dtype == dtypes.FLOAT32:
        _rms_norm_of_row(*inputs, out=out, eps=parameters["eps"])
    else:
        _rms_norm_by_tiles(backend, *inputs, out=out, **parameters)


def _rms_norm_of_row(x: Buffer, weight: Buffer = None, *, out: Buffer, eps: float) -> None:
    """In three calls, since a language model does this many times for each token."""
    np.divide(x, math.sqrt(float(np.vdot(x, x)) / x.size + eps), out=out)
    if weight is not None:
        out *= weight


@widely
def _rms_norm_by_tiles(
    backend: Backend, x: Buffer, weight: Buffer = None, *, out: Buffer, axes: int, eps: float
) -> None:
    xp, width = backend.xp, math.prod(out.shape[-axes:])
    x, out = x.reshape(-1, width), out.reshape(-1, width)

    def tile(rows: slice) -> None:
        source, result = x[rows], out[rows]
        total = backend.fold("add", xp.square(source, out=result), (1,), x.dtype)
        xp.divide(source, xp.sqrt(total / width + eps), out=result)
        if weight is not None:
            result *= weight.ravel()

    in_tiles(backend, tile, x, RMS_NORM.cost)


def _rms_norm_grad(
    g: Array, inputs: list[Array], wanted: list[bool], axes: int, eps: float
) -> list[Array | None]:
    def mean(values: Array) -> Array:
        return reductions.mean(values, tuple(range(g.ndim - axes, g.ndim)), keepdims=True)

    x, g = composing.widened(inputs[0]), composing.widened(g)
    inverse = aa.rsqrt(mean(aa.square(x)) + eps)
    unit, h = x * inverse, math.prod(inputs[1:], start=g)
    for_x = (h - unit * mean(h * unit)) * inverse if wanted[0] else None
    return [for_x, *(g * unit if want else None for want in wanted[1:])]


#: Its inputs are x and any weight. It normalises the last `axes` axes.
RMS_NORM = Op(
    "rms_norm",
    _rms_norm,
    cost=6,
    fills=True,
    primitive=Primitive.RMS_NORM,
    grad=JointRule(_rms_norm_grad, INPUTS, WANTED),
)


@deferrable
def rms_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Array:
    """``input / sqrt(mean(input**2) + eps) * weight``, with the mean over the last axes.

    Parameters
    ----------
    input
        Real floats.
    normalized_shape
        The lengths of the axes to normalise, in which the shape of `input` ends.
    weight
        Scales of that shape. They may be 16-bit floats beside a float32 `input`.
    eps
        By default the machine epsilon of the dtype computed in, which is at least float32.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `eps` is negative.
    """
    name = "rms_norm"
    (x, *scales), dtype = floats(name, input, *present(weight))
    shape = _last_lengths(name, x, normalized_shape)
    for each in scales:
        require_shape(name, "weight", each, shape)
    if eps is None:
        eps = float(np.finfo(dtypes.accumulator(dtype)).eps)
    parameters = {"axes": len(shape), "eps": as_real(name, "eps", eps, 0, math.inf)}
    return dispatch.call(RMS_NORM, (x, *scales), x.shape, dtype, parameters)


@deferrable
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Give each group of channels of each example a mean of 0 and a variance of 1.

    Parameters
    ----------
    input
        Real floats of shape (N, C, ...).
    num_groups
        The number of groups, each of neighbouring channels.
    weight, bias
        A scale and an offset for each channel, which are applied afterwards.
    eps
        Added to the variance.

    Raises
    ------
    ValueError
        If the shapes do not fit, or `num_groups` does not divide C.
    """
    name = "group_norm"
    (x, *affine), dtype = floats(name, input, *present(weight, bias))
    groups = geometry.as_integer(name, "num_groups", num_groups)
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ValueError(
            f"{name}: input must have shape (N, C, ...), with C a multiple of "
            f"num_groups={groups}, not {x.shape}"
        )
    for what, vector in zip(("weight", "bias")[weight is None :], affine, strict=False):
        require_shape(name, what, vector, x.shape[1:2])
    eps, width = as_real(name, "eps", eps, 0, math.inf), math.prod(x.shape[1:]) // groups
    rows = composing.cast(x, dtypes.accumulator(dtype)).reshape(len(x), groups, width)
    y = layer_norm(rows, width, eps=eps).reshape(x.shape)
    for step, vector in zip((aa.multiply, aa.add)[weight is None :], affine, strict=False):
        y = step(y, vector.reshape(vector.shape + (1,) * (x.ndim - 2)))
    return composing.cast(y, dtype)


@deferrable
def normalize(
    input: ArrayLike, p: float = 2.0, dim: Axis = 1, eps: float = 1e-12, out: Array | None = None
) -> Array:
    """Divide `input` by its norm along `dim`.

    Parameters
    ----------
    input
        Real floats.
    p
        The order of the norm.
    dim
        The axis or axes of each vector.
    eps
        The least divisor, so that a vector of zeros stays one.
    out
        An array to overwrite and return.

    Raises
    ------
    ValueError
        If `input` has no axis `dim`, or `eps` is negative.
    """
    name = "normalize"
    (x,), dtype = floats(name, input)
    p, eps = as_real(name, "p", p), as_real(name, "eps", eps, 0, math.inf)
    axes, x = geometry.as_axes(name, dim, x.ndim), composing.widened(x)
    norm = aa.linalg.vector_norm(x, axis=axes, keepdims=True, ord=p)
    return composing.delivered(name, x / norm.clip(eps), dtype, out)
