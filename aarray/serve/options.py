"""Checks of the options that `batched` and `Middleware` take."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from aarray.core import callables, geometry


def at_least(minimum: int, call: str, what: str, given: object) -> int:
    number = geometry.as_integer(call, what, given)
    if number < minimum:
        raise ValueError(f"{call}: {what} must be at least {minimum}, not {number}")
    return number


@dataclass(slots=True)
class Batching:
    """The options of `batched`, whose docstring says what they mean."""

    max_size: int
    max_wait: float
    max_queue: int
    concurrency: int
    as_list: bool
    as_numpy: bool
    pad: Any
    lengths: bool
    max_total: float | None
    size_of: Callable[..., float] | None
    check: Callable[..., object] | None

    def __post_init__(self) -> None:
        for what in ("max_size", "max_queue", "concurrency"):
            setattr(self, what, at_least(1, "batched", what, getattr(self, what)))
        if not isinstance(wait := self.max_wait, numbers.Real):
            raise TypeError(f"batched: max_wait must be a number of seconds, not {wait!r}")
        self.max_wait = float(wait)
        if not 0 <= self.max_wait < math.inf:
            raise ValueError(f"batched: max_wait must be finite and not negative, not {wait}")
        for what in ("as_list", "as_numpy", "lengths"):
            if not isinstance(flag := getattr(self, what), bool):
                raise TypeError(f"batched: {what} must be True or False, not {flag!r}")
        if self.check is not None and not callable(self.check):
            raise TypeError(f"batched: check must be a function, not {self.check!r}")
        if self.as_list and (self.as_numpy or self.pad is not None):
            raise ValueError("batched: as_list leaves items untouched, so takes no as_numpy or pad")
        self._check_padding()
        self._check_total()

    def _check_padding(self) -> None:
        if self.pad is None:
            if self.lengths:
                raise ValueError("batched: lengths has no effect without pad")
            return
        if isinstance(self.pad, Mapping):
            self.pad = dict(self.pad)
        for value in self.pad.values() if isinstance(self.pad, dict) else [self.pad]:
            if not isinstance(value, numbers.Number | np.bool_):
                raise TypeError(f"batched: pad must be a number or a dict of them, not {value!r}")

    def _check_total(self) -> None:
        if self.size_of is not None:
            callables.require_plain("batched", "size_of", self.size_of)
        total: object = self.max_total
        if total is None:
            if self.size_of is not None:
                raise ValueError("batched: size_of has no effect without max_total")
        elif not isinstance(total, numbers.Real):
            raise TypeError(f"batched: max_total must be a number, not {total!r}")
        elif not float(total) > 0:
            raise ValueError(f"batched: max_total must be above 0, not {total}")
        elif self.size_of is None and self.pad is None:
            raise ValueError("batched: max_total needs size_of, or pad to count items' lengths")
