"""One case of the operator table against NumPy, on the default GPU. It needs no pytest."""

import numpy as np

from tests.support import operators as table
from tests.support.dtype_rules import DTYPES, kind


def dtypes(case):
    return [x for x in DTYPES if kind(x) in case.kinds and kind(x) in case.only]


def compare(case, dtype, pick=None):
    """On every kind of view, or on the one that the number `pick` chooses."""
    for given, views, special in table.trials(case, dtype):
        expected = table.reference(case, given, dtype)
        for view in views if pick is None else [views[pick % len(views)]]:
            with np.errstate(all="ignore" if special or case.warns else None):
                result = table.run(case, given, view)
            context = f"{dtype}, {view.__name__}, special values: {special}"
            table.check(case, result, expected, case.dtype, dtype, context)
            for part in result if isinstance(result, tuple | list) else [result]:
                assert getattr(part, "device", "cuda:0") == "cuda:0", context
