"""Layout never changes a value, and elementwise work keeps it."""

import pickle

import numpy as np
import pytest

import aarray as aa
from tests.support import operators as table
from tests.support.dtype_rules import kind
from tests.support.layouts import TAGS, check, laid, values

tags = pytest.mark.parametrize("tag", ["nhwc", "nChw8c", "OIhw2i4o2i"])


def reversed_axes(host):
    return laid(host, "abcdefghijkl"[: host.ndim][::-1] or None)


def blocked(host):
    return laid(host, f"A{'bcdefghijkl'[: host.ndim - 1]}2a" if host.ndim else None)


@pytest.mark.parametrize("case", table.CASES, ids=lambda case: case.name)
def test_every_operator(case):
    aa.configure(mode="serial")
    dtypes = map(np.dtype, ["float32", "int32", "complex64", "bool"])
    dtype = next(t for t in dtypes if kind(t) in case.kinds and kind(t) in case.only)
    given = table.arguments(case, case.shapes[0], dtype)
    expected = table.reference(case, given, dtype)
    for form in (reversed_axes, blocked):
        with np.errstate(all="ignore" if case.warns else None):
            result = table.run(case, given, form)
        table.check(case, result, expected, case.dtype, dtype, form.__name__)


@pytest.mark.parametrize("tag", TAGS)
def test_a_chain_fuses_and_keeps_the_layout(tag, tiny_tiles):
    host, bias = values(), values((10, 1, 1))
    x, per_channel = laid(host, tag), aa.asarray(bias)
    x.wait_to_read().result()
    before = aa.stats()["fused"]
    gate = aa.engine.Var()
    with gate.write():  # Nothing starts until the whole chain is in line.
        aa.engine.push(lambda: None, reads=[gate, x.var], writes=[x.var])
        y = (aa.maximum(x * per_channel - 50, 0) + x / x).astype("float64")
    check(y, (np.maximum(host * bias - 50, 0) + 1).astype("float64"), tag)
    assert aa.stats()["fused"] - before == 5


@tags
def test_padding_stays_zero_and_raises_nothing(tag):
    host = values()
    x = laid(host, tag)
    with np.errstate(all="raise"):
        check(1 / x + 1, 1 / host + 1, tag)
        check(x == x, host == host, tag)
        check(aa.add_n([x, 1, x]), 2 * host + 1, tag)
        check(x.fill(7), np.full_like(host, 7), tag)


@pytest.mark.parametrize("name", ["isfinite", "isinf", "isnan", "signbit"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_predicates_into_strided_memory(name, dtype):
    host = np.resize([1, -1] if dtype == "int32" else [1, -1, np.nan, np.inf, 0], (200, 1))
    host = host.astype(dtype)
    expected = getattr(np, name)(host)
    check(getattr(aa, name)(laid(host, "aB2b")), expected, "aB2b")
    out = aa.zeros((200, 2), dtype=bool)[:, :1]
    np.testing.assert_array_equal(getattr(aa, name)(host, out=out), expected)


@tags
def test_a_real_problem_is_reported_once(tag):
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        (laid(values(), tag) / 0).wait_to_read().result()
    assert len(caught) == 1


@tags
def test_rows_fold_in_a_chain(tag, tiny_tiles):
    host = values()
    x = laid(host, tag) * 2
    y = x - aa.max(x, axis=-1, keepdims=True)
    check(y, 2 * (host - host.max(-1, keepdims=True)), tag)


@tags
def test_every_kind_of_write(tag, mode):
    host = values()
    x, other = laid(host, tag), laid(host, "hwio")
    x[[0, 2], [9, 1]] = host[[0, 2], [9, 1]] = -1
    x[1].copy_from(host[0].copy()).result()
    host[1] = host[0]
    aa.assign([x[0], x[1], other], [x[1], x[2], x], req="add")
    check(other, values() + host, "hwio")
    host[:2] += host[1:].copy()
    aa.matmul(x, aa.eye(3) * 2, out=x)
    x[2].sort(axis=0)
    host *= 2
    host[2].sort(axis=0)
    for target in (x, host):  # aarray lacks it, so it runs in a hold.
        np.fill_diagonal(target[0, 0], 5)
    check(x, host, tag)
    with pytest.raises(IndexError):
        aa.assign([x], [aa.one_hot(5, 3)]).result()
    check(x, host, tag)


@pytest.mark.parametrize("tag", ["ba", "aB4b"])
def test_with_sparse_operands(tag):
    host = values((3, 5))
    x, sparse = laid(host, tag), aa.asarray(host).tostype("csr")
    x += sparse
    aa.assign([x], [sparse], req="add")
    check(x, 3 * host, tag)
    np.testing.assert_array_equal(sparse @ x.T, host @ (3 * host).T)
    np.testing.assert_array_equal(x.tostype("csr").data, 3 * host.ravel())
    check(aa.copyto(x, sparse), host, tag)


@tags
def test_exports_and_saves_are_plain_copies(tag, tmp_path):
    host = values()
    x = laid(host, tag)
    exported = np.from_dlpack(x)
    assert exported.flags.c_contiguous
    check(pickle.loads(pickle.dumps(x)), host, None)
    saved = aa.save(tmp_path / "x.npz", {"x": x})
    x.reorder("hwio")
    x += 1
    saved.result()
    check(aa.load(tmp_path / "x.npz").result()["x"], host, None)
    np.testing.assert_array_equal(exported, host)
    with pytest.raises(BufferError, match="has a layout"):
        np.from_dlpack(x, copy=False)
    x.reorder(None)
    assert aa.shares_memory(x, np.from_dlpack(x, copy=False))


@tags
def test_gradients(tag):
    host = values()
    x = laid(host, tag)
    x.attach_grad()
    x.grad.reorder("nChw16c")
    with aa.autograd.record():
        square = x * x
        y = aa.sum(square.to_layout("hwio")[1:] * square[1:])
    square.reorder(None)  # Saved values keep their version.
    x.reorder("aBcd5b")
    y.backward().result()
    expected = 4 * host**3
    expected[0] = 0
    check(x.grad, expected, "nChw16c")
