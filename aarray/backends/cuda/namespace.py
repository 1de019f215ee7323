"""The `xp` of a GPU: CuPy, made to take NumPy's arguments and to fail where NumPy does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import cupyx
import numpy as np

from aarray.backends.cuda.draws import Draws as Draws
from aarray.backends.cuda.fallback import through_host
from aarray.core.devices import Buffer
from aarray.core.dtypes import INT64, DType
from aarray.core.geometry import Shape, View

#: The methods of `quantile` that pick an element, and how each rounds its position.
_PICKS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
_TERMS_AT_ONCE = 1 << 24


def __getattr__(name: str) -> Any:
    return getattr(cupy, name)


def ndarray(shape: Shape, dtype: DType, buffer: Buffer, offset: int, strides: Shape) -> Buffer:
    start, size = buffer.data + offset, np.dtype(dtype).itemsize
    steps = (stride for length, stride in zip(shape, strides, strict=True) if length > 1)
    if math.gcd(start.ptr, *steps) % size:  # Reading it would end all use of the GPU.
        raise ValueError(
            f"a GPU needs each {dtype} at a multiple of {size} bytes. Copy the array before "
            "viewing it as that dtype."
        )
    return cupy.ndarray(shape, dtype, start, strides)


def may_share_memory(a: Buffer, b: Buffer) -> bool:
    """CuPy's says no to two imports of one allocation that start at different addresses."""
    (a_low, a_high), (b_low, b_high) = (
        View(x.shape, x.dtype, x.data.ptr, x.strides).bounds() for x in (a, b)
    )
    return a_low < b_high and b_low < a_high


def add_at(table: Buffer, slots: Buffer, rows: Buffer) -> None:
    """`add.at` along the first axis. CuPy's lacks the dtypes that have no atomic addition."""
    rows = rows.astype(table.dtype, copy=False)
    if table.dtype.kind == "c":
        cupy.add.at(table.real, slots, rows.real)
        cupy.add.at(table.imag, slots, rows.imag)
    elif table.itemsize >= 4:
        cupy.add.at(table, slots, rows)
    else:
        wide = table.astype(np.int32 if table.dtype.kind in "biu" else np.float32)
        cupy.add.at(wide, slots, rows)
        table[...] = wide


def argmax(a: Buffer, axis: int | None = None) -> Buffer:
    """Of several NaNs, CuPy's finds any one."""
    return _ranks(a, 1).argmax(axis) if a.dtype.char in "fd" else a.argmax(axis)


def argmin(a: Buffer, axis: int | None = None) -> Buffer:
    return _ranks(a, -1).argmax(axis) if a.dtype.char in "fd" else a.argmin(axis)


def _ranks(a: Buffer, sign: int) -> Buffer:
    """Integers in the order of `sign * a`. Every NaN gets the greatest."""
    bits = np.dtype(f"i{a.itemsize}")
    infinity = np.array(math.inf, a.dtype).view(bits)[()]
    return _ranking(bits)(a.view(bits), bits.type(sign), bits.type(np.iinfo(bits).max), infinity)


@functools.cache
def _ranking(bits: DType) -> Any:
    return cupy.ElementwiseKernel(*ranking_source(bits.name), "aarray_ranks")


def ranking_source(bits: str) -> tuple[str, str, str]:
    return (
        f"{bits} x, {bits} sign, {bits} most, {bits} infinite",
        f"{bits} rank",
        "rank = (x & most) > infinite ? most : (x & most) * (x < 0 ? -sign : sign)",
    )


def round(a: Buffer, decimals: int) -> Buffer:
    """CuPy's scales in double precision, and so puts a float32 such as 0.35 below the half."""
    if a.dtype.kind == "c":
        result = cupy.empty(a.shape, a.dtype)
        result.real, result.imag = round(a.real, decimals), round(a.imag, decimals)
        return result
    if a.dtype.kind != "f":
        return cupy.round(a, decimals)
    with np.errstate(over="ignore"):
        scale = a.dtype.type(float(f"1e{abs(decimals)}"))
    return cupy.rint(a / scale) * scale if decimals < 0 else cupy.rint(a * scale) / scale


def linspace(start: complex, stop: complex, **options: Any) -> Buffer:
    if not isinstance(start + stop, complex):
        return cupy.linspace(float(start.real), float(stop.real), **options)
    result = linspace(start.real, stop.real, **options).astype(np.complex128)
    result.imag = linspace(start.imag, stop.imag, **options)
    return result


