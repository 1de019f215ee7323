"""Every elementwise operator's signatures, as programs for the code generator."""

import numpy as np

import aarray as aa
from aarray.core import operators
from aarray.core.devices import as_device
from aarray.core.dtypes import as_dtype
from aarray.core.operators import ELEMENTWISE
from tests.support.dtype_rules import DTYPES

assert aa.nn  # Its activations are operators too.

REAL_DTYPES = [as_dtype(dtype, "test") for dtype in DTYPES if dtype.kind != "c"]
BY_NAME = {op.name: op for op in ELEMENTWISE}
_OPERANDS = {"where": 3, "clip": 3, "isclose": 5, "nan_to_num": 4}
_OPERANDS |= dict.fromkeys(["round to decimals", "relu's gradient"], 2)


def signature(name, types, stored=None, accumulates=False):
    cpu = as_device("cpu", "test").backend
    return operators.signature(BY_NAME[name], types, stored, accumulates, cpu)


def signatures(dtype):
    """Of each operator that takes operands of `dtype`. Then casts from it, and sums into others."""
    for name, op in BY_NAME.items():
        count = getattr(np, op.kernel).nin if isinstance(op.kernel, str) and not op.folds else 1
        try:
            yield signature(name, [dtype] * _OPERANDS.get(name, count))
        except TypeError:
            continue
    for other in REAL_DTYPES:
        yield signature("copy", [dtype], other)
        try:
            yield signature("multiply", [dtype, dtype], other, accumulates=True)
        except TypeError:
            continue
