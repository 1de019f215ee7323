"""Chains to fuse, and a check that they were."""

import random
from contextlib import contextmanager

import numpy as np

import aarray as aa
from tests.support.arrays import counted, recorded_warnings


@contextmanager
def fusing(count):
    """A block in which exactly `count` operations join the chain of an earlier one."""
    with recorded_warnings() as found, counted() as change:
        yield found
        aa.wait_all().result()
    assert change["fused"] == count


def values(*shape, seed=0):
    return np.random.default_rng(seed).uniform(1, 2, shape).astype(np.float32)


def softmax(xp, x):
    odds = xp.exp(x - x.max(-1, keepdims=True))
    return odds / odds.sum(-1)[..., None]


def standardised(xp, x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def random_program(xp, seed):
    """Rows, columns and vectors of one length, so that a wrong axis would still broadcast."""
    rng = random.Random(seed)
    shape = rng.choice([(6, 6), (3, 3, 3), (1, 9), (2, 1, 5)])
    arrays = [xp.asarray(values(*shape, seed=n).astype("f8")) for n in range(2)]
    arrays.append(xp.asarray(values(*shape[:-1], 1).astype("f8")))
    for _ in range(12):
        a, b, action = rng.choice(arrays), rng.choice(arrays), rng.randrange(6)
        fits = np.broadcast_shapes(a.shape, b.shape) == a.shape
        if action < 2:
            reduce = getattr(a, rng.choice(["sum", "mean", "max", "min"]))
            arrays.append(reduce(-1, keepdims=True) if action else reduce(-1)[..., None])
        elif action == 2 and fits:
            a += b
        elif action == 3:
            arrays.append(a[::-1] if rng.random() < 0.5 else a[..., :1])
        elif action == 4 and len(set(shape)) == 1:
            arrays.append(a + b.sum(-1))
        else:
            arrays.append(xp.tanh(a - b))
        if len(arrays) > 4:
            arrays.pop(rng.randrange(len(arrays)))
    return arrays
