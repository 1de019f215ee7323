"""Linear algebra. Matrices lie in the last two axes, and any axes before them are a batch."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from aarray.core import dispatch, docstrings, dtypes, geometry, host, recording
from aarray.core.deferring import deferrable, deferrable_with
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.gradients import SHAPES, Rule, X, Y
from aarray.core.operators import Op
from aarray.ops import composing, creation
from aarray.ops.elementwise import copying, logic
from aarray.ops.linalg import contractions, gradients, lapack
from aarray.ops.linalg.contractions import tensordot, vecdot
from aarray.ops.linalg.lapack import matrices
from aarray.ops.linalg.norms import matrix_norm, norm, vector_norm
from aarray.ops.linalg.products import matmul
from aarray.ops.reduce import reductions
from aarray.ops.shape import views
from aarray.ops.shape.views import matrix_transpose

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.ops.delegated.table import cond as cond
    from aarray.ops.delegated.table import multi_dot as multi_dot
    from aarray.ops.delegated.table import tensorinv as tensorinv
    from aarray.ops.delegated.table import tensorsolve as tensorsolve
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("aarray.ops.delegated").lookup(__name__, name)

    def __dir__():
        return [*globals(), *importlib.import_module("aarray.ops.delegated").names(__name__)]


__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _refuse_hermitian(name: str, hermitian: bool) -> None:
    if hermitian:
        raise NotImplementedError(f"{name}: has no path for hermitian=True. Leave it out.")


@deferrable
def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix."""
    a, dtype = matrices("cholesky", x, square=True)
    return lapack.run(lapack.CHOLESKY, (a,), [(a.shape, dtype)], upper=bool(upper))[0]


@deferrable
def inv(x: Any, /) -> Array:
    """The inverse. A singular matrix fails with `LinAlgError`."""
    a, dtype = matrices("inv", x, square=True)
    return lapack.run(lapack.INV, (a,), [(a.shape, dtype)])[0]


def _system(name: str, x1: Any, x2: Any) -> tuple[Array, Array, DType]:
    """Both sides, and the dtype that they combine to. NumPy takes any integers as float64."""
    (a, b), dtype = host.as_arrays(name, (x1, x2))
    if dtypes.follows_numpy():
        dtype = dtypes.promote(name, (dtypes.floating(a.dtype), dtypes.floating(b.dtype)))
    return a, b, dtype


@deferrable
def solve(x1: Any, x2: Any, /) -> Array:
    """The `y` for which `x1 @ y` is `x2`. That is one vector if it has one axis."""
    a, given, dtype = _system("solve", x1, x2)
    matrices("solve", a, square=True)
    b = views.expand_dims(given, -1) if given.ndim == 1 else given
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"solve: shape {given.shape} does not fit matrices of shape {a.shape}")
    batch = geometry.broadcast_shapes("solve", a.shape[:-2], b.shape[:-2])
    wide = composing.working_dtype(dtype)
    a, b = (views.broadcast_to(composing.cast(y, wide), batch + y.shape[-2:]) for y in (a, b))
    (solution,) = lapack.run(lapack.SOLVE, (a, b), [(b.shape, dtypes.floating(dtype))])
    return views.squeeze(solution, -1) if given.ndim == 1 else solution


@deferrable
def det(x: Any, /) -> Array:
    """The determinant."""
    a, dtype = matrices("det", x, square=True)
    return lapack.run(lapack.DET, (a,), [(a.shape[:-2], dtype)])[0]


