"""Where CuPy differs from NumPy, or lacks something, a GPU still gives the CPU's answer."""

import io
import math

import numpy as np
import pytest

import aarray as aa
from tests.cuda import standin
from tests.support.checks import values
from tests.support.paths import ROOT
from tests.support.samplers import HOST_SAMPLERS, SAMPLERS, assert_moments, sample

pytestmark = pytest.mark.usefixtures("gpu_by_default")

NAN, INF = math.nan, math.inf
MATRIX = np.array([[0, 2, 0], [3, 0, 4]])


def set_item(x, at):
    x[at] = 0
    return x


@pytest.mark.parametrize("at", [3, -4])
@pytest.mark.parametrize(
    "use", [aa.Array.__getitem__, set_item, aa.take, lambda x, at: aa.add_at(x, at, 1)]
)
def test_an_index_out_of_range_fails(use, at):
    with pytest.raises(IndexError, match=f"index {at}"):
        values(use(aa.arange(3), aa.asarray([0, at])))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_nan_or_tie_is_the_one_that_is_found(name, dtype):
    rows = [[INF, NAN, -INF, -NAN], [0, -0.0, 0, -0.0], [-1, -2, -1, -2], [-NAN, 1, NAN, 2]]
    host = np.array([*rows, [3, INF, -INF, 1]], dtype)
    for axis in (None, 0, 1):
        found = getattr(aa, name)(aa.asarray(host), axis)
        np.testing.assert_array_equal(values(found), getattr(np, name)(host, axis))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_rounding_scales_in_the_arrays_own_precision(dtype):
    host = (np.array([-0.35, 0.45, 2.675, 1250]) * (1 - 1j if "c" in dtype else 1)).astype(dtype)
    for decimals in (1, 2, -2):
        found = aa.round(aa.asarray(host), decimals)
        np.testing.assert_array_equal(values(found), np.round(host, decimals), strict=True)


#: By a phrase of its row in the docs: a call, and what a GPU gives in place of the CPU's answer.
LISTED = {
    "A complex number divided by 0": (lambda: aa.asarray([1 + 1j]) / 0, "[(nan+nanj)]"),
    "`nextafter` of 0": (lambda: aa.nextafter(aa.zeros(1), 1) * 2.0**100, "[0.0]"),
    "infinite float16": (lambda: aa.nextafter(aa.full(1, INF, aa.float16), 0), "[nan]"),
    "`pad`": (lambda: aa.pad(aa.ones(1), (1, 0), constant_values=-0.0), "[0.0, 1.0]"),
    "`interp`": (lambda: aa.interp(aa.asarray([NAN]), [1.0], [2.0]), "[nan]"),
}


@pytest.mark.parametrize("phrase", LISTED)
def test_a_difference_that_remains_is_listed(phrase):
    call, expected = LISTED[phrase]
    with np.errstate(all="ignore"):
        assert repr(values(call()).tolist()) == expected
        with aa.default_device("cpu"):
            assert repr(values(call()).tolist()) != expected
    page = (ROOT / "docs" / "gpu.md").read_text("utf-8")
    assert phrase in page.partition("These differ:")[2].partition("\n## ")[0]


def test_a_draws_generator_is_no_larger_than_it_needs(sim):
    with standin.counted() as counts:
        assert len(set(values(aa.random.random(300, aa.float64)))) == 300
        values(aa.random.integers(0, 9, 5))
    assert max(counts.allocated) <= 1 << 14


def test_the_last_write_to_an_element_wins():
    x = aa.zeros(2)
    x[aa.asarray([1, 1, 1])] = aa.asarray([5.0, 6, 7])
    assert values(x).tolist() == [0, 7]


def test_overlapping_copies_are_right():
    x = aa.arange(5)
    x[1:] = x[:-1]
    aa.copyto(x[:-2], x[2:])
    assert values(x).tolist() == [1, 2, 3, 2, 3]


