"""Notes what a function does to arrays, for `aa.compile`, while nothing is computed."""

from __future__ import annotations

import numbers
import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import aarray_engine as engine
from aarray.core import fperrors

if TYPE_CHECKING:
    from aarray.core.chunk import Chunk
    from aarray.core.dtypes import DType

#: From a call's run-time scalars, a value for that call.
Getter = Callable[[Sequence[float]], Any]


class NotCoveredError(BaseException):
    """A plan cannot hold this step. It is no `Exception`, so that the function cannot catch it."""


@dataclass(frozen=True, slots=True)
class Deferred:
    """Stands in a step for a value that each call supplies: a scalar of `dtype`, or a parameter."""

    position: int
    dtype: DType | None


class Capture(engine.Capture):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.steps: list[Any] = []
        self.modes: list[object] = []  # Each step's `np.errstate`.
        #: The chunks that each call has its own of, with the line that made each.
        self.own: dict[Chunk, engine.Site] = {}
        #: For those that began as a foreign value: a function that finds it, if it can change.
        self.foreign: dict[Chunk, Getter | None] = {}
        self.getters: list[Getter] = []  # Called in order at each call.
        self._arrays: list[tuple[Chunk, weakref.ref[Any], dict[str, Any], DType]] = []
        self.has_used_tape = False  # Whether a backward pass has released what was recorded.

    def add(self, name: str, job: Any, reads: Any, writes: Any, work: float, family: Any) -> None:
        """In place of queueing `job`."""
        if not all(map(is_covered, (*reads, *writes))) or (writes and not job.can_replay):
            raise NotCoveredError
        if not writes:
            if name == "reorder":
                raise NotCoveredError
            self.refuse(name)
        # A plan runs in one place: on the CPU, or on one GPU, where it may read the host's values.
        place = (self.steps[0].writes if self.steps else writes)[0].stream
        if any(x.stream is not place for x in writes) or any(
            x.stream not in (None, place) for x in reads
        ):
            raise NotCoveredError
        job.name, job.site, job.reads, job.writes = name, engine.caller(), reads, writes
        job.work, job.family, job.task, job.trace, job.droppable = work, family, None, None, True
        self.steps.append(job)
        self.modes.append(fperrors.state())
        for chunk in writes:
            if chunk.last_version < 0:
                self.own[chunk], chunk.last_version = job.site, 0
            else:
                self.writes[chunk] += 1

    def add_foreign(self, chunk: Chunk, value: object) -> None:
        """`chunk` is a copy of `value`, which is not one of aarray's arrays."""
        self.own[chunk], self.foreign[chunk] = engine.caller(), None
        if isinstance(value, RuntimeScalar):
            self.foreign[chunk] = value.getter()
        elif isinstance(value, np.ndarray):
            root = value
            while isinstance(root.base, np.ndarray):
                root = root.base
            self._arrays.append((chunk, weakref.ref(root), value.__array_interface__, value.dtype))

    def note_survivors(self) -> None:
        """After the function: an ndarray whose memory has outlived it may change between calls."""
        for chunk, root, interface, dtype in self._arrays:
            if (base := root()) is None:
                continue
            value = np.asarray(SimpleNamespace(__array_interface__=interface, base=base)).view(
                dtype
            )
            with np.errstate(all="ignore"):
                is_same = value.astype(chunk.dtype).tobytes() == chunk.data(None).tobytes()
            if not is_same:
                raise engine.AarrayError(
                    f"compile: {self.name} changes the NumPy array that it used at "
                    f"{engine.where(self.own[chunk])}, which later calls would not do. Make it "
                    "inside the function, or keep it in an aarray array."
                )
            self.foreign[chunk] = lambda _, value=value: value  # type: ignore[misc]

    def defer(self, getter: Getter, dtype: DType | None = None) -> Any:
        self.getters.append(getter)
        return Deferred(len(self.getters) - 1, dtype)

    def refuse(self, what: str, remedy: str = "Do that outside, on what it returns.") -> NoReturn:
        raise engine.AarrayError(
            f"compile: {what} at {engine.where(engine.caller())} cannot be part of {self.name}, "
            f"whose steps are noted once, before any value exists. {remedy}"
        )


