"""Discrete Fourier transforms, with the arguments of the array API standard and of NumPy.

float64 and complex128 are transformed in double precision, the other floating types in single,
and integers in the precision of the default float. The rows of a batch are split over the
workers. ``np.fft.fft(x)`` and the like queue these functions when they are given an ``Array``.

A bad axis, an unknown ``norm``, or a transform of no points is an error at the call.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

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
    from aarray.core.types import ArrayLike, Axis, DTypeLike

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

Norm = Literal["backward", "ortho", "forward"] | None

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


def _fft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: Norm) -> Array:
    """A transform's matrix is symmetric, so each rule is a transform again."""
    return _resized(fft(g, n, axis, norm), shapes[0], axis)


def _ifft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: Norm) -> Array:
    return _resized(ifft(g, n, axis, norm), shapes[0], axis)


def _irfft_grad(g: Array, shapes: list[Shape], n: int, axis: int, norm: Norm) -> Array:
    """Most terms stand for their mirror images too."""
    terms = ihfft(g, n, axis, norm)
    cycles = creation.arange(n // 2 + 1, device=g.device)
    cycles = aa.reshape(cycles, (cycles.size, *[1] * (g.ndim - axis - 1)))
    return _resized(aa.where(2 * cycles % n == 0, terms, 2 * terms), shapes[0], axis)


FFT = Op("fft", partial(_transform, "fft"), fills=True, grad=Rule(_fft_grad, SHAPES))
IFFT = Op("ifft", partial(_transform, "ifft"), fills=True, grad=Rule(_ifft_grad, SHAPES))
RFFT = Op("rfft", partial(_transform, "rfft"), fills=True, grad=Rule(_fft_grad, SHAPES))
IRFFT = Op("irfft", partial(_transform, "irfft"), fills=True, grad=Rule(_irfft_grad, SHAPES))


def _as_norm(name: str, norm: Norm) -> str:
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
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The discrete Fourier transform along one axis.

    The zero frequency comes first, then the positive ones, and then the negative: see `fftfreq`.

    Parameters
    ----------
    x : array_like
        The signal, real or complex.
    {fft_points}
    {fft_options}

    Examples
    --------
    >>> await aa.abs(aa.fft.fft([1, 1, 1, 1])).tolist()
    [4.0, 0.0, 0.0, 0.0]
    """
    return _along("fft", FFT, x, n, axis, norm, out)


@deferrable
def ifft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `fft`: the complex signal that has a given spectrum.

    Parameters
    ----------
    x : array_like
        The spectrum, in the order that `fft` gives.
    {fft_points}
    {fft_options}
    """
    return _along("ifft", IFFT, x, n, axis, norm, out)


@deferrable
def rfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The transform of a real signal: the ``n // 2 + 1`` terms that determine the rest.

    Parameters
    ----------
    x : array_like
        The signal. A complex one is a TypeError.
    {fft_points}
    {fft_options}

    Examples
    --------
    >>> aa.fft.rfft(aa.zeros((8, 400))).shape
    (8, 201)
    """
    return _along("rfft", RFFT, x, n, axis, norm, out)


@deferrable
def irfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `rfft`: the real signal that has a given half of a spectrum.

    Parameters
    ----------
    x : array_like
        The terms, from the zero frequency up.
    n : int, optional
        The number of real points to give. By default ``2 * (m - 1)`` for ``m`` terms, so pass it
        for an odd number. The terms are cut to ``n // 2 + 1``, or padded with zeros.
    axis : int
        The axis to transform.
    {fft_options}

    Examples
    --------
    >>> aa.fft.irfft(aa.fft.rfft(aa.ones(5)), n=5).shape
    (5,)
    """
    return _along("irfft", IRFFT, x, n, axis, norm, out)


@deferrable
def hfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The real spectrum of a signal that has Hermitian symmetry.

    Parameters
    ----------
    x : array_like
        The first half of the signal.
    n : int, optional
        The number of real points to give. By default ``2 * (m - 1)`` for ``m`` terms, so pass it
        for an odd number. The terms are cut to ``n // 2 + 1``, or padded with zeros.
    axis : int
        The axis to transform.
    {fft_options}
    """
    mirrored = _MIRRORED_NORMS[_as_norm("hfft", norm)]
    signal = composing.conjugated(host.as_array("hfft", x))
    return _along("hfft", IRFFT, signal, n, axis, mirrored, out)


@deferrable
def ihfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `hfft`: the first ``n // 2 + 1`` terms of the signal.

    Parameters
    ----------
    x : array_like
        The spectrum. A complex one is a TypeError.
    {fft_points}
    {fft_options}
    """
    mirrored = _MIRRORED_NORMS[_as_norm("ihfft", norm)]
    terms = _along("ihfft", RFFT, x, n, axis, mirrored)
    return composing.delivered("ihfft", composing.conjugated(terms), terms.dtype, out)


@deferrable
def fftn(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The discrete Fourier transform over several axes.

    Parameters
    ----------
    x : array_like
        The signal, real or complex.
    {fft_axes}
    {fft_options}
    """
    return _over("fftn", FFT, x, s, axes, norm, out)


@deferrable
def ifftn(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `fftn`.

    Parameters
    ----------
    x : array_like
        The spectrum, in the order that `fftn` gives.
    {fft_axes}
    {fft_options}
    """
    return _over("ifftn", IFFT, x, s, axes, norm, out)


@deferrable
def rfftn(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The transform of a real signal over several axes.

    The last of `axes` is transformed by `rfft`, which about halves it, and the rest by `fft`.

    Parameters
    ----------
    x : array_like
        The signal. A complex one is a TypeError.
    {fft_axes}
    {fft_options}
    """
    return _over("rfftn", RFFT, x, s, axes, norm, out)


@deferrable
def irfftn(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `rfftn`, which is real.

    The last of `axes` is transformed by `irfft`, so it gets an even length unless `s` is given.

    Parameters
    ----------
    x : array_like
        The spectrum, in the form that `rfftn` gives.
    {fft_axes}
    {fft_options}
    """
    return _over("irfftn", IRFFT, x, s, axes, norm, out)


@deferrable
def fft2(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The discrete Fourier transform over two axes, by default the last.

    Parameters
    ----------
    x : array_like
        The signal, real or complex.
    {fft_axes}
    {fft_options}
    """
    return _over("fft2", FFT, x, s, axes, norm, out)


@deferrable
def ifft2(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `fft2`.

    Parameters
    ----------
    x : array_like
        The spectrum, in the order that `fft2` gives.
    {fft_axes}
    {fft_options}
    """
    return _over("ifft2", IFFT, x, s, axes, norm, out)


@deferrable
def rfft2(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The transform of a real signal over two axes, by default the last.

    The last of `axes` is transformed by `rfft`, which about halves it, and the rest by `fft`.

    Parameters
    ----------
    x : array_like
        The signal. A complex one is a TypeError.
    {fft_axes}
    {fft_options}
    """
    return _over("rfft2", RFFT, x, s, axes, norm, out)


@deferrable
def irfft2(
    x: ArrayLike,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: Norm = "backward",
    out: Array | None = None,
) -> Array:
    """The inverse of `rfft2`, which is real.

    The last of `axes` is transformed by `irfft`, so it gets an even length unless `s` is given.

    Parameters
    ----------
    x : array_like
        The spectrum, in the form that `rfft2` gives.
    {fft_axes}
    {fft_options}
    """
    return _over("irfft2", IRFFT, x, s, axes, norm, out)


def fftfreq(
    n: int, /, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None
) -> Array:
    """The frequency of each term of `fft`, in cycles per unit of `d`.

    Parameters
    ----------
    n : int
        The number of samples in the signal.
    d : float
        The spacing of the samples, which is the inverse of the sampling rate.
    {device}
    dtype : dtype, optional
        A real floating type. By default, the default float.

    Raises
    ------
    ValueError
        At the call, if `n` is not positive or `d` is 0.

    Examples
    --------
    >>> await aa.fft.fftfreq(4, d=0.25).tolist()
    [0.0, 1.0, -2.0, -1.0]
    """
    return _frequencies("fftfreq", n, d, device, dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None
) -> Array:
    """The frequency of each of the ``n // 2 + 1`` terms of `rfft`, in cycles per unit of `d`.

    Parameters
    ----------
    n : int
        The number of samples in the signal.
    d : float
        The spacing of the samples, which is the inverse of the sampling rate.
    {device}
    dtype : dtype, optional
        A real floating type. By default, the default float.

    Raises
    ------
    ValueError
        At the call, if `n` is not positive or `d` is 0.
    """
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
def fftshift(x: ArrayLike, /, axes: Axis = None) -> Array:
    """Roll a spectrum so that the zero frequency is in the middle.

    Parameters
    ----------
    x : array_like
        The spectrum.
    axes : int or tuple of int, optional
        The axes to roll. By default, all of them.

    Examples
    --------
    >>> await aa.fft.fftshift([0, 1, -2, -1]).tolist()
    [-2, -1, 0, 1]
    """
    return _shifted("fftshift", x, axes, 1)


@deferrable
def ifftshift(x: ArrayLike, /, axes: Axis = None) -> Array:
    """Undo `fftshift`. The two differ only along an axis of odd length.

    Parameters
    ----------
    x : array_like
        The spectrum.
    axes : int or tuple of int, optional
        The axes to roll. By default, all of them.
    """
    return _shifted("ifftshift", x, axes, -1)


def _shifted(name: str, x: Any, axes: Any, direction: int) -> Array:
    array = host.as_array(name, x)
    axes = geometry.as_axes(name, axes, array.ndim)
    return rearranging.roll(array, [direction * (array.shape[axis] // 2) for axis in axes], axes)


docstrings.fill(globals().values())
