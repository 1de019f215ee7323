"""Discrete Fourier transforms. Single precision stays single, and 16-bit floats become it."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import aarray as aa
from aarray.core import dispatch, docstrings, dtypes, geometry, host
from aarray.core.deferring import deferrable
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, Rule
from aarray.core.operators import Op, relative_cost
from aarray.ops import batching, composing, creation
from aarray.ops.elementwise import copying, logic
from aarray.ops.shape import rearranging, views

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_SETUP_WORK = 16_384
_MIRRORED_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _work(shape: Shape, dtype: DType, n: int) -> float:
    # A length with a large prime factor takes a convolution, which is several times slower.
    is_smooth = pow(2 * 3 * 5 * 7 * 11, 64, n) == 0
    return math.prod(shape) * math.log2(2 * n) * relative_cost(dtype) * (1 if is_smooth else 6)


def _transform(
    name: str, backend: Backend, x: Buffer, *, out: Buffer, n: int, axis: int, norm: str
) -> None:
    transform = getattr(backend.xp.fft, name)
    taken = dtypes.real_part(out.dtype) if name == "rfft" else dtypes.complex_of(out.dtype)

    def part(index: Any) -> None:
        transform(x[index].astype(taken, copy=False), n, axis, norm, out=out[index])

    if not x.size:  # NumPy's irfft reads a first element, even if there is none.
        out[...] = 0
        return
    cut = batching.axis_to_cut(x.shape, (other for other in range(x.ndim) if other != axis))
    batching.spread_along(backend, part, x.shape, cut, _work(out.shape, out.dtype, n))


def _resized(g: Array, shape: Shape, axis: int) -> Array:
    """Undoes the cutting or padding of the input."""
    missing = shape[axis] - g.shape[axis]
    if missing > 0:
        return rearranging.pad(g, {axis: (0, missing)})
    return views.along(g, axis, slice(shape[axis]))


def _fft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    """A transform's matrix is symmetric, so each rule is a transform again."""
    return _resized(fft(g, n, axis, norm), shapes[0], axis)


def _ifft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    return _resized(ifft(g, n, axis, norm), shapes[0], axis)


