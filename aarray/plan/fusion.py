"""Finds the elementwise steps of a group that can run as one chain, and what each must store.

A step goes into a chain of its shape that comes after everything the step depends on. At most two
stored temporaries move ahead of their turn into one chain. A `sum`, `mean`, `max` or `min` of rows
of real floats joins a chain too, as do operations on its result. The total of a vector ends one.

A step runs alone if its output overlaps an input at other positions, if it writes shared memory, or
if its values can make it raise. So do the steps of a chain that has a failed input, or whose
results prove to have different layouts. Nothing fuses if `np.errstate` asks for more than warnings,
and no write to an existing array does if a filter turns those warnings into errors.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from aarray.core.elementwise import MAX_ROW
from aarray.core.geometry import Shape
from aarray.core.operators import Program, Step

Numbers = tuple[int, ...]
_MAX_STORED_EARLY = 2


class Structure(NamedTuple):
    """A group, with numbers in place of its arrays. The steps' operands are listed in order.

    A slot is a scalar or a view of a chunk. Slots and chunks are numbered by their first operand.
    """

    #: For a step that can fuse, whose target is its last operand: its signature, its shape, its
    #: result's layout, and whether that is new. For any other: how many chunks it reads and writes.
    steps: tuple[Any, ...]
    slots: tuple[int, ...]  # Of each operand,
    chunks: tuple[int, ...]  # its chunk, which is -1 for a scalar,
    private: bytes  # and whether only the group can ever read that.
    can_raise: bool  # Whether a floating-point problem can fail a step.


class PlannedStage(NamedTuple):
    positions: tuple[int, ...]  # Of its steps in the group.
    program: Program | None  # For a chain. Its slots are left empty.
    #: Picks those slots from the operands, after which stands a None for what is not stored.
    pick: Any
    finished: tuple[int, ...]  # The chunks that no later stage uses,
    freed: tuple[int, ...]  # and those of them that nobody else will.


class _Placement(NamedTuple):
    stages: list[tuple[_Chain | None, list[int]]]
    users: dict[int, set[int]]  # The stages that use each chunk.
    new: set[int]  # The chunks that steps which can fuse make.
    #: Each step that makes a temporary ahead of its turn: its position, stage and chunk.
    moved: list[tuple[int, int, int]]


def plan(structure: Structure) -> tuple[PlannedStage, ...]:
    in_order: set[int] = set()
    while True:
        stages, users, new, moved = _place(structure, in_order)
        # Made early and then stored, the temporaries of a whole loop would exist at once.
        stored: dict[int, list[int]] = {}
        for position, stage, chunk in moved:
            if len(users[chunk]) > 1:
                stored.setdefault(stage, []).append(position)
        excess = {at for positions in stored.values() for at in positions[_MAX_STORED_EARLY:]}
        if not excess:
            break
        # The temporaries that such a step reads stay with it.
        steps, early = [*_steps(structure)], {chunk: at for at, _, chunk in reversed(moved)}
        for position, _, _ in reversed(moved):
            if position in excess:
                excess.update(early[chunk] for chunk in steps[position][2] if chunk in early)
        in_order |= excess

    unstored = {chunk for chunk in new if structure.private[chunk] and len(users[chunk]) == 1}
    finished: list[list[int]] = [[] for _ in stages]
    for chunk, used in users.items():
        finished[max(used)].append(chunk)
    planned = []
    for (chain, positions), chunks in zip(stages, finished, strict=True):
        program, pick = (None, None) if chain is None else chain.program(unstored)
        freed = tuple(chunk for chunk in chunks if structure.private[chunk])
        planned.append(PlannedStage(tuple(positions), program, pick, tuple(chunks), freed))
    return tuple(planned)


def _place(structure: Structure, in_order: set[int]) -> _Placement:
    """Each step joins a chain that comes after all that it depends on, or else starts a stage.

    One whose position is `in_order` may join only the latest stage.
    """
    stages: list[tuple[_Chain | None, list[int]]] = []
    last_write: dict[int, int] = {}
    users: dict[int, set[int]] = {}
    new: set[int] = set()
    moved: list[tuple[int, int, int]] = []
    for position, (step, slots, reads, writes) in enumerate(_steps(structure)):
        can_fuse = len(step) == 4
        if can_fuse and step[3] and writes[0] not in users:
            new.add(writes[0])
        elif structure.can_raise:
            # A chain cannot skip the steps after one that fails, and `recover` needs the old value.
            can_fuse = False
        after = [last_write[chunk] for chunk in reads if chunk in last_write]
        after += (stage for chunk in writes for stage in users.get(chunk, ()))
        # Beside its inputs, they need not be stored. Failing that, its reader is yet to come.
        first = max(after, default=0)
        candidates = [first] * bool(after) + [*reversed(range(first, len(stages)))]
        if position in in_order:
            candidates = [*range(len(stages))][-1:]
        for stage in candidates if can_fuse else ():
            if (chain := stages[stage][0]) and chain.add(step, slots):
                if stage < len(stages) - 1 and writes[0] in new and structure.private[writes[0]]:
                    moved.append((position, stage, writes[0]))
                break
        else:
            stage, chain = len(stages), _Chain(structure.chunks, *step[1:3]) if can_fuse else None
            stages.append((chain if chain and chain.add(step, slots) else None, []))
        stages[stage][1].append(position)
        last_write.update(dict.fromkeys(writes, stage))
        for chunk in (*reads, *writes):
            users.setdefault(chunk, set()).add(stage)
    return _Placement(stages, users, new, moved)


def _steps(structure: Structure) -> Iterator[tuple[Any, Numbers, Numbers, Numbers]]:
    """Each step with its slots, the chunks that it reads, and those that it writes."""
    end = 0
    for step in structure.steps:
        read, written = step if len(step) == 2 else (len(step[0].operands), 1)
        start, end = end, end + read + written
        chunks = structure.chunks[start:end]
        reads = tuple(chunk for chunk in chunks[:read] if chunk >= 0)
        yield step, structure.slots[start:end], reads, chunks[read:]


def _family(shape: Shape) -> Shape:
    """Equal for shapes that may share a chain: rows, and columns with one element for each."""
    return (*shape[:-1], 1) if len(shape) > 1 and 0 < shape[-1] <= MAX_ROW else shape


class _Chain:
    """Steps that can run tile by tile. Their results share a layout."""

    def __init__(self, owners: Numbers, shape: Shape, layout: object) -> None:
        self._owners, self._shape, self._layout = owners, shape, layout
        self._steps: list[Step] = []
        self._slots: dict[int, int] = {}  # From the group's numbers to the program's.
        self._written: set[int] = set()
        self._totals: set[int] = set()  # Of whole vectors: known only at the chain's end.
        self._columns: dict[int, None] = {}  # The written slots whose last axis has length 1.

    def add(self, step: Any, slots: Numbers) -> bool:
        """Take the step, or refuse it and change nothing."""
        signature, shape, layout, _ = step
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

    def program(self, unstored: set[int]) -> tuple[Program, Any]:
        narrow = () if self._shape[-1:] == (1,) else tuple(self._columns)
        slots = [-1 if self._owners[at] in unstored else at for at in self._slots]
        pick = itemgetter(*slots) if len(slots) > 1 else lambda operands: [operands[slots[0]]]
        return Program(self._shape, tuple(self._steps), (), narrow), pick
