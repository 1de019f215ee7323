"""The listed names as functions, and the ways in which CuPy's differ from NumPy's."""

import operator
from contextvars import ContextVar
from functools import wraps
from inspect import Parameter, Signature

import numpy as np

from tests.cuda.standin import arrays, names, products
from tests.cuda.standin.arrays import asarray, functions, launch, ndarray

_ANY = Parameter.POSITIONAL_OR_KEYWORD
_linalg_mode = ContextVar("linalg", default="ignore")
_WITHOUT_BFLOAT16 = ("sort", "partition", "median", "unique", "fft")
_ATOMIC = ("i4", "i8", "u4", "u8", "f2", "f4", "f8")


class ufunc:
    def __init__(self, name):
        self.name, self._numpy = name, getattr(np, name)

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        inputs, outputs = operands[: self._numpy.nin], operands[self._numpy.nin :]
        (out,) = outputs or (out if isinstance(out, tuple) else (out,))
        if not all(isinstance(x, ndarray) or np.isscalar(x) for x in inputs):
            raise TypeError(f"{self.name}: Unsupported type among {[*map(type, inputs)]}")
        inputs = [x.copy() if _overlaps(x, out) else x for x in inputs]
        options = {"dtype": dtype, "casting": casting} | ({} if out is None else {"out": out})
        function = _DIFFERENT_UFUNCS.get(self.name, self._numpy)
        return launch(self.name, function, inputs, options, writes=out)

    def _only_for(self, *supported):
        if self.name not in supported:
            raise NotImplementedError(f"this method of `cupy_{self.name}` is not supported yet")

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._only_for("add", "multiply")
        return (array.sum if self.name == "add" else array.prod)(axis, dtype, out, keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._only_for("add", "multiply")
        return (array.cumsum if self.name == "add" else array.cumprod)(axis, dtype, out)

    def at(self, a, indices, b=None):
        self._only_for("add")
        if a.dtype not in map(np.dtype, _ATOMIC):
            raise TypeError(f"cupy.add.at only supports {_ATOMIC}")
        arrays.scatter(
            "add.at", lambda x, at, y: np.add.at(x, at, y.astype(x.dtype)), a, indices, b
        )


def _overlaps(x, out):
    """CuPy copies such an input, even if it is another view of the very same elements."""
    is_other = isinstance(x, ndarray) and out is not None and x is not out
    return is_other and np.may_share_memory(x._host, out._host)


def _power(base, exponent, **options):
    if np.result_type(base, exponent).kind == "i":  # A negative one raises nothing.
        return np.power(base, np.maximum(exponent, 0), **options)
    return np.power(base, exponent, **options)


def _take(a, indices, axis=None, out=None):
    if out is not None and out.dtype != a.dtype:
        raise TypeError("Output dtype mismatch")
    return np.take(a, np.asarray(indices).astype(np.int64), axis, out, "wrap")


def _silent(routine):
    """A singular or indefinite matrix gives rubbish, and no error."""

    def run(a, *others, **options):
        try:
            return routine(a, *others, **options)
        except np.linalg.LinAlgError:
            identity = np.broadcast_to(np.eye(*a.shape[-2:], dtype=a.dtype), a.shape)
            return routine(identity, *others, **options)

    return run


def _contiguous_only(method):
    def run(self, *arguments, **options):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        method(self, *arguments, **options)

    return wraps(method)(run)


def _stable(routine):
    def run(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError(f"kind can only be None or 'stable', not {kind}")
        return routine(a, axis=axis, kind="stable")

    return run


def _convolve(a, v, mode="full"):
    """An FFT spreads a NaN or an infinity over the whole result."""
    result = np.convolve(a, v, mode)
    return result + 0 * (a.sum() + v.sum()) if a.dtype.kind in "fc" else result


def _eig(a):
    values, vectors = np.linalg.eig(a)
    dtype = np.result_type(a, np.complex64)
    return values.astype(dtype), vectors.astype(dtype)


def _locating(routine):
    """Of several NaNs, any may be found. Here it is the last, unlike in NumPy."""

    def run(a, axis=None, out=None):
        if a.dtype.kind != "f":
            return routine(a, axis, out)
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        last = a.shape[axis] - 1 - np.isnan(np.flip(a, axis)).argmax(axis)
        return np.where(np.isnan(a).any(axis), last, routine(a, axis))

    return run


def _round(a, decimals=0):
    """It scales in double precision."""
    wide = np.result_type(a, float) if a.dtype.kind in "fc" else a.dtype
    return np.round(a.astype(wide), decimals).astype(a.dtype)


def _pad(array, pad_width, mode="constant", **options):
    if np.all(np.equal(options.get("constant_values", 1), 0)):
        options["constant_values"] = 0  # It fills with a memset, even for -0.0.
    return np.pad(array, pad_width, mode, **options)


def _interp(x, xp, fp, **options):
    return np.where(np.isnan(x), x, np.interp(x, xp, fp, **options))


def _divide(a, b, out=None, **options):
    """A complex divisor is scaled by its own size first."""
    is_zero, result = np.equal(b, 0), np.divide(a, b, out=out, **options)
    if result.dtype.kind == "c":
        np.copyto(result := np.asarray(result), complex(np.nan, np.nan), where=is_zero)
    return result


def _nextafter(a, b, out=None, **options):
    """A subnormal float32 is flushed to zero, and an infinite float16 gives NaN."""
    is_infinite, result = np.isinf(a), np.asarray(np.nextafter(a, b, out=out, **options))
    if result.dtype == np.float32:
        result *= abs(result) >= np.finfo(np.float32).tiny
    elif result.dtype == np.float16:
        np.copyto(result, np.nan, where=is_infinite)
    return result


_DIFFERENT_UFUNCS = {"divide": _divide, "nextafter": _nextafter, "power": _power}
_DIFFERENT = {
    "interp": _interp,
    "ndarray.argmax": _locating(np.argmax),
    "ndarray.argmin": _locating(np.argmin),
    "pad": _pad,
    "round": _round,
    "argsort": _stable(np.argsort),
    "convolve": _convolve,
    "linalg.eig": _eig,
    "linalg.eigvals": lambda a: _eig(a)[0],
    "linspace": lambda start, stop, **options: np.linspace(float(start), float(stop), **options),
    "median": lambda a, **options: np.median(a.copy(), **options),
    "ndarray.argsort": _stable(np.argsort),
    "ndarray.sort": _stable(np.ndarray.sort),
    "ndarray.take": _take,
    "sort": _stable(np.sort),
    "take": _take,
    "where": lambda condition, x, y: np.where(condition, x, y),
}


def _derived(name, kind, required, optional):
    routine = _DIFFERENT.get(name) or operator.attrgetter(name)(np)
    keywords = [Parameter(x[2:], Parameter.VAR_KEYWORD) for x in optional if x.startswith("**")]
    signature = Signature(
        [Parameter(x, _ANY) for x in required]
        + [Parameter(x, _ANY, default=None) for x in optional if not x.startswith("**")]
        + keywords
    )

    def function(*arguments, **options):
        options = signature.bind(*arguments, **options).arguments
        arguments = [options.pop(x) for x in required]
        options.update(options.pop("kwargs", {}))
        if name == "pad" and "constant_values" in options:  # CuPy reads these on the host.
            options["constant_values"] = np.asarray(options["constant_values"]).tolist()
        if name == "arange" and "stop" not in options:
            options["stop"], arguments = arguments[0], [0]
        if name.endswith(_WITHOUT_BFLOAT16) and arguments[0].dtype.kind == "V":
            raise NotImplementedError(f"{name} does not support bfloat16")
        if kind == "view":
            return arguments[0]._view(routine(arguments[0]._host, *arguments[1:], **options))
        is_quiet = name.startswith("linalg") and _linalg_mode.get() == "ignore"
        return launch(
            name,
            _silent(routine) if is_quiet else routine,
            arguments,
            options,
            writes=arguments[0] if kind == "in place" else options.get("out"),
            blocks=kind == "block" or (name.startswith("linalg") and not is_quiet),
        )

    function.__signature__ = signature
    return _contiguous_only(function) if kind == "in place" else function


def _parsed(table):
    for line in table.strip().splitlines():
        (name, *required), optional = (part.split() for part in line.split("|"))
        yield name, required, optional


class errstate:
    def __init__(self, *, linalg=None):
        self._mode = linalg

    def __enter__(self):
        self._token = _linalg_mode.set(self._mode)

    def __exit__(self, *_):
        _linalg_mode.reset(self._token)


def copyto(dst, src, casting="same_kind", where=None):
    if where is not None:
        launch("copy", np.copyto, (dst, src, casting, where), writes=dst)
        return
    if isinstance(src, np.ndarray):
        if src.size != 1:
            raise ValueError("non-scalar numpy.ndarray cannot be used for copyto")
        src = src.squeeze()[()]
    if not isinstance(src, ndarray):
        np.copyto(value := np.empty((), dst.dtype), src, casting)
        dst.fill(value)
    elif np.can_cast(src.dtype, dst.dtype, casting):
        arrays.copy_unchecked(dst, src)
    else:
        raise TypeError(f"Cannot cast {src.dtype} to {dst.dtype} in {casting} casting mode")


def _atleast_1d(*arys):
    (x,) = map(asarray, arys)
    return x if x.ndim else x.reshape(1)


def _broadcast_arrays(*args):
    shape = np.broadcast_shapes(*(x.shape for x in args))
    return [functions["broadcast_to"](x, shape) for x in args]


def _fill_diagonal(a, val):
    launch("fill_diagonal", np.fill_diagonal, (a, val), writes=a)


functions.update({name: ufunc(name) for name in names.UFUNCS.split()})
functions.update({name: getattr(np, name) for name in names.SHARED.split()})
functions.update(
    array=lambda obj, dtype=None, copy=True, order="K": asarray(obj, dtype, order, copy=copy),
    asarray=asarray,
    ascontiguousarray=lambda a, dtype=None: _atleast_1d(a.astype(dtype or a.dtype, "C", False)),
    asnumpy=lambda a, stream=None, order="C", out=None: a.get(stream, order, out),
    atleast_1d=_atleast_1d,
    broadcast_arrays=_broadcast_arrays,
    copyto=copyto,
    empty=lambda shape, dtype=float, order="C": ndarray(shape, dtype, order=order),
    empty_like=lambda prototype, dtype=None: ndarray(
        prototype.shape,
        dtype or prototype.dtype,
        None,
        np.empty_like(prototype._host, dtype).strides,
    ),
    fill_diagonal=_fill_diagonal,
    matmul=products.matmul,
    may_share_memory=arrays.may_share_memory,
    min_scalar_type=np.min_scalar_type,
    ravel=lambda a: a.ravel(),
    shares_memory=lambda a, b: arrays.may_share_memory(a, b) and np.shares_memory(a._host, b._host),
)
for _kind, _table in {
    "launch": names.LAUNCHING,
    "block": names.BLOCKING,
    "view": names.VIEWING,
}.items():
    for _name, *_parameters in _parsed(_table):
        functions[_name] = _derived(_name, _kind, *_parameters)
for _kind, _table in {
    "launch": names.LAUNCHING_METHODS,
    "block": names.BLOCKING_METHODS,
    "in place": names.IN_PLACE_METHODS,
    "view": names.VIEWING_METHODS,
}.items():
    for _name, *_parameters in _parsed(_table):
        setattr(ndarray, _name, _derived(f"ndarray.{_name}", _kind, *_parameters))
ndarray.transpose = lambda self, *axes: self._view(self._host.transpose(*axes))
