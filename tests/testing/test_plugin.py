"""The pytest plugin, in other projects' runs."""

import os
import re
import subprocess
import sys
from importlib.metadata import entry_points

USERS_TESTS = """
import pytest
import aarray as aa

@pytest.fixture
def anyio_backend():
    return "asyncio"

def test_a_setting_is_left_changed():
    assert (aa.configure(mode="serial")["mode"], aa.configure()["seed"]) == ("shuffled", 7)

def test_plain(aarray_engine):
    assert aarray_engine.configure(max_pending=5)["mode"] == "shuffled"

@pytest.mark.parametrize("aarray_engine", ["serial"], indirect=True)
def test_a_chosen_mode(aarray_engine):
    assert aa.configure()["mode"] == "serial" and aa.configure()["max_pending"] != 5
"""
ASYNC_TESTS = """
@pytest.mark.{0}
async def test_{0}_clean(aarray_engine):
    await aa.testing.assert_allclose(aa.ones(3) * 2, 2)

@pytest.mark.{0}
async def test_{0}_hold(aarray_engine):
    await aa.ones(3).read().__aenter__()

@pytest.mark.{0}
async def test_{0}_failure(aarray_engine):
    aa.engine.push(lambda: 1 / 0)
"""


def run_pytest(folder, source, *options, first=""):
    (folder / "test_theirs.py").write_text(source)
    script = f"{first}import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", script, "-p", "aarray", "-W", "error", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=folder, env=environment, text=True, **pipes)


def test_it_is_registered():
    assert entry_points(group="pytest11")["aarray"].value == "pytest_aarray"


def test_it_changes_nothing_for_other_tests(tmp_path):
    source = """if True:
    import sys, threading

    def test_theirs(request):
        assert "pytest_aarray" in sys.modules
        assert not {"aarray", "aarray_engine", "numpy"} & set(sys.modules)
        assert request.fixturenames == ["request"] and threading.active_count() == 1
    """
    done = run_pytest(tmp_path, source)
    assert done.returncode == 0 and "aarray:" not in done.stdout, done.stdout


def test_the_fixture_fails_a_test_that_lacks_an_await(tmp_path):
    source = """if True:
    import aarray as aa

    def test_with(aarray_engine):
        assert (aa.ones(3) == 2).all().item()

    def test_without():
        assert (aa.ones(3) == 2).all().item()
    """
    printed = run_pytest(tmp_path, source, "-W", "default").stdout
    assert "1 failed, 1 passed, 1 warning" in printed, printed
    assert "::test_with - RuntimeWarning: missing `await`" in printed, printed


def test_the_fixture_and_the_options_under_both_async_plugins(tmp_path):
    plugins = ("asyncio", "anyio")
    source = USERS_TESTS + "".join(map(ASYNC_TESTS.format, plugins))
    options = "-p", "asyncio", "-p", "anyio", "--aarray-mode=shuffled", "--aarray-seed=7"
    options += "-o", "asyncio_default_fixture_loop_scope=function"
    printed = run_pytest(tmp_path, source, *options, first="import aarray; ").stdout
    assert "aarray: mode=shuffled, seed=7" in printed and "9 passed, 4 errors" in printed, printed
    errors = re.findall(r"(?s)teardown of test_(\w+).*?\nE +- (an open hold|a failure)", printed)
    kinds = {"hold": "an open hold", "failure": "a failure"}
    assert errors == [(f"{name}_{kind}", text) for name in plugins for kind, text in kinds.items()]
