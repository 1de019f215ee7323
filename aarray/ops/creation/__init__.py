"""Making arrays."""

from aarray.ops.creation.converting import array, asarray, ascontiguousarray, from_dlpack
from aarray.ops.creation.filled import (
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    one_hot,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from aarray.ops.creation.ranges import arange, linspace, logspace, meshgrid

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "meshgrid",
    "one_hot",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]
