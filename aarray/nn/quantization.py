"""Rounds a weight to int8."""

from __future__ import annotations

from typing import TYPE_CHECKING

import aarray as aa
from aarray.core import dtypes, recording
from aarray.core.quantized import INT8, QuantizedWeight
from aarray.core.types import ArrayLike
from aarray.nn.kernels import floats
from aarray.ops import composing

if TYPE_CHECKING:
    from aarray.array import Array

_LARGEST = 127


def quantize(weight: ArrayLike, *, activations: bool = False) -> QuantizedWeight:
    """`weight` as int8 values and a scale for each row, for `linear` and `embedding`.

    Each row is scaled so that its largest magnitude is 127, and rounded. The result has no
    gradient, and does not follow later writes to `weight`. A row with a NaN or an infinity gives
    NaN wherever it is used.

    Parameters
    ----------
    weight
        A matrix of real floats.
    activations
        Whether `linear` may round each row of its input to int8 too. That is faster for many rows
        on a processor with integer dot products (VNNI or AMX), and is done only there. It suits
        encoders such as BERT. A language model's activations have outliers, and lose too much.

    Raises
    ------
    ValueError
        If `weight` is not a matrix.
    TypeError
        If it is not of real floats.

    Notes
    -----
    Gradients go through `linear` to its input and bias, but not to the original matrix.

    `activations` needs oneDNN, and a finite input of more than 16 rows and at most 65,536 columns.
    Each of its rows gets a scale of its own. Without VNNI or AMX, oneDNN's sums would saturate at
    16 bits, so the input is not rounded there.

    Examples
    --------
    >>> small = aa.nn.quantize([[127.0, -3.2], [10.0, 254.0]])
    >>> await small.values.tolist(), await small.scales.tolist()
    ([[127, -3], [5, 127]], [1.0, 2.0])
    """
    if isinstance(weight, QuantizedWeight):
        raise TypeError("quantize: the weight is already quantised")
    (matrix,), _ = floats("quantize", weight)
    if matrix.ndim != 2:
        raise ValueError(f"quantize: weight must be a matrix, not shape {matrix.shape}")
    values, scales = recording.paused(_rounded, matrix)
    return QuantizedWeight(values, scales, bool(activations))


def _rounded(matrix: Array) -> tuple[Array, Array]:
    if not matrix.size:
        return matrix.astype(INT8), aa.ones(len(matrix), dtypes.FLOAT32, device=matrix.device)
    wide = composing.cast(matrix, dtypes.FLOAT32)
    peaks = aa.max(abs(wide), axis=1, keepdims=True)
    scales = aa.where(aa.isfinite(peaks), peaks / _LARGEST, aa.nan)
    is_usable = scales > 0
    rounded = aa.round(aa.where(is_usable, wide, 0) / aa.where(is_usable, scales, 1))
    return aa.clip(rounded, -_LARGEST, _LARGEST).astype(INT8), scales.reshape(-1)
