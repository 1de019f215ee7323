"""Loops that read and write an array a row at a time."""

import tracemalloc

import numpy as np
import pytest

import aarray as aa
from aarray import autograd
from tests.support.leaves import leaf

WIDTH = 3


def by_view(out, k, w):
    out[k] = w * w


def added(out, k, w):
    out[k] += w * w


def scaled(out, k, w):
    out[k] *= w


def from_the_last_row(out, k, w):
    out[k] = out[k - 1] * 0.5 + w * w


def moved(out, k, w):
    out[k] = out[k - 1]
    out[k - 1, ::-1] = w * w


def by_index(out, k, w):
    out[[k, k]] = w * w


def added_by_index(out, k, w):
    out[[k]] += w * w


def from_picked_rows(out, k, w):
    out[k] = (out[[k - 1, 0, 0]] * w).sum(axis=0) * 0.25


def by_index_in_a_view(out, k, w):
    out.T[:, [k]] = out[::-1][[k]].T * w[:, None]


def by_mask(out, k, w):
    mask = np.arange(len(out)) == k
    out[mask] = out[mask] * w


def by_mask_in_a_row(out, k, w):
    out[k][np.arange(len(w)) == 1] = (w * w)[0]


def with_the_whole(out, k, w):
    out[k] = (out + 1).sum(axis=0) * w * 0.1


#: The steps whose cost does not grow with the number of rows, as a mask of rows does.
ROWWISE = [
    *(by_view, added, scaled, from_the_last_row, moved, by_index, added_by_index),
    *(from_picked_rows, by_index_in_a_view, by_mask_in_a_row),
]


def loss(step, w, start):
    out = start * w
    for k in range(len(start)):
        step(out, k, w)
    return (out * out).sum()


def differences(function, at):
    steps = np.eye(len(at)) * 1e-4
    return np.array([(function(at + h) - function(at - h)) / 2e-4 for h in steps])


@pytest.mark.parametrize("step", [*ROWWISE, by_mask, with_the_whole])
def test_first_and_second_orders(step, mode):
    rng = np.random.default_rng(0)
    at, start = rng.uniform(0.5, 1, WIDTH), rng.uniform(0.5, 1, (5, WIDTH))

    def first(at):
        return differences(lambda w: loss(step, w, start), at)

    w = leaf(at)
    with autograd.record():
        y = loss(step, w, aa.asarray(start))
        gradient = autograd.grad(y, w, create_graph=True)
        total = gradient.sum()
    np.testing.assert_allclose(gradient.numpy().result(), first(at), rtol=1e-5)
    second = autograd.grad(total, w, retain_graph=True).numpy().result()
    np.testing.assert_allclose(second, differences(lambda w: first(w).sum(), at), rtol=1e-4)
    np.testing.assert_allclose(autograd.grad(y, w).numpy().result(), first(at), rtol=1e-5)


def test_a_gradient_that_is_asked_for_is_not_changed_by_earlier_writes():
    w = leaf([1.0, 2.0])
    with autograd.record():
        out = aa.zeros((2, 2))
        out[0] = w
        out[[1]] = w * 2
        y = (out[0] * 3).sum() + out[1].sum()
    found = autograd.grad(y, [out, w])
    assert [x.tolist().result() for x in found] == [[[3, 3], [1, 1]], [5, 5]]


def test_picking_from_a_view_that_repeats_elements():
    w = leaf([1.0, 2.0])
    with autograd.record():
        y = aa.broadcast_to(w, (3, 2))[[0, 1, 1, 2], [0, 0, 1, 0]].sum()
    assert autograd.grad(y, w).tolist().result() == [3, 1]


def test_picking_from_foreign_memory_whose_rows_overlap():
    w = aa.asarray(np.lib.stride_tricks.sliding_window_view(np.ones(3), 2), copy=False)
    w.attach_grad()
    with autograd.record():
        y = w[[0]].sum()
    assert autograd.grad(y, w).tolist().result() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("writes", [False, True])
def test_indices_that_were_overwritten_are_refused(writes):
    w, indices = leaf([1.0, 2.0]), aa.asarray([0])
    with autograd.record():
        out = w * 2
        if writes:
            out[indices] = 0
        y = (out if writes else out[indices]).sum()
    indices += 1
    with pytest.raises(aa.AarrayError, match="overwritten"):
        y.backward()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("step", ROWWISE)
def test_few_operations_make_or_pass_over_the_whole_array(step, order):
    def wholes(rows):
        w, sizes = leaf(np.ones(16)), []
        with autograd.record():
            y = loss(step, w, aa.ones((rows, 16), "float64"))
            if order == 2:
                y = autograd.grad(y, w, create_graph=True).sum()

        def note(finished):
            if not finished.name.startswith("scatter"):  # Those show all of their target.
                sizes.extend(x.size for x in finished.outputs if x is not None)

        with aa.monitor(note):
            y.backward().result()
        return sum(size >= rows * 16 for size in sizes)

    assert 0 < wholes(8) == wholes(16)


def test_the_backward_pass_takes_a_few_copies():
    w = leaf(np.ones(2048, np.float32))
    with autograd.record():
        out = aa.zeros((256, 2048))
        for k in range(256):
            out[k] = w * 2
        y = out.sum()
    y.item().result()
    tracemalloc.start()
    try:
        y.backward().result()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * out.nbytes
    assert set(w.grad.tolist().result()) == {512}
