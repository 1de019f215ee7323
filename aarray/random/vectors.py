"""Distributions of vectors. Each draw lies along the result's last axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.devices import Backend, Buffer, Device
from aarray.core.dtypes import FLOAT64, INT64, DType
from aarray.core.geometry import Shape
from aarray.core.operators import Op
from aarray.ops import composing
from aarray.ops.elementwise import copying
from aarray.ops.linalg import lapack
from aarray.random import distributions, drawing
from aarray.random.seeding import Key, Keys

if TYPE_CHECKING:
    from aarray.array import Array

_COST = 256


def _factor(backend: Backend, cov: Buffer, *, check_valid: str, tol: float) -> Buffer:
    """A matrix whose product with its own transpose is `cov`, even if that is singular."""
    xp, precise = backend.xp, cov.astype(FLOAT64)
    if not xp.isfinite(precise).all():
        raise ValueError("multivariate_normal: cov must be finite")
    values, vectors = xp.linalg.eigh(precise)
    factor = vectors * xp.sqrt(abs(values))
    if cov.dtype == dtypes.FLOAT32:  # Rounding alone can take a singular one past `tol`.
        tol = max(tol, 4 * float(np.finfo(cov.dtype).eps) * float(abs(values).sum()))
    is_valid = (abs(factor @ factor.T - precise) <= tol + tol * abs(precise)).all()
    if check_valid != "ignore" and not is_valid:
        problem = "multivariate_normal: cov is not symmetric and positive semidefinite"
        if check_valid == "raise":
            raise ValueError(problem)
        engine.warn(problem, RuntimeWarning, engine.submitted_at())
    return factor


def _numpys(backend: Backend, *inputs: Buffer, out: Buffer, method: str, key: Key) -> None:
    try:
        out[...] = getattr(key.stream(0, backend.xp), method)(*inputs, out.shape[:-1])
    except ValueError as error:
        raise ValueError(f"{method}: {error}") from None


FACTOR = Op("multivariate_normal", _factor, grad='cov has one only with method="cholesky"')
DIRICHLET = Op("dirichlet", _numpys, fills=True, grad=distributions.NOT_PROVIDED)
MULTINOMIAL = Op("multinomial", _numpys, fills=True, grad="it draws whole numbers")


def multivariate_normal(
    keys: Keys,
    mean: Any,
    cov: Any,
    size: Any,
    check_valid: str,
    tol: float,
    method: str,
    dtype: Any,
    device: str | None,
) -> Array:
    name = "multivariate_normal"
    if check_valid not in ("warn", "raise", "ignore"):
        raise ValueError(
            f"{name}: check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}"
        )
    if method not in ("svd", "eigh", "cholesky"):
        raise ValueError(f"{name}: method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
    place = drawing.result_device(name, device, None, (mean, cov))
    wanted = drawing.result_dtype(name, dtype, None, "f")
    mean, cov = (drawing.real_array(name, x, place) for x in (mean, cov))
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ValueError(
            f"{name}: needs a vector and a square matrix of its length, not shapes {mean.shape} "
            f"and {cov.shape}"
        )
    shape, wide = _shape(name, size, (), mean.size), dtypes.accumulator(wanted)
    if method == "cholesky":
        matrix = composing.cast(cov, FLOAT64)
        (factor,) = lapack.run(lapack.CHOLESKY, (matrix,), [(cov.shape, wide)], upper=False)
    else:
        options = {"check_valid": check_valid, "tol": host.as_real(name, tol)}
        work = cov.size * (mean.size + 64) * 4 + 4 * drawing.SETUP_WORK
        factor = dispatch.call(FACTOR, (cov,), cov.shape, wide, options, work=work)
    sampler = distributions.STANDARD_NORMAL.named(name)
    standard = drawing.draw(keys, sampler, (), shape, wide, place, None)
    drawn = standard @ factor.T + composing.cast(mean, wide)
    return copying.astype(drawn, wanted, copy=False, device=place)


def dirichlet(keys: Keys, alpha: Any, size: Any, dtype: Any, device: str | None) -> Array:
    name = "dirichlet"
    place = drawing.result_device(name, device, None, (alpha,))
    wanted = drawing.result_dtype(name, dtype, None, "f")
    alpha = composing.cast(drawing.real_array(name, alpha, place), FLOAT64)
    if alpha.ndim != 1:
        raise ValueError(f"{name}: alpha must be a vector, not of shape {alpha.shape}")
    return _draw(keys, DIRICHLET, [alpha], _shape(name, size, (), alpha.size), wanted, place)


def multinomial(keys: Keys, n: Any, pvals: Any, size: Any, device: str | None) -> Array:
    name = "multinomial"
    place = drawing.result_device(name, device, None, (n, pvals))
    n, pvals = (drawing.real_array(name, x, place) for x in (n, pvals))
    dtypes.require_kind(f"{name}'s n", n.dtype, "iu")
    if not pvals.ndim or not pvals.shape[-1]:
        raise ValueError(f"{name}: pvals needs a last axis of outcomes, not shape {pvals.shape}")
    batch = geometry.broadcast_shapes(name, n.shape, pvals.shape[:-1])
    inputs = [composing.cast(n, INT64), composing.cast(pvals, FLOAT64)]
    return _draw(
        keys, MULTINOMIAL, inputs, _shape(name, size, batch, pvals.shape[-1]), INT64, place
    )


def _shape(name: str, size: Any, natural: Shape, length: int) -> Shape:
    batch = drawing.result_shape(name, size, None, natural)
    geometry.require_broadcast(name, natural, batch)
    return geometry.as_shape(name, (*batch, length))


def _draw(
    keys: Keys, op: Op, inputs: list[Array], shape: Shape, dtype: DType, place: Device
) -> Array:
    work = math.prod(shape) * _COST + drawing.SETUP_WORK
    with keys.next(place) as key:
        options = {"method": op.name, "key": key}
        return dispatch.call(op, inputs, shape, dtype, options, device=place, work=work)
