"""Sharded checkpoints."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import aarray as aa
from aarray import cli
from aarray.io import shards
from tests.support.files import assert_same, load, posix

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
ARRAYS = {"größe": np.arange(3.0), "b": np.eye(2, dtype="f2"), "c": np.arange(4)}
WEIGHT_MAP = {"größe": FIRST, "b": SECOND, "c": FIRST}


def index_text(**changes):
    index = {"metadata": {"total_size": 64}, "weight_map": WEIGHT_MAP | changes}
    return json.dumps(index, indent=2, ensure_ascii=False)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for shard in (FIRST, SECOND):
        held = {name: x for name, x in ARRAYS.items() if WEIGHT_MAP[name] == shard}
        save_file(held, folder / shard, {"format": "pt", "shard": shard})
    (folder / INDEX).write_bytes(index_text().encode())
    return folder


def assert_whole(loaded):
    assert list(loaded) == list(ARRAYS)
    for name, values in ARRAYS.items():
        assert_same(loaded[name], values)


@pytest.mark.parametrize("mmap", [False, True, "c"])
def test_it_loads_by_its_index_or_its_folder(folder, mmap):
    for source in (folder, f"{folder}/", folder / INDEX):
        assert_whole(load(source, mmap=mmap))
    assert aa.load_metadata(folder).result() == {"format": "pt"}


@posix
def test_the_links_of_hugging_faces_cache_are_followed(folder, tmp_path):
    (snapshot := tmp_path / "snapshots" / "0a1b").mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for at, file in enumerate(list(folder.iterdir())):
        file.rename(tmp_path / "blobs" / str(at))
        (snapshot / file.name).symlink_to(f"../../blobs/{at}")
    assert_whole(load(snapshot))
    assert_whole(load(snapshot / INDEX))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_windows_saved_loads(folder, encoding):
    (folder / INDEX).write_bytes(("\n" + index_text()).replace("\n", "\r\n").encode(encoding))
    assert_whole(load(folder))


def test_names_open_only_the_shards_that_hold_them(folder):
    (folder / SECOND).unlink()
    assert list(load(folder, names=["c", "größe"])) == ["c", "größe"]
    with pytest.raises(FileNotFoundError, match=f"shard that is missing.*{SECOND}"):
        load(folder)
    with pytest.raises(ValueError, match=r"lacks 'd'\. It has 'größe', 'b', 'c'"):
        load(folder, names=["d"])


@pytest.mark.parametrize(
    "shard", ["../out", "sub/../../out", "{out}", "..\\out", "C:out", ".. /out", "", "a\0", 3, []]
)
def test_the_index_cannot_name_a_file_outside_its_folder(folder, tmp_path, shard):
    (folder / SECOND).rename(out := tmp_path / "out")
    (folder / "sub").mkdir()
    (folder / INDEX).write_bytes(index_text(b=str(out) if shard == "{out}" else shard).encode())
    with pytest.raises(aa.FormatError, match=r"puts 'b' in .* inside the index's folder"):
        load(folder)


def test_a_shard_may_lie_in_a_subfolder(folder):
    (folder / "sub").mkdir()
    (folder / SECOND).rename(folder / "sub" / SECOND)
    (folder / INDEX).write_bytes(index_text(b=f"./sub/{SECOND}").encode())
    assert_whole(load(folder))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (index_text(b=FIRST), f"{FIRST}' lacks 'b', which the index puts there"),
        (index_text().replace('"c":', '"b":'), "'b' is given twice"),
        (index_text()[:-9], "is damaged.*line"),
        ("// Edited\n" + index_text(), "has b'// Edited.*index must start with"),
        (index_text(b=INDEX), "the shard .* is not a params"),
        ('{"hidden_size": 8}', 'no "weight_map"'),
        ('{"a":' * 100_000, "is damaged"),
    ],
    ids=["misplaced", "twice", "cut", "comment", "itself", "config", "deep"],
)
def test_a_bad_index_is_explained(folder, text, message):
    (folder / INDEX).write_bytes(text.encode())
    with pytest.raises(aa.FormatError, match=message):
        load(folder)


def test_an_index_needs_a_path_and_has_a_limit(folder, monkeypatch):
    with pytest.raises(aa.FormatError, match="Give its path"):
        load(index_text().encode())
    monkeypatch.setattr(shards, "_MAX_INDEX", 100)
    with pytest.raises(aa.FormatError, match="index may have 100"):
        load(folder)


def test_which_file_a_folder_stands_for(folder):
    (folder / INDEX).rename(other := folder / "unet.safetensors.index.json")
    assert_whole(load(folder))
    save_file({"whole": ARRAYS["c"]}, folder / "model.safetensors")
    assert list(load(folder)) == ["whole"]
    for file in (other, folder / "model.safetensors", folder / SECOND):
        file.unlink()
    with pytest.raises(FileNotFoundError, match=r"has the shard .* but no"):
        load(folder)
    (folder / FIRST).rename(folder / "adapter.safetensors")
    assert set(load(folder)) == {"größe", "c"}
    (folder / "other.safetensors").touch()
    with pytest.raises(aa.FormatError, match="has both"):
        load(folder)


def test_weights_reload_from_it(folder):
    weights = aa.serve.Weights({name: np.zeros_like(x) for name, x in ARRAYS.items()})
    assert weights.reload(folder).result() == 1
    assert_whole(weights.snapshot())
    part = aa.serve.Weights({"c": np.zeros_like(ARRAYS["c"])})
    for source in (folder / INDEX, ARRAYS):
        part.reload(source, names=["c"]).result()
        assert_same(part.snapshot()["c"], ARRAYS["c"])


def test_the_command_lists_and_joins_it(folder, tmp_path, capsys):
    assert cli.main(["inspect", "--json", str(folder)]) == 0
    assert {x["name"] for x in json.loads(capsys.readouterr().out)["arrays"]} == set(ARRAYS)
    joined = tmp_path / "joined.safetensors"
    assert cli.main(["convert", str(folder), str(joined)]) == 0
    assert_whole(load(joined, names=ARRAYS))
    assert aa.load_metadata(joined).result() == {"format": "pt"}
