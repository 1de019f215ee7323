"""Random draws, from NumPy's distributions and with NumPy's order of arguments.

Each sampler is a method of `Generator`, and also a function of this module, which draws from a
shared sequence that `seed` restarts. A draw is queued like any operator, and a large one uses
all the workers. A seed and the order of the calls fix the values, but they are not the values
that NumPy gives for that seed.

A distribution's parameters may be arrays, which broadcast to ``size``. Scalar parameters with
no ``size`` give a 0-d array. A bad scalar raises ValueError at the call, and a bad value in an
array or a list raises it at the wait.

Floats are drawn in the default float, which is float32 unless it is configured, and float64
with ``types="numpy"``. Counts are int64, but those of a distribution such as `poisson` may be
asked for as floats, as in MXNet.

`rand`, `randn`, `randint` and `random_sample` are NumPy's older names, as in `RandomState`.
``SeedSequence`` is NumPy's own class.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from aarray.core import docstrings as _docstrings
from aarray.core.devices import as_device
from aarray.random.generator import Generator
from aarray.random.legacy import RandomState
from aarray.random.seeding import SequencePerDevice

if TYPE_CHECKING:
    from numpy.random import SeedSequence

    from aarray.random.seeding import Seed

__all__ = [
    "Generator",
    "RandomState",
    "SeedSequence",
    "beta",
    "binomial",
    "categorical",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "geometric",
    "gumbel",
    "integers",
    "laplace",
    "logistic",
    "lognormal",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "rayleigh",
    "seed",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "weibull",
    "zipf",
]

_sequences = SequencePerDevice()


class _ModuleGenerator(RandomState):
    def __init__(self) -> None:
        self._keys = _sequences

    def __reduce__(self) -> str:
        return "_default"  # A sampler that is sent to another process draws from that one's.


_default = _ModuleGenerator()
beta = _default.beta
binomial = _default.binomial
categorical = _default.categorical
chisquare = _default.chisquare
choice = _default.choice
dirichlet = _default.dirichlet
exponential = _default.exponential
gamma = _default.gamma
generalized_negative_binomial = _default.generalized_negative_binomial
geometric = _default.geometric
gumbel = _default.gumbel
integers = _default.integers
laplace = _default.laplace
logistic = _default.logistic
lognormal = _default.lognormal
multinomial = _default.multinomial
multivariate_normal = _default.multivariate_normal
negative_binomial = _default.negative_binomial
normal = _default.normal
pareto = _default.pareto
permutation = _default.permutation
poisson = _default.poisson
random = _default.random
rayleigh = _default.rayleigh
shuffle = _default.shuffle
standard_cauchy = _default.standard_cauchy
standard_exponential = _default.standard_exponential
standard_gamma = _default.standard_gamma
standard_normal = _default.standard_normal
standard_t = _default.standard_t
triangular = _default.triangular
uniform = _default.uniform
weibull = _default.weibull
zipf = _default.zipf
rand = _default.rand
randint = _default.randint
randn = _default.randn
random_sample = _default.random_sample


def seed(n: Seed = None, device: str | None = None) -> None:
    """Restart the sequences that the module's own functions draw from.

    There is one for each device, and devices with the same seed draw different values. "cpu"
    draws what ``Generator(n)`` does.

    Parameters
    ----------
    n : int, sequence of int or SeedSequence, optional
        Integers must not be negative. Without a seed, the sequence takes fresh entropy, and
        does so again in a forked child.
    device : str, optional
        The one device whose sequence restarts. By default all do, even those not yet in use.

    Examples
    --------
    >>> aa.random.seed(7)
    >>> first = await aa.random.rand(3).tolist()
    >>> first == await aa.random.default_rng(7).random(3).tolist()
    True
    >>> aa.random.seed()
    """
    _sequences.restart(n, None if device is None else as_device(device, "seed"))


def default_rng(seed: Seed | Generator = None) -> Generator:
    """Make a `Generator`, with a sequence of draws of its own.

    Parameters
    ----------
    seed : int, sequence of int, SeedSequence or Generator, optional
        Integers must not be negative. Without a seed, the sequence takes fresh entropy, and
        does so again in a forked child. A `Generator` is returned as it is.

    Examples
    --------
    >>> rng = aa.random.default_rng(0)
    >>> rng.normal(size=(2, 3)).shape
    (2, 3)
    """
    return seed if isinstance(seed, Generator) else Generator(seed)


if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name == "SeedSequence":  # NumPy's own. Naming `np.random` imports it, which is slow.
            return np.random.SeedSequence
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_docstrings.fill(globals().values())
