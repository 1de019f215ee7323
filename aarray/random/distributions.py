"""The distributions: what each accepts, and how it draws one block.

A parameter is a Python number or an ndarray.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import dispatch, dtypes
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.gradients import INPUTS, WANTED, JointRule, Rule, Y
from aarray.core.handle import is_array
from aarray.random import drawing
from aarray.random.drawing import Domain, Sampler, integer_limits
from aarray.random.seeding import Key

if TYPE_CHECKING:
    from aarray.array import Array

_MAX_MEAN = 9e18  # Of a count, which must fit int64.
_NEGLIGIBLE_DISPERSION = 1e-40
_WHOLE = "it draws whole numbers"
NOT_PROVIDED = "only its draws are provided, and not their derivatives"


def _takes(**domains: Domain) -> Callable[[DType], Mapping[str, Domain]]:
    return lambda dtype: domains


def _whole(least: int, greatest: int) -> Domain:
    def holds(x: Any) -> Any:
        is_scalar: bool = np.isscalar(x)
        if not is_scalar and x.dtype.kind == "b":
            x = x.view(np.uint8)  # NumPy cannot compare bools with very large integers.
        if not is_scalar and x.dtype.kind == "f":
            x = x.astype(np.float64)
            return (x >= least) & (x < greatest + 1) & (x == np.floor(x))
        return (x >= least) & (x <= greatest) & (not is_scalar or x % 1 == 0)

    return Domain(f"a whole number from {least} to {greatest}", holds)


ANY = Domain("a number", lambda x: True)
FINITE = Domain("finite", lambda x: (x > -math.inf) & (x < math.inf))
NOT_NEGATIVE = Domain("finite and zero or more", lambda x: (x >= 0) & (x < math.inf))
POSITIVE = Domain("finite and above zero", lambda x: (x > 0) & (x < math.inf))
ABOVE_ONE = Domain("finite and above 1", lambda x: (x > 1) & (x < math.inf))
PROBABILITY = Domain("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
POSITIVE_PROBABILITY = Domain("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
MEAN_COUNT = Domain(f"from 0 to {_MAX_MEAN}", lambda x: (x >= 0) & (x <= _MAX_MEAN))


def _typed(x: Any, dtype: Any) -> Any:
    """A number stays one, so that NumPy's ufuncs take it beside any device's array."""
    return np.asarray(x, dtype)[()] if np.isscalar(x) else x.astype(dtype, copy=False)


def _block_for(out: Buffer) -> Buffer:
    """`out`, or float32 in place of a 16-bit float, which NumPy cannot draw."""
    return np.empty_like(out, np.float32) if dtypes.is_half(out.dtype) else out


def _uniform(rng: Any, out: Buffer, low: Any, high: Any) -> Buffer:
    block = _block_for(out)
    low, high = _typed(low, block.dtype), _typed(high, block.dtype)
    rng.random(out=block, dtype=block.dtype)
    block *= high - low
    block += low
    with np.errstate(under="ignore"):
        greatest = np.nextafter(high.astype(out.dtype), low.astype(out.dtype))
    return np.minimum(block, greatest, out=block)  # Rounding could reach `high`.


def _is_finite_range(dtype: DType, low: Any, high: Any) -> tuple[str, Any]:
    wide = dtypes.accumulator(dtype)
    first, last = _typed(low, wide), _typed(high, wide)
    fits = np.isfinite(first.astype(dtype)) & np.isfinite(last.astype(dtype))
    return f"a finite range of {dtype}", (low <= high) & np.isfinite(last - first) & fits


def _standard_normal(rng: Any, out: Buffer) -> Buffer:
    block = _block_for(out)
    return rng.standard_normal(out=block, dtype=block.dtype)


def _normal(rng: Any, out: Buffer, loc: Any, scale: Any) -> Buffer:
    block = _standard_normal(rng, out)
    block *= scale
    block += loc
    return block


def _lognormal(rng: Any, out: Buffer, mean: Any, sigma: Any) -> Buffer:
    block = _normal(rng, out, mean, sigma)
    return np.exp(block, out=block)


def _exponential(rng: Any, out: Buffer, scale: Any) -> Buffer:
    block = _block_for(out)
    rng.standard_exponential(out=block, dtype=block.dtype)
    block *= scale
    return block


def _numpys(method: str) -> Callable[..., Buffer]:
    return lambda rng, out, *parameters: getattr(rng, method)(*parameters, out.size)


def _plain(
    name: str, domains: Callable[[DType], Mapping[str, Domain]], cost: float, **others: Any
) -> Sampler:
    """A distribution that NumPy's method of that name draws."""
    others.setdefault("grad", NOT_PROVIDED)
    return Sampler(name, _numpys(name), domains, cost=cost, **others)


