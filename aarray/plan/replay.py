"""One call of a compiled function: inline, as one step of a group, or step by step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import aarray_engine as engine
from aarray.core import fperrors, host, submission
from aarray.core.capture import Deferred, RuntimeScalar
from aarray.core.chunk import Chunk, Placeholder
from aarray.core.handle import array_of, view_of
from aarray.core.layouts import Laid
from aarray.core.settings import settings
from aarray.plan.arguments import Arguments, mapped
from aarray.plan.graph import Graph, Returned, moved, rebound
from aarray.plan.planner import Plan

if TYPE_CHECKING:
    from aarray.array import Array

_MAX_IDLE = 4


def call(graph: Graph, arguments: Arguments) -> Any:
    """Give the call its place in line, and return the function's result."""
    scalars = arguments.scalars
    copies = [_copy(graph, chunk, getter, scalars) for chunk, getter in graph.foreign.items()]
    job = _Replay()
    job.graph, job.arguments, job.has_failed = graph, arguments, False
    job.copies, job.may_wait = [x._chunk for x in copies], graph.may_wait
    job.values = [getter(scalars) for getter in graph.getters]

    # A copy may be returned, and then written before the call has read it.
    reads, read_sets = [*arguments.chunks, *graph.reads, *job.copies], graph.read_sets
    writes = graph.writes
    if graph.written_inputs:
        inputs = job.inputs()
        writes = writes + [inputs[at] for at in graph.written_inputs]
        reads += inputs[len(arguments.chunks) : len(inputs) - len(copies)]
    elif arguments.frozen:
        read_sets = read_sets + [each._summarised()[2] for each in arguments.frozen]

    results = job.new_results()
    if not graph.steps:
        pass
    elif engine.needs_single_steps(reads, writes, read_sets):
        copy_context().run(_step_by_step, job, [*results, *copies])
    elif not (graph.is_pure and not read_sets and _ran_inline(job, reads)):
        if job.has_failed:
            results = job.new_results()
        # An array that the call writes is alive here, and its keep-alive must stay with it.
        outputs = [*results, *copies, *arguments.arrays, *_frozen_arrays(graph, arguments)]
        written = {x._chunk: x for x in outputs if x._chunk in writes or x._chunk in job.results}
        others = [chunk for chunk in writes if chunk not in written]
        droppable = not any(chunk.exposed for chunk in others)
        submission.record(
            graph.name,
            job,
            reads,
            [*written.values()],
            graph.work,
            # With a family, its group stays open for the read that usually follows.
            family=None if graph.may_wait else object(),
            droppable=droppable,
            others=others,
            read_sets=read_sets,
        )
    if type(graph.result) is Returned and results and graph.result.view is None:
        return results[0]
    return _result(job, arguments, [*results, *copies])


def _copy(graph: Graph, template: Chunk, getter: Any, scalars: list[float]) -> Array:
    value = template.buffer if getter is None else getter(scalars)
    return host.copied(graph.name, value, template.dtype, template.device)


def _frozen_arrays(graph: Graph, arguments: Arguments) -> Iterable[Array]:
    return [x for each in arguments.frozen for x in each.values()] if graph.written_inputs else ()


def _ran_inline(job: _Replay, reads: list[Chunk]) -> bool:
    graph = job.graph
    if not (graph.work <= 1 or engine.affords(graph.work)):
        return False
    return engine.run_now(graph.name, job.try_now, (), reads, job.results) and not job.has_failed


def _step_by_step(job: _Replay, made: list[Array]) -> None:
    """The arrays in `made` may be returned, so it is they that must keep their writes wanted."""
    graph, arguments = job.graph, job.arguments
    chunks = job.real_chunks()
    chunks.update((template, (_like(template, Chunk), None)) for template in graph.private)
    given = (*arguments.arrays, *_frozen_arrays(graph, arguments), *made)
    arrays = {x._chunk: x for x in given}
    steps = rebound(graph.steps, chunks, lambda deferred, _: job.values[deferred.position])
    own = {chunks[template][0] for template in graph.private}
    last_use = {chunk: step for step in steps for chunk in (*step.reads, *step.writes)}
    outer = fperrors.state()
    with engine.admitted(graph.name):
        for step, modes in zip(steps, graph.modes, strict=True):
            fperrors.errstate.set(outer if modes is graph.outer_modes else modes)
            for chunk in own.intersection(step.writes).difference(arrays):
                arrays[chunk] = array_of(chunk)
            outputs = [arrays[chunk] for chunk in step.writes if chunk in arrays]
            others = [chunk for chunk in step.writes if chunk not in arrays]
            how = {"others": others, "droppable": not others, "site": step.site}
            reads, writes = step.reads, step.writes
            submission.record(step.name, step, reads, outputs, step.work, step.family, **how)
            for chunk in own.intersection((*reads, *writes)):
                if last_use[chunk] is step:
                    arrays.pop(chunk, None)