def _irfft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: str) -> Array:
    """Most terms stand for their mirror images too."""
    terms = ihfft(g, n, axis, norm)
    cycles = creation.arange(n // 2 + 1, device=g.device)
    cycles = aa.reshape(cycles, (cycles.size, *[1] * (g.ndim - axis - 1)))
    return _resized(aa.where(2 * cycles % n == 0, terms, 2 * terms), shapes[0], axis)


FFT = Op("fft", partial(_transform, "fft"), fills=True, grad=Rule(_fft_grad, SHAPES))
IFFT = Op("ifft", partial(_transform, "ifft"), fills=True, grad=Rule(_ifft_grad, SHAPES))
RFFT = Op("rfft", partial(_transform, "rfft"), fills=True, grad=Rule(_fft_grad, SHAPES))
IRFFT = Op("irfft", partial(_transform, "irfft"), fills=True, grad=Rule(_irfft_grad, SHAPES))


def _as_norm(name: str, norm: str | None) -> str:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _along(name: str, op: Op, x: Any, n: Any, axis: Any, norm: Any, out: Any = None) -> Array:
    """Transform one axis, whose signal is cut or padded to `n` points."""
    array = host.as_array(name, x)
    axis = geometry.as_axis(name, axis, array.ndim)
    n = _points(name, op, array.shape[axis], n)
    if op is RFFT:
        dtypes.require_kind(name, array.dtype, "biuf")
    shape = (*array.shape[:axis], n // 2 + 1 if op is RFFT else n, *array.shape[axis + 1 :])
    shape = geometry.as_shape(name, shape)
    dtype = dtypes.complex_of(array.dtype)
    work = _work(shape, dtype, n) + array.size + _SETUP_WORK
    if op is IRFFT:
        is_kept = dtypes.follows_numpy() and array.dtype == dtypes.FLOAT16
        dtype = array.dtype if is_kept else dtypes.real_part(dtype)
    parameters = {"n": n, "axis": axis, "norm": _as_norm(name, norm)}
    return dispatch.call(op, (array,), shape, dtype, parameters, out=out, work=work)


def _points(name: str, op: Op, length: int, n: Any) -> int:
    natural = 2 * (length - 1) if op is IRFFT else length
    points = natural if n is None else geometry.as_integer(name, "n", n)
    if points < 1:
        raise ValueError(f"{name}: needs at least one point, not {points}")
    return points


def _over(name: str, op: Op, x: Any, s: Any, axes: Any, norm: Any, out: Any) -> Array:
    """Transform several axes: the last of them with `op`, and the others as complex values."""
    array, norm = host.as_array(name, x), _as_norm(name, norm)
    sizes = None if s is None else geometry.as_integers(name, "s", s)
    if axes is None:
        axes = range(-(array.ndim if sizes is None else len(sizes)), 0)
    axes = [geometry.as_axis(name, a, array.ndim) for a in geometry.as_integers(name, "axes", axes)]
    if sizes is not None and len(sizes) != len(axes):
        raise ValueError(f"{name}: cannot pair lengths {sizes} with axes {tuple(axes)}")
    if not axes:
        if op in (RFFT, IRFFT):
            raise ValueError(f"{name}: needs an axis to transform")
        return composing.delivered(name, copying.copy(array), dtypes.complex_of(array.dtype), out)
    steps = []
    for position, axis in enumerate(axes):
        step = op if position == len(axes) - 1 else FFT if op in (FFT, RFFT) else IFFT
        length, n = array.shape[axis], None if sizes is None else sizes[position]
        steps.append((step, _points(name, step, length, length if n == -1 else n), axis))
    *first, last = steps if op is IRFFT else steps[::-1]
    for step, n, axis in first:
        array = _along(name, step, array, n, axis, norm)
    return _along(name, last[0], array, last[1], last[2], norm, out)


@deferrable
def fft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The transform along `axis`, which is cut or padded with zeros to `n` points."""
    return _along("fft", FFT, x, n, axis, norm, out)


@deferrable
def ifft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The inverse of `fft`."""
    return _along("ifft", IFFT, x, n, axis, norm, out)


@deferrable
def rfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The `n // 2 + 1` terms of a real signal's transform that determine the rest."""
    return _along("rfft", RFFT, x, n, axis, norm, out)


@deferrable
def irfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The inverse of `rfft`: `n` real points, by default an even number."""
    return _along("irfft", IRFFT, x, n, axis, norm, out)


@deferrable
def hfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The real transform of a Hermitian signal, given its first half."""
    mirrored = _MIRRORED_NORMS[_as_norm("hfft", norm)]
    signal = composing.conjugated(host.as_array("hfft", x))
    return _along("hfft", IRFFT, signal, n, axis, mirrored, out)


@deferrable
def ihfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None
) -> Array:
    """The inverse of `hfft`."""
    mirrored = _MIRRORED_NORMS[_as_norm("ihfft", norm)]
    terms = _along("ihfft", RFFT, x, n, axis, mirrored)
    return composing.delivered("ihfft", composing.conjugated(terms), terms.dtype, out)


@deferrable
def fftn(
    x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None
) -> Array:
    """`fft` along each of `axes`, with the lengths `s`."""
    return _over("fftn", FFT, x, s, axes, norm, out)


@deferrable
def ifftn(
    x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None
) -> Array:
    """The inverse of `fftn`."""
    return _over("ifftn", IFFT, x, s, axes, norm, out)


@deferrable
def rfftn(
    x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None
) -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _over("rfftn", RFFT, x, s, axes, norm, out)


@deferrable
def irfftn(
    x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None
) -> Array:
    """The inverse of `rfftn`."""
    return _over("irfftn", IRFFT, x, s, axes, norm, out)


@deferrable
def fft2(
    x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward", out: Any = None
) -> Array:
    """`fftn`, by default over the last two axes."""
    return _over("fft2", FFT, x, s, axes, norm, out)


@deferrable
def ifft2(
    x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward", out: Any = None
) -> Array:
    """`ifftn`, by default over the last two axes."""
    return _over("ifft2", IFFT, x, s, axes, norm, out)


@deferrable
def rfft2(
    x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward", out: Any = None
) -> Array:
    """`rfftn`, by default over the last two axes."""
    return _over("rfft2", RFFT, x, s, axes, norm, out)


@deferrable
def irfft2(
    x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = "backward", out: Any = None
) -> Array:
    """`irfftn`, by default over the last two axes."""
    return _over("irfft2", IRFFT, x, s, axes, norm, out)


def fftfreq(n: int, /, d: float = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    return _frequencies("fftfreq", n, d, device, dtype)


def rfftfreq(n: int, /, d: float = 1.0, device: str | None = None, *, dtype: Any = None) -> Array:
    """The frequency of each term of `rfft`."""
    return _frequencies("rfftfreq", n, d, device, dtype)


def _frequencies(name: str, n: int, d: float, device: str | None, dtype: Any) -> Array:
    n, d = geometry.as_integer(name, "n", n), host.as_real(name, d)
    if n < 1 or d == 0:
        raise ValueError(f"{name}: needs a positive n and a spacing other than 0, not {n} and {d}")
    wanted = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype, name)
    dtypes.require_kind(name, wanted, "f")
    place = as_device(device, name)
    count = n if name == "fftfreq" else n // 2 + 1
    cycles = creation.arange(count, dtype=dtypes.FLOAT64, device=place)
    if name == "fftfreq":
        cycles = logic.where(cycles < n / 2, cycles, cycles - n)
    return copying.filled(cycles.shape, wanted, place, cycles * (1 / (n * d)))


@deferrable
def fftshift(x: Any, /, axes: Any = None) -> Array:
    """Move the zero frequency to the middle of each of `axes`."""
    return _shifted("fftshift", x, axes, 1)


@deferrable
def ifftshift(x: Any, /, axes: Any = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


def _shifted(name: str, x: Any, axes: Any, direction: int) -> Array:
    array = host.as_array(name, x)
    axes = geometry.as_axes(name, axes, array.ndim)
    return rearranging.roll(array, [direction * (array.shape[axis] // 2) for axis in axes], axes)


docstrings.fill(globals().values())
