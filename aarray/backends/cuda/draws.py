"""The methods of NumPy's `Generator` that samplers call, on CuPy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

from aarray.backends.cuda.fallback import through_host
from aarray.core.devices import Buffer
from aarray.core.dtypes import FLOAT64, INT64, UINT64, DType
from aarray.core.geometry import Shape

_MOST_TRIALS = 2**31 - 1  # CuPy's kernel cuts the number to a C int.


class _Numbered(np.random.SeedSequence):
    """CuPy keeps 32 bits of a seed. Were they hashed, draws would repeat after about 2**16."""

    number: int

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        start, step = super().generate_state(2).tolist()
        return np.full(n_words, (start + (step | 1) * self.number) % 2**32, dtype)


class Draws:
    """The generator of one draw: the one with this number in its sequence."""

    def __init__(self, entropy: tuple[int, ...], label: bytes, number: int) -> None:
        seed = _Numbered(entropy, spawn_key=tuple(label))
        seed.number = number
        self._host_seed = np.random.SeedSequence(entropy, spawn_key=(number, 0, *label))
        self._rng = rng = cupy.random.Generator(cupy.random.Philox4x3210(seed))
        self.random = partial(_sized, rng.random)
        self.standard_normal = partial(_sized, rng.standard_normal)
        self.standard_exponential = partial(_sized, rng.standard_exponential)

    def __getattr__(self, method: str) -> Callable[..., Buffer]:
        """Any other distribution is drawn on the host."""
        if method.startswith("_"):
            raise AttributeError(method)
        draw = getattr(np.random.default_rng(self._host_seed), method)
        return partial(through_host, f"{method} draws", draw)

    def gamma(self, shape: Any, scale: Any, size: int) -> Buffer:
        return self._rng.standard_gamma(_double(shape), size) * scale

    def beta(self, a: Any, b: Any, size: int) -> Buffer:
        return self._rng.beta(_double(a), _double(b), size)

    def poisson(self, lam: Any, size: int | None = None) -> Buffer:
        return self._rng.poisson(_double(lam), size)

    def binomial(self, n: Any, p: Any, size: int) -> Buffer:
        if n.max() > _MOST_TRIALS:
            draw = np.random.default_rng(self._host_seed).binomial
            return through_host("binomial draws of 2**31 trials or more", draw, n, p, size)
        return self._rng.binomial(cupy.asarray(n, INT64), _double(p), size)

    def negative_binomial(self, n: Any, p: Any, size: int) -> Buffer:
        p = _double(p)
        return self.poisson(self.gamma(n, (1 - p) / p, size))

    def integers(
        self, low: Any, high: Any, size: int, dtype: DType = INT64, endpoint: bool = False
    ) -> Buffer:
        if isinstance(low, cupy.ndarray) or isinstance(high, cupy.ndarray):
            draw = np.random.default_rng(self._host_seed).integers
            what = "integers with arrays as bounds"
            return through_host(what, draw, low, high, size, dtype, endpoint)
        # Modular arithmetic, since CuPy can add `low` only where the offsets fit the dtype.
        offsets = self._rng.integers(0, high - low, size, UINT64, endpoint)
        return (offsets + np.uint64(low % 2**64)).astype(dtype)

    def permutation(self, count: int) -> Buffer:
        return self.integers(0, 2**64, count, UINT64).argsort()

    def choice(self, count: int, shape: Shape, replace: bool, shuffle: bool) -> Buffer:
        """Without replacement. Memory follows the sample, however large the population."""
        size = math.prod(shape)
        if count <= 4 * size:
            return self.permutation(count)[:size].reshape(shape)
        picks = cupy.empty(0, INT64)
        while len(picks) < size:
            picks = cupy.unique(cupy.concatenate([picks, self.integers(0, count, size)]))
        return picks[self.permutation(len(picks))[:size]].reshape(shape)


def _sized(
    draw: Callable[..., Buffer], size: Any = None, dtype: DType = FLOAT64, out: Buffer = None
) -> Buffer:
    """Given only `out`, CuPy draws one number and fills it with that."""
    return draw(size if out is None else out.shape, dtype, out=out)


def _double(x: Any) -> Buffer:
    return cupy.asarray(x, FLOAT64)
