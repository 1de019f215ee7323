"""Notes the thread that forked. It is imported at the start, since a fork may precede oneDNN."""

from __future__ import annotations

import os
import threading

_forked: list[threading.Thread] = []


def is_forked_thread() -> bool:
    """OpenMP would wait for ever for a team that this thread had in the parent, as PyTorch's."""
    return threading.current_thread() in _forked


def _after_fork() -> None:
    _forked[:] = [threading.current_thread()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
