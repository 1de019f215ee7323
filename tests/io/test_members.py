"""Parts of a file: chosen members, those that no array can hold, float8 and metadata."""

import io
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from scipy import sparse

import aarray as aa
from aarray import cli
from tests.support.files import assert_same, load, saved, written

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def tensors(code, shape, data, lead=""):
    header = lead + json.dumps(
        {"w": {"dtype": code, "shape": shape, "data_offsets": [0, len(data)]}}
    )
    return struct.pack("<Q", len(header)) + header.encode() + data


def inspected(data, tmp_path, capsys):
    (tmp_path / "file").write_bytes(data)
    assert cli.main(["inspect", str(tmp_path / "file")]) == 0
    capsys.readouterr()
    assert cli.main(["inspect", "--json", str(tmp_path / "file")]) == 0
    arrays = json.loads(capsys.readouterr().out)["arrays"]
    return {x["name"]: (x["shape"], x["dtype"]) for x in arrays}


class Counting(io.BytesIO):
    count = 0

    def read(self, *size):
        data = super().read(*size)
        self.count += len(data)
        return data

    def readinto(self, target):
        self.count += (count := super().readinto(target))
        return count


@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_names_read_only_those_members(format):
    file = Counting(saved({"a": VALUES, "large": np.zeros(100_000), "b": VALUES.T}, format))
    loaded = load(file, names=iter(["b", "a", "b"]))
    assert list(loaded) == ["b", "a"]
    assert_same(loaded["b"], VALUES.T)
    assert 0 < file.count < 10_000
    assert load(file.getvalue(), names=[]) == {}
    with pytest.raises(ValueError, match=r"lacks 'c'\. It has .*'large'"):
        load(file.getvalue(), names=["a", "c"])


def test_names_choose_sparse_arrays_and_only_they_count_towards_max_bytes():
    x = aa.sparse.csr_array(sparse.csr_array(VALUES))
    assert load(saved({"s": x, "d": VALUES}, "npz"), names=["s"])["s"].stype == "csr"
    data = written(np.savez_compressed, small=VALUES, large=np.zeros(10_000))
    assert_same(load(data, names=["small"], max_bytes=1000)["small"], VALUES)


def test_mistaken_names_are_explained():
    for data in (saved(VALUES, "npy"), saved([VALUES], "params")):
        with pytest.raises(ValueError, match="has no names"):
            load(data, names=["a"])
    for names in ("a", 3, [0]):
        with pytest.raises(TypeError, match="must be a"):
            aa.load(b"", names=names)


def test_members_that_no_array_holds_are_listed_and_can_be_left_out(tmp_path, capsys):
    others = {"classes": ["cat", "dog"], "notes": {}, "day": np.zeros(1, "M8[D]"), "format": "png"}
    file = io.BytesIO(written(np.savez, x=VALUES, shape=np.int8([2]), **others))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("README", "Text")
    data = file.getvalue()
    assert inspected(data, tmp_path, capsys) == {
        "x": ([2, 3], "float32"),
        "shape": ([1], "int8"),
        "classes": ([2], "<U3"),
        "notes": ([], "object"),
        "day": ([1], "datetime64[D]"),
        "format": ([], "<U3"),
        "README": (None, None),
    }
    for names in (None, ["notes"], ["x", "README"]):
        with pytest.raises(aa.FormatError, match="names="):
            load(data, names=names)
    assert_same(load(data, names=["x"])["x"], VALUES)
    assert (
        cli.main(["convert", str(tmp_path / "file"), str(tmp_path / "x.npy"), "--names", "x"]) == 0
    )
    assert_same(load(tmp_path / "x.npy"), VALUES)


def test_inspect_lists_every_dtype_of_npy_and_safetensors(tmp_path, capsys):
    assert inspected(written(np.save, [{}]), tmp_path, capsys) == {None: ([1], "object")}
    assert inspected(tensors("F4", [4], b"ab"), tmp_path, capsys) == {"w": ([4], "F4")}
    assert inspected(tensors("F8_E5M2", [], b"a"), tmp_path, capsys) == {"w": ([], "float8_e5m2")}


@pytest.mark.parametrize("mmap", [False, True, "c"])
@pytest.mark.parametrize("kind", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_every_float8_value_loads_exactly(kind, mmap, tiny_pieces):
    code = "F8_" + kind.removesuffix("fnu").removesuffix("fn").upper()
    x = load(tensors(code, [16, 16], bytes(range(256))), mmap=mmap)["w"]
    with np.errstate(invalid="ignore"):
        expected = np.frombuffer(bytes(range(256)), getattr(ml_dtypes, f"float8_{kind}"))
        expected = expected.astype("f4").reshape(16, 16)
    assert x.dtype == aa.bfloat16
    np.testing.assert_array_equal(x.astype("f4").numpy().result(), expected)


@pytest.mark.parametrize("lead", [" ", "\r\n\t", " " * 1000], ids=len)
def test_a_header_may_start_with_white_space(lead):
    data = tensors("F32", [2, 3], VALUES.tobytes(), lead)
    assert_same(load(data)["w"], safetensors.numpy.load(data)["w"])


def test_metadata_is_exchanged_with_the_package(tmp_path):
    path, metadata = tmp_path / "x.safetensors", {"größe": '"\n', "format": "pt"}
    task = aa.save(path, {"w": VALUES}, metadata=(given := dict(metadata)))
    given.clear()
    task.result()
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == metadata
    file = io.BytesIO(safetensors.numpy.save({"w": VALUES}, metadata))
    assert aa.load_metadata(file).result() == metadata
    assert_same(load(file)["w"], VALUES)
    assert aa.load_metadata(saved(VALUES, "npy")).result() == {}


@pytest.mark.parametrize(
    ("format", "metadata", "error", "message"),
    [
        ("npz", {"a": "b"}, ValueError, "cannot hold metadata"),
        ("safetensors", {"step": 3}, TypeError, "only strings, not 'step': 3"),
        ("safetensors", "text", TypeError, "a dict of strings"),
        ("safetensors", {"a": "\ud800"}, ValueError, "UTF-8"),
    ],
)
def test_bad_metadata_raises_at_the_call(format, metadata, error, message):
    with pytest.raises(error, match=message):
        aa.save(io.BytesIO(), {"w": VALUES}, format, metadata=metadata)


def test_an_empty_float8_array_whose_shape_is_too_large_once_widened():
    header = b'{"a":{"dtype":"F8_E4M3","shape":[0,%d],"data_offsets":[0,0]}}' % 2**62
    with pytest.raises(aa.FormatError, match="impossible shape"):
        aa.load(len(header).to_bytes(8, "little") + header).result()
