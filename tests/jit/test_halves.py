"""The conversions of 16-bit floats against those of NumPy and ml_dtypes."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aarray as aa

pytest.importorskip("numba")

import numba

from aarray.backends.jit import halves, source


def boundaries(dtype, wide):
    """Every value of `dtype` and every tie between two, with their neighbours in `wide`."""
    sizes = np.arange(np.array(np.inf, dtype).view("u2"), dtype="u2").view(dtype).astype("f8")
    gaps = np.diff(sizes, append=2 * sizes[-1] - sizes[-2])
    marks = np.concatenate([sizes, sizes + gaps / 2, [np.finfo(wide).max, np.inf]]).astype(wide)
    bits = marks.view(f"i{marks.itemsize}")[:, None] + np.array([-1, 0, 1], "i1")
    near = bits.ravel().view(wide)  # Among them are the first NaN and the last.
    return np.concatenate([near, -near])


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@np.errstate(all="ignore")
def test_every_value_loads_and_stores_and_every_boundary_rounds(name):
    dtype = np.dtype(getattr(aa, name))
    load, store = (getattr(halves, f"{action}_{name}") for action in ("load", "store"))
    single, double = (source._cast(f"{x}[j]", np.dtype(x), dtype) for x in ("f4", "f8"))
    scope = {"np": np, "halves": halves, "load": load, "store": store}
    exec(
        "def convert(bits, f4, f8, loaded, stored):\n"
        "    for j in range(len(bits)):\n"
        "        loaded[j] = load(bits[j])\n"
        "        stored[0, j] = store(loaded[j])\n"
        f"        stored[1, j], stored[2, j] = store({single}), store({double})",
        scope,
    )
    convert = numba.njit(scope["convert"])
    inputs = boundaries(dtype, "f4"), boundaries(dtype, "f8")
    bits = np.arange(len(inputs[0])).astype("u2")
    loaded, stored = np.empty(len(bits), "f4"), np.empty((3, len(bits)), "u2")
    convert(bits, *inputs, loaded, stored)

    assert_array_equal(stored[0], bits)
    results = loaded, *stored[1:].view(dtype)
    for found, given in zip(results, (bits.view(dtype), *inputs), strict=True):
        assert_array_equal(found.astype("f4"), given.astype(found.dtype).astype("f4"))
        assert_array_equal(np.signbit(found), np.signbit(given))
    # Without F16C, LLVM would call a function for these types, which Numba may not provide.
    assert not re.search(r"\bto (half|bfloat)\b", convert.inspect_llvm(convert.signatures[0]))
