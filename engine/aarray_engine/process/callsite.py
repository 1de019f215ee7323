"""Finds the user's line behind a call, for failure notes and warnings."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

Site = tuple[str, int, dict[str, Any]]  # File, line and the module's globals.

_library_folders: tuple[str, ...] = (os.path.dirname(os.path.dirname(__file__)) + os.sep,)


def hide_frames(folder: str) -> None:
    """Treat the code under `folder` as a library, so that its callers are named instead."""
    global _library_folders
    _library_folders += (folder + os.sep,)


def is_library(filename: str) -> bool:
    return filename.startswith(_library_folders)


def call_from(site: Site, fn: Callable[[], T]) -> T:
    """Call `fn` for the user's line `site`, on a thread whose stack has no frame of the user's."""
    return fn()


async def await_from(site: Site, awaitable: Awaitable[T]) -> T:
    """Await for the user's line `site`, in a task whose stack has no frame of the user's."""
    return await awaitable


_THIS_FILE = call_from.__code__.co_filename


def caller(depth: int = 1) -> Site:
    """The user's line. The first `depth` frames, from this one up, are known to be a library's."""
    frame: FrameType = sys._getframe(depth)
    while (filename := frame.f_code.co_filename).startswith(_library_folders):
        if filename is _THIS_FILE and frame.f_code.co_varnames[0] == "site":
            site: Site = frame.f_locals["site"]  # Of `call_from` or `await_from`.
            return site
        back = frame.f_back
        if back is None:
            break
        frame = back
    return filename, frame.f_lineno, frame.f_globals


def library_frames() -> list[FrameType]:
    """The frames under the user's line, outermost first."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(frame.f_code.co_filename):
        frames.insert(0, frame)
        frame = frame.f_back
    return frames


def where(site: Site) -> str:
    return f"{site[0]}:{site[1]}"


def warn(message: str, category: type[Warning], site: Site | None = None) -> None:
    """Issue a warning from the user's line: the present one, or one recorded earlier."""
    filename, line, module = site or caller()
    registry = module.setdefault("__warningregistry__", {})
    name = module.get("__name__", "<unknown>")
    warnings.warn_explicit(message, category, filename, line, name, registry)
