import numpy as np

from tests.ops.table import SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import floating, index, real_floating, total

FILLED = [(3, 4, 5), (1, 1, 1), (0, 2, 3)]
ALONG = {"shapes": FILLED, "tolerance": 16}
RUNNING = {"shapes": SHAPES_WITH_AXES, "dtype": total, "tolerance": 16}
SKIPPING = {"options": {"axis": (1, 2)}, "special": True, **ALONG}
TABLES = {"shapes": [(3, 6), (6,)], "dtype": floating, "tolerance": 64}


def varied(d):
    """No row is constant."""
    rows = d()
    rows[..., :2] = 0, 1
    return rows


def broken_line(d):
    return [d(), np.array([0, 1, 3], d.dtype), d((3,))]


CASES = [
    Case("cumsum", dtype=total, tolerance=16),
    Case("cumprod", lambda d: [d(), 1], **RUNNING),
    Case("cumulative_sum", options={"axis": 0, "include_initial": True}, special=True, **RUNNING),
    Case("cumulative_prod", options={"axis": -2, "include_initial": True}, **RUNNING),
    Case("diff", lambda d: [d(), 2, 1, d(()), d()], shapes=SHAPES_WITH_AXES),
    Case("median", options={"axis": 1}, kinds="biuf", dtype=floating, special=True, **ALONG),
    Case(
        "quantile", lambda d: [d(), [0.3, 1], 1], only="iufc", kinds="iuf", dtype=floating, **ALONG
    ),
    Case("percentile", lambda d: [d(), 40, -1], {"method": "lower"}, kinds="biuf", **ALONG),
    Case(
        "logsumexp",
        lambda d: [d(), 1],
        kinds="biuf",
        reference=np.logaddexp.reduce,
        dtype=floating,
        shapes=FILLED,
        tolerance=8,
        special=True,
    ),
    Case("ptp", lambda d: [d(), 1], kinds="iuf", **ALONG),
    Case(
        "average",
        lambda d: [d(), 1, d(d.shape[1:2], low=1), True],
        dtype=floating,
        **ALONG,
    ),
    Case("cov", lambda d: [d(), d()], **TABLES),
    Case("corrcoef", lambda d: [varied(d)], broadcast=False, **TABLES),
    Case("nansum", dtype=total, **SKIPPING),
    Case("nanmean", dtype=floating, **SKIPPING),
    Case("nanmax", kinds="biuf", **SKIPPING),
    Case("nanmin", kinds="biuf", **SKIPPING),
    Case("nanmedian", kinds="biuf", dtype=floating, **SKIPPING),
    Case("nanquantile", lambda d: [d(), 0.3, 1], only="iufc", kinds="iuf", dtype=floating, **ALONG),
    Case("nanpercentile", lambda d: [d(), 40, -1], {"method": "lower"}, kinds="biuf", **ALONG),
    Case("nanvar", dtype=real_floating, **SKIPPING),
    Case("nanstd", dtype=real_floating, **SKIPPING),
    Case("histogram", lambda d: [d(), 4], kinds="biuf", dtype=(index, floating)),
    Case("interp", broken_line, only="iuf", dtype=floating, broadcast=False, tolerance=1),
    Case("convolve", lambda d: [d(), d((3,))], shapes=[(6,), (), (2,)], tolerance=16),
]
