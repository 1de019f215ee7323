"""Linear algebra: solving systems, factorising matrices, and norms.

Matrices lie in the last two axes, and any axes before them are a batch. 16-bit floats are
computed in float32 and rounded once. Where a result has fractions, integers give the default
float.

A wrong shape is raised at the call. A matrix that is singular, that is not positive definite
for `cholesky`, or that is not finite for `eig` or the SVD, fails its result: the wait raises
`LinAlgError`, which is NumPy's class.

The arguments are those of the array API standard and of NumPy, and ``np.linalg.solve(x, y)``
and the like queue these functions when they are given an ``Array``. An option that only NumPy
has, such as ``hermitian=True``, raises NotImplementedError here. NumPy's function then works on
a snapshot, which blocks.

A batch of small matrices is split over the workers, and a large matrix uses BLAS's own threads.
NumPy keeps the GIL during a LAPACK call or a product with 500 results or fewer, however long it
takes. Where that would stall the event loop for over about a millisecond, aarray takes a route
that releases the GIL:

- `matmul` calls ``np.dot`` for each matrix.
- `det`, `slogdet` and `qr` use SciPy's LAPACK, which is imported on first use.
- `solve` repeats the right-hand side.
- `svdvals`, `eigvalsh` and `eigvals` find the vectors too, which takes two to three times as
  long.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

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
    from aarray.core.types import ArrayLike, DTypeLike
    from aarray.ops.delegated.table import (
        cond as cond,
        multi_dot as multi_dot,
        tensorinv as tensorinv,
        tensorsolve as tensorsolve,
    )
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
def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular ``L`` for which ``L @ L.mT.conj()`` is a positive definite matrix.

    Parameters
    ----------
    {square_matrices}
    upper : bool
        Whether to give the upper factor, which is the conjugate transpose of the lower.

    Raises
    ------
    LinAlgError
        At the wait, if a matrix is not positive definite.

    Examples
    --------
    >>> await aa.linalg.cholesky([[4, 2], [2, 10]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    a, dtype = matrices("cholesky", x, square=True)
    return lapack.run(lapack.CHOLESKY, (a,), [(a.shape, dtype)], upper=bool(upper))[0]


@deferrable
def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix. To apply an inverse, `solve` is faster and more accurate.

    Parameters
    ----------
    {square_matrices}

    Raises
    ------
    LinAlgError
        At the call, if the matrices are not square. At the wait, if one is singular.

    Examples
    --------
    >>> inverse = aa.linalg.inv(aa.ones((2, 2)))
    >>> try:
    ...     await inverse
    ... except aa.linalg.LinAlgError:
    ...     print("singular")
    singular
    """
    a, dtype = matrices("inv", x, square=True)
    return lapack.run(lapack.INV, (a,), [(a.shape, dtype)])[0]


def _system(name: str, x1: Any, x2: Any) -> tuple[Array, Array, DType]:
    """Both sides, and the dtype that they combine to. NumPy takes any integers as float64."""
    (a, b), dtype = host.as_arrays(name, (x1, x2))
    if dtypes.follows_numpy():
        dtype = dtypes.promote(name, (dtypes.floating(a.dtype), dtypes.floating(b.dtype)))
    return a, b, dtype


@deferrable
def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Solve a linear system: find the ``y`` for which ``x1 @ y`` is `x2`.

    Parameters
    ----------
    x1 : array_like
        Square matrices, of shape (..., N, N).
    x2 : array_like
        One vector (N,), or matrices (..., N, K) whose batch broadcasts with that of `x1`. It is a
        vector only if it has one axis.

    Raises
    ------
    ValueError
        At the call, if the shapes do not fit.
    LinAlgError
        At the call, if the matrices are not square. At the wait, if one is singular.

    Examples
    --------
    >>> await aa.linalg.solve([[2, 0], [0, 4]], [2, 2]).tolist()
    [1.0, 0.5]
    """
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
def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix. Where it might overflow, use `slogdet`.

    Parameters
    ----------
    {square_matrices}
    """
    a, dtype = matrices("det", x, square=True)
    return lapack.run(lapack.DET, (a,), [(a.shape[:-2], dtype)])[0]


