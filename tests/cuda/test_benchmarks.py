"""The GPU's benchmarks at tiny sizes. Each suite checks its own results."""

import importlib.util

import pytest

from tests.cuda.report import checks
from tests.cuda.report.__main__ import main

TARGETS = {
    "resnet18": ["none"],
    "minilm": ["none"],
    "decoding": ["none"],
    "chains": ["≥ 3", "≥ 0.9"],
    "products": ["≥ 0.97", "≥ 0.97"],
    "tiny_steps": ["≤ 2"],
    "pipeline": ["≥ 1.7"],
    "wake_up": ["≤ 1", "≤ 1"],
}


@pytest.fixture
def suites(gpu, monkeypatch):
    from benchmarks import gpu as module, gpu_models, harness
    from tests.cuda.report.items import small_sizes

    async def race_once(contenders, expected):
        return dict.fromkeys(await harness.race(contenders, expected, rounds=1), 1.0)

    for owner, sizes in small_sizes().items():
        for name, value in sizes.items():
            monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(module, "race", race_once)
    monkeypatch.setattr(gpu_models, "COMPARES_PYTORCH", False)  # Importing it changes a process.
    assert [*module.SUITES] == [*TARGETS] == checks.BENCHMARKS.split()
    return module.SUITES


@pytest.mark.filterwarnings("ignore::aarray.BlockingWarning")
@pytest.mark.parametrize("name", TARGETS)
async def test_a_suite_has_every_row(suites, name):
    rows = [str(row).split(" | ") async for row in suites[name]()]
    assert [row[3].split(",")[0] for row in rows] == TARGETS[name]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")
def test_the_models_run_on_pytorch_too(sim, tmp_path):
    report = tmp_path / "report.md"
    assert main(["--stand-in", "--output", str(report), "--only", *[*TARGETS][:3]]) == 0
    assert report.read_text("utf-8").count("speed ÷ PyTorch eager's") == 3
