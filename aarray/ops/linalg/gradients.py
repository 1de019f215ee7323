"""The gradients of factorisations, inverses and determinants.

The formulas are the usual ones, with adjoints, so most rules conjugate at both ends. Where a
decomposition leaves a phase or a basis free, only what does not depend on it has a gradient.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import aarray as aa
import aarray_engine as engine
from aarray.core import dispatch, dtypes, recording
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.gradients import Rule, X
from aarray.core.operators import Op
from aarray.ops import composing
from aarray.ops.composing import adjoint, conjugated, products_of_others

if TYPE_CHECKING:
    from aarray.array import Array


def _wide(arrays: Sequence[Array]) -> list[Array]:
    return [*map(composing.widened, arrays)]


def _usual(gradients: Sequence[Array]) -> list[Array]:
    return [*map(conjugated, _wide(gradients))]


def _eye(square: Array) -> Array:
    return aa.eye(square.shape[-1], dtype=dtypes.BOOL, device=square.device.results)


def _half(a: Array, upper: bool) -> Array:
    """One triangle, with half of the diagonal."""
    return aa.where(_eye(a), a / 2, aa.triu(a) if upper else aa.tril(a))


def _folded(g: Array, upper: bool) -> Array:
    """The gradient of the triangle from which a Hermitian matrix was read."""
    return _half(g + adjoint(g), upper)


def _divided(a: Array, b: Array, is_unused: Array) -> Array:
    """`a / b`. A zero in `b` does no harm if it concerns only vectors that nothing used."""
    return a / aa.where(is_unused & (b == 0), 1, b)


def _unused(g: Array) -> Array:
    """For each column, whether it has no gradient."""
    return aa.all(g == 0, -2, keepdims=True)


def _over_gaps(mixing: Array, values: Array, unused: Array, diagonal: Array) -> Array:
    """`mixing[i, j] / (values[j] - values[i])`, around the given diagonal."""
    eye, gaps = _eye(mixing), values[..., None, :] - values[..., None]
    quotients = _divided(mixing, aa.where(eye, 1, gaps), unused & unused.mT)
    return aa.where(eye, diagonal[..., None, :], quotients)


def _refuse(backend: Backend, is_dependent: Buffer, *, out: Buffer, message: str) -> None:
    if is_dependent.any():
        raise engine.AarrayError(message)
    out[...] = 0


REFUSE = Op("backward", _refuse, fills=True, grad="it takes no floating array")


def _require_free(name: str, what: str, turn: Array, g: Sequence[Array], dtype: DType) -> Array:
    """A zero, which fails unless `turn`, the gradient of a free choice, is mere rounding."""

    def check() -> Array:
        eps = aa.finfo(dtype).eps
        size = sum(aa.linalg.matrix_norm(each) for each in g)
        is_dependent = aa.linalg.matrix_norm(turn) > eps**0.5 * size + 64 * eps
        message = f"backward: {name} has no gradient for a result that depends on {what}"
        return dispatch.call(REFUSE, (is_dependent,), (), turn.dtype, {"message": message})

    return recording.paused(check)


def _through_completion(name: str, g: Array, basis: Array, count: int, dtype: DType) -> Array:
    """The gradient of the first `count` columns, to which the others stay orthogonal."""
    if basis.shape[-1] == count:
        return g
    rest, g_rest = basis[..., count:], g[..., count:]
    turn, what = adjoint(rest) @ g_rest, "which vectors complete the basis"
    zero = _require_free(name, what, turn - adjoint(turn), [g], dtype)
    return g[..., :count] - rest @ (adjoint(g_rest) @ basis[..., :count]) + zero


def _free_of_phase(name: str, found: Array, turn: Array, g: Sequence[Array], dtype: DType) -> Array:
    if turn.dtype.kind != "c":
        return found
    phases = aa.linalg.diagonal(turn).imag[..., None]
    return found + _require_free(name, "the phases of complex vectors", phases, g, dtype)


def cholesky(g: Array, y: Array, upper: bool) -> Array:
    (g,), (y,) = _usual([g]), _wide([y])
    g, y = (g, y) if upper else (adjoint(g), adjoint(y))
    inner = aa.linalg.solve(y, _half(g @ adjoint(y), upper=True))
    return conjugated(_folded(aa.linalg.solve(y, adjoint(inner)), upper))


def qr(g: Array | list[Array], x: Array, y: Array | list[Array], mode: str) -> Array:
    if isinstance(g, list) and isinstance(y, list):
        (gq, gr), (q, r) = _usual(g), _wide(y)
    else:
        (gr,), (q, r) = _usual([g]), aa.linalg.qr(composing.widened(x))  # type: ignore[list-item]
        gq = aa.zeros_like(q)
    k = min(x.shape[-2:])
    gq = _through_completion("qr", gq, q, k, x.dtype)
    q, r, gr = q[..., :k], r[..., :k, :], gr[..., :k, :]
    # The columns of a wide matrix beyond the square reach only R.
    gq = gq + q @ (r[..., k:] @ adjoint(gr[..., k:]))
    half = _half(gr[..., :k] @ adjoint(r[..., :k]) - adjoint(q) @ gq, upper=True)
    square = aa.linalg.solve(r[..., :k], adjoint(gq + q @ (half + adjoint(half))))
    return aa.concat([square.mT, conjugated(q @ gr[..., k:])], -1)


def svd(g: list[Array], y: list[Array], full_matrices: bool) -> Array:
    (gu, gs, gvh), (u, s, vh), dtype = _usual(g), _wide(y), y[0].dtype
    k, row, v = s.shape[-1], s[..., None, :], adjoint(vh)
    gu = _through_completion("svd", gu, u, k, dtype)
    gv = _through_completion("svd", adjoint(gvh), v, k, dtype)
    u, v, unused = u[..., :k], v[..., :k], _unused(gu) & _unused(gv)
    left, right = adjoint(u) @ gu, adjoint(v) @ gv
    mixing = (left - adjoint(left)) * row + row.mT * (right - adjoint(right))
    if dtype.kind == "c":
        gs = gs + 1j * _divided(aa.linalg.diagonal(left).imag, s, unused[..., 0, :])
    # Not over a difference of squares, which could overflow.
    mixing = _divided(mixing, aa.where(_eye(mixing), 1, row + row.mT), unused & unused.mT)
    found = u @ _over_gaps(mixing, s, unused, gs)
    if u.shape[-2] > k:
        found = found + _divided(gu - u @ left, row, unused)
    found = found @ adjoint(v)
    if v.shape[-2] > k:
        found = found + u @ adjoint(_divided(gv - v @ right, row, unused))
    return conjugated(_free_of_phase("svd", found, left + right, [gu, gv], dtype))


def svdvals(g: Array, x: Array) -> Array:
    u, _, vh = aa.linalg.svd(composing.widened(x), full_matrices=False)
    return conjugated(u * g[..., None, :] @ vh)


def eigh(g: list[Array], y: list[Array], triangle: str) -> Array:
    (gw, gv), (w, v) = _usual(g), _wide(y)
    mixing = adjoint(v) @ gv
    found = v @ _over_gaps(mixing, w, _unused(gv), gw) @ adjoint(v)
    found = _free_of_phase("eigh", found, mixing, [gv], y[1].dtype)
    return conjugated(_folded(found, triangle == "U"))


def eigvalsh(g: Array, x: Array, triangle: Literal["L", "U"]) -> Array:
    v = aa.linalg.eigh(composing.widened(x), triangle).eigenvectors
    return conjugated(_folded(v * g[..., None, :] @ adjoint(v), triangle == "U"))


def eig(g: list[Array], y: list[Array]) -> Array:
    (gw, gv), (w, v) = _usual(g), y
    vh = adjoint(v)
    turn = vh @ gv
    mixing = turn - vh @ v * aa.linalg.diagonal(turn).real[..., None, :]  # Their lengths stay 1.
    found = aa.linalg.solve(vh, _over_gaps(mixing, conjugated(w), _unused(gv), gw) @ vh)
    return conjugated(_free_of_phase("eig", found, turn, [gv], v.dtype))


def eigvals(g: Array, x: Array, y: Array) -> Array | None:
    if not x.size:
        return None
    w, v = aa.linalg.eig(x)
    # LAPACK may find them in another order when it finds the vectors too.
    g = aa.take_along_axis(g, abs(w[..., None] - y[..., None, :]).argmin(-1))
    return aa.linalg.solve(v.mT, g[..., None] * v.mT)


def solve(g: Array, a: Array, y: Array, wanted: list[bool]) -> list[Array | None]:
    right = aa.linalg.solve(a.mT, g)
    return [-right @ y.mT if wanted[0] else None, right]


def pinv(g: Array, x: Array, y: Array) -> Array:
    """At a constant rank: the singular values that were dropped count as zeros."""
    if x.shape[-2] < x.shape[-1]:  # So that every square product below is the smaller one.
        return pinv(g.mT, x.mT, y.mT).mT
    left, right = g.mT @ (y @ adjoint(y)), adjoint(y) @ (y @ g.mT)
    return conjugated(left - x @ (y @ left) + right - right @ (y @ x)) - y.mT @ (g @ y.mT)


def slogdet(g: list[Array], x: Array, y: list[Array]) -> Array:
    scale = g[1] + 1j * aa.imag(g[0] * y[0]) if x.dtype.kind == "c" else g[1]
    return scale[..., None, None] * aa.linalg.inv(composing.widened(x)).mT


def _decomposed(x: Array) -> tuple[Array, Array, Array, Array]:
    """The SVD in double precision, after the sign or phase of the determinant."""
    x = composing.cast(x, dtypes.promote("det", (x.dtype, dtypes.FLOAT64)))
    is_finite = aa.isfinite(x).all((-2, -1), keepdims=True)  # Or the SVD would fail.
    u, values, vh = aa.linalg.svd(aa.where(is_finite, x, 0))
    return aa.where(is_finite, aa.linalg.det(u @ vh)[..., None, None], math.nan), u, values, vh


def _cofactors(x: Array) -> Array:
    """`det(x) * inv(x).mT`, but right for a singular matrix too."""
    phase, u, values, vh = _decomposed(x)
    return phase * conjugated(u * products_of_others(values)[..., None, :] @ vh)


def _det_again(g: Array, x: Array) -> Array:
    """In the singular vectors' bases, the only second derivatives are those of 2 x 2 minors."""
    phase, u, values, vh = _decomposed(x)
    u, vh = conjugated(u), conjugated(vh)
    eye = _eye(g)
    minors = aa.where(eye, 0, products_of_others(aa.where(eye, 1, values[..., None, :])))
    turned = u.mT @ g @ vh.mT
    diagonal = (minors * aa.linalg.diagonal(turned)[..., None, :]).sum(-1, keepdims=True)
    return phase * (u @ aa.where(eye, diagonal, -minors * turned.mT) @ vh)


#: It only names a gradient rule, which holds where singular values repeat, unlike the SVD's.
COFACTORS = Op("det", NotImplemented, grad=Rule(_det_again, X))


def det(g: Array, x: Array) -> Array:
    cofactors = recording.derived(COFACTORS, (x,), {}, recording.paused(_cofactors, x))
    return g[..., None, None] * cofactors
