"""Keeps modules importable under their earlier names, which released pickles refer to."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    def __init__(self, moved: Mapping[str, str]) -> None:
        self._moved = moved

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._moved[module.__name__])


def keep_old_names(package: str, moved: Mapping[str, str]) -> None:
    """`moved` gives each module's present name by its earlier one, both within `package`.

    The present name "" is the package itself, for a module whose functions have gone several ways.
    """
    full = {f"{package}.{old}": f"{package}.{new}".rstrip(".") for old, new in moved.items()}
    sys.meta_path.append(_Finder(full))
