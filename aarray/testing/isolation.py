"""`isolated`: a block with its own settings, which must leave nothing behind."""

from __future__ import annotations

import numbers
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

import aarray_engine as engine
from aarray import control


def isolated(mode: str | None = None, *, timeout: float = 30.0, **settings: Any) -> Isolation:
    """A block for a test, which has its own settings and must leave nothing behind.

    Use ``async with`` or ``with``. At its end it waits for the work that began during it, ends any
    holds that are still open, and restores every setting. If the block itself raises, it cleans up
    without waiting and lets that error through. It covers every task and thread, so blocks may
    nest but should not run side by side.

    Parameters
    ----------
    mode : {"threaded", "serial", "shuffled"}, optional
        The engine's mode. By default it stays as it is.
    timeout : float
        The seconds that the end waits.
    **settings
        Other settings of `aarray.configure`.

    Raises
    ------
    AssertionError
        At the end. It lists, each with its line, the holds that were never released, the failures
        that nobody saw, and work that did not finish in time or needs a loop which is not running.
        The first of those failures is its cause.

    Examples
    --------
    >>> async with aa.testing.isolated("shuffled", seed=1):
    ...     await aa.testing.assert_allclose(aa.ones(3) * 2, 2)
    """
    if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"isolated: timeout must be a positive number of seconds, not {timeout!r}")
    return Isolation(settings if mode is None else {**settings, "mode": mode}, timeout)


class Isolation:
    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        self._settings = settings
        self._timeout = timeout
        self._entries: list[tuple[dict[str, Any], engine.Audit]] = []

    def __enter__(self) -> None:
        self._entries.append((control.configure(**self._settings), engine.Audit()))

    async def __aenter__(self) -> None:
        self.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        deadline = time.monotonic() + self._timeout
        with self._ending(error) as waits:
            for wait in waits:
                wait.result(deadline - time.monotonic())

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._ending(error) as waits, anyio.fail_after(self._timeout):
            for wait in waits:
                await wait

    @contextmanager
    def _ending(self, error: BaseException | None) -> Iterator[Iterator[engine.Task[None]]]:
        """A block that raised does not wait, and its own error is the one to report."""
        before, audit = self._entries.pop()
        problems = []
        try:
            yield _waits(audit) if error is None else iter(())
        except TimeoutError:
            problems.append(f"work that did not finish in {self._timeout} s: {engine.describe()}")
        except engine.DeadlockError as cycle:  # Such as a coroutine on a loop that tests share.
            problems.append(f"work that cannot finish while the block waits: {cycle}")
        finally:
            audit.end_holds()
            unseen = audit.close()
            control.configure(**before)
        problems += (f"an open hold: {hold}" for hold in audit.leaked_holds)
        problems += (f"a failure that nobody awaited: {_summary(each)}" for each in unseen)
        if problems and error is None:
            report = "\n- ".join(["the isolated block left behind:", *problems])
            raise AssertionError(report) from next(iter(unseen), None)


def _waits(audit: engine.Audit) -> Iterator[engine.Task[None]]:
    yield from iter(audit.rest, None)  # First, since a running function may be inside a hold.
    audit.end_holds()
    yield from iter(audit.rest, None)


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).rstrip()
