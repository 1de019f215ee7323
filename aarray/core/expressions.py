"""The form in which an elementwise operator's row gives the compilers its expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aarray.core import dtypes
from aarray.core.dtypes import DType

#: An expression of the scalars `{0}`, `{1}` and so on. It serves every real dtype, or there is one
#: for each of some kinds of dtype, among which "s" is float32 alone.
Forms = str | Mapping[str, str]


class Code(NamedTuple):
    """Where a compiler has no expression, the operator's kernel runs."""

    #: CUDA C++. `{T}` is the type computed in, and `{U}` an unsigned one in which integers wrap.
    cuda: Forms = ""
    #: Python, for Numba. It may call what is in `backends/jit/functions.py`.
    numba: Forms = ""


def expression(forms: Forms, computes: Sequence[DType]) -> str | None:
    """The form for operands of these dtypes, if there is one. A condition's does not count."""
    if dtypes.INT64 in computes and dtypes.UINT64 in computes:
        return None  # A compiler would convert one to the other, or round both.
    dtype = next((each for each in computes if each != dtypes.BOOL), dtypes.BOOL)
    by_kinds = {"biuf": forms} if isinstance(forms, str) else forms
    single = by_kinds.get("s") if dtype == dtypes.FLOAT32 else None
    general = (form for kinds, form in by_kinds.items() if dtypes.kind(dtype) in kinds)
    return single or next(general, None) or None
