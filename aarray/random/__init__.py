"""Random draws. A seed and the order of the calls fix the values, and nothing else does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core.devices import as_device
from aarray.random import distributions, drawing
from aarray.random.generator import Generator
from aarray.random.seeding import SequencePerDevice

if TYPE_CHECKING:
    from aarray.array import Array

__all__ = [
    "Generator",
    "beta",
    "binomial",
    "categorical",
    "choice",
    "default_rng",
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "integers",
    "lognormal",
    "negative_binomial",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

_sequences = SequencePerDevice()


class _ModuleGenerator(Generator):
    def __init__(self) -> None:
        self._keys = _sequences

    def __reduce__(self) -> str:
        return "_default"  # A sampler that is sent to another process draws from that one's.


_default = _ModuleGenerator()
beta = _default.beta
binomial = _default.binomial
categorical = _default.categorical
choice = _default.choice
exponential = _default.exponential
gamma = _default.gamma
generalized_negative_binomial = _default.generalized_negative_binomial
integers = _default.integers
lognormal = _default.lognormal
negative_binomial = _default.negative_binomial
normal = _default.normal
permutation = _default.permutation
poisson = _default.poisson
random = _default.random
shuffle = _default.shuffle
standard_normal = _default.standard_normal
uniform = _default.uniform


def seed(n: Any = None, device: str | None = None) -> None:
    """Restart the module's draws on one device or all, from seed `n` or from fresh entropy."""
    _sequences.restart(n, None if device is None else as_device(device, "seed"))


def default_rng(seed: Any = None) -> Generator:
    """A new `Generator`, or `seed` itself if it is one."""
    return seed if isinstance(seed, Generator) else Generator(seed)


def rand(
    *shape: int, dtype: Any = None, device: str | None = None, out: Array | None = None
) -> Array:
    """`random`, with an argument for each axis."""
    sampler = distributions.UNIFORM.named("rand")
    return drawing.draw(_sequences, sampler, (0, 1), shape or None, dtype, device, out)


def randn(
    *shape: int, dtype: Any = None, device: str | None = None, out: Array | None = None
) -> Array:
    """`standard_normal`, with an argument for each axis."""
    sampler = distributions.STANDARD_NORMAL.named("randn")
    return drawing.draw(_sequences, sampler, (), shape or None, dtype, device, out)


def randint(
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = None,
    *,
    device: str | None = None,
    out: Array | None = None,
) -> Array:
    """`integers`, under its older name."""
    sampler = distributions.INTEGERS.named("randint")
    bounds = (0, low) if high is None else (low, high)
    return drawing.draw(_sequences, sampler, bounds, size, dtype, device, out)
