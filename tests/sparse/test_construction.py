import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import aarray as aa
from aarray.sparse.rows import summed_rows
from tests.support.dtype_rules import DTYPES
from tests.support.sparse import SPARSE, STYPES, expect, scattered, stored


@pytest.mark.parametrize("source", STYPES)
@pytest.mark.parametrize("target", STYPES)
def test_conversions_between_every_pair(source, target):
    for dtype, shape in [*((t, (5, 4)) for t in DTYPES), *(("f4", s) for s in [(0, 3), (3, 0)])]:
        host = scattered(shape, dtype)
        x = stored(host, source)
        expect(x.tostype(target), host, target)
        assert x.tostype(target).dtype == dtype
        expect(x.astype("complex64"), host, source)
        out = stored(np.ones(shape, "complex128"), target)
        expect(aa.copyto(out, x), host, target)


@pytest.mark.parametrize("shape", [(6,), (5, 2), (5, 2, 3), (4, 0, 2)])
def test_row_sparse_has_any_rank(shape):
    host = scattered(shape)
    rows = np.flatnonzero(host.any(axis=tuple(range(1, host.ndim))))
    x = aa.sparse.row_sparse_array((host[rows], rows), shape=shape)
    expect(x, host, "row_sparse")
    expect(stored(host, "row_sparse").data, host[rows], "default")
    expect(x[1:] * 2 + x[:-1], host[1:] * 2 + host[:-1], "row_sparse")
    assert x.nnz().result() == host[rows].size


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("stype", SPARSE)
def test_every_scipy_format(form, stype):
    host = scattered((6, 4), "float64")
    for kind in ("array", "matrix"):
        x = getattr(aa.sparse, f"{stype}_array")(getattr(scipy.sparse, f"{form}_{kind}")(host))
        expect(x, host, stype)
        assert x.dtype == host.dtype
        np.testing.assert_array_equal(x.scipy().result().toarray(), host)


def test_scipy_entries_may_be_unsorted_and_repeat():
    data, minor, indptr = np.array([1.0, 2, 4, 8]), np.array([2, 0, 2, 1]), np.array([0, 3, 3, 4])
    for matrix in (
        scipy.sparse.csr_array((data, minor, indptr), shape=(3, 3)),
        scipy.sparse.csc_array((data, minor, indptr), shape=(3, 3)),
        scipy.sparse.coo_array((data, (minor, [1, 0, 1, 0])), shape=(3, 3)),
    ):
        x = aa.sparse.csr_array(matrix)
        expect(x, matrix.toarray(), "csr")
        assert (x.nnz().result(), matrix.nnz, minor.tolist()) == (3, 4, [2, 0, 2, 1])


def test_scipy_indices_are_checked():
    matrix = scipy.sparse.csr_array(([1.0, 2.0], [0, 7], [0, 1, 2]), shape=(2, 3))
    with pytest.raises(aa.FormatError, match=r"columns must be less than 3, but columns\[1\] is 7"):
        aa.sparse.csr_array(matrix).wait_to_read().result()


@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [
        ([0, -1, 1], [0, 2, 3], r"not be negative, but indices\[1\] is -1"),
        ([0, 1, 3], [0, 2, 3], r"be less than 3, but indices\[2\] is 3"),
        ([0, 2, 1], [0, 1, 3], r"be sorted within row 1, but indices\[2\] is 1, after 2"),
        ([1, 1, 0], [0, 2, 3], r"not repeat within row 0, but indices\[1\] is 1"),
        ([0, 1, 2], [1, 2, 3], r"start at 0"),
        ([0, 1, 2], [0, 4, 3], r"not decrease, but indptr\[2\] is 3"),
        ([0, 1, 2], [0, 1, 2], r"end at the number of entries, 3"),
    ],
)
def test_bad_indices_fail_the_array_and_reach_no_kernel(indices, indptr, message):
    x = aa.sparse.csr_array(([1.0, 2.0, 3.0], indices, indptr), shape=(2, 3))
    for y in (x, x @ aa.ones((3, 2)), x.recover()):
        with pytest.raises(aa.FormatError, match=message):
            y.wait_to_read().result()
    x.T[...] = 2
    expect(x, np.full((2, 3), 2), "csr")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: aa.sparse.csr_array(([1.0], [0], [0, 1])), TypeError, "shape="),
        (lambda: aa.sparse.csr_array((3, 4), shape=(3, 4)), TypeError, "data, indices, indptr"),
        (lambda: aa.sparse.csr_array(([1.0], [0.0], [0, 1]), (1, 1)), TypeError, "integers"),
        (lambda: aa.sparse.csr_array(np.ones((2, 2)), (3, 3)), ValueError, r"\(3, 3\)"),
        (lambda: aa.sparse.csr_array([1.0]), ValueError, "two axes"),
        (lambda: aa.sparse.zeros("coo", (2, 2)), ValueError, "'coo'"),
        (lambda: aa.sparse.zeros("csr", (2, 2), device="cpu_shared"), aa.DeviceError, "shared"),
        (lambda: aa.ones(()).tostype("row_sparse"), ValueError, "one axis"),
        (lambda: aa.ones(2).data, AttributeError, "only a sparse"),
        (lambda: aa.ones(2).nnz(), TypeError, "only a sparse"),
        (lambda: aa.sparse.zeros("row_sparse", 2).indptr, AttributeError, "only a csr"),
        (lambda: aa.sparse.zeros("row_sparse", 2).scipy(), ValueError, "two axes"),
        (lambda: aa.sparse.retain(aa.sparse.zeros("row_sparse", 2), [2]), IndexError, "index 2"),
        (lambda: aa.sparse.retain(aa.sparse.zeros("row_sparse", 2), [0.5]), TypeError, "integers"),
    ],
)
def test_mistakes_raise_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("given", "kept"), [("i4", "i4"), ("i8", "i8"), ("u1", "i8")])
def test_index_dtypes(given, kept):
    x = aa.sparse.csr_array(([1.0], np.array([1], given), np.array([0, 1], given)), shape=(1, 2))
    for y in (x, x + x, x.T, x * aa.ones(2), pickle.loads(pickle.dumps(x))):
        assert y.indices.numpy().result().dtype == y.indptr.dtype == y.indices.dtype == kept


