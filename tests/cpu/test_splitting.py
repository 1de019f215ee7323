"""Reductions, copies and casts give the same bits for any number of workers."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aarray as aa
from tests.support.arrays import recorded_warnings
from tests.support.waiting import PATIENCE

RNG = np.random.default_rng(0)
BLOCK = RNG.uniform(0.9, 1.1, (37, 3, 21)).astype(np.float32)
LARGE = RNG.uniform(0, 1, (1201, 2003)).astype(np.float32)


def for_any_workers(compute):
    results = []
    for workers in (1, 2, 5):
        aa.configure(workers=workers)
        results.append(np.asarray(compute()))
    assert len({result.tobytes() for result in results}) == 1
    return results[0]


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "max", "min"])
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), ()], ids=str)
def test_reductions(tiny_tiles, name, axis):
    x = aa.asarray(BLOCK)
    for given, h in ((x, BLOCK), (x.T[::-1], BLOCK.T[::-1])):
        found = for_any_workers(lambda given=given: getattr(aa, name)(given, axis=axis))
        assert_allclose(found, getattr(np, name)(h.astype(float), axis=axis), rtol=1e-4)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_of_the_real_size(axis):
    x = aa.asarray(LARGE)
    found = for_any_workers(lambda: aa.sum(x, axis=axis))
    assert_allclose(found, LARGE.sum(axis=axis, dtype=float), rtol=1e-6 if axis != 0 else 1e-5)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("nans", [[], [150, 290]])
def test_the_first_of_equal_extremes_wins_across_parts(tiny_tiles, name, axis, nans):
    h = (np.arange(300.0) % 7).reshape(30, 10)
    h.flat[nans] = np.nan
    found = for_any_workers(lambda: getattr(aa, name)(aa.asarray(h), axis=axis))
    assert_array_equal(found, getattr(np, name)(h, axis=axis))


@pytest.mark.parametrize("position", [0, 150, 299])
def test_one_element_decides_in_whichever_part_it_lies(tiny_tiles, position):
    flags = aa.arange(300) == position
    holes = aa.where(flags, np.nan, 1.0)
    assert (bool(aa.any(flags)), bool(aa.all(~flags))) == (True, False)
    assert np.isnan([float(f(holes)) for f in (aa.max, aa.min, aa.sum)]).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_parts_of_a_16_bit_sum_are_not_rounded(tiny_tiles, dtype):
    x = aa.full(3001, 1.0, dtype)
    assert for_any_workers(lambda: aa.sum(x)) == np.float32(3001).astype(x.dtype)


def test_an_overflow_in_many_parts_is_reported_once():
    x = aa.full(LARGE.shape, 1e36)
    with recorded_warnings() as found:
        assert float(aa.sum(x)) == np.inf
    assert [str(warning.message) for warning in found] == ["overflow encountered in sum"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8", "bool"])
@pytest.mark.parametrize("pick", [lambda x: x, lambda x: x.T, lambda x: x[None, ::-3, 1:2]])
def test_copies_and_casts(tiny_tiles, dtype, pick):
    x = pick(aa.asarray(BLOCK))
    found = for_any_workers(lambda: x.astype(dtype).numpy().result())
    assert_array_equal(found, pick(BLOCK).astype(found.dtype))
    assert found.dtype.name == dtype


def test_copies_in_and_out_of_the_real_size():
    x, out = aa.zeros(LARGE.shape[::-1], "float64"), np.zeros((1201, 2 * 2003))
    x.T.copy_from(LARGE)
    x.T.numpy(out=out[:, ::2]).result()
    assert_array_equal(out[:, ::2], LARGE)
    assert not out[:, 1::2].any()


def test_copy_from_broadcasts_over_parts(tiny_tiles):
    x = aa.zeros(BLOCK.shape)
    x.copy_from(BLOCK[0, :, :1])
    assert_array_equal(x, np.broadcast_to(BLOCK[0, :, :1], BLOCK.shape))


def test_parts_run_on_several_workers_and_come_back_in_order(tiny_tiles):
    threads, both = set(), threading.Barrier(2)

    def part(rows):
        if threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            both.wait(PATIENCE)
        return np.arange(101)[rows]

    spread = aa.zeros(1).device.backend.spread
    assert_array_equal(aa.apply(lambda: np.concatenate(spread(part, 101, 1000))), np.arange(101))
    assert len(threads) == 2