#: What was captured, for as long as it is cached.
graphs: weakref.WeakSet[Any] = weakref.WeakSet()


def forget_graphs_using(chunk: Chunk) -> None:
    """Their functions must run again, since the chunk's array now has another gradient."""
    for ref in graphs.data.copy():  # type: ignore[attr-defined]  # Other threads may add to it.
        if (graph := ref()) is not None and chunk in graph.outside:
            graph.is_stale = True


def current() -> Capture | None:
    found: Capture | None = engine.current_capture() if engine.open_captures else None
    return found


def refuse(what: str, remedy: str) -> None:
    if (capture := current()) is not None:
        capture.refuse(what, remedy)


def is_covered(chunk: Any) -> bool:
    """Whether a plan can use it: it is dense, and not in pinned memory."""
    device = getattr(chunk, "device", None)
    return device is not None and device.pinned_memory is None and not chunk.is_sparse


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def method(first: Any, second: Any) -> Any:
        own, other = (first, second) if type(first) is RuntimeScalar else (second, first)
        if type(other) not in (RuntimeScalar, bool, int, float):
            return own._refuse() if isinstance(other, numbers.Number) else NotImplemented
        left, right = (
            x.getter() if type(x) is RuntimeScalar else lambda _, x=x: x for x in (first, second)
        )
        return RuntimeScalar(
            own.name, lambda scalars: float(function(left(scalars), right(scalars)))
        )

    return method, lambda second, first: method(first, second)


class RuntimeScalar:
    """Stands for a float argument, whose value may differ from call to call."""

    __slots__ = ("_capture", "evaluate", "name")

    def __init__(self, name: str, evaluate: Getter) -> None:
        self.name = name
        self.evaluate = evaluate
        self._capture = weakref.ref(current() or self._refuse())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(rate, float)` takes the branch that a plain call would."""
        return float

    def getter(self) -> Getter:
        """`evaluate`, which suits the arguments of its own function only."""
        if (noting := current()) is None or noting is not self._capture():
            raise engine.AarrayError(
                f"compile: the float argument {self.name} was kept after its function had ended, "
                f"and is used at {engine.where(engine.caller())}. Name it in `static`."
            )
        return self.evaluate

    def __array_ufunc__(self, ufunc: object, method: str, *inputs: object, **options: Any) -> Any:
        return NotImplemented if any(hasattr(x, "_chunk") for x in inputs) else self._refuse()

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)

    def deferred(self, convert: Callable[[float], Any], dtype: DType) -> Deferred:
        """An operand that each call computes as `convert` of its value."""
        evaluate, capture = self.getter(), current() or self._refuse()
        operand: Deferred = capture.defer(lambda scalars: convert(evaluate(scalars)), dtype)
        return operand

    def __neg__(self) -> RuntimeScalar:
        evaluate = self.getter()
        return RuntimeScalar(self.name, lambda scalars: -evaluate(scalars))

    def __pos__(self) -> RuntimeScalar:
        return self

    def __abs__(self) -> RuntimeScalar:
        evaluate = self.getter()
        return RuntimeScalar(self.name, lambda scalars: abs(evaluate(scalars)))

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise engine.AarrayError(
            f"compile: {engine.where(engine.caller())} needs the value of the float argument "
            f"{self.name}, which is known only when the function is called. Name it in `static`, "
            "or compute with array operators, such as aa.where in place of a branch."
        )

    def _compare(self, other: object) -> Any:
        return NotImplemented if hasattr(other, "_chunk") else self._refuse()

    __bool__ = __float__ = __int__ = __complex__ = __round__ = __array__ = __hash__ = _refuse
    __str__ = __format__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __repr__(self) -> str:
        return f"<the run-time scalar {self.name}>"
