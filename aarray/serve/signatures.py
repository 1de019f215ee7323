"""The types of `batched`, which carry a function's own types over to its callers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict, TypeVar, overload

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from aarray.array import Array
    from aarray.core.types import ArrayLike
    from aarray.serve.batching import Batched

T = TypeVar("T")
R = TypeVar("R")
#: A result whose rows have its own type.
Same = TypeVar("Same", bound="Array | tuple[Array, ...] | dict[str, Array]")

Argument: TypeAlias = "ArrayLike | Sequence[object] | Mapping[str, ArrayLike]"
#: A plain or an async function that gives a `T`.
Giving: TypeAlias = Callable[..., Awaitable[T]] | Callable[..., T]
OfAList: TypeAlias = Callable[[list[T]], Awaitable[Iterable[R]]] | Callable[[list[T]], Iterable[R]]


class Options(TypedDict, total=False):
    """Those that leave the types alone."""

    max_size: int
    max_wait: float
    max_queue: int
    concurrency: int
    pad: complex | Mapping[str, complex] | None
    lengths: bool
    max_total: float | None
    size_of: Callable[..., float] | None
    check: Callable[..., object] | None


class OfArrays(Protocol):
    @overload
    def __call__(self, fn: Callable[..., Awaitable[Same]], /) -> Batched[Argument, Same]: ...
    @overload
    def __call__(self, fn: Callable[..., Same], /) -> Batched[Argument, Same]: ...
    @overload
    def __call__(self, fn: Giving[NDArray[Any]], /) -> Batched[Argument, Array]: ...
    @overload
    def __call__(self, fn: Callable[..., object], /) -> Batched[Argument, Any]: ...


class OfLists(Protocol):
    @overload
    def __call__(self, fn: OfAList[T, R], /) -> Batched[T, R]: ...
    @overload
    def __call__(self, fn: Giving[Iterable[R]], /) -> Batched[Any, R]: ...
    @overload
    def __call__(self, fn: Callable[..., object], /) -> Batched[Any, Any]: ...