@deferrable_with(lambda _: SlogdetResult)
def slogdet(x: Any, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    a, dtype = matrices("slogdet", x, square=True)
    results = [(a.shape[:-2], dtype), (a.shape[:-2], dtypes.real_part(dtype))]
    return SlogdetResult(*lapack.run(lapack.SLOGDET, (a,), results))


@deferrable_with(lambda given: 1 if given["mode"] == "r" else QRResult)
def qr(x: Any, /, mode: str = "reduced") -> Any:
    """`Q` and `R`. Mode "complete" makes `Q` square, and "r" gives `R` alone."""
    a, dtype = matrices("qr", x)
    if mode not in ("reduced", "complete", "r"):
        error = NotImplementedError if mode in ("raw", "full", "economic") else ValueError
        raise error(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    *batch, m, n = a.shape
    k = m if mode == "complete" else min(m, n)
    q, r = ((*batch, m, k), dtype), ((*batch, k, n), dtype)
    if mode == "r":
        return lapack.run(lapack.QR, (a,), [r], mode=mode)[0]
    return QRResult(*lapack.run(lapack.QR, (a,), [q, r], mode=mode))


@deferrable_with(lambda given: SVDResult if given["compute_uv"] else 1)
def svd(
    x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, `S` and `Vh`, or `S` alone without `compute_uv`."""
    a, dtype = matrices("svd", x)
    _refuse_hermitian("svd", hermitian)
    if not compute_uv:
        return svdvals(a)
    *batch, m, n = a.shape
    k = min(m, n)
    results = [
        ((*batch, m, m if full_matrices else k), dtype),
        ((*batch, k), dtypes.real_part(dtype)),
        ((*batch, n if full_matrices else k, n), dtype),
    ]
    return SVDResult(*lapack.run(lapack.SVD, (a,), results, full_matrices=bool(full_matrices)))


@deferrable
def svdvals(x: Any, /) -> Array:
    """The singular values, from the greatest down."""
    a, dtype = matrices("svdvals", x)
    shape = (*a.shape[:-2], min(a.shape[-2:]))
    return lapack.run(lapack.SVDVALS, (a,), [(shape, dtypes.real_part(dtype))])[0]


@deferrable_with(lambda _: EigResult)
def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """Rising eigenvalues and their vectors, from one triangle of a Hermitian matrix."""
    a, dtype = matrices("eigh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype)), (a.shape, dtype)]
    return EigResult(*lapack.run(lapack.EIGH, (a,), results, triangle=_triangle("eigh", UPLO)))


@deferrable
def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`."""
    a, dtype = matrices("eigvalsh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype))]
    return lapack.run(lapack.EIGVALSH, (a,), results, triangle=_triangle("eigvalsh", UPLO))[0]


def _triangle(name: str, given: str) -> str:
    if given not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {given!r}")
    return given.upper()


@deferrable_with(lambda _: EigResult)
def eig(x: Any, /) -> EigResult:
    """Eigenvalues and right eigenvectors.

    They are complex. With `types="numpy"` they are real if the matrix and all its eigenvalues are.
    """
    a, dtype = matrices("eig", x, square=True)
    results = [(shape, _eigenvalue_dtype(dtype)) for shape in (a.shape[:-1], a.shape)]
    return EigResult(*lapack.run(lapack.EIG, (a,), results))


@deferrable
def eigvals(x: Any, /) -> Array:
    """The eigenvalues of `eig`."""
    a, dtype = matrices("eigvals", x, square=True)
    return lapack.run(lapack.EIGVALS, (a,), [(a.shape[:-1], _eigenvalue_dtype(dtype))])[0]


def _eigenvalue_dtype(dtype: DType) -> DType | None:
    """None leaves it to NumPy's routine, which chooses by the values."""
    return None if dtypes.follows_numpy() and dtype.kind != "c" else dtypes.complex_of(dtype)


@deferrable
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Cross products of the vectors of length 3 along `axis`."""
    return contractions.cross_along("linalg.cross", x1, x2, axis, axis, axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A read-only view of each matrix's diagonal."""
    return views.diagonal(x, offset, -2, -1)


@deferrable
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of each matrix's diagonal, with the dtypes of `sum`."""
    return contractions.trace(x, offset, -2, -1, dtype)


@deferrable
def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    (a, b), _ = host.as_arrays("outer", (x1, x2))
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: needs two vectors, not shapes {a.shape} and {b.shape}")
    return contractions.outer(a, b)


@deferrable
def matrix_power(x: Any, /, n: int) -> Array:
    """The product of `n` copies, or of `-n` inverses. Only the latter turns integers to floats."""
    a, floating = matrices("matrix_power", x, square=True)
    n = geometry.as_integer("matrix_power", "n", n)
    if n in (0, 1):
        device = a.device.results
        source = a if n else creation.eye(a.shape[-1], dtype=a.dtype, device=device)
        return copying.filled(a.shape, a.dtype, device, source)
    base = inv(composing.widened(a)) if n < 0 else composing.cast(a, dtypes.accumulator(a.dtype))
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        if bit == "1":
            power = matmul(power, base)
    return composing.cast(power, floating if n < 0 else a.dtype)


@deferrable
def matrix_rank(x: Any, /, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the greatest."""
    _refuse_hermitian("matrix_rank", hermitian)
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both")
    a = views.atleast_2d(composing.widened(host.as_array("matrix_rank", x)))
    values = svdvals(a)
    if tol is None:
        return reductions.sum(_significant("matrix_rank", a, values, rtol), -1)
    return reductions.sum(values > _per_matrix("matrix_rank", tol, values), -1)


#: It only names a gradient rule, which holds where singular values repeat, unlike the SVD's.
PINV = Op("pinv", NotImplemented, grad=Rule(gradients.pinv, X, Y))


@deferrable
def pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """The pseudo-inverse, without singular values up to `rtol` (or `rcond`) times the greatest."""
    a, dtype = matrices("pinv", x)
    _refuse_hermitian("pinv", hermitian)
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give rcond or rtol, not both")
    wide = composing.widened(a)
    u, values, vh = recording.paused(svd, wide, full_matrices=False)
    kept = _significant("pinv", a, values, rtol if rcond is None else rcond)
    inverse = matmul(_scaled_adjoint(vh, values, kept), composing.adjoint(u))
    return composing.cast(recording.derived(PINV, (wide,), {}, inverse), dtype)


def _per_matrix(name: str, tolerance: Any, values: Array) -> Array:
    """A tolerance, shaped to be compared with singular values."""
    (_, given), dtype = host.as_arrays(name, (values, tolerance))
    dtypes.require_kind(name, dtype, "f")
    geometry.broadcast_shapes(name, given.shape, values.shape[:-1])
    return views.expand_dims(composing.cast(given, values.dtype), -1)


def _significant(name: str, a: Array, values: Array, rtol: Any) -> Array:
    if rtol is None:
        rtol = max(a.shape[-2:]) * float(np.finfo(values.dtype).eps)
    return logic.greater(values, values[..., :1] * _per_matrix(name, rtol, values))


def _scaled_adjoint(vh: Array, values: Array, kept: Array) -> Array:
    """`V / S`, with zeros for the singular values that are not kept."""
    return composing.adjoint(vh) * views.expand_dims(1 / logic.where(kept, values, np.inf), -2)


def _residuals(backend: Backend, squares: Buffer, rank: Buffer, *, full_rank: int) -> Buffer:
    return squares if rank == full_rank else squares[:0]


def _residuals_grad(g: Array, shapes: list[Shape], full_rank: int) -> Array | None:
    return g if g.shape == shapes[0] else None


RESIDUALS = Op("lstsq", _residuals, grad=Rule(_residuals_grad, SHAPES))


@deferrable_with(lambda _: 4)
def lstsq(x1: Any, x2: Any, /, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution, its squared residuals, and `x1`'s rank and singular values.

    There are no residuals unless `x1` is tall and of full rank, so their shape can depend on it.
    """
    a, given, dtype = _system("lstsq", x1, x2)
    if a.ndim != 2 or given.ndim not in (1, 2) or given.shape[0] != a.shape[0]:
        raise LinAlgError(f"lstsq: shapes {a.shape} and {given.shape} are not one linear system")
    if rcond is not None and host.as_real("lstsq", rcond) < 0:
        rcond = float(np.finfo(np.float64).eps)
    # In single precision, the default cutoff for a million rows would be a tenth.
    double = dtypes.promote("lstsq", (dtype, dtypes.FLOAT64))
    a, b = composing.cast(a, double), composing.cast(given, double)
    b = views.expand_dims(b, -1) if given.ndim == 1 else b
    u, values, vh = svd(a, full_matrices=False)
    kept = _significant("lstsq", a, values, rcond)
    if recording.active():
        solution = matmul(pinv(a, rcond), b)  # For its gradient rule.
    else:
        solution = matmul(_scaled_adjoint(vh, values, kept), matmul(composing.adjoint(u), b))
    rank, (rows, columns) = reductions.sum(kept), a.shape
    dtype = dtypes.floating(dtype)
    real = dtypes.real_part(dtype)
    if rows > columns:
        squares = reductions.sum(composing.squared_magnitude(matmul(a, solution) - b), 0)
        residuals = dispatch.call(RESIDUALS, (squares, rank), None, real, {"full_rank": columns})
    else:
        residuals = creation.zeros(0, real, device=solution.device)
    solution = views.squeeze(solution, -1) if given.ndim == 1 else solution
    rank = composing.cast(rank, np.dtype(np.int32)) if dtypes.follows_numpy() else rank
    return composing.cast(solution, dtype), residuals, rank, composing.cast(values, real)


docstrings.fill(globals().values())
