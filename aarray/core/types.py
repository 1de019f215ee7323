"""The types that public signatures are written in. They are for type checkers and for `help`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol, SupportsIndex, TypeAlias

if TYPE_CHECKING:
    import numpy.typing as npt

    from aarray.array import Array


class SupportsDLPack(Protocol):
    """An array of any library that has DLPack, as aarray, NumPy, PyTorch and JAX do."""

    def __dlpack__(self) -> object: ...


#: An `Array`, or anything that `asarray` takes: a number, a nested list or an ndarray.
ArrayLike: TypeAlias = "Array | npt.ArrayLike"
#: A dtype, its name, or a scalar type such as `aa.float32` or `float`.
DTypeLike: TypeAlias = "npt.DTypeLike"
#: One axis or several. None means all of them.
Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
#: A length, or a length for each axis.
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
#: What becomes of `out`: it is overwritten, added to, or left alone.
Req: TypeAlias = Literal["write", "add", "null"]
