"""Operators on arrays whose shapes depend on data still to come."""

import array
import asyncio
import collections
import gc
import threading

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import assert_matches
from tests.support.dtype_rules import DTYPES, kind
from tests.support.operators import CASES, arguments, run

VALUES = np.array([3.0, -1.0, 4.0, -1.0, 5.0, 9.0, -2.0, 6.0], np.float32)
KEYS = np.array([0, 1, 1, 2, 0, 2, 2, 1])


@pytest.fixture
def defer():
    aa.configure(unknown_shapes="defer")


def held_up(values, gate):
    x = aa.asarray(values)
    aa.engine.push(gate.wait, writes=[x.var])
    return x


def positive(gate):
    x = held_up(VALUES, gate)
    return x[x > 0]


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, x, k: x[x > 0].mean(),
        lambda xp, x, k: xp.percentile(x[k == 1], [25, 75]),
        lambda xp, x, k: xp.unique(x).sum(),
        lambda xp, x, k: xp.bincount(k, x) / xp.bincount(k),
        lambda xp, x, k: (x - x[x > 0].mean()) / x[x > 0].std(),
        lambda xp, x, k: x[x > 0] @ x[x > 0] ** 2,
        lambda xp, x, k: xp.unique(k)[xp.bincount(k).argmax()],
        lambda xp, x, k: x[x > 0][x[x > 0] < 6],
        lambda xp, x, k: xp.array([x[k == 0].max(), x[k == 1].max()]),
        lambda xp, x, k: xp.concatenate([x[x < 0], np.ones(2, "f"), x]),
        lambda xp, x, k: xp.histogram(x[x > 0], 3)[0],
        lambda xp, x, k: k.astype(xp.uint8)[x > 0] < 300,
        lambda xp, x, k: np.median(x[x > 0]),
        lambda xp, x, k: xp.where(x > 0)[0][-1],
        lambda xp, x, k: xp.where(x[x > 0] * 2 > 7)[0],
        lambda xp, x, k: xp.nonzero(x.reshape(4, 2)[k[:4] == 1] > 0)[1],
        lambda xp, x, k: x.reshape(2, 4)[:, k[:4] == 1][1, 0],
        lambda xp, x, k: xp.unique(x)[0],
        lambda xp, x, k: xp.bincount(k)[1],
        lambda xp, x, k: xp.unique(k, return_counts=True)[1][np.int64(1)],
        lambda xp, x, k: xp.argwhere(x < 0)[1, 0],
        lambda xp, x, k: x[xp.flatnonzero(k == 2)][0],
        lambda xp, x, k: xp.gradient(x[x > 0]),
        lambda xp, x, k: xp.r_[0, x[x > 0], 1:3],
        lambda xp, x, k: x[x > 0].flatten(),
        lambda xp, x, k: xp.subtract.outer(x[x > 0], x[x < 0]),
        lambda xp, x, k: xp.add(x[x > 0], 1, dtype="float64"),
        lambda xp, x, k: xp.logical_and.reduce([x > 0, k > 0]),
    ],
)
async def test_an_operator_queues(defer, gate, compute):
    result = compute(aa, held_up(VALUES, gate), held_up(KEYS, gate))
    snapshot = result.numpy()
    assert not result.is_ready
    gate.set()
    np.testing.assert_allclose(await snapshot, compute(np, VALUES, KEYS), rtol=1e-6)


async def test_its_place_is_taken_at_the_call(defer, gate):
    weights, host, listed = aa.ones(5), np.ones(5, "f"), [1.0] * 5
    totals = [aa.dot(positive(gate), each) for each in (weights, host, listed)]
    weights += 1
    host += 1
    listed[0] = 100.0
    gate.set()
    assert [await total.item() for total in totals] == [27, 27, 27]


@pytest.mark.parametrize(
    "make",
    [
        collections.deque,
        bytearray,
        lambda v: array.array("i", v),
        lambda v: memoryview(bytearray(v)),
    ],
)
async def test_any_sequence_counts_with_its_value_at_the_call(defer, gate, make):
    weights = make([1] * 5)
    total = aa.dot(positive(gate), weights)
    weights[0] = 100
    gate.set()
    assert await total.item() == 27


async def test_a_row_is_a_view_so_it_blocks(defer, gate):
    x = held_up(VALUES, gate).reshape(4, 2)
    with pytest.raises(aa.BlockingWarning):
        x[x[:, 0] > 0][0]


async def test_a_missing_element_is_raised_at_the_wait(defer, gate):
    missing = positive(gate)[5]
    gate.set()
    with pytest.raises(IndexError):
        await missing


