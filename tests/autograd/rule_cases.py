"""Calls whose gradients are checked, beyond those of the operator table."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import aarray as aa
from aarray import fft, linalg
from aarray.core import dispatch
from aarray.ops.elementwise.copying import COPY


class Call(NamedTuple):
    name: str
    function: Callable
    #: For each operand, a shape to fill at random or the values themselves.
    operands: tuple
    kinds: str


CALLS = []


def add(name, function, *operands, kinds="fc"):
    CALLS.append(Call(name, function, operands, kinds))


def each(name, function, variants, *operands, kinds="fc"):
    """`function` takes a variant first."""
    for variant in variants:
        label = f"{name} {variant}".replace("\n", "")
        add(label, lambda *xs, v=variant: function(v, *xs), *operands, kinds=kinds)


# Elementwise operators, reductions and products.

ODD = np.array([math.nan, math.inf, -math.inf, 0])
add(
    "nan_to_num",
    lambda x, *fills: aa.nan_to_num(x + ODD, True, *fills),
    (4,),
    (),
    (),
    (),
    kinds="f",
)
add("copy operator", lambda x: dispatch.elementwise(COPY, (x,)), (3,))
add("scalars", lambda x: [2 - x, 2 / x, 2**x, x**0, x**3, x**-1, x * 1j], (3,))
add("real with complex", lambda x, z: [x.real * z, z / x.real, x.real @ z], (3,), (3,))
add("whole powers of zero", lambda x: [x**1, x**2, x ** np.arange(3)], np.zeros(3))
add(
    "clip",
    lambda x, a, b: [x.clip(a, b), x.clip(a), x.clip(None, b)],
    (4, 9),
    (9,),
    (4, 1),
    kinds="f",
)
each(
    "prod with zeros",
    lambda axis, x: x.prod(axis),
    [0, 1, None],
    np.array([[0.0, 2, 3], [0, 0, 5]]),
)
add("var", lambda x: [aa.var(x, 1, correction=1), x.std((0, 2), keepdims=True)], (2, 3, 2))
for shapes in [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (4, 3, 2)), ((2, 4, 3), (3, 2))]:
    add(f"matmul {shapes}", aa.matmul, *shapes)
each(
    "einsum",
    lambda path, x, y: aa.einsum(path, x, y),
    ["ii,ij->j", "ij,kl->", "ij,ij->ij", "...j,jk", "ii,jj->ij"],
    (3, 3),
    (3, 3),
)
add("embedding", lambda w: aa.nn.embedding([[0, 2], [2, 3]], w), (4, 3), kinds="f")
add(
    "apply",
    lambda x, y: aa.apply(np.multiply, x, y, grad=lambda g, _, a, b: (g * b, g * a)),
    (3,),
    (3,),
    kinds="f",
)
add("out", lambda x, y: [aa.sin(x, out=y[0]), aa.sum(y * x, 0, out=x.copy()), y], (3,), (2, 3))
add("linspace", lambda a, b: aa.linspace(a, b, 4), (2,), (), kinds="f")

# Indexing.

MASK = np.array([[True, False, True, True], [False, False, True, False], [True] * 4])
KEYS = {
    "repeats": ([0, 2, 0, -1],),
    "block": (slice(None), [[1, 1], [3, -3]], slice(1, None)),
    "apart": ([[0], [0], [1]], slice(None, None, -2), [1, 0, 1]),
    "0-d": (np.array(1), None),
    "nothing": ([],),
    "mask": (MASK,),
    "inner mask": (slice(None), MASK[0]),
    "mask and repeats": ([[0], [0]], MASK[0]),
    "two masks": (MASK[:, 0], ..., np.array([True, True])),
    "true": (True,),
    "no element": (MASK & False,),
}


def assigned(x, key, value):
    x[key] = value
    return x


def _indexing(name, key):
    def arrays():
        return tuple(aa.asarray(k) if isinstance(k, np.ndarray) else k for k in key)

    def writes(x, value):
        return [assigned(x.copy(), arrays(), value), aa.add_at(x, arrays(), value)]

    shape = (3, 4, 2)
    picked = np.empty(shape)[key].shape
    add(f"read {name}", lambda x: x[arrays()], shape)
    for given in {picked, picked[-1:], ()}:
        add(f"write {name} {given}", writes, shape, given, kinds="f")


for item in KEYS.items():
    _indexing(*item)
add("write extra axes", lambda x, v: assigned(x, aa.asarray(MASK), v), (3, 4, 2), (1, 1, 1, 2))
add("write integers", lambda x: assigned(x, [0, 2], aa.asarray([1, 0])), (3,))
add("write to itself", lambda x: assigned(x, [2, 0, 2], x), (3,))
add("write by a full mask", lambda x, v: assigned(x, MASK, v), (3, 4), (8,))
add("add by a full mask", lambda x, v: aa.add_at(x, MASK, v), (3, 4), (8,))
add("write at nonzero", lambda x, v: assigned(x, aa.nonzero(MASK), v), (3, 4), (8,))
add("bincount of bools", lambda w: aa.bincount(MASK[0], w), (4,), kinds="f")

# Order.

each(
    "sort",
    lambda down, x: [aa.sort(x, 0, descending=down), x.copy().sort(descending=down)],
    [False, True],
    (4, 3),
)
add("partition", lambda x: [aa.partition(x, 20), aa.partition(x, (1, 2), 0)], (4, 70), kinds="f")
add("unique with ties", lambda x: aa.unique(aa.concat([x, x[:2]])), (4,))
add("unique rows", lambda x: aa.unique(x[:, [0, 1, 0]], axis=1), (3, 2))
each(
    "median",
    lambda axis, x: aa.median(x, axis, keepdims=True),
    [None, 0, (2, 1), ()],
    (4, 3, 2),
    kinds="f",
)
each(
    "quantile",
    lambda method, x, q: aa.quantile(x, q, (2, 0), method=method),
    [
        *("linear", "lower", "higher", "nearest", "midpoint", "hazen", "weibull"),
        *("inverted_cdf", "averaged_inverted_cdf", "interpolated_inverted_cdf"),
        *("closest_observation", "median_unbiased", "normal_unbiased"),
    ],
    (3, 2, 2),
    np.array([[0.03, 0.27], [0.61, 0.98]]),
    kinds="f",
)
add("extreme quantiles", lambda x: aa.percentile(x, [0, 100]), (5,), kinds="f")

# Running products, and samples.

ZEROS = np.array([[2, 0, 3, 0, 1.5, -1, 2], [0, 0, 0, 1, 2, 3, -2], [1, 2, -1, 3, 0.5, 2, 0]])
each("cumprod with zeros", lambda axis, x: aa.cumprod(x, axis), [0, 1], ZEROS)
add("long cumprod", aa.cumprod, np.linspace(0.7, 1.3, 22))
KNOTS = np.array([-1, -0.2, 0.5, 1.1])
each(
    "interp",
    lambda options, x, knots, heights: aa.interp(x.real, knots.real, heights, **options),
    [{}, {"left": 3}, {"right": 3}, {"period": 1.9}, {"period": -3}],
    np.linspace(-2.03, 2.01, 12).reshape(3, 4),
    KNOTS,
    (4,),
)
add("interp with one knot", aa.interp, (6,), np.zeros(1), (1,), kinds="f")
add("interp at infinity", lambda k, h: aa.interp(ODD[1:], k, h), KNOTS, (4,), kinds="f")
for lengths in [(7, 4), (3, 6), (2, 5), (4, 4)]:
    each(
        f"convolve {lengths}",
        lambda mode, a, b: aa.convolve(a, b, mode),
        ["full", "same", "valid"],
        *zip(lengths),
    )
each(
    "histogram",
    lambda options, x, w: aa.histogram(x, 3, weights=w * w, **options),
    [{}, {"range": (-1, 1)}, {"density": True}],
    (4, 5),
    (4, 5),
    kinds="f",
)
add(
    "histogram with edges",
    lambda x, w, edges: aa.histogram(x, edges, None, True, w * w),
    (20,),
    (20,),
    KNOTS,
    kinds="f",
)

# Fourier transforms.

for norm in ("backward", "ortho", "forward"):
    for transform, kinds in [(fft.fft, "fc"), (fft.ifft, "c"), (fft.rfft, "f"), (fft.irfft, "fc")]:
        add(
            f"{transform.__name__} {norm}",
            lambda x, f=transform, norm=norm: [f(x, n, 0, norm) for n in (None, 1, 2, 3, 7, 8)],
            (4, 2),
            kinds=kinds,
        )

# Linear algebra.

SQUARE = (2, 3, 3)
OBLONG = [SQUARE, (2, 5, 3), (2, 4)]
ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3))).Q
SPECIAL = np.stack([np.eye(3), ROTATION, np.diag([0, 2, 3]), np.ones((3, 3)), np.zeros((3, 3))])


def projectors(columns):
    """They are free of each column's phase."""
    return columns[..., None, :] * columns.conj()[..., None, :, :]


