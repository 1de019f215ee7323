"""Every sampler: its distribution, its common arguments and its mistakes."""

import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import aarray as aa
from aarray.random import drawing
from tests.support.checks import values
from tests.support.samplers import SAMPLERS, assert_moments, sample

WEIGHTS = [0.5, 0, 0.25, 0.25]
OLDER_NAMES = {
    "rand": "random",
    "randn": "standard_normal",
    "randint": "integers",
    "random_sample": "random",
}
WITH_PARAMETERS = [name for name, row in SAMPLERS.items() if row[0] and name != "choice"]
every_sampler = pytest.mark.parametrize("name", SAMPLERS)


@pytest.fixture
def tiny_blocks(monkeypatch, tiny_tiles):
    monkeypatch.setattr(drawing, "BLOCK", 4)


def test_every_sampler_is_in_the_table():
    methods = {name for name in dir(aa.random.Generator) if not name.startswith("_")}
    elsewhere = {"dirichlet", "multinomial", "multivariate_normal", "spawn", "standard_cauchy"}
    assert methods == {*SAMPLERS, *elsewhere, "categorical", "permutation", "shuffle"}
    seeding = {"Generator", "RandomState", "SeedSequence", "default_rng", "seed"}
    assert set(aa.random.__all__) == {*methods, *OLDER_NAMES, *seeding} - {"spawn"}


@every_sampler
def test_moments(name):
    args, mean, variance, dtype = SAMPLERS[name]
    drawn = values(sample(name, *args, 100_000))
    assert drawn.dtype == dtype
    assert_moments(drawn, mean, variance)


@pytest.mark.parametrize(
    ("case", "name", "args"),
    [
        ("uniform_low_m2_high_6", "uniform", (-2, 6)),
        ("normal_loc_1p5_scale_3", "normal", (1.5, 3)),
        ("gamma_alpha_3_beta_2", "gamma", (3, 2)),
        ("gamma_alpha_0p5_beta_4", "gamma", (0.5, 4)),
        ("exponential_scale_4", "exponential", (4,)),
        ("random_exponential_lam_4", "exponential", (1 / 4,)),
        ("poisson_lam_3p5", "poisson", (3.5,)),
        ("poisson_lam_200", "poisson", (200,)),
        ("negative_binomial_k_5_p_0p25", "negative_binomial", (5, 0.25)),
        ("generalized_negative_binomial_mu_4_alpha_0p5", "generalized_negative_binomial", (4, 0.5)),
        ("generalized_negative_binomial_mu_4_alpha_0", "generalized_negative_binomial", (4, 0)),
    ],
)
def test_moments_agree_with_mxnet(case, name, args):
    with np.load(Path(__file__).parents[1] / "data" / "ops.npz") as saved:
        mean, variance = (saved[f"sample_{case}.{moment}"] for moment in ("mean", "variance"))
    assert_moments(values(sample(name, *args, 300_000)), mean, variance)


@every_sampler
def test_size_dtype_device_and_out(name, path):
    args, *_, dtype = SAMPLERS[name]
    for size, shape in [(None, ()), ((2, 0), (2, 0))]:
        assert values(sample(name, *args, size)).shape == shape
    for other in ["bfloat16", "float64"] if dtype == "float32" else ["int16"]:
        drawn = sample(name, *args, (4, 3), dtype=other, device="cpu_pinned")
        assert (drawn.dtype.name, drawn.device) == (other, "cpu_pinned")
        out = aa.zeros((3, 4), other).T
        assert sample(name, *args, out=out) is out
        assert (values(out) == values(drawn)).all()


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
@pytest.mark.parametrize("name", WITH_PARAMETERS)
def test_array_parameters_draw_as_scalars_do(name, dtype, tiny_blocks):
    args = SAMPLERS[name][0]
    expected = values(sample(name, *args, (2, 3)))
    for position, arg in enumerate(args):
        given = [*args[:position], aa.asarray([arg] * 3, dtype), *args[position + 1 :]]
        np.testing.assert_allclose(values(sample(name, *given, (2, 3))), expected, 1e-6)


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 2, 1), (7,), (3, 2, 7)])
def test_each_element_gets_its_own_parameter(shape, tiny_blocks):
    loc = np.arange(math.prod(shape)).reshape(shape)
    assert (values(aa.random.normal(loc, 0, (3, 2, 7))) == loc).all()


