"""The computing half of a GPU's back end. Each call launches on the current device and stream."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import cupy
import numpy as np

from aarray.backends import programs
from aarray.backends.cuda import bounds, codegen, layers, namespace, streams
from aarray.core import dtypes
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.fperrors import Problems
from aarray.core.geometry import Shape
from aarray.core.operators import Program, Signature
from aarray.ops.elementwise.arithmetic import POW
from aarray.plan import planner

T = TypeVar("T")

_FOLDS = {"maximum": "max", "minimum": "min", "logical_and": "all", "logical_or": "any"}


class CudaKernels:
    """See `Backend` for what each member does."""

    xp: Any = namespace
    try_native = staticmethod(layers.try_native)
    plan = staticmethod(planner.Plan)

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        return cupy.empty(shape, dtype)

    def adopt(self, result: Buffer, dtype: DType, inputs: list[Buffer]) -> Buffer:
        result = cupy.asarray(result)
        if (
            result.dtype == dtype
            and result.flags.c_contiguous
            and (result.base is None or result.base.nbytes == result.nbytes)
            and not any(cupy.may_share_memory(result, other) for other in inputs)
        ):
            return result
        buffer = self.empty(result.shape, dtype)
        self.copy(buffer, result)
        return buffer

    def copy(self, target: Buffer, source: Buffer) -> None:
        if isinstance(source, cupy.ndarray) and cupy.may_share_memory(target, source):
            source = source.copy()  # CuPy would use memcpy, which forbids an overlap.
        cupy.copyto(target, source, casting="unsafe")

    def lies_within(self, index: Buffer, low: int, high: int) -> bool:
        return bounds.lies_within(streams.current_launch(), index, low, high)

    def improver(self, plan: Any) -> Callable[[], bool]:
        return lambda: True

    def spread(self, part: Callable[[slice], T], length: int, work: float) -> list[T]:
        return [part(slice(0, length))]

    def fold(self, ufunc: str, x: Buffer, axes: Shape, dtype: DType) -> Buffer:
        if ufunc in _FOLDS:
            return getattr(x, _FOLDS[ufunc])(axis=axes, keepdims=True).astype(dtype, copy=False)
        return getattr(cupy, ufunc).reduce(x, axis=axes, dtype=dtype, keepdims=True)

    def step(self, signature: Signature) -> Callable[..., object]:
        return partial(self._fold_rows if signature.op.folds else self._by_ufuncs, signature)

    def chooses_layout(self, job: object) -> bool:
        return False

    def run_program(self, program: Program) -> Problems:
        if 0 in program.shape:
            return []
        _require_whole_powers(program)
        most = codegen.max_slots(len(program.shape))
        for run in programs.runs(program, codegen.compiles, self.empty, most):
            if run.compiles:
                codegen.launch(run.program)
            else:
                ((signature, inputs, output),) = run.program.steps
                self.step(signature)(*(run.program.slots[at] for at in (*inputs, output)))
        return []

    def prepare(self) -> None:
        pass

    def _fold_rows(self, signature: Signature, rows: Buffer, out: Buffer) -> None:
        how, last = str(signature.op.kernel), (rows.ndim - 1,)
        total = self.fold("add" if how == "mean" else how, rows, last, out.dtype)
        self.copy(out, total / rows.shape[-1] if how == "mean" else total)

    def _by_ufuncs(self, signature: Signature, *buffers: Buffer) -> None:
        """A step that has no C form."""
        *given, out = buffers
        operands = [
            cupy.asarray(x).astype(dtype, copy=False)
            for x, dtype in zip(given, signature.computes, strict=True)
        ]
        kernel = signature.op.kernel
        if kernel is None:
            (result,) = operands
        elif isinstance(kernel, str):
            result = getattr(namespace, kernel)(*operands)
        else:
            result = kernel(namespace, *operands)
        result = result.astype(signature.result, copy=False)
        if signature.accumulates:
            total = dtypes.promote(signature.op.name, (signature.result, signature.stored))
            result = cupy.add(out, result, dtype=total)
        self.copy(out, result)


def _require_whole_powers(program: Program) -> None:
    """A step whose values can make it fail is never fused, so its operands are stored."""
    signature, inputs, _ = program.steps[0]
    if signature.op is POW and signature.may_fail:
        exponent = program.slots[inputs[1]]
        if (exponent if isinstance(exponent, np.ndarray) else exponent.min()) < 0:
            raise ValueError("pow: cannot raise integers to a negative power")
