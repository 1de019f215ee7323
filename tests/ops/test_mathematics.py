"""What the table's one case for each function leaves out: options, failures and precision."""

import numpy as np
import pytest

import aarray as aa
from aarray.ops import batching
from tests.ops.table import lookup
from tests.support.checks import assert_matches, values
from tests.support.operators import map_arrays

rng = np.random.default_rng(0)
V, M, T = rng.normal(size=5), rng.normal(size=(5, 5)), rng.normal(size=(2, 5, 5))
TALL, Z = rng.normal(size=(7, 3)), M + 1j * rng.normal(size=(5, 5))
DEFICIENT = TALL[:, [0, 1, 1]]
GAPS = np.where(np.tri(5, dtype=bool), np.nan, M)


def call(name, *args, **options):
    return pytest.param(name, args, options, id=name)


def assert_as_numpy(name, args, options):
    expected = lookup(np, name)(*args, **options)
    result = lookup(np, name)(*map_arrays(aa.asarray, args), **map_arrays(aa.asarray, options))
    pairs = (
        zip(result, expected, strict=True) if isinstance(expected, tuple) else [(result, expected)]
    )
    for actual, wanted in pairs:
        assert isinstance(actual, aa.Array)
        np.testing.assert_allclose(values(actual), np.asarray(wanted), 1e-9, 1e-9)
        assert actual.shape == np.shape(wanted)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        call("einsum", "ii", M),
        call("einsum", "...ii->...i", T),
        call("einsum", "iii->i", np.stack([M] * 5)),
        call("einsum", "ba,Ab", M, M),
        call("einsum", "i...,j...", T, M),
        call("einsum", "i, ij, jk, k ->", V, M, Z, V, optimize=True),
        call("einsum", "ij,ij,ij->j", M, Z, M[:1]),
        call("einsum", "ij,jk->ik", M[:, :1], M),
        call("einsum", "ij,kl->lj", M, TALL),
        call("einsum", ",i", 2.0, V),
        call("einsum", T, [..., 0, 1], M, [1, 2], [2, ..., 0]),
        call("dot", 2.0, M),
        call("dot", T, V),
        call("dot", V, M),
        call("tensordot", V, M, 0),
        call("tensordot", T, M, axes=(1, 0)),
        call("cross", TALL, TALL[0]),
        call("vecdot", Z, Z, axis=0),
        call("linalg.solve", T, V),
        call("linalg.solve", M, T + 1j),
        call("linalg.qr", TALL, "r"),
        call("linalg.qr", TALL, mode="complete"),
        call("linalg.svd", TALL, False),
        call("linalg.svd", TALL, compute_uv=False),
        call("linalg.eigvalsh", Z, UPLO="U"),
        call("linalg.pinv", T, rcond=np.array([0.2, 0.5])),
        call("linalg.pinv", DEFICIENT, rtol=1e-9),
        call("linalg.matrix_rank", DEFICIENT),
        call("linalg.matrix_rank", T, tol=1.5),
        call("linalg.matrix_rank", V),
        call("linalg.lstsq", TALL, TALL[:, :2] ** 2),
        call("linalg.lstsq", Z[:, :2], V, rcond=-1),
        call("linalg.lstsq", DEFICIENT, TALL[:, 2]),
        call("linalg.lstsq", TALL.T, V[:3]),
        *(call("linalg.matrix_power", T, n) for n in (-3, -1, 0, 1, 6)),
        *(call("linalg.norm", Z, n, 1) for n in (None, 0, 1, -1, 2.5, np.inf, -np.inf)),
        *(
            call("linalg.norm", T, n, (2, 0), True)
            for n in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
        ),
        call("fft.fftn", T),
        call("fft.irfftn", Z),
        call("diff", V, 9),
        call("diff", M, prepend=0, axis=0),
        call("median", np.array([1, np.inf, np.inf])),
        call("median", T, (2, 0), keepdims=True),
        call("quantile", T, np.array([[0.1, 0.5], [0.7, 1]]), (0, 2), keepdims=True),
        call("percentile", GAPS.T, 30, axis=1, method="hazen"),
        call("average", T, (2, 0), abs(M[:, :2])),
        call("average", M, 0, returned=True),
        call("cov", TALL, rowvar=False, bias=True),
        call("cov", Z, V, ddof=2),
        call("cov", V),
        call("corrcoef", V, V**3),
        call("histogram", M, [-1, 0, 0.1, 2], weights=Z),
        call("histogram", M, range(-2, 3), density=True),
        call("histogram", M, 3, (-1, 1), True, abs(M)),
        call("interp", M, [0, 0.1], [1, 2j], -1, 7),
        call("interp", M, V, V**2, period=0.7),
        call("convolve", V[:2], V, "same"),
        call("convolve", V, Z[0, :2], mode="valid"),
        call("nanvar", GAPS[:3], 1, ddof=1, keepdims=True),
    ],
)
def test_numpys_call_is_queued_and_agrees(name, args, options, path):
    assert_as_numpy(name, args, options)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        call("matmul", T, M),
        call("matmul", V, T),
        call("matmul", (T * 9).astype(np.int32), (V * 9).astype(np.int32)),
        call("matmul", (M * 9).astype(np.int32), (M * 9).astype(np.int32)),
        call("matmul", M > 0, T > 1),
        call("cumsum", T, 1),
        call("linalg.det", T),
        call("linalg.det", Z),
        call("linalg.slogdet", np.stack([Z, Z * 0])),
        call("linalg.solve", T, V),
        call("linalg.solve", M, M[:, :2]),
        *(call("linalg.qr", T[..., :3], mode) for mode in ("reduced", "complete", "r")),
        call("linalg.qr", TALL.T, "r"),
        call("linalg.svdvals", TALL),
        call("linalg.eigvalsh", Z, "U"),
        call("linalg.eigvals", T),
    ],
)
def test_the_paths_that_drop_the_gil_agree(name, args, options, path, monkeypatch):
    monkeypatch.setattr(batching, "LONG_WORK", 0)
    assert_as_numpy(name, args, options)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_long_product_with_few_results_avoids_numpys_matmul(dtype, monkeypatch):
    monkeypatch.delattr(np, "matmul")  # It would keep the GIL.
    a = aa.ones((20, 1 << 16), dtype)
    assert_matches(a @ a.T, np.full((20, 20), 1 << 16, dtype))


