import os
import sys
import threading

import pytest

from aarray_engine import configure, push, stats
from tests.support.engine import nothing
from tests.support.scripts import run_engine_script
from tests.support.waiting import PATIENCE, occupy, until


def test_configure_returns_what_undoes_it():
    before = configure(workers=3, mode="SERIAL", exit_timeout="0.5")
    changed = configure(**before)
    assert (changed["workers"], changed["mode"], changed["exit_timeout"]) == (3, "serial", 0.5)
    assert configure() == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("workers", 0),
        ("workers", 1.5),
        ("workers", True),
        ("workers", "many"),
        ("mode", "parallel"),
        ("seed", -1),
        ("max_pending_bytes", []),
        ("overload", "drop"),
        ("switch_interval", -1),
        ("exit_timeout", float("nan")),
        ("exit_timeout", float("inf")),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(name, value):
    before = configure()
    with pytest.raises(ValueError, match=f"^{name} must be") as raised:
        configure(soft_pending=7, **{name: value})
    assert repr(value) in str(raised.value)
    assert configure() == before


def test_an_unknown_setting_is_named():
    with pytest.raises(TypeError, match="no setting named 'worker'"):
        configure(worker=2)


@pytest.mark.parametrize(("text", "expected"), [(" 12 ", 12), ("", 100_000)])
def test_none_restores_the_environments_value_or_the_default(monkeypatch, text, expected):
    monkeypatch.setenv("AARRAY_MAX_PENDING", text)
    configure(max_pending=5)
    configure(max_pending=None)
    assert configure()["max_pending"] == expected


def test_a_bad_environment_variable_is_named(monkeypatch):
    monkeypatch.setenv("AARRAY_WORKERS", "two")
    with pytest.raises(ValueError, match=r"AARRAY_WORKERS must be .*, not 'two'"):
        configure(workers=None)


def test_import_reads_the_environment_and_starts_nothing():
    script = """
        print(configure()["workers"], configure()["mode"], threading.active_count())
        print(sys.getswitchinterval(), "numpy" in sys.modules)
    """
    done = run_engine_script(
        script, {**os.environ, "AARRAY_WORKERS": "7", "AARRAY_MODE": "shuffled"}
    )
    assert done.stdout.split() == ["7", "shuffled", "1", "0.005", "False"]


def test_the_number_of_workers_is_a_limit_that_can_change(gate):
    configure(workers=1)
    occupy(gate)
    both = threading.Barrier(2, timeout=PATIENCE)
    tasks = [push(both.wait) for _ in range(2)]
    assert stats()["running"] == 1
    configure(workers=3)
    assert {task.result() for task in tasks} == {0, 1}


@pytest.mark.parametrize("setting", [0, 1e-4])
def test_the_switch_interval_is_short_only_while_a_worker_is_awake(setting):
    push(nothing).result()
    until(lambda: sys.getswitchinterval() == pytest.approx(0.005))
    configure(switch_interval=setting)
    assert push(sys.getswitchinterval).result() == pytest.approx(setting or 0.005, abs=2e-6)
    until(lambda: sys.getswitchinterval() == pytest.approx(0.005))
