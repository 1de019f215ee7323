"""`RandomState`: a generator that also has NumPy's older names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aarray.random import distributions, drawing, seeding
from aarray.random.generator import Generator

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike


class RandomState(Generator):
    """A `Generator` with the methods of NumPy's older interface too.

    It draws what a `Generator` with that seed does, and not what NumPy's class of this name
    does.

    Parameters
    ----------
    seed : int, sequence of int or SeedSequence, optional
        Integers must not be negative. Without a seed, the sequence takes fresh entropy, and
        does so again in a forked child.
    """

    random_sample = Generator.random

    def seed(self, seed: seeding.Seed = None) -> None:
        """Restart this generator's sequence.

        Parameters
        ----------
        seed : int, sequence of int or SeedSequence, optional
            Integers must not be negative. Without a seed, the sequence takes fresh entropy, and
            does so again in a forked child.
        """
        self._keys = seeding.Sequence.seeded("seed", seed)

    def rand(
        self,
        *shape: int,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw uniformly from 0 up to 1, as `random` does.

        Parameters
        ----------
        *shape : int
            The length of each axis. With none, the result is 0-d, or has the shape of `out`.
        {draw_float}
        {draw_target}
        """
        sampler = distributions.UNIFORM.named("rand")
        return drawing.draw(self._keys, sampler, (0, 1), shape or None, dtype, device, out)

    def randn(
        self,
        *shape: int,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw from the standard normal distribution, as `standard_normal` does.

        Parameters
        ----------
        *shape : int
            The length of each axis. With none, the result is 0-d, or has the shape of `out`.
        {draw_float}
        {draw_target}
        """
        sampler = distributions.STANDARD_NORMAL.named("randn")
        return drawing.draw(self._keys, sampler, (), shape or None, dtype, device, out)

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw integers uniformly from a range. This is the older name of `integers`.

        Parameters
        ----------
        low, high : array_like of int
            The draws are from `low` up to `high`, which is excluded. Without `high`, they are from
            0 up to `low`.
        {draw_size}
        dtype : dtype, optional
            An integer type, or bool. By default that of `out`, or else int64.
        {draw_target}
        """
        sampler = distributions.INTEGERS.named("randint")
        bounds = (0, low) if high is None else (low, high)
        return drawing.draw(self._keys, sampler, bounds, size, dtype, device, out)
