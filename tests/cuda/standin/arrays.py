"""The array, and the one way in which a NumPy function becomes a kernel."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from tests.cuda.standin import memory, simulator
from tests.cuda.standin.simulator import get_current_stream

#: CuPy's functions by name, for the methods and operators that call them.
functions = {}


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    owndata: bool


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        shape = tuple(shape) if np.iterable(shape) else (shape,)
        if np.dtype(dtype).kind not in "biufcV":
            raise ValueError(f"Unsupported dtype {dtype}")
        if memptr is None:
            memptr = memory.alloc(np.broadcast_to(np.empty((), dtype), shape).nbytes)
        elif not isinstance(memptr, memory.MemoryPointer):
            raise TypeError(f"Cannot convert {type(memptr)} to MemoryPointer")
        self.data, self.base, self._block = memptr, None, memptr.mem._block
        offset = memptr.ptr - self._block.ptr if all(shape) else 0
        self._host = np.ndarray(shape, dtype, self._block.bytes, offset, strides, order)

    shape, dtype, strides, ndim, size, itemsize, nbytes = (
        property(operator.attrgetter(f"_host.{name}"))
        for name in ("shape", "dtype", "strides", "ndim", "size", "itemsize", "nbytes")
    )
    device = property(lambda self: self.data.device)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    real = property(
        lambda self: self._view(self._host.real), lambda self, x: self.real.__setitem__(..., x)
    )
    imag = property(
        lambda self: self._view(self._host.imag) if self.dtype.kind == "c" else self * 0,
        lambda self, x: self._view(self._host.imag).__setitem__(..., x),
    )

    @property
    def flags(self):
        flags = self._host.flags
        return Flags(flags.c_contiguous, flags.f_contiguous, self.base is None)

    def _view(self, host):
        memptr = self.data + (host.ctypes.data - self._host.ctypes.data if host.size else 0)
        view = ndarray(host.shape, host.dtype, memptr, host.strides)
        view.base = self if self.base is None else self.base
        return view

    def view(self, dtype=None):
        return self._view(self._host.view(dtype or self.dtype))

    def reshape(self, *shape):
        try:
            return self._view(self._host.reshape(*shape, copy=False))
        except ValueError:
            copy = self.copy()
            return copy._view(copy._host.reshape(*shape))

    def ravel(self):
        return (self if self.flags.c_contiguous else self.copy()).reshape(-1)

    def astype(self, dtype, order="K", copy=True):
        fits = order == "K" or self._host.flags[order]
        if not copy and fits and self.dtype == dtype:
            return self
        layout = np.empty_like(self._host, dtype, order)
        out = ndarray(self.shape, dtype, None, layout.strides)
        launch("astype", store, (out, self), writes=out)
        return out

    def copy(self, order="C"):
        return self.astype(self.dtype, order)

    def fill(self, value):
        if isinstance(value, np.ndarray):
            if value.shape:
                raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
            value = value[()]
        if not isinstance(value, ndarray):
            value = np.array(value, self.dtype)[()]
        launch("fill", store, (self, value), writes=self)

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            out = np.empty(self.shape, self.dtype, order)
        self._require_match(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        stream = stream or get_current_stream()
        block, target = memory.pinned_part(out)
        copy = partial(np.copyto, target, self._host)
        stream._launch("download", copy, [self._block], [block] if block else [])
        if blocking or block is None:
            stream._wait("get")
        return out

    def set(self, arr, stream=None):
        if not self._upload(arr, stream):  # CUDA may wait for the stream, with pageable memory.
            (stream or get_current_stream())._wait("set")

    def _upload(self, arr, stream=None):
        """Returns whether the memory was pinned."""
        self._require_match(arr)
        if not self._host.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        block, source = memory.pinned_part(np.asarray(arr, order="CF"[not self.flags[0]]))
        copy = partial(np.copyto, self._host, source if block else source.copy())
        stream = stream or get_current_stream()
        stream._launch("upload", copy, [block] if block else [], [self._block])
        return block is not None

    def _require_match(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"expected a numpy.ndarray of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {host.shape} and {self.shape}")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if ufunc.__name__ not in functions:
            return NotImplemented
        return getattr(functions[ufunc.__name__], method)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        name = ".".join([*function.__module__.split(".")[1:], function.__name__])
        return functions[name](*arguments, **options) if name in functions else NotImplemented

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key):
        key, is_basic = _as_key(key)
        if is_basic:
            return self._view(self._host[key])
        has_mask = any(isinstance(x, ndarray) and x.dtype == bool for x in key)
        return launch("getitem", lambda x, key: x[wrapped(x, key)], (self, key), blocks=has_mask)

    def __setitem__(self, key, value):
        key, is_basic = _as_key(key)
        if not is_basic:
            scatter("setitem", _assign_any, self, key, value)
        elif isinstance(value, ndarray):
            copy_unchecked(self._view(self._host[key]), value)
        else:
            self._view(self._host[key]).fill(value)


def _as_key(key):
    key = key if isinstance(key, tuple) else (key,)
    key = tuple(
        asarray(x) if isinstance(x, list | tuple | np.ndarray | bool | np.bool_) else x for x in key
    )
    is_basic = not any(isinstance(x, ndarray) for x in key)
    return (*key, ...) if is_basic and not any(x is ... for x in key) else key, is_basic


def wrapped(x, key):
    """CuPy takes an index in an array modulo the length, and checks nothing."""
    widths = [
        0 if k is None or k is ... else k.ndim if getattr(k, "dtype", None) == np.bool_ else 1
        for k in key
    ]
    result, axis = [], 0
    for k, width in zip(key, widths, strict=True):
        if isinstance(k, np.ndarray) and k.dtype.kind in "iu":
            k = np.asarray(k.astype(np.int64) % max(x.shape[axis], 1))
        axis += x.ndim - sum(widths) if k is ... else width
        result.append(k)
    return tuple(result)


def _assign_any(target, key, values):
    """Of values for one element, any may win. Here the first does, unlike in NumPy."""
    positions = np.arange(target.size).reshape(target.shape)[key]
    values = np.broadcast_to(values, np.shape(positions))
    target.flat[np.ravel(positions)[::-1]] = converted(values, target.dtype).ravel()[::-1]


def scatter(name, write, target, key, value):
    key, _ = _as_key(key)
    value = value if isinstance(value, ndarray) else asarray(value, target.dtype)
    launch(
        name,
        lambda x, key, value: write(x, wrapped(x, key), value),
        (target, key, value),
        writes=target,
        blocks=any(isinstance(x, ndarray) and x.dtype == bool for x in key),
    )


def converted(values, dtype):
    """A GPU saturates a float that an integer cannot hold."""
    values = np.asarray(values)
    if values.dtype.kind in "fV" and dtype.kind in "iu":
        limits = np.iinfo(dtype if dtype.itemsize >= 4 else f"{dtype.kind}4")
        values = np.nan_to_num(values.astype(float), nan=0, posinf=np.inf, neginf=-np.inf)
        inside = np.clip(values, limits.min, None).astype(limits.dtype)
        values = np.where(values >= limits.max, limits.dtype.type(limits.max), inside)
    return values.astype(dtype)


def store(target, values):
    np.copyto(target, converted(values, target.dtype))


def copy_unchecked(target, source):
    """Between contiguous arrays of one dtype, CuPy uses memcpy, which forbids an overlap."""
    first, second = target._host, source._host
    is_memcpy = first.dtype == second.dtype and first.size == second.size
    is_memcpy = is_memcpy and first.flags.c_contiguous and second.flags.c_contiguous
    if is_memcpy and first.ctypes.data != second.ctypes.data and np.shares_memory(first, second):
        launch("memcpy", lambda x: x.reshape(-1).view("u1").fill(0xFF), (target,), writes=target)
    else:
        launch("copy", store, (target, source), writes=target, peers=is_memcpy)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    if hasattr(a, "__cuda_array_interface__") and not isinstance(a, ndarray):
        a = functions["_from_interface"](a)
    if isinstance(a, ndarray):
        if a.data.device_id != simulator.getDevice():
            foreign, a = a, ndarray(a.shape, a.dtype)
            copy_unchecked(a, foreign)
        return a.astype(dtype or a.dtype, order or "K", copy=bool(copy))
    if isinstance(a, list | tuple) and a and all(isinstance(x, ndarray) for x in a):
        return launch("asarray", partial(np.array, dtype=dtype), (a,))
    host = np.asarray(a, dtype)
    out = ndarray(host.shape, host.dtype, order="F" if host.flags.fnc and order != "C" else "C")
    out._upload(host)
    if blocking:
        get_current_stream()._wait("asarray")
    elif memory.pinned_part(host)[0]:
        get_current_stream()._enqueue("keep", lambda: host, (), ())
    return out


def mapped(change, value):
    """`value`, with `change` applied to each array in it."""
    if isinstance(value, ndarray):
        return change(value)
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(change, x) for x in value)
    if isinstance(value, dict):
        return {name: mapped(change, x) for name, x in value.items()}
    return value


def launch(name, function, arguments, options=None, *, writes=None, blocks=False, peers=False):
    """Queue a NumPy function on the current stream. It returns new arrays, or fills `writes`.

    The shapes of the results come from a trial on zeros. If they depend on the data, it `blocks`.
    """
    stream, call, arrays = get_current_stream(), (arguments, options or {}), []
    mapped(arrays.append, call)
    if not peers and any(x.data.device_id != stream.device_id for x in arrays):
        raise ValueError(f"{name}: an array is not on the current device, {stream.device_id}")
    touched = [x._block for x in arrays]
    hosts, host_options = mapped(lambda x: x._host, call)
    if blocks:
        stream._launch(f"{name}'s count", None, touched)
        stream._wait(name)
    if isinstance(writes, tuple):
        written = [x._block for x in writes]
        return stream._launch(name, partial(function, *hosts), touched, written)
    trial, trial_options = mapped(
        lambda x: x._host if blocks and x is not writes else np.zeros(x.shape, x.dtype), call
    )
    with np.errstate(all="ignore"):
        tried = function(*trial, **trial_options)
    if writes is not None:
        stream._launch(name, lambda: function(*hosts, **host_options), touched, [writes._block])
        return writes
    is_many = isinstance(tried, tuple | list)
    outputs = [ndarray(np.shape(x), np.asarray(x).dtype) for x in (tried if is_many else [tried])]
    targets = [x._host for x in outputs]

    def work():
        results = function(*hosts, **host_options)
        for target, result in zip(targets, results if is_many else [results], strict=True):
            target[...] = result

    stream._launch(name, work, touched, [x._block for x in outputs])
    return tuple(outputs) if is_many else outputs[0]


def _reading(name):
    return lambda self, *arguments: getattr(self.get(), name)(*arguments)


def _operator(ufunc, form):
    def method(self, *other):
        if other and getattr(other[0], "__array_ufunc__", True) is None:
            return NotImplemented
        operands = (*other, self) if form == "r" else (self, *other)
        return functions[ufunc](*operands, **({"out": self} if form == "i" else {}))

    return method


for _name in ("bool", "int", "float", "complex", "repr", "str", "format"):
    setattr(ndarray, f"__{_name}__", _reading(f"__{_name}__"))
ndarray.item, ndarray.tolist, ndarray.tobytes = map(_reading, ("item", "tolist", "tobytes"))

_PLAIN = "lt:less le:less_equal gt:greater ge:greater_equal eq:equal ne:not_equal neg:negative"
_PLAIN += " pos:positive abs:absolute invert:invert"
_ARITHMETIC = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide pow:power
    mod:remainder and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift
    rshift:right_shift matmul:matmul divmod:divmod"""
for _pairs, _forms in ((_PLAIN, [""]), (_ARITHMETIC, ["", "r", "i"])):
    for _name, _ufunc in (pair.split(":") for pair in _pairs.split()):
        for _form in _forms:
            if _form + _name not in ("idivmod", "imatmul"):
                setattr(ndarray, f"__{_form}{_name}__", _operator(_ufunc, _form))


def may_share_memory(a, b):
    simulator.active.enter("api", "may_share_memory")
    return a.data.mem.ptr == b.data.mem.ptr and np.may_share_memory(a._host, b._host)
