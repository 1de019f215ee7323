from tests.ops.table import SHAPES, SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import always, boolean, floating, index, real_floating, total

NOT_EMPTY = [(3, 4, 5), ()]


def reduction(names, shapes=SHAPES, axis=(2, 0), **common):
    """Over everything, and along axes that leave the empty one."""
    along = {"axis": axis, "keepdims": True}
    return [
        case
        for name in names.split()
        for case in (
            Case(name, shapes=shapes, **common),
            Case(name, options=along, shapes=SHAPES_WITH_AXES, **common),
        )
    ]


CASES = [
    *reduction("sum", dtype=total, tolerance=64, special=True),
    *reduction("prod", args=lambda d: [d(low=0.5, high=1.1)], dtype=total, tolerance=32),
    *reduction("max min", NOT_EMPTY, kinds="biuf", special=True),
    *reduction("argmax argmin", NOT_EMPTY, axis=-1, kinds="biuf", dtype=index, special=True),
    *reduction("all any", dtype=boolean, special=True),
    *reduction("mean", dtype=floating, tolerance=4, warns=True),
    *reduction("var std", dtype=real_floating, tolerance=8, warns=True),
    Case("sum", options={"dtype": "int16"}, kinds="biuf", dtype=always("int16")),
    Case("mean", options={"dtype": "c16"}, dtype=always("c16"), tolerance=4, shapes=NOT_EMPTY),
]
