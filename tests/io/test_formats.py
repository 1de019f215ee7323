"""Exchange with NumPy, SciPy and safetensors, and the arguments of both calls."""

import gzip
import io
import os
import sys
import tempfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from scipy import sparse

import aarray as aa
from aarray.io import tensors
from tests.support.files import assert_same, listed, load, saved, written

VALUES = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 bfloat16 c8 c16"
FORMATS = ["params", "npz", "npy", "safetensors"]


def boxed(x, format):
    return x if format == "npy" else {"x": x}


class Stream:
    """Has nothing but `read`, which gives a little at a time."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, count):
        return self._file.read(min(count, 7))


@pytest.mark.parametrize("format", FORMATS)
def test_dtypes_and_views_come_back(format, tiny_pieces):
    lacking = {"params": ("c8", "c16"), "safetensors": ("c16",)}.get(format, ())
    for dtype in (dtype for dtype in DTYPES.split() if dtype not in lacking):
        x = aa.asarray(VALUES).astype(dtype)
        for view in (x, x.T, x[::-2, 1:], x[:0], x[1, 2, 3], aa.broadcast_to(x[0, 0], (9, 6))):
            (back,) = listed(load(saved(boxed(view, format), format)))
            assert_same(back, view.numpy().result())


@pytest.mark.parametrize("format", ["params", "npz"])
def test_sparse_arrays_and_their_views_come_back(format, tiny_pieces):
    matrix = aa.sparse.csr_array(sparse.csr_array(VALUES[0] % 3))
    rows = aa.asarray(VALUES * [[[0]], [[1]], [[0]], [[1]]]).tostype("row_sparse")
    arrays = {"": matrix, "t": matrix.T, "a/b": matrix[1:3], "row": matrix[1], "rows": rows[1:]}
    back = load(saved(arrays, format))
    assert list(back) == list(arrays)
    for name, x in arrays.items():
        assert back[name].stype == x.stype
        assert_same(back[name], x.numpy().result())


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">c16"])
def test_numpys_files_load(write, order, dtype, tiny_pieces):
    (x,) = listed(load(written(write, VALUES.astype(dtype, order=order))))
    assert_same(x, VALUES.astype(dtype[1:]))
    assert not x.is_view


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_npy_load(version):
    assert_same(load(written(np.lib.format.write_array, VALUES, version)), VALUES)


def test_others_read_what_aarray_writes():
    assert saved(VALUES, "npy") == written(np.save, VALUES)
    with np.load(io.BytesIO(saved([VALUES, VALUES.T], "npz"))) as archive:
        assert list(archive) == ["arr_0", "arr_1"]
        assert np.array_equal(archive["arr_1"], VALUES.T)
    matrix = saved({"": aa.asarray(VALUES[0]).tostype("csr")}, "npz")
    assert np.array_equal(sparse.load_npz(io.BytesIO(matrix)).toarray(), VALUES[0])
    arrays = {'é\n"': VALUES.astype("i1"), "b": VALUES.astype(aa.bfloat16), "a": VALUES}
    assert saved(arrays, "safetensors") == safetensors.numpy.save(arrays)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_scipys_files_load_as_csr(form):
    dense = VALUES[0] % 4
    loaded = load(written(sparse.save_npz, sparse.csr_array(dense).asformat(form)))
    assert (list(loaded), loaded[""].stype) == ([""], "csr")
    assert_same(loaded[""], dense)


def test_scipys_unsorted_and_repeated_entries_are_tidied():
    matrix = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    x = load(written(sparse.save_npz, matrix))[""]
    assert (x.indices.tolist().result(), x.data.tolist().result()) == ([0, 2], [2, 5])


def test_bfloat16_safetensors_load_from_every_source(tmp_path):
    arrays = {"w": VALUES.astype(aa.bfloat16), "none": VALUES[:0], "i": np.arange(3)}
    data = safetensors.numpy.save(arrays, {"by": "a test"})
    path = tmp_path / "misleading.npy"
    path.write_bytes(data)
    with path.open("rb") as file:
        for source in (path, str(path), data, bytearray(data), file, Stream(data)):
            loaded = load(source)
            assert loaded.keys() == arrays.keys()
            for name, values in arrays.items():
                assert_same(loaded[name], values)


def test_safetensors_replaced_during_the_load_give_the_file_that_was_opened(tmp_path, monkeypatch):
    path, other = tmp_path / "a", tmp_path / "b"
    path.write_bytes(saved({"old": VALUES}, "safetensors"))
    other.write_bytes(saved({"new": VALUES.T}, "safetensors"))
    describe = tensors.read

    def replace_first(*arguments):
        if sys.platform != "win32":  # There an open file cannot be replaced.
            os.replace(other, path)
        return describe(*arguments)

    monkeypatch.setattr(tensors, "read", replace_first)
    assert_same(load(path)["old"], VALUES)


def test_safetensors_bytes_need_neither_the_package_nor_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert_same(load(saved({"x": VALUES}, "safetensors"))["x"], VALUES)


def test_one_open_file_serves_several_calls_in_order():
    file = io.BytesIO()
    with gzip.open(file, "wb") as packed:
        aa.save(packed, VALUES, "npy")
        aa.save(packed, [VALUES + 1], "params")
        aa.save(packed, {"x": VALUES + 2}, "npz").result()
    with gzip.open(io.BytesIO(file.getvalue())) as packed:
        tasks = [aa.load(packed) for _ in range(3)]
        for added, task in enumerate(tasks):
            assert_same(*listed(task.result()), VALUES + added)


def test_partial_writes_are_completed():
    class Grudging(io.BytesIO):
        def write(self, data):
            return super().write(data[:5])

    aa.save(file := Grudging(), VALUES, "npy").result()
    assert file.getvalue() == written(np.save, VALUES)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.skipif(sys.platform == "win32", reason="changes a file that is mapped")
def test_mapped_arrays_are_the_files_pages_and_read_only(format, tmp_path):
    path = tmp_path / f"x.{format}"
    aa.save(path, boxed(VALUES, format))
    (x,) = listed(load(path, mmap=True))
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    with x.read() as values:
        assert values.flags.aligned
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(VALUES.tobytes()))
        file.write((-VALUES).tobytes())
    assert_same(x, -VALUES)
    aa.save(path, boxed(x + 1, format)).result()
    assert_same(x, -VALUES)


def test_mapped_sparse_arrays_are_read_only():
    (x,) = load(saved([aa.eye(3).tostype("csr")], "params"), mmap=True)
    assert (x @ aa.ones(3)).tolist().result() == [1, 1, 1]
    with pytest.raises(ValueError, match="read-only"):
        x *= 2


def test_what_cannot_be_mapped_is_refused():
    with pytest.raises(ValueError, match="is compressed"):
        load(written(np.savez_compressed, VALUES), mmap=True)
    with pytest.raises(ValueError, match="foreign order"):
        load(written(np.save, VALUES.astype(">f4")), mmap=True)
    assert_same(load(written(np.save, VALUES.T), mmap=True), VALUES.T)


def test_large_arrays_are_aligned_and_on_the_device_asked_for():
    data = saved([np.zeros(3, np.int8), np.ones(100_000, np.float32)], "params")
    x = load(data, device="cpu_pinned")[1]
    with x.write() as values:
        assert (x.device, values.ctypes.data % 64) == ("cpu_pinned", 0)


def test_a_large_file_comes_back_wherever_its_values_start(tmp_path):
    values = np.arange(4_500_000, dtype=np.float32)
    aa.save(tmp_path / "x.params", [values])
    (x,) = load(tmp_path / "x.params")
    assert_same(x, values)
    with x.write() as loaded:
        assert loaded.ctypes.data % 64 == 0


def test_members_of_a_saved_npz_pass_the_zip_check():
    with zipfile.ZipFile(io.BytesIO(saved({"é/x": VALUES, "": VALUES}, "npz"))) as archive:
        assert (archive.testzip(), archive.namelist()) == (None, ["é/x.npy", ".npy"])


def csr():
    return aa.eye(2).tostype("csr")


@pytest.mark.parametrize(
    ("arrays", "format", "message"),
    [
        (lambda: {"z": aa.zeros(2, "c8")}, "params", "'z', which is complex64. Use 'npz' or 'safe"),
        (lambda: [aa.zeros(())], "v2", "array 0, which is 0-d. Use 'params' or 'npz'"),
        (lambda: [csr()], "v3", "sparse. Use 'params' or 'npz'"),
        (lambda: [csr(), aa.zeros(())], "params", "both .* Use 'npz'"),
        (lambda: [aa.zeros(2)], "npy", "a list of arrays. Use 'params' or 'npz'"),
        (csr, "npy", "a sparse array. Use 'params' or 'npz'"),
        (lambda: [aa.zeros(2)], "safetensors", "no names"),
        (lambda: {"s": csr()}, "safetensors", "'s', which is sparse"),
        (lambda: {"z": aa.zeros(2, "c16")}, "safetensors", "complex128. Use 'npz'"),
        (lambda: {"__metadata__": aa.zeros(2)}, "safetensors", "__metadata__"),
        (lambda: {"a\0": aa.zeros(2)}, "npz", "the name .* Use 'params'"),
        (lambda: {"a" * 70_000: aa.zeros(2)}, "npz", "too long"),
        (lambda: {"s": csr(), "s/data": aa.zeros(2)}, "npz", "'s/data'.* Use 'params'"),
        (lambda: {"\udc80": aa.zeros(2)}, "params", "UTF-8"),
        (lambda: [aa.zeros(2)], "pickle", "format must be one of"),
        (lambda: [aa.zeros(2)], None, "give a format"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_at_the_call(arrays, format, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        aa.save(tmp_path / "file", arrays(), format)
    assert list(tmp_path.iterdir()) == []


def test_a_temporary_file_that_is_open_as_text_is_refused():
    with tempfile.NamedTemporaryFile("w") as file, pytest.raises(TypeError, match="open as text"):
        aa.save(file, VALUES, "npy")


class Upload:
    async def read(self, count):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: aa.save(io.BytesIO(), {1: VALUES}, "npz"), TypeError, "names must be strings"),
        (lambda: aa.save(io.BytesIO(), {"a": None}, "npz"), TypeError, "array 'a'.*NoneType"),
        (lambda: aa.save(io.BytesIO(), [1, 2], "npz"), TypeError, "array 0 is a number"),
        (lambda: aa.save(VALUES, "x.npy"), TypeError, "a path or a binary file"),
        (lambda: aa.save(io.BytesIO(), "x", "npy"), TypeError, "a dict, a list or an array"),
        (lambda: aa.save(io.StringIO(), VALUES, "npy"), TypeError, "open as text"),
        (lambda: aa.load(3), TypeError, "a path, bytes or a binary file"),
        (lambda: aa.load(Upload()), TypeError, "coroutine"),
        (lambda: aa.save("runs/", VALUES, "npy"), ValueError, "names a folder"),
        (lambda: aa.load(""), ValueError, "not a path"),
        (lambda: aa.load(b"", max_bytes=-1), ValueError, "negative"),
        (lambda: aa.load(b"", max_bytes=1.5), TypeError, "integer"),
        (lambda: aa.load(b"", device="tpu"), aa.DeviceError, "tpu"),
        (lambda: aa.load(b"", "cpu_pinned", mmap=True), ValueError, "mmap"),
        (lambda: aa.load(io.BytesIO(), mmap=True), ValueError, "a file on disk"),
    ],
)
def test_mistakes_raise_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("mmap", ["copy_on_write", "c"])
@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_copy_on_write_arrays_are_writable_and_leave_the_file_alone(format, mmap, tmp_path):
    (path := tmp_path / "file").write_bytes(data := saved({"w": VALUES}, format))
    for source in (path, data):
        x = load(source, mmap=mmap)["w"]
        x += 1
        assert_same(x, VALUES + 1)
        assert_same(load(source, mmap=True)["w"], VALUES)
    assert path.read_bytes() == data


def test_an_unknown_mmap_mode_warns_and_is_read_only():
    with pytest.warns(RuntimeWarning, match=r"'r\+' is not a mode"):
        x = load(saved(VALUES, "npy"), mmap="r+")
    with pytest.raises(ValueError, match="read-only"):
        x += 1
