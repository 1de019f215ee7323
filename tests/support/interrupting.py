"""Sends Ctrl-C at a chosen step of a call, and checks what the engine is like afterwards."""

import itertools
import signal
import sys
import time
from contextlib import contextmanager, suppress

import pytest

import aarray_engine as engine
from aarray_engine.api import pacing
from aarray_engine.process import guard
from aarray_engine.run import context
from aarray_engine.run.engine import engine as state
from tests.support.waiting import PATIENCE, until


@pytest.fixture(autouse=True)
def usual_handler():
    """A process that a shell started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextmanager
def ignored_interrupts():
    """Collect each Ctrl-C that lands in a finaliser, where Python ignores it."""
    found, hook = [], sys.unraisablehook

    def note(unraisable):
        if unraisable.exc_type is KeyboardInterrupt:
            found.append(unraisable.object)
        else:
            hook(unraisable)

    sys.unraisablehook = note
    try:
        yield found
    finally:
        sys.unraisablehook = hook


def await_interrupt(ignored):
    deadline = time.monotonic() + PATIENCE
    while not ignored:
        assert time.monotonic() < deadline, "Ctrl-C was lost"
        time.sleep(0.001)


def interrupt(call, step):
    """Signal as a function starts or a built-in returns, which is where Python runs a handler.

    Gives the KeyboardInterrupt, True if a finaliser took it, or None if `call` has fewer steps.
    """
    steps, sent = itertools.count(), []

    def count(frame, event, argument):
        if event in ("call", "c_return") and next(steps) == step:
            sys.setprofile(None)
            sent.append(step)
            signal.raise_signal(signal.SIGINT)

    with ignored_interrupts() as ignored:
        try:
            sys.setprofile(count)
            try:
                call()
            finally:
                sys.setprofile(None)
            if not sent:
                return None
            await_interrupt(ignored)
        except KeyboardInterrupt as error:
            return error
    return True


def at_each_step(prepare, steps=None):
    """`prepare()` gives a call to interrupt, and a check to make afterwards."""
    for step in steps or itertools.count():
        call, check = prepare()
        # Kept with its traceback during the checks, as a notebook keeps the last error.
        error = interrupt(call, step)
        try:
            assert not guard.is_locked_here()
            check()
            assert_sound()
        except BaseException as fault:
            fault.add_note(f"after Ctrl-C at step {step}")
            raise fault from (error if isinstance(error, BaseException) else None)
        if error is None:
            return


def assert_sound():
    """Once its work has ended, the engine is as new, and so is this thread's context."""
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not guard.is_locked_here()
    assert guard.this_thread.is_free
    assert not (context.enclosing() or context.open_scopes() or context.current_priority.get())
    assert not pacing.is_admitted.get()
    with suppress(engine.AarrayError):  # What the interruption failed.
        engine.wait_all().result(PATIENCE)
    until(lambda: len(engine.describe().splitlines()) == 1)
    left = engine.stats()
    for name in ("pending", "pending_bytes", "running", "holds", "waiters"):
        assert left[name] == 0, name
    assert state.lent == 0
