"""Sparse operands, and checks of them."""

import contextlib
import warnings

import numpy as np

import aarray as aa
from aarray.sparse import fallback

SPARSE = ["csr", "row_sparse"]
STYPES = ["default", *SPARSE]
#: Too large to be made dense by any machine.
HUGE = (10**5, 10**11)


def scattered(shape, dtype="float32", seed=0):
    """Small whole numbers, so that sums are exact, with missing entries and missing rows."""
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 5, shape) * (rng.random(shape) < 0.5)
    values[rng.random(shape[0]) < 0.3] = 0
    return values.astype(dtype)


def stored(host, stype):
    return aa.asarray(host).tostype(stype)


def huge_csr():
    indptr = np.minimum(np.arange(HUGE[0] + 1), 3)
    return aa.sparse.csr_array(([1.0, 2.0, 3.0], [5, 10**10, 5], indptr), shape=HUGE)


def expect(x, values, stype):
    assert (x.stype, x.shape) == (stype, np.shape(values))
    if stype != "default":
        x.check_format().result()
        x.copy().check_format().result()
    np.testing.assert_array_equal(x.numpy().result().astype(complex), np.array(values, complex))


@contextlib.contextmanager
def fallbacks():
    """Collects the warnings, as if there had been none before."""
    fallback.warned.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", aa.StorageFallbackWarning)
        yield caught
