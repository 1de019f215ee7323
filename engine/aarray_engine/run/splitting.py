"""Lets idle workers help with a kernel that is running."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import copy_context
from time import perf_counter_ns

from aarray_engine.process import guard
from aarray_engine.process.guard import lock
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.run import context, tracing
from aarray_engine.run.engine import engine
from aarray_engine.settings import settings


def share(step: Callable[[], bool], helpers: int) -> None:
    """Call `step` until it returns false, here and on up to `helpers` idle workers.

    Returns when every call has, and raises the first error. Between steps this thread runs any
    kernel of a higher priority. A helper leaves for any operation, and comes back after it.
    """
    helpers = min(helpers, settings.workers - 1)
    if settings.mode == "serial" or guard.is_locked_here():
        while step():
            pass
    elif helpers < 1:
        _repeat(step)
    else:
        _Shared(step).lead(helpers)


def _repeat(step: Callable[[], bool]) -> None:
    while step():
        if engine.ready.entries and guard.this_thread.is_worker:
            inside = context.enclosing()
            if inside and inside[-1] in engine.running and inside[-1].stream is None:
                engine.run_urgent(inside[-1])


class _Shared:
    def __init__(self, step: Callable[[], bool]) -> None:
        self._step: Callable[[], bool] | None = step  # None once nothing is left to do.
        self._context = copy_context()
        self._error: BaseException | None = None
        self._helping = 0
        self._all_left = threading.Condition(lock)

    @uninterrupted
    def lead(self, helpers: int) -> None:
        with lock:
            engine.offers.extend([self._help] * helpers)
            engine.wake_workers()
        _repeat(self._take_step)
        with lock:
            while self._help in engine.offers:
                engine.offers.remove(self._help)
            while self._helping:
                self._all_left.wait()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _help(self) -> None:
        # Counted before looking for a step, so the leader cannot return while one is running.
        with lock:
            self._helping += 1
        own = self._context.copy()
        span = own.get(tracing.running) if self._step is not None else None
        start = 0 if span is None else perf_counter_ns()
        while own.run(self._take_step) and not engine.ready.entries:
            pass
        with lock:
            if span is not None:
                tracing.helped(span, start)
            self._helping -= 1
            self._all_left.notify()
            engine.workers.look_again()
            if self._step is not None:
                engine.offers.append(self._help)

    def _take_step(self) -> bool:
        step = self._step
        try:
            if step is not None and step():
                return True
        except BaseException as error:
            self._error = self._error or error
        self._step = None
        return False