def test_workers_and_mode_do_not_change_values(tiny_blocks):
    seen = set()
    for workers, mode in [(1, "threaded"), (3, "threaded"), (2, "serial"), (2, "shuffled")]:
        aa.configure(workers=workers, mode=mode)
        rng = aa.random.Generator(7)
        drawn = [getattr(rng, name)(*row[0], 30) for name, row in SAMPLERS.items()]
        drawn += [rng.permutation(30), rng.shuffle(aa.arange(30)), rng.choice(4, 30, p=WEIGHTS)]
        drawn.append(rng.categorical(aa.zeros((30, 3))))
        seen.add(b"".join(values(x).tobytes() for x in drawn))
    assert len(seen) == 1


@pytest.fixture
def module_seed():
    yield aa.random.seed
    aa.random.seed()


@pytest.mark.parametrize("name", [*SAMPLERS, *OLDER_NAMES])
def test_the_module_draws_as_a_generator_does(name, module_seed):
    method = OLDER_NAMES.get(name, name)
    args = SAMPLERS[method][0]
    module_seed(0)
    drawn = getattr(aa.random, name)(*args, *((2, 3) if name in ("rand", "randn") else [(2, 3)]))
    np.testing.assert_array_equal(values(drawn), values(sample(method, *args, (2, 3))), strict=True)


def test_seeding_is_for_all_devices_or_one(module_seed):
    def draws():
        return [float(aa.random.random(device=device)) for device in ("cpu", "cpu_pinned")]

    module_seed(1)
    first, second = draws(), draws()
    assert len({*first, *second}) == 4
    module_seed(1)
    assert draws() == first
    module_seed(1, device="cpu_pinned")
    assert draws() == [second[0], first[1]]


def test_seeds():
    rng = aa.random.default_rng([1, 2])
    assert aa.random.default_rng(rng) is rng
    assert float(pickle.loads(pickle.dumps(rng)).random()) == float(rng.random())
    assert pickle.loads(pickle.dumps(aa.random.normal)) == aa.random.normal
    for seed, error in [(-1, ValueError), ([], ValueError), (0.5, TypeError)]:
        with pytest.raises(error, match="seed: "):
            aa.random.seed(seed)
    with pytest.raises(aa.DeviceError, match="seed: "):
        aa.random.seed(1, "tpu")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64"])
def test_integers_reach_both_ends_of_a_dtype(dtype):
    least, greatest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for low in (least, greatest - 1):
        lows, highs = aa.full(64, low, dtype), aa.full(64, low + 1, dtype)
        for drawn in (
            sample("integers", low, low + 2, 64, dtype),
            sample("integers", lows, low + 2, dtype=dtype),
            sample("integers", low, highs, dtype=dtype, endpoint=True),
        ):
            assert set(drawn.tolist().result()) == {low, low + 1}


def test_a_count_that_does_not_fit_is_an_error():
    with pytest.raises(OverflowError, match=r"poisson: .*int8"):
        values(aa.random.poisson(1000, dtype="int8"))


@pytest.mark.parametrize("block", [1, 1 << 18], ids=["buckets", "whole"])
def test_permutations_are_equally_likely(block, monkeypatch):
    monkeypatch.setattr(drawing, "BLOCK", block)
    rng = aa.random.Generator(0)
    counts = Counter(tuple(values(rng.permutation(4))) for _ in range(480))
    assert {tuple(sorted(order)) for order in counts} == {(0, 1, 2, 3)} and len(counts) == 24
    assert sum((count - 20) ** 2 / 20 for count in counts.values()) < 50  # Chi-squared, 0.1 %.