def _is_triangle(dtype: DType, left: Any, mode: Any, right: Any) -> tuple[str, Any]:
    return "in rising order", (left <= mode) & (mode <= right) & (left < right)


def _binomial(rng: Any, out: Buffer, n: Any, p: Any) -> Buffer:
    return rng.binomial(_typed(n, np.int64), p, out.size)


def _failures_fit(dtype: DType, n: Any, p: Any) -> tuple[str, Any]:
    n, p = _typed(n, np.float64), _typed(p, np.float64)
    return "such that counts fit int64", (1 - p) / p * (n + 10 * np.sqrt(n)) <= _MAX_MEAN


def _dispersed_poisson(rng: Any, out: Buffer, mu: Any, alpha: Any) -> Buffer:
    """Poisson draws whose rates are gamma draws, with mean `mu` and variance `alpha * mu**2`."""
    alpha = np.maximum(_typed(alpha, np.float64), _NEGLIGIBLE_DISPERSION)
    return rng.poisson(rng.gamma(1 / alpha, alpha * mu, out.size))


def _dispersed_counts_fit(dtype: DType, mu: Any, alpha: Any) -> tuple[str, Any]:
    spread = np.sqrt(_typed(alpha, np.float64))
    return "such that counts fit int64", mu * (1 + 10 * spread) <= _MAX_MEAN


def _integers(excluded: int) -> Sampler:
    """`excluded` is 1 if `high` itself is never drawn, or else 0."""

    def domains(dtype: DType) -> Mapping[str, Domain]:
        least, greatest = integer_limits(dtype)
        return {"low": _whole(least, greatest), "high": _whole(least, greatest + excluded)}

    def is_range(dtype: DType, low: Any, high: Any) -> tuple[str, Any]:
        return "a range with something in it", low < high if excluded else low <= high

    def bound(x: Any, less: int, dtype: DType) -> Any:
        is_scalar: bool = np.isscalar(x)
        if is_scalar:
            return int(x) - less
        # NumPy converts any other dtype one element at a time, holding the GIL.
        whole = x.astype(np.int64) if x.dtype.kind != "f" else x.astype(np.float64)
        return (whole - less).astype(dtype)

    def draw(rng: Any, out: Buffer, low: Any, high: Any) -> Buffer:
        first, last = bound(low, 0, out.dtype), bound(high, excluded, out.dtype)
        return rng.integers(first, last, out.size, out.dtype, endpoint=True)

    return Sampler("integers", draw, domains, "biu", relation=is_range)


# A draw is its standard twin, shifted and scaled, and its key gives that again.


def _again(g: Array, sampler: Sampler, key: Key, *parameters: Any) -> Array:
    """What `key` draws with these parameters. 16-bit floats are drawn as float32."""
    inputs = [x for x in parameters if is_array(x)]
    scalars = [None if is_array(x) else x for x in parameters]
    options = {"sampler": sampler, "scalars": scalars, "key": key}
    op, dtype = drawing.operator(sampler), dtypes.accumulator(g.dtype)
    work = g.size * sampler.cost + drawing.SETUP_WORK
    return dispatch.call(op, inputs, g.shape, dtype, options, device=g.device, work=work)


def _of_arrays(scalars: Sequence[Any], *gradients: Array | None) -> list[Array | None]:
    """The inputs are those parameters that are not scalars."""
    return [g for g, scalar in zip(gradients, scalars, strict=True) if scalar is None]


def _uniform_grad(g: Array, scalars: Sequence[Any], key: Key, **_: Any) -> list[Array | None]:
    high = g * _again(g, UNIFORM, key, 0, 1)
    return _of_arrays(scalars, g - high, high)


def _normal_grad(g: Array, scalars: Sequence[Any], key: Key, **_: Any) -> list[Array | None]:
    return _of_arrays(scalars, g, g * _again(g, NORMAL, key, 0, 1))


