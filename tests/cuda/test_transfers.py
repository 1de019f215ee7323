"""Copies between devices, and calls that mix them."""

import itertools
import pickle

import numpy as np
import pytest

import aarray as aa
from tests.cuda import standin
from tests.support.arrays import counted
from tests.support.cuda import ready, until_launched

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6) % 5
HOSTS = ["cpu", "cpu_pinned", "cpu_shared"]
PAIRS = [
    pair
    for pair in itertools.permutations([*HOSTS, "cuda:0", "cuda:1"], 2)
    if not set(pair) <= set(HOSTS)
]


@pytest.fixture(params=PAIRS, ids=" to ".join)
def pair(request, gpu):
    if not set(request.param) <= set(aa.__array_namespace_info__().devices()):
        pytest.skip("this machine lacks one of the devices")
    return request.param


def same(x, expected):
    np.testing.assert_array_equal(x.numpy().result(), expected, strict=True)


def test_dense_arrays_move(pair):
    origin, place = pair
    x = aa.asarray(VALUES, device=origin)
    for pick in (lambda x: x, lambda x: x.T[::-2], lambda x: x[1, 2], lambda x: x[:0]):
        moved = pick(x).to_device(place)
        assert moved.device == place
        same(moved, pick(VALUES))
    same(aa.astype(x, aa.bfloat16, device=place), VALUES.astype(aa.bfloat16))

    target, expected = aa.ones((4, 6), aa.float64, device=place), np.ones((4, 6))
    aa.copyto(target[::2], x[1])
    aa.copyto(target[1], x[0, 3])
    expected[::2], expected[1] = VALUES[1], VALUES[0, 3]
    same(target, expected)


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_sparse_arrays_move(pair, stype):
    origin, place = pair
    sparse = aa.asarray(VALUES).tostype(stype)
    if origin != "cpu_shared":
        x = sparse.to_device(origin)
        same(aa.copyto(aa.ones((4, 6), device=place), x), VALUES)
    if place != "cpu_shared":
        empty = aa.sparse.zeros(stype, (4, 6), device=place)
        same(aa.copyto(empty, aa.asarray(VALUES, device=origin)), VALUES)
    if "cpu_shared" not in pair:
        for rows in (slice(None), slice(1, 3)):
            moved = x[rows].to_device(place)
            assert (moved.stype, moved.device) == (stype, place)
            same(moved, VALUES[rows])


def test_values_come_and_go_through_the_host(gpu):
    x, out = aa.zeros((4, 6), device=gpu), np.zeros((6, 4))
    x.copy_from(VALUES.astype(">f8"))
    x[0].copy_from(np.float32(7))
    expected = np.concatenate([np.full((1, 6), 7, np.float32), VALUES[1:]])
    x.numpy(out=out.T).result()
    np.testing.assert_array_equal(out.T, expected)
    assert (float(x[0, 0]), x[1, 1].item().result(), 7 in x) == (7, 2, True)
    assert repr(x[0, :2]) == "Array([7., 7.], dtype=float32, device='cuda:0')"
    assert aa.nonzero(x[1])[0].tolist().result() == np.nonzero(expected[1])[0].tolist()
    for original in (x, x.to_device("cpu").tostype("csr").to_device(gpu)):
        copy = pickle.loads(pickle.dumps(original))
        assert (copy.device, copy.stype) == (gpu, original.stype)
        same(copy, expected)


def test_ordinary_memory_is_copied_with_no_wait_on_the_launching_threads(sim):
    with standin.counted() as counts:
        with sim.paused():
            results = [aa.asarray(VALUES + at, device="cuda:0").T.to_device("cpu") for at in (0, 1)]
            until_launched()
        for at, result in enumerate(results):
            same(result, VALUES.T + at)
    assert counts.waited == []


def test_large_copies_go_by_pieces_through_a_bounded_amount_of_pinned_memory(sim, monkeypatch):
    monkeypatch.setattr("aarray.backends.cuda.staging.SLAB_BYTES", 1024)
    hosts = [np.arange(size, dtype=dtype) for size in (3, 5000, 7) for dtype in ("i1", "c16")]
    results = [aa.asarray(host, device="cuda:0")[::-1].to_device("cpu") for host in hosts]
    for host, result in zip(hosts, results, strict=True):
        same(result, host[::-1])
    assert sum(len(block.bytes) for block in sim.pinned) == 2 * 4 * 1024