@deferrable_with(lambda _: SlogdetResult)
def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude.

    Parameters
    ----------
    {square_matrices}

    Returns
    -------
    sign, logabsdet : Array
        A named tuple. The determinant is ``sign * exp(logabsdet)``, so a singular matrix gives 0
        and ``-inf``.
    """
    a, dtype = matrices("slogdet", x, square=True)
    results = [(a.shape[:-2], dtype), (a.shape[:-2], dtypes.real_part(dtype))]
    return SlogdetResult(*lapack.run(lapack.SLOGDET, (a,), results))


@overload
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["r"]) -> Array: ...
@deferrable_with(lambda given: 1 if given["mode"] == "r" else QRResult)
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> QRResult | Array:
    """Factorise each matrix as ``Q @ R``, with orthonormal columns and an upper triangle.

    Parameters
    ----------
    {matrices}
    mode : {"reduced", "complete", "r"}
        With ``K = min(M, N)``, "reduced" gives factors (..., M, K) and (..., K, N). "complete"
        makes ``Q`` square, and "r" gives the reduced ``R`` alone.

    Returns
    -------
    Q, R : Array
        A named tuple, unless `mode` is "r".

    Raises
    ------
    NotImplementedError
        At the call, for NumPy's other modes, such as "raw".
    """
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


@overload
def svd(
    x: ArrayLike,
    /,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Array | Any: ...
@deferrable_with(lambda given: SVDResult if given["compute_uv"] else 1)
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """The singular value decomposition of each matrix.

    Parameters
    ----------
    {matrices}
    full_matrices : bool
        Whether ``U`` and ``Vh`` are square. If not, they have ``min(M, N)`` columns and rows, and
        the matrix is ``(U * S[..., None, :]) @ Vh``.
    compute_uv : bool
        If false, give ``S`` alone, as `svdvals` does.
    hermitian : bool
        Only NumPy has this option, so True is a NotImplementedError.

    Returns
    -------
    U, S, Vh : Array
        A named tuple of the left vectors as columns, the singular values from the greatest down,
        and the conjugated right vectors as rows.

    Raises
    ------
    LinAlgError
        At the wait, if a matrix is not finite.

    Examples
    --------
    >>> u, s, vh = aa.linalg.svd([[3, 0], [0, 4], [0, 0]], full_matrices=False)
    >>> u.shape, await s.tolist()
    ((3, 2), [4.0, 3.0])
    """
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
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of each matrix, from the greatest down.

    Parameters
    ----------
    {matrices}

    Raises
    ------
    LinAlgError
        At the wait, if a matrix is not finite.
    """
    a, dtype = matrices("svdvals", x)
    shape = (*a.shape[:-2], min(a.shape[-2:]))
    return lapack.run(lapack.SVDVALS, (a,), [(shape, dtypes.real_part(dtype))])[0]


