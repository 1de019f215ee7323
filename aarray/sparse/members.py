"""The members of `Array` that only a sparse array has, and its pickle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import aarray_engine as engine
from aarray.core import dtypes, host, transfer
from aarray.core.chunk import Chunk
from aarray.core.devices import as_device
from aarray.core.geometry import Shape
from aarray.core.gradients import Rule, X
from aarray.core.handle import array_of
from aarray.core.operators import Op
from aarray.sparse import checking, construction, jobs, library, parts
from aarray.sparse.chunk import chunk_of
from aarray.sparse.parts import CSR, DENSE, Csr

if TYPE_CHECKING:
    from aarray.array import Array


def _data_grad(g: Array, x: Array) -> Array:
    if x.stype == CSR:
        return construction.csr_array((g, x.indices, x.indptr), shape=x.shape)
    return construction.row_sparse_array((g, x.indices), shape=x.shape)


DATA = Op("data", lambda backend, x: x.data, grad=Rule(_data_grad, X))
INDICES = Op("indices", lambda backend, x: x.indices)
INDPTR = Op("indptr", lambda backend, x: x.indptr)


def _require_sparse(name: str, x: Array, error: type[Exception] = TypeError) -> None:
    if x.stype == DENSE:
        raise error(f"{name}: only a sparse array has this. Convert a dense one with tostype.")


def _part(op: Op, x: Array, shape: Shape | None = None) -> Array:
    _require_sparse(op.name, x, AttributeError)
    dtype = x.dtype if op is DATA else chunk_of(x).index_dtype
    return jobs.create(op, (x,), {}, array_of(Chunk(shape, dtype, x.device.results)))


def data(x: Array) -> Array:
    """A dense copy of a sparse array's stored values, or of its stored rows.

    Await it before using its shape. A dense array raises `AttributeError`.
    """
    return _part(DATA, x)


def indices(x: Array) -> Array:
    """A dense copy of a csr array's stored columns, or of a row_sparse array's row numbers.

    Await it before using its shape. A dense array raises `AttributeError`.
    """
    return _part(INDICES, x)


def indptr(x: Array) -> Array:
    """A dense copy of where each row of a csr array starts in `data`, and where the last one ends.

    Any other array raises `AttributeError`.
    """
    if x.stype != CSR:
        raise AttributeError(f"indptr: only a csr array has this, and the stype is {x.stype!r}")
    return _part(INDPTR, x, (x.shape[0] + 1,))


def nnz(self: Array) -> engine.Task[int]:
    """Count the elements that a sparse array stores.

    Returns
    -------
    Task of int
        Stored zeros are included, and a stored row counts in full.

    Raises
    ------
    TypeError
        If the array is dense.

    Examples
    --------
    >>> await aa.eye(3).tostype("csr").nnz()
    3
    """
    _require_sparse("nnz", self)
    read = jobs.as_untransposed(self)
    return engine.value_of("nnz", jobs.fetch("nnz", self, lambda: int(read().data.size)))


def check_format(self: Array, full: bool = True) -> engine.Task[None]:
    """Check that a sparse array's parts are valid, as its constructor does with ``check=True``.

    Parameters
    ----------
    full : bool
        Whether to check every index. Otherwise only the parts' lengths are checked.

    Returns
    -------
    Task
        Ends when the check has passed.

    Raises
    ------
    TypeError
        At the call, if the array is dense.
    FormatError
        At the wait, if a rule of `sparse.csr_array` or `sparse.row_sparse_array` is broken.
    """
    _require_sparse("check_format", self)
    chunk = self._chunk  # All of it, since cutting a view out of bad parts is not safe.
    return jobs.fetch(
        "check_format",
        self,
        lambda: checking.check(chunk.device.backend, "check_format", chunk.buffer, full),
    )


def scipy(self: Array) -> engine.Task[Any]:
    """Copy a sparse matrix, of either storage type, to SciPy.

    Returns
    -------
    Task of scipy.sparse.csr_array
        SciPy has no 16-bit floats, so those become float32.

    Raises
    ------
    TypeError
        If the array is dense.
    ValueError
        If it does not have two axes.
    """
    _require_sparse("scipy", self)
    if self.ndim != 2:
        raise ValueError(f"scipy: needs two axes, not shape {self.shape}")
    x = transfer.on_host("scipy", self)
    read, backend, dtype = jobs.as_stored(x), x.device.backend, dtypes.accumulator(x.dtype)

    def export() -> Any:
        matrix = parts.converted(backend, read().astype(dtype), CSR)
        assert isinstance(matrix, Csr)
        return library.exported(matrix, copy=True)

    return engine.value_of("scipy", jobs.fetch("scipy", x, export))


def summary(x: Array) -> str:
    """What `repr` shows in place of the values. It blocks."""
    x = transfer.on_host("repr(x)", x)
    with engine.Hold([x._chunk], [], jobs.as_untransposed(x), "repr(x)") as stored:
        return f"<{stored.data.size} stored>"


def reduce(x: Array) -> tuple[Any, ...]:
    """Parts never change, so the pickler can read them after the hold has ended."""
    if x.device.gpu is not None:
        return rebuild_on, (str(x.device), transfer.on_host("pickle", x))
    with engine.Hold([x._chunk], [], jobs.as_stored(x), "pickle") as stored:
        values, *places = stored.buffers
    places = [each.astype(chunk_of(x).index_dtype, copy=False) for each in places]
    arrays = [host.wrapped("pickle", each, x.device) for each in (values, *places)]
    return rebuild, (x.stype, x.shape, arrays)


def rebuild_on(device: str, x: Array) -> Array:
    """Pickles name this function too."""
    return transfer.moved("unpickling", x, as_device(device, "unpickling"))


def rebuild(stype: str, shape: Shape, arrays: Sequence[Array]) -> Array:
    """Pickles name this function, so it keeps its path and its arguments."""
    return construction.from_parts(stype, arrays, shape, None, arrays[0].device, True, adopts=True)