def test_a_large_permutation_mixes_everything():
    order = values(sample("permutation", size := 1_100_003))
    assert (np.sort(order) == np.arange(size)).all()
    for other in (np.arange(size), np.roll(order, 1)):
        assert abs(np.corrcoef(order, other)[0, 1]) < 5 / math.sqrt(size)


@pytest.mark.parametrize("axis", [0, -1])
def test_arrays_are_taken_at_the_positions_drawn(axis, path):
    host = np.arange(20.0).reshape(4, 5)
    count = host.shape[axis]
    permuted = np.take(host, values(sample("permutation", count)), axis)
    x = aa.asarray(host)
    assert (values(sample("permutation", x, axis)) == permuted).all()
    assert sample("shuffle", x, axis) is x and x.version == 1
    assert (values(x) == permuted).all()
    chosen = np.take(host, values(sample("choice", count, (2, 3))), axis)
    drawn = sample("choice", host, (2, 3), axis=axis, dtype="int8", device="cpu_pinned")
    assert (drawn.dtype, drawn.device) == (np.int8, "cpu_pinned")
    out = sample("choice", host, axis=axis, out=aa.zeros(chosen.shape))
    assert (values(drawn) == chosen).all() and (values(out) == chosen).all()


def test_empty_populations():
    assert values(sample("permutation", 0)).shape == values(sample("choice", [], 0)).shape == (0,)


def test_choice_follows_its_weights():
    drawn = values(sample("choice", 4, 100_000, p=aa.asarray(WEIGHTS)))
    assert np.bincount(drawn) / drawn.size == pytest.approx(WEIGHTS, abs=0.008) and 1 not in drawn


def test_choice_without_replacement():
    assert sorted(values(sample("choice", 6, (2, 3), False)).flat) == list(range(6))
    assert len(set(values(sample("choice", 10**15, 5, False)))) == 5
    rng = aa.random.Generator(0)
    counts = Counter(tuple(values(rng.choice(4, 2, False, WEIGHTS))) for _ in range(600))
    expected = {(0, 2): 150, (0, 3): 150, (2, 0): 100, (3, 0): 100, (2, 3): 50, (3, 2): 50}
    assert counts.keys() == expected.keys()
    assert sum((counts[pair] - n) ** 2 / n for pair, n in expected.items()) < 20.5


BAD_VALUES = [
    ("uniform", (0, np.nan)),
    ("normal", (0, np.inf)),
    ("lognormal", (0, -1)),
    ("exponential", (-1,)),
    ("gamma", (-1,)),
    ("gamma", (1, np.nan)),
    ("beta", (1, 0)),
    ("poisson", (-1,)),
    ("poisson", (1e19,)),
    ("binomial", (2.5, 0.5)),
    ("binomial", (2, 1.5)),
    ("negative_binomial", (0, 0.5)),
    ("negative_binomial", (1, 0)),
    ("negative_binomial", (1, 1e-30)),
    ("generalized_negative_binomial", (1, -1)),
    ("generalized_negative_binomial", (1e18, 100)),
    ("standard_t", (0,)),
    ("triangular", (0, 2, 1)),
    ("geometric", (0,)),
    ("zipf", (1,)),
    ("integers", (0,)),
    ("integers", (3, 3)),
    ("integers", (0, 2.5)),
    ("integers", (0, 2**63 + 1)),
]


@pytest.mark.parametrize(("name", "args"), BAD_VALUES)
def test_a_bad_array_parameter_fails_at_the_wait(name, args):
    drawn = sample(name, *(np.array([x, x]) for x in args))
    with pytest.raises(ValueError, match=f"{name}: "):
        values(drawn)


