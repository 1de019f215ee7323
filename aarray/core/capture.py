"""Notes what a function does to arrays, for `aa.compile`, while nothing is computed."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
        self._arrays: list[tuple[Chunk, weakref.ref[np.ndarray[Any, Any]]]] = []

    def add(self, name: str, job: Any, reads: Any, writes: Any, work: float, family: Any) -> None:
        """In place of queueing `job`."""
        if not all(map(is_covered, (*reads, *writes))) or (writes and not job.can_replay):
            raise NotCoveredError
        if not writes:
            if name == "reorder":
                raise NotCoveredError
            self.refuse(name)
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
            self.foreign[chunk] = value.evaluate
        elif isinstance(value, np.ndarray) and value.base is not None:
            self.foreign[chunk] = lambda _: value
        elif isinstance(value, np.ndarray):
            self._arrays.append((chunk, weakref.ref(value)))

    def note_survivors(self) -> None:
        """After the function: an ndarray that has outlived it may change between calls."""
        for chunk, ref in self._arrays:
            if (value := ref()) is not None:
                self.foreign[chunk] = lambda _, value=value: value  # type: ignore[misc]

    def defer(self, getter: Getter, dtype: DType | None = None) -> Any:
        self.getters.append(getter)
        return Deferred(len(self.getters) - 1, dtype)

    def refuse(self, what: str, remedy: str = "Do that outside, on what it returns.") -> NoReturn:
        raise engine.AarrayError(
            f"compile: {what} at {engine.where(engine.caller())} cannot be part of {self.name}, "
            f"whose steps are noted once, before any value exists. {remedy}"
        )


def current() -> Capture | None:
    found: Capture | None = engine.current_capture() if engine.open_captures else None
    return found


def refuse(what: str, remedy: str) -> None:
    if (capture := current()) is not None:
        capture.refuse(what, remedy)


def is_covered(chunk: Any) -> bool:
    """Whether a plan can use it: it is dense, and needs no GPU."""
    device = getattr(chunk, "device", None)
    return device is not None and device.allocates_inline and not chunk.is_sparse


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def method(first: Any, second: Any) -> Any:
        if not all(type(x) in (RuntimeScalar, bool, int, float) for x in (first, second)):
            return NotImplemented
        left, right = (getattr(x, "evaluate", lambda _, x=x: x) for x in (first, second))
        name = first.name if isinstance(first, RuntimeScalar) else second.name
        return RuntimeScalar(name, lambda scalars: float(function(left(scalars), right(scalars))))

    return method, lambda second, first: method(first, second)


class RuntimeScalar:
    """Stands for a float argument, whose value may differ from call to call."""

    __slots__ = ("evaluate", "name")
    __array_ufunc__ = None  # So that NumPy's operators leave it to these.

    def __init__(self, name: str, evaluate: Getter) -> None:
        self.name = name
        self.evaluate = evaluate

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)

    def deferred(self, convert: Callable[[float], Any], dtype: DType) -> Deferred:
        """An operand that each call computes as `convert` of its value."""
        capture = current() or self._refuse()
        operand: Deferred = capture.defer(lambda scalars: convert(self.evaluate(scalars)), dtype)
        return operand

    def __neg__(self) -> RuntimeScalar:
        return RuntimeScalar(self.name, lambda scalars: -self.evaluate(scalars))

    def __pos__(self) -> RuntimeScalar:
        return self

    def __abs__(self) -> RuntimeScalar:
        return RuntimeScalar(self.name, lambda scalars: abs(self.evaluate(scalars)))

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise engine.AarrayError(
            f"compile: {engine.where(engine.caller())} needs the value of the float argument "
            f"{self.name}, which is known only when the function is called. Name it in `static`, "
            "or compute with array operators, such as aa.where in place of a branch."
        )

    def _compare(self, other: object) -> Any:
        return NotImplemented if hasattr(other, "__array_namespace__") else self._refuse()

    __bool__ = __float__ = __int__ = __complex__ = __round__ = __array__ = __hash__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __repr__(self) -> str:
        return f"<the run-time scalar {self.name}>"
