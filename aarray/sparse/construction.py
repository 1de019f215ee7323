"""Making sparse arrays: from parts, from SciPy, from other arrays, and as zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import aarray as aa
from aarray.core import dispatch, dtypes, geometry, host
from aarray.core.devices import Backend, Buffer, Device, as_device
from aarray.core.dtypes import INT64, DType
from aarray.core.errors import FormatError
from aarray.core.geometry import Shape
from aarray.core.gradients import B, C, Rule
from aarray.core.handle import is_array, known_shape
from aarray.core.operators import Op
from aarray.ops import creation
from aarray.ops.elementwise import copying
from aarray.sparse import checking, jobs, library, parts, sums
from aarray.sparse.chunk import INT32, index_dtypes, new_array
from aarray.sparse.parts import CSR, DENSE, ROW_SPARSE, Csr, Parts, Rows

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike

_LABELS = {CSR: ("data", "indices", "indptr"), ROW_SPARSE: ("data", "indices")}


class SciPyMatrix(Protocol):
    """A sparse matrix or array of SciPy's, in any format."""

    def tocoo(self) -> object: ...


def csr_array(
    source: tuple[ArrayLike, ArrayLike, ArrayLike] | SciPyMatrix | ArrayLike,
    /,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    check: bool = True,
) -> Array:
    """Make a sparse matrix in compressed sparse row (csr) form.

    Parameters
    ----------
    source : tuple, SciPy matrix or array_like
        The parts ``(data, indices, indptr)``, which are copied and may be pending arrays. Row ``i``
        has the values ``data[indptr[i]:indptr[i + 1]]``, and `indices` gives their columns. Or a
        SciPy matrix of any format, whose entries are sorted and whose repeats are added up. Or any
        other matrix.
    shape : tuple of int, optional
        The result's shape. It must be given with parts.
    dtype : dtype, optional
        The dtype of the values. By default it is that of `source`.
    device : str, optional
        Where the result is kept. By default, with the values if they are an `Array`, and otherwise
        on `default_device`. "cpu_shared" holds only dense arrays.
    check : bool
        Whether a worker checks the indices. Turn it off only for parts that you trust, since a bad
        index can then give wrong values or crash the process.

    Raises
    ------
    FormatError
        At the call, if a part has the wrong rank or length. At the wait, if an index is negative or
        out of range, if a row's indices do not increase strictly, or if ``indptr`` does not start
        at 0, decreases, or does not end at the number of entries. It names the rule and the
        position.

    Notes
    -----
    The indices are int32 if all that they were made from are, and otherwise int64. An array keeps
    its index dtype for life.

    Examples
    --------
    >>> x = aa.sparse.csr_array(([1.0, 2.0], [2, 0], [0, 1, 2]), shape=(2, 3))
    >>> await x.tolist()
    [[0.0, 0.0, 1.0], [2.0, 0.0, 0.0]]
    """
    return _made(CSR, source, shape, dtype, device, check)


def row_sparse_array(
    source: tuple[ArrayLike, ArrayLike] | SciPyMatrix | ArrayLike,
    /,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    check: bool = True,
) -> Array:
    """Make a sparse array that stores only some of its rows, each of them whole.

    Parameters
    ----------
    source : tuple, SciPy matrix or array_like
        The parts ``(data, indices)``, which are copied and may be pending arrays. Row
        ``indices[i]`` is ``data[i]``. Or a SciPy matrix of any format, whose repeats are added up.
        Or any other array of one or more axes.
    shape : tuple of int, optional
        The result's shape. It must be given with parts.
    dtype : dtype, optional
        The dtype of the values. By default it is that of `source`.
    device : str, optional
        Where the result is kept. By default, with the values if they are an `Array`, and otherwise
        on `default_device`. "cpu_shared" holds only dense arrays.
    check : bool
        Whether a worker checks the indices. Turn it off only for parts that you trust, since a bad
        index can then give wrong values or crash the process.

    Raises
    ------
    FormatError
        At the call, if a part has the wrong rank or length. At the wait, if an index is negative or
        out of range, or the indices do not increase strictly.

    Notes
    -----
    The dtype of the indices is chosen as for `csr_array`.

    Examples
    --------
    >>> x = aa.sparse.row_sparse_array(([[1.0, 2.0]], [1]), shape=(3, 2))
    >>> await x.tolist()
    [[0.0, 0.0], [1.0, 2.0], [0.0, 0.0]]
    """
    return _made(ROW_SPARSE, source, shape, dtype, device, check)


