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
#: CuPy launches whole blocks of threads, and each thread reads a state whether or not it has one.
_BLOCK = 256
_MOST_BLOCKS = 512
_DRAWS_PER_THREAD = 16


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
        self._seed = seed
        self._generator: Any = None
        self.random = partial(self._sized, "random")
        self.standard_normal = partial(self._sized, "standard_normal")
        self.standard_exponential = partial(self._sized, "standard_exponential")

    def _rng(self, size: Any) -> Any:
        """Made for the first call's size. CuPy's default seeds every thread that a GPU can run."""
        if self._generator is None:
            count = 1 if size is None else int(np.prod(size))
            threads = min(count // (_BLOCK * _DRAWS_PER_THREAD) + 1, _MOST_BLOCKS) * _BLOCK
            bits = cupy.random.Philox4x3210(self._seed, size=threads)
            self._generator = cupy.random.Generator(bits)
        return self._generator

    def _sized(
        self, method: str, size: Any = None, dtype: DType = FLOAT64, out: Buffer = None
    ) -> Buffer:
        """Given only `out`, CuPy draws one number and fills it with that."""
        size = size if out is None else out.shape
        return getattr(self._rng(size), method)(size, dtype, out=out)

    def __getattr__(self, method: str) -> Callable[..., Buffer]:
        """Any other distribution is drawn on the host."""
        if method.startswith("_"):
            raise AttributeError(method)
        draw = getattr(np.random.default_rng(self._host_seed), method)
        return partial(through_host, f"{method} draws", draw)

    def gamma(self, shape: Any, scale: Any, size: int) -> Buffer:
        return self._rng(size).standard_gamma(_double(shape), size) * scale

    def beta(self, a: Any, b: Any, size: int) -> Buffer:
        return self._rng(size).beta(_double(a), _double(b), size)

    def poisson(self, lam: Any, size: int | None = None) -> Buffer:
        lam = _double(lam)
        return self._rng(lam.shape if size is None else size).poisson(lam, size)

    def binomial(self, n: Any, p: Any, size: int) -> Buffer:
        if n.max() > _MOST_TRIALS:
            draw = np.random.default_rng(self._host_seed).binomial
            return through_host("binomial draws of 2**31 trials or more", draw, n, p, size)
        return self._rng(size).binomial(cupy.asarray(n, INT64), _double(p), size)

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
        offsets = self._rng(size).integers(0, high - low, size, UINT64, endpoint)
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


def _double(x: Any) -> Buffer:
    return cupy.asarray(x, FLOAT64)
