"""What differences cannot show: narrow dtypes, refusals, and points where a rule is delicate."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from aarray import linalg
from tests.support import differences
from tests.support.checks import assert_matches, values

RNG = np.random.default_rng(0)
TALL = RNG.standard_normal((5, 3))
COMPLEX = RNG.standard_normal((3, 3)) + 1j * RNG.standard_normal((3, 3))


def gradient(function, operand):
    (x,) = differences.leaves([operand])
    with aa.autograd.record():
        y = function(x)
    return aa.autograd.grad(y, x)


@pytest.mark.parametrize(
    "function, operand, message",
    [
        (lambda x: linalg.svd(x).U, TALL, "svd .* complete the basis"),
        (lambda x: linalg.svd(x).Vh, TALL.T, "svd .* complete the basis"),
        (lambda x: linalg.qr(x, "complete").Q, TALL, "qr .* complete the basis"),
        (lambda x: linalg.svd(x).U, COMPLEX, "svd .* phases"),
        (lambda x: linalg.eigh(x).eigenvectors, COMPLEX, "eigh .* phases"),
        (lambda x: linalg.eig(x).eigenvectors, COMPLEX, "eig .* phases"),
        (lambda x: aa.random.gamma(x), np.ones(2), "gamma has no gradient for its shape"),
        (lambda x: aa.random.beta(x, 1), np.ones(2), "beta, called at .* has no gradient"),
        (lambda x: aa.random.poisson(x, dtype="f8"), np.ones(2), "whole numbers"),
    ],
)
def test_what_has_no_gradient_says_so(function, operand, message):
    with pytest.raises(aa.AarrayError, match=message):
        values(gradient(function, operand))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: linalg.svd(x).S,
        lambda x: linalg.eigh(x).eigenvalues,
        lambda x: linalg.eig(x).eigenvalues,
        linalg.svdvals,
        linalg.eigvalsh,
        linalg.eigvals,
    ],
)
def test_values_may_repeat_if_their_vectors_are_not_used(function):
    assert_matches(gradient(function, np.eye(3)), np.eye(3), tolerance=8)


def test_a_leading_vector_has_a_gradient_though_other_values_repeat():
    differences.check(lambda x: linalg.eigh(x)[1][:, -1] ** 2, [np.diag([1.0, 1, 3])], order=1)
    differences.check(lambda x: linalg.svd(x).U[:, 0] ** 2, [np.diag([3.0, 0, 0])], order=1)


def test_det_of_nan_spoils_only_its_own_gradient():
    batch = np.stack([np.eye(2), np.full((2, 2), np.nan)])
    with np.errstate(invalid="ignore"):
        assert_matches(gradient(linalg.det, batch), batch, tolerance=8)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_draw_with_no_spread_has_the_gradient_of_its_standard_twin(dtype):
    def draw(scale):
        return aa.random.Generator(3).normal(1000, scale, 8, dtype=dtype)

    twin = aa.random.Generator(3).normal(size=8, dtype=dtype)
    assert_matches(gradient(draw, np.zeros(8, dtype)), values(twin))


NARROW = {
    "sort": lambda x: aa.sort(x) * np.arange(3, dtype="i1"),
    "median": aa.median,
    "quantile": lambda x: aa.quantile(x, [0.3, 0.6], 0),
    "unique": aa.unique,
    "cumprod": lambda x: aa.cumprod(x, 0),
    "pad": lambda x: aa.pad(x, 4, "reflect"),
    "interp": lambda x: aa.interp(x[0], [-2, 0, 2], x[1]),
    "histogram": lambda x: aa.histogram(x, 3, weights=x)[0],
    "irfft": lambda x: aa.fft.irfft(aa.fft.rfft(x)) ** 2,
    "cholesky": lambda x: linalg.cholesky(x.T @ x),
    "det": lambda x: linalg.det(x[:3]),
    "slogdet": lambda x: linalg.slogdet(x[:3])[1],
    "pinv": linalg.pinv,
    "qr": lambda x: linalg.qr(x).Q,
    "svd": lambda x: linalg.svd(x).U[:, 0] ** 2,
    "eigh": lambda x: linalg.eigh(x[:3]).eigenvectors[0, 0] ** 2,
    "eig": lambda x: abs(linalg.eig(x[:3]).eigenvectors),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", NARROW)
def test_narrow_floats_agree_with_double(name, dtype, tiny_tiles):
    rounded = values(aa.asarray(TALL).astype(dtype))
    expected = values(gradient(NARROW[name], rounded.astype("float64")))
    assert_matches(gradient(NARROW[name], rounded), expected, rounded.dtype, tolerance=32)


async def test_a_write_through_a_pending_mask_blocks_neither_pass(gate):
    x, fill = differences.leaves([np.ones((3, 2)), np.ones(2)])
    mask = aa.apply(lambda: gate.wait(20) & np.array([True, False, True]), shape=3, dtype=bool)
    with aa.autograd.record():
        y = x.copy()
        y[mask] = fill
    found = aa.autograd.grad(y, [x, fill])
    gate.set()
    kept, filled = await asyncio.gather(*(each.tolist() for each in found))
    assert (kept, filled) == ([[0, 0], [1, 1], [0, 0]], [2, 2])


@pytest.mark.parametrize("order", [2, 3])
def test_the_norm_of_zero_has_gradient_zero(order):
    assert_matches(gradient(lambda x: linalg.norm(x, order), np.zeros(3)), np.zeros(3))


@pytest.mark.parametrize("turn", [aa.permute_dims, aa.flip])
@pytest.mark.parametrize(
    "shapes", [[(7,)], [(7,), (7,)], [(3, 4)], [(3, 4), (3, 4)], [(3, 4, 1), (1, 1, 2)]]
)
def test_the_last_write_wins_and_gets_the_gradient_whatever_the_layout(shapes, turn):
    def laid_out(host):
        return turn(aa.asarray(values(turn(aa.asarray(host))), copy=True))

    rng = np.random.default_rng(0)
    indices = tuple(rng.integers(2, size=shape) for shape in shapes)
    new = rng.random(np.broadcast_shapes(*shapes))
    expected, x = np.zeros((2,) * len(shapes)), aa.zeros((2,) * len(shapes), "float64")
    for *place, value in np.broadcast(*indices, new):
        expected[tuple(place)] = value
    source = laid_out(new)
    source.attach_grad()
    with aa.autograd.record():
        x[tuple(map(laid_out, indices))] = source
    assert_matches(x, expected)
    assert_matches(aa.autograd.grad(x, source), np.isin(new, expected).astype(float))
