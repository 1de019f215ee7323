"""Reordered weights are reused, are never stale, and take bounded memory."""

import numpy as np
import pytest

import aarray as aa
from aarray import engine, nn
from aarray.backends.onednn import weights
from tests.support.onednn import assert_as_numpy, norm, normal, ready


@pytest.fixture(autouse=True)
def entries(monkeypatch):
    monkeypatch.setattr(weights, "entries", {})
    return weights.entries


def convolved(weight):
    return nn.conv2d(normal(1, 16, 5, 5), weight).numpy().result()


def test_a_weight_is_reordered_once_for_each_version_and_view(ran):
    weight = ready(32, 16, 3, 3)
    for _ in range(3):
        low, high = convolved(weight[:16]), convolved(weight[16:])
    assert ran.count("weights_reorder") == 2
    assert not np.allclose(low, high)
    weight.reorder("hwio")
    convolved(weight[:16])
    assert ran.count("weights_reorder") == 2
    weight *= 2
    np.testing.assert_array_equal(convolved(weight[:16]), 2 * low)


@pytest.mark.parametrize("changed", range(6))
def test_queued_updates_are_each_seen_in_turn(changed):
    def compute():
        x, results = ready(1, 16, 5, 5), []
        parameters = [ready(8, 16, 3, 3), ready(8), *norm(8)]
        with x.write():
            for _ in range(3):
                results.append(nn.batch_norm(nn.conv2d(x, *parameters[:2]), *parameters[2:]))
                parameters[changed][1:] += 1
        return results

    first, _, last = assert_as_numpy(compute)
    assert not np.allclose(first, last)


def test_a_write_hold_and_a_pushed_write_are_seen():
    weight = ready(8, 16, 3, 3)
    before = convolved(weight)

    def double():
        with weight.write() as values:
            values *= 2

    double()
    np.testing.assert_array_equal(convolved(weight), 2 * before)
    engine.push(double, reads=[weight.var], writes=[weight.var])
    np.testing.assert_array_equal(convolved(weight), 4 * before)


def test_memory_that_others_can_write_is_never_cached():
    weight = ready(8, 16, 3, 3)
    before = convolved(weight)
    outside = np.from_dlpack(weight)
    for factor in (2, 4):
        outside *= 2
        np.testing.assert_array_equal(convolved(weight), factor * before)


def test_a_copy_is_freed_with_its_array(entries):
    weight = ready(8, 16, 3, 3)
    convolved(weight)
    assert len(entries) == 1
    del weight
    aa.wait_all().result()
    assert not entries


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_BYTES"])
def test_the_least_recently_used_copy_makes_room(entries, ran, monkeypatch, limit):
    first, second, third = (ready(8, 16, 3, 3, seed=seed) for seed in range(3))
    convolved(first)
    (entry,) = entries.values()
    monkeypatch.setattr(weights, limit, 2 if limit == "MAX_ENTRIES" else 2 * entry.nbytes)
    for weight in (second, first, third, first):
        convolved(weight)
    assert (len(entries), ran.count("weights_reorder")) == (2, 3)


def test_matrices_past_the_limit_are_read_in_place_and_displace_none(entries, ran, monkeypatch):
    x, bias, matrices = ready(20, 64), ready(64), [ready(64, 64, seed=seed) for seed in range(3)]
    matrices.append(ready(64, 128)[:, ::2])
    monkeypatch.setattr(weights, "MAX_MATRIX_BYTES", 3 * matrices[0].nbytes // 2)
    for _ in range(2):
        assert_as_numpy(lambda: [nn.linear(x, each, bias) for each in (*matrices, matrices[1].T)])
    assert ran.count("weights_reorder") == len(entries) == 1
    assert ran.count("product") >= 10