def test_parts_are_copied_in_and_out():
    data, indices = aa.asarray([1.0, 2.0]), np.array([0, 1])
    x = aa.sparse.csr_array((data, indices, [0, 1, 2]), shape=(2, 2))
    indices[:] = 9
    data[...] = 9
    x.data[...] = x.indices[...] = x.indptr[...] = 9
    x.scipy().result().data[:] = 9
    x.numpy().result()[:] = 9
    expect(x, [[1, 0], [0, 2]], "csr")


async def test_nothing_blocks_for_the_number_of_entries(gate):
    host = scattered((5, 4))
    x = aa.apply(lambda: gate.wait() and host, shape=(5, 4), dtype="float32").tostype("csr")
    y = aa.sparse.csr_array((x.data, x.indices, x.indptr), shape=x.shape)
    count, product = y.nnz(), y.T @ aa.ones((5, 2))
    assert (product.stype, product.shape, count.done()) == ("row_sparse", (4, 2), False)
    assert repr(y) == "Array(<pending>, shape=(5, 4), dtype=float32, stype='csr')"
    gate.set()
    assert await count == np.count_nonzero(host)
    assert f"<{np.count_nonzero(host)} stored>" in repr(y)


def test_lengths_that_depend_on_data_are_checked_on_the_worker():
    x = aa.sparse.row_sparse_array(([1.0], aa.apply(lambda: [0, 1], dtype="i8")), shape=3)
    with pytest.raises(aa.FormatError, match="data must have shape"):
        x.wait_to_read().result()


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles_and_copies(stype, protocol):
    host = scattered((5, 4), aa.bfloat16)
    x = stored(host, stype)
    copies = [pickle.loads(pickle.dumps(x, protocol)), copy.deepcopy(x), x.to_device("cpu_pinned")]
    part = pickle.loads(pickle.dumps(x[1:4], protocol))
    x[...] = 0
    for y in copies:
        expect(y, host, stype)
    expect(part, host[1:4], stype)
    assert copies[0].scipy().result().dtype == np.float32


@pytest.mark.parametrize("stype", STYPES)
def test_retain(stype):
    host = scattered((6, 3))
    for rows in ([4, 0, 4, -1], [], aa.asarray([[1], [2]])):
        wanted = np.zeros_like(host)
        wanted[np.asarray(rows, int)] = host[np.asarray(rows, int)]
        kept = aa.sparse.retain(stored(host, stype), rows)
        expect(kept, wanted, "csr" if stype == "csr" else "row_sparse")
    with pytest.raises(IndexError, match="retain: index 6"):
        aa.sparse.retain(stored(host, stype), aa.asarray([6])).wait_to_read().result()


@pytest.mark.parametrize("row", [(), (3,), (2, 2), (0,)])
@pytest.mark.parametrize("indices", [[5, -2, 0, 5, 2], [3, 1], []])
def test_summed_rows(row, indices):
    indices = np.array(indices, int)
    values, wanted = scattered((len(indices), *row), "float16"), np.zeros((7, *row))
    np.add.at(wanted, indices, values)
    expect(summed_rows(aa.asarray(values), aa.asarray(indices), wanted.shape), wanted, "row_sparse")


def test_scipy_is_not_imported_until_a_kernel_needs_it():
    code = "import sys, aarray as aa; aa.sparse.csr_array([[1]]).nnz().result(); "
    subprocess.run([sys.executable, "-c", code + "assert 'scipy' not in sys.modules"], check=True)
