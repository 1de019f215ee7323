"""An observer as a `with` block, which ends when the work submitted inside it has."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from aarray_engine.api.submission import line_up
from aarray_engine.order import deadlock
from aarray_engine.order.operation import COROUTINE, DONE, HOLD, WAIT, Operation
from aarray_engine.process.blocks import NotADecorator
from aarray_engine.process.exits import SureExit
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context
from aarray_engine.run.engine import engine
from aarray_engine.run.tracing import Observer, opened
from aarray_engine.wait import waiting
from aarray_engine.wait.task import Task


class Watch(Observer, NotADecorator, SureExit):
    """It raises no failure of that work. A plain `with` on a loop does not wait."""

    @uninterrupted
    def open(self) -> Self:
        with lock:
            if self._is_open():
                raise RuntimeError(f"{self.name}: this block is open already. Make a new one.")
            engine.observers.append(self)
        opened.set((*(each for each in opened.get() if each in engine.observers), self))
        return self

    @uninterrupted
    def close(self) -> None:
        with lock, suppress(ValueError):
            engine.observers.remove(self)
        opened.set(tuple(each for each in opened.get() if each in engine.observers))

    def _is_open(self) -> bool:
        return self in engine.observers

    def __enter__(self) -> Self:
        return self.open()

    async def __aenter__(self) -> Self:
        return self.open()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            while waiting.running_loop() is None and (rest := self._rest(error)) is not None:
                rest.result()
        finally:
            self.close()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            while (rest := self._rest(error)) is not None:
                await rest
        finally:
            self.close()

    @uninterrupted
    def _rest(self, error: BaseException | None) -> Task[None] | None:
        """Watching must not hang a program, so what needs a hold or coroutine to end is left."""
        if error is not None:
            return None
        with lock:
            roots = [op for op in engine.backlog.operations if op.kind in (HOLD, COROUTINE)]
            stuck = deadlock.stuck_behind((*roots, *context.enclosing()))
            work = [op for op in self.pending if op not in stuck]
        return wait_for(f"the end of a {self.name}", work)


def wait_for(name: str, work: Sequence[Operation]) -> Task[None] | None:
    """A wait for those of `work` that have yet to end, which raises nothing. None for no work."""

    def follow(barrier: Operation) -> None:
        for op in work:
            if op.state is not DONE:
                barrier.follow(op)

    barrier = Operation(WAIT, name)
    barrier.on_grant = lambda op: True
    return line_up(barrier, prepare=follow) if work else None