def test_two_imports_of_one_allocation_may_overlap():
    import cupy

    memory = cupy.arange(5)
    later, earlier = aa.from_dlpack(memory[1:]), aa.from_dlpack(memory[:-1])
    assert aa.shares_memory(later, earlier) and not aa.shares_memory(later, np.arange(5))
    assert values(aa.copyto(later, earlier)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    "routine", [aa.linalg.inv, aa.linalg.cholesky, lambda a: aa.linalg.solve(a, a)]
)
def test_a_singular_matrix_fails(routine, batch):
    with pytest.raises(np.linalg.LinAlgError):
        values(routine(aa.zeros((*batch, 2, 2))))


def test_a_misaligned_view_fails_only_its_own_operation():
    raw = aa.zeros(9, aa.uint8)
    with pytest.raises(ValueError, match="multiple of 4 bytes"):
        values(raw[1:].view(aa.float32))
    assert values(raw[1:].copy().view(aa.float32)).tolist() == [0, 0]


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.filterwarnings("ignore::aarray.StorageFallbackWarning")
def test_an_aligned_view_of_a_sparse_array_may_start_in_any_row(stype):
    dense = np.arange(36, dtype=np.int16).reshape(6, 6)  # Its odd rows start inside an int64.
    x = aa.asarray(dense).tostype(stype)
    wide, expected = x.reshape(-1).view(aa.int64), dense.reshape(-1).view(np.int64)
    for start in range(len(expected)):
        wide[start:] += 1
        expected[start:] += 1
        np.testing.assert_array_equal(values(wide[start:]), expected[start:])
    np.testing.assert_array_equal(values(x), dense)


@pytest.mark.parametrize("method", ["linear", "midpoint", "lower", "higher", "nearest"])
def test_quantiles_keep_to_their_own_row(method):
    rows = np.array([[4, 1, 2, 8], [NAN] * 4, [0, NAN, 1, 2], [3, 5, 7, 6]])
    levels = [0, 0.3, 0.5, 0.9, 1]
    for x in (rows, rows[:1]):
        found = aa.quantile(aa.asarray(x), levels, 1, method=method)
        np.testing.assert_allclose(values(found), np.quantile(x, levels, 1, method=method))
    with pytest.raises(ValueError, match="range"):
        values(aa.quantile(aa.asarray(rows), aa.asarray([0.5, 9]), method=method))


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (np.arange(4), {"bins": np.array([0, 1, 2.5])}),
        (np.array([0, 2**26], np.float32), {"bins": 2}),
        (np.array([NAN, 0, 1, INF]), {"bins": 2, "range": (0, 1), "weights": np.arange(1.0, 5)}),
    ],
)
def test_a_histogram_counts_just_what_lies_within_its_edges(x, options):
    found = aa.histogram(aa.asarray(x), **options)
    for actual, expected in zip(found, np.histogram(x, **options), strict=True):
        np.testing.assert_array_equal(values(actual), expected)


@pytest.mark.parametrize("how", ["full", "same", "valid"])
def test_a_nan_in_a_convolution_stays_local(monkeypatch, how):
    aa.zeros(1)
    monkeypatch.setattr("aarray.backends.cuda.namespace._TERMS_AT_ONCE", 8)
    signal = np.array([1, NAN, 2, 3, 4, 5, 6])
    for weights in (np.array([1.0, 2]), np.array([INF, 1, 2])):
        for a, b in ((signal, weights), (weights, signal)):
            found = aa.convolve(aa.asarray(a), aa.asarray(b), how)
            np.testing.assert_array_equal(values(found), np.convolve(a, b, how))


def test_other_samplers_draw_on_the_host(monkeypatch):
    monkeypatch.setattr("aarray.backends.cuda.fallback.warned", set())
    with pytest.warns(aa.StorageFallbackWarning, match="draws"):
        for name, (args, mean, variance, _) in HOST_SAMPLERS.items():
            assert_moments(values(sample(name, *args, 4000)), mean, variance)
        assert values(sample("multinomial", 3, [0, 1], 2)).tolist() == [[0, 3]] * 2
        assert values(sample("dirichlet", [2])) == 1
    assert_moments(values(sample("multivariate_normal", [1], [[4]], 4000)), 1, 4)


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name not in HOST_SAMPLERS])
def test_a_sampler_has_its_moments_and_follows_its_seed(name):
    args, mean, variance, dtype = SAMPLERS[name]
    first, again, other = (values(sample(name, *args, 4000, seed=seed)) for seed in (0, 0, 1))
    assert first.dtype == dtype
    assert_moments(first, mean, variance)
    assert (first == again).all() and (first != other).any()


