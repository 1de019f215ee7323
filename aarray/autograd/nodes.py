"""The nodes for an operator and for a write in place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import aarray_engine as engine
from aarray.autograd import graph
from aarray.autograd.accumulator import Accumulator, dense
from aarray.autograd.graph import AccumulatorAt, Edge, Node
from aarray.autograd.subarrays import Subarray
from aarray.core import dtypes, recording
from aarray.core.chunk import Chunk
from aarray.core.geometry import Shape
from aarray.core.gradients import Choice, JointRule, Need, choose
from aarray.core.handle import is_array
from aarray.core.operators import Operator
from aarray.ops import creation
from aarray.ops.elementwise import arithmetic, copying
from aarray.ops.reduce import reductions
from aarray.ops.shape import views

if TYPE_CHECKING:
    from aarray.array import Array


class _Saved:
    """An array that a rule needs. It holds no edge, or a result would keep its own node alive."""

    __slots__ = ("array", "next_write", "version")

    def __init__(self, x: Array) -> None:
        self.array, self.version, self.next_write = graph.twin(x), x.version, x._chunk.watch()

    def restored(self, edge: Edge | None) -> Array:
        """The array, joined to the tape again if the backward pass is being recorded."""
        if edge is None or not recording.active():
            return self.array
        array = graph.twin(self.array)
        if edge.part is not None and array._view is not None and array._view.readonly:
            array = recording.paused(copying.copy, array)  # A frame cannot repeat elements.
        graph.start_track(array, Edge(Node([edge])))
        return array


class Form:
    """The shape, dtype and device that an array's gradient must have."""

    __slots__ = ("_pending", "_settled")

    def __init__(self, x: Array) -> None:
        self._pending = graph.twin(x) if x._shape is None or x._dtype is None else None
        self._settled = x._shape, x._dtype, x._chunk.device

    def get(self) -> tuple[Any, Any, Any]:
        if (x := self._pending) is not None:
            self._settled, self._pending = (x.shape, x.dtype, x.device), None
        return self._settled

    def let_go(self) -> None:
        """Stop keeping the array alive, if its shape has become known."""
        if self._pending is not None and self._pending._chunk.buffer is not None:
            self.get()

    @property
    def is_index(self) -> bool:
        """It waits for a dtype that is still to come, but not for a shape."""
        dtype = self._settled[1] if self._pending is None else self._pending.dtype
        return dtypes.kind(dtype) in "biu"

    def zeros(self) -> Array:
        shape, dtype, device = self.get()
        return creation.zeros(shape, dtype, device=device.results)

    def fit(self, gradient: Array) -> Array:
        shape, dtype, device = self.get()
        if gradient.shape != shape:
            extra = gradient.ndim - len(shape)
            lengths = zip(gradient.shape[::-1], shape[::-1], strict=False)
            axes = [*range(extra), *(-1 - i for i, (n, m) in enumerate(lengths) if m == 1 != n)]
            if axes:
                gradient = reductions.sum(gradient, axes, keepdims=True)
            if extra > 0:
                gradient = views.reshape(gradient, gradient.shape[extra:])
            if gradient.shape != shape:
                gradient = views.broadcast_to(gradient, shape)
        if gradient.dtype != dtype or gradient.device.results is not device.results:
            if dtypes.kind(gradient.dtype) == "c" != dtypes.kind(dtype):
                gradient = arithmetic.real(gradient)
            gradient = copying.astype(gradient, dtype, copy=False, device=device.results)
        return gradient


class _Shapes(Sequence[Shape]):
    """Waits only for the shapes that a rule reads."""

    def __init__(self, forms: Sequence[Form | None]) -> None:
        self._forms = forms

    def __len__(self) -> int:
        return len(self._forms)

    def __getitem__(self, position: Any) -> Any:
        form = self._forms[position]
        return _Shapes(form) if isinstance(position, slice) else form.get()[0] if form else ()


