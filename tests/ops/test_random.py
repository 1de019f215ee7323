import numpy as np
import pytest

import aarray as aa
from tests.support.checks import values
from tests.support.dtype_rules import FLOATS

SEVERAL_BLOCKS = 600_001


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_moments(dtype):
    rng = aa.random.Generator(1)
    flat = values(rng.uniform(-1, 3, SEVERAL_BLOCKS, dtype=dtype)).astype(float)
    assert (flat.mean(), flat.var()) == pytest.approx((1, 16 / 12), abs=0.01)
    bell = values(rng.normal(1, 2, SEVERAL_BLOCKS, dtype=dtype)).astype(float)
    assert (bell.mean(), bell.std()) == pytest.approx((1, 2), abs=0.01)
    assert np.mean(((bell - 1) / 2) ** 4) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_never_reaches_high(dtype):
    just_above_one = float(np.nextafter(np.ones((), dtype), np.full((), 2, dtype)))
    for low, high in [(0, 1), (-2, -1), (1, just_above_one)]:
        drawn = values(aa.random.Generator(0).uniform(low, high, 50_000, dtype=dtype))
        assert drawn.dtype == dtype
        assert low <= float(drawn.min()) and float(drawn.max()) < high


def test_the_seed_and_call_order_fix_the_values():
    seen = set()
    for workers, mode in [(1, "threaded"), (3, "threaded"), (2, "serial"), (2, "shuffled")]:
        aa.configure(workers=workers, mode=mode)
        aa.random.seed(7)
        drawn = [aa.random.normal(size=SEVERAL_BLOCKS), aa.random.uniform(size=3)]
        seen.add(b"".join(values(x).tobytes() for x in drawn))
    aa.random.seed()
    assert len(seen) == 1


def test_no_two_blocks_draws_or_seeds_repeat():
    first, second = aa.random.Generator(0), aa.random.Generator(1)
    unseeded = aa.random.Generator(), aa.random.Generator()
    drawn = [rng.uniform(size=300_000, dtype=float) for rng in (first, first, second, *unseeded)]
    assert np.diff(np.sort(np.concatenate([values(x) for x in drawn]))).all()


def test_array_parameters_broadcast(path):
    drawn = values(aa.random.Generator(0).uniform(aa.asarray([0, 10]), [[1, 11]], (50, 2)))
    assert (np.floor(drawn) == [0, 10]).all()
    assert aa.random.normal(np.zeros((2, 1)), aa.ones(3)).shape == (2, 3)
    assert aa.random.uniform(np.int8(-100), np.int8(100)).shape == ()


def test_out_gets_the_values_of_a_new_array(path):
    out = aa.zeros((3, 4), "float64").T
    assert aa.random.Generator(0).normal(out=out) is out
    assert (values(out) == values(aa.random.Generator(0).normal(size=(4, 3), dtype=float))).all()


@pytest.mark.parametrize(
    ("name", "args", "options", "error"),
    [
        ("uniform", (1, 0), {}, ValueError),
        ("uniform", (0, np.inf), {}, ValueError),
        ("uniform", (-3e38, 3e38), {}, ValueError),
        ("uniform", (0, 1e5), {"dtype": "float16"}, ValueError),
        ("uniform", (0, 1j), {}, TypeError),
        ("uniform", ("a", "b"), {}, TypeError),
        ("normal", (0, -1), {}, ValueError),
        ("normal", ([0, 0], -1), {}, ValueError),
        ("normal", (0, np.nan), {}, ValueError),
        ("normal", ([0, 0], 1, 3), {}, ValueError),
        ("normal", (), {"dtype": int}, TypeError),
        ("normal", (), {"out": np.zeros(())}, TypeError),
        ("normal", (), {"device": "tpu"}, aa.DeviceError),
    ],
)
def test_a_refused_draw_does_not_shift_later_ones(name, args, options, error):
    rng = aa.random.Generator(0)
    with pytest.raises(error, match=f"{name}: "):
        getattr(rng, name)(*args, **options)
    assert values(rng.normal()) == values(aa.random.Generator(0).normal())


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_a_bad_array_parameter_fails_at_the_wait(name):
    drawn = getattr(aa.random, name)(0, aa.asarray([1, -2]))
    with pytest.raises(ValueError, match=f"{name}: .*-2"):
        values(drawn)
