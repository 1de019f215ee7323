"""The native kernels against NumPy. A fallback here is an error, as every warning is."""

import itertools
import operator
import tracemalloc

import numpy as np
import pytest

import aarray as aa
from aarray.sparse.rows import summed_rows
from tests.support.dtype_rules import DTYPES
from tests.support.sparse import HUGE, SPARSE, STYPES, expect, huge_csr, scattered, stored

PAIRS = [pair for pair in itertools.product(STYPES, repeat=2) if pair != ("default", "default")]


@pytest.fixture(params=["whole", "in parts"])
def sizes(request):
    if request.param == "in parts":
        request.getfixturevalue("tiny_tiles")


def result_stype(op, left, right):
    if op is operator.mul:
        return "csr" if "csr" in (left, right) else "row_sparse"
    return left if left == right else "default"


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_arithmetic_in_every_dtype_and_with_broadcasting(left, right, sizes):
    shapes = [((5, 4), (1, 4)), ((5, 1), (5, 4)), ((1, 4), (5, 1)), ((0, 4), (1, 1))]
    trials = [*((t, (5, 4), (5, 4)) for t in DTYPES), *(("float32", *pair) for pair in shapes)]
    for (dtype, first, second), op in itertools.product(trials, ["add", "sub", "mul"]):
        is_mixed = {left, right} == {*SPARSE}
        if (is_mixed and op != "mul") or (op == "sub" and dtype == np.dtype(bool)):
            continue
        op = getattr(operator, op)
        a, b = scattered(first, dtype, 1), scattered(second, dtype, 4)
        result = op(stored(a, left), stored(b, right))
        assert result.dtype == dtype
        expect(result, op(a, b), result_stype(op, left, right))


@pytest.mark.parametrize("stype", SPARSE)
def test_operations_that_keep_zeros_keep_the_type(stype):
    host = scattered((5, 4)) * np.array([1, -1, 1, -1], "f4")
    for function in (
        lambda xp, x: -x,
        lambda xp, x: x**2,
        lambda xp, x: x**3,
        lambda xp, x: x / np.float32(4),
        lambda xp, x: np.float64(2) * x,
        lambda xp, x: x > 1,
        lambda xp, x: 0 - x,
        lambda xp, x: xp.clip(x, -1, 2),
        lambda xp, x: xp.maximum(x, 0),
        lambda xp, x: xp.sign(x),
        lambda xp, x: x * xp.asarray([1.0, 2, 3, 4]),
    ):
        expect(function(aa, stored(host, stype)), function(np, host), stype)
    expect(1 - stored(host, stype), 1 - host, "default")


@pytest.mark.parametrize("stype", SPARSE)
def test_a_missing_entry_times_anything_is_zero(stype):
    x, odd = stored([[2.0, 2.0], [0.0, 0.0]], stype), np.array([[np.inf] * 2, [np.nan] * 2], "f4")
    for other in (odd, np.inf, *(stored(odd, each) for each in SPARSE)):
        assert (other * x).tolist().result() == [[np.inf, np.inf], [0, 0]]
    expect(stored([[2.0, 0.0]], "csr") @ odd, [[np.inf, np.inf]], "default")


@pytest.mark.parametrize("target", STYPES)
@pytest.mark.parametrize("req", ["write", "add", "null"])
def test_out_and_req(target, req):
    a, b, old = (scattered((4, 4), seed=seed) for seed in range(3))
    c, r, d = stored(a, "csr"), stored(a, "row_sparse"), aa.asarray(b)
    for function, arguments, value in (
        (aa.add, (c, c), a + a),
        (aa.subtract, (d, r), b - a),
        (aa.add, (d, d), b + b),
        (aa.multiply, (r, 2), 2 * a),
        (aa.negative, (c[:1],), -a[:1]),
        (aa.matmul, (c, d), a @ b),
        (aa.matmul, (c.T, d), a.T @ b),
        (aa.add_n, ([r, r],), a + a),
        (aa.add_n, ([r, d, c],), a + b + a),
    ):
        out = stored(old.astype("float64"), target)
        assert function(*arguments, out=out, req=req) is out
        expect(out, {"write": value + 0 * old, "add": value + old, "null": old}[req], target)


@pytest.mark.parametrize(("left", "right"), [p for p in PAIRS if set(p) != {*SPARSE}])
def test_in_place(left, right, mode):
    a, b = scattered((5, 4), seed=1), scattered((5, 4), seed=2)
    x, y = stored(a, left), stored(b, right)
    for op in (operator.iadd, operator.isub, operator.isub, operator.imul):
        assert op(x, y) is x
        op(a, b)
    aa.subtract(y, x, out=x)
    x += x
    expect(x, 2 * (b - a), left)


def test_add_n_rounds_once():
    for stype in SPARSE:
        one = stored(np.ones((1, 1), aa.bfloat16), stype)
        expect(aa.add_n([one] * 288), [[288]], stype)
        expect(aa.add_n([aa.ones(1, aa.bfloat16), *[one] * 287]), [[288]], "default")


@pytest.mark.parametrize("stype", SPARSE)
def test_sum_and_mean(stype, sizes):
    dtypes = ["bool", "uint8", "float16", "float32", "complex64"]
    for dtype, axis, name in itertools.product(dtypes, [None, 0, 1, ()], ["sum", "mean"]):
        host = scattered((8, 4), dtype)
        for keepdims, x in ((False, stored(host, stype)), (True, stored(host, stype))):
            result = getattr(x, name)(axis, keepdims=keepdims)
            assert result.dtype == getattr(aa, name)(host, axis).dtype
            expect(result, getattr(host, name)(axis, keepdims=keepdims), "default")
    for axis in (None, 0, 1):
        expect(aa.sparse.zeros(stype, (3, 2)).sum(axis), np.zeros((3, 2)).sum(axis), "default")
    expect(stored(np.ones((1000, 1), aa.bfloat16), stype).sum(0), [1000], "default")