def _result(job: _Replay, arguments: Arguments, made: list[Array]) -> Any:
    chunks = job.real_chunks()
    frozen = (x for each in arguments.frozen for x in each.values())
    bases: dict[Chunk, Array] = {}
    built: dict[Returned, Array] = {}

    def array(leaf: Returned) -> Array:
        if leaf.argument is not None:
            return arguments.arrays[leaf.argument]
        chunk, view = moved((leaf.chunk, leaf.view), chunks)
        if not bases:
            bases.update((x._chunk, x) for x in (*frozen, *arguments.arrays, *made))
        base = bases[chunk]
        if view is None and base._view is None:
            return base
        return view_of(base, view or array_of(chunk)._geometry())

    def build(value: Any) -> Any:
        if type(value) is Returned:
            if value not in built:
                built[value] = array(value)
            return built[value]
        if type(value) is RuntimeScalar:
            return value.evaluate(arguments.scalars)
        return value.copy() if isinstance(value, np.ndarray) else mapped(value, build)

    return build(job.graph.result)


def _like(template: Chunk, kind: Any) -> Any:
    chunk = kind(template.shape, template.dtype, template.device)
    chunk.exposed = template.exposed
    if template.always_queued:
        chunk.start_in(template.planned)
    return chunk


def _allocate(chunk: Chunk) -> None:
    chunk.laid()


class _Replay(submission.ArrayJob):
    __slots__ = ("arguments", "copies", "graph", "has_failed", "may_wait", "results", "values")

    knows_layouts = has_steps = True
    graph: Graph
    arguments: Arguments
    copies: list[Chunk]  # Of the foreign values.
    values: list[Any]  # Those that were deferred.
    results: list[Chunk]
    has_failed: bool

    def new_results(self) -> list[Array]:
        self.results = [_like(template, Chunk) for template in self.graph.results]
        return [*map(array_of, self.results)]

    def inputs(self) -> list[Chunk]:
        return self.arguments.all_chunks() + self.copies

    def real_chunks(self) -> dict[Chunk, tuple[Chunk, int | None]]:
        """For the templates of its inputs and results, as `rebound` takes them."""
        graph, offsets = self.graph, self.arguments.offsets
        found: dict[Chunk, tuple[Chunk, int | None]] = {
            template: (chunk, None if start is None else offsets[chunk] + start)
            for (template, start), chunk in zip(graph.inputs, self.inputs(), strict=True)
        }
        found.update(zip(graph.results, zip(self.results, itertools.repeat(None)), strict=True))
        return found

    def try_now(self) -> None:
        """A step that fails leaves the whole call to the engine, which knows what that marks."""
        try:
            copy_context().run(self._run_all)
        except Exception:
            self.has_failed = True

    def _run_all(self) -> None:
        for steps, run, _ in self.stages():
            errors = None if run is None else run()
            if errors:
                raise errors.popitem()[1]
            for step in steps if errors is None else ():
                step.run()
        for chunk in self.results:
            chunk.intact = True

    def stages(self) -> Generator[engine.Stage, None, None]:
        graph, outer = self.graph, fperrors.state()
        inputs, has_ended = self.inputs(), False
        for at in graph.written_inputs:
            if inputs[at].buffer is None:  # It has failed. The plan is for arrays with memory.
                yield (), partial(_allocate, inputs[at]), ()
        try:
            instance = graph.idle.pop()
        except IndexError:
            instance = _Instance(graph)
        instance.bind(inputs, self.arguments.offsets, self.values)
        try:
            for modes, plan in instance.plans():
                if modes is not graph.outer_modes:
                    fperrors.errstate.set(modes)
                if (improve := instance.improvers.get(id(plan))) and improve():
                    del instance.improvers[id(plan)]
                yield from plan
                if modes is not graph.outer_modes:
                    fperrors.errstate.set(outer)
            has_ended = True
        finally:
            if instance.unbind(inputs, self.results) and has_ended and len(graph.idle) < _MAX_IDLE:
                graph.idle.append(instance)


