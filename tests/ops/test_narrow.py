"""On NumPy, a product widens its narrow operand by blocks, and never the whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import aarray as aa
from aarray import nn
from aarray.ops.linalg import narrow
from tests.support.native import peak_bytes, surrounded, wide

SHAPES = [
    ((37,), (37, 29)),
    ((3, 37), (37, 29)),
    ((20, 37), (37, 29)),
    ((2, 3, 37), (37, 29)),
    ((2, 150), (150, 3)),
    ((3,), (3, 150)),
    ((150,), (150,)),
    ((5, 2, 4), (5, 4, 6)),
    ((2, 4), (5, 4, 6)),
    ((3, 1, 2, 9), (1, 4, 9, 11)),
    ((9,), (2, 9, 11)),
]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_either_operand_may_be_narrow_and_lie_either_way(monkeypatch, tiny_tiles, shapes, dtype):
    monkeypatch.setattr(narrow, "BLOCK", 64)
    rng = np.random.default_rng(0)
    x, values = surrounded(rng.normal(size=shapes[0])), rng.normal(size=shapes[1]) * 9

    def flipped(a):
        return a.mT if a.ndim > 1 else a

    for w in surrounded(values, dtype), flipped(surrounded(flipped(values), dtype)):
        for a, b in (x, w), (flipped(w), flipped(x)):
            found = a @ b
            assert found.dtype == "float32"
            assert_allclose(wide(found), wide(a) @ wide(b), atol=2e-4)


def test_16_bit_operands_are_added_up_in_float32(monkeypatch):
    monkeypatch.setattr(narrow, "BLOCK", 64)
    found = aa.ones((2, 1024), "bfloat16") @ aa.ones((1024, 3), "bfloat16")
    assert found.dtype == "bfloat16" and (wide(found) == 1024).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
@pytest.mark.parametrize("rows", [1, 20])
def test_a_weight_is_never_widened_whole(monkeypatch, dtype, rows):
    aa.configure(onednn=False)
    monkeypatch.setattr(narrow, "BLOCK", 1 << 13)
    w, x = aa.ones((1024, 1024), dtype), aa.ones((rows, 1024), "float32")
    weight = nn.QuantizedWeight(w, x[0]) if dtype == "int8" else w
    for compute in lambda: x @ w, lambda: x @ w.T, lambda: w @ x.T, lambda: nn.linear(x, weight):
        assert peak_bytes(monkeypatch, compute) < w.size
    assert peak_bytes(monkeypatch, lambda: x @ w.astype("float32")) > 4 * w.size