def test_products(sizes):
    shapes = [(1, 4, 2), (5, 1, 3), (0, 3, 2), (3, 0, 2), (3, 4, 0), (2, 40, 3), (6, 5, 70)]
    for dtype, (m, k, n) in [*((t, (6, 5, 3)) for t in DTYPES), *(("f4", s) for s in shapes)]:
        a, b, c = (scattered(s, dtype, 3) for s in [(m, k), (k, n), (m, n)])
        x = stored(a, "csr")
        for stype in ("default", "row_sparse"):
            expect(x @ stored(b, stype), a @ b, "default")
            expect(x.T @ stored(c, stype), a.T @ c, "row_sparse")
        expect(c.T @ x, c.T @ a, "default")
        expect(b.T @ x.T, b.T @ a.T, "default")
        assert (x @ b).dtype == (x.T @ c).dtype == dtype


def test_products_with_vectors_batches_and_other_dtypes():
    a, v, batch = scattered((4, 4), "int8"), np.arange(4.0), scattered((2, 3, 4))
    x = stored(a, "csr")
    expect(x @ v, a @ v, "default")
    expect(x.T @ v, a.T @ v, "row_sparse")
    expect(v @ x, v @ a, "default")
    expect(batch @ x, batch @ a, "default")
    expect(batch @ x[1:].T, batch @ a[1:].T, "default")
    expect(aa.dot(x[:1], aa.asarray(batch[0]).T), a[:1] @ batch[0].T, "default")


def test_native_kernels_never_go_dense():
    x = huge_csr()
    y = (x + x - abs(-x) * x / 2)[1:3].copy()
    y += y
    assert y.data.tolist().result() == [4, 3]
    assert (x.sum().item().result(), x[1, 10**10].item().result()) == (6, 2)
    rows = x.T @ aa.ones((HUGE[0], 2))
    assert rows.indices.tolist().result() == [5, 10**10]
    assert (x @ (rows + rows))[:4, 0].tolist().result() == [8, 8, 24, 0]
    x[1:] = 0
    assert x.nnz().result() == 1


def test_updating_a_table_allocates_only_for_the_stored_rows():
    table = aa.zeros((10**6, 4))
    step = summed_rows(aa.ones((3, 4)), aa.asarray([7, 3, 7]), table.shape)
    aa.wait_all().result()
    aa.configure(pool_bytes=0)  # Or a temporary could come from the pool unseen.
    tracemalloc.start()
    try:
        table += step
        table -= 3 * step
        aa.multiply(step, 2, out=table, req="add")
        aa.assign([table], [step], req="add").result()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 50
    assert table[:8, 0].tolist().result() == [0, 0, 0, 1, 0, 0, 0, 2]


@pytest.mark.parametrize("req", ["write", "add"])
@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_assign_reads_every_source_first(left, right, req):
    a, b = scattered((5, 4), seed=1), scattered((5, 4), seed=2)
    x, y = stored(a, left), stored(b, right)
    aa.assign([x, y], [y, x], req=req).result()
    expect(x, b + a * (req == "add"), left)
    expect(y, a + b * (req == "add"), right)


def test_assign_writes_all_or_none():
    big = np.array([[0, 0], [3e38, 1]], "f4")
    targets = [stored(big, stype) for stype in STYPES]
    good = stored(big, "row_sparse")
    bad = aa.sparse.row_sparse_array(([[1.0, 1.0]], [5]), shape=(2, 2))
    with pytest.raises(aa.FormatError):
        aa.assign(targets, [good, good, bad], req="add").result()
    with pytest.raises(FloatingPointError), np.errstate(over="raise"):
        aa.assign(targets, [good] * 3, req="add").result()
    for x, stype in zip(targets, STYPES, strict=True):
        expect(x, big, stype)


def test_a_failed_write_leaves_a_sparse_array_recoverable():
    x = stored([[3e38, 0.0]], "csr")
    with np.errstate(over="raise"):
        x *= 2
    with pytest.raises(FloatingPointError, match="multiply"):
        x.wait_to_read().result()
    expect(x.recover(), np.array([[3e38, 0]], "f4"), "csr")


def test_the_backlog_counts_the_parts(gate):
    x = huge_csr()
    x.wait_to_read().result()
    task = aa.engine.push(gate.wait, reads=[x.var])
    assert aa.stats()["pending_bytes"] == 3 * 4 + 3 * 8 + (HUGE[0] + 1) * 8
    gate.set()
    task.result()


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(("shape", "axis"), [((2**17, 3), 0), ((3, 2**17), 1)])
def test_long_sums_do_not_drift(stype, dtype, shape, axis):
    x = aa.full(shape, 200 / 255, dtype).tostype(stype)
    for found in (aa.mean(x, axis=axis), aa.sum(x, axis=axis) / 2**17):
        np.testing.assert_allclose(found, np.full(3, 200 / 255, dtype), rtol=2e-6, strict=True)


def test_a_row_that_is_repeated_very_often_does_not_drift():
    found = summed_rows(aa.full((2**17, 3), 200 / 255), aa.zeros(2**17, "int64"), (2, 3))
    expected = np.float32([[2**17 * 200 / 255] * 3, [0] * 3])
    np.testing.assert_allclose(found.tostype("default"), expected, rtol=2e-6, strict=True)
