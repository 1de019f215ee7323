"""Hot programs as compiled loops, where Numba is installed. Tiles run until a loop is ready."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import aarray_engine as engine
from aarray.backends import pool
from aarray.backends.jit import source, table
from aarray.backends.jit.compiling import Compiled, Kernel, compiler, is_installed
from aarray.backends.jit.source import Structure
from aarray.backends.programs import runs
from aarray.core import fperrors
from aarray.core.fperrors import Problems
from aarray.core.geometry import View
from aarray.core.operators import Program
from aarray.core.settings import settings

__all__ = [
    "MIN_WORK",
    "Chain",
    "WarmUp",
    "compiler",
    "find_loop",
    "is_installed",
    "is_usable",
    "is_warming",
    "warm_up",
]

#: Below this, in float32 additions, calling a loop takes as long as it would save.
MIN_WORK: float = 1 << 16
# A split stores whole values between its runs, which only enough compiled steps pay for.
_STEPS_PER_SPLIT = 8

_warming: ContextVar[tuple[WarmUp, ...]] = ContextVar("aarray warm_up", default=())

Runner = Callable[[Program], Problems]


def is_usable() -> bool:
    # A loop reports no floating-point problems, so it cannot raise for one.
    return settings.jit and is_installed() and not fperrors.can_raise()


def is_warming() -> bool:
    return any(block.is_open for block in _warming.get())


def find_loop(structure: Structure | Kernel, seconds: float) -> Compiled | None:
    """None until it is compiled. Meanwhile each call counts as `seconds` spent without it."""
    loop = compiler.loops.get(structure)
    # Starting the compiler's thread under the engine's lock could deadlock with a finaliser.
    if loop is None and not engine.is_inline():
        compiler.note_run(structure, seconds, seconds == math.inf or is_warming())
    return loop


class Chain:
    """Runs programs of one form: by their loop once that is compiled, and until then `by_tiles`."""

    def __init__(self, program: Program, by_tiles: Runner, run_part: Runner) -> None:
        self._by_tiles, self._run_part = by_tiles, run_part
        signatures = [step.signature for step in program.steps]
        cost = sum(signature.cost for signature in signatures)
        self._is_large = math.prod(program.shape) * cost >= MIN_WORK
        self._is_laid_out = False
        self._cost, self._misfits = cost, 0
        self._table: table.Table | None = None

    def _lay_out(self, program: Program) -> None:
        count = len(program.steps)
        self._misfits = sum(not source.can_compile(step.signature) for step in program.steps)
        if self._misfits:
            is_worthwhile = not program.narrow and count >= self._misfits * _STEPS_PER_SPLIT
        else:  # For one cheap step, NumPy's own loop is as good.
            is_worthwhile = count > 1 or self._cost >= 8 or bool(program.narrow)
        self._table = None
        if is_worthwhile:
            slots = [
                x if x is None else View(x.shape, x.dtype, 0, x.strides) for x in program.slots
            ]
            self._table = table.lay_out(program._replace(slots=slots))
        self._is_large, self._is_laid_out = self._table is not None, True

    def run(self, program: Program) -> Problems:
        if not (self._is_large and is_usable()):
            return self._by_tiles(program)
        if not self._is_laid_out:
            self._lay_out(program)
        if self._table is None:
            return self._by_tiles(program)
        structure = self._table.structure
        if loop := compiler.loops.get(structure):
            return [] if self._table.run(loop, program.slots) else self._by_tiles(program)
        is_wanted = is_warming()
        if self._misfits and (is_wanted or structure in compiler.loops):
            compiler.note_run(structure, 0, is_wanted)
            return self._run_split(program)
        began = time.perf_counter()
        problems = self._by_tiles(program)
        compiler.note_run(structure, time.perf_counter() - began, is_wanted)
        return problems

    def _run_split(self, program: Program) -> Problems:
        problems: Problems = []
        parts = runs(program, source.can_compile, pool.buffers.empty, len(program.slots))
        for start, _, part in parts:
            # The slots of other runs would only make the structure differ from chain to chain.
            used = {at for step in part.steps for at in (*step.inputs, step.output)}
            slots = [slot if at in used else None for at, slot in enumerate(part.slots)]
            problems += [(start + at, p) for at, p in self._run_part(part._replace(slots=slots))]
        return problems


class WarmUp:
    """See `warm_up`."""

    def __init__(self) -> None:
        self.is_open = False  # Tasks started in the block keep its context afterwards.
        self._scope = engine.scope()

    def __enter__(self) -> None:
        self._scope.__enter__()
        self.is_open = True
        _warming.set((*(block for block in _warming.get() if block.is_open), self))

    def __exit__(self, *outcome: Any) -> None:
        try:
            self._scope.__exit__(*outcome)
        finally:
            self.is_open = False
        if outcome[0] is None:
            engine.push(compiler.wait_until_idle).result()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *outcome: Any) -> None:
        try:
            await self._scope.__aexit__(*outcome)
        finally:
            self.is_open = False
        if outcome[0] is None:
            await engine.push(compiler.wait_until_idle)


def warm_up() -> WarmUp:
    """Compile the array code in this block now, so that the first requests do not pay for it.

    With the ``jit`` extra, elementwise code is otherwise compiled only once it has run often. The
    block is a `scope`, for ``async with`` or ``with``, that also waits for the compiler. Run your
    model in it once, on arrays of the real size that were made before the block. Call the model
    itself, since a `serve.batched` function does not run inside its caller's blocks.

    Examples
    --------
    >>> example = aa.zeros(1 << 18)
    >>> async with aa.warm_up():
    ...     result = await aa.tanh(example * 2 + 1)
    """
    return WarmUp()