async def test_a_mismatch_is_raised_at_the_wait_with_its_line(defer, gate):
    wrong = positive(gate) + aa.ones(3)
    derived = wrong.sum()
    gate.set()
    for x in (wrong, derived):
        with pytest.raises(ValueError, match=r"\(5,\).*\(3,\)") as caught:
            await x
        assert __file__ in caught.value.__notes__[-1]


async def test_the_errstate_of_the_call_counts(defer, gate):
    with np.errstate(divide="raise"):
        y = positive(gate) / 0
    gate.set()
    with pytest.raises(FloatingPointError):
        await y


async def test_what_needs_no_shape_keeps_its_dtype(defer, gate):
    assert aa.unique(positive(gate)).dtype == aa.float32


async def test_an_unreachable_result_is_dropped(defer, gate):
    before = aa.stats()["dropped"]
    positive(gate).mean()
    gc.collect()
    gate.set()
    await aa.wait_all()
    assert aa.stats()["dropped"] >= before + 3


@pytest.mark.parametrize("setting", ["block", "defer"])
@pytest.mark.parametrize(
    ("name", "blocking"),
    [
        ("shape", lambda x: x.shape),
        ("len", len),
        ("gradient", lambda x: aa.gradient(aa.trim_zeros(x))),
        (r"x\[...\]", lambda x: x[:2]),
        (r"x\[...\] = ...", lambda x: x.__setitem__(0, 1)),
        ("add", lambda x: x.__iadd__(1)),
        ("sum", lambda x: aa.sum(x, out=aa.zeros(()))),
        ("reshape", lambda x: np.reshape(x, (-1, 1))),
    ],
)
async def test_shapes_views_and_writes_still_block(gate, setting, name, blocking):
    aa.configure(unknown_shapes=setting)
    with pytest.raises(aa.BlockingWarning, match=f'^`{name}` blocks.*unknown_shapes="defer"'):
        blocking(positive(gate))


@pytest.mark.parametrize(
    ("name", "blocking"),
    [("mean", lambda x: x.mean()), ("multiply", lambda x: 2 * x), ("median", np.median)],
)
async def test_by_default_an_operator_blocks_and_the_warning_names_it(gate, name, blocking):
    with pytest.raises(aa.BlockingWarning, match=f"^`{name}` blocks.*aa.configure"):
        blocking(positive(gate))


def test_a_recorded_array_keeps_its_gradient(defer):
    x = aa.asarray(VALUES)
    x.attach_grad()
    aa.configure(mode="shuffled")
    with aa.autograd.record():
        y = x[x > 0].mean()
    y.backward()
    np.testing.assert_allclose(x.grad, (VALUES > 0) / 5)


WRITES = "add_at copyto fill_diagonal put_along_axis nn.batch_norm"
VIEWS = """array_split ascontiguousarray atleast_1d atleast_2d broadcast_arrays broadcast_to diag
    diagonal expand_dims flip fliplr flipud hsplit linalg.diagonal linalg.matrix_transpose
    matrix_transpose meshgrid moveaxis permute_dims ravel reshape split squeeze swapaxes unstack
    vsplit ix_ lib.stride_tricks.sliding_window_view"""
CASES_THAT_SLICE = "argpartition partition"
SHAPES = "ndim shape size nonzero unravel_index where"
DRAWS = "nn.dropout random.normal random.uniform"
OTHERS = "image.decode sparse.csr_array sparse.retain sparse.row_sparse_array"
MAY_BLOCK = {*" ".join([WRITES, VIEWS, CASES_THAT_SLICE, SHAPES, DRAWS, OTHERS]).split()}


def leaves(value):
    return (
        [x for each in value for x in leaves(each)] if isinstance(value, tuple | list) else [value]
    )


def assert_same(case, given, found):
    expected = run(case, given, aa.asarray)
    assert type(found) is type(expected), case.name
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        if isinstance(theirs, aa.Array):
            assert_matches(ours, np.asarray(theirs), theirs.dtype, case.tolerance, case.name)


async def test_every_other_operator_queues_and_gives_the_same(defer):
    blocked = set()
    for case in CASES:
        kinds = [t for t in DTYPES if kind(t) in case.kinds and kind(t) in case.only]
        dtype = np.dtype("f") if np.dtype("f") in kinds else kinds[-1]
        given, gate = arguments(case, case.shapes[0], dtype), threading.Event()
        closed = held_up(0, gate)
        with np.errstate(all="ignore"):
            try:
                found = run(case, given, lambda host, x=closed: aa.apply(lambda _: host, x))
            except aa.BlockingWarning:
                blocked.add(case.name)
                continue
            finally:
                gate.set()
            await asyncio.to_thread(assert_same, case, given, found)
    assert blocked <= MAY_BLOCK
