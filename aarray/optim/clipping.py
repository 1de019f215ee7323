"""Scaling gradients down to a greatest norm."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

import aarray_engine as engine
from aarray.core import dispatch, dtypes, host, mappings
from aarray.core.capture import RuntimeScalar
from aarray.core.chunk import Chunk
from aarray.core.devices import Backend, Buffer
from aarray.core.gradients import CONSTANT
from aarray.core.handle import array_of, is_array
from aarray.core.operators import Op
from aarray.ops import composing, creation
from aarray.ops.elementwise import arithmetic
from aarray.ops.linalg import norms
from aarray.ops.shape import joining
from aarray.sparse import jobs
from aarray.sparse.parts import DENSE, Parts

if TYPE_CHECKING:
    from aarray.array import Array

K = TypeVar("K")
G = TypeVar("G", bound="Array | None")

_NAME = "clip_grad_norm"


def _stored_norm(backend: Backend, x: Parts, *, order: float) -> Buffer:
    sizes = abs(x.data.astype(dtypes.accumulator(x.dtype), copy=False))
    if order == math.inf and sizes.size:
        return backend.xp.asarray(sizes.max())
    return backend.xp.asarray((sizes**order).sum() ** (1 / order) if sizes.size else sizes.sum())


def _zero_if_finite(backend: Backend, norm: Buffer) -> Buffer:
    if not backend.xp.isfinite(norm):
        raise FloatingPointError(f"{_NAME}: the gradients' norm is {float(norm)}")
    return backend.xp.zeros_like(norm)


STORED_NORM = Op(_NAME, _stored_norm, grad="it has none for a sparse array")
ZERO_IF_FINITE = Op(_NAME, _zero_if_finite, grad=CONSTANT)


@overload
def clip_grad_norm(  # type: ignore[overload-overlap]
    grads: Mapping[K, G], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> tuple[dict[K, G], Array]: ...
@overload
def clip_grad_norm(
    grads: Iterable[G], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> tuple[list[G], Array]: ...
def clip_grad_norm(
    grads: Mapping[K, G] | Iterable[G],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> tuple[dict[K, G] | list[G], Array]:
    """Scale gradients down by one factor, so that their joint norm is at most `max_norm`.

    Parameters
    ----------
    grads
        Dense or sparse arrays, in a list or by name. They are not changed. None stays None.
    max_norm
        The greatest norm of all their elements, taken as one vector.
    norm_type
        The norm's order: a positive number, or `inf`.
    error_if_nonfinite
        If true, a norm that is NaN or infinite fails every result with `FloatingPointError`, so
        that a step with them changes nothing.

    Returns
    -------
    clipped : list or dict
        New arrays, of the same dtypes and storage types.
    norm : Array
        The norm before clipping, 0-d and at least float32.

    Raises
    ------
    ValueError
        If `max_norm` is negative, or `norm_type` is not positive.
    TypeError
        If a gradient is not a floating array.

    Notes
    -----
    PyTorch's ``clip_grad_norm_`` takes parameters and scales their gradients in place. This takes
    the gradients, and returns new ones for a step.

    Examples
    --------
    >>> clipped, norm = aa.optim.clip_grad_norm([aa.asarray([3.0, 4.0])], 1.0)
    >>> await norm.item(), await aa.allclose(clipped[0], [0.6, 0.8]).item()
    (5.0, True)
    """
    if is_array(grads):
        raise TypeError(f"{_NAME}: takes a list or a dict of arrays, as in {_NAME}([g], 1.0)")
    named: dict[Any, Any] = dict(grads if mappings.is_by_name(grads) else enumerate(grads))
    if type(max_norm) is not RuntimeScalar:  # type: ignore[comparison-overlap]
        max_norm = host.as_real(f"{_NAME}'s max_norm", max_norm)
        if not max_norm >= 0:
            raise ValueError(f"{_NAME}: max_norm must be at least 0, not {max_norm}")
    if not (order := host.as_real(f"{_NAME}'s norm_type", norm_type)) > 0:
        raise ValueError(f"{_NAME}: norm_type must be above 0, not {order}")
    present = {name: g for name, g in named.items() if g is not None}
    for name, g in present.items():
        if not is_array(g):
            raise TypeError(f"{_NAME}: gradient {name!r} must be an Array, not {type(g).__name__}")
        dtypes.require_kind(f"{_NAME}, for gradient {name!r}", g.dtype, "fc")

    with engine.admitted(_NAME):
        each = [_norm(g, order) for g in present.values()] or [creation.zeros(())]
        total = norms.vector_norm(joining.stack(each), ord=order)
        if error_if_nonfinite:
            total = total + dispatch.call(ZERO_IF_FINITE, (total,), (), total.dtype)
        scale = arithmetic.minimum(max_norm / (total + 1e-6), 1)
        named |= {name: composing.cast(g * scale, g.dtype) for name, g in present.items()}
    return named if mappings.is_by_name(grads) else [*named.values()], total


def _norm(g: Array, order: float) -> Array:
    if g.stype == DENSE:
        return norms.vector_norm(composing.widened(g), ord=order)
    out = array_of(Chunk((), dtypes.real_part(dtypes.accumulator(g.dtype)), g.device.results))
    return jobs.create(STORED_NORM, (g,), {"order": order}, out)