@pytest.mark.parametrize(
    "fail",
    [
        aa.linalg.inv,
        aa.linalg.cholesky,
        lambda x: aa.linalg.solve(x, [1, 2]),
        lambda x: aa.linalg.matrix_power(x, -2),
        lambda x: aa.linalg.pinv(x + np.inf),
        lambda x: aa.linalg.eig(x + np.nan).eigenvectors,
    ],
)
def test_a_bad_matrix_fails_at_the_wait(fail, path):
    result = fail(aa.ones((2, 2)))
    with pytest.raises(aa.linalg.LinAlgError):
        values(result)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        call("einsum", "ij,jk", M, TALL),
        call("einsum", "ii", M[:1]),
        call("einsum", "ijk", M),
        call("einsum", "i,j", V),
        call("einsum", "i->ii", V),
        call("einsum", "i->j", V),
        call("einsum", "...i->i", M),
        call("einsum", "i.j", M),
        call("dot", M, TALL),
        call("inner", M, TALL),
        call("vdot", M, V),
        call("vecdot", M, V[:1]),
        call("tensordot", M, M, 3),
        call("cross", V, V),
        call("linalg.cross", V[:2], V[:2]),
        call("linalg.outer", M, V),
        call("linalg.inv", TALL),
        call("linalg.svd", V),
        call("linalg.solve", M, TALL),
        call("linalg.lstsq", TALL, V),
        call("linalg.qr", M, "thin"),
        call("linalg.eigh", M, "X"),
        call("linalg.pinv", M, 0.1, rtol=0.1),
        call("linalg.norm", T, 2),
        call("linalg.norm", M, 3),
        call("linalg.norm", V, "fro"),
        call("fft.fft", V, 0),
        call("fft.hfft", V, norm="both"),
        call("fft.fftn", M, (2,), (0, 1)),
        call("fft.fftfreq", 0),
        call("cumulative_sum", M),
        call("diff", V, -1),
        call("quantile", V, 1.5),
        call("quantile", V[:0], 0.5),
        call("percentile", V, 50, method="best"),
        call("average", M, weights=V),
        call("nanmax", V[:0]),
        call("ptp", V[:0]),
        call("cov", T),
        call("corrcoef", M, TALL),
        call("histogram", V, 0),
        call("histogram", V, range=(1, 0)),
        call("histogram", V, weights=M),
        call("interp", V, V, V[:2]),
        call("convolve", M, V),
    ],
)
def test_a_mistake_is_named_at_the_call(name, args, options):
    with pytest.raises(ValueError, match=name.rpartition(".")[2] + ":"):
        lookup(aa, name)(*args, **options)


def test_an_option_that_only_numpy_has_falls_back():
    counts, _ = np.histogram(aa.asarray(M), "auto")
    np.testing.assert_array_equal(counts, np.histogram(M, "auto")[0])
    with pytest.raises(NotImplementedError, match="raw"):
        aa.linalg.qr(M, "raw")


@pytest.mark.parametrize(
    "total",
    [
        lambda x: aa.cumsum(x)[-1],
        lambda x: aa.dot(x, x),
        lambda x: aa.einsum("i,i,i", x, x, x),
        lambda x: aa.convolve(x, x, "valid")[0],
        lambda x: aa.linalg.norm(x, 1),
        lambda x: aa.average(x, weights=x, returned=True)[1],
        lambda x: aa.histogram(x, 1, weights=x)[0][0],
        aa.nansum,
    ],
)
def test_sixteen_bit_floats_are_rounded_once(total):
    assert_matches(total(aa.ones(1000, aa.bfloat16)), 1000, aa.bfloat16)


def test_a_slice_of_only_nans_gives_nan():
    assert_matches(aa.nanmax(GAPS, 1), np.fmax.reduce(GAPS, 1))
    assert_matches(aa.nanstd([1.0, np.nan], ddof=1), np.float32("nan"))


@pytest.mark.parametrize(
    ("name", "args"),
    [("dot", (M, M)), ("einsum", ("ij->ji", M)), ("cumsum", (M, 0)), ("fft.irfft2", (Z, (5, 5)))],
)
def test_out_may_be_an_operand(name, args, path):
    out = aa.asarray(M)
    given = [out if x is M else x for x in args]
    assert lookup(aa, name)(*given, out=out) is out
    assert_matches(out, lookup(np, name)(*args), tolerance=64)


@pytest.mark.parametrize("method", ["linear", "lower"])
def test_order_statistics_skip_nans(method):
    host = np.random.default_rng(0).normal(size=(6, 5))
    host[np.triu_indices(5)] = np.nan  # Row i has i numbers.
    expected = np.nanpercentile(host[1:], [10, 75], 1, method=method)
    found = aa.nanpercentile(host, [10, 75], 1, method=method)
    assert_matches(found, np.insert(expected, 0, np.nan, 1), tolerance=2)
    assert_matches(aa.nanmedian(host, 1), [np.nan, *np.nanmedian(host[1:], 1)])