def span(columns):
    return columns @ columns.conj().mT


def _singular(full, x):
    u, s, vh = linalg.svd(x, full)
    k = s.shape[-1]
    products = u[..., None, :k] * vh.mT[..., None, :, :k]
    return s, products, span(u[..., k:]), span(vh.mT[..., k:])


def _complete(x):
    q, r = linalg.qr(x, "complete")
    return q[..., : x.shape[-1]], span(q[..., x.shape[-1] :]), r


def _eigen(found):
    return found.eigenvalues, projectors(found.eigenvectors)


each(
    "cholesky",
    lambda upper, x: linalg.cholesky(x + 9 * np.eye(3), upper=upper),
    [False, True],
    SQUARE,
)
add(
    "solve", lambda a, b: [linalg.solve(a, b), linalg.solve(a, b[0, 0, :, 0])], SQUARE, (2, 1, 3, 2)
)
add("det", lambda x: [linalg.det(x), linalg.slogdet(x)], SQUARE)
add("det of special matrices", linalg.det, SPECIAL)
add("matrix_power", lambda x: [linalg.matrix_power(x, n) for n in (-2, 0, 1)], SQUARE)
for shape in OBLONG:
    each(f"qr {shape}", lambda mode, x: linalg.qr(x, mode), ["reduced", "r"], shape)
    add(f"qr {shape} complete", _complete, shape)
    each(f"svd {shape}", _singular, [False, True], shape)
    add(f"real svd {shape}", lambda x: linalg.svd(x, False), shape, kinds="f")
    add(f"pinv {shape}", linalg.pinv, shape)
