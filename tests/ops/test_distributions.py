"""Whole distributions against SciPy's, draws of vectors, and generators made from others."""

import pickle

import numpy as np
import pytest
from scipy import stats

import aarray as aa
from tests.support.checks import values
from tests.support.samplers import assert_moments, sample

MEAN, COV = [1, -2, 0], [[4, 1.2, 0], [1.2, 1, -0.3], [0, -0.3, 2]]


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("standard_t", (2.5,), stats.t(2.5)),
        ("standard_cauchy", (), stats.cauchy),
        ("standard_exponential", (), stats.expon),
        ("standard_gamma", (0.5,), stats.gamma(0.5)),
        ("chisquare", (3,), stats.chi2(3)),
        ("laplace", (1, 2), stats.laplace(1, 2)),
        ("logistic", (1, 2), stats.logistic(1, 2)),
        ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
        ("rayleigh", (2,), stats.rayleigh(0, 2)),
        ("weibull", (3,), stats.weibull_min(3)),
        ("pareto", (3,), stats.lomax(3)),
        ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ],
)
def test_the_whole_distribution(name, args, expected):
    assert stats.kstest(values(sample(name, *args, 20_000)), expected.cdf).pvalue > 1e-3


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_every_projection_of_a_multivariate_normal(method):
    drawn = values(sample("multivariate_normal", MEAN, COV, (100, 200), method=method))
    assert (drawn.shape, drawn.dtype) == ((100, 200, 3), np.float32)
    for direction in [*np.eye(3), *(1 - np.eye(3))]:
        expected = stats.norm(direction @ MEAN, np.sqrt(direction @ COV @ direction))
        assert stats.kstest(drawn.reshape(-1, 3) @ direction, expected.cdf).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_singular_covariance_keeps_draws_on_its_line(dtype):
    cov = np.outer([0.1, 0.3], [0.1, 0.3]).astype(dtype)
    drawn = values(sample("multivariate_normal", [0, 0], cov, 50, "raise"))
    np.testing.assert_allclose(drawn[:, 1], 3 * drawn[:, 0], atol=1e-3)


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]]])
def test_what_is_no_covariance_is_reported(cov):
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        values(sample("multivariate_normal", [0, 0], cov))
    drawn = sample("multivariate_normal", [0, 0], cov, check_valid="raise")
    with pytest.raises(ValueError, match="semidefinite"):
        values(drawn)
    assert values(sample("multivariate_normal", [0, 0], cov, check_valid="ignore")).shape == (2,)


def test_the_gradients_of_a_multivariate_normal():
    mean, cov = aa.zeros(1), aa.full((1, 1), 4.0)
    mean.attach_grad(), cov.attach_grad()
    with aa.autograd.record():
        total = sample("multivariate_normal", mean, cov, 5, method="cholesky").sum()
    total.backward()
    assert values(mean.grad) == 5
    np.testing.assert_allclose(values(cov.grad), values(total) / 8, 1e-5)


def test_dirichlet():
    drawn = values(sample("dirichlet", [1, 2, 5], 20_000))
    np.testing.assert_allclose(drawn.sum(1), 1, 1e-6)
    for column, alpha in zip(drawn.T, [1, 2, 5], strict=True):
        assert stats.kstest(column, stats.beta(alpha, 8 - alpha).cdf).pvalue > 1e-3


def test_multinomial():
    drawn = values(sample("multinomial", [10, 40], [0.2, 0.8], (20_000, 2)))
    assert drawn.dtype == np.int64 and (drawn.sum(-1) == [10, 40]).all()
    assert_moments(drawn[:, 1, 0], 8, 6.4)
    assert values(sample("multinomial", 3, [0, 1])).tolist() == [0, 3]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("multivariate_normal", ([0], [[np.nan]])),
        ("dirichlet", ([1, -1],)),
        ("multinomial", (-1, [1])),
        ("multinomial", (1, [0.7, 0.7, 0])),
    ],
)
def test_a_bad_vector_fails_at_the_wait(name, args):
    drawn = sample(name, *args)
    with pytest.raises(ValueError, match=f"{name}: "):
        values(drawn)


def first(rng):
    return float(rng.random(dtype="float64"))


def test_children_are_independent_and_fixed_by_the_seed():
    parent = aa.random.default_rng(5)
    children = [*parent.spawn(2), *parent.spawn(1)]
    family = [parent, *children, *children[0].spawn(2)]
    drawn = np.array([values(rng.standard_normal(10_000)) for rng in family])
    assert abs(np.corrcoef(drawn) - np.eye(6)).max() < 0.05
    again = aa.random.default_rng(5)
    assert (values(again.standard_normal(10_000)) == drawn[0]).all()
    assert (values(again.spawn(3)[2].standard_normal(10_000)) == drawn[3]).all()
    assert first(pickle.loads(pickle.dumps(parent)).spawn(1)[0]) == first(parent.spawn(1)[0])


def test_a_seed_sequence_is_a_seed_as_in_numpy():
    make, seeds = aa.random.default_rng, aa.random.SeedSequence(5)
    assert first(make(seeds)) == first(make(5))
    (child,), (spawned,) = seeds.spawn(1), make(5).spawn(1)
    assert first(make(child)) == first(spawned)
    assert first(make(child.spawn(1)[0])) == first(spawned.spawn(1)[0])
    assert first(make(np.random.SeedSequence())) != first(make(np.random.SeedSequence()))


def test_a_random_state_has_the_older_names():
    state, rng = aa.random.RandomState(3), aa.random.Generator(3)
    assert (values(state.randn(2, 3)) == values(rng.standard_normal((2, 3)))).all()
    assert (values(state.randint(9, size=4)) == values(rng.integers(9, size=4))).all()
    state.seed(3)
    assert values(state.random_sample()) == values(aa.random.Generator(3).random())
