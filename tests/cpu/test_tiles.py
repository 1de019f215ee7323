import math
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aarray as aa
from aarray.backends.cpu import tiles
from aarray.core import dispatch
from aarray.core.operators import Elementwise
from aarray.ops.elementwise.typing_rules import ALL, promoted
from tests.support.arrays import KernelError, recorded_warnings
from tests.support.waiting import PATIENCE

SHAPES = [
    (5,),
    (8,),
    (9,),
    (257,),
    (1, 33),
    (33, 1),
    (3, 8),
    (3, 9),
    (40, 3),
    (2, 3, 5, 7),
    (0, 50),
]
LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-1],
    "stepped": lambda x: x[::2, 1::3],
    "inner": lambda x: x[1:-1, 1:-1, 1:-1],
    "column": lambda x: x[:, None, :, 2],
    "as bytes": lambda x: x[1:].view("uint8"),
}


def numbered(shape, dtype="int32"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


@pytest.fixture(params=[1, 4], ids=["smallest tiles", "largest tiles"])
def tile_size(request, tiny_tiles, monkeypatch):
    monkeypatch.setattr(tiles, "_growth", request.param)


@pytest.fixture
def probe():
    """Makes an elementwise function that reports each tile and returns it."""

    def make(report):
        op = Elementwise("probe", lambda xp, x: (report(x), x)[1], promoted(ALL))
        return lambda x: dispatch.elementwise(op, (x,))

    yield make
    dispatch.operators.ELEMENTWISE[:] = [
        op for op in dispatch.operators.ELEMENTWISE if op.name != "probe"
    ]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_element_is_computed_exactly_once(tile_size, shape):
    h = numbered(shape)
    x = aa.asarray(h)
    with recorded_warnings():
        x += x * 2 + 1
    assert_array_equal(x, 3 * h + 1)


@pytest.mark.parametrize(
    "shapes",
    [
        [(37, 5), (5,), ()],
        [(37, 1), (1, 11), (11,)],
        [(2, 1, 50), (3, 1), (1,)],
        [(3, 4, 5, 2), (4, 1, 2), (3, 1, 5, 1)],
        [(), (1, 1), (70,)],
    ],
    ids=str,
)
def test_operands_broadcast(tile_size, shapes):
    a, b, c = map(numbered, shapes)
    x, y, z = map(aa.asarray, (a, b, c))
    assert_array_equal((x * y + z) * (z - x), (a * b + c) * (c - a))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("wraps", [False, True])
def test_strided_inputs_and_outputs(tile_size, layout, wraps):
    source, expected, memory = numbered((6, 7, 9)), *np.ones((2, 6, 7, 9), "int32")
    x, y = aa.asarray(source, copy=not wraps), aa.asarray(memory, copy=not wraps)
    with recorded_warnings():
        for given, out in ((x, y), (source, expected)):
            layout(out)[...] -= layout(given) * 3 + 1
    assert_array_equal(y, expected)


def test_operands_broadcast_to_a_larger_output(tile_size):
    out = aa.zeros((9, 11), "float64")
    aa.add(aa.arange(11), 1, out=out)
    aa.multiply(aa.arange(9)[:, None], 100, out=out, req="add")
    assert_array_equal(out, np.arange(1, 12) + 100 * np.arange(9)[:, None])


def test_tiles_of_the_real_size_with_a_ragged_end():
    h = numbered((3, 300_007))
    x = aa.asarray(h)
    x[:, 1:] += x[:, :-1] * 2 - x[0, 1:]
    h[:, 1:] += h[:, :-1] * 2 - h[0, 1:]
    assert_array_equal(x, h)


def test_tiles_cover_the_array_and_stay_within_their_bounds(tile_size, probe):
    seen = []
    y = probe(lambda tile: seen.append(tile.copy()))(aa.asarray(numbered((1000,))))
    y.wait_to_read().result()
    assert sorted(np.concatenate(seen)) == list(range(1000))
    assert max(tile.nbytes for tile in seen) <= tiles.MAX_TILE_BYTES


def test_every_worker_takes_tiles(tiny_tiles, probe):
    aa.configure(workers=3)
    threads, everyone = set(), threading.Barrier(3)

    def meet(_tile):
        if threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            everyone.wait(PATIENCE)

    h = numbered((1000,))
    assert_array_equal(probe(meet)(aa.asarray(h)), h)
    assert len(threads) == 3


def test_an_error_in_one_tile_fails_the_output(tiny_tiles, probe):
    def refuse(tile):
        if 777 in tile:
            raise KernelError

    with pytest.raises(KernelError):
        np.asarray(probe(refuse)(aa.asarray(numbered((1000,)))))
