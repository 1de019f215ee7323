"""`RandomState`: a generator that also has NumPy's older names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.random import distributions, drawing, seeding
from aarray.random.generator import Generator

if TYPE_CHECKING:
    from aarray.array import Array


class RandomState(Generator):
    """A `Generator` with the methods of NumPy's older interface too.

    Parameters
    ----------
    seed
        An integer that is not negative, a list of them, or a `SeedSequence`.
    """

    random_sample = Generator.random

    def seed(self, seed: Any = None) -> None:
        """Restart the draws, from `seed` or from fresh entropy."""
        self._keys = seeding.Sequence.seeded("seed", seed)

    def rand(
        self, *shape: int, dtype: Any = None, device: str | None = None, out: Array | None = None
    ) -> Array:
        """`random`, with an argument for each axis."""
        sampler = distributions.UNIFORM.named("rand")
        return drawing.draw(self._keys, sampler, (0, 1), shape or None, dtype, device, out)

    def randn(
        self, *shape: int, dtype: Any = None, device: str | None = None, out: Array | None = None
    ) -> Array:
        """`standard_normal`, with an argument for each axis."""
        sampler = distributions.STANDARD_NORMAL.named("randn")
        return drawing.draw(self._keys, sampler, (), shape or None, dtype, device, out)

    def randint(
        self,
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
        return drawing.draw(self._keys, sampler, bounds, size, dtype, device, out)