def quantile(a: Buffer, q: Buffer, axis: int, method: str, overwrite_input: bool = False) -> Buffer:
    """CuPy's reads past the end of a lone row, and lets a level outside 0 to 1 pass."""
    if method not in (*_PICKS, "linear", "midpoint"):
        return through_host(f"quantiles by {method!r}", np.quantile, a, q, axis, method=method)
    if not ((q >= 0) & (q <= 1)).all():
        raise ValueError("Quantiles must be in the range [0, 1]")
    ordered = cupy.moveaxis(cupy.sort(a, axis), axis, 0)
    last = len(ordered) - 1
    places = q * last
    below = getattr(cupy, _PICKS.get(method, "floor"))(places).astype(INT64)
    result = ordered[below]
    if method not in _PICKS:
        above = ordered[cupy.minimum(below + 1, last)]
        share = (places - below).reshape(-1, *[1] * (a.ndim - 1))
        share = cupy.ceil(share) / 2 if method == "midpoint" else share
        gap = above - result
        result = cupy.where(share < 0.5, result + gap * share, above - gap * (1 - share))
    return cupy.where(cupy.isnan(ordered[-1]), math.nan, result) if a.dtype.kind == "f" else result


def histogram(x: Buffer, bins: Any, limits: Any, weights: Buffer) -> tuple[Buffer, Buffer]:
    """CuPy's moves the last edge, and gives a bin the weight of each NaN."""
    if isinstance(bins, int):
        bins = cupy.asarray(np.histogram_bin_edges(np.empty(0, x.dtype), bins, limits))
    elif (bins[:-1] > bins[1:]).any():
        raise ValueError("`bins` must increase monotonically, when an array")
    common = np.result_type(x.dtype, bins.dtype)
    x, edges = x.astype(common, copy=False), bins.astype(common, copy=False)
    # The first slot and the last take what lies outside.
    slots = edges.searchsorted(x, "right") - (x == edges[-1])
    if weights is None:
        return cupy.bincount(slots, minlength=len(bins) + 1)[1:-1], bins
    totals = cupy.zeros(len(bins) + 1, weights.dtype)
    add_at(totals, slots, weights)
    return totals[1:-1], bins


def convolve(a: Buffer, v: Buffer, mode: str) -> Buffer:
    """CuPy takes floats through an FFT, where one NaN or large value spoils every result."""
    if a.dtype.kind not in "fc":
        return cupy.convolve(a, v, mode)
    short, long = sorted((v, a), key=len)
    spare, step = len(short) - 1, max(_TERMS_AT_ONCE // len(short), 1)
    margins = {"full": spare, "same": (spare - spare // 2, spare // 2), "valid": 0}[mode]
    windows, inside = (
        cupy.lib.stride_tricks.sliding_window_view(cupy.pad(x, margins), len(short))
        for x in (long, cupy.ones(len(long), bool))
    )
    blocks = (slice(start, start + step) for start in range(0, len(windows), step))
    return cupy.concatenate(
        [cupy.where(inside[rows], windows[rows] * short[::-1], 0).sum(1) for rows in blocks]
    )


def with_sparse(what: str, routine: Callable[..., Any], data: Buffer, *others: Buffer) -> Any:
    """`routine(module, data, *others)`, where the module is like `scipy.sparse`."""
    if data.dtype.kind in "fc":
        import cupyx.scipy.sparse

        # CuPy hands cuSPARSE only the address of each part.
        return routine(cupyx.scipy.sparse, *map(cupy.ascontiguousarray, (data, *others)))
    import scipy.sparse

    return through_host(f"{what} of integers or bools", routine, scipy.sparse, data, *others)


def _transform(name: str, x: Buffer, n: int, axis: int, norm: str, *, out: Buffer) -> None:
    if name == "irfft":  # NumPy ignores these parts, and cuFFT requires that they are zero.
        x = x.copy()
        parts = x.swapaxes(axis, 0).imag
        parts[:1] = 0
        parts[(n + 1) // 2 :] = 0
    out[...] = getattr(cupy.fft, name)(x, n, axis, norm)


def _checked(name: str, problem: str, *arguments: Any, **options: Any) -> Any:
    """Unless it is asked to, CuPy does not look at a factorisation's status."""
    try:
        with cupyx.errstate(linalg="raise"):
            return getattr(cupy.linalg, name)(*arguments, **options)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(problem) from error


def _cholesky(a: Buffer, upper: bool) -> Buffer:
    if upper:
        return _cholesky(a.mT, upper=False).mT
    return _checked("cholesky", "Matrix is not positive definite", a)


fft = SimpleNamespace(
    **{name: partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")}
)
linalg = SimpleNamespace(
    cholesky=_cholesky,
    det=cupy.linalg.det,
    slogdet=cupy.linalg.slogdet,
    qr=cupy.linalg.qr,
    inv=partial(_checked, "inv", "Singular matrix"),
    solve=partial(_checked, "solve", "Singular matrix"),
    svd=partial(_checked, "svd", "SVD did not converge"),
    **{
        name: partial(_checked, name, "Eigenvalues did not converge")
        for name in ("eig", "eigh", "eigvals", "eigvalsh")
    },
)
