"""The one table of native kernels and their results' storage types. The rest falls back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aarray.core.operators import Elementwise, Op
from aarray.ops.elementwise.arithmetic import ADD, MULTIPLY, SUBTRACT
from aarray.ops.elementwise.copying import COPY
from aarray.ops.linalg.products import ADD_N, MATMUL
from aarray.ops.reduce.reductions import MEAN, SUM
from aarray.sparse import elementwise, products, sums
from aarray.sparse.parts import CSR, DENSE, ROW_SPARSE, Value

#: A transposed view of a csr array. Only `matmul` tells it from csr.
CSR_T = "csr.T"


class Native(NamedTuple):
    stype: str
    kernel: Callable[..., Value]


_SPARSE = (CSR, ROW_SPARSE)
_SUMS: dict[Elementwise, Callable[..., Value]] = {
    ADD: elementwise.added,
    SUBTRACT: elementwise.subtracted,
}

#: By operator and operands' storage types. A scalar counts as dense.
TABLE: dict[tuple[Op | Elementwise, tuple[str, ...]], Native] = {
    **{(COPY, (s,)): Native(s, elementwise.unchanged) for s in (*_SPARSE, DENSE)},
    **{(op, (s, s)): Native(s, kernel) for op, kernel in _SUMS.items() for s in _SPARSE},
    **{(op, (s, DENSE)): Native(DENSE, elementwise.everywhere) for op in _SUMS for s in _SPARSE},
    **{(op, (DENSE, s)): Native(DENSE, elementwise.everywhere) for op in _SUMS for s in _SPARSE},
    **{(MULTIPLY, (s, DENSE)): Native(s, elementwise.on_stored) for s in _SPARSE},
    **{(MULTIPLY, (DENSE, s)): Native(s, elementwise.on_stored) for s in _SPARSE},
    **{(MULTIPLY, (s, s)): Native(s, elementwise.on_common) for s in _SPARSE},
    (MULTIPLY, (CSR, ROW_SPARSE)): Native(CSR, elementwise.on_common),
    (MULTIPLY, (ROW_SPARSE, CSR)): Native(CSR, elementwise.on_common),
    **{(SUM, (s,)): Native(DENSE, sums.sum_along) for s in _SPARSE},
    **{(MEAN, (s,)): Native(DENSE, sums.mean_along) for s in _SPARSE},
    (MATMUL, (CSR, DENSE)): Native(DENSE, products.csr_times),
    (MATMUL, (CSR, ROW_SPARSE)): Native(DENSE, products.csr_times),
    (MATMUL, (CSR_T, DENSE)): Native(ROW_SPARSE, products.transposed_times),
    (MATMUL, (CSR_T, ROW_SPARSE)): Native(ROW_SPARSE, products.transposed_times),
    (MATMUL, (DENSE, CSR)): Native(DENSE, products.times_csr),
    (MATMUL, (DENSE, CSR_T)): Native(DENSE, products.times_transposed),
}


def native(
    op: Op | Elementwise,
    stypes: Sequence[str],
    ranks: Sequence[int],
    keeps_zeros: Callable[[], bool] = bool,
) -> Native | None:
    """`keeps_zeros` tells whether all operands but one are scalars, with which 0 gives 0."""
    sparse = [(s, rank) for s, rank in zip(stypes, ranks, strict=True) if s != DENSE]
    # A sparse operand can repeat along its own axes, but cannot gain new ones.
    gains_axes = any(rank < max(ranks) for _, rank in sparse)
    if op is ADD_N and sparse:
        if len(set(stypes)) == 1 and not gains_axes:
            return Native(stypes[0], sums.broadcast_total)
        return Native(DENSE, sums.dense_total)
    if op is MATMUL:
        gains_axes = max(ranks) > 2 and stypes[0] != DENSE
    if gains_axes:
        return None
    if len(sparse) == 1 and op not in (COPY, MULTIPLY) and keeps_zeros():
        return Native(sparse[0][0], elementwise.on_stored)
    return TABLE.get((op, tuple(stypes)))
