"""`with` blocks that refuse to be decorators: on an `async def`, one would do nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, NoReturn, ParamSpec

from aarray_engine.process.exits import SureExit

P = ParamSpec("P")


class NotADecorator:
    """A base for context managers. `name` is the function that made it."""

    name: str

    def __call__(self, function: object) -> NoReturn:
        raise TypeError(f"{self.name}() is not a decorator. Use `with` inside the function.")


class _Generated(NotADecorator, SureExit):
    def __init__(self, name: str, manager: AbstractContextManager[None]) -> None:
        self.name = name
        self._manager = manager
        self._entered = False

    def _is_open(self) -> bool:
        return self._entered

    def __enter__(self) -> None:
        self._manager.__enter__()
        self._entered = True

    def __exit__(self, *error: Any) -> None:
        if self._entered:
            self._entered = False
            self._manager.__exit__(*error)


def with_block(generator: Callable[P, Iterator[None]]) -> Callable[P, AbstractContextManager[None]]:
    """`contextlib.contextmanager`, but for a block that Ctrl-C cannot leave open."""
    manager = contextmanager(generator)

    @wraps(generator)
    def make(*arguments: P.args, **options: P.kwargs) -> AbstractContextManager[None]:
        return _Generated(generator.__name__, manager(*arguments, **options))

    return make
