"""Cholesky, QR, singular values and eigenvalues.

The formulas are the usual ones, with adjoints, so each rule conjugates at both ends. Where a
decomposition leaves a phase or a basis free, only what does not depend on it has a gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import aarray_engine as engine
from aarray import linalg
from aarray.autograd.calculus import define, exempt
from aarray.core import dispatch, dtypes, recording
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.operators import Op
from aarray.ops import composing, creation, inspection
from aarray.ops.composing import conjugated
from aarray.ops.elementwise.logic import where
from aarray.ops.index import gathering
from aarray.ops.linalg import lapack
from aarray.ops.reduce import reductions
from aarray.ops.shape import joining, rearranging

if TYPE_CHECKING:
    from aarray.array import Array


def _adjoint(a: Array) -> Array:
    return conjugated(a).mT


def _wide(arrays: Sequence[Array]) -> list[Array]:
    return [*map(composing.widened, arrays)]


def _usual(gradients: Sequence[Array]) -> list[Array]:
    return [*map(conjugated, _wide(gradients))]


def _eye(square: Array) -> Array:
    return creation.eye(square.shape[-1], dtype=dtypes.BOOL, device=square.device.results)


def _half(a: Array, upper: bool) -> Array:
    """One triangle, with half of the diagonal."""
    return where(_eye(a), a / 2, rearranging.triu(a) if upper else rearranging.tril(a))


def _folded(g: Array, upper: bool) -> Array:
    """The gradient of the triangle from which a Hermitian matrix was read."""
    return _half(g + _adjoint(g), upper)


def _divided(a: Array, b: Array, is_unused: Array) -> Array:
    """`a / b`. A zero in `b` does no harm if it concerns only vectors that nothing used."""
    return a / where(is_unused & (b == 0), 1, b)


def _unused(g: Array) -> Array:
    """For each column, whether it has no gradient."""
    return reductions.all(g == 0, -2, keepdims=True)


def _over_gaps(mixing: Array, values: Array, unused: Array, diagonal: Array) -> Array:
    """`mixing[i, j] / (values[j] - values[i])`, around the given diagonal."""
    eye, gaps = _eye(mixing), values[..., None, :] - values[..., None]
    quotients = _divided(mixing, where(eye, 1, gaps), unused & unused.mT)
    return where(eye, diagonal[..., None, :], quotients)


def _refuse(backend: Backend, is_dependent: Buffer, *, out: Buffer, message: str) -> None:
    if is_dependent.any():
        raise engine.AarrayError(message)
    out[...] = 0


REFUSE = Op("backward", _refuse, fills=True)


def _require_free(name: str, what: str, turn: Array, g: Sequence[Array], dtype: DType) -> Array:
    """A zero, which fails unless `turn`, the gradient of a free choice, is mere rounding."""

    def check() -> Array:
        eps = inspection.finfo(dtype).eps
        size = sum(linalg.matrix_norm(each) for each in g)
        is_dependent = linalg.matrix_norm(turn) > eps**0.5 * size + 64 * eps
        message = f"backward: {name} has no gradient for a result that depends on {what}"
        return dispatch.call(REFUSE, (is_dependent,), (), turn.dtype, {"message": message})

    return recording.paused(check)


def _through_completion(name: str, g: Array, basis: Array, count: int, dtype: DType) -> Array:
    """The gradient of the first `count` columns, to which the others stay orthogonal."""
    if basis.shape[-1] == count:
        return g
    rest, g_rest = basis[..., count:], g[..., count:]
    turn, what = _adjoint(rest) @ g_rest, "which vectors complete the basis"
    zero = _require_free(name, what, turn - _adjoint(turn), [g], dtype)
    return g[..., :count] - rest @ (_adjoint(g_rest) @ basis[..., :count]) + zero


def _free_of_phase(name: str, found: Array, turn: Array, g: Sequence[Array], dtype: DType) -> Array:
    if turn.dtype.kind != "c":
        return found
    phases = linalg.diagonal(turn).imag[..., None]
    return found + _require_free(name, "the phases of complex vectors", phases, g, dtype)


def _cholesky(g: Array, y: Array, upper: bool) -> Array:
    (g,), (y,) = _usual([g]), _wide([y])
    g, y = (g, y) if upper else (_adjoint(g), _adjoint(y))
    inner = linalg.solve(y, _half(g @ _adjoint(y), upper=True))
    return conjugated(_folded(linalg.solve(y, _adjoint(inner)), upper))


def _qr(g: Array | list[Array], x: Array, y: Array | list[Array]) -> Array:
    if isinstance(g, list) and isinstance(y, list):
        (gq, gr), (q, r) = _usual(g), _wide(y)
    else:
        (gr,), (q, r) = _usual([g]), linalg.qr(composing.widened(x))  # type: ignore[list-item]
        gq = creation.zeros_like(q)
    k = min(x.shape[-2:])
    gq = _through_completion("qr", gq, q, k, x.dtype)
    q, r, gr = q[..., :k], r[..., :k, :], gr[..., :k, :]
    # The columns of a wide matrix beyond the square reach only R.
    gq = gq + q @ (r[..., k:] @ _adjoint(gr[..., k:]))
    half = _half(gr[..., :k] @ _adjoint(r[..., :k]) - _adjoint(q) @ gq, upper=True)
    square = linalg.solve(r[..., :k], _adjoint(gq + q @ (half + _adjoint(half))))
    return joining.concat([square.mT, conjugated(q @ gr[..., k:])], -1)


def _svd(g: list[Array], y: list[Array]) -> Array:
    (gu, gs, gvh), (u, s, vh), dtype = _usual(g), _wide(y), y[0].dtype
    k, row, v = s.shape[-1], s[..., None, :], _adjoint(vh)
    gu = _through_completion("svd", gu, u, k, dtype)
    gv = _through_completion("svd", _adjoint(gvh), v, k, dtype)
    u, v, unused = u[..., :k], v[..., :k], _unused(gu) & _unused(gv)
    left, right = _adjoint(u) @ gu, _adjoint(v) @ gv
    mixing = (left - _adjoint(left)) * row + row.mT * (right - _adjoint(right))
    if dtype.kind == "c":
        gs = gs + 1j * _divided(linalg.diagonal(left).imag, s, unused[..., 0, :])
    # Not over a difference of squares, which could overflow.
    mixing = _divided(mixing, where(_eye(mixing), 1, row + row.mT), unused & unused.mT)
    found = u @ _over_gaps(mixing, s, unused, gs)
    if u.shape[-2] > k:
        found = found + _divided(gu - u @ left, row, unused)
    found = found @ _adjoint(v)
    if v.shape[-2] > k:
        found = found + u @ _adjoint(_divided(gv - v @ right, row, unused))
    return conjugated(_free_of_phase("svd", found, left + right, [gu, gv], dtype))


def _svdvals(g: Array, x: Array) -> Array:
    u, _, vh = linalg.svd(composing.widened(x), full_matrices=False)
    return conjugated(u * g[..., None, :] @ vh)


def _eigh(g: list[Array], y: list[Array], triangle: str) -> Array:
    (gw, gv), (w, v) = _usual(g), _wide(y)
    mixing = _adjoint(v) @ gv
    found = v @ _over_gaps(mixing, w, _unused(gv), gw) @ _adjoint(v)
    found = _free_of_phase("eigh", found, mixing, [gv], y[1].dtype)
    return conjugated(_folded(found, triangle == "U"))


def _eigvalsh(g: Array, x: Array, triangle: str) -> Array:
    v = linalg.eigh(composing.widened(x), triangle).eigenvectors
    return conjugated(_folded(v * g[..., None, :] @ _adjoint(v), triangle == "U"))


def _eig(g: list[Array], y: list[Array]) -> Array:
    (gw, gv), (w, v) = _usual(g), y
    vh = _adjoint(v)
    turn = vh @ gv
    mixing = turn - vh @ v * linalg.diagonal(turn).real[..., None, :]  # Their lengths stay 1.
    found = linalg.solve(vh, _over_gaps(mixing, conjugated(w), _unused(gv), gw) @ vh)
    return conjugated(_free_of_phase("eig", found, turn, [gv], v.dtype))


def _eigvals(g: Array, x: Array, y: Array) -> Array | None:
    if not x.size:
        return None
    w, v = linalg.eig(x)
    # LAPACK may find them in another order when it finds the vectors too.
    g = gathering.take_along_axis(g, abs(w[..., None] - y[..., None, :]).argmin(-1))
    return linalg.solve(v.mT, g[..., None] * v.mT)


define(lapack.CHOLESKY, _cholesky)
define(lapack.QR, _qr)
define(lapack.SVD, _svd)
define(lapack.SVDVALS, _svdvals)
define(lapack.EIGH, _eigh)
define(lapack.EIGVALSH, _eigvalsh)
define(lapack.EIG, _eig)
define(lapack.EIGVALS, _eigvals)
exempt("it takes no floating array", REFUSE)
