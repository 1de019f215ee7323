"""Gives each draw a key at its call, so that neither workers nor dropped work can shift values."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from aarray.core import capture, geometry
from aarray.core.devices import Device

if TYPE_CHECKING:
    from aarray.core.types import ShapeLike

#: An integer, several, or NumPy's `SeedSequence`. None asks for fresh entropy.
Seed: TypeAlias = "ShapeLike | np.random.SeedSequence | None"

_lock = threading.RLock()
_forks = 0


def _after_fork() -> None:
    global _lock, _forks
    _lock, _forks = threading.RLock(), _forks + 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Key(NamedTuple):
    """All that fixes one draw. It is plain numbers, so any device can derive its bits from it."""

    entropy: tuple[int, ...]
    number: int
    label: bytes

    def stream(self, part: int, xp: Any = np) -> Any:
        """A generator, independent of those of the draw's other parts. A GPU's draw has one."""
        if xp is not np:
            return xp.Draws(self.entropy, self.label, self.number)
        seeds = np.random.SeedSequence(self.entropy, spawn_key=(self.number, part, *self.label))
        return np.random.Generator(np.random.SFC64(seeds))


def as_seed(name: str, given: Any) -> tuple[int, ...] | None:
    if given is None:
        return None
    if isinstance(given, np.random.SeedSequence):  # Unless it was spawned, it is just its entropy.
        given = given.generate_state(8).tolist() if given.spawn_key else given.entropy
    seed = geometry.as_integers(name, "a seed", given)
    if not seed or min(seed) < 0:
        raise ValueError(f"{name}: a seed must not be negative or empty, but is {given}")
    return seed


class Sequence:
    """Numbers its draws. Without a seed it takes fresh entropy, and again in a forked child."""

    #: What children are spawned from. Unless it was the seed, it is made for the first of them.
    _parent: np.random.SeedSequence | None = None

    def __init__(self, seed: tuple[int, ...] | None, label: bytes = b"") -> None:
        _refuse_in_compiled("making a generator")
        self._label = label
        self._restart(seed)

    @classmethod
    def seeded(cls, name: str, given: Any) -> Sequence:
        sequence = cls(as_seed(name, given))
        if isinstance(given, np.random.SeedSequence):
            sequence._parent = given
        return sequence

    def spawn(self, count: int) -> list[np.random.SeedSequence]:
        """Seeds that are independent of each other, of earlier ones, and of this one's draws."""
        _refuse_in_compiled("making a generator")
        with _lock:
            self._notice_fork()
            if self._parent is None:
                self._parent = np.random.SeedSequence(self._entropy)
            return self._parent.spawn(count)

    def _notice_fork(self) -> None:
        if self._valid_for_forks not in (None, _forks):
            self._restart(None)

    def _restart(self, seed: tuple[int, ...] | None) -> None:
        self._entropy = seed or (int.from_bytes(os.urandom(16)),)
        self._valid_for_forks = None if seed else _forks
        self._draws, self._parent = 0, None

    @contextmanager
    def next(self, device: Device) -> Iterator[Key]:
        """A key for the block, which submits a draw. If that is refused, nothing has changed."""
        if (noting := capture.current()) is not None:
            yield noting.defer(partial(_next_key, self, device))
            return
        with _lock:
            self._notice_fork()
            key = Key(self._entropy, self._draws, self._label)
            self._draws += 1
        try:
            yield key
        except Exception:
            with _lock:
                if self._draws == key.number + 1:
                    self._draws -= 1
            raise


class SequencePerDevice:
    """A device gets its sequence at its first draw, so a seed covers those not yet in use."""

    def __init__(self) -> None:
        self._seed: tuple[int, ...] | None = None
        self._sequences: dict[Device, Sequence] = {}

    def restart(self, given: Any, device: Device | None) -> None:
        seed = as_seed("seed", given)
        _refuse_in_compiled("seeding")
        with _lock:
            if device is None:
                self._seed, self._sequences = seed, {}
            else:
                self._sequences[device] = Sequence(seed, _label(device))

    def next(self, device: Device) -> AbstractContextManager[Key]:
        if (noting := capture.current()) is not None:  # A later seed replaces the sequence.
            return nullcontext(noting.defer(partial(_next_key, self, device)))
        with _lock:
            if device not in self._sequences:
                self._sequences[device] = Sequence(self._seed, _label(device))
            return self._sequences[device].next(device)


def _next_key(keys: Keys, device: Device, _scalars: object) -> Key:
    with keys.next(device) as key:
        return key


def _refuse_in_compiled(what: str) -> None:
    capture.refuse(what, "Do that outside, and draw inside.")


def _label(device: Device) -> bytes:
    """Devices with one seed must not repeat each other. "cpu" draws as a `Generator` does."""
    return b"" if device == "cpu" else device.encode()


Keys = Sequence | SequencePerDevice
