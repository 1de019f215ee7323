"""The options and methods of ufuncs: by aarray's operators where it can be, or else by NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray as aa
from aarray.core import deferring, dtypes, geometry, host
from aarray.core.geometry import Shape
from aarray.core.handle import is_array
from aarray.interop import delegation
from aarray.interop.delegation import Call

if TYPE_CHECKING:
    from aarray.array import Array

#: Their point is a result in double precision.
_KEEP_NUMPYS_TYPES = {"float_power"}


def with_options(
    function: Callable[..., Array],
    operands: Sequence[Any],
    out: Any,
    req: str,
    where: Any,
    dtype: Any,
) -> Array:
    """One of aarray's own functions, with `where` or `dtype`."""
    name = function.__name__
    if where is not True:
        if req != "write":
            raise ValueError(f"{name}: where= needs req='write', not {req!r}")
        return call(name, operands, out, where, dtype)[0]
    dtype = dtypes.as_dtype(dtype, name)
    return deferring.call(_in_dtype, (function, operands, out, req, dtype), {}, name=name)


def _in_dtype(
    function: Callable[..., Array], operands: Sequence[Any], out: Any, req: str, dtype: Any
) -> Array:
    name = function.__name__
    values = host.as_operands(name, operands)
    types = [dtypes.BOOL if t is bool else t for t in map(host.operand_type, values)]
    wanted = (*[None] * len(values), dtype)
    *loop, _ = getattr(np, name).resolve_dtypes((*types, None), signature=wanted)
    # From the originals, or a list of floats would first be rounded to the default float.
    home = next((x.device for x in operands if is_array(x)), None)
    cast = [aa.asarray(x, t, device=home) for x, t in zip(operands, loop, strict=True)]
    if out is not None:
        return function(*cast, out, req=req)
    return aa.astype(function(*cast, req=req), dtype, copy=False)


def call(
    name: str, operands: Sequence[Any], out: Any = None, where: Any = True, dtype: Any = None
) -> list[Array]:
    """NumPy's ufunc of that name. Without `out`, elements that `where` leaves out are zero."""
    ufunc: np.ufunc = getattr(np, name)
    if not ufunc.nin <= len(operands) <= ufunc.nargs:
        raise TypeError(f"{name}: takes {ufunc.nin} operands, not {len(operands)}")
    outs = [*operands[ufunc.nin :], *(out if isinstance(out, tuple) else [out])]
    outs = [x for x in outs if x is not None]
    if len(outs) not in (0, ufunc.nout):
        raise ValueError(f"{name}: out needs an array for each of {ufunc.nout} results")
    options = {} if dtype is None else {"dtype": dtypes.as_dtype(dtype, name)}
    how = _how(name, options)
    values = list(operands[: ufunc.nin])
    if not how["numpy_types"] and all(map(host.scalar_type, values)):
        values = [host.on_cpu(name, x, None) for x in values]  # `spacing` needs the precision.
    shape = _result_shape(name, values if where is True else [*values, where])
    for target in outs:
        delegation.require_target(name, target)
        if shape is not None:
            geometry.require_broadcast(name, shape, target.shape)

    def masked(*arguments: Any, where: Any) -> Any:
        empty = [x if np.isscalar(x) else np.empty(0, np.asarray(x).dtype) for x in arguments]
        samples = ufunc(*empty, **options)
        whole = np.broadcast_shapes(*map(np.shape, (*arguments, where)))
        zeros = [np.zeros(whole, x.dtype) for x in (samples if ufunc.nout > 1 else [samples])]
        return ufunc(*arguments, *zeros, where=where, **options)

    def into(target: Any, *arguments: Any, where: Any) -> None:
        ufunc(*arguments, out=target, where=where, **options)

    if where is True:
        queued = Call(name, ufunc, values, options, **how)
    elif len(outs) == 1:
        mask = {"where": where}
        return [Call(name, into, [*outs, *values], mask, **how).update(is_elementwise=True)]
    else:
        queued = Call(name, masked, values, {"where": where}, **how)
    results = queued.create(ufunc.nout, shape)
    if not outs:
        return results
    if where is not True:
        results = [aa.where(where, new, old) for new, old in zip(results, outs, strict=True)]
    return [aa.copyto(target, x) for target, x in zip(outs, results, strict=True)]


def _how(name: str, options: Mapping[str, Any]) -> dict[str, bool]:
    return {"numpy_types": "dtype" in options or name in _KEEP_NUMPYS_TYPES, "has_options": False}


def _result_shape(name: str, operands: Sequence[Any]) -> Shape | None:
    def rule(name: str, _: object) -> Shape:
        shapes = [*map(delegation.shape_of, operands)]
        core: Shape = ()
        if name in ("matvec", "vecmat"):
            matrix, vector = shapes[:2] if name == "matvec" else shapes[1::-1]
            inner = matrix[-1:] if name == "matvec" else matrix[-2:-1]
            if len(matrix) < 2 or inner != vector[-1:]:
                raise ValueError(f"{name}: shapes {shapes[0]} and {shapes[1]} do not match")
            core = matrix[-2:-1] if name == "matvec" else matrix[-1:]
            shapes = [matrix[:-2], vector[:-1]]
        shape: Shape = ()
        for each in shapes:
            shape = geometry.broadcast_shapes(name, shape, each)
        return shape + core

    return delegation.known(rule, name, {})


def along_axis(name: str, method: str, x: Any, *indices: Any, **options: Any) -> Array:
    """`reduce`, `accumulate` or `reduceat`. Options that are None are left out, but for `axis`."""
    label, out, axis = f"{name}.{method}", options.pop("out"), options.pop("axis")
    options = {key: value for key, value in options.items() if value is not None} | {"axis": axis}
    if "dtype" in options:
        options["dtype"] = dtypes.as_dtype(options["dtype"], label)

    def rule(label: str, _: object) -> Shape:
        shape = delegation.shape_of(x)
        if method == "reduce":
            return delegation.reduced_shape(label, {"x": x, **options}) if shape else ()
        at = geometry.as_axis(label, axis, len(shape))
        length = delegation.shape_of(indices[0]) if indices else shape[at : at + 1]
        return shape[:at] + length + shape[at + 1 :]

    positions = [host.as_index(label, each, "iu", TypeError) for each in indices]
    how = _how(name, options)
    function = getattr(getattr(np, name), method)
    queued = Call(label, function, (x, *positions), options, **how)
    return delegation.deliver(queued, 1, delegation.known(rule, label, {}), out)[0]


def at(name: str, x: Array, indices: Any, values: Any) -> Array:
    label = f"{name}.at"
    delegation.require_target(label, x)
    return Call(label, getattr(np, name).at, (x, indices, values), {}).update()
