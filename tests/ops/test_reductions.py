import itertools

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches, values
from tests.support.dtype_rules import FLOATS

AXES = [None, 0, 1, -1, *(c for n in range(4) for c in itertools.combinations((2, 0, 1), n))]


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "all", "any", "mean", "var", "std"])
def test_every_choice_of_axes(name, path):
    host = np.random.default_rng(0).uniform(0.5, 1.5, (35, 2, 17))
    host = host > {"all": 0.51, "any": 1.49}[name] if name in ("all", "any") else host
    for axis, keepdims, flip in itertools.product(AXES, (False, True), (False, True)):
        a, x = (host.T, aa.asarray(host).T) if flip else (host, aa.asarray(host))
        result, expected = (
            getattr(module, name)(operand, axis=axis, keepdims=keepdims)
            for module, operand in ((aa, x), (np, a))
        )
        assert_matches(result, expected, tolerance=64, context=f"axis {axis}")


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_equal_extremes_wins(name, path):
    host = np.random.default_rng(0).integers(0, 3, (20, 3, 19))
    for axis in (None, 0, 1, -1):
        assert_matches(getattr(aa, name)(host, axis), getattr(np, name)(host, axis))
        assert_matches(getattr(aa, name)(aa.asarray(host).T, axis), getattr(np, name)(host.T, axis))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_wins(dtype, path):
    host = np.arange(100).astype(dtype)
    host[[41, 77]] = np.nan
    for function in (aa.max, aa.min, aa.sum, aa.mean, aa.std):
        assert_matches(function(host), np.nan, dtype)
    assert_matches(aa.argmax(host), 41)
    assert_matches(aa.argmin(host), 41)


def test_a_sum_of_millions_of_float32_is_accurate_and_the_same_for_any_workers():
    host = np.random.default_rng(0).random(6_000_001, np.float32)
    x, sums = aa.asarray(host), set()
    for workers in (1, 3):
        aa.configure(workers=workers)
        sums.add(aa.sum(x).item().result())
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(host.sum(dtype=float), rel=3e-7)
    assert_matches(aa.sum(x[::-2]), host[::-2].sum(dtype=float), "float32", tolerance=3)
    assert_matches(aa.mean(aa.full(2**22, 0.1)) * 10, 1, "float32", tolerance=16)
    assert_matches(aa.var(x + 100) * 12, host.var(dtype=float) * 12, "float32", tolerance=8)


def test_the_mean_of_large_integers_does_not_overflow(path):
    assert_matches(aa.mean(aa.full(40, 2**62)), 2.0**62, "float32")
    assert_matches(aa.var(aa.arange(40) % 2 + 2**40), 0.25, "float32")


def test_correction_and_out(path):
    host = np.arange(24.0).reshape(4, 6) ** 2
    assert_matches(aa.var(host, 0, correction=1), host.var(0, ddof=1), tolerance=4)
    assert_matches(aa.std(host, ddof=1.5), host.std(ddof=1.5), tolerance=4)
    x = aa.asarray(host)
    aa.sum(x, axis=1, out=x[:, 0])
    host[:, 0] = host.sum(axis=1)
    assert_matches(x, host)


def test_the_mean_of_nothing_is_nan_with_a_warning():
    with pytest.warns(RuntimeWarning, match="invalid value"):
        assert np.isnan(values(aa.mean(aa.zeros(0))))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 4, 3), (3,)),
        ((5, 1, 2, 3), (4, 3, 2)),
        ((2, 0), (0, 3)),
        ((0, 2, 3), (3, 2)),
    ],
)
def test_matmul_shapes(left, right, path):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in (left, right))
    assert_matches(aa.matmul(a, b), a @ b)
    out = aa.full(np.shape(a @ b), np.nan)
    assert_matches(aa.matmul(a, b, out=out), a @ b)


def test_add_n_of_one_array_is_a_copy():
    x = aa.arange(3)
    total = aa.add_n(iter([x]))
    x += 1
    assert_matches(total, [0, 1, 2])


