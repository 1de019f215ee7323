"""Queued work that is not elementwise."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aarray.core import arranging, dtypes, fperrors
from aarray.core.chunk import Chunk, Ref, may_overlap
from aarray.core.devices import Backend, Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.operators import Op
from aarray.core.submission import ArrayJob


class KernelJob(ArrayJob):
    """An operator's kernel with its inputs. Subclasses say where the result goes."""

    __slots__ = ("backend", "inputs", "op", "parameters")

    knows_layouts = can_replay = True
    op: Op

    def __init__(self, op: Op, backend: Backend, parameters: Mapping[str, Any]) -> None:
        self.op = op
        self.backend = backend
        self.inputs: list[Ref] = []
        self.parameters = parameters

    def run(self) -> None:
        self.backend.prepare()
        fperrors.run(self.op.name, self.compute)

    def compute(self) -> None:
        raise NotImplementedError

    def buffers(self) -> list[Buffer]:
        return [chunk.data(view) for chunk, view in self.inputs]

    def call(self) -> tuple[Any, list[Buffer]]:
        """What a kernel that does not fill returns, and the buffers that it was given."""
        buffers = self.buffers()
        return self.op.kernel(self.backend, *buffers, **self.parameters), buffers


class Create(KernelJob):
    """The results become new chunks."""

    __slots__ = ("is_recorded", "outputs")

    outputs: list[Chunk]
    is_recorded: bool  # Set for a network's layer: whether the tape has noted it.

    def compute(self) -> None:
        op = self.op
        if op.fills:
            self._fill(self.outputs[0])
            return
        results, inputs = self.call()
        several = results if len(self.outputs) > 1 else [results]
        for chunk, result in zip(self.outputs, several, strict=True):
            if chunk.shape is not None and result.shape != chunk.shape:
                raise ValueError(f"{op.name}: expected shape {chunk.shape}, got {result.shape}")
            dtype = result.dtype if chunk.dtype is None else chunk.dtype
            chunk.install(chunk.device.backend.adopt(result, dtype, inputs))
            inputs.append(chunk.buffer)  # Nor may two results share memory.

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self.inputs, [(chunk, None) for chunk in self.outputs]

    def _fill(self, chunk: Chunk) -> None:
        kernel, backend = self.op.kernel, self.backend
        layout = None
        if chunk.always_queued:
            layout = arranging.decide((chunk, None), self.inputs if self.op.pointwise else ())
        if layout is None:
            kernel(backend, *self.buffers(), out=chunk.data(None), **self.parameters)
            return
        slots = [*self.inputs, (chunk, None)]
        for _, (*inputs, out) in arranging.by_pieces(backend, layout, chunk.shape, slots):
            kernel(backend, *inputs, out=out, **self.parameters)


class Store(KernelJob):
    """The result is written over an existing array, or added to it."""

    __slots__ = ("accumulates", "dtype", "shape", "target", "writing")

    target: Ref
    shape: Shape
    dtype: DType
    accumulates: bool
    writing: bool

    def compute(self) -> None:
        self.writing = False
        _write_to(self.target, self._store)

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self.inputs, [self.target]

    def _store(self, target: Buffer) -> None:
        op, backend = self.op, self.backend
        if not op.fills:
            result, _ = self.call()
            result = backend.adopt(result, self.dtype, [target])
        else:
            self.writing = (
                not self.accumulates
                and (target.shape, target.dtype) == (self.shape, self.dtype)
                and target.flags.c_contiguous
                and not any(may_overlap(self.target, ref) for ref in self.inputs)
            )
            result = target if self.writing else backend.empty(self.shape, self.dtype)
            op.kernel(backend, *self.buffers(), out=result, **self.parameters)
        self.writing = True
        if self.accumulates:
            total = dtypes.promote(op.name, (self.dtype, target.dtype))
            backend.xp.add(target, result, out=target, dtype=total, casting="unsafe")
        elif result is not target:
            backend.copy(target, result)

    def has_written(self) -> bool:
        return self.writing


class Update(KernelJob):
    """The kernel changes part of an existing array, which it takes before its inputs."""

    __slots__ = ("check", "target", "writing")

    target: Ref
    check: Callable[..., object] | None
    writing: bool

    def compute(self) -> None:
        self.writing = False
        _write_to(self.target, self._update)

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self.inputs, [self.target]

    def _update(self, target: Buffer) -> None:
        inputs = [
            buffer.copy() if may_overlap(self.target, ref) else buffer
            for ref, buffer in zip(self.inputs, self.buffers(), strict=True)
        ]
        if self.check is not None:
            self.check(self.backend, target, *inputs, **self.parameters)
        self.writing = True
        self.op.kernel(self.backend, target, *inputs, **self.parameters)

    def has_written(self) -> bool:
        return self.writing


def _write_to(target: Ref, write: Callable[[Buffer], None]) -> None:
    chunk, view = target
    if chunk.layout is None:  # Entering `writing` takes as long as a tiny kernel.
        write(chunk.data(view))
    else:
        with chunk.writing(view) as values:
            write(values)


class Call(ArrayJob):
    """A function of buffers, whose result is its task's."""

    __slots__ = ("_function", "_refs")

    def __init__(self, function: Callable[..., object], refs: Sequence[Ref]) -> None:
        self._function = function
        self._refs = refs

    def shown(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self._refs, ()

    def run(self) -> object:
        return self._function(*(chunk.data(view) for chunk, view in self._refs))
