"""Devices, and what a back end must provide for them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from aarray.core.dtypes import DType
from aarray.core.errors import DeviceError
from aarray.core.geometry import Shape
from aarray_engine import with_block

if TYPE_CHECKING:
    from aarray.core.fperrors import Problems
    from aarray.core.jobs import Create
    from aarray.core.layouts import Laid
    from aarray.core.operators import Op, Program, Signature
    from aarray_engine import Stage, Stream

T = TypeVar("T")

#: A back end's own array: an ndarray on the CPU.
Buffer: TypeAlias = Any


class Backend(Protocol):
    """What kernels and the dispatch path ask of a kind of device."""

    #: The NumPy-like module that kernels are written against.
    xp: Any

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        """A row-major buffer that nothing else uses."""

    def adopt(self, result: Buffer, dtype: DType, inputs: list[Buffer]) -> Buffer:
        """A kernel's result as a row-major buffer of `dtype` that shares nothing with `inputs`."""

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Broadcast and cast `source` into `target`, which it does not overlap."""

    def reorder(self, target: Laid, source: Laid) -> None:
        """Copy between two layouts of one shape and dtype. The target's padding stays zero."""

    def spread(self, part: Callable[[slice], T], length: int, work: float) -> list[T]:
        """Call `part` on slices that cover `range(length)`, in parallel if `work` merits it.

        The slices depend only on `length` and `work`, so results do not vary with the workers.
        """

    def fold(self, ufunc: str, x: Buffer, axes: Shape, dtype: DType) -> Buffer:
        """Reduce `x` in `dtype` with the named ufunc, keeping the axes."""

    def lies_within(self, index: Buffer, low: int, high: int) -> bool:
        """Whether `low <= index < high` for all of these integers, of which there are some."""

    def step(self, signature: Signature) -> Callable[..., object]:
        """A function of the operands and then the output that runs one elementwise step."""

    def try_native(self, op: Op, *inputs: Buffer, out: Buffer, **parameters: Any) -> bool:
        """Fill `out` by this back end's own kernel for `op`. False if it has none for these."""

    def plan(self, steps: Sequence[Any], private: Collection[Any]) -> Iterable[Stage]:
        """How to run a group's steps. See the engine's `Job.plan`."""

    def improver(self, plan: Any) -> Callable[[], bool]:
        """For a plan that runs many times: a function to call before each, until it is true."""

    def chooses_layout(self, job: Create) -> bool:
        """At the call: whether the job's result will be in a layout of this back end's choice."""

    def run_program(self, program: Program) -> Problems:
        """Run elementwise steps, and return their floating-point problems."""

    def prepare(self) -> None:
        """Called on a worker before each kernel that is not elementwise."""


class Gpu(Protocol):
    """What a GPU has beyond a back end. The copies are launched on the current stream."""

    number: int
    compute: Stream
    uploads: Stream
    downloads: Stream
    #: Stands for the streams of the user's own code.
    holds: Stream

    def require_health(self) -> None:
        """Raise `DeviceError` if no work can run on it any more."""

    def transfer(self, target: Buffer, source: Buffer, is_final: bool = False) -> None:
        """`Backend.copy`, where one side is on another device. Another GPU's must be row-major.

        `is_final` promises that `target` is a whole buffer, which nothing will write again.
        """

    def upload(self, source: Buffer) -> Buffer:
        """A copy of another device's buffer."""

    def download(self, source: Buffer) -> Buffer:
        """A copy on the host. It blocks."""

    def borrow(self, foreign: Any) -> Buffer:
        """A buffer on another library's memory, on whichever GPU that is."""

    def is_buffer(self, candidate: object) -> bool: ...


class SharedMemory(Protocol):
    """Host buffers that other processes can map, or that a GPU can reach."""

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        """A new row-major buffer."""

    def owns(self, buffer: Buffer) -> bool:
        """Whether `buffer` is the whole of such a buffer."""


class Device(str):
    """Where an array lives. It equals its name."""

    backend: Backend
    #: The device of the results of operations on this device's arrays.
    results: Device
    #: Where its arrays are kept, if not in the back end's own memory.
    shared_memory: SharedMemory | None
    pinned_memory: SharedMemory | None
    gpu: Gpu | None
    #: Where a GPU's kernels are launched.
    stream: Stream | None
    #: False if that calls CUDA, which may block.
    allocates_inline: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return as_device, (str(self), "unpickling")


_devices: dict[str, Device] = {}
_loaders: dict[str, Callable[[], None]] = {}
_default: ContextVar[str] = ContextVar("aarray device", default="cpu")


default_name = _default.get


def register(
    name: str,
    backend: Backend,
    results: str,
    shared_memory: SharedMemory | None = None,
    pinned_memory: SharedMemory | None = None,
    gpu: Gpu | None = None,
) -> Device:
    """If two threads load a device at once, the first to get here wins."""
    device = Device(name)
    device.backend = backend
    device.results = device if results == name else _devices[results]
    device.shared_memory, device.pinned_memory = shared_memory, pinned_memory
    device.gpu, device.stream = gpu, None if gpu is None else gpu.compute
    device.allocates_inline = gpu is None and pinned_memory is None
    return _devices.setdefault(name, device)


def register_later(kind: str, load: Callable[[], None]) -> None:
    """`load` is called at first use, to register the devices of a kind or raise `DeviceError`.

    A device's kind is its name, up to a colon.
    """
    _loaders[kind] = load


def forget_gpus() -> None:
    for name in [name for name, device in _devices.items() if device.gpu is not None]:
        del _devices[name]


def known_devices() -> list[Device]:
    for kind, load in _loaders.items():
        if kind not in _devices and f"{kind}:0" not in _devices:
            with suppress(DeviceError):
                load()
    return sorted(_devices.values(), key=lambda name: (len(name) * (":" in name), name))


def as_device(given: object, name: str) -> Device:
    """The device that `given` names. None means the task's default."""
    wanted = _default.get() if given is None else given
    if not isinstance(wanted, str) or wanted not in _devices:
        if isinstance(wanted, str) and (load := _loaders.get(wanted.partition(":")[0])):
            try:
                load()
            except DeviceError as error:
                raise DeviceError(f"{name}: {error}") from None
        if not isinstance(wanted, str) or wanted not in _devices:
            known = ", ".join(map(repr, known_devices()))
            raise DeviceError(f"{name}: there is no device {given!r}. The devices are {known}.")
    return _devices[wanted]


@with_block
def default_device(device: str) -> Iterator[None]:
    """A ``with`` block in which new arrays are made on `device`.

    It holds for the current task, and for tasks that start inside the block. A call's own
    ``device=`` overrides it, and an operator's result follows its operands.

    Parameters
    ----------
    device : str
        "cpu", "cpu_pinned", "cpu_shared", or a GPU such as "cuda:0". See :doc:`/types`.

    Raises
    ------
    DeviceError
        On entry, if the device is unknown or unavailable.
    TypeError
        If it is used as a decorator.

    Examples
    --------
    >>> with aa.default_device("cpu_shared"):
    ...     x = aa.zeros(3)
    >>> x.device == "cpu_shared"
    True
    """
    token = _default.set(as_device(device, "default_device"))
    try:
        yield
    finally:
        _default.reset(token)
