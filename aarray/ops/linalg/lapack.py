"""The operators that factorise matrices, and their kernels. Each takes a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import dispatch, dtypes, host
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import WANTED, A, JointRule, Rule, X, Y
from aarray.core.operators import Op
from aarray.ops import batching, composing
from aarray.ops.linalg import gradients

if TYPE_CHECKING:
    from aarray.array import Array

_SETUP_WORK = 20_000  # np.linalg's own checks.
_THREADED_SIZE = 10_000  # From this many elements in a matrix, LAPACK uses threads of its own.


def _work(shape: Shape, cost: float) -> float:
    """Small matrices get far from LAPACK's best speed."""
    return cost * math.prod(shape[:-2]) * (math.prod(shape[-2:]) * (min(shape[-2:]) + 64) + 512)


def _factorisation(name: str, routine: Callable[..., Any], cost: float, grad: Rule) -> Op:
    """`routine(backend, work, *matrices, **parameters)` handles a part of the batch."""

    def kernel(backend: Backend, *inputs: Buffer, **parameters: Any) -> Any:
        shape = inputs[0].shape
        wide = composing.working_dtype(inputs[0].dtype)

        def part(index: Any) -> Any:
            matrices = [x[index].astype(wide, copy=False) for x in inputs]
            return routine(backend, _work(matrices[0].shape, cost), *matrices, **parameters)

        is_small = math.prod(shape[-2:]) < _THREADED_SIZE
        axis = batching.axis_to_cut(shape, range(len(shape) - 2)) if is_small else None
        parts = batching.spread_along(backend, part, shape, axis, _work(shape, cost))
        if len(parts) == 1:
            return parts[0]
        if isinstance(parts[0], tuple):
            return [backend.xp.concatenate(each, axis) for each in zip(*parts, strict=True)]
        return backend.xp.concatenate(parts, axis)

    return Op(name, kernel, cost, grad=grad)


def matrices(name: str, x: Any, square: bool = False) -> tuple[Array, DType]:
    """`x` as a batch of matrices, and the floating dtype of results."""
    array = host.as_array(name, x)
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise np.linalg.LinAlgError(f"{name}: needs {wanted}, not shape {array.shape}")
    return array, dtypes.floating(array.dtype)


def run(
    op: Op,
    inputs: Sequence[Array],
    results: Sequence[tuple[Shape, DType | None]],
    **parameters: Any,
) -> list[Array]:
    written = sum(math.prod(shape) for shape, _ in results)
    work = _work(inputs[0].shape, op.cost) + written * 16 + _SETUP_WORK
    scale = 3 if inputs[0].dtype.kind == "c" else 1
    return dispatch.call_many(op, inputs, results, parameters, work=work * scale)


def _would_stall(backend: Backend, work: float, a: Buffer, results_each: int) -> bool:
    return batching.would_stall(backend.xp, math.prod(a.shape[:-2]) * results_each, work)


def _each_in_scipy(backend: Backend, a: Buffer, routine: Callable[..., Any]) -> tuple[Buffer, ...]:
    """The stacked results of `routine(scipy.linalg, matrix)`, in double precision as in NumPy.

    Of SciPy's routines, those for LU and QR drop the GIL, and NumPy's do not.
    """
    import scipy.linalg

    backend.prepare()  # The import may have brought a second BLAS.
    batch, double = a.shape[:-2], np.result_type(a.dtype, np.float64)
    results = [routine(scipy.linalg, a[at].astype(double, order="F")) for at in np.ndindex(batch)]
    return tuple(
        np.stack(each).reshape(batch + each[0].shape) for each in zip(*results, strict=True)
    )


def _lu_diagonal(linalg: Any, matrix: Buffer) -> tuple[Buffer]:
    """Numbers whose product is the determinant."""
    lu, pivots, _ = linalg.get_lapack_funcs("getrf", (matrix,))(matrix, overwrite_a=True)
    return (np.where(pivots == np.arange(len(pivots)), lu.diagonal(), -lu.diagonal()),)


def _slogdet(backend: Backend, work: float, a: Buffer) -> Any:
    if not _would_stall(backend, work, a, 1):
        return backend.xp.linalg.slogdet(a)
    (factors,) = _each_in_scipy(backend, a, _lu_diagonal)
    with np.errstate(divide="ignore"):
        return np.sign(factors).prod(-1), np.log(abs(factors)).sum(-1)


