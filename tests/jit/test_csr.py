"""The compiled loop for csr times dense."""

import numpy as np
import pytest

import aarray as aa
from aarray.backends import jit
from aarray.backends.jit.compiling import Compiler
from aarray.sparse import library, products
from tests.support.checks import values

pytest.importorskip("numba")


@pytest.fixture
def compiler(monkeypatch):
    monkeypatch.setattr(jit, "compiler", fresh := Compiler())
    monkeypatch.setattr(jit, "MIN_WORK", 1)
    monkeypatch.setattr(products, "_WORK_PER_CLAIM", 50)
    aa.configure(jit=True)
    with np.errstate(all="ignore"):  # Warnings are errors here, which would rule loops out.
        yield fresh
    fresh.stop()


def factors(dtype, index_dtype, width):
    """Small integers, whose products are exact. Rows have from no entries to many claims' worth."""
    rng = np.random.default_rng(width)
    lengths = [0, 0, *range(10), 40, 0, 0, 0, 3, 0]
    indices = np.concatenate([np.sort(rng.choice(40, n, replace=False)) for n in lengths])
    places = [np.array(each, index_dtype) for each in (indices, np.cumsum([0, *lengths]))]
    data = rng.integers(-3, 4, len(indices)).astype(dtype)
    a = aa.sparse.csr_array((data, *places), (len(lengths), 40))
    return a, aa.asarray(rng.integers(-3, 4, (40, width)).astype(dtype))


@pytest.mark.parametrize(
    ("dtypes", "index_dtype"), [(["float32", "float16"], "int32"), (["float64"], "int64")]
)
def test_the_loop_gives_the_dense_product(dtypes, index_dtype, compiler, monkeypatch):
    with aa.warm_up():
        values(aa.matmul(*factors(dtypes[0], index_dtype, 8)))
    monkeypatch.delattr(library, "product")  # SciPy must have no part in the rest.
    for dtype in dtypes:
        for width in (16, 67, 200):
            a, b = factors(dtype, index_dtype, width)
            expected = values(a).astype(float) @ values(b).astype(float)
            for found, wanted in (
                (a @ b, expected),
                (a[5:13] @ b, expected[5:13]),
                (a[:2] @ b, expected[:2]),
                (a @ b[:, ::2], expected[:, ::2]),
                (b.T @ a.T, expected.T),
            ):
                assert found.dtype == dtype
                np.testing.assert_array_equal(values(found), wanted)
    assert not np.isnan(values(a[:2] @ aa.full_like(b, np.nan))).any()


def test_what_it_does_not_suit_stays_with_scipy(compiler):
    def multiply(dtype, width):
        a, b = factors(dtype, "int32", width)
        with aa.warm_up():
            np.testing.assert_array_equal(values(a @ b), values(a) @ values(b))

    for dtype, width in (("int32", 16), ("complex64", 16), ("float32", 7)):
        multiply(dtype, width)
    aa.configure(jit=False)
    multiply("float32", 16)
    assert not compiler.loops