class _Instance:
    """A graph's steps on placeholders, with their plan. It serves one call at a time."""

    def __init__(self, graph: Graph) -> None:
        templates = [*(each.template for each in graph.inputs), *graph.results, *graph.private]
        twins = {template: _like(template, Placeholder) for template in templates}
        for twin in twins.values():
            twin.bound = None
        self._inputs = [(twins[template], start) for template, start in graph.inputs]
        self._written = graph.written_inputs
        self._results = [twins[template] for template in graph.results]
        self._private = [twins[template] for template in graph.private]
        #: Those whose shape, dtype or layout a run decides.
        self._undecided = [
            (twin, template)
            for template, twin in twins.items()
            if template.always_queued or template.shape is None or template.dtype is None
        ]
        self._scalars: list[tuple[Any, int]] = []
        self._parameters: list[tuple[dict[str, Any], str, int]] = []
        steps = rebound(graph.steps, {t: (twin, None) for t, twin in twins.items()}, self._supply)
        runs = itertools.groupby(zip(steps, graph.modes, strict=True), lambda pair: pair[1])
        self._runs = [(modes, [step for step, _ in run]) for modes, run in runs]
        self._outer_modes = graph.outer_modes
        self._plans: dict[object, list[tuple[object, Iterable[engine.Stage]]]] = {}
        #: By id, for each plan that its back end may yet improve. See `Backend.improver`.
        self.improvers: dict[int, Callable[[], bool]] = {}

    def _supply(self, deferred: Deferred, within: Any) -> Any:
        if deferred.dtype is None:
            self._parameters.append((*within, deferred.position))  # type: ignore[arg-type]
            return None
        self._scalars.append((buffer := np.zeros((), deferred.dtype), deferred.position))
        return buffer

    def plans(self) -> list[tuple[object, Iterable[engine.Stage]]]:
        """One for each run of steps that share an `np.errstate`."""
        key = fperrors.filters_raise(), settings.onednn, settings.jit
        if key not in self._plans:
            last = {c: run for _, run in self._runs for x in run for c in (*x.reads, *x.writes)}
            plans = []
            for modes, steps in self._runs:
                private = {chunk for chunk in self._private if last[chunk] is steps}
                context = copy_context()
                if modes is not self._outer_modes:
                    context.run(fperrors.errstate.set, modes)
                plans.append((modes, plan := context.run(steps[0].plan, steps, private)))
                if isinstance(plan, Plan) and steps[0].writes:
                    self.improvers[id(plan)] = steps[0].writes[0].device.backend.improver(plan)
            self._plans[key] = plans
        return self._plans[key]

    def bind(self, chunks: list[Chunk], offsets: dict[Chunk, int], values: list[Any]) -> None:
        for (twin, start), chunk in zip(self._inputs, chunks, strict=True):
            buffer, offset = chunk.buffer, 0
            if start is not None:
                offset = offsets[chunk] + start
                buffer = None if buffer is None else buffer.reshape(-1).view(np.uint8)[offset:]
            twin.buffer, twin.bound = buffer, (chunk, offset)
            twin.failure, twin.intact = chunk.failure, chunk.intact
            twin.layout = twin.planned = chunk.layout
        for buffer, position in self._scalars:
            buffer[()] = values[position]
        for parameters, name, position in self._parameters:
            parameters[name] = values[position]

    def unbind(self, chunks: list[Chunk], results: list[Chunk]) -> bool:
        """Pass the outcome on to the call's own chunks. Returns whether it can serve another."""
        written = [(*self._inputs[at], chunks[at]) for at in self._written]
        for twin, start, chunk in (*written, *zip(self._results, itertools.repeat(None), results)):
            chunk.failure, chunk.intact = twin.failure, twin.intact
            if start is None and twin.buffer is not None and twin.buffer is not chunk.buffer:
                chunk.install_laid(Laid(twin.buffer, twin.layout, twin.shape))
        for twin in self._results:
            twin.buffer, twin.intact = None, False
        for twin, _ in self._inputs:
            twin.buffer = twin.bound = twin.failure = None
        for twin, template in self._undecided:
            twin.shape, twin.dtype = template.shape, template.dtype
            twin.planned, twin.layout = template.planned, template.layout
        return not any(twin.failure for twin in (*self._results, *self._private))
