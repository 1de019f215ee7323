"""Starts the engine's threads, also during exit, where Python 3.12 starts none."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

SPARES = 8 if sys.version_info[:2] == (3, 12) else 0

# With no GIL, an object that another thread lets go of is freed only when the thread that made it
# next runs. So there an idle thread stirs, or it would keep the results that it has made.
NAP_SECONDS = 0.25 if "free-threading" in sys.version else None

Work = Callable[[], object]

_spares: list[SimpleQueue[Work]] = []
_was_refused_for_exit = False


def is_exiting() -> bool:
    return _was_refused_for_exit or not threading.main_thread().is_alive()


def start(name: str, work: Work, may_take_spare: bool = True) -> None:
    """Run `work` on a daemon thread, or raise RuntimeError if none is to be had."""
    try:
        _start_new(name, work)
    except RuntimeError:
        if not (_spares and may_take_spare and is_exiting()):
            raise
        _spares.pop().put(work)


def reserve() -> None:
    """Start the threads that exit may need. In a forked child, the earlier ones are gone."""
    _spares.clear()
    for _ in range(SPARES):
        inbox: SimpleQueue[Work] = SimpleQueue()
        _start_new("aarray-spare", partial(_stand_by, inbox))
        _spares.append(inbox)


def _start_new(name: str, work: Work) -> None:
    global _was_refused_for_exit
    try:
        threading.Thread(target=work, name=name, daemon=True).start()
    except RuntimeError as error:
        # Python 3.12 refuses before it marks the main thread as ended, and only the text says why.
        _was_refused_for_exit |= "interpreter shutdown" in str(error)
        raise


def _stand_by(inbox: SimpleQueue[Work]) -> None:
    inbox.get()()
