"""Calls on arrays for Ctrl-C to land in, and what must be true of the arrays afterwards."""

import io
import pickle
from contextlib import suppress

import numpy as np

import aarray as aa
from tests.support.waiting import PATIENCE


class Arrays:
    """`bystander` is only read. The others are written, by calls that each add one."""

    def __init__(self, size):
        self.bystander = aa.asarray(np.arange(size, dtype=np.float32))
        self.counter, self.held = aa.zeros(size), aa.zeros(size)
        self.pair = [aa.zeros(size), aa.zeros(size)]
        self.laid = aa.zeros((4, size // 4)).to_layout("ba")
        self.leaf = aa.ones(size)
        self.leaf.attach_grad()
        self.counted = 0

    def check(self):
        values = read(self.bystander * 2)
        assert (values == 2 * np.arange(values.size)).all()
        # The call that was interrupted took effect, or did not.
        (count,) = set(read(self.counter))
        assert count in (self.counted, self.counted + 1)
        self.counted = count
        assert len({*read(self.pair[0]), *read(self.pair[1])}) == 1
        for x in (self.held, self.laid):
            with suppress(aa.AarrayError):  # As after any exception inside a write hold.
                assert len(set(read(x).flat)) == 1
            x[...] = 0
            assert not read(x).any()
        assert self.laid.layout == aa.Layout("ba")
        assert self.laid._chunk.layout == aa.Layout("ba")
        assert not aa.autograd.is_recording()
        differentiate(self)
        assert (read(self.leaf.grad) == 2).all()


def read(x):
    return x.numpy().result(PATIENCE)


def count(arrays):
    arrays.counter += 1
    arrays.counted += 1


def hold(x):
    with x.write() as values:
        values += 1


def differentiate(arrays):
    with aa.autograd.record():
        y = aa.sum(arrays.leaf * arrays.leaf)
    y.backward()


def in_blocks(arrays):
    with aa.scope(), aa.priority(1), aa.default_device("cpu"):
        arrays.bystander + 1


CALLS = {
    "count": count,
    "chain": lambda arrays: float(aa.sum(aa.tanh(arrays.bystander * 2 + 1))),
    "discard": lambda arrays: aa.exp(-arrays.bystander) is None,
    "assign": lambda arrays: aa.assign(arrays.pair, [arrays.bystander * 0 + 1] * 2, req="add"),
    "hold": lambda arrays: hold(arrays.held),
    "hold a layout": lambda arrays: hold(arrays.laid),
    "snapshot": lambda arrays: np.asarray(arrays.bystander + 1),
    "pickle": lambda arrays: pickle.dumps(arrays.bystander),
    "apply": lambda arrays: aa.apply(np.sort, arrays.bystander).shape,
    "draw": lambda arrays: aa.random.normal(size=arrays.counter.shape).numpy().result(),
    "save": lambda arrays: aa.save(io.BytesIO(), arrays.counter, format="npy").result(),
    "blocks": in_blocks,
    "backward": differentiate,
}
