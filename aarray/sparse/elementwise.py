"""Elementwise kernels. Each gives the operator's own dense kernel only the values that matter."""

from __future__ import annotations

from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.core import fperrors
from aarray.core.devices import Backend, Buffer
from aarray.core.geometry import Shape
from aarray.core.operators import Program, Signature, Step
from aarray.sparse import parts, sums
from aarray.sparse.parts import CSR, Parts, Value


def keeps_zeros(signature: Signature, scalars: list[Any]) -> bool:
    """Whether the result is 0 for these scalars, where each None stands for a 0."""
    given = zip(scalars, signature.operands, strict=True)
    operands = [np.zeros(1, dtype) if x is None else x for x, dtype in given]
    result = np.empty(1, signature.result)
    try:
        with np.errstate(all="ignore"):
            signature.on_host(*operands, result)
    except ValueError:  # The real call will meet it again, and report it at the wait.
        return False
    return bool(result[0] == 0)


def dense(backend: Backend, *operands: Buffer, signature: Signature, shape: Shape) -> Buffer:
    result = backend.empty(shape, signature.result)
    step = Step(signature, tuple(range(len(operands))), len(operands))
    for _, problem in backend.run_program(Program(shape, (step,), [*operands, result])):
        fperrors.report(problem, signature.op.name, engine.submitted_at())
    return result


def unchanged(backend: Backend, x: Value, **_: object) -> Value:
    return x


def on_stored(backend: Backend, *operands: Value, signature: Signature, shape: Shape) -> Parts:
    """Compute at the positions of the one sparse operand, and leave the others missing."""
    (x,) = (each.broadcast(backend, shape) for each in operands if isinstance(each, Parts))

    def picked(operand: Value) -> Buffer:
        if isinstance(operand, Parts):
            return x.data
        if not operand.ndim:
            return operand
        return backend.xp.broadcast_to(operand, shape)[x.positions(backend)]

    values = map(picked, operands)
    return x.holding(dense(backend, *values, signature=signature, shape=x.data.shape))


def on_common(backend: Backend, a: Parts, b: Parts, *, signature: Signature, shape: Shape) -> Parts:
    """Compute at the positions that both operands store."""
    a, b = a.broadcast(backend, shape), b.broadcast(backend, shape)
    is_swapped = a.stype != b.stype == CSR
    lead, other = (b, a) if is_swapped else (a, b)
    is_mixed = a.stype != b.stype
    wanted = lead.positions(backend)[0] if is_mixed else lead.keys(backend)
    mask, places = parts.found(backend, wanted, other.keys(backend))
    lead = lead.filtered(backend, mask)
    values = [lead.data, other.data[(places, lead.indices) if is_mixed else places]]
    values = values[::-1] if is_swapped else values
    return lead.holding(dense(backend, *values, signature=signature, shape=lead.data.shape))


def everywhere(backend: Backend, *operands: Value, signature: Signature, shape: Shape) -> Buffer:
    """A dense result: computed as if the sparse operand were 0, and again at its positions."""
    zeros = [backend.xp.zeros((), x.dtype) if isinstance(x, Parts) else x for x in operands]
    result = dense(backend, *zeros, signature=signature, shape=shape)
    stored = on_stored(backend, *operands, signature=signature, shape=shape)
    result[stored.positions(backend)] = stored.data
    return result


def added(backend: Backend, *terms: Parts, signature: Signature, shape: Shape) -> Parts:
    dtype = signature.result
    return sums.broadcast_total(
        backend, *(x.astype(dtype) for x in terms), shape=shape, dtype=dtype
    )


def subtracted(backend: Backend, a: Parts, b: Parts, **parameters: Any) -> Parts:
    return added(backend, a, negated(backend, b, **parameters), **parameters)


def negated(backend: Backend, x: Parts, *, signature: Signature, shape: Shape) -> Parts:
    return x.holding(-x.data.astype(signature.result, copy=False))
