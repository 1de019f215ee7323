"""Comparisons that wait without blocking the loop."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.core import dtypes, host
from aarray.core.handle import is_array
from aarray.core.types import ArrayLike
from aarray.interop.access import NDArray
from aarray.ops import creation

# By the name of the real type: several units of its last place.
_RELATIVE_TOLERANCES = {"bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-7}


def assert_allclose(
    x: ArrayLike,
    expected: ArrayLike,
    rtol: float | None = None,
    atol: float = 0.0,
    equal_nan: bool = True,
    err_msg: str = "",
) -> Coroutine[Any, Any, None]:
    """Check that two arrays are nearly equal, without blocking the loop. Await the result.

    It compares the values as of the call. Each element must be within
    ``atol + rtol * abs(expected)``.

    Parameters
    ----------
    x, expected : array_like
        Their shapes must be equal, unless `expected` is a scalar.
    rtol : float, optional
        The relative tolerance. The default suits the coarser dtype: 1e-7 for float64 and
        complex128, 1e-5 for float32 and complex64, 2e-3 for float16 and 2e-2 for bfloat16. If both
        hold integers or bools, it is 0.
    atol : float
        The absolute tolerance.
    equal_nan : bool
        Whether a NaN matches a NaN.
    err_msg : str
        Text to add to the error.

    Raises
    ------
    AssertionError
        At the wait, if they differ. An array's own failure is raised as it is.

    Examples
    --------
    >>> await aa.testing.assert_allclose(aa.arange(3) / 10, [0, 0.1, 0.2])
    """
    return _compare(_snapshot(x), _snapshot(expected), rtol, atol, equal_nan, err_msg)


def _snapshot(value: Any) -> engine.Task[NDArray]:
    if is_array(host.first_leaf(value)):
        return creation.asarray(value).numpy()
    values, _ = host.to_numpy("assert_allclose", value)
    return engine.completed(values.copy())


async def _compare(
    first: engine.Task[NDArray],
    second: engine.Task[NDArray],
    rtol: float | None,
    atol: float,
    equal_nan: bool,
    err_msg: str,
) -> None:
    __tracebackhide__ = True  # pytest then points at the test's line.
    x, expected = await first, await second
    if expected.ndim and x.shape != expected.shape:
        raise AssertionError(f"the shape is {x.shape}, not {expected.shape}\n{err_msg}".rstrip())
    inexact = [each.dtype for each in (x, expected) if dtypes.kind(each.dtype) in "fc"]
    if rtol is None:
        rtol = max((_RELATIVE_TOLERANCES[dtypes.real_part(t).name] for t in inexact), default=0.0)
    if not (inexact or rtol or atol):  # Large integers would be rounded on the way.
        np.testing.assert_array_equal(x, expected, err_msg=err_msg)
    else:
        np.testing.assert_allclose(_wide(x), _wide(expected), rtol, atol, equal_nan, err_msg)


def _wide(values: NDArray) -> NDArray:
    """NumPy would work out the tolerance in 16 bits, and does not know bfloat16 as a float."""
    return values.astype(np.float32) if dtypes.is_half(values.dtype) else values