def test_a_gradient_flows_back_through_a_transfer(gpu):
    x = aa.asarray(VALUES)
    x.attach_grad()
    with aa.autograd.record():
        y = aa.sum(x.to_device(gpu) * VALUES / np.float32(2)).to_device("cpu")
    y.backward()
    assert x.grad.device == "cpu"
    same(x.grad, VALUES / 2)


def set_item(a, b):
    a[...] = b


MIXES = {
    "add": lambda a, b: a + b,
    "out": lambda a, b: aa.negative(a, out=b),
    "in place": lambda a, b: a.__iadd__(b),
    "matmul": lambda a, b: a @ b.T,
    "concat": lambda a, b: aa.concat([a, b]),
    "sum": lambda a, b: aa.sum(a, axis=0, out=b[0]),
    "set": set_item,
    "assign": lambda a, b: aa.assign([a], [b]),
    "apply": lambda a, b: aa.apply(np.add, a, b),
    "hold": lambda a, b: aa.hold(read=[a], write=[b]),
}


@pytest.mark.parametrize("mix", MIXES)
def test_mixing_devices_raises_at_the_call(sim, mix):
    on_gpu = ready(VALUES)
    for other in (ready(VALUES, "cpu"), ready(VALUES, "cpu_pinned"), ready(VALUES, "cuda:1")):
        for a, b in ((on_gpu, other), (other, on_gpu)):
            with counted() as change, pytest.raises(aa.DeviceError, match=r"cuda:0.*to_device"):
                MIXES[mix](a, b)
            assert (change["queued"], a.version, b.version) == (0, 0, 0)


def test_a_sparse_operand_on_another_device_raises_too(gpu):
    x, sparse = ready(VALUES), aa.asarray(VALUES).tostype("csr")
    rows, numbers = sparse.tostype("row_sparse"), ready([0, 1])
    for mix in (
        lambda: x * sparse,
        lambda: sparse @ x.T,
        lambda: aa.sparse.retain(rows, numbers),
        lambda: aa.sparse.row_sparse_array((x[:2], aa.asarray([0, 1])), shape=(4, 6)),
    ):
        with pytest.raises(aa.DeviceError):
            mix()


def test_layouts_stay_on_the_cpu(gpu):
    laid = aa.asarray(VALUES).to_layout("ba")
    x = laid.to_device(gpu) + 1
    same(aa.copyto(laid, x), VALUES + 1)
    assert (x.layout, laid.layout) == (None, aa.Layout("ba"))
    with pytest.raises(aa.DeviceError, match="row-major"):
        x.reorder("ba")


@pytest.mark.parametrize("default", ["cpu", "cuda:0"])
@pytest.mark.parametrize("place", ["cpu", "cuda:0"])
def test_numpy_and_python_values_follow_the_array(gpu, default, place):
    x = aa.asarray(VALUES, device=place)
    with aa.default_device(default):
        x[0], x[1] = 5, VALUES[2]
        results = [VALUES + x, x * np.float32(2), VALUES.T @ x, x[[2, 0]], aa.concat([VALUES, x])]
        assert aa.copy(VALUES).device == aa.exp(np.float32(1)).device == default
    h = np.concatenate([np.full((1, 6), 5, np.float32), VALUES[2:3], VALUES[2:]])
    expected = [VALUES + h, h * 2, VALUES.T @ h, h[[2, 0]], np.concat([VALUES, h])]
    for result, wanted in zip(results, expected, strict=True):
        assert result.device == place
        same(result, wanted)


def test_pinned_arrays_are_in_pinned_memory(sim):
    from tests.cuda.standin.memory import pinned_part

    made = [
        aa.asarray(VALUES, device="cpu_pinned"),
        aa.zeros(3, device="cpu_pinned"),
        aa.arange(3, device="cpu_pinned"),
        pickle.loads(pickle.dumps(aa.ones(3, device="cpu_pinned"))),
    ]
    for x in made:
        with x.read() as values:
            assert pinned_part(values)[0] is not None