def _made(stype: str, source: Any, shape: Any, dtype: Any, device: Any, check: bool) -> Array:
    name = f"{stype}_array"
    dtype = None if dtype is None else dtypes.as_dtype(dtype, name)
    shape = None if shape is None else geometry.as_shape(name, shape)
    first = source[0] if isinstance(source, tuple) and source else source
    place = first.device if is_array(first) and device is None else as_device(device, name)
    if device is None and place.shared_memory is not None:
        place = place.results
    if isinstance(source, tuple):
        labels = _LABELS[stype]
        if len(source) != len(labels) or shape is None:
            raise TypeError(f"{name}: takes the parts as (({', '.join(labels)}), shape=...)")
        return from_parts(stype, source, shape, dtype, place, check)
    is_foreign = library.is_foreign(source)
    if not is_foreign and not is_array(source):
        source = host.copied(name, source, dtype, place.results)
    if shape not in (None, source.shape):
        raise ValueError(f"{name}: shape is {shape}, but the array has shape {source.shape}")
    if is_foreign:
        return _from_foreign(name, stype, source, dtype, place, check)
    return _converted(name, source, stype, source.dtype if dtype is None else dtype, place)


def tostype(x: Array, stype: str) -> Array:
    place = x.device if stype == DENSE or x.device.shared_memory is None else x.device.results
    return _converted("tostype", x, stype, x.dtype, place)


def _converted(name: str, x: Array, stype: str, dtype: DType, device: Device) -> Array:
    checking.require_stype(name, stype, x.shape)
    dtypes.require_cast(name, x.dtype, dtype)
    out = new_array(name, stype, x.shape, dtype, device, index_dtypes(x))
    return dispatch.elementwise(copying.COPY, (x,), out)


ZEROS = Op("sparse.zeros", parts.empty)


