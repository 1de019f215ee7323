"""`python -m tests.cuda.report` writes its report, whatever its checks do."""

import time

import pytest

from tests.cuda.report import checks, writing
from tests.cuda.report.__main__ import main
from tests.cuda.report.running import Runner

TROUBLE = """
import os, threading
def test_passes(): pass
def test_crashes(): os._exit(9)
def test_fails(): assert "```" == 0
def test_hangs(): threading.Event().wait()
def test_skips(): import an_absent_one
"""


def written(tmp_path, *arguments):
    status = main([*arguments, "--output", str(tmp_path / "report.md")])
    return status, (tmp_path / "report.md").read_text("utf-8")


def test_a_crash_or_a_hang_loses_only_its_own_test(tmp_path):
    (file := tmp_path / "test_trouble.py").write_text(TROUBLE)
    check = checks.Check("trouble", ("pytest", str(file)), patience=1)
    Runner(tmp_path, True, lambda: None).run([check], 2, time.monotonic() + 50)
    assert [*check.outcomes.values()] == ["passed", "failed", "failed", "failed", "skipped"]
    crash, _, hang = (details for _, details in check.failures)
    assert "ended with status 9" in crash
    assert "The process hung" in hang and "in test_hangs" in hang
    text = writing.report([checks.Check("machine", ("machine",)), check], True, 0)
    assert "| trouble | 1 | 3 | 1 | 0 |" in text and "``````text" in text
    assert "skipped, because an_absent_one is not installed" in text


def test_the_stand_in_gives_the_counts_with_no_test_package(sim, tmp_path, monkeypatch, capsys):
    for name in (*checks.PYTEST, "huggingface_hub", "tokenizers", "numba", "PIL"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(checks, "PYTEST", ("pytest", "an_absent_one"))
    status, text = written(tmp_path, "--stand-in", "--only", "counts", "basics", "plans")
    assert status == 1 and "## Details" not in text
    assert "- Processor: " in text and "| basics | 7 | 0 | 0 | 0 |" in text
    for shown in (text, capsys.readouterr().out):
        assert "not installed: an-absent-one. So these checks cannot run: plans." in shown
        assert shown.count("| met |") == 6


def test_it_stops_on_time_and_says_what_it_did_not_reach(tmp_path):
    status, text = written(tmp_path, "--stand-in", "--minutes", "1e-4", "--only", "dtypes")
    assert status == 1
    assert "| dtypes | 0 | 0 | 0 | All |" in text and "--only machine dtypes" in text


def test_without_cupy_it_says_so(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('not here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, text = written(tmp_path)
    assert status == 1 and "- System: " in text
    assert "a GPU needs CuPy" in text.partition("Nothing else could run:")[2].splitlines()[0]


def test_a_report_that_cannot_be_written_is_refused_at_once(tmp_path, capsys):
    with pytest.raises(SystemExit):
        written(tmp_path / "absent")
    assert "cannot write the report" in capsys.readouterr().err
