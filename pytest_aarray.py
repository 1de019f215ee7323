"""aarray's pytest plugin.

pytest loads it for every project in the environment. So it lies outside the package, and imports
aarray only once its fixture or an option is used.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aarray")
    group.addoption(
        "--aarray-mode",
        choices=["threaded", "serial", "shuffled"],
        help="start every test with aarray's engine in this mode",
    )
    group.addoption("--aarray-seed", type=int, help="the order of aarray's shuffled mode")


def pytest_configure(config: pytest.Config) -> None:
    options = {name: config.getoption(f"aarray_{name}") for name in ("mode", "seed")}
    if settings := {name: value for name, value in options.items() if value is not None}:
        import aarray as aa

        try:
            before = aa.configure(**settings)
        except ValueError as error:
            raise pytest.UsageError(f"aarray: {error}") from None
        config.add_cleanup(lambda: _restore({name: before[name] for name in settings}))
        config.pluginmanager.register(_Options(settings), "aarray-options")


def _restore(settings: dict[str, Any]) -> None:
    import aarray as aa

    aa.configure(**settings)


class _Options:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def pytest_report_header(self) -> str:
        return "aarray: " + ", ".join(f"{name}={value}" for name, value in self._settings.items())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        # The order starts afresh, so that a test gets the same one when it is run alone.
        _restore(self._settings)


@pytest.fixture
def aarray_engine(request: pytest.FixtureRequest) -> Iterator[ModuleType]:
    """Run the test in `aa.testing.isolated()`, and fail it for a task that lacks its `await`.

    An indirect parameter sets the mode.
    """
    import aarray as aa

    # A plain fixture, so that it serves plain tests and those of any async plugin alike.
    with aa.testing.isolated(getattr(request, "param", None)), warnings.catch_warnings():
        warnings.filterwarnings("error", "missing `await`", RuntimeWarning)
        yield aa.engine
