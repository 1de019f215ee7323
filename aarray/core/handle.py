"""The state of an array. `aarray.array.Array` adds the methods, which need the operators."""

from __future__ import annotations

import math
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeGuard

import aarray_engine as engine
from aarray.core.chunk import UNDECIDED, Chunk, Ref
from aarray.core.devices import Device
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape, View, contiguous
from aarray.core.layouts import Layout
from aarray.core.settings import settings

if TYPE_CHECKING:
    from aarray.array import Array

_SPELLINGS = {"__getitem__": "x[...]", "__setitem__": "x[...] = ..."}
_array_class: type[Array]
#: True while a call is tried that would rather be deferred than wait for a shape.
refuses_to_block = ContextVar("aarray deferring", default=False)


class ShapeUnknown(BaseException):
    """Ends such a try. No operator's `except Exception` must catch it."""


class Handle:
    """A view onto a chunk. The underscored attributes are for aarray's own modules."""

    __slots__ = (
        "__weakref__",
        "_base",
        "_chunk",
        "_dtype",
        "_keep_alive",
        "_ndim",
        "_shape",
        "_track",
        "_view",
    )

    _chunk: Chunk
    _view: View | None  # None for the whole chunk, in its own shape and dtype.
    _shape: Any  # None, as `_dtype` may be, while it depends on data still to come.
    _dtype: Any
    _ndim: int | None  # Set only by `with_ndim`.
    _base: Array | None  # For a view, the array that was made with the chunk.
    _keep_alive: engine.KeepAlive | None  # On that array: keeps queued writes from being dropped.
    _track: Any  # Its place on the tape of gradients. If None, that of `_base` counts.

    def __init_subclass__(cls) -> None:
        global _array_class
        if cls.__base__ is Handle:
            _array_class = cls  # type: ignore[assignment]

    def __init__(self, *arguments: object, **options: object) -> None:
        raise TypeError("make an Array with aa.asarray, aa.zeros or another creation function")

    @property
    def shape(self) -> Shape:
        """The length of each axis.

        It is known at the call, unless it depends on the data, as that of ``x[mask]`` does. Reading
        it then blocks until the array has been computed, so await the array first.
        """
        if self._shape is None:
            self._settle()
        shape: Shape = self._shape
        return shape

    @property
    def dtype(self) -> DType:
        """The elements' type, as a NumPy dtype. Like `shape`, it blocks if the data decides it."""
        if self._dtype is None:
            self._settle()
        dtype: DType = self._dtype
        return dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements, as if the array were dense and had no layout."""
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> Device:
        """Where the array is kept, as a string such as "cpu" or "cuda:0"."""
        return self._chunk.device

    @property
    def stype(self) -> str:
        """The storage type: "default", which is dense, "csr" or "row_sparse"."""
        return self._chunk.stype_of(self._view)

    @property
    def layout(self) -> Layout | None:
        """The layout of the buffer, which views share. None is plain row-major.

        If a kernel chooses it, reading it blocks until the array has been computed.
        """
        chunk = self._chunk
        if not chunk.always_queued:
            return None
        if chunk.planned is UNDECIDED:
            warning = "x.layout blocks the event loop until a kernel has chosen it. Await x first."
            engine.block_on(chunk.wait_to_read(), lambda: warning)
        planned = chunk.planned  # It is wrong after a reorder that was skipped, or failed.
        return chunk.layout if planned is UNDECIDED or chunk.is_ready else planned

    @property
    def var(self) -> engine.Var:
        """The `engine.Var` that orders this array, its base and their views.

        It is for `engine.push`. The variance is ``aa.var(x)``.
        """
        return self._chunk

    @property
    def version(self) -> int:
        """The number of writes submitted so far, which names the value that a read would see.

        An array shares it with its views. Writes that others make to shared memory do not count.
        """
        return self._chunk.version

    @property
    def is_ready(self) -> bool:
        """Whether every write submitted so far has ended, well or badly."""
        return self._chunk.is_ready

    @property
    def is_view(self) -> bool:
        """Whether the array was made as a view of another, which is then its `base`."""
        return self._base is not None

    def _settle(self) -> None:
        chunk = self._chunk
        if chunk.buffer is None:
            if refuses_to_block.get():
                raise ShapeUnknown
            engine.block_on(chunk.wait_to_read(), _unknown_shape_warning)
        self._shape, self._dtype = chunk.shape, chunk.dtype

    def _ref(self) -> Ref:
        """For a job that needs dense elements. Of a sparse array it can only read a copy."""
        if self._chunk.is_sparse:
            self._chunk.storage.note_dense_read(self)
        return self._chunk, self._view

    def _geometry(self) -> View:
        return self._view or contiguous(self.shape, self.dtype)

    def _require_writable(self, name: str) -> None:
        if self._view is not None and self._view.readonly:
            raise ValueError(f"{name}: the array is read-only. Write to a copy() of it.")


def _unknown_shape_warning() -> str:
    remedy = (
        'or let operators queue, with aa.configure(unknown_shapes="defer")'
        if settings.unknown_shapes == "block"
        else 'since unknown_shapes="defer" covers only operators that make new arrays'
    )
    return (
        f"`{_users_call()}` blocks the event loop, to learn a shape or dtype that depends on the "
        f"data. Await that array first, {remedy}."
    )


def _users_call() -> str:
    """The name of what the user's line called."""
    for frame in engine.library_frames():
        name, module = frame.f_code.co_qualname, frame.f_globals["__name__"]
        is_helper = "<locals>" in name or name.startswith(("_", "Array.__array_"))
        if not is_helper and not module.endswith((".protocols", ".deferring")):
            if module.endswith((".delegation", ".ufunc_calls", ".grids")):  # One serves many names.
                return str(frame.f_locals.get("name", frame.f_code.co_name))
            name = getattr(frame.f_locals.get("op"), "name", frame.f_code.co_name)
            return _SPELLINGS.get(name, name.strip("_"))
    return "shape"


def is_array(candidate: object) -> TypeGuard[Array]:
    return isinstance(candidate, Handle)


def array_class() -> type[Array]:
    return _array_class


def array_of(chunk: Chunk) -> Array:
    """The first array on a new chunk."""
    array = object.__new__(_array_class)
    array._chunk = chunk
    array._shape = chunk.shape
    array._dtype = chunk.dtype
    array._view = array._base = array._keep_alive = array._track = None
    return array


def view_of(base: Array, view: View) -> Array:
    chunk = base._chunk
    array = array_of(chunk)
    array._base = base if base._base is None else base._base
    array._track = base._track
    if view.shape != chunk.shape or view != contiguous(chunk.shape, chunk.dtype):
        array._view, array._shape, array._dtype = view, view.shape, view.dtype
        if chunk.is_sparse:
            chunk.storage.note_view(base, array)
    return array


def known_shape(x: Array) -> Shape | None:
    """The shape, or None where reading it would block."""
    return None if x._shape is None and x._chunk.buffer is None else x.shape


def known_ndim(x: Array) -> int | None:
    """The number of axes, or None where nothing but a wait would tell."""
    return getattr(x, "_ndim", None) if (shape := known_shape(x)) is None else len(shape)


def with_ndim(x: Array, ndim: int | None) -> Array:
    """Notes how many axes a new array has, though their lengths depend on the data."""
    x._ndim = ndim
    return x
