"""`Array`: the operators and methods of an array."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Never, SupportsIndex

import numpy as np

import aarray as aa
import aarray_engine as engine
from aarray.autograd import backward, graph, leaves
from aarray.core import capture, dtypes, pickling, storage, transfer
from aarray.core.deferring import deferrable
from aarray.core.devices import as_device
from aarray.core.dispatch import elementwise, fetch
from aarray.core.handle import Handle
from aarray.core.host import OPERAND_CLASSES
from aarray.core.layouts import Layout
from aarray.core.operators import Elementwise
from aarray.core.types import ArrayLike, DTypeLike, ShapeLike
from aarray.interop import access, dlpack, gpu_exchange, lost_writes, protocols
from aarray.interop.access import NDArray
from aarray.layout import reorders
from aarray.ops import inspection
from aarray.ops.elementwise import arithmetic, copying, logic
from aarray.ops.index import gathering, indexing
from aarray.ops.index.flat import Flat
from aarray.ops.linalg import contractions, products
from aarray.ops.reduce import cumulative, reductions
from aarray.ops.search import searching, sorting
from aarray.ops.shape import rearranging, views
from aarray.sparse import construction, members

#: Type checkers bind an attribute of this type as a method, unless the attribute is annotated.
Binary = Callable[["Array", "ArrayLike"], "Array"]


def _operators(op: Any, run: Callable[..., Array] = elementwise) -> tuple[Binary, Binary, Binary]:
    """The plain, reflected and in-place methods for `run(op, operands, out)`."""

    def plain(self: Array, other: Any) -> Any:
        # A SciPy matrix is taken, to be refused: its own method would block and give an ndarray.
        known = isinstance(other, OPERAND_CLASSES) or hasattr(other, "tocsr")
        return run(op, (self, other)) if known else NotImplemented

    def reflected(self: Array, other: Any) -> Any:
        return run(op, (other, self)) if isinstance(other, OPERAND_CLASSES) else NotImplemented

    def in_place(self: Array, other: Any) -> Any:
        known = isinstance(other, OPERAND_CLASSES)
        return run(op, (self, other), self) if known else NotImplemented

    return plain, reflected, in_place


def _comparison(op: Elementwise) -> Binary:
    return _operators(op, logic.compare)[0]


def _call(function: Callable[..., Array], operands: Any, out: Array | None = None) -> Array:
    return function(*operands, out)


class Array(Handle):
    """An n-dimensional array whose value may still be on its way.

    A call on an array checks its arguments, queues the work and returns. ``await x`` waits until
    the value can be read, and gives ``x``. Arrays come from `asarray`, `zeros` and other
    functions: the class itself cannot be called.

    Notes
    -----
    Indexing and Python's operators are NumPy's. The in-place operators and ``x[key] = value``
    write in call order, and overlapping operands give NumPy's answer. Methods such as `sum` and
    `take` are the functions of those names. Unlike in NumPy:

    - a method that writes to the array returns it, so that you can await it;
    - a reduction, or an index that picks one element, gives a new 0-d array and not a scalar;
    - an array hashes by identity, so that ``asyncio.gather`` takes it;
    - ``x.var`` is the array's lock. The variance is ``aa.var(x)``.

    ``bool(x)``, ``float(x)``, ``np.asarray(x)``, pickling and a DLPack export block until the
    value is there, with a `BlockingWarning` on an event loop. Await the array first.

    Examples
    --------
    >>> x = aa.arange(3) * 2
    >>> x.shape
    (3,)
    >>> x += 1
    >>> await x.tolist()
    [1, 3, 5]
    """

    __slots__ = ()

    # Waiting

    def __await__(self) -> Generator[Any, None, Array]:
        yield from self._chunk.wait_to_read().__await__()
        return self

    def wait_to_read(self) -> engine.Task[None]:
        """A task that ends when earlier writes have, and raises the array's failure.

        It is what ``await x`` waits for. In a plain thread, write ``x.wait_to_read().result()``.
        """
        return self._chunk.wait_to_read()

    def wait_to_write(self) -> engine.Task[None]:
        """A task that ends when earlier writes and reads have, and raises the array's failure.

        It keeps no lock. To change the memory yourself, use `write`.
        """
        return self._chunk.wait_to_write()

    def numpy(self, out: NDArray | None = None) -> engine.Task[NDArray]:
        """Copy the value, as of this call, to a NumPy array.

        Parameters
        ----------
        out : ndarray, optional
            A writable array of the same shape to copy into. Leave it alone until the task ends.

        Returns
        -------
        Task
            It gives a new ndarray, or `out`. To read without a copy, use `read`.

        Raises
        ------
        ValueError, TypeError
            At the call, if `out` has another shape, is read-only or has a lower kind of dtype.

        Examples
        --------
        >>> x = aa.arange(3)
        >>> snapshot = x.numpy()
        >>> x += 1
        >>> await snapshot
        array([0, 1, 2])
        """
        return access.snapshot(self, out)

    def item(self, *index: ShapeLike) -> engine.Task[Any]:
        """A task for one element, as a Python number.

        Parameters
        ----------
        *index : int or tuple of int
            A position in row-major order, or one index for each axis. Without it, the array must
            have exactly one element, or `ValueError` is raised.

        Examples
        --------
        >>> await aa.arange(4).sum().item()
        6
        """
        if not index:
            return access.item(self)
        key = index[0] if len(index) == 1 else index
        return access.item(self[key] if isinstance(key, tuple) else self.flat[key])

    def tolist(self) -> engine.Task[Any]:
        """A task for the value as nested lists of Python numbers.

        The lists are built on a worker, but Python's garbage collector then walks them with the
        GIL held. So on an event loop, more than 1,000,000 numbers or 100,000 rows issue a
        `BlockingWarning`. Use `numpy`, or convert a slice at a time.
        """
        return access.tolist(self)

    def tobytes(self, order: Literal["C", "F"] = "C") -> engine.Task[bytes]:
        """A task for the elements' bytes, in the machine's byte order.

        Parameters
        ----------
        order : {"C", "F"}
            Whether the last index changes fastest, or the first.
        """
        if order not in ("C", "F"):
            raise ValueError(f"tobytes: order must be 'C' or 'F', not {order!r}")
        return fetch("tobytes", self, lambda values: values.tobytes(order))

    def copy_from(self, source: ArrayLike) -> engine.Task[None]:
        """Copy NumPy data into this dense array on a worker, so that a large copy stalls no loop.

        Parameters
        ----------
        source : array_like
            Values that broadcast to the array's shape. Leave an ndarray unchanged until the task
            ends. A list is converted at the call.

        Returns
        -------
        Task
            It ends when the copy has been made.

        Raises
        ------
        TypeError
            If `source` is an `Array`, for which there is `copyto`, or has a higher kind of dtype.
        ValueError
            If it does not broadcast, or the array is read-only.
        """
        return access.copy_from(self, source)

    def read(self, *, raw: bool = False) -> engine.Hold[NDArray]:
        """Hold a dense array for reading, in an ``async with`` or ``with`` block.

        The block gets a read-only NumPy view, with no copy. Writes wait until the block ends.

        Parameters
        ----------
        raw : bool
            For an array that has a `Layout`, whether to get its physical buffer in place of a
            row-major copy. A view of part of an array refuses that.

        Raises
        ------
        DeadlockError
            If the block writes to the array.

        Examples
        --------
        >>> async with aa.arange(4).read() as values:
        ...     print(values.max())
        3
        """
        return reorders.read_raw(self) if raw else access.hold_one(self, write=False)

    def write(self) -> engine.Hold[NDArray]:
        """Hold a dense array alone, in an ``async with`` or ``with`` block.

        The block gets a NumPy view to change, and every other use of the array waits until it
        ends. An exception that leaves the block, cancellation included, fails the array. For
        several arrays, use `hold`.

        Examples
        --------
        >>> x = aa.zeros(2)
        >>> async with x.write() as values:
        ...     values[0] = 5
        >>> await x.tolist()
        [5.0, 0.0]
        """
        return access.hold_one(self, write=True)

    def recover(self) -> Array:
        """Clear the failure of a skipped in-place write, in call order, and return the array.

        After ``w += bad``, where ``bad`` had failed, ``w`` still has its old value but raises that
        failure. This makes it usable again. It does nothing after a kernel failed part-way or an
        exception left a write hold, since the value may then be half written.
        """
        self._chunk.recover()
        return self

    # Gradients

    def attach_grad(
        self, req: Literal["write", "add", "null"] = "write", stype: str | None = None
    ) -> None:
        """Mark this array as one whose gradient is wanted. Any history that it had ends here.

        Parameters
        ----------
        req : {"write", "add", "null"}
            Whether each backward pass overwrites `grad` or adds to it. With "null" there is no
            `grad`, but `autograd.grad` works.
        stype : {"default", "csr", "row_sparse"}, optional
            The storage type of `grad`. By default, that of the array.

        Raises
        ------
        TypeError
            If the dtype is not a float or complex.
        ValueError
            If the array is a view that repeats elements, as a broadcast does.
        """
        leaves.attach(self, req, stype)

    @property
    def grad(self) -> Array | Any:  # With None here, every training loop would need a check.
        """The gradient, which is zeros until a backward pass reaches it.

        It is None without `attach_grad`, or with ``req="null"``.
        """
        return leaves.grad_of(self)

    @property
    def grad_is_fresh(self) -> bool:
        """Whether a backward pass has written `grad` since this was last set to False."""
        return leaves.is_fresh(self)

    @grad_is_fresh.setter
    def grad_is_fresh(self, fresh: bool) -> None:
        leaves.set_fresh(self, fresh)

    def backward(
        self, head: ArrayLike | None = None, retain_graph: bool = False
    ) -> engine.Task[None]:
        """Queue the gradients of ``sum(self * head)`` into the `grad` of the attached arrays.

        Parameters
        ----------
        head : array_like, optional
            The gradient with respect to this array. By default, ones.
        retain_graph : bool
            Whether to keep what was recorded, so that a second pass can follow.

        Returns
        -------
        Task
            It ends when the gradients have been written. Later calls need not wait for it.

        Raises
        ------
        ValueError
            If the array was not computed inside `autograd.record`.
        AarrayError
            At the call, if the pass meets an operator that has no gradient, or needs a value that
            has been overwritten.

        Examples
        --------
        >>> w = aa.asarray([1.0, 2.0])
        >>> w.attach_grad()
        >>> with aa.autograd.record():
        ...     loss = aa.sum(w * w)
        >>> await loss.backward()
        >>> assert w.grad is not None
        >>> await w.grad.tolist()
        [2.0, 4.0]
        """
        return backward.backward(self, head, retain_graph)

    def detach(self) -> Array:
        """A view of the same memory that gradients treat as a constant."""
        return graph.detached(self)

    # Sparse storage

    def tostype(self, stype: str) -> Array:
        """A new array with the same values, in another storage type.

        Parameters
        ----------
        stype : {"default", "csr", "row_sparse"}
            "default" is dense. See :mod:`aarray.sparse` for the others.
        """
        return construction.tostype(self, stype)

    if TYPE_CHECKING:  # Type checkers do not look inside a call of `property`.

        @property
        def data(self) -> Array: ...
        @property
        def indices(self) -> Array: ...
        @property
        def indptr(self) -> Array: ...

    else:
        data = property(members.data)
        indices = property(members.indices)
        indptr = property(members.indptr)

    nnz = members.nnz
    check_format = members.check_format
    scipy = members.scipy

    # Layouts

    def reorder(self, tag: Layout | str | None) -> engine.Task[None]:
        """Change the layout of the array's own buffer.

        It locks the array as a write does, but the value and the `version` stay.

        Parameters
        ----------
        tag : str, Layout or None
            The new layout, such as "nhwc". None is row-major.

        Returns
        -------
        Task
            It ends when the buffer has changed, and raises the array's failure if it has one.

        Raises
        ------
        ValueError
            If the tag does not fit, the array is a view, or others can reach its memory because it
            is wrapped, exported or on "cpu_shared". Use `to_layout` then.
        """
        return reorders.reorder(self, tag)

    def to_layout(self, tag: Layout | str | None) -> Array:
        """A new array with the same values, in another layout. It has a gradient.

        Parameters
        ----------
        tag : str, Layout or None
            The layout, such as "nhwc". None is row-major.
        """
        return reorders.to_layout(self, tag)

    # Copies and views

    def copy(self, order: Literal["C", "K", "A"] = "C") -> Array:
        """A new array with the same values, storage type and device.

        Parameters
        ----------
        {order}
        """
        return copying.copy(self, order=order)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """The values cast to another dtype, as `aarray.astype` gives them.

        Parameters
        ----------
        dtype : dtype
            The result's dtype.
        copy : bool
            If False, an array that has that dtype already is returned itself.

        Raises
        ------
        TypeError
            For a cast from complex to real, where NumPy only warns.
        """
        return copying.astype(self, dtype, copy=copy)

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        """The array on another device: itself if it is there already, or else a copy.

        Parameters
        ----------
        device : str
            Such as "cpu", "cpu_shared" or "cuda:0".
        stream : None
            The array API standard's parameter. aarray chooses its own streams.

        Raises
        ------
        DeviceError
            If the device is unknown or unavailable.
        """
        if stream is not None:
            raise ValueError("to_device: aarray chooses its own streams, so stream must be None")
        place = as_device(device, "to_device")
        return copying.astype(self, self.dtype, copy=False, device=place)

    def reshape(
        self, *shape: ShapeLike, copy: bool | None = None, order: Literal["C", "F"] = "C"
    ) -> Array:
        """The same elements in another shape: a view, unless NumPy too would have to copy.

        Parameters
        ----------
        *shape : int or tuple of int
            The lengths, one by one or as a tuple. One may be -1, and is then worked out.
        copy : bool, optional
            True always copies. False raises `ValueError` where a copy is needed.
        order : {"C", "F"}
            Whether elements are read and placed with the last index changing fastest, or the first.
        """
        lengths: Any = shape[0] if len(shape) == 1 else shape
        return views.reshape(self, lengths, copy=copy, order=order)

    def view(self, dtype: DTypeLike | None = None, *refused: Never) -> Array:
        """A view of the same bytes as another dtype. It is NumPy's method, and not PyTorch's.

        Parameters
        ----------
        dtype : dtype, optional
            If its size differs, the length of the last axis changes to match.
        *refused
            A shape raises `TypeError`. Use `reshape`.
        """
        views.refuse_shape_for_dtype(dtype, *refused)
        return views.reinterpret(self, dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next on each axis.

        A sparse array, or one that has a `layout`, gives those of its dense, row-major form.
        """
        return self._geometry().strides

    @property
    def base(self) -> Array | None:
        """The array that owns a view's memory. None if this is no view."""
        return self._base

    @property
    def flat(self) -> Flat:
        """The elements by their positions in row-major order, to read, write or iterate over."""
        return Flat(self)

    @flat.setter
    def flat(self, value: ArrayLike) -> None:
        self.flat[:] = value

    @property
    def T(self) -> Array:
        """The view with the axes reversed."""
        return views.permute_dims(self, None)

    @property
    def mT(self) -> Array:
        """The view with the last two axes swapped."""
        return views.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real part, as a new array. Assigning to the attribute writes to this one."""
        lost_writes.warn_if_written("real", sys._getframe(1))
        return arithmetic.real(self)

    @real.setter
    def real(self, value: ArrayLike) -> None:
        (self._part(0) if dtypes.kind(self.dtype) == "c" else self)[...] = value

    @property
    def imag(self) -> Array:
        """The imaginary part, as a new array. Assigning to the attribute writes to this one."""
        lost_writes.warn_if_written("imag", sys._getframe(1))
        return arithmetic.imag(self)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        if dtypes.kind(self.dtype) != "c":
            raise TypeError(f"imag: an array of {self.dtype} has no imaginary part to set")
        self._part(1)[...] = value

    def _part(self, which: int) -> Array:
        return self[..., None].view(dtypes.real_part(self.dtype))[..., which]

    def transpose(self, *axes: ShapeLike | None) -> Array:
        """The view with the axes in another order. For PyTorch's method, see `swapaxes`.

        Parameters
        ----------
        *axes : int or tuple of int
            Every axis, one by one or as a tuple. By default they are reversed.
        """
        if len(axes) == 2 != self.ndim:
            raise ValueError(
                f"transpose: takes the order of all the axes of shape {self.shape}, as in NumPy. "
                f"To exchange two, as PyTorch does, write x.swapaxes{axes}"
            )
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return views.permute_dims(self, order)

    @deferrable
    def flatten(self, order: Literal["C", "F"] = "C") -> Array:
        """A copy with one axis.

        Parameters
        ----------
        order : {"C", "F"}
            Whether the last index changes fastest, or the first.
        """
        return views.reshape(self, self.size, copy=True, order=order)

    def ravel(self, order: Literal["C", "F"] = "C") -> Array:
        """The elements in one axis: a view if it can be, or else a copy.

        Parameters
        ----------
        order : {"C", "F"}
            Whether the last index changes fastest, or the first.
        """
        return views.ravel(self, order=order)

    def partition(self, kth: ShapeLike, axis: int = -1) -> Array:
        """Partition the array in place, as `aarray.partition` would, and return it.

        Parameters
        ----------
        kth : int or sequence of int
            The positions that get the elements which sorting would put there.
        axis : int
            The axis to partition along.
        """
        return copying.copyto(self, sorting.partition(self, kth, axis))

    def fill(self, value: ArrayLike) -> Array:
        """Write one value everywhere, and return the array.

        Parameters
        ----------
        value : array_like
            A number, or anything else that ``x[...] = value`` takes.
        """
        self[...] = value
        return self

    def __getitem__(self, key: Any) -> Array:
        return indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if self.ndim == 1 and sys._getframe(1).f_globals.get("__name__", "").startswith("pandas."):
            return iter(self.__array__())  # It would hash and compare 0-d arrays as objects.
        return (self[row] for row in range(len(self)))

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Functions that NumPy also offers as methods

    all = reductions.all
    any = reductions.any
    argmax = reductions.argmax
    argmin = reductions.argmin
    argpartition = sorting.argpartition
    argsort = sorting.argsort
    clip = arithmetic.clip
    conj = conjugate = arithmetic.conj
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    diagonal = views.diagonal
    dot = contractions.dot
    max = reductions.max
    mean = reductions.mean
    min = reductions.min
    nonzero = searching.nonzero
    prod = reductions.prod
    repeat = rearranging.repeat
    round = arithmetic.round
    searchsorted = searching.searchsorted
    sort = sorting.sort_in_place
    squeeze = views.squeeze
    std = reductions.std
    sum = reductions.sum
    swapaxes = views.swapaxes
    take = gathering.take
    trace = contractions.trace

    # Operators

    __add__, __radd__, __iadd__ = _operators(arithmetic.ADD)
    __sub__, __rsub__, __isub__ = _operators(arithmetic.SUBTRACT)
    __mul__, __rmul__, __imul__ = _operators(arithmetic.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _operators(arithmetic.DIVIDE)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.FLOOR_DIVIDE)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.REMAINDER)
    __pow__, __rpow__, __ipow__ = _operators(arithmetic.pow, _call)
    __matmul__, __rmatmul__, __imatmul__ = _operators(products.matmul, _call)
    __and__, __rand__, __iand__ = _operators(logic.BITWISE_AND)
    __or__, __ror__, __ior__ = _operators(logic.BITWISE_OR)
    __xor__, __rxor__, __ixor__ = _operators(logic.BITWISE_XOR)
    __lshift__, __rlshift__, __ilshift__ = _operators(logic.BITWISE_LEFT_SHIFT)
    __rshift__, __rrshift__, __irshift__ = _operators(logic.BITWISE_RIGHT_SHIFT)
    __lt__ = _comparison(logic.LESS)
    __le__ = _comparison(logic.LESS_EQUAL)
    __gt__ = _comparison(logic.GREATER)
    __ge__ = _comparison(logic.GREATER_EQUAL)
    __hash__ = object.__hash__  # `asyncio.gather` hashes its arguments.

    if TYPE_CHECKING:  # For an assignment, pyright would keep the types that `object` declares.

        def __eq__(self, other: object) -> Array: ...  # type: ignore[override]
        def __ne__(self, other: object) -> Array: ...  # type: ignore[override]

    else:
        __eq__ = _comparison(logic.EQUAL)
        __ne__ = _comparison(logic.NOT_EQUAL)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return other // self, other % self

    def __round__(self, ndigits: int = 0) -> Array:
        return arithmetic.round(self, ndigits)

    def __neg__(self) -> Array:
        return arithmetic.negative(self)

    def __pos__(self) -> Array:
        return arithmetic.positive(self)

    def __abs__(self) -> Array:
        return arithmetic.abs(self)

    def __invert__(self) -> Array:
        return logic.bitwise_invert(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.run_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return protocols.run_function(function, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        inspection.require_api_version(api_version)
        return aa

    # Conversions, which block until the value is there

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ValueError("NumPy gets a snapshot of an Array. For no copy, use `x.read()`.")
        return access.snapshot_blocking("np.asarray(x)", self, dtype)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export the array's own memory, as other libraries' ``from_dlpack`` functions ask it to.

        It blocks until earlier writes have ended, and raises their failure. From then on, writes
        to the array are neither dropped nor fused.

        Parameters
        ----------
        stream, max_version, dl_device
            As in the array API standard. Every CPU device is ``(1, 0)`` to DLPack.
        copy : bool, optional
            True always copies. False raises `BufferError` where a copy is needed.

        Notes
        -----
        An array is copied for a consumer that could not take it as it is:

        - if it is read-only, for one that predates DLPack 1, as JAX 0.10 does;
        - if it has negative strides, for PyTorch, which would abort the process;
        - if it has gaps, repeats or negative strides, for JAX;
        - if its strides are not whole elements, for any.

        bfloat16 is shared with PyTorch and JAX, both ways. A buffer of 128 KiB or more is aligned
        to 64 bytes. JAX may copy a smaller one, or a view that starts part-way, to align it.
        """
        remedy = 'Export x.tostype("default"), or x.data and x.indices.'
        storage.require_dense("__dlpack__", self._chunk, remedy, BufferError)
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self)

    __cuda_array_interface__ = property(gpu_exchange.array_interface)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if self.stype != "default":
            return members.reduce(self)
        return pickling.reduce(self, operator.index(protocol))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth of an array of shape {self.shape} is ambiguous. Use aa.any or aa.all."
            )
        return bool(self._only_element("bool"))

    def __int__(self) -> int:
        return int(self._only_element("int"))

    def __float__(self) -> float:
        return float(self._only_element("float"))

    def __complex__(self) -> complex:
        return complex(self._only_element("complex"))

    def __index__(self) -> int:
        if self.shape or dtypes.kind(self.dtype) not in "iu":
            raise TypeError(f"only a 0-d integer array is an index, not {self.dtype} {self.shape}")
        return operator.index(self._only_element("operator.index"))

    def __bytes__(self) -> bytes:
        if not self.shape and dtypes.kind(self.dtype) in "iu":
            return bytes(self.__index__())  # A count, as it is to NumPy.
        return access.snapshot_blocking("bytes(x)", self).tobytes()

    def __contains__(self, value: Any) -> bool:
        found = logic.equal(self, value)
        return access.read_blocking("`in`", found, lambda values: bool(values.any()))

    def _only_element(self, function: str) -> Any:
        if self.size != 1:
            raise TypeError(f"{function}: needs exactly one element, not shape {self.shape}")
        return access.read_blocking(f"{function}(x)", self, lambda values: values.item())

    # Text

    def __repr__(self) -> str:
        return self._text(self)

    def __str__(self) -> str:
        return self._text(self, str)

    def __format__(self, spec: str) -> str:
        return format(self._only_element("format"), spec) if spec else self._text(self, format)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """What IPython shows. A notebook runs its cells on a loop, where `repr` would not wait."""
        shown = self
        if capture.current() is None:
            with suppress(Exception):  # `_text` tells of a failure, or of a wait that cannot end.
                shown = transfer.on_host("repr(x)", self)
                engine.block_on(shown.wait_to_read(), lambda: "")
        printer.text(self._text(shown))

    def _text(self, shown: Array, as_number: Callable[[Any], str] | None = None) -> str:
        """`repr`, with the values read from `shown`, or else `as_number` of a 0-d array's value."""
        chunk = shown._chunk
        body, shows_shape = "<pending>", False
        if capture.current() is not None:
            body = "<being compiled>"
        elif chunk.stream is not None and engine.running_loop() is not None:
            body = "<on the GPU>" if chunk.is_ready else body  # A download would block the loop.
        elif engine.running_loop() is None or chunk.is_ready:
            try:
                if self.stype != "default":
                    body = members.summary(self)
                elif as_number is not None and not self.shape:
                    return access.read_blocking("str(x)", shown, lambda x: as_number(x[()]))
                else:
                    body = access.read_blocking("repr(x)", shown, _printed)
                    shows_shape = 0 < self.size <= np.get_printoptions()["threshold"]
            except engine.DeadlockError:
                pass
            except Exception as error:
                body = f"<failed: {type(error).__name__}>"
        chunk = self._chunk
        shape = chunk.shape if self._shape is None else self._shape
        dtype = chunk.dtype if self._dtype is None else self._dtype
        details = "" if shows_shape or shape is None else f", shape={shape}"
        details += "" if dtype is None else f", dtype={dtype}"
        details += "" if self.stype == "default" else f", stype={self.stype!r}"
        details += f", layout={chunk.planned.tag!r}" if isinstance(chunk.planned, Layout) else ""
        details += "" if self.device == "cpu" else f", device={self.device!r}"
        return f"Array({body}{details})"


def _printed(values: NDArray) -> str:
    return np.array2string(values, separator=", ", prefix="Array(")