def zeros(
    stype: str, shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Make an array of zeros in a given storage type. A sparse one stores nothing.

    Parameters
    ----------
    stype : {"csr", "row_sparse", "default"}
        The storage type.
    shape : int or tuple of int
        Two lengths for csr, and one or more for row_sparse.
    dtype : dtype, optional
        By default, the default float.
    {device}

    Raises
    ------
    ValueError
        If `stype` is unknown, or cannot have that many axes.
    """
    name = ZEROS.name
    shape = geometry.as_shape(name, shape)
    checking.require_stype(name, stype, shape)
    if stype == DENSE:
        return creation.zeros(shape, dtype, device=device)
    dtype = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype, name)
    out = new_array(name, stype, shape, dtype, as_device(device, name), [])
    return jobs.create(ZEROS, (), {"stype": stype, "shape": shape, "dtype": dtype}, out)


def _assemble(
    backend: Backend, *given: Buffer, stype: str, shape: Shape, check: bool, borrowed: list[bool]
) -> Parts:
    data, *indices = (x.copy() if copies else x for x, copies in zip(given, borrowed, strict=True))
    indices = [x if x.dtype in (INT32, INT64) else x.astype(INT64) for x in indices]
    made = (Csr if stype == CSR else Rows)(shape, data, *indices)
    checking.check(backend, f"{stype}_array", made, full=check)
    return made


def _at_csr_entries(g: Array, b: Array, c: Array, **_: Any) -> Array:
    entries = creation.arange(len(b), device=b.device)
    return g[aa.searchsorted(c, entries, side="right") - 1, b]


#: Their inputs are the parts.
FROM_PARTS = {
    CSR: Op("csr_array", _assemble, grad=Rule(_at_csr_entries, B, C)),
    ROW_SPARSE: Op("row_sparse_array", _assemble, grad=Rule(lambda g, b, **_: g[b], B)),
}


def from_parts(
    stype: str,
    given: Sequence[Any],
    shape: Shape,
    dtype: DType | None,
    device: Device,
    check: bool,
    *,
    adopts: bool = False,
) -> Array:
    """It `adopts` the memory of arrays that the caller will never use again."""
    op = FROM_PARTS[stype]
    checking.require_stype(op.name, stype, shape)
    inputs = _as_parts(op.name, given, dtype, device)
    checking.check_lengths(op.name, stype, shape, [*map(known_shape, inputs)])
    dtype = inputs[0].dtype if dtype is None else dtype
    out = new_array(op.name, stype, shape, dtype, device, [x.dtype for x in inputs[1:]])
    borrowed = [is_array(x) and not adopts for x in given]
    parameters = {"stype": stype, "shape": shape, "check": bool(check), "borrowed": borrowed}
    return jobs.create(op, inputs, parameters, out, jobs.as_dense)


def _as_parts(name: str, given: Sequence[Any], dtype: DType | None, device: Device) -> list[Array]:
    """Values and then indices, as arrays. Foreign ones are copied now."""
    data, *indices = given
    indices = [host.as_index(name, x, "iu", TypeError) for x in indices]
    if not is_array(data):
        data = host.copied(name, data, dtype, device.results)
    elif dtype is not None:
        dtypes.require_cast(name, data.dtype, dtype)
    place = device.results
    return [data, *(x if is_array(x) else host.copied(name, x, None, place) for x in indices)]


def _tidy(
    backend: Backend,
    data: Buffer,
    first: Buffer,
    second: Buffer,
    *,
    name: str,
    form: str,
    shape: Shape,
    check: bool,
) -> Parts:
    """From the result of `library.foreign_parts`: sorted, and with repeats added up."""
    rows, columns = first, second
    if form != "coo":
        if check:
            checking.check_indptr(name, second, len(first))
        lines = Csr(shape if form == "csr" else shape[::-1], data, first, second).rows(backend)
        rows, columns = (lines, first) if form == "csr" else (first, lines)
    if check:
        checking.check_range(name, "rows", rows, shape[0])
        checking.check_range(name, "columns", columns, shape[1])
    keys = rows.astype(INT64, copy=False) * shape[1] + columns
    if not (keys[1:] > keys[:-1]).all():
        keys, data = sums.summed_repeats(backend, keys, data)
        rows, columns = backend.xp.divmod(keys, shape[1])
    return parts.from_entries(backend, shape, data, (rows, columns))


FROM_SCIPY = Op("from SciPy", _tidy)


def _from_foreign(
    name: str, stype: str, matrix: Any, dtype: DType | None, device: Device, check: bool
) -> Array:
    shape = geometry.as_shape(name, matrix.shape)
    if len(shape) != 2:
        raise ValueError(f"{name}: takes SciPy's arrays of two axes, not shape {shape}")
    form, given = library.foreign_parts(matrix)
    inputs = data, first, second = _as_parts(name, given, None, device)
    if form != "coo":
        lengths = [x.shape for x in inputs]
        checking.check_lengths(name, CSR, shape if form == "csr" else shape[::-1], lengths)
    elif not data.shape == first.shape == second.shape:
        raise FormatError(f"{name}: the matrix's data, rows and columns differ in length")
    dtype = data.dtype if dtype is None else dtype
    dtypes.require_cast(name, data.dtype, dtype)
    out = new_array(name, stype, shape, dtype, device, [first.dtype, second.dtype])
    parameters = {"name": name, "form": form, "shape": shape, "check": bool(check)}
    return jobs.create(FROM_SCIPY, inputs, parameters, out)
