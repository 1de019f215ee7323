"""For tests of the hand-written loops, and of the memory that NumPy takes in their place."""

import tracemalloc

import ml_dtypes  # noqa: F401  It tells NumPy the name bfloat16.
import numpy as np

import aarray as aa
from aarray.backends import pool


def natively(native_runs, name, compute):
    """The values of `compute()`, which must come from the loop called `name`."""
    native_runs.clear()
    with aa.warm_up():
        found = compute().numpy().result()
    if not native_runs:
        found = compute().numpy().result()
    assert name in [getattr(each, "name", None) for each in native_runs]
    return found


def surrounded(values, dtype="float32"):
    """A view of `values` amid NaN, or the largest integer, so that a stray read shows."""
    dtype = np.dtype(dtype)
    border = 127 if dtype.kind in "ib" else np.nan
    padded = np.pad(np.asarray(values, np.float64), 1, constant_values=border).astype(dtype)
    return aa.asarray(padded)[(slice(1, -1),) * padded.ndim]


def wide(x):
    return x.numpy().result().astype(np.float64)


def peak_bytes(monkeypatch, compute):
    """The most memory that `compute()` holds at once. The pool would hide what it reuses."""
    aa.wait_all().result()
    monkeypatch.setattr(pool, "MIN_POOLED_BYTES", 1 << 60)
    tracemalloc.start()
    try:
        with aa.scope():
            kept = compute()  # noqa: F841
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