each("eigh", lambda side, x: [_eigen(linalg.eigh(x, side)), linalg.eigvalsh(x, side)], "LU", SQUARE)
add("real eigh", linalg.eigh, SQUARE, kinds="f")
add("eig", lambda x: _eigen(linalg.eig(x)), (2, 4, 4))
add("lstsq", linalg.lstsq, (5, 3), (5, 2))
add("lstsq of low rank", lambda a, b, c: linalg.lstsq(a @ b, c, 1e-9)[:2], (4, 2), (2, 3), (4,))
add("pinv of repeated values", linalg.pinv, SPECIAL[:2])
add("lstsq of repeated values", lambda a, b: linalg.lstsq(a, b)[0], ROTATION[:, :2], (3,))
each(
    "vector_norm",
    lambda p, x: linalg.vector_norm(x, ord=p),
    [0, 1, 2, -1.5, math.inf, -math.inf],
    (4,),
)
each("matrix_norm", lambda p, x: linalg.matrix_norm(x, ord=p), ["fro", 1, 2, -2, -math.inf], (3, 4))

# Statistics with gaps, and draws.

GAPS = np.where(MASK, 0, math.nan)
each(
    "gaps",
    lambda name, x: getattr(aa, name)(x + GAPS, 0),
    ["nansum", "nanmean", "nanvar", "nanmax", "nanmin", "nanmedian"],
    (3, 4),
    kinds="f",
)
each(
    "gaps nanquantile",
    lambda method, x, q: aa.nan_to_num(
        aa.nanquantile(x + np.vstack([GAPS, GAPS[0] * math.nan]), q, 1, method=method)
    ),
    ["linear", "weibull", "lower"],
    (4, 4),
    np.array([0.1, 0.45, 0.9]),
    kinds="f",
)
add("gaps nanstd", lambda x: aa.nanstd(x + GAPS), (3, 4))


def _draws(name, a, b):
    sample = getattr(aa.random.Generator(1), name)
    arguments = {
        "uniform": [(a, b + 9), (-9, b), (a, 9)],
        "exponential": [(a * a,)],
        "gamma": [(2.5, b * b), (aa.asarray([0.5, 1, 3]), a * a)],
    }.get(name, [(a, b * b), (1, b * b), (a, 2)])
    return [sample(*given, (4, 2, 3), dtype="float64") for given in arguments]


def _shuffles(x):
    rng = aa.random.Generator(1)
    return rng.permutation(x, 1), rng.choice(x, 6), rng.shuffle(x, 1)


each(
    "draws",
    _draws,
    ["uniform", "normal", "lognormal", "exponential", "gamma"],
    (2, 1),
    (3,),
    kinds="f",
)
add("shuffles", _shuffles, (3, 5))
