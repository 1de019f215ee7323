"""A matrix held as int8 values and a scale for each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aarray.core import dtypes
from aarray.core.geometry import Shape
from aarray.core.handle import is_array

if TYPE_CHECKING:
    from aarray.array import Array

INT8 = np.dtype(np.int8)
#: In a file, the scales of the values `name` are called `name + SCALE_SUFFIX`.
SCALE_SUFFIX = "_scale"


class QuantizedWeight(NamedTuple):
    """A weight in a quarter of float32's memory, for `nn.linear` and `nn.embedding`.

    It stands for ``values * scales[:, None]``. Make one with `nn.quantize`. In a dict given to
    `save`, one called ``name`` is written as the arrays ``name`` and ``name_scale``, and
    `QuantizedWeight.join` makes it again from what `load` returns. It can also be pickled, given
    to a compiled function, and held in `serve.Weights`.

    Parameters
    ----------
    values
        An int8 matrix.
    scales
        A float32 vector, with one element for each row of `values`.
    activations
        Whether `nn.linear` may round each row of its input to int8 too. See `nn.quantize`.
    """

    values: Array
    scales: Array
    activations: bool = False

    @property
    def shape(self) -> Shape:
        """The shape of the matrix."""
        return self.values.shape

    def dequantize(self) -> Array:
        """The float32 matrix that this stands for."""
        return self.values * self.scales[:, None]

    @classmethod
    def join(
        cls, arrays: Mapping[str, Array], *, activations: bool = False
    ) -> dict[str, Array | QuantizedWeight]:
        """Pair each int8 matrix ``name`` with its ``name_scale``, and return all in a new dict.

        Other arrays are passed on as they are. Without this, a loaded matrix is used unscaled.

        Parameters
        ----------
        arrays
            Named arrays, as from `load`. Scales may be a vector or a column, of any floats.
        activations
            As for `nn.quantize`. A file does not record it.

        Raises
        ------
        ValueError
            If a matrix's scales are not one for each of its rows.
        """
        joined: dict[str, Array | QuantizedWeight] = dict(arrays)
        for name, values in arrays.items():
            scales = arrays.get(name + SCALE_SUFFIX)
            if scales is None or values.dtype != INT8 or values.ndim != 2:
                continue
            if scales.shape not in (values.shape[:1], (len(values), 1)):
                raise ValueError(
                    f"join: {name!r} has {len(values)} rows, but its scales have shape "
                    f"{scales.shape}"
                )
            scales = scales.reshape(-1).astype(dtypes.FLOAT32, copy=False)
            joined[name] = cls(values, scales, activations)
            del joined[name + SCALE_SUFFIX]
        return joined


def require_valid(name: str, weight: QuantizedWeight) -> None:
    values, scales, _ = weight
    if not (is_array(values) and is_array(scales)):
        raise TypeError(f"{name}: a QuantizedWeight's values and scales must be aarray's arrays")
    if (values.dtype, scales.dtype) != (INT8, dtypes.FLOAT32):
        raise TypeError(
            f"{name}: a QuantizedWeight has int8 values and float32 scales, "
            f"not {values.dtype} and {scales.dtype}"
        )
    if values.ndim != 2 or scales.shape != values.shape[:1]:
        raise ValueError(
            f"{name}: a QuantizedWeight's values {values.shape} and scales {scales.shape} "
            "must be (O, I) and (O,)"
        )


def split(name: str, named: Mapping[str, object]) -> Mapping[str, object]:
    """The inverse of `QuantizedWeight.join`."""
    if QuantizedWeight not in map(type, named.values()):
        return named
    arrays: dict[str, object] = {}
    for key, value in named.items():
        if type(value) is not QuantizedWeight:
            arrays[key] = value
            continue
        require_valid(name, value)
        if (scales := f"{key}{SCALE_SUFFIX}") in named:
            raise ValueError(f"{name}: {scales!r} is taken, and would name the scales of {key!r}")
        arrays[key], arrays[scales] = value.values, value.scales[:, None]
    return arrays
