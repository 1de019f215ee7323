"""What defines an operator, and elementwise work as plain data."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aarray.core import dtypes
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType, OperandType
from aarray.core.expressions import Code
from aarray.core.geometry import Shape
from aarray.core.gradients import Gradient

#: From an operator's name and operand types: the dtype to compute each in, and the result's.
Typing = Callable[[str, Sequence[OperandType]], tuple[Sequence[DType], DType]]

ELEMENTWISE: list[Elementwise] = []


class Primitive(enum.Enum):
    """What an operator is to a library of network layers, such as oneDNN."""

    CONVOLUTION = enum.auto()
    LINEAR = enum.auto()
    QUANTIZED_LINEAR = enum.auto()
    MAX_POOL = enum.auto()
    AVG_POOL = enum.auto()
    BATCH_NORM = enum.auto()
    LAYER_NORM = enum.auto()
    RMS_NORM = enum.auto()
    ATTENTION = enum.auto()
    MEAN = enum.auto()
    ADD = enum.auto()
    RELU = enum.auto()
    GELU = enum.auto()
    TANH_GELU = enum.auto()
    SILU = enum.auto()

    __hash__ = object.__hash__  # An enum's own is written in Python.


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """An operator that is not elementwise.

    Its kernel is `kernel(backend, *inputs, **parameters)`, and returns the result, or a sequence
    of them. One that `fills` gets a row-major `out=` that overlaps no input, and writes that.
    `cost` is the time per element, where adding two float32 values is 1. A reduction that has a
    `row_fold` can join an elementwise chain when its parameter `axes` is the last axis alone.

    Inputs come as plain elements in any strides. One that `fills` and is `pointwise` treats each
    element apart, so it runs on physical buffers and keeps its inputs' layout.
    """

    name: str
    kernel: Callable[..., Any]
    cost: float = 1
    fills: bool = False
    row_fold: Elementwise | None = None
    pointwise: bool = False
    primitive: Primitive | None = None
    grad: Gradient = ""


@dataclass(frozen=True, eq=False, slots=True)
class Elementwise:
    """An operator that computes each element from the same element of its operands.

    Its kernel is the name of a ufunc, or `kernel(xp, *operands)`, which returns the result, or
    None for a plain copy. `may_fail` marks the kinds of dtype for which values can make it raise.
    One that `folds` reduces each row to one element instead, with the ufunc or "mean".
    """

    name: str
    kernel: str | Callable[..., Any] | None
    typing: Typing
    grad: Gradient = ""
    code: Code = Code()  # noqa: RUF009 - it is a tuple.
    cost: float = 1
    may_fail: str = ""
    folds: bool = False
    primitive: Primitive | None = None
    signatures: dict[tuple[Any, ...], Signature] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        ELEMENTWISE.append(self)


Operator = Op | Elementwise


@dataclass(eq=False, slots=True)
class Signature:
    """An elementwise operator with all its types settled."""

    op: Elementwise
    operands: tuple[DType, ...]  # As they arrive. Python scalars arrive already converted.
    computes: tuple[DType, ...]  # As the kernel takes them.
    result: DType
    stored: DType
    accumulates: bool  # Whether the result is added to the output, not written over it.
    cost: float
    may_fail: bool  # Whether its values can make it raise.
    on_host: Callable[..., object] = field(init=False)


def signature(
    op: Elementwise,
    types: Sequence[OperandType],
    stored: DType | None,
    accumulates: bool,
    host: Backend,
) -> Signature:
    computes, result = _typed(op, types)
    if stored is None:
        stored = result
    elif op.kernel is not None:
        dtypes.require_same_kind_cast(op.name, result, stored)
    operands = [c if isinstance(t, type) else t for t, c in zip(types, computes, strict=True)]
    cost = op.cost * max(map(relative_cost, (*operands, *computes, stored)))
    may_fail = dtypes.kind(result) in op.may_fail
    made = Signature(
        op, tuple(operands), tuple(computes), result, stored, accumulates, cost, may_fail
    )
    made.on_host = host.step(made)
    return made


def _typed(op: Elementwise, types: Sequence[OperandType]) -> tuple[Sequence[DType], DType]:
    if dtypes.follows_numpy() and isinstance(op.kernel, str) and not op.folds:
        loop = dtypes.numpys_loop(op.kernel, types)
        # Tests give bools either way, and their expressions rely on their own rules.
        if loop is not None and loop[1] != dtypes.BOOL:
            return loop
    return op.typing(op.name, types)


@functools.cache
def relative_cost(dtype: DType) -> float:
    """Roughly, the time per element compared with float32. NumPy emulates 16-bit floats."""
    if dtypes.is_half(dtype):
        return 16
    return max(dtype.itemsize / 4, 1) * (2 if dtype.kind == "c" else 1)


def forget_signatures() -> None:
    """Call when the rules for types or the default float change."""
    for op in ELEMENTWISE:
        op.signatures.clear()


class Step(NamedTuple):
    """One operation of a program. Inputs and output are positions in its slots."""

    signature: Signature
    inputs: tuple[int, ...]
    output: int


class Program(NamedTuple):
    """Elementwise steps over one shape, which may run in any order of elements.

    A slot is a buffer that broadcasts to the shape, or None for a value that nobody needs
    stored. A slot that is written overlaps no other. It has the full shape, unless it is
    `narrow`: then it has one element for each row, and only whole rows may run in any order.
    """

    shape: Shape
    steps: tuple[Step, ...]
    slots: Sequence[Buffer]
    narrow: tuple[int, ...] = ()
