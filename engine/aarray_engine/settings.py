"""Settings, each of which has a default, an environment variable and a check."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from aarray_engine.process import machine

Parser = Callable[[Any], Any]


def whole_number(minimum: int) -> Parser:
    """A parser for an integer setting."""

    def parse(value: Any) -> int:
        try:
            number = int(value) if isinstance(value, str) else operator.index(value)
        except (TypeError, ValueError):
            number = minimum - 1
        if number < minimum or isinstance(value, bool):
            raise ValueError(f"a whole number of at least {minimum}")
        return number

    return parse


def one_of(*choices: str) -> Parser:
    """A parser for a setting that names one of a few choices, in any case."""

    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return str(value).lower()

    return parse


def _seconds(value: Any) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError("a number of seconds, zero or more")
    return seconds


class Settings:
    """A group of settings, read as attributes. Subclasses list them in `OPTIONS`."""

    OPTIONS: ClassVar[Mapping[str, tuple[Parser, Callable[[], Any]]]]

    def __init__(self) -> None:
        self.update(self.checked(dict.fromkeys(self.OPTIONS)))

    def checked(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Parse `changes` without applying them. None means the environment's or the default."""
        parsed = {}
        for name, given in changes.items():
            if name not in self.OPTIONS:
                raise TypeError(f"configure: there is no setting named {name!r}")
            parse, default = self.OPTIONS[name]
            source, value = name, given
            if value is None:
                source = f"AARRAY_{name.upper()}"
                value = os.environ.get(source, "").strip() or None
            try:
                parsed[name] = default() if value is None else parse(value)
            except ValueError as expected:
                raise ValueError(f"{source} must be {expected}, not {value!r}") from None
        return parsed

    def update(self, parsed: Mapping[str, Any]) -> None:
        for name, value in parsed.items():
            setattr(self, name, value)

    def current(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.OPTIONS}


class EngineSettings(Settings):
    workers: int
    mode: str
    seed: int
    max_pending: int
    max_pending_bytes: int
    soft_pending: int
    soft_pending_bytes: int
    overload: str
    switch_interval: float
    exit_timeout: float

    OPTIONS: ClassVar = {
        "workers": (whole_number(1), machine.usable_cpus),
        "mode": (one_of("threaded", "serial", "shuffled"), lambda: "threaded"),
        "seed": (whole_number(0), lambda: 0),
        "max_pending": (whole_number(1), lambda: 100_000),
        "max_pending_bytes": (whole_number(1), lambda: machine.usable_memory() // 2),
        "soft_pending": (whole_number(1), lambda: 1_000),
        "soft_pending_bytes": (whole_number(1), lambda: machine.usable_memory() // 8),
        "overload": (one_of("raise", "wait"), lambda: "raise"),
        "switch_interval": (_seconds, lambda: 50e-6),
        "exit_timeout": (_seconds, lambda: 2.0),
    }


settings = EngineSettings()