def _gamma_grad(
    g: Array, inputs: list[Array], wanted: list[bool], scalars: Sequence[Any], key: Key, **_: Any
) -> list[Array | None]:
    if scalars[0] is None and wanted[0]:
        raise engine.AarrayError(
            "backward: gamma has no gradient for its shape. To treat that as a constant, "
            "use detach()."
        )
    shape = inputs[0] if scalars[0] is None else scalars[0]
    return _of_arrays(scalars, None, g * _again(g, GAMMA, key, shape, 1))


UNIFORM = Sampler(
    "uniform",
    _uniform,
    _takes(low=FINITE, high=FINITE),
    relation=_is_finite_range,
    grad=JointRule(_uniform_grad),
)
STANDARD_NORMAL = Sampler(
    "standard_normal", _standard_normal, _takes(), grad="it takes no floating array"
)
NORMAL = Sampler(
    "normal", _normal, _takes(loc=ANY, scale=NOT_NEGATIVE), grad=JointRule(_normal_grad)
)
LOGNORMAL = Sampler(
    "lognormal",
    _lognormal,
    _takes(mean=ANY, sigma=NOT_NEGATIVE),
    cost=48,
    grad=JointRule(lambda g, y, **given: _normal_grad(g * y, **given), Y),
)
EXPONENTIAL: Sampler = Sampler(
    "exponential",
    _exponential,
    _takes(scale=NOT_NEGATIVE),
    grad=Rule(lambda g, key, **_: g * _again(g, EXPONENTIAL, key, 1)),
)
GAMMA = Sampler(
    "gamma",
    _numpys("gamma"),
    _takes(shape=NOT_NEGATIVE, scale=NOT_NEGATIVE),
    cost=128,
    grad=JointRule(_gamma_grad, INPUTS, WANTED),
)
BETA = Sampler(
    "beta",
    _numpys("beta"),
    _takes(a=POSITIVE, b=POSITIVE),
    cost=256,
    grad="its draws are not a smooth function of its parameters",
)
POISSON = Sampler("poisson", _numpys("poisson"), _takes(lam=MEAN_COUNT), "iuf", 256, grad=_WHOLE)
BINOMIAL = Sampler(
    "binomial", _binomial, _takes(n=_whole(0, 2**63 - 1), p=PROBABILITY), "iuf", 256, grad=_WHOLE
)
NEGATIVE_BINOMIAL = Sampler(
    "negative_binomial",
    _numpys("negative_binomial"),
    _takes(n=POSITIVE, p=POSITIVE_PROBABILITY),
    "iuf",
    384,
    _failures_fit,
    grad=_WHOLE,
)
GENERALIZED_NEGATIVE_BINOMIAL = Sampler(
    "generalized_negative_binomial",
    _dispersed_poisson,
    _takes(mu=MEAN_COUNT, alpha=NOT_NEGATIVE),
    "iuf",
    384,
    _dispersed_counts_fit,
    grad=_WHOLE,
)
STANDARD_T = _plain("standard_t", _takes(df=POSITIVE), 192)
STANDARD_CAUCHY = _plain("standard_cauchy", _takes(), 96)
CHISQUARE = _plain("chisquare", _takes(df=POSITIVE), 128)
LAPLACE = _plain("laplace", _takes(loc=ANY, scale=NOT_NEGATIVE), 96)
LOGISTIC = _plain("logistic", _takes(loc=ANY, scale=NOT_NEGATIVE), 96)
GUMBEL = _plain("gumbel", _takes(loc=ANY, scale=NOT_NEGATIVE), 128)
RAYLEIGH = _plain("rayleigh", _takes(scale=NOT_NEGATIVE), 64)
WEIBULL = _plain("weibull", _takes(a=NOT_NEGATIVE), 128)
PARETO = _plain("pareto", _takes(a=POSITIVE), 128)
TRIANGULAR = _plain(
    "triangular", _takes(left=FINITE, mode=FINITE, right=FINITE), 64, relation=_is_triangle
)
GEOMETRIC = _plain("geometric", _takes(p=POSITIVE_PROBABILITY), 128, kinds="iuf", grad=_WHOLE)
ZIPF = _plain("zipf", _takes(a=ABOVE_ONE), 384, kinds="iuf", grad=_WHOLE)
INTEGERS = _integers(excluded=1)
INTEGERS_WITH_ENDPOINT = _integers(excluded=0)