@deferrable_with(lambda _: EigResult)
def eigh(x: ArrayLike, /, UPLO: Literal["L", "U", "l", "u"] = "L") -> EigResult:
    """The eigenvalues and eigenvectors of each symmetric or Hermitian matrix.

    Parameters
    ----------
    {square_matrices}
    UPLO : {"L", "U"}
        Whether the lower or the upper triangle is read. The other is ignored.

    Returns
    -------
    eigenvalues, eigenvectors : Array
        A named tuple of the real eigenvalues, in rising order, and their unit vectors as columns.

    Examples
    --------
    >>> await aa.linalg.eigh([[2, 1], [1, 2]]).eigenvalues.tolist()
    [1.0, 3.0]
    """
    a, dtype = matrices("eigh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype)), (a.shape, dtype)]
    return EigResult(*lapack.run(lapack.EIGH, (a,), results, triangle=_triangle("eigh", UPLO)))


@deferrable
def eigvalsh(x: ArrayLike, /, UPLO: Literal["L", "U", "l", "u"] = "L") -> Array:
    """The real eigenvalues of each symmetric or Hermitian matrix, in rising order.

    Parameters
    ----------
    {square_matrices}
    UPLO : {"L", "U"}
        Whether the lower or the upper triangle is read. The other is ignored.
    """
    a, dtype = matrices("eigvalsh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype))]
    return lapack.run(lapack.EIGVALSH, (a,), results, triangle=_triangle("eigvalsh", UPLO))[0]


def _triangle(name: str, given: str) -> str:
    if given not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {given!r}")
    return given.upper()


@deferrable_with(lambda _: EigResult)
def eig(x: ArrayLike, /) -> EigResult:
    """The eigenvalues and right eigenvectors of each matrix.

    Parameters
    ----------
    {square_matrices}

    Returns
    -------
    eigenvalues, eigenvectors : Array
        A named tuple of the eigenvalues, in no particular order, and their unit vectors as columns.

    Raises
    ------
    LinAlgError
        At the wait, if a matrix is not finite.

    Notes
    -----
    The results are always complex, because a dtype is settled at the call. With ``types="numpy"``
    they are real if the matrix and all its eigenvalues are, so the dtype is known once they are
    awaited. Inside `aarray.compile`, you must then cast the matrix to complex first.
    """
    a, dtype = matrices("eig", x, square=True)
    results = [(shape, _eigenvalue_dtype(dtype)) for shape in (a.shape[:-1], a.shape)]
    return EigResult(*lapack.run(lapack.EIG, (a,), results))


@deferrable
def eigvals(x: ArrayLike, /) -> Array:
    """The eigenvalues of each matrix, in no particular order. Their dtype is as for `eig`.

    Parameters
    ----------
    {square_matrices}

    Raises
    ------
    LinAlgError
        At the wait, if a matrix is not finite.
    """
    a, dtype = matrices("eigvals", x, square=True)
    return lapack.run(lapack.EIGVALS, (a,), [(a.shape[:-1], _eigenvalue_dtype(dtype))])[0]


def _eigenvalue_dtype(dtype: DType) -> DType | None:
    """None leaves it to NumPy's routine, which chooses by the values."""
    return None if dtypes.follows_numpy() and dtype.kind != "c" else dtypes.complex_of(dtype)


@deferrable
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of length 3.

    Parameters
    ----------
    x1, x2 : array_like
        Vectors, or batches of them that broadcast.
    axis : int
        The axis along which the vectors lie, in the operands and in the result.
    """
    return contractions.cross_along("linalg.cross", x1, x2, axis, axis, axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A read-only view of each matrix's diagonal.

    Parameters
    ----------
    {matrices}
    offset : int
        Which diagonal: 0 is the main one, and positive ones lie above it.
    """
    return views.diagonal(x, offset, -2, -1)


@deferrable
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum along each matrix's diagonal.

    Parameters
    ----------
    {matrices}
    offset : int
        Which diagonal: 0 is the main one, and positive ones lie above it.
    {total_dtype}
    """
    return contractions.trace(x, offset, -2, -1, dtype)


@deferrable
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of every product of an element of `x1` and one of `x2`.

    Parameters
    ----------
    x1, x2 : array_like
        Two vectors. Unlike `aarray.outer`, this does not flatten other shapes.

    Raises
    ------
    ValueError
        At the call, if either is not a vector.
    """
    (a, b), _ = host.as_arrays("outer", (x1, x2))
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: needs two vectors, not shapes {a.shape} and {b.shape}")
    return contractions.outer(a, b)


@deferrable
def matrix_power(x: ArrayLike, /, n: int) -> Array:
    """Raise each matrix to an integer power.

    Parameters
    ----------
    {square_matrices}
    n : int
        The power. 0 gives the identity, and a negative one a power of the inverse. Integers stay
        integers unless it is negative.

    Raises
    ------
    LinAlgError
        At the wait, if `n` is negative and a matrix is singular.
    """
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
def matrix_rank(
    x: ArrayLike,
    /,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    """The rank of each matrix: how many of its singular values exceed a tolerance.

    Parameters
    ----------
    {matrices}
    tol : array_like, optional
        An absolute tolerance, for all the matrices or for each.
    hermitian : bool
        Only NumPy has this option, so True is a NotImplementedError.
    rtol : array_like, optional
        In place of `tol`, a fraction of the greatest singular value. The default is that of `pinv`.
    """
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
def pinv(
    x: ArrayLike,
    /,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    """The Moore-Penrose pseudo-inverse of each matrix.

    Parameters
    ----------
    {matrices}
    rcond, rtol : array_like, optional
        Singular values up to this fraction of the greatest count as zero. These are NumPy's name
        and the standard's. Give only one.
    hermitian : bool
        Only NumPy has this option, so True is a NotImplementedError.

    Notes
    -----
    The default tolerance is the standard's, ``max(M, N)`` times the epsilon of the dtype that is
    computed in. NumPy's is 1e-15.
    """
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
def lstsq(
    x1: ArrayLike, x2: ArrayLike, /, rcond: float | None = None
) -> tuple[Array, Array, Array, Array]:
    """Find the ``y`` that brings ``x1 @ y`` closest to `x2`, by least squares.

    Parameters
    ----------
    x1 : array_like
        One matrix, of shape (M, N).
    x2 : array_like
        A vector (M,), or a matrix (M, K) with a right-hand side in each column.
    rcond : float, optional
        Singular values up to this fraction of the greatest count as zero. By default, ``max(M, N)``
        times the epsilon of float64, in which the work is done.

    Returns
    -------
    solution : Array
        Of shape (N,) or (N, K). If several are equally close, it is the shortest.
    residuals : Array
        The squared distance for each right-hand side. It is empty unless `x1` is tall and of full
        rank, so for a tall matrix, await it before you read its shape.
    rank, singular_values : Array
        Those of `x1`.

    Raises
    ------
    LinAlgError
        At the call, if the shapes are not those of one linear system.

    Examples
    --------
    >>> solution, *_ = aa.linalg.lstsq([[1, 1], [1, 2], [1, 3]], [3, 5, 7])
    >>> await aa.round(solution, 3).tolist()
    [1.0, 2.0]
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
