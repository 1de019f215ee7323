import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import aarray as aa
from aarray import cli
from tests.support.files import DATA, assert_same, listed, load, posix


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            status = cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_inspect_lists_names_shapes_dtypes_storage_and_sizes(run):
    status, out, _ = run("inspect", DATA / "v2_tiny.params")
    assert (status, out.splitlines()) == (
        0,
        [
            "name  shape   dtype    stype    size",
            "w     (2, 3)  float32  default  24 B",
            "params: 1 array, 24 B",
        ],
    )
    assert "[1]   -" in run("inspect", DATA / "v1_none.params")[1]


def test_inspect_as_json(run):
    report = json.loads(run("inspect", "--json", DATA / "mx2_sparse.npz")[1])
    csr = load(DATA / "mx2_sparse.npz")["csr"]
    assert report["format"] == "npz"
    assert report["arrays"][0] == {
        "name": "csr",
        "shape": [3, 4],
        "dtype": "float32",
        "stype": "csr",
        "nbytes": csr.var.nbytes,
    }


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    name, path = "é\x1b[2J\n\x7f\x9b\u202e", tmp_path / "x.params"
    aa.save(path, {name: aa.eye(2).tostype("csr")}).result()
    table, report = run("inspect", path)[1], run("inspect", "--json", path)[1]
    errors = run("convert", path, tmp_path / "x.safetensors")[2] + run("info", name)[2]
    assert (table + report + errors).replace("\n", "").isprintable()
    assert (table.count("\n"), errors.count("\n")) == (3, 2)
    assert json.loads(report)["arrays"][0]["name"] == name


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("gluon_mlp.params", "safetensors"),
        ("v2_list.params", "safetensors"),
        ("mx2_dense.npy", "safetensors"),
        ("v2_tiny.params", "npy"),
        ("mx2_sparse.npz", "params"),
    ],
)
def test_convert_keeps_the_values(run, source, target, tmp_path):
    path = tmp_path / f"x.{target}"
    assert run("convert", DATA / source, path) == (0, "", "")
    for x, original in zip(listed(load(path)), listed(load(DATA / source)), strict=True):
        assert_same(x, original.numpy().result())


def test_convert_in_place_shows_progress_for_a_large_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "PROGRESS_BYTES", 10)
    path = shutil.copy(DATA / "v2_tiny.params", tmp_path)
    status, out, progress = run("convert", path, path, "--format", "npy")
    assert (status, out) == (0, "")
    assert {"reading 105 B: 100%", "writing 24 B: 100%"} <= set(progress.splitlines())
    assert np.load(path).tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["inspect", DATA / "missing"], "No such file"),
        (["inspect", DATA / "manifest.json"], "is not a params"),
        (["convert", DATA / "v2_tiny.params", "x.txt"], "give a format"),
        (["convert", DATA / "v2_csr.params", "x.safetensors"], "Use 'params' or 'npz'"),
        (["convert", DATA / "v1_none.params", "x.npz"], "empty record"),
    ],
)
def test_an_error_is_one_line_and_a_status(run, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, error = run(*arguments)
    assert status != 0
    assert (out, error.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
    assert message in error


def test_the_version_is_printed(run):
    assert run("--version") == (0, f"aarray {aa.__version__}\n", "")


def test_info_runs_as_a_module():
    out = subprocess.check_output([sys.executable, "-m", "aarray", "info"], text=True)
    rows = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert (rows["aarray"], rows["numpy"]) == (aa.__version__, np.__version__)
    assert "cpu" in rows["devices"]
    assert "threads" in rows["workers"]


METADATA = {"format": "pt", "licence": 'é "\n', "": ""}


@pytest.mark.parametrize("arrays", [{"w": np.arange(3.0), "b": np.ones(1, "i1")}, {}])
@pytest.mark.parametrize("metadata", [METADATA, None])
def test_convert_keeps_the_metadata(run, arrays, metadata, tmp_path):
    package = pytest.importorskip("safetensors.numpy")
    source, target = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    package.save_file(arrays, source, metadata)
    assert run("convert", source, target) == (0, "", "")
    with package.safe_open(target, "numpy") as file:
        assert file.metadata() == metadata
    np.testing.assert_equal(package.load_file(target), arrays)


@pytest.mark.parametrize("format", ["params", "npz", "npy"])
def test_convert_says_when_the_target_cannot_hold_the_metadata(run, format, tmp_path):
    source, target = tmp_path / "a.safetensors", tmp_path / f"b.{format}"
    pytest.importorskip("safetensors.numpy").save_file({"w": np.arange(3.0)}, source, METADATA)
    status, out, note = run("convert", source, target)
    assert (status, out, note.count("\n")) == (0, "", 1)
    assert "metadata ['', 'format', 'licence'] is left out" in note
    assert_same(*listed(load(target)), np.arange(3.0))


@posix
@pytest.mark.parametrize(
    ("target", "mode", "is_unlinked"),
    [("/dev/stdout", "w+b", True), ("/dev/fd/1", "w+b", False), ("/dev/stdout", "a+b", False)],
)
def test_convert_writes_to_the_file_that_is_its_output(target, mode, is_unlinked, tmp_path):
    path, source = tmp_path / "out", DATA / "v2_tiny.params"
    path.write_bytes(b"earlier")
    with open(path, mode) as out:
        if is_unlinked:
            path.unlink()
        command = [sys.executable, "-m", "aarray", "convert", source, target, "--format", "npz"]
        subprocess.run(command, stdout=out, check=True)
        out.seek(0)
        if mode == "a+b":
            assert out.read(7) == b"earlier"
        assert np.load(out)["w"].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert list(tmp_path.iterdir()) == ([] if is_unlinked else [path])
