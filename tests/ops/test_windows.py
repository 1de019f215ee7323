"""Sliding windows: views whose elements overlap."""

import pickle

import numpy as np
import pytest

import aarray as aa
from tests.support.cuda import gpu, sim  # noqa: F401

START = np.random.default_rng(0).normal(size=(4, 6))
VIEWS = [
    lambda w, x: w(x, (2, 3)),
    lambda w, x: w(x[::-1, 1::2], 2, 0),
    lambda w, x: w(x.reshape(-1), 6)[::4],
    lambda w, x: w(x.reshape(-1)[:9], 4),  # As many elements as `x` has.
    lambda w, x: w(x, 3, 1)[[0, 2, 2]],
    lambda w, x: w(w(x.T, 3, 0), 2, -1),
    lambda w, x: w(x, 0, 1),
]
windows, numpys = (module.lib.stride_tricks.sliding_window_view for module in (aa, np))


@pytest.mark.parametrize("kind", ["plain", "layout", "gpu"])
def test_operators_read_them(kind, path, request):
    x = aa.asarray(START, device=request.getfixturevalue("gpu") if kind == "gpu" else "cpu")
    x = x.to_layout("Ba4b") if kind == "layout" else x
    for view in VIEWS:
        for use in (
            lambda y: y,
            lambda y: (y * 2).sum(-1),
            lambda y: y @ y.mT,
            lambda y: y.ravel(),
        ):
            found = use(view(windows, x)).numpy().result()
            np.testing.assert_allclose(found, use(view(numpys, START)))


def test_they_see_later_writes_and_take_none():
    x = aa.arange(3)
    y = windows(x, 2)
    x += 1
    assert (
        y.tolist().result() == pickle.loads(pickle.dumps(y)).tolist().result() == [[1, 2], [2, 3]]
    )
    with pytest.raises(ValueError, match="read-only"):
        y[0] = 0
    with pytest.raises(ValueError, match="share elements"):
        windows(aa.ones(3), 2).attach_grad()


@pytest.mark.parametrize("view", VIEWS)
def test_an_element_gets_the_gradient_of_every_window(view):
    positions = view(numpys, np.arange(START.size).reshape(START.shape))
    weights = np.random.default_rng(1).normal(size=positions.shape)
    summed = np.bincount(positions.ravel(), weights.ravel(), START.size).reshape(START.shape)
    x = aa.asarray(START)
    x.attach_grad()
    with aa.autograd.record():
        first = aa.autograd.grad((view(windows, x) ** 2 * weights).sum(), x, create_graph=True)
        total = first.sum()
    np.testing.assert_allclose(first.numpy().result(), 2 * START * summed)
    np.testing.assert_allclose(aa.autograd.grad(total, x).numpy().result(), 2 * summed)


@pytest.mark.parametrize("view", VIEWS)
def test_compiled_functions_make_and_take_them(view, path):
    inside = aa.compile(lambda x: view(windows, x + 1) * 2)
    outside = aa.compile(lambda y: (y + 1) * 2)
    for start in (START, -START, START * 3):
        x = aa.asarray(start)
        for found in (inside(x), outside(view(windows, x))):
            np.testing.assert_allclose(found.numpy().result(), (view(numpys, start) + 1) * 2)


def test_windows_of_an_arrays_size_do_not_cover_it():
    x = aa.zeros(24)
    assert not x.var.is_covered_by(windows(x[:9], 4)._view)


@pytest.mark.parametrize("window", [4, (1, 1), -1])
def test_a_window_must_fit(window):
    with pytest.raises(ValueError, match="sliding_window_view"):
        windows(aa.ones(3), window)
