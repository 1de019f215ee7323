"""Decompositions, determinants and linear systems, of the matrices in the last two axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.linalg import LinAlgError

from aarray.core import dtypes, geometry, host
from aarray.core.dtypes import DType
from aarray.ops import composing
from aarray.ops.linalg import lapack
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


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


def matrices(name: str, x: Any, square: bool = False) -> tuple[Array, DType]:
    """`x` as a batch of matrices, and the floating dtype of results."""
    array = host.as_array(name, x)
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise LinAlgError(f"{name}: needs {wanted}, not shape {array.shape}")
    return array, dtypes.floating(array.dtype)


def refuse_hermitian(name: str, hermitian: bool) -> None:
    if hermitian:
        raise NotImplementedError(f"{name}: has no path for hermitian=True. Leave it out.")


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix."""
    a, dtype = matrices("cholesky", x, square=True)
    return lapack.run(lapack.CHOLESKY, (a,), [(a.shape, dtype)], upper=bool(upper))[0]


def inv(x: Any, /) -> Array:
    """The inverse. A singular matrix fails with `LinAlgError`."""
    a, dtype = matrices("inv", x, square=True)
    return lapack.run(lapack.INV, (a,), [(a.shape, dtype)])[0]


def solve(x1: Any, x2: Any, /) -> Array:
    """The `y` for which `x1 @ y` is `x2`. That is one vector if it has one axis."""
    (a, given), dtype = host.as_arrays("solve", (x1, x2))
    matrices("solve", a, square=True)
    b = views.expand_dims(given, -1) if given.ndim == 1 else given
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"solve: shape {given.shape} does not fit matrices of shape {a.shape}")
    batch = geometry.broadcast_shapes("solve", a.shape[:-2], b.shape[:-2])
    wide = composing.working_dtype(dtype)
    a, b = (views.broadcast_to(composing.cast(y, wide), batch + y.shape[-2:]) for y in (a, b))
    (solution,) = lapack.run(lapack.SOLVE, (a, b), [(b.shape, dtypes.floating(dtype))])
    return views.squeeze(solution, -1) if given.ndim == 1 else solution


def det(x: Any, /) -> Array:
    """The determinant."""
    a, dtype = matrices("det", x, square=True)
    return lapack.run(lapack.DET, (a,), [(a.shape[:-2], dtype)])[0]


def slogdet(x: Any, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    a, dtype = matrices("slogdet", x, square=True)
    results = [(a.shape[:-2], dtype), (a.shape[:-2], dtypes.real_part(dtype))]
    return SlogdetResult(*lapack.run(lapack.SLOGDET, (a,), results))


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


def svd(
    x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, `S` and `Vh`, or `S` alone without `compute_uv`."""
    a, dtype = matrices("svd", x)
    refuse_hermitian("svd", hermitian)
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


def svdvals(x: Any, /) -> Array:
    """The singular values, from the greatest down."""
    a, dtype = matrices("svdvals", x)
    shape = (*a.shape[:-2], min(a.shape[-2:]))
    return lapack.run(lapack.SVDVALS, (a,), [(shape, dtypes.real_part(dtype))])[0]


def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """Rising eigenvalues and their vectors, from one triangle of a Hermitian matrix."""
    a, dtype = matrices("eigh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype)), (a.shape, dtype)]
    return EigResult(*lapack.run(lapack.EIGH, (a,), results, triangle=_triangle("eigh", UPLO)))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`."""
    a, dtype = matrices("eigvalsh", x, square=True)
    results = [(a.shape[:-1], dtypes.real_part(dtype))]
    return lapack.run(lapack.EIGVALSH, (a,), results, triangle=_triangle("eigvalsh", UPLO))[0]


def _triangle(name: str, given: str) -> str:
    if given not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {given!r}")
    return given.upper()


def eig(x: Any, /) -> EigResult:
    """Eigenvalues and right eigenvectors. They are complex, whatever their values prove to be."""
    a, dtype = matrices("eig", x, square=True)
    results = [(shape, dtypes.complex_of(dtype)) for shape in (a.shape[:-1], a.shape)]
    return EigResult(*lapack.run(lapack.EIG, (a,), results))


def eigvals(x: Any, /) -> Array:
    """The eigenvalues of `eig`."""
    a, dtype = matrices("eigvals", x, square=True)
    return lapack.run(lapack.EIGVALS, (a,), [(a.shape[:-1], dtypes.complex_of(dtype))])[0]
