"""Whole training steps: forward, backward and the update."""

from collections.abc import AsyncIterator, Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

import aarray as aa
from benchmarks.harness import Row, check, extra_memory, listed, race, speed

WIDTHS, BATCH, RATE = (784, 512, 512, 10), 256, 0.01


def perceptron_in_aarray(start: list[np.ndarray], images: Any, labels: Any) -> Callable[[], Any]:
    parameters = [aa.asarray(values) for values in start]
    for parameter in parameters:
        parameter.attach_grad("null")
    images, labels = aa.asarray(images), aa.asarray(labels)

    @aa.compile
    def train(images: aa.Array, labels: aa.Array) -> aa.Array:
        with aa.autograd.record():
            x = images
            for layer in range(0, len(parameters), 2):
                x = aa.nn.linear(aa.nn.relu(x) if layer else x, *parameters[layer : layer + 2])
            loss = aa.nn.cross_entropy(x, labels)
        aa.assign(parameters, aa.autograd.grad(loss, parameters, head=-RATE), req="add")
        return loss

    async def step() -> aa.Array:
        await train(images, labels)
        return parameters[-1]

    return step


def perceptron_in_torch(start: list[np.ndarray], images: Any, labels: Any) -> Callable[[], Any]:
    parameters = [torch.tensor(values, requires_grad=True) for values in start]
    images, labels = torch.tensor(images), torch.tensor(labels)
    optimiser, functional = torch.optim.SGD(parameters, RATE, fused=True), torch.nn.functional

    def step() -> Any:
        optimiser.zero_grad()
        x = images
        for layer in range(0, len(parameters), 2):
            x = functional.linear(x.relu_() if layer else x, *parameters[layer : layer + 2])
        functional.cross_entropy(x, labels).backward()
        optimiser.step()
        return parameters[-1].detach()

    return step


def sparse_step(rows: int) -> Callable[[], Any]:
    """Halve 256 random rows by gradient descent, and give what each was multiplied by."""
    table, rng = aa.ones((rows, 16)), np.random.default_rng(0)
    table.attach_grad("null")

    async def step() -> aa.Array:
        picks = aa.asarray(np.arange(256) * (rows // 256) + rng.integers(rows // 256, size=256))
        with aa.autograd.record():
            before = aa.nn.embedding(picks, table, sparse=True)
            loss = (before * before).sum()
        await aa.assign([table], [aa.autograd.grad(loss, table, head=-0.25)], req="add")
        return table[picks, 0] / before[:, 0]

    return step


async def sparse_rows() -> AsyncIterator[Row]:
    steps, halves = {"10⁵": sparse_step(10**5), "10⁷": sparse_step(10**7)}, np.full(256, 0.5)
    times = await race(steps, halves, rounds=301)
    work, ratio = "A sparse training step of 256 rows of 16", times["10⁷"] / times["10⁵"]
    yield Row(work, "time for 10⁷ table rows ÷ that for 10⁵", ratio, listed(times), at_most=1.5)
    peak = await extra_memory(steps["10⁷"], halves)
    sizes = f"{peak / 1024:.0f} KiB beside 610 MiB"
    yield Row("The same, 10⁷ rows", "extra memory ÷ the table", peak / 64e7, sizes, at_most=0.01)


async def run() -> AsyncIterator[Row]:
    async for row in sparse_rows():
        yield row
    rng = np.random.default_rng(0)
    start = [
        rng.standard_normal(shape, np.float32) / inputs**0.5
        for inputs, outputs in pairwise(WIDTHS)
        for shape in ((outputs, inputs), outputs)
    ]
    batch = (
        rng.standard_normal((BATCH, WIDTHS[0]), np.float32),
        rng.integers(WIDTHS[-1], size=BATCH),
    )
    steps = {
        "aarray": perceptron_in_aarray(start, *batch),
        "PyTorch": perceptron_in_torch(start, *batch),
    }
    times = await race(steps, None, rounds=7, repeats=20)
    await check(await steps["aarray"](), steps["PyTorch"]().numpy(), 1e-3)  # After as many steps.
    yield speed("A training step of a 784-512-512-10 perceptron, batch 256", times, "PyTorch", 1)
