"""`Generator`: the samplers' public signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.random import distributions, picking, seeding
from aarray.random.drawing import draw

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike


class Generator:
    """A sequence of draws. Without a seed it takes fresh entropy, and again in a forked child."""

    _keys: seeding.Keys

    def __init__(self, seed: Any = None) -> None:
        self._keys = seeding.Sequence(seeding.as_seed("Generator", seed))

    def random(
        self,
        size: Any = None,
        dtype: Any = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Draws from 0 up to, but not including, 1."""
        sampler = distributions.UNIFORM.named("random")
        return draw(self._keys, sampler, (0, 1), size, dtype, device, out)

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draws from `low` up to, but not including, `high`."""
        return draw(self._keys, distributions.UNIFORM, (low, high), size, dtype, device, out)

    def standard_normal(
        self,
        size: Any = None,
        dtype: Any = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Gaussian draws with mean 0 and standard deviation 1."""
        return draw(self._keys, distributions.STANDARD_NORMAL, (), size, dtype, device, out)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Gaussian draws with mean `loc` and standard deviation `scale`."""
        return draw(self._keys, distributions.NORMAL, (loc, scale), size, dtype, device, out)

    def lognormal(
        self,
        mean: Any = 0.0,
        sigma: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The exponentials of `normal(mean, sigma)`."""
        return draw(self._keys, distributions.LOGNORMAL, (mean, sigma), size, dtype, device, out)

    def exponential(
        self,
        scale: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Waiting times with mean `scale`, the inverse of the rate."""
        return draw(self._keys, distributions.EXPONENTIAL, (scale,), size, dtype, device, out)

    def gamma(
        self,
        shape: Any,
        scale: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Gamma draws, with mean `shape * scale`."""
        return draw(self._keys, distributions.GAMMA, (shape, scale), size, dtype, device, out)

    def beta(
        self,
        a: Any,
        b: Any,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Beta draws, with mean `a / (a + b)`."""
        return draw(self._keys, distributions.BETA, (a, b), size, dtype, device, out)

    def poisson(
        self,
        lam: Any = 1.0,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Counts with mean and variance `lam`."""
        return draw(self._keys, distributions.POISSON, (lam,), size, dtype, device, out)

    def binomial(
        self,
        n: Any,
        p: Any,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The successes in `n` trials, each with chance `p`."""
        return draw(self._keys, distributions.BINOMIAL, (n, p), size, dtype, device, out)

    def negative_binomial(
        self,
        n: Any,
        p: Any,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The failures before the `n`-th success, which has chance `p` at each trial."""
        return draw(self._keys, distributions.NEGATIVE_BINOMIAL, (n, p), size, dtype, device, out)

    def generalized_negative_binomial(
        self,
        mu: Any,
        alpha: Any,
        size: Any = None,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Counts with mean `mu` and variance `mu + alpha * mu**2`."""
        sampler = distributions.GENERALIZED_NEGATIVE_BINOMIAL
        return draw(self._keys, sampler, (mu, alpha), size, dtype, device, out)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
        *,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Integers from `low` to `high`, or from 0 to `low`. Only `endpoint` includes the end."""
        sampler = distributions.INTEGERS_WITH_ENDPOINT if endpoint else distributions.INTEGERS
        bounds = (0, low) if high is None else (low, high)
        return draw(self._keys, sampler, bounds, size, dtype, device, out)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Slices of `a` along `axis`, or members of `range(a)`, with probabilities `p` or alike."""
        return picking.choice(self._keys, a, size, replace, p, axis, shuffle, dtype, device, out)

    def categorical(self, logits: ArrayLike, axis: int = -1) -> Array:
        """For each row, an int64 index drawn with the probabilities `softmax(logits, axis)`.

        Parameters
        ----------
        logits
            Logarithms of the odds, which need no normalising. One of `-inf` is never drawn.
        axis
            The axis of the categories, which the result lacks.

        Raises
        ------
        ValueError
            If there are no categories. At the wait, if a row has NaN, `inf`, or only `-inf`.
        """
        return picking.categorical(self._keys, logits, axis)

    def permutation(
        self,
        x: Any,
        axis: int = 0,
        *,
        dtype: Any = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The slices of `x` along `axis`, or `range(x)`, in a random order."""
        return picking.permutation(self._keys, x, axis, dtype, device, out)

    def shuffle(self, x: Array, axis: int = 0) -> Array:
        """Put the slices of `x` along `axis` in a random order, in place, and return `x`."""
        return picking.shuffle(self._keys, x, axis)
