"""A network's layers, as oneDNN needs to know them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import aarray_engine as engine
from aarray.backends.onednn.primitives import Motion
from aarray.backends.onednn.weights import Filters
from aarray.core.chunk import Chunk, Ref
from aarray.core.geometry import Shape

POINTWISE = Motion((1, 1), (1, 1), (0, 0), (0, 0))


@dataclass(slots=True, eq=False)
class Layer:
    """Its inputs are float32, but for a mask. The first input flows through the network."""

    job: engine.Job
    inputs: Sequence[Ref]
    output: Chunk


@dataclass(slots=True, eq=False)
class Weigh(Layer):
    """A layer with weights. It may go on to add `addend`, and then to apply `activation`."""

    filters: Filters
    _: KW_ONLY
    addend: Ref | None = None
    activation: int = 0


@dataclass(slots=True, eq=False)
class Convolve(Weigh):
    motion: Motion


@dataclass(slots=True, eq=False)
class Normalise(Convolve):
    """Alone, it is a convolution of each channel with a single 1."""


@dataclass(slots=True, eq=False)
class Add(Layer):
    """Both inputs are whole arrays of the output's shape."""


@dataclass(slots=True, eq=False)
class Activate(Layer):
    activation: int


@dataclass(slots=True, eq=False)
class Project(Weigh):
    may_pack: bool
    scales: Ref | None = None  # If the weight is int8.


@dataclass(slots=True, eq=False)
class NormaliseRows(Layer):
    """Its inputs are the rows, the weight and the bias."""

    eps: float


@dataclass(slots=True, eq=False)
class Attend(Layer):
    """Its inputs are the query, key, value and any mask."""

    scale: float
    by_token: bool


@dataclass(slots=True, eq=False)
class Pool(Layer):
    kind: int
    size: Shape
    motion: Motion
    target: Shape
