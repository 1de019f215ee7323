"""`Generator`: the samplers' public signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from aarray.core import geometry
from aarray.random import distributions, picking, seeding, vectors
from aarray.random.drawing import draw

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike


class Generator:
    """A sequence of random draws of its own, for any device.

    The seed and the order of the calls fix the values, whatever the number of workers. They are
    not the values that NumPy gives for that seed. Tasks that share a generator draw in the
    order in which they happen to run, so give each its own, from `spawn`.

    Parameters
    ----------
    seed : int, sequence of int or SeedSequence, optional
        Integers must not be negative. Without a seed, the sequence takes fresh entropy, and
        does so again in a forked child.

    Raises
    ------
    ValueError
        If the seed is negative or empty.

    Examples
    --------
    >>> a, b = aa.random.Generator(1), aa.random.Generator(1)
    >>> await a.random(3).tolist() == await b.random(3).tolist()
    True
    """

    _keys: seeding.Keys

    def __init__(self, seed: seeding.Seed = None) -> None:
        self._keys = seeding.Sequence.seeded("Generator", seed)

    def spawn(self, n_children: int) -> list[Generator]:
        """Make new generators, independent of this one and of all its other children.

        Parameters
        ----------
        n_children : int
            How many. This generator's seed fixes theirs, and its own draws do not change.

        Examples
        --------
        >>> first, second = aa.random.default_rng(0).spawn(2)
        >>> await first.random().item() == await second.random().item()
        False
        """
        count = geometry.as_integer("spawn", "n_children", n_children)
        if count < 0:
            raise ValueError(f"spawn: n_children must be zero or more, not {count}")
        assert isinstance(self._keys, seeding.Sequence)  # The module has no `spawn`.
        return [type(self)(seed) for seed in self._keys.spawn(count)]

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Draw uniformly from 0 up to 1, which is excluded in every dtype.

        Parameters
        ----------
        {draw_size}
        {draw_float}
        {draw_target}
        """
        sampler = distributions.UNIFORM.named("random")
        return draw(self._keys, sampler, (0, 1), size, dtype, device, out)

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw uniformly from `low` up to `high`, which is excluded in every dtype.

        Parameters
        ----------
        low, high : array_like
            The finite ends of the range. `low` must not exceed `high`.
        {draw_size}
        {draw_float}
        {draw_target}

        Examples
        --------
        >>> x = aa.random.uniform(-1, 1, size=100)
        >>> await aa.all((x >= -1) & (x < 1)).item()
        True
        """
        return draw(self._keys, distributions.UNIFORM, (low, high), size, dtype, device, out)

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Draw from the normal distribution with mean 0 and standard deviation 1.

        Parameters
        ----------
        {draw_size}
        {draw_float}
        {draw_target}
        """
        return draw(self._keys, distributions.STANDARD_NORMAL, (), size, dtype, device, out)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw from a normal, or Gaussian, distribution.

        Parameters
        ----------
        loc : array_like
            The mean.
        scale : array_like
            The standard deviation, zero or more.
        {draw_size}
        {draw_float}
        {draw_target}

        Examples
        --------
        >>> aa.random.normal([0, 100], 0.1, size=(32, 2)).shape
        (32, 2)
        """
        return draw(self._keys, distributions.NORMAL, (loc, scale), size, dtype, device, out)

    def lognormal(
        self,
        mean: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw values whose logarithms have a normal distribution.

        Parameters
        ----------
        mean, sigma : array_like
            The mean of the logarithms, and their standard deviation, which is zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
        """
        return draw(self._keys, distributions.LOGNORMAL, (mean, sigma), size, dtype, device, out)

    def exponential(
        self,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw waiting times from an exponential distribution.

        Parameters
        ----------
        scale : array_like
            The mean, which is the inverse of the rate. It is zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
        """
        return draw(self._keys, distributions.EXPONENTIAL, (scale,), size, dtype, device, out)

    def gamma(
        self,
        shape: ArrayLike,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw from a gamma distribution, with mean ``shape * scale``.

        Parameters
        ----------
        shape, scale : array_like
            The distribution's parameters, each zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
        """
        return draw(self._keys, distributions.GAMMA, (shape, scale), size, dtype, device, out)

    def beta(
        self,
        a: ArrayLike,
        b: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw values from 0 to 1 from a beta distribution, with mean ``a / (a + b)``.

        Parameters
        ----------
        a, b : array_like
            The distribution's parameters, each above zero.
        {draw_size}
        {draw_float}
        {draw_target}
        """
        return draw(self._keys, distributions.BETA, (a, b), size, dtype, device, out)

    def poisson(
        self,
        lam: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw counts of events from a Poisson distribution.

        Parameters
        ----------
        lam : array_like
            The mean, which is also the variance. It is zero or more.
        {draw_size}
        {draw_count}
        {draw_target}

        Examples
        --------
        >>> counts = aa.random.poisson([1.0, 50.0], size=(100, 2))
        >>> counts.shape, counts.dtype == aa.int64
        ((100, 2), True)
        """
        return draw(self._keys, distributions.POISSON, (lam,), size, dtype, device, out)

    def binomial(
        self,
        n: ArrayLike,
        p: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw the number of successes in `n` trials.

        Parameters
        ----------
        n : array_like
            The number of trials, a whole number that is zero or more.
        p : array_like
            The chance of success at each trial, from 0 to 1.
        {draw_size}
        {draw_count}
        {draw_target}
        """
        return draw(self._keys, distributions.BINOMIAL, (n, p), size, dtype, device, out)

    def negative_binomial(
        self,
        n: ArrayLike,
        p: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw the number of failures before there have been `n` successes.

        Parameters
        ----------
        n : array_like
            The number of successes, above zero. It need not be whole.
        p : array_like
            The chance of success at each trial, above 0 and at most 1.
        {draw_size}
        {draw_count}
        {draw_target}
        """
        return draw(self._keys, distributions.NEGATIVE_BINOMIAL, (n, p), size, dtype, device, out)

    def generalized_negative_binomial(
        self,
        mu: ArrayLike,
        alpha: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw counts with mean `mu` and variance ``mu + alpha * mu**2``, as in MXNet.

        Parameters
        ----------
        mu : array_like
            The mean, zero or more.
        alpha : array_like
            The dispersion, zero or more. With 0, the distribution is that of `poisson`.
        {draw_size}
        {draw_count}
        {draw_target}
        """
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
        """Draw from Student's t distribution.

        Parameters
        ----------
        df : array_like
            The degrees of freedom, above zero.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from the Cauchy distribution with median 0 and quartiles at -1 and 1.

        Parameters
        ----------
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a chi-squared distribution, with mean `df`.

        Parameters
        ----------
        df : array_like
            The degrees of freedom, above zero.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a Laplace distribution, whose density falls exponentially on both sides.

        Parameters
        ----------
        loc : array_like
            The mean.
        scale : array_like
            The mean distance from `loc`, zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a logistic distribution.

        Parameters
        ----------
        loc : array_like
            The mean.
        scale : array_like
            The spread, zero or more. The standard deviation is ``scale * pi / sqrt(3)``.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a Gumbel distribution, which models the greatest of many values.

        Parameters
        ----------
        loc : array_like
            The mode.
        scale : array_like
            The spread, zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a Rayleigh distribution: the length of a pair of ``normal(0, scale)``.

        Parameters
        ----------
        scale : array_like
            The mode, zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a Weibull distribution: a standard exponential to the power ``1 / a``.

        Parameters
        ----------
        a : array_like
            The shape parameter, zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a Pareto distribution that is shifted to start at 0.

        Parameters
        ----------
        a : array_like
            The shape parameter, above zero. If it is above 1, the mean is ``1 / (a - 1)``.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw from a distribution whose density is a triangle.

        Parameters
        ----------
        left, mode, right : array_like
            The least value, the peak and the greatest, in that order. The ends must differ.
        {draw_size}
        {draw_float}
        {draw_target}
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
        """Draw the number of trials up to and including the first success.

        Parameters
        ----------
        p : array_like
            The chance of success at each trial, above 0 and at most 1.
        {draw_size}
        {draw_count}
        {draw_target}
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
        """Draw ranks ``k`` from 1 up, with chances in proportion to ``k ** -a``.

        Parameters
        ----------
        a : array_like
            The exponent, above 1.
        {draw_size}
        {draw_count}
        {draw_target}
        """
        return draw(self._keys, distributions.ZIPF, (a,), size, dtype, device, out)

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        method: Literal["zig", "inv"] = "zig",
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Draw from the `exponential` distribution with a mean of 1.

        Parameters
        ----------
        {draw_size}
        {draw_float}
        method : {"zig", "inv"}
            Accepted as in NumPy. Here they draw alike.
        {draw_target}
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
        """Draw from a `gamma` distribution with a scale of 1.

        Parameters
        ----------
        shape : array_like
            The shape parameter, which is also the mean. It is zero or more.
        {draw_size}
        {draw_float}
        {draw_target}
        """
        sampler = distributions.GAMMA.named("standard_gamma")
        return draw(self._keys, sampler, (shape, 1), size, dtype, device, out)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: ShapeLike | None = None,
        check_valid: Literal["warn", "raise", "ignore"] = "warn",
        tol: float = 1e-8,
        *,
        method: Literal["svd", "eigh", "cholesky"] = "svd",
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Array:
        """Draw vectors from a multivariate normal distribution.

        Parameters
        ----------
        mean : array_like
            A vector.
        cov : array_like
            The covariance matrix, which is symmetric and positive semidefinite.
        size : int or tuple of int, optional
            The shape of the batch. The vectors lie along one more axis, at the end.
        check_valid : {"warn", "raise", "ignore"}
            Whether a `cov` that is not such a matrix gives a RuntimeWarning, an error or neither.
        tol : float
            The tolerance of that check.
        method : {"svd", "eigh", "cholesky"}
            The first two draw alike, and allow a singular `cov`. "cholesky" needs a positive
            definite one, and is the only method that gives `cov` a gradient.
        dtype : dtype, optional
            A floating type. By default, the default float.
        device : str, optional
            Where the result is kept. By default it follows the array parameters, or else the task's
            default device.

        Raises
        ------
        ValueError
            At the call, if the shapes do not fit. At the wait, if `cov` is not finite, or fails the
            check with ``check_valid="raise"``.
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
        """Draw vectors of shares that sum to 1, from a Dirichlet distribution, on one worker.

        Parameters
        ----------
        alpha : array_like
            A vector of concentrations. The mean is ``alpha / alpha.sum()``.
        size : int or tuple of int, optional
            The shape of the batch. The vectors lie along one more axis, at the end.
        dtype : dtype, optional
            A floating type. By default, the default float.
        device : str, optional
            Where the result is kept. By default it follows the array parameters, or else the task's
            default device.

        Raises
        ------
        ValueError
            At the call, if `alpha` is not a vector. At the wait, if it has a negative value or NaN.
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
        """Draw how often each outcome occurs in `n` trials, as int64, on one worker.

        To draw the outcomes themselves, as PyTorch's function of this name does, use `choice` or
        `categorical`.

        Parameters
        ----------
        n : array_like of int
            The number of trials. It broadcasts with the leading axes of `pvals`.
        pvals : array_like
            The outcomes' chances, along the last axis. The last outcome takes what is left of 1.
        size : int or tuple of int, optional
            The shape of the batch. The vectors lie along one more axis, at the end.
        device : str, optional
            Where the result is kept. By default it follows the array parameters, or else the task's
            default device.

        Raises
        ------
        ValueError
            At the call, if the shapes do not fit. At the wait, if `n` is negative or `pvals` are
            not probabilities.
        """
        return vectors.multinomial(self._keys, n, pvals, size, device)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
        *,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw integers uniformly from a range.

        Parameters
        ----------
        low, high : array_like of int
            The draws are from `low` up to `high`, which is excluded. Without `high`, they are from
            0 up to `low`.
        {draw_size}
        dtype : dtype, optional
            An integer type, or bool. By default that of `out`, or else int64.
        endpoint : bool
            Whether the end of the range is included after all.
        {draw_target}

        Raises
        ------
        ValueError
            If the range is empty or does not fit the dtype: at the call for scalars, and otherwise
            at the wait.

        Examples
        --------
        >>> dice = aa.random.integers(1, 6, size=100, endpoint=True)
        >>> await aa.all((dice >= 1) & (dice <= 6)).item()
        True
        """
        sampler = distributions.INTEGERS_WITH_ENDPOINT if endpoint else distributions.INTEGERS
        bounds = (0, low) if high is None else (low, high)
        return draw(self._keys, sampler, bounds, size, dtype, device, out)

    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Draw a sample from a population.

        Parameters
        ----------
        a : array_like or int
            An array whose slices along `axis` are the population, or a count for ``range(a)``.
        size : int or tuple of int, optional
            The shape of the sample, which takes the place of `axis` in the result. By default one
            member is drawn, or enough to fill `out`.
        replace : bool
            Whether a member can be drawn again. A draw without replacement runs on one worker.
        p : array_like, optional
            The probability of each member. They must sum to 1. By default they are equal.
        axis : int
            The axis of `a` to draw along.
        shuffle : bool
            If false, a sample without replacement may come in any order.
        dtype : dtype, optional
            By default that of the array. For a range, that of `out`, or else int64.
        {draw_target}

        Raises
        ------
        ValueError
            At the call, if the population is too small or `p` has the wrong shape. At the wait, if
            `p` has a negative value, does not sum to 1, or has too few values above zero.

        Examples
        --------
        >>> rows = aa.ones((100, 4))
        >>> aa.random.choice(rows, 8, replace=False).shape
        (8, 4)
        """
        return picking.choice(self._keys, a, size, replace, p, axis, shuffle, dtype, device, out)

    def categorical(self, logits: ArrayLike, axis: int = -1) -> Array:
        """Draw an int64 index for each row, with the probabilities ``softmax(logits, axis)``.

        Parameters
        ----------
        logits : array_like
            Logarithms of the odds, which need no normalising. One of ``-inf`` is never drawn.
        axis : int
            The axis of the categories, which the result lacks.

        Raises
        ------
        ValueError
            At the call, if there are no categories. At the wait, if a row has NaN, ``inf``, or
            nothing but ``-inf``.

        Examples
        --------
        >>> await aa.random.categorical([[0.0, -aa.inf], [-aa.inf, 2.0]]).tolist()
        [0, 1]
        """
        return picking.categorical(self._keys, logits, axis)

    def permutation(
        self,
        x: ArrayLike,
        axis: int = 0,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        out: Array | None = None,
    ) -> Array:
        """Copy an array's slices, or a range, in a random order.

        Parameters
        ----------
        x : array_like or int
            The array, or a count for ``range(x)``.
        axis : int
            The axis along which the slices are reordered.
        dtype : dtype, optional
            By default that of the array. For a range, that of `out`, or else int64.
        {draw_target}

        Examples
        --------
        >>> sorted(await aa.random.permutation(4).tolist())
        [0, 1, 2, 3]
        """
        return picking.permutation(self._keys, x, axis, dtype, device, out)

    def shuffle(self, x: Array, axis: int = 0) -> Array:
        """Put an array's slices in a random order, in place, and return the array.

        Parameters
        ----------
        x : Array
            The array to change. The write is queued, in call order.
        axis : int
            The axis along which the slices are reordered.
        """
        return picking.shuffle(self._keys, x, axis)
