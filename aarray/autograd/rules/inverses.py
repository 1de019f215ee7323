"""Inverses, linear systems and determinants."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aarray import linalg
from aarray.autograd.calculus import define, define_jointly
from aarray.core import dtypes, recording
from aarray.core.geometry import Shape
from aarray.core.operators import Op
from aarray.ops import composing, creation
from aarray.ops.composing import conjugated
from aarray.ops.elementwise import arithmetic, logic
from aarray.ops.elementwise.logic import where
from aarray.ops.linalg import lapack
from aarray.ops.reduce import cumulative
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


def _solve(g: Array, a: Array, y: Array, wanted: list[bool]) -> list[Array | None]:
    right = linalg.solve(a.mT, g)
    return [-right @ y.mT if wanted[0] else None, right]


def _pinv(g: Array, x: Array, y: Array) -> Array:
    """At a constant rank: the singular values that were dropped count as zeros."""
    if x.shape[-2] < x.shape[-1]:  # So that every square product below is the smaller one.
        return _pinv(g.mT, x.mT, y.mT).mT
    adjoint = conjugated(y).mT
    left, right = g.mT @ (y @ adjoint), adjoint @ (y @ g.mT)
    return conjugated(left - x @ (y @ left) + right - right @ (y @ x)) - y.mT @ (g @ y.mT)


def _slogdet(g: list[Array], x: Array, y: list[Array]) -> Array:
    scale = g[1] + 1j * arithmetic.imag(g[0] * y[0]) if x.dtype.kind == "c" else g[1]
    return scale[..., None, None] * linalg.inv(composing.widened(x)).mT


def _residuals(g: Array, shapes: list[Shape]) -> Array | None:
    return g if g.shape == shapes[0] else None


def _others(rows: Array) -> Array:
    """For each element, the product of the rest of its row."""

    def before(values: Array) -> Array:
        return cumulative.cumulative_prod(values, axis=-1, include_initial=True)[..., :-1]

    return before(rows) * views.flip(before(views.flip(rows, -1)), -1)


def _decomposed(x: Array) -> tuple[Array, Array, Array, Array]:
    """The SVD in double precision, after the sign or phase of the determinant."""
    x = composing.cast(x, dtypes.promote("det", (x.dtype, dtypes.FLOAT64)))
    is_finite = logic.isfinite(x).all((-2, -1), keepdims=True)  # Or the SVD would fail.
    u, values, vh = linalg.svd(where(is_finite, x, 0))
    return where(is_finite, linalg.det(u @ vh)[..., None, None], math.nan), u, values, vh


def _cofactors(x: Array) -> Array:
    """`det(x) * inv(x).mT`, but right for a singular matrix too."""
    phase, u, values, vh = _decomposed(x)
    return phase * conjugated(u * _others(values)[..., None, :] @ vh)


#: It only names a gradient rule, which holds where singular values repeat, unlike the SVD's.
COFACTORS = Op("det", NotImplemented)


def _det(g: Array, x: Array) -> Array:
    cofactors = recording.derived(COFACTORS, (x,), {}, recording.paused(_cofactors, x))
    return g[..., None, None] * cofactors


def _det_again(g: Array, x: Array) -> Array:
    """In the singular vectors' bases, the only second derivatives are those of 2 x 2 minors."""
    phase, u, values, vh = _decomposed(x)
    u, vh = conjugated(u), conjugated(vh)
    eye = creation.eye(x.shape[-1], dtype=dtypes.BOOL, device=g.device)
    minors = where(eye, 0, _others(where(eye, 1, values[..., None, :])))
    turned = u.mT @ g @ vh.mT
    diagonal = (minors * linalg.diagonal(turned)[..., None, :]).sum(-1, keepdims=True)
    return phase * (u @ where(eye, diagonal, -minors * turned.mT) @ vh)


define(lapack.INV, lambda g, y: -(y.mT @ g @ y.mT))
define_jointly(lapack.SOLVE, _solve)
define(lapack.SLOGDET, _slogdet)
define(lapack.DET, _det)
define(COFACTORS, _det_again)
define(linalg.PINV, _pinv)
define(linalg.RESIDUALS, _residuals)
