"""What cannot be replayed is refused, with its line, and leaves nothing behind."""

import math
import types

import numpy as np
import pytest

import aarray as aa


def hold(x, rate):
    with aa.hold(read=[x]):
        pass


REFUSED = {
    "branch": (lambda x, rate: x if x[0] else -x, r"bool\(x\)"),
    "asarray": (lambda x, rate: np.asarray(x), "before any value exists"),
    "item": (lambda x, rate: x[0].item(), "before any value exists"),
    "masked shape": (lambda x, rate: x[x > 0].shape, "shape that depends on the data"),
    "branch on a float": (lambda x, rate: x if rate > 0 else -x, "'rate'.*static"),
    "float": (lambda x, rate: x * float(rate), "'rate'.*static"),
    "math": (lambda x, rate: x * math.sqrt(rate), "'rate'.*static"),
    "NumPy on a float": (lambda x, rate: x * np.sqrt(rate), "'rate'.*static"),
    "a NumPy float": (lambda x, rate: x * (rate / np.sqrt(2)), "'rate'.*static"),
    "text": (lambda x, rate: f"{rate:.2f}", "'rate'.*static"),
    "parameter": (lambda x, rate: aa.nn.dropout(x, rate), "'rate'.*static"),
    "hold": (hold, "before any value exists"),
    "push": (lambda x, rate: aa.engine.push(print), "before any value exists"),
    "seed": (lambda x, rate: aa.random.seed(1), "seeding"),
    "generator": (lambda x, rate: aa.random.Generator(1), "making a generator"),
}


@pytest.mark.parametrize(("fn", "message"), REFUSED.values(), ids=REFUSED)
def test_it_names_the_line_and_has_written_nothing(fn, message):
    @aa.compile
    def step(x, rate):
        x += 1
        return fn(x, rate)

    x = aa.zeros(3)
    with pytest.raises(aa.AarrayError, match=message) as caught:
        step(x, 0.5)
    assert "test_refusals.py:" in str(caught.value)
    assert x.tolist().result() == [0, 0, 0]


def test_an_async_function():
    async def forward(x):
        return x

    with pytest.raises(TypeError, match="plain function"):
        aa.compile(forward)


def test_an_array_that_outlives_the_function():
    model = types.SimpleNamespace(state=aa.zeros(3))

    @aa.compile
    def step(x):
        model.state = model.state + x

    with pytest.raises(aa.AarrayError, match=r"test_refusals\.py:.*outlives.*aa\.assign"):
        step(aa.ones(3))
    with pytest.raises(aa.AarrayError, match="never computed"):
        model.state.numpy().result()


def test_a_change_to_a_list_that_it_was_given():
    with pytest.raises(aa.AarrayError, match="changes a list"):
        aa.compile(lambda cache, x: cache.append(x))([], aa.ones(1))


def test_a_snapshot_taken_inside():
    weights = aa.serve.Weights({"w": aa.ones(2)})
    with pytest.raises(aa.AarrayError, match="pass it as an argument"):
        aa.compile(lambda x: x * weights.snapshot()["w"])(aa.ones(2))


@pytest.mark.parametrize("later", [3, aa.ones(2)], ids=["number", "array"])
def test_shuffled_mode_finds_python_state_that_changes(later):
    state = {"by": 2 if isinstance(later, int) else aa.ones(2)}
    scale = aa.compile(lambda x: x * state["by"])
    aa.configure(mode="shuffled")
    assert scale(aa.ones(2)).tolist().result() == scale(aa.ones(2)).tolist().result()
    state["by"] = later
    with pytest.raises(aa.AarrayError, match=r"multiply at .*test_refusals\.py.*Python state"):
        scale(aa.ones(2))


def test_a_change_to_an_ndarray_that_it_closes_over():
    scratch = np.zeros(2)

    @aa.compile
    def step(x):
        for value in (1, 2):
            scratch[:] = value
            x = x + scratch
        return x

    with pytest.raises(aa.AarrayError, match=r"changes the NumPy array .*test_refusals\.py"):
        step(aa.zeros(2))


def test_a_float_that_was_kept():
    kept = []
    aa.compile(lambda rate: kept.append(rate))(2.0)
    for use in (lambda x, other: x * kept[0], aa.compile(lambda x, other: x * kept[0])):
        with pytest.raises(aa.AarrayError, match="'rate' was kept"):
            use(aa.ones(2), 7.0)
