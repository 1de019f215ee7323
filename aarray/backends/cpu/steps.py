"""One elementwise step as a NumPy call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aarray.backends.cpu import folding
from aarray.core import dtypes
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.operators import Signature
from aarray.ops.elementwise.logic import WHERE

# NumPy has deprecated a positional output for these.
_NEEDS_KEYWORD = frozenset({"maximum", "minimum"})
# NumPy's vector loops for these can give wrong answers into a strided output. For `negative` that
# is before 2.5, and only if the input's stride is 4 elements of 4 bytes, or 8 of 8.
_NEEDS_CONTIGUOUS = frozenset({"isfinite", "isinf", "isnan", "negative", "signbit"})
_MIN_BRANCHLESS = 4096


def step(signature: Signature) -> Callable[..., object]:
    """A function of the operands and then the output. The output may be one of the operands."""
    kernel = signature.op.kernel
    if signature.op.folds:
        return partial(folding.fold_rows, str(kernel))
    casts = [
        (position, computed)
        for position, computed in enumerate(signature.computes)
        if computed != signature.operands[position]
    ]
    is_ufunc = isinstance(kernel, str) and _has_loop(getattr(np, kernel), signature)
    if is_ufunc and signature.stored == signature.result and not signature.accumulates:
        ufunc: Callable[..., object] = getattr(np, str(kernel))
        if kernel in _NEEDS_CONTIGUOUS:
            ufunc = partial(_through_contiguous, ufunc)
        if casts:
            loop = (*signature.computes, signature.result)
            return lambda *args: ufunc(*args[:-1], out=args[-1], signature=loop, casting="unsafe")
        if kernel in _NEEDS_KEYWORD:
            return lambda x, y, out: ufunc(x, y, out=out)
        return ufunc

    is_plain_choice = signature.op is WHERE and not casts and not signature.accumulates
    if is_plain_choice and signature.stored == signature.result and signature.stored.itemsize <= 8:
        return partial(_choose, np.dtype(f"u{signature.stored.itemsize}"))

    if signature.accumulates:
        total = dtypes.promote(signature.op.name, (signature.result, signature.stored))

    def general(*arguments: Any) -> None:
        *operands, out = arguments
        for position, dtype in casts:
            operands[position] = operands[position].astype(dtype)
        if kernel is None:
            (result,) = operands
        elif isinstance(kernel, str):
            result = getattr(np, kernel)(*operands)
        else:
            result = kernel(np, *operands)
        if result.dtype != signature.result:
            result = result.astype(signature.result)
        if signature.accumulates:
            np.add(out, result, out=out, dtype=total, casting="unsafe")
        else:
            np.copyto(out, result, casting="unsafe")

    return general


def _through_contiguous(ufunc: Callable[..., Any], x: Buffer, out: Buffer, **options: Any) -> None:
    if out.flags.c_contiguous:
        ufunc(x, out=out, **options)
    else:
        np.copyto(out, ufunc(x, **options))


def _choose(bits: DType, condition: Buffer, x1: Buffer, x2: Buffer, out: Buffer) -> None:
    """`where` by arithmetic on the bits. NumPy's branches, and real masks are unpredictable."""
    if out.size < _MIN_BRANCHLESS:
        np.copyto(out, np.where(condition, x1, x2))
        return
    first, second = x1.view(bits), x2.view(bits)
    if not second.ndim and not second:
        np.multiply(first, condition, out=out.view(bits))
    else:
        np.bitwise_xor((first ^ second) * condition, second, out=out.view(bits))


def _has_loop(ufunc: np.ufunc, signature: Signature) -> bool:
    loop = (*signature.computes, signature.result)
    try:
        return ufunc.resolve_dtypes((*signature.computes, None)) == loop
    except TypeError:
        return False
