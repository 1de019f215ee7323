"""Random draws. A seed and the order of the calls fix the values, and nothing else does."""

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


def seed(n: Any = None, device: str | None = None) -> None:
    """Restart the module's draws on one device or all, from seed `n` or from fresh entropy."""
    _sequences.restart(n, None if device is None else as_device(device, "seed"))


def default_rng(seed: Any = None) -> Generator:
    """A new `Generator`, or `seed` itself if it is one."""
    return seed if isinstance(seed, Generator) else Generator(seed)


if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name == "SeedSequence":  # NumPy's own. Naming `np.random` imports it, which is slow.
            return np.random.SeedSequence
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_docstrings.fill(globals().values())
