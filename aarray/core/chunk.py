"""A buffer and its variable."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Final, NoReturn

import aarray_engine as engine
from aarray.core import layouts, regions
from aarray.core.devices import Buffer, Device
from aarray.core.geometry import View
from aarray.core.layouts import Laid, Layout

if TYPE_CHECKING:
    from aarray.core.storage import Storage
    from aarray.core.unpacking import Unpacked


class _Undecided(enum.Enum):
    UNDECIDED = enum.auto()


#: Stands for a layout that a kernel will choose when it runs.
UNDECIDED: Final = _Undecided.UNDECIDED
PlannedLayout = Layout | _Undecided | None


class Chunk(engine.Var):
    """Memory that arrays view. Queued work refers to chunks, never to arrays.

    The buffer is None until the first write starts. Shape and dtype are None too, if they
    depend on the data. Only code that has its turn on the variable may touch the buffer.

    `layout` is the buffer's, and None means row-major. `planned` is the one that a read submitted
    now will find. A chunk that has ever had either is `always_queued`: its buffer may be replaced,
    and reading a few of its elements may take a long copy.
    """

    __slots__ = (
        "_keep_alive",
        "buffer",
        "device",
        "dtype",
        "exposed",
        "is_from_network",
        "is_sparse",
        "layout",
        "planned",
        "shape",
        "unpacked",
    )

    #: Of a sparse chunk: what takes the calls that involve it.
    storage: ClassVar[Storage]

    def __init__(self, shape: Any, dtype: Any, device: Device, written: bool = False) -> None:
        engine.Var.__init__(self, written, device.stream)
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.buffer: Buffer = None
        self.is_sparse = False
        self.layout: Layout | None = None
        self.planned: PlannedLayout = None
        self.unpacked: Unpacked | None = None
        self.is_from_network = (
            False  # Whether a network's layer computed it, in oneDNN or beside it.
        )
        # Whether code outside aarray can reach the memory.
        self.exposed = device.shared_memory is not None

    def expose(self) -> None:
        """From now on no write is dropped, not even one that is queued already."""
        self.exposed = True
        self._keep_alive = engine.keep_alive(self)

    def install(self, buffer: Buffer) -> None:
        memory = self.device.shared_memory or (None if self.exposed else self.device.pinned_memory)
        if memory is not None and not memory.owns(buffer):
            private, buffer = buffer, memory.empty(buffer.shape, buffer.dtype)
            self.device.backend.copy(buffer, private)
        self.shape = buffer.shape
        self.dtype = buffer.dtype
        self.nbytes = buffer.nbytes
        self.buffer, self.layout = buffer, None
        if self.planned is UNDECIDED:
            self.planned = None

    def install_laid(self, laid: Laid) -> None:
        buffer, layout = laid.buffer, laid.layout
        if layout is None:
            self.install(buffer)
            return
        self.always_queued = True
        self.shape, self.dtype, self.nbytes = laid.shape, buffer.dtype, buffer.nbytes
        self.buffer, self.layout = buffer, layout
        if self.planned is UNDECIDED:
            self.planned = layout

    def start_in(self, plan: PlannedLayout) -> None:
        """Choose a new chunk's layout, before its first write is submitted."""
        self.always_queued, self.planned = True, plan
        self.layout = None if plan is UNDECIDED else plan

    def is_undecided(self) -> bool:
        return self.planned is UNDECIDED

    def decide(self, layout: Layout | None) -> None:
        self.layout = layout
        if self.planned is UNDECIDED:
            self.planned = layout

    def data(self, view: View | None) -> Buffer:
        """The elements that `view` picks, or all. Allocates them for the first write.

        If the chunk has a layout they may be a copy, which is read-only. See `writing`.
        """
        if self.layout is not None:
            values = regions.in_place(self.device.backend.xp, self.laid(), view)
            if values is None:
                values = self._copy_around(view)
                values.flags.writeable = False
            return values
        if self.buffer is None:
            memory = self.device.shared_memory or self.device.pinned_memory or self.device.backend
            self.install(memory.empty(self.shape, self.dtype))
        if view is None:
            return self.buffer
        return regions.seen(self.device.backend.xp, self.buffer, view)

    def laid(self, view: View | None = None) -> Laid:
        """The physical buffer, or a view's plain elements."""
        if view is not None or self.layout is None:
            values = self.data(view)
            return Laid(values, None, values.shape)
        if self.buffer is None:
            self.install_laid(
                layouts.blank(self.device.backend, self.shape, self.dtype, self.layout)
            )
        return Laid(self.buffer, self.layout, self.shape)

    def plain_copy(self, view: View | None) -> Buffer:
        """A row-major copy of the elements."""
        return layouts.converted(self.device.backend, self.laid(view), None).buffer

    def _copy_around(self, view: View | None) -> Buffer:
        backend = self.device.backend
        box, inner = regions.around(self.laid(), view)
        return regions.seen(backend.xp, layouts.converted(backend, box, None).buffer, inner)

    @contextmanager
    def writing(self, view: View | None) -> Iterator[Buffer]:
        """`data` to change. If it is a copy, it is written back unless the block raises."""
        backend = self.device.backend
        if self.layout is None:
            yield self.data(view)
        elif (values := regions.in_place(backend.xp, self.laid(), view)) is not None:
            yield values
        else:
            box, inner = regions.around(self.laid(), view)
            copy = layouts.converted(backend, box, None)
            yield regions.seen(backend.xp, copy.buffer, inner)
            backend.reorder(box, copy)

    def stype_of(self, view: View | None) -> str:
        return "default"

    def is_covered_by(self, view: View | None) -> bool:
        """Whether writing through `view` overwrites the whole value."""
        if view is None:
            return True
        if view.readonly and view.may_repeat():
            return False
        # Foreign memory's shape may span gaps, and a layout's bytes may include padding.
        size: int = self.nbytes if self.exposed else 0
        size = size or math.prod(self.shape) * self.dtype.itemsize
        return math.prod(view.shape) * view.dtype.itemsize == size

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("x.var is the array's variable. For the variance, call aa.var(x).")

    def __repr__(self) -> str:
        return f"<Var {id(self):#x} of {self.dtype} {self.shape} version {self.last_version}>"


class Placeholder(Chunk):
    """Stands in a compiled function's plan for an array of each call. It has no lock of its own."""

    __slots__ = ("bound",)

    #: While it stands for an argument: that one's chunk, and the offset at which it starts there.
    bound: tuple[Chunk, int] | None


class Operand(Chunk):
    """A NumPy or Python value that was given no device, so it may follow the arrays beside it."""

    __slots__ = ()


class Scalar(Operand):
    """An operand that was given as one of NumPy's scalars, so that the call knows its value."""

    __slots__ = ()

    def is_unchanged(self) -> bool:
        return self.last_version == 0 and not self.exposed


#: What queued work knows of an array. It does not keep the array's value wanted.
Ref = tuple[Chunk, View | None]


def may_overlap(first: Ref, second: Ref) -> bool:
    """Whether the two may share bytes, judging by their bounds."""
    (chunk, view), (other_chunk, other_view) = first, second
    if chunk is not other_chunk:
        if not (chunk.exposed and other_chunk.exposed):
            return False
        buffers = chunk.buffer, other_chunk.buffer  # They may wrap the same memory.
        xp = chunk.device.backend.xp
        return any(buffer is None for buffer in buffers) or bool(xp.may_share_memory(*buffers))
    if view is None or other_view is None:
        return True
    (low, high), (other_low, other_high) = view.bounds(), other_view.bounds()
    return low < other_high and other_low < high