def test_the_mean_colour_of_many_pixels():
    x = aa.full((2**22, 3), 200, dtype="uint8")
    np.testing.assert_allclose(aa.mean(x / 255, axis=0).numpy().result(), 200 / 255, 1e-6)


#: Nearly equal terms round the same way each time, so that the errors of a plain loop pile up.
LONG_AXES = {
    "inline": ((4001, 2), lambda x: x, 0),
    "queued": ((300_007, 3), lambda x: x, 0),
    "middle": ((2, 70_001, 3), lambda x: x, 1),
    "outer and inner": ((50_001, 2, 3), lambda x: x, (0, 2)),
    "outer and long inner": ((3001, 2, 40), lambda x: x, (0, 2)),
    "several short": ((30, 31, 29, 2), lambda x: x, (0, 1, 2)),
    "transposed": ((100_003, 3), lambda x: x.T, 1),
    "reversed, with gaps": ((100_003, 5), lambda x: x[::-1, :3], None),
    "innermost": ((3, 200_003), lambda x: x[:, ::2], 1),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "float16"])
@pytest.mark.parametrize("case", LONG_AXES)
def test_long_reductions_are_accurate_along_every_axis(case, dtype):
    shape, view, axis = LONG_AXES[case]
    host = np.where(np.random.default_rng(0).random(shape) < 0.5, 0.1, 0.2).astype(dtype)
    x, exact = view(aa.asarray(host)), view(host).astype(np.result_type(host, np.longdouble))
    names = ["sum", "mean", "var", "std", "nansum", "nanmean", "nanvar", "nanstd"]
    pairs = [(getattr(aa, name), getattr(np, name)) for name in names]
    for ours, numpys in [*pairs, (aa.linalg.vector_norm, np.linalg.vector_norm)]:
        expected = numpys(exact, axis=axis)
        tolerance = np.finfo(dtype).eps * (1 if dtype == "float16" else 16)
        got = ours(x, axis=axis).numpy().result()
        np.testing.assert_allclose(got, expected, tolerance, err_msg=numpys.__name__)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(300, 1000), (64, 5000), (1200, 1000)])
def test_sums_of_rows_are_accurate_in_a_layout_that_stores_columns(shape, dtype):
    x = aa.full(shape, 101 / 255, dtype=dtype).to_layout("ba")
    tolerance = np.finfo(dtype).eps * 16
    np.testing.assert_allclose(x.mean(axis=1).numpy().result(), 101 / 255, tolerance)
    np.testing.assert_allclose((x * 2).mean(axis=1).numpy().result(), 202 / 255, tolerance)


@pytest.mark.parametrize("length", [32, 33, 127, 516])
def test_sums_of_rows_in_a_layout_that_stores_columns_count_each_element_once(length):
    host = np.random.default_rng(0).integers(1000, size=(5000, length)).astype("float32")
    assert_matches(aa.asarray(host).to_layout("ba").sum(axis=1), host.sum(axis=1))


def test_a_sum_of_rows_in_a_layout_that_stores_columns_reports_overflow():
    x = aa.full((300, 1000), 1e38, dtype="float32").to_layout("ba")
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        x.sum(axis=1).numpy().result()


def test_a_long_sum_that_casts_or_is_broadcast_is_accurate():
    tenth = np.float16(0.1)
    total = aa.full(1 << 24, tenth, dtype="float16").sum(dtype="float32")
    np.testing.assert_allclose(float(total), float(tenth) * (1 << 24), 1e-6)
    rows = aa.broadcast_to(aa.full(3, 0.1, dtype="float32"), (100_000, 3))
    np.testing.assert_allclose(rows.sum(0).numpy().result(), 10_000, 1e-6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_logsumexp_of_extremes_gives_no_warning(dtype):
    x = np.array([[6e4, -6e4], [-np.inf, -np.inf], [np.inf, 1e3], [-np.inf, 0]], dtype)
    np.testing.assert_array_equal(aa.logsumexp(x, 1).numpy().result(), x.max(1), strict=True)
    assert aa.logsumexp(x[:2, :0], 1).tolist().result() == [-np.inf] * 2
