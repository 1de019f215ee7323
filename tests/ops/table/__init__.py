"""The operator table. Each module here is a chapter with a list `CASES`, found automatically.

    Case("sqrt", lambda d: [d(low=0)], dtype=floating)
    Case("linalg.det", lambda d: [d()], kinds="fc", shapes=[(2, 3, 3), (0, 0)], tolerance=64)

A chapter may also have `NOT_OPERATORS`: public names that compute nothing to compare.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tests.support.dtype_rules import kind, same

ALL = "biufc"
#: The first is tried in every view.
SHAPES = [(3, 4, 5), (), (2, 0, 3)]
#: For operators that need an axis.
SHAPES_WITH_AXES = [(3, 4, 5), (1, 1, 1), (2, 0, 3)]


class Data:
    """Makes a case's operands. `shape` and `dtype` are those being tried."""

    def __init__(self, shape, dtype, rng, special=False):
        self.shape, self.dtype, self.rng, self._special = shape, dtype, rng, special

    def __call__(self, shape=None, low=-4, high=4, dtype=None):
        """Random values from `low` to `high`, both included, as far as the dtype allows."""
        shape = self.shape if shape is None else shape
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if kind(dtype) in "biu":
            low = int(np.ceil(low if kind(dtype) == "i" else max(low, 0)))
            high = int(min(high, 1) if kind(dtype) == "b" else high)
            return self.rng.integers(min(low, high), high, shape, endpoint=True).astype(dtype)
        drawn = self.rng.uniform(low, high, shape)
        if kind(dtype) == "c":
            drawn = drawn + 1j * self.rng.uniform(low, high, shape)
        if self._special:
            odd = self.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 2.5], shape)
            drawn = np.where(self.rng.random(shape) < 0.7, odd, drawn)
        return np.asarray(drawn).astype(dtype)


@dataclass
class Case:
    #: The public name, such as "add", "linalg.norm" or "Array.reshape".
    name: str
    #: From a `Data` to the arguments. Every ndarray, in lists and tuples too, becomes an Array.
    args: Callable = lambda d: [d()]
    #: Keyword arguments, or a function from a `Data` to them.
    options: dict | Callable = field(default_factory=dict)
    #: The kinds of dtype that it accepts. The others must raise a TypeError that names it.
    kinds: str = ALL
    #: The kinds to try at all, where the arguments make sense only for some.
    only: str = ALL
    #: Takes the same arguments. By default, NumPy's function of that name. It gets float32 for
    #: 16-bit floats, and float64 for narrow integers if the result is floating.
    reference: Callable | None = None
    #: From the input's dtype to the result's. For several results, one rule or a tuple of them.
    dtype: Callable | tuple = same
    #: In the result's epsilon. Integers and bools are always exact.
    tolerance: float = 0
    shapes: Sequence = tuple(SHAPES)
    #: Whether operands may be broadcast views, which repeat their first row.
    broadcast: bool = True
    #: Whether to try NaN, infinities and signed zeros too.
    special: bool = False
    #: Whether these arguments may cause floating-point warnings.
    warns: bool = False
    #: Whether the result's shape is unknown until it has been computed.
    data_dependent: bool = False
    #: Replaces the public function, for a property or a result that needs normalising.
    call: Callable | None = None


def lookup(module, name):
    return functools.reduce(getattr, name.split("."), module)


def collect(attribute):
    """The items of every chapter's list of that name."""
    chapters = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    return [
        item for name in chapters for item in getattr(importlib.import_module(name), attribute, ())
    ]
