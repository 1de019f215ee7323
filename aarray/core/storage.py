"""What the rest of aarray asks of a chunk that is not dense, through its `storage`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.chunk import Chunk
    from aarray.core.devices import Device
    from aarray.core.dtypes import DType
    from aarray.core.geometry import Shape
    from aarray.core.handle import Handle
    from aarray.core.jobs import KernelJob
    from aarray.core.operators import Elementwise, Op
    from aarray.core.submission import ArrayJob


class Storage(Protocol):
    """Takes calls that involve a sparse chunk, once their arguments have been checked."""

    def elementwise(
        self, op: Elementwise, operands: Sequence[Any], out: Array | None, accumulates: bool
    ) -> Array:
        """Queue the operation, with a native kernel or on dense copies."""

    def call(
        self,
        op: Op,
        inputs: Sequence[Array],
        shape: Shape,
        dtype: DType,
        parameters: Mapping[str, Any],
        out: Array | None,
        accumulates: bool,
    ) -> Array | None:
        """Queue the operation if it has a native kernel, or else give None."""

    def densely(
        self, job: KernelJob, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> ArrayJob:
        """Warn, and give a job that runs a dense kernel's job on dense copies."""

    def assignment(self, pairs: Sequence[tuple[Array, Array]], accumulates: bool) -> ArrayJob:
        """The job for `assign`, from its targets and sources."""

    def like(self, x: Array, dtype: DType, device: Device) -> Array:
        """An array with no value yet, of `x`'s storage type and shape."""

    def note_view(self, base: Handle, view: Handle) -> None:
        """Warn if `view`, unlike `base`, can be read only from a dense copy."""

    def note_dense_read(self, x: Handle) -> None:
        """Warn that a job will read `x` from a dense copy."""


def of(operands: Iterable[Any]) -> Storage | None:
    """That of the first sparse array among the operands, if any."""
    for x in operands:
        chunk: Chunk | None = getattr(x, "_chunk", None)
        if chunk is not None and chunk.is_sparse:
            return chunk.storage
    return None


def require_dense(name: str, chunk: Chunk, remedy: str, error: type[Exception] = TypeError) -> None:
    """For calls that hand out or fill an array's own memory."""
    if chunk.is_sparse:
        raise error(
            f"{name}: the array is stored as {chunk.stype_of(None)}, so it has no dense memory. "
            f"{remedy}"
        )
