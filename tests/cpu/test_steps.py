import numpy as np
import pytest

import aarray as aa
from tests.support.dtype_rules import DTYPES


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_large_where_keeps_every_bit(dtype):
    rng = np.random.default_rng(0)
    limit = 2 if dtype.kind == "b" else 256
    noise = rng.integers(limit, size=(2, 70, 70 * dtype.itemsize), dtype="u1")
    (a, b), mask = noise.view(dtype), rng.random((70, 70)) < 0.5
    zero = np.zeros((), dtype)
    for x1, x2 in ((a, b.T), (a, zero), (zero, b), (a[0], b[0, 0])):
        assert aa.where(mask, x1, x2).numpy().result().tobytes() == np.where(mask, x1, x2).tobytes()
    x = aa.asarray(b)
    aa.where(mask, a, x, out=x)
    assert x.numpy().result().tobytes() == np.where(mask, a, b).tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("name", ["isfinite", "isinf", "isnan", "negative", "signbit"])
def test_strides_that_mislead_numpys_vector_loops(name, dtype):
    values = np.arange(-280, 280).astype(dtype)
    if values.dtype.kind == "f":
        values[::3], values[::7] = np.nan, np.inf
    for step in (1, 4, 8, -8):
        expected = getattr(np, name)(values[::step].copy())
        out = aa.zeros(2 * len(expected), expected.dtype)[::2]
        getattr(aa, name)(aa.asarray(values)[::step], out=out)
        np.testing.assert_array_equal(out.numpy().result(), expected)
