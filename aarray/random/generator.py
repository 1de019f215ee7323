"""`Generator`: the samplers' public signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from aarray.core import geometry
from aarray.random import distributions, picking, seeding, vectors
from aarray.random.drawing import draw

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike


class Generator:
    """A sequence of draws. Without a seed it takes fresh entropy, and again in a forked child."""

    _keys: seeding.Keys

    def __init__(self, seed: Any = None) -> None:
        self._keys = seeding.Sequence.seeded("Generator", seed)

    def spawn(self, n_children: int) -> list[Generator]:
        """New generators, independent of this one and of all its other children.

        Parameters
        ----------
        n_children
            How many. This generator's seed fixes theirs, and its own draws do not change.
        """
        count = geometry.as_integer("spawn", "n_children", n_children)
        if count < 0:
            raise ValueError(f"spawn: n_children must be zero or more, not {count}")
        assert isinstance(self._keys, seeding.Sequence)  # The module has no `spawn`.
        return [type(self)(seed) for seed in self._keys.spawn(count)]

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

    def standard_t(
        self,
        df: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Student's t draws, with variance `df / (df - 2)`.

        Parameters
        ----------
        df
            The degrees of freedom, above zero.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.STANDARD_T, (df,), size, dtype, device, out)

    def standard_cauchy(
        self,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Cauchy draws, with median 0 and quartiles at -1 and 1.

        Parameters
        ----------
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.STANDARD_CAUCHY, (), size, dtype, device, out)

    def chisquare(
        self,
        df: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Chi-squared draws, with mean `df`.

        Parameters
        ----------
        df
            The degrees of freedom, above zero.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.CHISQUARE, (df,), size, dtype, device, out)

    def laplace(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draws whose density falls exponentially on both sides of `loc`.

        Parameters
        ----------
        loc
            The mean.
        scale
            The mean distance from `loc`.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.LAPLACE, (loc, scale), size, dtype, device, out)

    def logistic(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Logistic draws, with standard deviation `scale * pi / sqrt(3)`.

        Parameters
        ----------
        loc
            The mean.
        scale
            The spread, zero or more.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.LOGISTIC, (loc, scale), size, dtype, device, out)

    def gumbel(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Gumbel draws, as the greatest of many values is distributed.

        Parameters
        ----------
        loc
            The mode.
        scale
            The spread, zero or more.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.GUMBEL, (loc, scale), size, dtype, device, out)

    def rayleigh(
        self,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The lengths of pairs of `normal(0, scale)` draws.

        Parameters
        ----------
        scale
            The mode, zero or more.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.RAYLEIGH, (scale,), size, dtype, device, out)

    def weibull(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Weibull draws: standard exponential ones to the power `1 / a`.

        Parameters
        ----------
        a
            The shape, zero or more.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.WEIBULL, (a,), size, dtype, device, out)

    def pareto(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Pareto draws that start at 0, with mean `1 / (a - 1)`.

        Parameters
        ----------
        a
            The shape, above zero.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.PARETO, (a,), size, dtype, device, out)

    def triangular(
        self,
        left: ArrayLike,
        mode: ArrayLike,
        right: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draws whose density is a triangle.

        Parameters
        ----------
        left
            The least value.
        mode
            The peak, from `left` to `right`.
        right
            The greatest value, above `left`.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(
            self._keys, distributions.TRIANGULAR, (left, mode, right), size, dtype, device, out
        )

    def geometric(
        self,
        p: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """The trials up to and including the first success.

        Parameters
        ----------
        p
            The chance of success at each trial, above 0 and at most 1.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.GEOMETRIC, (p,), size, dtype, device, out)

    def zipf(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Ranks `k` from 1 up, with chances in proportion to `k ** -a`.

        Parameters
        ----------
        a
            The exponent, above 1.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        return draw(self._keys, distributions.ZIPF, (a,), size, dtype, device, out)

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        method: str = "zig",
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """`exponential` with a scale of 1.

        Parameters
        ----------
        method
            NumPy's "zig" or "inv". Here they draw alike.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        if method not in ("zig", "inv"):
            raise ValueError(f"standard_exponential: method must be 'zig' or 'inv', not {method!r}")
        sampler = distributions.EXPONENTIAL.named("standard_exponential")
        return draw(self._keys, sampler, (1,), size, dtype, device, out)

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """`gamma` with a scale of 1.

        Parameters
        ----------
        shape
            The distribution's shape, which is also its mean.
        size, dtype, device, out
            The result's shape, dtype and device, or an array to write it to.
        """
        sampler = distributions.GAMMA.named("standard_gamma")
        return draw(self._keys, sampler, (shape, 1), size, dtype, device, out)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: ShapeLike | None = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Array:
        """Gaussian vectors, along a last axis that is added to `size`.

        Parameters
        ----------
        mean, cov
            A vector, and its symmetric, positive semidefinite covariance matrix.
        check_valid, tol
            Whether to "warn", "raise" or "ignore" if `cov` is further than `tol` from being that.
        method
            "svd" and "eigh" draw alike. "cholesky" needs a positive definite `cov`, and is the
            one that gives it a gradient.
        size, dtype, device
            The shape of the batch, and the result's dtype and device.

        Raises
        ------
        ValueError
            If the shapes do not fit. At the wait, if `cov` is not finite or fails the check.
        """
        return vectors.multivariate_normal(
            self._keys, mean, cov, size, check_valid, tol, method, dtype, device
        )

    def dirichlet(
        self,
        alpha: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Array:
        """Vectors that sum to 1, along a last axis that is added to `size`.

        Parameters
        ----------
        alpha
            A vector of concentrations. The mean is `alpha / alpha.sum()`.
        size, dtype, device
            The shape of the batch, and the result's dtype and device.

        Raises
        ------
        ValueError
            If `alpha` is not a vector. At the wait, if it has a negative value or NaN.
        """
        return vectors.dirichlet(self._keys, alpha, size, dtype, device)

    def multinomial(
        self,
        n: ArrayLike,
        pvals: ArrayLike,
        size: ShapeLike | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """How often each outcome occurs in `n` trials, along a last axis that is added to `size`.

        Parameters
        ----------
        n
            Integers, which broadcast with the other axes of `pvals`.
        pvals
            The outcomes' chances, along the last axis. The last outcome takes what is left of 1.
        size, device
            The shape of the batch, and the result's device.

        Raises
        ------
        ValueError
            If the shapes do not fit. At the wait, if `n` is negative or `pvals` are not chances.
        """
        return vectors.multinomial(self._keys, n, pvals, size, device)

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
