"""Finds the elementwise steps of a group that can run as one chain, and what each must store."""

from __future__ import annotations

from typing import Any, NamedTuple

from aarray.core.elementwise import MAX_ROW
from aarray.core.geometry import Shape
from aarray.core.operators import Program, Signature, Step


class Structure(NamedTuple):
    """A group, with numbers in place of its arrays. A slot is a scalar, or a view of a chunk."""

    #: For a step that can fuse: its signature, shape, result's layout, and slots with the target
    #: last. For any other: the chunks that it reads, and those that it writes.
    steps: tuple[Any, ...]
    owners: tuple[int | None, ...]  # Each slot's chunk.
    states: tuple[tuple[bool, bool], ...]  # Whether each chunk is new, and whether it is private.
    can_raise: bool  # Whether a floating-point problem can fail a step.


class PlannedStage(NamedTuple):
    positions: tuple[int, ...]  # Of its steps in the group.
    program: Program | None  # For a chain. Its slots are left empty.
    slots: tuple[int | None, ...]  # The group's slot for each of those, or None if it is unstored.
    finished: tuple[int, ...]  # The chunks that no later stage uses,
    freed: tuple[int, ...]  # and those of them that nobody else will.


def plan(structure: Structure) -> tuple[PlannedStage, ...]:
    """Each step joins a chain that comes after all that it depends on, or else starts a stage."""
    chains: list[_Chain | None] = []
    members: list[list[int]] = []
    last_write: dict[int, int] = {}
    users: dict[int, set[int]] = {}  # The stages that use each chunk.
    for position, step in enumerate(structure.steps):
        reads, writes = _chunks(structure, step)
        after = [last_write[chunk] for chunk in reads if chunk in last_write]
        after += (stage for chunk in writes for stage in users.get(chunk, ()))
        # A chain cannot skip the steps after one that fails, and `recover` needs the old value.
        is_new = all(structure.states[chunk][0] and chunk not in users for chunk in writes)
        can_fuse = len(step) == 4 and (is_new or not structure.can_raise)
        # Beside its inputs, they need not be stored. Failing that, its reader is yet to come.
        first = max(after, default=0)
        candidates = [first] * bool(after) + [*reversed(range(first, len(chains)))]
        fitting = (at for at in candidates if (chain := chains[at]) and chain.add(*step))
        stage = next(fitting, len(chains)) if can_fuse else len(chains)
        if stage == len(chains):
            chain = _Chain(structure.owners, *step[1:3]) if can_fuse else None
            chains.append(chain if chain and chain.add(*step) else None)
            members.append([])
        members[stage].append(position)
        last_write.update(dict.fromkeys(writes, stage))
        for chunk in (*reads, *writes):
            users.setdefault(chunk, set()).add(stage)

    unstored = {
        chunk
        for chunk, stages in users.items()
        if len(stages) == 1 and all(structure.states[chunk])
    }
    planned = []
    for stage, (chain, positions) in enumerate(zip(chains, members, strict=True)):
        finished = tuple(chunk for chunk, stages in users.items() if max(stages) == stage)
        freed = tuple(chunk for chunk in finished if structure.states[chunk][1])
        program, slots = (None, ()) if chain is None else chain.program(unstored)
        planned.append(PlannedStage(tuple(positions), program, slots, finished, freed))
    return tuple(planned)


def _chunks(structure: Structure, step: Any) -> tuple[list[int], list[int]]:
    """Those that the step reads, and those that it writes."""
    if len(step) == 2:
        return [*step[0]], [*step[1]]
    *reads, write = (chunk for at in step[3] if (chunk := structure.owners[at]) is not None)
    return reads, [write]


def _family(shape: Shape) -> Shape:
    """Equal for shapes that may share a chain: rows, and columns with one element for each."""
    return (*shape[:-1], 1) if len(shape) > 1 and 0 < shape[-1] <= MAX_ROW else shape


class _Chain:
    """Steps that can run tile by tile. Their results share a layout."""

    def __init__(self, owners: tuple[int | None, ...], shape: Shape, layout: object) -> None:
        self._owners, self._shape, self._layout = owners, shape, layout
        self._steps: list[Step] = []
        self._slots: dict[int, int] = {}  # From the group's numbers to the program's.
        self._written: set[int | None] = set()
        self._totals: set[int | None] = set()  # Of whole vectors: known only at the chain's end.
        self._columns: dict[int, None] = {}  # The written slots whose last axis has length 1.

    def add(
        self, signature: Signature, shape: Shape, layout: object, slots: tuple[int, ...]
    ) -> bool:
        """Take the step, or refuse it and change nothing."""
        is_column = shape[-1:] == (1,)
        if (
            layout != self._layout
            or _family(shape) != _family(self._shape)
            or (shape != self._shape and not is_column and self._shape[-1] != 1)
            or not self._totals.isdisjoint(self._owners[at] for at in slots)
            or not self._keeps_elements_apart(slots)
        ):
            return False
        if not is_column:
            self._shape = shape
        *inputs, output = (self._slots.setdefault(at, len(self._slots)) for at in slots)
        self._steps.append(Step(signature, tuple(inputs), output))
        self._written.add(target := self._owners[slots[-1]])
        if signature.op.folds and len(shape) == 1:
            self._totals.add(target)
        if is_column or signature.op.folds:
            self._columns[output] = None
        return True

    def _keeps_elements_apart(self, slots: tuple[int, ...]) -> bool:
        """Tiles run in any order, so a chunk that is written must be seen in one way only."""
        written = {*self._written, self._owners[slots[-1]]}
        return sum(self._owners[at] in written for at in {*self._slots, *slots}) == len(written)

    def program(self, unstored: set[int]) -> tuple[Program, tuple[int | None, ...]]:
        narrow = () if self._shape[-1:] == (1,) else tuple(self._columns)
        slots = tuple(None if self._owners[at] in unstored else at for at in self._slots)
        return Program(self._shape, tuple(self._steps), (), narrow), slots
