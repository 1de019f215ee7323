import numpy as np

from tests.ops.table import SHAPES_WITH_AXES, Case

WINDOWS = "lib.stride_tricks.sliding_window_view"

CASES = [
    Case("indices", lambda d: [d.shape, d.dtype], only="iuf"),
    Case("ix_", lambda d: [d((3,), low=0), d((2,), low=0)], only="iu", shapes=[()]),
    Case("frombuffer", lambda d: [d().tobytes(), d.dtype], reference=np.frombuffer, only="biuc"),
    Case("fromiter", lambda d: [d().ravel().tolist(), d.dtype]),
    Case(WINDOWS, lambda d: [d(), (2, 3, 2), (0, -1, 2)], shapes=SHAPES_WITH_AXES[:1]),
]
NOT_OPERATORS = ["isscalar"]
