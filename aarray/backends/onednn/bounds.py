"""Bounds on a network's values, which spare each layer its care for NaN and infinities.

A bound on a layer's input and the sizes of its weights give one on its output, so one look at a
picture can prove many layers finite.

oneDNN's own `relu` and maximum lose NaN, so without that proof `relu` is built from slower steps.
NumPy pools an input that holds NaN or -inf, applies weights that are not finite, and runs a `gelu`
or an attention again if that met such a value.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aarray.core.geometry import Shape
from aarray.core.layouts import Laid

#: A thirtieth of the greatest float32, which leaves room for rounding and for gelu's factor of 2.
SAFE_BOUND = 1e37


class Bounded(NamedTuple):
    laid: Laid
    #: No element's magnitude is greater, and none is NaN. Infinity stands for no such knowledge.
    bound: float = math.inf


def is_cheap_to_measure(source: Shape, target: Shape) -> bool:
    """Whether two passes over a layer's input cost less than one over its output."""
    return 2 * math.prod(source) < math.prod(target)
