"""Optimisers on a GPU."""

import math

import pytest

import aarray as aa
from tests.optim import problems
from tests.optim.problems import SETTINGS, assert_close, by_formula, trained
from tests.support.checks import values


@pytest.mark.parametrize(("at", "dtype"), [(2, "float32"), (6, aa.bfloat16)])
def test_dense_and_lazy_steps_match_the_cpus(at, dtype, gpu):
    (name, options), (start, steps) = SETTINGS[at], problems.problem(dtype)
    given = name, options, start[1:2], [grads[1:2] for grads in steps]
    assert_close(trained(*given, gpu), by_formula(*given), dtype)
    with aa.default_device(gpu):  # Where a compiled function puts its NumPy arguments.
        assert_close(trained(*given, gpu, aa.compile), by_formula(*given), dtype)

    table, rows, dense = problems.row_problem(dtype)
    found, expected = (
        trained(name, options | {"lazy": True}, [table], problems.row_gradients(rows, dense, x), x)
        for x in (gpu, "cpu")
    )
    assert_close(found, [expected[0].astype(float)], dtype)


def test_clipping_failures_and_state(gpu, tmp_path):
    w = aa.zeros((2, 2), device=gpu)
    optimiser = aa.optim.SGD([w], 1, momentum=0.5, lazy=True)

    def step(last):
        g = aa.sparse.row_sparse_array(([[3.0, last]], [1]), (2, 2), device=gpu)
        return optimiser.step(aa.optim.clip_grad_norm([g], 2.5, error_if_nonfinite=True)[0])

    step(4.0)
    with pytest.raises(FloatingPointError):
        step(math.nan).result()
    aa.save(tmp_path / "state.npz", optimiser.state_dict())
    optimiser = aa.optim.SGD([w], 0, momentum=0.5, lazy=True)
    optimiser.load_state_dict(aa.load(tmp_path / "state.npz").result())
    step(4.0)
    assert values(w).ravel() == pytest.approx([0, 0, -3.75, -5])
    with pytest.raises(aa.DeviceError):
        optimiser.step([aa.ones((2, 2))])
    with pytest.raises(aa.DeviceError):
        aa.optim.SGD([w, aa.ones(2)])
