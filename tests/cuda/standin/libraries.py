"""Random numbers and sparse matrices. Both wait for the stream, where CuPy's might not."""

import numpy as np
import scipy.sparse

from tests.cuda.standin.arrays import asarray, ndarray


class Philox4x3210:
    def __init__(self, seed=None, *, size=-1):
        self._seed = int(seed.generate_state(1, np.uint32)[0])
        # Threads come in blocks of 256, and each reads its state with no check of the bounds.
        assert size < 0 or (size and not size % 256), "an illegal address"
        self._state = ndarray(64 * (132 * 2048 if size < 0 else size), np.int8)


def _parameter(x):
    if not isinstance(x, ndarray) and type(x) not in (int, float):
        raise TypeError(f"a parameter must be a cupy.ndarray or a scalar, not {type(x)}")
    return x.get() if isinstance(x, ndarray) else x


class Generator:
    def __init__(self, bit_generator):
        self._rng = np.random.default_rng(bit_generator._seed)

    def _filled(self, method, size, dtype, out):
        """With no `size`, it repeats one number."""
        if out is None:
            return asarray(method(size, dtype))
        if out.dtype != dtype or not out.flags.c_contiguous:
            raise TypeError("Supplied output array has the wrong type, or is not contiguous")
        out._upload(np.full(out.shape, method(size, dtype), dtype))
        return out

    def random(self, size=None, dtype=np.float64, out=None):
        return self._filled(self._rng.random, size, dtype, out)

    def standard_normal(self, size=None, dtype=np.float64, out=None):
        return self._filled(self._rng.standard_normal, getattr(out, "shape", size), dtype, out)

    def standard_exponential(self, size=None, dtype=np.float64, *, out=None):
        return self._filled(self._rng.standard_exponential, size, dtype, out)

    def standard_gamma(self, shape, size=None):
        return asarray(self._rng.standard_gamma(_parameter(shape), size))

    def beta(self, a, b, size=None):
        return asarray(self._rng.beta(_parameter(a), _parameter(b), size))

    def poisson(self, lam=1.0, size=None):
        return asarray(self._rng.poisson(_parameter(lam), size))

    def binomial(self, n, p, size=None):
        trials = np.asarray(_parameter(n)).astype(np.int32).clip(0)
        return asarray(self._rng.binomial(trials, _parameter(p), size))

    def integers(self, low, high=None, size=None, dtype=np.int64, endpoint=False):
        return asarray(self._rng.integers(int(low), int(high), size, dtype, endpoint))


def default_rng(seed=None):
    return Generator(Philox4x3210(np.random.SeedSequence(seed)))


class csr_array:
    def __init__(self, arg1, shape=None):
        if arg1[0].dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        assert all(x.flags.c_contiguous for x in arg1), "cuSPARSE would ignore the strides"
        self._matrix = scipy.sparse.csr_array(tuple(x.get() for x in arg1), shape=shape)

    def _holding(self, matrix):
        other = object.__new__(csr_array)
        other._matrix = matrix
        return other

    data = property(lambda self: asarray(self._matrix.data))
    indices = property(lambda self: asarray(self._matrix.indices))
    indptr = property(lambda self: asarray(self._matrix.indptr))
    T = property(lambda self: self._holding(self._matrix.T))
    has_canonical_format = None

    def tocsc(self):
        return self._holding(self._matrix.tocsc())

    def eliminate_zeros(self):
        self._matrix.eliminate_zeros()

    def __add__(self, other):
        """Entries that cancel stay stored."""
        entries = [x._matrix.tocoo() for x in (self, other)]
        data, *at = (
            np.concatenate([getattr(x, n) for x in entries]) for n in ("data", "row", "col")
        )
        return self._holding(scipy.sparse.csr_array((data, at), shape=self._matrix.shape))

    def __matmul__(self, other):
        return asarray(np.asfortranarray(self._matrix @ other.get()))
