"""A path holds the whole old file or the whole new one."""

import errno
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

import aarray as aa
from aarray.io import files
from tests.support.files import assert_same, held, load, posix
from tests.support.waiting import PATIENCE, until

VALUES = np.arange(200, dtype=np.float32).reshape(10, 20)
#: Saves three pieces, and stops for good once a function has returned so many times.
VICTIM = """
import os, sys
import aarray as aa
from aarray.io import files

def stop_after(owner, name, calls):
    function, left = getattr(owner, name), list(range(calls))
    def stopping(*arguments):
        function(*arguments)
        if not left.pop():
            print("stopped", flush=True)
            sys.stdin.read()
            os._exit(1)
    setattr(owner, name, stopping)

stop_after({})
aa.save(sys.argv[1], aa.arange(300_000)).result()
"""


@pytest.mark.parametrize(
    ("step", "is_new"),
    [("files.Sink, '_put', 2", False), ("os, 'fsync', 1", False), ("os, 'replace', 1", True)],
)
def test_a_killed_process_leaves_a_whole_file(step, is_new, path):
    command = [sys.executable, "-c", VICTIM.format(step), path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        said = process.stdout.readline()
        process.kill()
        process.wait(PATIENCE)
    assert said.strip() == b"stopped"
    assert np.array_equal(np.load(path), np.arange(300_000 if is_new else 1))
    unfinished = [x.stat().st_size for x in path.parent.glob(".aarray-*.tmp")]
    assert [size > 0 for size in unfinished] == [True] * (not is_new)


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # Root may write to any file.
        monkeypatch.setattr(os, "access", lambda name, _: os.stat(name).st_mode & stat.S_IWUSR)
    with pytest.raises(PermissionError, match=r"read-only.*x\.npy"):
        aa.save(path, VALUES).result(PATIENCE)
    assert held(path) == [0]


def test_a_rename_that_windows_refuses_for_a_moment_is_tried_again(path, monkeypatch):
    replace, refusals = os.replace, [PermissionError(errno.EACCES, "In use") for _ in range(5)]

    def busy(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(files, "_RENAME_PAUSES", (0, 0))
    monkeypatch.setattr(os, "replace", busy)
    with pytest.raises(PermissionError, match="In use"):
        aa.save(path, VALUES).result(PATIENCE)
    assert held(path) == [0]
    aa.save(path, VALUES).result(PATIENCE)
    assert held(path) == VALUES.tolist()


@posix
def test_a_folder_that_cannot_be_synced_fails_no_save_but_a_broken_disk_does(path, monkeypatch):
    codes = [errno.EIO, errno.ENOTSUP]

    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(codes.pop(), "No sync")

    monkeypatch.setattr(os, "fsync", sync)
    aa.save(path, VALUES).result(PATIENCE)
    with pytest.raises(OSError, match="No sync"):
        aa.save(path, VALUES).result(PATIENCE)


@pytest.mark.parametrize("step", ["write", "fsync", "replace"])
def test_a_full_disk_leaves_the_old_file(step, path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(*((files.Sink, "_put") if step == "write" else (os, step)), full)
        with pytest.raises(OSError, match=r"No space.*x\.npy"):
            aa.save(path, VALUES).result(PATIENCE)
    assert held(path) == load(path).tolist().result() == [0]


def test_a_failed_input_leaves_the_old_file_and_is_logged_though_seen_elsewhere(path, caplog):
    bad = aa.one_hot(5, 3)
    with pytest.raises(IndexError):
        aa.save(path, bad).result(PATIENCE)
    aa.save(path, bad)
    until(lambda: "Nobody awaited" in caplog.text)
    assert "in save, submitted at" in caplog.text
    assert held(path) == [0]


def test_bad_paths_raise_at_the_wait(tmp_path):
    missing = tmp_path / "missing" / "x.npy"
    for task in (aa.save(missing, VALUES), aa.load(missing), aa.load(tmp_path / "x.npy")):
        with pytest.raises(FileNotFoundError, match=r"x\.npy"):
            task.result(PATIENCE)
    with pytest.raises((IsADirectoryError, PermissionError)):
        aa.save(tmp_path, VALUES, "npy").result(PATIENCE)


@posix
def test_data_is_synced_before_the_rename_and_the_folder_after(path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), np.load(path).size)))
    aa.save(path, VALUES).result(PATIENCE)
    (file, before), (folder, after) = seen
    assert (file.st_ino, file.st_size, before) == (path.stat().st_ino, path.stat().st_size, 1)
    assert (folder.st_ino, after) == (path.parent.stat().st_ino, VALUES.size)


@posix
def test_permissions_are_the_old_files_or_the_usual_ones(path):
    usual, new = path.stat().st_mode, path.with_name("new.npy")
    path.chmod(0o640)
    aa.save(path, VALUES).result(PATIENCE)
    aa.save(new, VALUES).result(PATIENCE)
    assert (stat.S_IMODE(path.stat().st_mode), new.stat().st_mode) == (0o640, usual)


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    aa.save(pipe, {"x": VALUES}, "npz")
    assert_same(load(pipe.read_bytes())["x"], VALUES)
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [("replace", errno.EBUSY, "mounted alone"), ("open", errno.EROFS, "its folder")],
)
def test_a_file_that_cannot_be_replaced_can_be_written_in_place(
    call, code, cause, path, monkeypatch
):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, refuse)
        with pytest.raises(OSError, match=rf"cannot be replaced.*{cause}.*in place.*x\.npy") as got:
            aa.save(path, VALUES).result()
        assert got.value.errno == code
        assert np.load(path).tolist() == [0]
        with path.open("wb") as file:
            aa.save(file, VALUES).result()
    assert held(path) == VALUES.tolist()
