"""The planner's pass for oneDNN: it takes a group's layers, each fused with what follows it.

A group frees each value after its last use, and stops if its results are no longer wanted. Work of
a higher priority can come between two of its calls.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import aarray_engine as engine
from aarray.backends.onednn import (
    integers,
    layers,
    library,
    primitives,
    recognising,
    threads,
    transformer,
)
from aarray.backends.onednn.bounds import SAFE_BOUND, Bounded
from aarray.backends.onednn.library import UnsupportedError
from aarray.backends.onednn.network import (
    Activate,
    Add,
    Attend,
    Convolve,
    Layer,
    Normalise,
    NormaliseRows,
    Pool,
    Project,
    Weigh,
)
from aarray.backends.onednn.queueing import Queue
from aarray.core import fperrors, layouts
from aarray.core.chunk import Chunk, Ref
from aarray.core.layouts import Laid
from aarray.plan import planner

#: The work that may be queued, some 25 ms. It delays the group's release of its inputs.
MAX_QUEUED_WORK = 16384

_failure = attrgetter("failure")

#: What can fuse into each kind of layer, in order.
_FOLLOWERS: dict[type[Layer], tuple[type[Layer], ...]] = {
    Convolve: (Normalise, Add, Activate),
    Normalise: (Add, Activate),
    Project: (Add, Activate),
}


def stages(steps: Sequence[Any], private: Collection[Chunk]) -> Iterable[engine.Stage]:
    for step in steps:
        if step.op is not None and step.op.primitive is not None:
            is_in_network = recognising.may_start(step)
            for chunk in step.reads:
                is_in_network |= chunk.is_from_network
            # Only NumPy reports floating-point problems.
            if is_in_network and library.may_exist() and fperrors.only_warns():
                return _NetworkPlan(steps, private)
    return planner.Plan(steps, private)


class _NetworkPlan(planner.Plan):
    """Its layers share one queue, and one team of threads."""

    __slots__ = ("_session",)

    def __init__(self, steps: Sequence[Any], private: Collection[Chunk]) -> None:
        self._session = _Session()
        super().__init__(_fused(steps, private, self._session), private)

    def __iter__(self) -> Iterator[engine.Stage]:
        with self._session as session:
            in_use: list[Any] = []  # Variables that the group may give up, but for the queue.
            for jobs, run, finished in super().__iter__():
                # Steps that have a failed input are not given to `run`.
                if not isinstance(run, _Stage) or any(map(_failure, run.reads)):
                    session.leave_to_numpy()
                released: list[Any] = []
                if session.queue is None or not session.queue.calls:
                    released, in_use = in_use, []
                (in_use if isinstance(run, _Stage) and run.may_queue else released).extend(finished)
                yield jobs, run, released
                if session.queue is not None and session.queue.error is not None:
                    raise session.queue.error


class _Session(ExitStack):
    """What one run of a plan holds. Whatever is still queued at its end, nobody can read."""

    queue: Queue | None = None

    def find_queue(self) -> Queue | None:
        """At the first layer, which is the one to fail if the library cannot be loaded."""
        if self.queue is None and (loaded := library.current()) is not None:
            self.queue = Queue(self.enter_context(threads.team(loaded)))
            self.callback(setattr, self, "queue", None)
        return self.queue

    def leave_to_numpy(self) -> None:
        """Before steps that may read or write any value."""
        if self.queue is not None:
            self.queue.flush()
            self.queue.bounds.clear()


@dataclass(slots=True)
class _Stage:
    session: _Session
    layer: Layer  # With those that follow it fused in.
    reads: Sequence[Chunk]
    #: Whether it may end with its primitives still queued.
    may_queue: bool

    def __call__(self) -> Any:
        """The errors by position, or None to leave the steps to NumPy."""
        try:
            if (queue := self.session.find_queue()) is None:
                return None
            self._run(queue)
        except UnsupportedError:
            self.session.leave_to_numpy()
            return None
        except Exception as error:
            self.session.leave_to_numpy()  # Queued calls may read the inputs that it releases.
            return {0: error}
        return {}

    def _run(self, queue: Queue) -> None:
        output = self.layer.output
        queue.team.rebalance()
        result, bound = _compute(queue, self.layer)
        queue.work += self.layer.job.work
        if not self.may_queue or queue.work > MAX_QUEUED_WORK:
            queue.flush()
        if result.shape != output.shape or output.exposed or not output.always_queued:
            if result.layout is not None:
                queue.flush()
                result = layouts.converted(output.device.backend, result, None)
            result = Laid(result.buffer.reshape(output.shape), None, output.shape)
        output.install_laid(result)
        if bound < SAFE_BOUND and not output.exposed:
            queue.bounds[output] = bound


def _fused(steps: Sequence[Any], private: Collection[Chunk], session: _Session) -> list[Any]:
    """The steps, with each layer and its followers as one."""
    layer_at = recognising.describe_all(steps)
    users: dict[Chunk, list[int]] = defaultdict(list)
    writers: dict[Chunk, list[int]] = defaultdict(list)
    for position, step in enumerate(steps):
        for chunk in (*step.reads, *step.writes):
            users[chunk].append(position)
        for chunk in step.writes:
            writers[chunk].append(position)

    def follower(start: int, value: Chunk, kind: type[Layer]) -> int | None:
        """The only reader of `value`, if it could run as early as `start`."""
        if value not in private or len(users[value]) != 2:
            return None
        layer = layer_at[position := users[value][1]]
        if layer is None or type(layer) is not kind or (value, None) not in layer.inputs:
            return None
        others = {layer.output, *(chunk for chunk, _ in layer.inputs)} - {value}
        is_clear = all(not start <= at < position for chunk in others for at in writers[chunk])
        return position if is_clear and users[layer.output][0] == position else None

    result: list[Any] = []
    taken = set()
    for start, (step, first) in enumerate(zip(steps, layer_at, strict=True)):
        if start in taken:
            continue
        if first is None or isinstance(first, Add | Activate):
            result.append(step)
            continue
        fused = [first]
        for kind in _FOLLOWERS.get(type(first), ()):
            if (found := follower(start, fused[-1].output, kind)) is not None:
                fused.append(layer_at[found])  # type: ignore[arg-type]
                taken.add(found)
        jobs = [layer.job for layer in fused]
        reads = [chunk for job in jobs for chunk in job.reads]
        writes = [layer.output for layer in fused]
        # Only the group can tell that a private value is late. A profile times each step.
        may_queue = writes[-1] in private and all(job.trace is None for job in jobs)
        stage = _Stage(session, functools.reduce(_joined, fused), reads, may_queue)
        result.append(planner.Fused(jobs, reads, writes, stage))
    return result


def _joined(layer: Any, follower: Any) -> Any:
    """One layer that does the work of both."""
    change: dict[str, Any]
    if isinstance(follower, Normalise):
        norm = follower.filters
        change = {"filters": layer.filters._replace(norm=norm.norm, eps=norm.eps)}
    elif isinstance(follower, Activate):
        change = {"activation": follower.activation}
    else:
        change = {"addend": follower.inputs[follower.inputs[0][0] is layer.output]}
    return replace(layer, output=follower.output, **change)


def _compute(queue: Queue, layer: Layer) -> Bounded:
    if isinstance(layer, Weigh):
        return _weigh(queue, layer)
    if isinstance(layer, Pool):
        source = _bounded(queue, layer.inputs[0])
        arguments = layer.kind, layer.size, layer.motion, layer.target
        return layers.pool(layer.output.device.backend, queue, source, *arguments)
    buffers = [*map(queue.data, layer.inputs)]
    if isinstance(layer, Attend):
        q, k, v, mask = (*buffers, None)[:4]
        result = transformer.attend(queue, q, k, v, mask, layer.scale, layer.by_token)
    else:
        assert isinstance(layer, NormaliseRows)
        x, weight, bias = buffers
        result = transformer.normalise_rows(queue, x, weight, bias, layer.eps)
    return Bounded(Laid(result, None, result.shape))


def _bounded(queue: Queue, ref: Ref) -> Bounded:
    chunk, view = ref
    if view is None:
        return Bounded(chunk.laid(), queue.bounds.get(chunk, math.inf))
    values = queue.data(ref)
    return Bounded(Laid(values, None, values.shape))


def _weigh(queue: Queue, layer: Weigh) -> Bounded:
    filters, addend, activation = layer.filters, layer.addend, layer.activation
    source, output = layer.inputs[0], layer.output
    if isinstance(layer, Project):
        x, values = queue.data(source), addend and queue.data(addend)
        rest = values, activation, layer.may_pack
        if layer.scales is None:
            product, bound = transformer.project(queue, x, filters, *rest)
        else:
            product = integers.project(queue, x, filters, queue.data(layer.scales), *rest)
            bound = math.inf
        result = Bounded(Laid(product, None, output.shape), bound)
    else:
        assert isinstance(layer, Convolve)
        other = None if addend is None else _bounded(queue, addend)
        arguments = filters, layer.motion, output.shape, other, activation
        result = layers.convolve(output.device.backend, queue, _bounded(queue, source), *arguments)
    if activation == primitives.GELU and not result.bound < SAFE_BOUND:
        queue.flush()
        if not result.laid.buffer.max() < math.inf:
            raise UnsupportedError("its gelu overflows on the largest numbers")
    return result