def _det(backend: Backend, work: float, a: Buffer) -> Buffer:
    if not _would_stall(backend, work, a, 1):
        return backend.xp.linalg.det(a)
    sign, logarithm = _slogdet(backend, work, a)
    return sign * np.exp(logarithm)


def _solve(backend: Backend, work: float, a: Buffer, b: Buffer) -> Buffer:
    if not _would_stall(backend, work, a, math.prod(b.shape[-2:])):
        return backend.xp.linalg.solve(a, b)
    # A few more columns cost little beside the factorisation.
    padded = np.tile(b, batching.GIL_THRESHOLD // b.size + 1)
    return np.linalg.solve(a, padded)[..., : b.shape[-1]]


def _qr(backend: Backend, work: float, a: Buffer, *, mode: str) -> Any:
    if not _would_stall(backend, work, a, min(a.shape[-2:])):
        return backend.xp.linalg.qr(a, mode)
    spelling = {"reduced": "economic", "complete": "full", "r": "raw"}[mode]

    def factorise(linalg: Any, matrix: Buffer) -> Any:
        q, r = linalg.qr(matrix, overwrite_a=True, mode=spelling, check_finite=False)
        return (r,) if mode == "r" else (q, r)

    factors = _each_in_scipy(backend, a, factorise)
    return factors[0] if mode == "r" else factors


def _svd(backend: Backend, work: float, a: Buffer, **options: bool) -> Any:
    if not backend.xp.isfinite(a).all():  # LAPACK can loop for ever on an infinity.
        raise np.linalg.LinAlgError("SVD did not converge: the matrix is not finite")
    return backend.xp.linalg.svd(a, **options)


# Where the values alone are too few to make NumPy drop the GIL, these find the vectors too.


def _svdvals(backend: Backend, work: float, a: Buffer) -> Buffer:
    if _would_stall(backend, work, a, min(a.shape[-2:])):
        return _svd(backend, work, a, full_matrices=False)[1]
    return _svd(backend, work, a, compute_uv=False)


def _eigvalsh(backend: Backend, work: float, a: Buffer, *, triangle: str) -> Buffer:
    if _would_stall(backend, work, a, a.shape[-1]):
        return backend.xp.linalg.eigh(a, triangle)[0]
    return backend.xp.linalg.eigvalsh(a, triangle)


def _eigvals(backend: Backend, work: float, a: Buffer) -> Buffer:
    if _would_stall(backend, work, a, a.shape[-1]):
        return backend.xp.linalg.eig(a)[0]
    return backend.xp.linalg.eigvals(a)


CHOLESKY = _factorisation(
    "cholesky",
    lambda backend, _, a, upper: backend.xp.linalg.cholesky(a, upper=upper),
    0.25,
    Rule(gradients.cholesky, Y),
)
INV = _factorisation(
    "inv",
    lambda backend, _, a: backend.xp.linalg.inv(a),
    1,
    Rule(lambda g, y: -(y.mT @ g @ y.mT), Y),
)
SOLVE = _factorisation("solve", _solve, 0.25, JointRule(gradients.solve, A, Y, WANTED))
DET = _factorisation("det", _det, 0.25, Rule(gradients.det, X))
SLOGDET = _factorisation("slogdet", _slogdet, 0.25, Rule(gradients.slogdet, X, Y))
QR = _factorisation("qr", _qr, 1, Rule(gradients.qr, X, Y))
SVD = _factorisation("svd", _svd, 6, Rule(gradients.svd, Y))
SVDVALS = _factorisation("svdvals", _svdvals, 2, Rule(gradients.svdvals, X))
EIGH = _factorisation(
    "eigh",
    lambda backend, _, a, triangle: backend.xp.linalg.eigh(a, triangle),
    4,
    Rule(gradients.eigh, Y),
)
EIGVALSH = _factorisation("eigvalsh", _eigvalsh, 2, Rule(gradients.eigvalsh, X))
EIG = _factorisation(
    "eig", lambda backend, _, a: backend.xp.linalg.eig(a), 12, Rule(gradients.eig, Y)
)
EIGVALS = _factorisation("eigvals", _eigvals, 8, Rule(gradients.eigvals, X, Y))
