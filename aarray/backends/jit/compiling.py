"""Finds the hot programs, and compiles them on a thread that nothing waits for.

Exit abandons a compile that is under way, and waits only for the import or the compiler pass that
it is in.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib.util
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import aarray_engine as engine
from aarray.backends.jit.source import Loop, Structure, can_compile

logger = logging.getLogger("aarray")

#: A structure is hot once it has run twice, for this long in all: a tenth of a compile's cost.
HOT_SECONDS = 0.03
#: Numba never frees machine code, so after this many loops no more are compiled.
MAX_LOOPS = 256
_MAX_WATCHED = 1024
_THREAD_NAME = "aarray-compiler"


#: A loop returns 0 once no rows are left to claim, or else one of these.
FAILED, PAUSED, WAITING = -1, 1, 2


class Kernel(NamedTuple):
    """What identifies a hand-written loop. It is `module.name(*variant)`."""

    module: str
    name: str
    variant: tuple[object, ...]


class Compiled(NamedTuple):
    call: Callable[[Any, int], int]
    scratch: int  # Bytes for each column.
    owner: Any  # Keeps the code alive.

    @property
    def address(self) -> int:
        return int(self.owner.address)


@functools.cache
def is_installed() -> bool:
    return importlib.util.find_spec("numba") is not None


@functools.cache
def _keep_numba_off_warnings() -> None:
    """Numba infers types inside `warnings.catch_warnings`, which swaps the whole process's state.

    Beside another thread, that loses the filters set meanwhile, or hides every warning for good.
    """
    from numba.core import errors

    fixer: Any = getattr(errors, "WarningsFixer", None)
    if usual := getattr(fixer, "catch_warnings", None):

        def catch_warnings(*arguments: Any, **options: Any) -> Any:
            is_ours = threading.current_thread().name == _THREAD_NAME
            return contextlib.nullcontext() if is_ours else usual(*arguments, **options)

        fixer.catch_warnings = catch_warnings


class _Stopped(BaseException):
    """No loop is wanted any more. Numba would take an `Exception` for a failure to infer a type."""


def _check_stopped() -> None:
    if compiler.is_stopped and threading.current_thread().name == _THREAD_NAME:
        raise _Stopped


@functools.cache
def _check_stopped_before_each_pass() -> None:
    from numba.core import event

    methods = {"on_start": lambda *_: _check_stopped(), "on_end": lambda *_: None}
    event.register("numba:run_pass", type("Listener", (event.Listener,), methods)())


def compile_loop(structure: Structure | Kernel) -> Compiled:
    import numba

    if numba.config.DISABLE_JIT:
        raise _Stopped
    _check_stopped()
    from aarray.backends.jit import double, functions, halves, instructions

    _keep_numba_off_warnings()
    _check_stopped_before_each_pass()
    if isinstance(structure, Kernel):
        make = getattr(importlib.import_module(structure.module), structure.name)
        python, scratch = make(*structure.variant), 1
    else:
        loop = Loop(structure)
        scope: dict[str, Any] = {**vars(instructions), **vars(functions)}
        scope |= {"np": np, "double": double, "halves": halves}
        exec(loop.text, scope)
        python, scratch = scope["loop"], loop.scratch
    signature = numba.int64(numba.types.CPointer(numba.int64), numba.int64)
    function = numba.cfunc(signature, error_model="numpy")(python)
    # A call through ctypes releases the GIL.
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    return Compiled(prototype(function.address), scratch, function)


class Compiler:
    def __init__(self) -> None:
        #: None for one that is waiting its turn, that failed, or that has to be split.
        self.loops: dict[Structure | Kernel, Compiled | None] = {}
        self._seconds: dict[Structure | Kernel, float] = {}  # Least recently run first.
        self._wanted: deque[Structure | Kernel] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self.is_stopped = False

    def note_run(self, structure: Structure | Kernel, seconds: float, is_wanted: bool) -> None:
        """`structure` has taken `seconds` on NumPy."""
        with self._changed:
            if self.is_stopped or structure in self.loops or len(self.loops) >= MAX_LOOPS:
                return
            earlier = self._seconds.pop(structure, None)
            if not is_wanted and (earlier is None or earlier + seconds < HOT_SECONDS):
                self._seconds[structure] = (earlier or 0) + seconds
                if len(self._seconds) > _MAX_WATCHED:
                    del self._seconds[next(iter(self._seconds))]
                return
            self.loops[structure] = None
            steps = () if isinstance(structure, Kernel) else structure.steps
            if not all(can_compile(signature) for signature, _, _ in steps):
                return  # From now on it is split, and its runs become hot on their own.
            self._wanted.append(structure)
            if self._thread is None:
                thread = threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True)
                try:
                    thread.start()
                except RuntimeError:  # No thread is to be had, and tiles need none.
                    del self.loops[self._wanted.pop()]
                else:
                    self._thread = thread

    def _work(self) -> None:
        while True:
            with self._changed:
                if self.is_stopped or not self._wanted:
                    self._thread = None
                    self._changed.notify_all()
                    return
                structure = self._wanted.popleft()
            try:
                self.loops[structure] = compile_loop(structure)
            except _Stopped:
                self.is_stopped = True
            except Exception as error:
                if not threading.main_thread().is_alive():  # Numba cannot be imported during exit.
                    continue
                if isinstance(structure, Kernel):
                    what = f"the loop for {structure.name}"
                else:
                    what = "a chain of " + ", ".join(step[0].op.name for step in structure.steps)
                logger.warning("Could not compile %s: %r. It runs on NumPy.", what, error)
                # A Numba that does not import would fail for every chain.
                self.is_stopped |= isinstance(error, ImportError)

    def is_settled(self, structure: Structure | Kernel) -> bool:
        """Whether it is compiled by now, or never will be."""
        if self.loops.get(structure) or self.is_stopped:
            return True
        return self._thread is None and (structure in self.loops or len(self.loops) >= MAX_LOOPS)

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._thread is None)

    def stop(self) -> None:
        """At exit, where LLVM must not be unloaded under a compile. One ends at its next pass."""
        self.is_stopped = True
        self.wait_until_idle()

    def finish_before_fork(self) -> None:
        if engine.running_loop() is None:
            self.wait_until_idle()

    def forget_thread(self) -> None:
        """In a forked child. A compile that was under way has left Numba's locks taken."""
        if self._thread is not None:
            self.is_stopped = True
            gc.freeze()  # Freeing LLVM's objects would wait for one of those locks.
        self._changed, self._thread = threading.Condition(), None


compiler = Compiler()
atexit.register(compiler.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=compiler.finish_before_fork, after_in_child=compiler.forget_thread)