def test_categorical_draws_from_each_row():
    logits = aa.broadcast_to(aa.asarray([0, -INF, math.log(3)]), (4000, 3))
    drawn = aa.random.Generator(0).categorical(logits)
    assert drawn.device == logits.device and set(values(drawn)) == {0, 2}
    assert_moments(values(drawn), 1.5, 0.75)


def test_seeding_a_device_leaves_the_others_alone():
    aa.random.seed(1)
    first = {device: values(aa.random.random(4, device=device)) for device in ("cpu", "cuda:0")}
    aa.random.seed(1, device="cuda:0")
    assert (values(aa.random.random(4)) == first["cuda:0"]).all()
    assert (values(aa.random.random(4, device="cpu")) != first["cpu"]).all()
    aa.random.seed(None)


SPARSE_WORK = {
    "product": lambda s, x: s @ x.T,
    "transposed product": lambda s, x: s.T @ x,
    "product from the right": lambda s, x: x.T @ s,
    "sum": lambda s, x: s + s * -1 + s,
    "totals": lambda s, x: s.sum(0) + s.sum(1)[:, None],
    "scaled": lambda s, x: s * x,
    "rows": lambda s, x: s[1:],
}


@pytest.mark.filterwarnings("ignore::aarray.StorageFallbackWarning")
@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("dtype", ["float32", "complex64", "int32"])
def test_sparse_kernels_agree_with_numpy(stype, dtype):
    host = MATRIX.astype(dtype)
    x = aa.asarray(host)
    for name, work in SPARSE_WORK.items():
        result = work(x.tostype(stype), x)
        assert result.device == "cuda:0", name
        np.testing.assert_array_equal(values(result), work(host, host), name)


def test_a_saved_sparse_array_loads_and_multiplies():
    x, file = aa.asarray(MATRIX, aa.float32), io.BytesIO()
    aa.save(file, [x.tostype("csr")], "params").result()
    (loaded,) = aa.load(file.getvalue()).result()
    np.testing.assert_array_equal(values(loaded @ x.T), MATRIX @ MATRIX.T)


#: By a phrase of its row in the docs: a call, and a range for its values.
THROUGH_HOST = {
    "`quantile`": (lambda: aa.quantile(aa.arange(4.0), 0.25, method="hazen"), 0.5, 0.5),
    "`integers`": (lambda: aa.random.integers(aa.asarray([3, 4]), 6), 3, 5),
    "`binomial`": (lambda: aa.random.binomial(2**33, 0.5, 2), 2**32 - 2**20, 2**32 + 2**20),
    "csr": (lambda: aa.asarray(MATRIX).tostype("csr") @ aa.asarray([1, 3, 1]), 6, 7),
}


@pytest.mark.parametrize("phrase", THROUGH_HOST)
def test_what_goes_through_the_host_warns_once_and_is_listed(monkeypatch, phrase):
    aa.zeros(1)
    monkeypatch.setattr("aarray.backends.cuda.fallback.warned", set())
    call, least, most = THROUGH_HOST[phrase]
    with pytest.warns(aa.StorageFallbackWarning, match="CuPy lacks") as caught:
        results = [values(call()) for _ in range(2)]
    assert len(caught) == 1
    assert least <= np.min(results) <= np.max(results) <= most
    page = (ROOT / "docs" / "gpu.md").read_text("utf-8")
    assert phrase in page.partition("## What runs on the host")[2].partition("\n## ")[0]


def test_nothing_else_goes_through_the_host():
    sources = (path.read_text("utf-8") for path in (ROOT / "aarray").rglob("*.py"))
    assert sum(text.count("return through_host(") for text in sources) == len(THROUGH_HOST)
