"""The operator table on a GPU. The simulation takes one dtype for each case, and a real one all."""

import zlib

import pytest

from aarray.core.operators import ELEMENTWISE
from tests.cuda import operator_cases
from tests.support import operators as table
from tests.support.cuda import THOROUGH

pytestmark = pytest.mark.filterwarnings("ignore:CuPy lacks")

#: The simulation takes a few elementwise operators, since `test_operators_generated.py` has all.
CASES = [
    case
    for at, case in enumerate(table.CASES)
    if THOROUGH or at % 6 == 0 or case.name not in {op.name for op in ELEMENTWISE}
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator_matches_numpy(case, gpu_by_default, request):
    allowed, pick = operator_cases.dtypes(case), zlib.crc32(request.node.name.encode())
    for dtype in allowed if THOROUGH else [allowed[pick % len(allowed)]]:
        operator_cases.compare(case, dtype, None if THOROUGH else pick // 16)
