import numpy as np
from scipy.special import erf

import aarray as aa
from tests.ops.table import SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import always, boolean, floating

AXES = {"shapes": SHAPES_WITH_AXES}
FLAT = {"shapes": [(3, 4), (4,), (0, 2)]}
NOT_OPERATORS = ["issubdtype", "warm_up", "finfo", "iinfo", "isdtype", "result_type", "can_cast"]


def two(d):
    return [[d(), d()]]


def with_diagonal(x, values):
    np.fill_diagonal(x := x.copy(), values)
    return x


CASES = [
    Case("where", dtype=always("int64"), data_dependent=True, **AXES),
    Case("clip", options={"a_min": 0, "a_max": 1}, only="iuf"),
    Case("ravel"),
    Case("flip"),
    Case("flip", options={"axis": (0, -1)}, **AXES),
    Case("moveaxis", lambda d: [d(), (0, 1), (-1, 0)], **AXES),
    Case("swapaxes", lambda d: [d(), 0, -1], **AXES),
    Case("diagonal", **AXES),
    Case("diagonal", lambda d: [d(), -1, 2, 0], **AXES),
    Case("diagonal", lambda d: [d(), 7], **AXES),
    Case("unstack", options={"axis": -1}, **AXES),
    Case("split", lambda d: [d(), [1, -1, 9], 1], **AXES),
    Case("split", lambda d: [d(), 2, 1], shapes=[(3, 4), (2, 0)]),
    Case("array_split", lambda d: [d(), 3, -1], **AXES),
    Case("vsplit", lambda d: [d(), [1]], **AXES),
    Case("hsplit", lambda d: [d(), 2], **FLAT),
    Case("atleast_1d"),
    Case("atleast_2d", lambda d: [d(), d((3,))]),
    Case("broadcast_arrays", lambda d: [d(), d((2,) + (1,) * len(d.shape))]),
    Case("broadcast_shapes", lambda d: [d.shape, 1]),
    Case("shape"),
    Case("ndim"),
    Case("size"),
    Case("size", lambda d: [d(), -1], **AXES),
    Case("array", options={"ndmin": 2}),
    Case("asarray", lambda d: [[[d(), d()], [d(), d()]]]),
    Case("ascontiguousarray"),
    Case("identity", lambda d: [3, d.dtype], reference=np.identity),
    Case("logspace", lambda d: [0, 2, 5], only="f", dtype=always("float32"), tolerance=1),
    Case("meshgrid", lambda d: [d((2,)), d((3,)), d()], **FLAT),
    Case("meshgrid", lambda d: [d((2,)), d()], {"indexing": "ij", "sparse": True}, **FLAT),
    Case("concat", two, {"axis": 1}, **AXES),
    Case("concat", lambda d: [[d(), d((2,))]], {"axis": None}),
    Case("concat", lambda d: [d()], **AXES),
    Case("append", lambda d: [d(), d((2,))]),
    Case("stack", two, {"axis": -1}),
    Case("vstack", two, shapes=[(3, 4), (4,), ()]),
    Case("hstack", two, shapes=[(3, 4), (4,), ()]),
    Case("column_stack", lambda d: [[d(), d(d.shape[:1])]], **FLAT),
    Case("dstack", two, shapes=[(3, 4, 5), (3, 4), (4,), ()]),
    Case("flipud", **AXES),
    Case("fliplr", **AXES),
    Case("delete", lambda d: [d(), [0, -1, 0], 2], **AXES),
    Case("delete", lambda d: [d(), slice(None, None, 2)]),
    Case("delete", lambda d: [d(), d((2,), -1, 0, "i4"), 0], data_dependent=True, **AXES),
    *(
        Case(
            "fill_diagonal",
            lambda d, shape=shape: [d(), d(shape)],
            shapes=[(3, 4), (5, 3), (0, 2)],
            call=lambda x, values: aa.fill_diagonal(x.copy(), values),
            reference=with_diagonal,
        )
        for shape in [(), (2,), (7,)]
    ),
    Case("tile", lambda d: [d(), (2, 3)]),
    Case("repeat", lambda d: [d(), 2]),
    Case("repeat", lambda d: [d(), list(range(d.shape[1])), 1], shapes=[(3, 4, 5), (2, 2, 0)]),
    Case("repeat", lambda d: [d(), d(d.shape[:1], 0, 3, "u1"), 0], data_dependent=True, **AXES),
    Case("roll", lambda d: [d(), 7]),
    Case("roll", lambda d: [d(), (1, -2, 3), (0, 2, 0)], **AXES),
    Case("pad", lambda d: [d(), (1, 2)], {"constant_values": (1, 0)}, **AXES),
    *(
        Case("pad", lambda d: [d(), [(0, 5), (2, 1)]], {"mode": mode}, shapes=[(3, 4), (1, 1)])
        for mode in ("edge", "reflect", "symmetric", "wrap")
    ),
    Case("tril", lambda d: [d(), 1], **AXES),
    Case("triu", lambda d: [d(), -1], **FLAT),
    Case("diag", lambda d: [d(), -1], **FLAT),
    Case("isclose", lambda d: [d(), d(), 0.5, 0.25, True], dtype=boolean, special=True),
    Case("allclose", lambda d: [d(), d()], {"atol": 7}, dtype=boolean),
    Case("array_equal", lambda d: [x := d(), x], dtype=boolean, special=True),
    Case("array_equal", lambda d: [x := d(), x, True], dtype=boolean, special=True),
    Case("array_equal", lambda d: [d(), d((7,))], dtype=boolean),
    Case("nan_to_num", options={"nan": 3, "posinf": 9, "neginf": -9}, special=True),
    Case("round", lambda d: [d(), 1], only="iufc", tolerance=1),
    Case("round", lambda d: [d(low=-99, high=99), -1], kinds="iufc"),
    Case("erf", kinds="biuf", reference=erf, dtype=floating, tolerance=1, special=True),
    Case("rint", dtype=floating, special=True),
    Case("exp2", dtype=floating, tolerance=2, special=True),
    *(
        Case(name, kinds="biuf", dtype=floating, tolerance=2, special=True)
        for name in ("cbrt", "deg2rad", "rad2deg")
    ),
    Case("fmod", lambda d: [d(), d(low=1)], kinds="iuf", special=True),
    *(Case(name, lambda d: [d(), d()], kinds="biuf", special=True) for name in ("fmax", "fmin")),
]
