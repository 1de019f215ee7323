import numpy as np

from tests.ops.table import SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import always


def copyto(dst, src):
    return np.broadcast_to(src, dst.shape)


CASES = [
    Case("reshape", lambda d: [d(), d.shape[::-1]]),
    Case("permute_dims", lambda d: [d(), (1, -1, 0)], shapes=SHAPES_WITH_AXES),
    Case("permute_dims", lambda d: [d(), None]),
    Case("matrix_transpose", shapes=SHAPES_WITH_AXES),
    Case("expand_dims", options={"axis": (0, -1)}),
    Case("squeeze", shapes=[(3, 1, 5), (), (1, 0)]),
    Case("broadcast_to", lambda d: [d(), (2, *d.shape)]),
    Case("shares_memory", lambda d: [d(), d()]),
    Case("copy"),
    Case("astype", lambda d: [d(), "int16"], kinds="biuf", dtype=always("int16")),
    Case("astype", lambda d: [d(), "complex64"], dtype=always("complex64")),
    Case("copyto", lambda d: [d(), d(d.shape[1:])], reference=copyto, broadcast=False),
]
