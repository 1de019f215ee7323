"""Fusion changes no value, no order and no failure."""

import asyncio
import tracemalloc

import numpy as np
import pytest

import aarray as aa
from aarray import nn
from aarray.backends.onednn import layers, primitives
from tests.support.onednn import assert_as_numpy, norm, ready

pytestmark = pytest.mark.usefixtures("no_clock")


@pytest.fixture
def convolutions(monkeypatch):
    """For each that oneDNN runs: whether it normalises, adds and rectifies."""
    found, convolve = [], layers.convolve

    def noting(backend, team, source, filters, motion, shape, addend, activation):
        result = convolve(backend, team, source, filters, motion, shape, addend, activation)
        found.append((bool(filters.norm), addend is not None, activation == primitives.RELU))
        return result

    monkeypatch.setattr(layers, "convolve", noting)
    return found


class Block:
    def __init__(self):
        self.x, self.statistics = ready(2, 16, 8, 8), norm(16)
        self.weights = [ready(16, 16, 3, 3, seed=seed) for seed in range(3)]

    def layer(self, x, number):
        return nn.batch_norm(nn.conv2d(x, self.weights[number], padding=1), *self.statistics)

    def __call__(self):
        return nn.relu(self.layer(nn.relu(self.layer(self.x, 0)), 1) + self.layer(self.x, 2))


def test_a_residual_block_is_three_convolutions(convolutions):
    assert_as_numpy(Block())
    assert convolutions == [(True, False, True), (True, False, False), (True, True, True)]


def test_a_classifier_in_every_mode(mode, ran):
    block, weight, bias = Block(), ready(10, 16), ready(10)

    def classify():
        pooled = nn.adaptive_avg_pool2d(nn.max_pool2d(block(), 2), 1)
        return nn.linear(pooled[:, :, 0, 0], weight, bias)

    assert_as_numpy(classify)
    assert ran.count("pooling") == 2


@pytest.mark.parametrize("held", range(3))
def test_an_intermediate_that_is_held_gets_its_own_value(held):
    block = Block()

    def compute():
        values = [nn.conv2d(block.x, block.weights[0], padding=1)]
        values.append(nn.batch_norm(values[0], *block.statistics))
        values.append(values[1] + block.x)
        return [nn.relu(values[2]), values[held]]

    assert_as_numpy(compute)


@pytest.mark.parametrize(
    "rest",
    [
        lambda y, block: y + y,
        lambda y, block: nn.relu(y) + y,
        lambda y, block: nn.relu(y) + block.x,
        lambda y, block: nn.relu(y + block.x[0, 0]),
        lambda y, block: nn.relu(y[:, ::-1]),
        lambda y, block: [nn.relu(y), y * 2],
        lambda y, block: nn.batch_norm(y[::-1], *block.statistics),
        lambda y, block: nn.batch_norm(nn.relu(y), *block.statistics),
        lambda y, block: nn.batch_norm(y, y[0, :, 0, 0], *block.statistics[1:]),
        lambda y, block: nn.batch_norm(y, None, None, training=True),
        lambda y, block: nn.conv2d(block.x, y),
        lambda y, block: nn.relu(nn.linear(y, block.x[0, 0])),
        lambda y, block: y.mean((2, 3)),
        lambda y, block: nn.relu(aa.add(y, block.x, out=y), inplace=True),
    ],
)
def test_other_uses_of_a_convolution(rest):
    block = Block()
    assert_as_numpy(lambda: rest(nn.conv2d(block.x, block.weights[0], padding=1), block))


@pytest.mark.parametrize("written", ["x", "weight", "mean"])
def test_a_write_between_two_steps_keeps_its_place(written):
    def compute():
        block = Block()
        y = nn.conv2d(block.x, block.weights[0], padding=1)
        {"x": block.x, "weight": block.weights[0], "mean": block.statistics[0]}[written][...] *= 2
        return nn.relu(nn.batch_norm(y, *block.statistics) + block.x)

    assert_as_numpy(compute)


def test_a_failed_input_fails_only_what_derives_from_it():
    block = Block()
    failed = aa.apply(lambda x: 1 / 0, block.x, shape=block.x.shape, dtype=np.float32)
    y = block.layer(block.x, 0)
    z = nn.relu(y + failed)
    with pytest.raises(ZeroDivisionError):
        z.wait_to_read().result()
    assert_as_numpy(lambda: y if aa.configure()["onednn"] else block.layer(block.x, 0))


def test_a_failure_inside_a_chain_follows_the_data(monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr(layers, "pool", exhausted)
    block = Block()
    y = block.layer(block.x, 0)
    bad, good = nn.relu(block.layer(y, 1) + nn.max_pool2d(y, 1)), nn.relu(y)
    worse = nn.relu(nn.max_pool2d(y, 1) + block.layer(y, 1))
    for failed in (bad, worse):
        with pytest.raises(MemoryError) as caught:
            failed.wait_to_read().result()
        assert "max_pool2d" in "".join(caught.value.__notes__)
    np.testing.assert_array_equal(good.numpy().result(), np.maximum(y.numpy().result(), 0))


async def test_a_chain_stops_when_nobody_wants_its_result(gate, monkeypatch, convolutions):
    loop, started, convolve = asyncio.get_running_loop(), asyncio.Event(), layers.convolve

    def held_up(*arguments):
        loop.call_soon_threadsafe(started.set)
        gate.wait()
        return convolve(*arguments)

    monkeypatch.setattr(layers, "convolve", held_up)
    y = (await asyncio.to_thread(Block))()
    await started.wait()
    del y
    gate.set()
    await aa.wait_all()
    assert len(convolutions) == 1


def test_a_chain_frees_each_value_after_its_last_use():
    aa.configure(pool_bytes=0)
    x, weight = ready(1, 16, 64, 64), ready(16, 16, 1, 1)
    tracemalloc.start()
    try:
        for _ in range(30):
            x = nn.conv2d(x, weight)
        x.wait_to_read().result()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * x.nbytes


def test_gradients_see_every_intermediate():
    def gradients():
        block = Block()
        for each in (block.x, *block.weights):
            each.attach_grad()
        with aa.autograd.record():
            loss = aa.sum(aa.square(block()))
        loss.backward().result()
        return [block.x.grad, *(weight.grad for weight in block.weights)]

    assert_as_numpy(gradients)