@pytest.mark.parametrize(
    ("p", "problem"),
    [([2, -1], "zero or more"), ([np.nan, 1], "nan"), ([0.5, 0.4], "sum"), ([1, 0], "only 1")],
)
def test_bad_weights_fail_at_the_wait(p, problem):
    drawn = sample("choice", 2, 2, False, p)
    with pytest.raises(ValueError, match=f"choice: .*{problem}"):
        values(drawn)


@pytest.mark.parametrize(
    ("name", "args", "options", "error"),
    [
        *((name, args, {}, ValueError) for name, args in BAD_VALUES),
        ("gamma", ([1, 2], np.array(-1)), {}, ValueError),
        ("normal", (1e300,), {}, ValueError),
        ("normal", (), {"out": aa.zeros(1), "device": "cpu_pinned"}, aa.DeviceError),
        ("normal", (), {"out": aa.zeros(1, int)}, TypeError),
        ("random", (2,), {"out": aa.zeros(3)}, ValueError),
        ("integers", (257,), {"dtype": "uint8"}, ValueError),
        ("integers", (2,), {"dtype": float}, TypeError),
        ("multivariate_normal", ([0, 0], [[1]]), {}, ValueError),
        ("multivariate_normal", ([0], [[1]]), {"method": "qr"}, ValueError),
        ("dirichlet", (1,), {}, ValueError),
        ("multinomial", ([1, 2], [1], 3), {}, ValueError),
        ("spawn", (-1,), {}, ValueError),
        ("choice", (0,), {}, ValueError),
        ("choice", (2.0,), {}, TypeError),
        ("choice", (2, 3, False), {}, ValueError),
        ("choice", (2,), {"p": [1]}, ValueError),
        ("choice", ([1.0], 2), {"out": aa.zeros(2, int)}, TypeError),
        ("permutation", (-1,), {}, ValueError),
        ("permutation", (300,), {"dtype": "int8"}, ValueError),
        ("permutation", ([1, 2],), {"out": aa.zeros(3)}, ValueError),
        ("permutation", ([1, 2], 1), {}, np.exceptions.AxisError),
        ("shuffle", ([1, 2],), {}, TypeError),
        ("shuffle", (aa.broadcast_to(aa.zeros(1), 2),), {}, ValueError),
    ],
)
def test_a_mistake_raises_at_the_call_and_shifts_nothing(name, args, options, error):
    rng = aa.random.Generator(0)
    with pytest.raises(error, match=f"{name}: "):
        getattr(rng, name)(*args, **options)
    assert values(rng.normal()) == values(sample("normal"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_each_row_of_logits_has_its_own_odds(dtype):
    logits = np.array([[-np.inf, 0, 1, -np.inf], [202, 200, -200, 201]])
    odds, count = np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True)), 40_000
    repeated = aa.broadcast_to(aa.asarray(logits[..., None], dtype), (2, 4, count))
    drawn = values(aa.random.Generator(0).categorical(repeated, axis=1))
    assert (drawn.shape, drawn.dtype) == ((2, count), np.int64)
    shares = np.array([np.bincount(row, minlength=4) for row in drawn]) / count
    assert (abs(shares - odds) <= 5 * np.sqrt(odds * (1 - odds) / count)).all()


@pytest.mark.parametrize("row", [[0, np.nan], [np.inf, 0], [-np.inf, -np.inf]])
def test_logits_that_give_no_odds_fail_at_the_wait(row):
    drawn = aa.random.categorical([[0, 0], row])
    with pytest.raises(ValueError, match=r"categorical: .* must be finite"):
        values(drawn)


def test_a_compiled_categorical_draws_anew_as_plain_calls_do():
    plain, rng, logits = aa.random.Generator(3), aa.random.Generator(3), aa.zeros((8, 100))
    compiled = aa.compile(lambda x: rng.categorical(x))
    drawn = [tuple(values(compiled(logits))) for _ in range(3)]
    assert drawn == [tuple(values(plain.categorical(logits))) for _ in range(3)]
    assert len(set(drawn)) == 3
