import math

import numpy as np
import pytest

import aarray as aa
from aarray.optim import clip_grad_norm
from tests.support.checks import values


@pytest.mark.parametrize("stype", ["default", "row_sparse", "csr"])
@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (math.inf, 12)])
def test_all_are_scaled_by_their_joint_norm(order, norm, stype):
    a, b = aa.asarray([[0.0, 0], [3, -12]]).tostype(stype), aa.asarray([4j])
    grads = {"a": a, "none": None, "b": b, "zeros": aa.zeros((2, 2)).tostype(stype)}
    clipped, found = clip_grad_norm(grads, 2, order)
    assert values(found) == pytest.approx(norm)
    assert [*clipped] == [*grads] and clipped["none"] is None and clipped["a"].stype == stype
    for name in "ab":
        np.testing.assert_allclose(values(clipped[name]), values(grads[name]) * 2 / norm, 1e-6)
    (same,), _ = clip_grad_norm([a], 100, order)
    assert values(same).tolist() == [[0, 0], [3, -12]]


def test_the_norm_of_float16_does_not_overflow():
    (clipped,), norm = clip_grad_norm([aa.full(4, 60_000, "float16")], 1)
    assert (values(norm), clipped.dtype, values(clipped).tolist()) == (
        120_000,
        "float16",
        [0.5] * 4,
    )


def test_no_gradients_have_a_norm_of_zero():
    clipped, norm = clip_grad_norm([None], 1)
    assert (clipped, values(norm)) == ([None], 0)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_norm_that_is_not_finite_can_stop_the_step(bad, mode):
    w = aa.ones(2)
    clipped, _ = clip_grad_norm([aa.asarray([1, bad])], 1, error_if_nonfinite=True)
    with pytest.raises(FloatingPointError, match=f"norm is {bad}"):
        aa.optim.SGD([w]).step(clipped).result()
    assert values(w).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda g: clip_grad_norm(g, 1), TypeError, "a list or a dict"),
        (lambda g: clip_grad_norm([g], -1), ValueError, "max_norm"),
        (lambda g: clip_grad_norm([g], 1, 0), ValueError, "norm_type"),
        (lambda g: clip_grad_norm([g > 0], 1), TypeError, "gradient 0.*bool"),
        (lambda g: clip_grad_norm({"w": [1.0]}, 1), TypeError, "'w' must be an Array"),
    ],
)
def test_mistakes_are_named_at_the_call(call, error, text):
    with pytest.raises(error, match=text):
        call(aa.ones(2))
