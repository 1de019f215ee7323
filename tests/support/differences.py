"""Comparing gradients with central differences, along a random direction."""

import numpy as np

import aarray as aa
from aarray.autograd import graph
from tests.support.checks import values

STEP = 1e-6


def like(x, rng):
    drawn = rng.standard_normal((2, *x.shape))
    return np.asarray(drawn[0] + 1j * drawn[1] if x.dtype.kind == "c" else drawn[0])


def floating(results):
    """The floating arrays among nested results."""
    if isinstance(results, list | tuple):
        return [y for each in results for y in floating(each)]
    return [results] if isinstance(results, aa.Array) and results.dtype.kind in "fc" else []


def leaves(operands):
    xs = [aa.asarray(x, copy=True) for x in operands]
    for x in xs:
        x.attach_grad()
    return xs


def joined(results):
    """One array, or None, so that a single pass serves all results."""
    ys = floating(results)
    return aa.concat(ys, None) if len(ys) > 1 else next(iter(ys), None)


def gradients(y, xs, head=None, create_graph=False):
    """Zeros for what was not recorded, which the differences must then bear out."""
    if graph.edge_of(y) is None:
        return [aa.zeros_like(x) for x in xs]
    return aa.autograd.grad(y, xs, head, create_graph=create_graph)


def check(function, operands, order=2):
    """`function` takes an array for each of `operands`, which are float64 or complex128."""
    rng = np.random.default_rng(order)
    xs = leaves(operands)
    with aa.autograd.record():
        y = joined(function(*xs))
    if y is None:
        return
    head, directions = like(y, rng), [like(x, rng) for x in xs]

    def loss(step):
        moved = [x + step * direction for x, direction in zip(operands, directions, strict=True)]
        return np.vdot(head, values(joined(function(*leaves(moved))))).real

    found = gradients(y, xs, head)
    assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in xs]
    terms = np.concatenate(
        [(values(g).conj() * d).real for g, d in zip(found, directions, strict=True)], None
    )
    expected = (loss(STEP) - loss(-STEP)) / (2 * STEP)
    assert abs(terms.sum() - expected) <= 1e-6 * (1 + abs(terms).sum()), (
        f"{terms.sum()} is not {expected}, with {order - 1} more orders to check"
    )

    def derivative(head, *xs):
        """The head is an operand too, since a later pass goes through it."""
        with aa.autograd.record():
            return gradients(joined(function(*xs)), xs, head, create_graph=True)

    if order > 1:
        check(derivative, [head, *operands], order - 1)
