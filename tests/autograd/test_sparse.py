"""Sparse gradients, and gradients of sparse operands. A fallback's warning would fail these."""

import operator
import tracemalloc

import numpy as np
import pytest

import aarray as aa
from aarray.autograd import grad, record
from tests.support.checks import assert_matches
from tests.support.leaves import MXNET, leaf, listed

FORWARD = {
    "embedding_grad_write": lambda x, w: aa.nn.embedding(x.astype(int), w, sparse=True),
    "dot_csr_grad_write": lambda x, w: aa.asarray(x).tostype("csr") @ w,
}


@pytest.mark.parametrize("req", ["write", "add"])
@pytest.mark.parametrize("name", FORWARD)
def test_row_sparse_gradients_match_mxnet(name, req, mode):
    case = {key.split(".")[1]: MXNET[key] for key in MXNET if key.startswith(f"{name}.")}
    w = leaf(case["weight"], req=req, stype="row_sparse")
    expected, rows = 0, set()
    for turn in (1, 2):
        with record():
            out = FORWARD[name](case[f"x_{turn}"], w)
        out.backward(case[f"head_{turn}"])
        expected = case[f"grad_{turn}"] + (expected if req == "add" else 0)
        rows = {*case[f"grad_{turn}_indices"].tolist(), *(rows if req == "add" else ())}
        assert_matches(out, case[f"out_{turn}"], tolerance=8)
        assert_matches(w.grad, expected, tolerance=8)
        assert (w.grad.stype, listed(w.grad.indices)) == ("row_sparse", sorted(rows))


def holed(seed, shape=(4, 3)):
    rng = np.random.default_rng(seed)
    return rng.uniform(1, 2, shape) * (rng.random(shape) < 0.6) * (np.arange(4) != seed)[:, None]


def gradients(function, stypes):
    xs = [leaf(aa.asarray(holed(seed)).tostype(stype)) for seed, stype in enumerate(stypes)]
    with record():
        y = function(*xs)
    y.backward(np.random.default_rng(9).random(y.shape))
    assert [x.grad.stype for x in xs] == list(stypes)
    return [x.grad.numpy().result() for x in xs]


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul])
@pytest.mark.parametrize(
    "stypes",
    [(s, other) for s in ("csr", "row_sparse") for other in (s, "default")] + [("default", "csr")],
)
def test_gradients_flow_to_sparse_operands(function, stypes):
    np.testing.assert_allclose(gradients(function, stypes), gradients(function, ["default"] * 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a.T @ b,
        lambda a, b: b @ a.T,
        lambda a, b: a @ b[0],
        lambda a, b: (a[1:3] * b[0]).sum(0),
        lambda a, b: a.tostype("row_sparse") * 2 + b,
    ],
)
def test_a_csr_operand_gives_the_dense_gradients(function):
    dense = gradients(function, ["default"] * 2)
    np.testing.assert_allclose(gradients(function, ["csr", "default"]), dense)


def test_gradients_pass_through_parts_and_retain():
    data, head = leaf([1.0, 2.0, 3.0]), np.arange(6.0).reshape(3, 2)
    with record():
        matrix = aa.sparse.csr_array((data, [1, 0, 1], [0, 1, 1, 3]), shape=(3, 2))
        kept = aa.sparse.retain(matrix, [2, 2])
        rows = aa.sparse.row_sparse_array((data[:2][None], [1]), shape=(3, 2))
        stored = matrix.data, rows.data
    assert listed(grad(matrix, data, head, True)) == [1, 4, 5]
    assert listed(grad(kept, data, head, True)) == [0, 4, 5]
    assert listed(grad(rows, data, head, True)) == [2, 3, 0]
    assert listed(grad(stored[0], data, [7, 8, 9])) == [7, 8, 9]
    assert listed(grad(stored[1], data, [[7, 8]])) == [7, 8, 0]


@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_adds_up_repeats_and_skips_its_padding(sparse):
    w = leaf(aa.ones((4, 1)))
    with record():
        y = aa.nn.embedding([[3, 0], [3, 1]], w, padding_idx=-4, sparse=sparse) ** 2
        first = grad(y, w, create_graph=True)
    assert first.stype == ("row_sparse" if sparse else "default")
    assert listed(first) == listed(grad(first, w)) == [[0], [2], [0], [4]]


@pytest.mark.parametrize("index", [-1, 4])
def test_an_embedding_refuses_an_index_out_of_range(index):
    with pytest.raises(IndexError, match=f"embedding: index {index}"):
        aa.nn.embedding([index], aa.ones((4, 1))).numpy().result()


def test_a_sparse_training_step_makes_no_dense_temporary():
    table = leaf(aa.ones((1 << 20, 4)), req="add", stype="row_sparse")
    aa.wait_all().result()
    aa.configure(pool_bytes=0)
    tracemalloc.start()
    try:
        for _ in range(2):
            with record():
                first, second = (aa.nn.embedding([n, 5], table, sparse=True) for n in (0, 999_999))
                loss = (first * second).sum()
            loss.backward()
        table -= 0.25 * table.grad
        changed = listed(table[[0, 1, 5, 999_999], 0])
        assert tracemalloc.get_traced_memory()[1] < table.nbytes / 16
    finally:
        tracemalloc.stop()
    assert changed == [0.5, 1, 0, 0.5]
