"""The operator table on a GPU. The simulation takes one dtype for each case, and a real one all."""

import zlib

import numpy as np
import pytest

from aarray.core.operators import ELEMENTWISE
from tests.support import operators as table
from tests.support.cuda import THOROUGH
from tests.support.dtype_rules import DTYPES, kind

pytestmark = pytest.mark.filterwarnings("ignore:CuPy lacks")

#: The simulation takes a few elementwise operators, since `test_operators_generated.py` has all.
CASES = [
    case
    for at, case in enumerate(table.CASES)
    if THOROUGH or at % 6 == 0 or case.name not in {op.name for op in ELEMENTWISE}
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator_matches_numpy(case, gpu_by_default, request):
    allowed = [x for x in DTYPES if kind(x) in case.kinds and kind(x) in case.only]
    pick = zlib.crc32(request.node.name.encode())
    for dtype in allowed if THOROUGH else [allowed[pick % len(allowed)]]:
        for given, views, special in table.trials(case, dtype):
            expected = table.reference(case, given, dtype)
            for view in views if THOROUGH else [views[pick // 16 % len(views)]]:
                with np.errstate(all="ignore" if special or case.warns else None):
                    result = table.run(case, given, view)
                context = f"{dtype}, {view.__name__}, special values: {special}"
                table.check(case, result, expected, case.dtype, dtype, context)
                for part in result if isinstance(result, tuple | list) else [result]:
                    assert getattr(part, "device", "cuda:0") == "cuda:0", context
