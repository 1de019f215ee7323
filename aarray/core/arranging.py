"""Elementwise work on chunks that have layouts: the result's layout, and the buffers to run on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from aarray.core import layouts
from aarray.core.chunk import UNDECIDED, Ref
from aarray.core.devices import Backend, Buffer
from aarray.core.fperrors import Problems
from aarray.core.geometry import Shape
from aarray.core.layouts import Layout
from aarray.core.operators import Program, Signature


def _full(operands: Iterable[Any], shape: Shape) -> list[Ref]:
    """The operands that are not broadcast. Only they have a say in the result's layout."""
    return [x for x in operands if type(x) is tuple and (x[1] or x[0]).shape == shape]


def inherit(ref: Ref, operands: Sequence[Any]) -> None:
    """At the call: give a new chunk the layout that its operands will share."""
    target, seen = ref
    if seen is not None or target.always_queued or target.exposed:
        return
    plans = {None if view else chunk.planned for chunk, view in _full(operands, target.shape)}
    if UNDECIDED in plans:
        target.start_in(UNDECIDED)
    elif len(plans) == 1 and None not in plans:
        target.start_in(plans.pop())


def decide(target: Ref, operands: Sequence[Any]) -> Layout | None:
    """In its turn: the target's layout, which now follows the operands' if it was undecided."""
    chunk, view = target
    if chunk.is_undecided():
        found = {None if v else c.layout for c, v in _full(operands, chunk.shape)}
        chunk.decide(found.pop() if len(found) == 1 and view is None else None)
    return chunk.layout


def _is_exact_copy(signature: Signature) -> bool:
    is_copy = signature.op.kernel is None and not signature.accumulates
    return is_copy and signature.operands == (signature.stored,)


def by_pieces(backend: Backend, layout: Layout, shape: Shape, slots: Sequence[Any]) -> list[Any]:
    """For each piece, its shape and the slots' buffers in physical order. None touches padding.

    A slot is a `Ref`, a buffer or None. One that is written must be a whole chunk in `layout`.
    """
    pieces = layouts.pieces(layout, shape)
    columns: list[list[Any]] = [[] for _ in pieces]
    for slot in slots:
        if type(slot) is tuple:
            chunk, view = slot
            if view is None and chunk.layout == layout and chunk.shape == shape:
                buffer = chunk.laid().buffer
                for column, piece in zip(columns, pieces, strict=True):
                    column.append(buffer[piece.physical])
                continue
            slot = chunk.data(view)
        values = backend.xp.broadcast_to(slot, shape) if slot is not None and slot.ndim else None
        for column, piece in zip(columns, pieces, strict=True):
            column.append(slot if values is None else piece.of_plain(values))
    shapes = [tuple(piece.split[axis] for axis in piece.axes) for piece in pieces]
    return list(zip(shapes, columns, strict=True))


def run(backend: Backend, layout: Layout | None, program: Program) -> Problems:
    """Run a program whose slots are `Ref`s, buffers or None, and whose outputs have `layout`."""
    shape, steps, slots, narrow = program
    if len(steps) == 1 and _is_exact_copy(steps[0].signature):
        source, target = slots[steps[0].inputs[0]], slots[steps[0].output]
        is_whole = target and target[1] is None and _full([source], shape)
        if is_whole and (layout or source[0].layout) and source[0] is not target[0]:
            backend.reorder(target[0].laid(), source[0].laid(source[1]))
            return []
    if layout is None:
        buffers = [x[0].data(x[1]) if type(x) is tuple else x for x in slots]
        return backend.run_program(Program(shape, steps, buffers, narrow))
    outputs: dict[int, Ref] = {at: slots[at] for _, _, at in steps if slots[at] is not None}
    if not narrow and all(view is None and c.shape == shape for c, view in outputs.values()):
        parts = by_pieces(backend, layout, shape, slots)
        programs = (Program(size, steps, buffers) for size, buffers in parts)
        return [problem for part in programs for problem in backend.run_program(part)]
    with ExitStack() as stack:

        def buffer(at: int, slot: Any) -> Buffer | None:
            if type(slot) is not tuple:
                return slot
            chunk, view = slot
            return stack.enter_context(chunk.writing(view)) if at in outputs else chunk.data(view)

        buffers = [buffer(at, slot) for at, slot in enumerate(slots)]
        return backend.run_program(Program(shape, steps, buffers, narrow))