class Applied(Node):
    """An operator that has rules.

    It is made before the operation, so that a write from another thread in between is noticed.
    """

    __slots__ = (
        "_forms",
        "_inputs",
        "_op",
        "_parameters",
        "_results",
        "_site",
        "_transposed",
        "_ys",
    )

    def __init__(
        self,
        op: Operator,
        inputs: Sequence[Any],
        edges: Sequence[Edge | None],
        parameters: Mapping[str, Any],
        overwritten: Chunk | None,
    ) -> None:
        super().__init__(edges)
        self._op, self._site = op, engine.submitted_at()
        choice = choose(op.grad, [edge is not None for edge in edges])
        needs = choice.needs
        self._forms = [Form(x) if is_array(x) else None for x in inputs]
        self._parameters = parameters
        self._transposed = [*map(_is_transposed, inputs)] if Need.TRANSPOSED in needs else None
        self._inputs: dict[int, Any] | None = {}
        for position in self._positions(choice):
            x = inputs[position]
            if is_array(x) and x._chunk is overwritten:
                x = recording.paused(copying.copy, x)
            self._inputs[position] = _Saved(x) if is_array(x) else x
        self._ys: list[_Saved] | None = [] if Need.Y in needs else None

    def note_results(self, results: Sequence[Array]) -> None:
        self._results = [*map(Form, results)] if len(results) > 1 else None
        for form in self._forms:
            if form:
                form.let_go()
        if self._ys is not None:
            self._ys = [*map(_Saved, results)]

    def _positions(self, choice: Choice) -> Iterable[int]:
        if Need.INPUTS in choice.needs:
            return range(len(self.edges))
        if Need.INDICES in choice.needs:
            return {*choice.positions, *self._index_positions()}
        return choice.positions

    def _index_positions(self) -> list[int]:
        forms = enumerate(self._forms)
        return [at for at, form in forms if form and form.is_index]

    def check(self, wanted: Sequence[bool]) -> None:
        self._check(choose(self._op.grad, wanted))

    def _check(self, choice: Choice) -> None:
        positions = self._positions(choice)
        if self._inputs is None:
            if positions or Need.Y in choice.needs:
                raise engine.AarrayError(
                    f"backward: an earlier pass released what {self} needs. "
                    "Give that pass retain_graph=True."
                )
            return
        for position in positions:
            self._require_unchanged("an input", self._inputs[position])
        for y in (Need.Y in choice.needs and self._ys) or ():
            self._require_unchanged("its result", y)

    def _require_unchanged(self, what: str, saved: object) -> None:
        if isinstance(saved, _Saved) and saved.array.version != saved.version:
            raise engine.AarrayError(
                f"backward: {self} needs {what}, which was overwritten at "
                f"{saved.next_write}. Write to a copy, or after the backward pass."
            )

    def backward(
        self, gradients: dict[int, Array], wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        choice = choose(self._op.grad, wanted)
        g = self._head(gradients)
        values = {need: self._value(need, wanted) for need in choice.needs}
        found: Any = [
            rule and rule.function(g, *[values[need] for need in rule.needs], **self._parameters)
            for rule in choice.rules
        ]
        self._check(choice)  # Again, since another thread may have written before the rules read.
        if isinstance(self._op.grad, JointRule):
            found = found[0]
        return [
            form.fit(gradient) if want and form and gradient is not None else None
            for form, gradient, want in zip(self._forms, found, wanted, strict=False)
        ]

    def _head(self, gradients: dict[int, Array]) -> Array | list[Array]:
        if not self._results:
            return gradients[0]
        return [gradients[i] if i in gradients else f.zeros() for i, f in enumerate(self._results)]

    def _value(self, need: Need, wanted: Sequence[bool]) -> Any:
        match need:
            case Need.Y:
                ys = [y.restored(Edge(self, index)) for index, y in enumerate(self._ys or ())]
                return ys if self._results else ys[0]
            case Need.INPUTS:
                return [*map(self._input, range(len(self.edges)))]
            case Need.INDICES:
                return [*map(self._input, self._index_positions())]
            case Need.SHAPES:
                return _Shapes(self._forms)
            case Need.WANTED:
                return wanted
            case Need.TRANSPOSED:
                return self._transposed
        return self._input(need)

    def _input(self, position: int) -> Any:
        assert self._inputs is not None
        kept = self._inputs[position]
        return kept.restored(self.edges[position]) if isinstance(kept, _Saved) else kept

    def release(self) -> None:
        self._inputs, self._ys = None, []

    def __str__(self) -> str:
        return f"{self._op.name}, called at {engine.where(self._site)},"


def _is_transposed(x: Any) -> bool:
    view = x._view if is_array(x) and x.stype == "default" else None
    return view is not None and len(view.shape) > 1 and view.strides[-1] > view.strides[-2] > 0


class Written(Node):
    """A value written over a frame, or over a part of it, or added to it."""

    __slots__ = ("_accumulates", "_form", "_part")

    def __init__(
        self,
        earlier: Edge | None,
        source: Edge | None,
        form: Form | None,
        part: Subarray | None,
        accumulates: bool,
    ) -> None:
        super().__init__((earlier, source))
        self._form, self._part, self._accumulates = form, part, accumulates

    def propagate(
        self, sums: dict[int, Accumulator], wanted: Sequence[bool], sum_at: AccumulatorAt
    ) -> None:
        earlier, source = self.edges
        total, part = sums[0], self._part
        written = dense(total.total()) if part is None else total.writable(part)
        if earlier is not None and wanted[0]:
            inside = written
            if part is not None and wanted[1]:
                written = copying.copy(inside)  # Earlier writes will change the total in place.
            if not self._accumulates:
                inside.fill(0)
            sum_at(earlier).merge(total)
        if source is not None and self._form and wanted[1]:
            sum_at(source).add(self._form.fit(written), source.part)
