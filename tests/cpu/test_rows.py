"""Reductions of rows as steps of a chain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from aarray.backends.cpu import tiles
from tests.support.fusion import fusing, random_program, softmax, standardised, values

pytestmark = pytest.mark.usefixtures("no_clock")


@pytest.mark.parametrize(("function", "joined"), [(softmax, 4), (standardised, 6)])
@pytest.mark.parametrize("shape", [(300, 1030), (2, 7, 1 << 15), (40_000, 3)])
def test_normalising_rows_is_one_chain(function, joined, shape):
    host = values(*shape)
    x = aa.asarray(host)
    with fusing(joined):
        result = function(aa, x)
    assert_allclose(result.numpy().result(), function(np, host), rtol=1e-3, atol=1e-4)


def test_a_rows_sum_does_not_depend_on_its_tile(monkeypatch):
    x = aa.asarray(values(50, 3000))
    whole = x.sum(1).numpy().result()
    monkeypatch.setattr(tiles, "MIN_TILE_BYTES", 32)
    assert_array_equal((x * 1).sum(1).numpy().result(), whole)


def test_an_overflow_in_a_row_is_reported_for_the_sum():
    x = aa.full((100, 1000), 1e38)
    with np.errstate(over="raise"):
        total = x.sum(1)
    with pytest.raises(FloatingPointError, match="overflow encountered in sum"):
        total.numpy().result()


def test_random_programs_of_rows_and_columns_match_numpy(tiny_tiles):
    for seed in range(300):
        with np.errstate(all="ignore"):  # Or writes in place would not fuse.
            results = random_program(aa, seed)
        for result, expected in zip(results, random_program(np, seed), strict=True):
            assert_allclose(result.numpy().result(), expected, atol=1e-9, err_msg=str(seed))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("size", [1 << 17, 100_003])
def test_a_total_ends_a_chain_and_is_the_same_as_alone(name, size):
    host = values(size)
    x, alone = aa.asarray(host), getattr(aa.asarray(host * 2), name)().item().result()
    with fusing(1):
        total = getattr(x * 2, name)(keepdims=True)
    assert total.item().result() == alone == pytest.approx(getattr(host * 2.0, name)(), 1e-6)
    doubled = x * 2
    centred = doubled - getattr(doubled, name)(keepdims=True)
    assert_array_equal(centred.numpy().result(), host * 2 - np.float32(alone))


def test_the_total_of_a_matrix_folds_its_rows_in_the_chain():
    host = values(300, 400)
    x = aa.asarray(host)
    with fusing(1):
        total = (x * x).mean()
    assert total.item().result() == pytest.approx((host * host).mean(), 1e-6)
