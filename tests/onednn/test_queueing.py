"""Layers that are prepared ahead of their primitives give the same values, in the same order."""

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from aarray.backends.onednn import fusing, primitives, queueing
from aarray_engine.run import execution
from tests.support.onednn import assert_as_numpy, normal, ready, stored

pytestmark = pytest.mark.usefixtures("no_clock")


def deep(x, weight, layers=4):
    for _ in range(layers):
        x = nn.relu(nn.conv2d(x, weight, padding=1))
    return x


@pytest.fixture
def batches(monkeypatch):
    """How many primitives each flush ran."""
    counts, flush = [], queueing.Queue.flush

    def noting(queue):
        if queue.calls:
            counts.append(len(queue.calls))
        flush(queue)

    monkeypatch.setattr(queueing.Queue, "flush", noting)
    return counts


def test_layers_run_together_up_to_a_limit_and_not_in_a_profile(batches, monkeypatch):
    x, weight = ready(1, 16, 8, 8), ready(16, 16, 3, 3)

    def longest():
        batches.clear()
        deep(x, weight).wait_to_read().result()
        return max(batches)

    longest()  # Preparing a weight empties the queue.
    assert longest() >= 4
    with aa.profile():
        assert longest() <= 2  # The first layer has a reorder.
    monkeypatch.setattr(fusing, "MAX_QUEUED_WORK", 0)
    assert longest() <= 2


@pytest.mark.parametrize(
    "rest",
    [
        lambda y, weight: y * 2,
        lambda y, weight: deep(y[:, ::-1], weight),
        lambda y, weight: nn.conv2d(y, deep(y, weight)),
        lambda y, weight: nn.max_pool2d(y, 2),
        lambda y, weight: deep(y, weight) + deep(y, weight, 2) + y,
        lambda y, weight: nn.linear(nn.linear(y, weight[:, :8, 0, 0]).mT, weight[:, :8, 1, 1]),
    ],
)
def test_whatever_reads_a_queued_value_finds_it(rest):
    weight = ready(16, 16, 3, 3)
    compiled = aa.compile(lambda x: rest(deep(x, weight), weight))
    for seed in range(2):  # Memory that is used again holds other values.
        x = ready(1, 16, 8, 8, seed=seed)
        assert_as_numpy(lambda x=x: [rest(deep(x, weight), weight), compiled(x)])


def test_an_input_stays_locked_until_its_primitive_has_run(monkeypatch):
    x, weight = ready(1, 16, 32, 32), ready(16, 16, 3, 3)
    deep(x, weight).wait_to_read().result()
    events, pause, execute = [], execution.Execution._pause, primitives.Primitive.execute

    def pausing(self, stage, finished):
        events.append("released" if x.var in finished else "paused")
        return pause(self, stage, finished)

    def executing(self, binding):
        events.append("ran")
        execute(self, binding)

    monkeypatch.setattr(execution.Execution, "_pause", pausing)
    monkeypatch.setattr(primitives.Primitive, "execute", executing)
    deep(deep(x, weight) * 2, weight).wait_to_read().result()
    assert events.index("paused") < events.index("ran") < events.index("released")


def test_a_primitive_that_fails_late_fails_all_that_may_read_it(monkeypatch):
    x, weight = ready(1, 16, 8, 8), ready(16, 16, 3, 3)
    deep(x, weight).wait_to_read().result()

    def exhausted(self, binding):
        monkeypatch.setattr(primitives.Primitive, "execute", execute)
        raise MemoryError

    execute = primitives.Primitive.execute
    monkeypatch.setattr(primitives.Primitive, "execute", exhausted)
    y = deep(x, weight)
    results = deep(y, weight, 1), y * 2
    del y
    for result in results:
        with pytest.raises(MemoryError):
            result.wait_to_read().result()


@pytest.mark.parametrize(("special", "is_finite"), [(1, True), (np.nan, False), (-3e38, False)])
def test_only_values_known_to_be_finite_get_onednns_own_relu(monkeypatch, special, is_finite):
    values, first, weight = normal(1, 3, 12, 12), ready(16, 3, 3, 3) / 9, ready(16, 16, 3, 3) / 99
    values[0, 0, 0, 0] = special
    used, get = set(), primitives.get

    def noting(team, make, *request):
        if make is primitives.convolution:
            used.add(request[-1].activation)
        return get(team, make, *request)

    monkeypatch.setattr(primitives, "get", noting)
    aa.wait_all().result()
    assert_as_numpy(lambda: deep(nn.max_pool2d(deep(stored(values), first, 1), 2), weight, 2))
    assert used == {primitives.FINITE_RELU if is_finite else primitives.RELU}


def test_nan_that_arises_within_a_network_is_kept():
    x, first, weight = ready(1, 3, 8, 8), stored(np.ones((16, 3, 3, 3), "f")), ready(16, 16, 3, 3)
    signs = stored(np.resize(np.float32([1, -1]), (16, 16, 3, 3)))
    huge = stored(np.full((16, 16, 3, 3), 1e36, np.float32))

    def overflowing():
        return deep(deep(deep(abs(x) + 1, first, 1), huge, 1), signs, 1)

    def overwritten():
        y = deep(x, first, 1)
        y[0, 0, 0, 0] = np.nan
        return deep(y, weight, 1)

    for compute in (overflowing, overwritten):
        assert np.isnan(assert_as_numpy(compute)[0]).any()
