"""Every gradient rule on a GPU, against the CPU's."""

import numpy as np
import pytest

import aarray as aa
from tests.support import differences
from tests.support.checks import values
from tests.support.cuda import THOROUGH
from tests.support.gradient_problems import PROBLEMS, on

pytestmark = pytest.mark.filterwarnings("ignore:CuPy lacks")

#: A GPU draws other numbers than the CPU.
RANDOM = ("draws", "shuffles", "nn dropout")
DRAWING = [(name, x) for name, x in PROBLEMS if name.startswith(RANDOM)]
OTHERS = [(name, x) for name, x in PROBLEMS if name not in dict(DRAWING)]


def sampled(problems):
    """The simulation builds each kernel with c++, so it takes only some."""
    return [pytest.param(x, id=name) for name, x in problems[:: 1 if THOROUGH else 16]]


def gradients(device, function, operands):
    with aa.default_device(device):
        xs = differences.leaves(operands)
        with aa.autograd.record():
            y = differences.joined(function(*map(aa.copy, xs)))
        if y is None:
            return []
        found = differences.gradients(y, xs, differences.like(y, np.random.default_rng(0)))
    assert all(g.device == device for g in found)
    return [*map(values, found)]


@pytest.mark.parametrize("problem", sampled(OTHERS))
def test_gradients_match_the_cpus(problem, gpu):
    for function, operands in problem if THOROUGH else problem[:1]:
        found, expected = (gradients(device, function, operands) for device in (gpu, "cpu"))
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-7, 1e-9)


@pytest.mark.parametrize("problem", sampled(DRAWING))
def test_gradients_of_draws_match_differences(problem, gpu_by_default):
    for function, operands in problem:
        differences.check(on(aa.copy, function), operands, order=1)
