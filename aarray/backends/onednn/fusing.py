"""The planner's pass for oneDNN: it takes a group's layers, each fused with what follows it."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import aarray_engine as engine
from aarray.backends.onednn import layers, library, primitives, recognising, threads, transformer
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
)
from aarray.backends.onednn.threads import Team
from aarray.core import fperrors, layouts
from aarray.core.chunk import Chunk
from aarray.core.layouts import Laid
from aarray.plan import planner

#: What can fuse into each kind of layer, in order.
_FOLLOWERS: dict[type[Layer], tuple[type[Layer], ...]] = {
    Convolve: (Normalise, Add, Activate),
    Normalise: (Add, Activate),
    Project: (Add, Activate),
}


def stages(steps: Sequence[Any], private: Collection[Chunk]) -> Iterable[engine.Stage]:
    for step in steps:
        if step.op is not None and step.op.primitive is not None:
            is_in_network = step.op.primitive in recognising.STARTS
            for chunk in step.reads:
                is_in_network |= chunk.is_from_network
            # Only NumPy reports floating-point problems.
            if is_in_network and library.may_exist() and fperrors.only_warns():
                return _NetworkPlan(steps, private)
    return planner.Plan(steps, private)


class _NetworkPlan(planner.Plan):
    """Its layers share one team of threads."""

    __slots__ = ("_teams",)

    def __init__(self, steps: Sequence[Any], private: Collection[Chunk]) -> None:
        self._teams = _Teams()
        super().__init__(_fused(steps, private, self._teams.find), private)

    def __iter__(self) -> Iterator[engine.Stage]:
        with self._teams:
            self._teams.entered.clear()
            yield from super().__iter__()


class _Teams(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.entered: list[Team] = []

    def find(self) -> Team | None:
        """At the first layer, which is the one to fail if the library cannot be loaded."""
        if not self.entered and (loaded := library.current()) is not None:
            self.entered.append(self.enter_context(threads.team(loaded)))
        return self.entered[0] if self.entered else None


def _fused(
    steps: Sequence[Any], private: Collection[Chunk], team: Callable[[], Team | None]
) -> list[Any]:
    """The steps, with each layer and its followers as one."""
    layer_at = [*map(recognising.describe, steps)]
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
        result.append(planner.Fused(jobs, reads, writes, partial(_run, team, fused)))
    return result


def _run(find_team: Callable[[], Team | None], group: Sequence[Layer]) -> Any:
    """The errors by position, or None to leave the steps to NumPy."""
    output = group[-1].output
    try:
        if (team := find_team()) is None:
            return None
        team.rebalance()
        result = _compute(team, group)
        if result.shape != output.shape or output.exposed or not output.always_queued:
            if result.layout is not None:
                result = layouts.converted(output.device.backend, result, None)
            result = Laid(result.buffer.reshape(output.shape), None, output.shape)
        output.install_laid(result)
    except UnsupportedError:
        return None
    except Exception as error:
        return {0: error}
    return {}


def _compute(team: Team, group: Sequence[Layer]) -> Laid:
    """The last step's value. Those after the first are fused into it."""
    first = group[0]
    backend, (chunk, view) = first.output.device.backend, first.inputs[0]
    if isinstance(first, Convolve | Project):
        return _weigh(team, first, group)
    if isinstance(first, Pool):
        arguments = first.kind, first.size, first.motion, first.target
        return layers.pool(backend, team, chunk.laid(view), *arguments)
    buffers = [chunk.data(view) for chunk, view in first.inputs]
    if isinstance(first, Attend):
        q, k, v, mask = (*buffers, None)[:4]
        result = transformer.attend(team, q, k, v, mask, first.scale, first.by_token)
    else:
        assert isinstance(first, NormaliseRows)
        x, weight, bias = buffers
        result = transformer.normalise_rows(team, x, weight, bias, first.eps)
    return Laid(result, None, result.shape)


def _weigh(team: Team, first: Convolve | Project, group: Sequence[Layer]) -> Laid:
    filters, addend, activation = first.filters, None, 0
    for before, step in itertools.pairwise(group):
        if isinstance(step, Normalise):
            filters = filters._replace(norm=step.filters.norm, eps=step.filters.eps)
        elif isinstance(step, Activate):
            activation = step.activation
        else:
            addend = step.inputs[step.inputs[0][0] is before.output][0]
    (chunk, view), shape = first.inputs[0], first.output.shape
    if isinstance(first, Project):
        values = None if addend is None else addend.data(None)
        product = transformer.project(team, chunk.data(view), filters, values, activation)
        result = Laid(product, None, shape)
    else:
        other = None if addend is None else addend.laid()
        arguments = filters, first.motion, shape, other, activation
        result = layers.convolve(first.output.device.backend, team, chunk.laid(view), *arguments)
    if activation == primitives.GELU and not result.buffer.max() < math.inf:
        raise UnsupportedError("its gelu overflows on the largest numbers")
    return result
