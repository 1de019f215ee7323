import numpy as np

import aarray as aa
from tests.ops.table import SHAPES, Case
from tests.support.checks import widened
from tests.support.dtype_rules import as_complex, floating, index, real_floating, same

SQUARE = [(2, 3, 3), (1, 1), (0, 2, 2), (2, 0, 0)]
OBLONG = [(2, 4, 3), (2, 3), (0, 2, 3), (2, 0)]


def regular(d):
    """Far from singular in every dtype."""
    eye = np.eye(*d.shape[-2:])
    return [(np.triu(widened(d(low=-1, high=1)), 1) + eye * 3).astype(d.dtype)]


def definite(d):
    eye = np.eye(d.shape[-1], dtype=bool)
    return [np.where(eye, 5, widened(d(low=0, high=1)) * (d.dtype != bool)).astype(d.dtype)]


def case(name, args=regular, shapes=SQUARE, dtype=floating, **others):
    return Case(f"linalg.{name}", args, shapes=shapes, dtype=dtype, tolerance=64, **others)


def least_squares(solver):
    """Without the residuals, whose shape depends on the data."""
    return lambda a, b: [part for at, part in enumerate(solver(a, b)) if at != 1]


CASES = [
    case("cholesky", definite, options={"upper": True}),
    case("inv"),
    case("solve", lambda d: [*regular(d), d((d.shape[-1], 2))], broadcast=False),
    case("det"),
    case("slogdet", dtype=(floating, real_floating)),
    case("qr", shapes=OBLONG),
    case("svd", shapes=OBLONG, dtype=(floating, real_floating, floating)),
    case("svdvals", shapes=OBLONG, dtype=real_floating),
    case("eigh", lambda d: [d(), "U"], dtype=(real_floating, floating)),
    case("eigvalsh", lambda d: [d()], dtype=real_floating),
    case("eig", lambda d: [d()], dtype=as_complex),
    case("eigvals", lambda d: [d()], dtype=as_complex),
    case("pinv", shapes=OBLONG),
    case("matrix_rank", shapes=OBLONG[:3], dtype=index),
    case("matrix_power", lambda d: [*regular(d), 3], dtype=same),
    case(
        "lstsq",
        lambda d: [*regular(d), d(d.shape[:1])],
        shapes=[(4, 3), (2, 3)],
        dtype=(floating, index, real_floating),
        broadcast=False,
        call=least_squares(aa.linalg.lstsq),
        reference=least_squares(np.linalg.lstsq),
    ),
    case("norm", lambda d: [d()], SHAPES, real_floating),
    case("vector_norm", lambda d: [d()], OBLONG, real_floating, options={"axis": 0, "ord": 3}),
    case("matrix_norm", lambda d: [d()], OBLONG, real_floating, options={"ord": "nuc"}),
]
