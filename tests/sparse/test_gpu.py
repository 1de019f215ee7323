"""Sparse arrays on the simulated GPU."""

import numpy as np
import pytest

import aarray as aa
from tests.support.cuda import sim  # noqa: F401
from tests.support.sparse import SPARSE, expect, scattered

pytestmark = pytest.mark.filterwarnings("ignore::aarray.StorageFallbackWarning")


@pytest.mark.usefixtures("sim")
@pytest.mark.parametrize("stype", SPARSE)
def test_a_scalar_can_make_the_result_dense(stype):
    host = scattered((3, 4))
    x = aa.asarray(host, device="cuda:0").tostype(stype)
    expect(x - 3, host - 3, "default")
    expect(np.float32(3) - x, 3 - host, "default")
    expect(x[1] * 2, host[1] * 2, "default")
