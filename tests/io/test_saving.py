"""Snapshots, order, slow disks and exit."""

import asyncio
import gc
import os
import threading
import weakref
from collections import UserDict

import numpy as np
import pytest

import aarray as aa
import aarray_engine as engine
from aarray.io import files, snapshot
from tests.support.engine import in_thread
from tests.support.files import SlowFile, assert_same, held, load, posix
from tests.support.scripts import run_engine_script
from tests.support.waiting import PATIENCE, occupy, until

VALUES = np.arange(200, dtype=np.float32).reshape(10, 20)


@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_writes_go_on_while_a_save_is_stuck_in_a_write(format, stall, tiny_pieces, mode):
    aa.configure(workers=1)
    x, y, z = aa.asarray(VALUES), aa.asarray(VALUES) * 2, aa.asarray(VALUES)
    file = SlowFile(stall)
    save = aa.save(file, {"x": x, "turned": x.T, "y": y, "z": z}, format)
    stall.reached()
    x += 1
    z.wait_to_write().result(PATIENCE)
    with y.write() as values:
        values[...] = -1
    assert_same(x, VALUES + 1)
    assert not save.done()
    stall.gate.set()
    save.result(PATIENCE)
    back = load(file.getvalue())
    for name, values in {"x": VALUES, "turned": VALUES.T, "y": VALUES * 2, "z": VALUES}.items():
        assert_same(back[name], values)


def test_a_write_overtakes_a_save_that_is_stuck_midway(path, stall, tiny_pieces, monkeypatch):
    put, calls = files.Sink._put, iter(range(1000))

    def stuck_midway(sink, data):
        if next(calls) == 5:
            stall()
        put(sink, data)

    monkeypatch.setattr(files.Sink, "_put", stuck_midway)
    x = aa.asarray(VALUES)
    save = aa.save(path, x)
    stall.reached()
    x.fill(0).wait_to_read().result(PATIENCE)
    stall.gate.set()
    save.result(PATIENCE)
    assert held(path) == VALUES.tolist()


def test_a_sparse_array_is_saved_as_of_the_call(stall, tiny_pieces):
    x, file = aa.eye(3).tostype("csr"), SlowFile(stall)
    save = aa.save(file, [aa.asarray(VALUES), x], "params")
    stall.reached()
    x *= 2
    x.wait_to_read().result(PATIENCE)
    stall.gate.set()
    save.result(PATIENCE)
    assert_same(load(file.getvalue())[1], np.eye(3, dtype=np.float32))


@pytest.mark.parametrize("slow", ["realpath", "open", "fsync"])
async def test_a_slow_disk_holds_up_neither_the_loop_nor_computing(slow, path, stall, monkeypatch):
    aa.configure(workers=1, soft_pending_bytes=1000)
    module = os.path if slow == "realpath" else os
    x = aa.zeros(100_000)
    with monkeypatch.context() as patch:
        patch.setattr(module, slow, stall.before(getattr(module, slow)))
        first, between = aa.save(path, x), aa.load(path)
        stall.reached()
    for _ in range(3):
        x += 1
        last = aa.save(path, x)
        await aa.ready()
    assert await aa.min(x).item() == 3
    assert not first.done()
    stall.gate.set()
    await last
    assert await aa.max(await between).item() == 0
    assert set(held(path)) == {3}


def test_a_reorder_does_not_wait_for_a_save_nor_change_it(stall, tiny_pieces):
    x, file = aa.asarray(VALUES).to_layout("Ab4a"), SlowFile(stall)
    save = aa.save(file, x, "npy")
    stall.reached()
    x.reorder("ba").result(PATIENCE)
    x += 1
    assert_same(x, VALUES + 1)
    stall.gate.set()
    save.result(PATIENCE)
    assert_same(load(file.getvalue()), VALUES)


def test_only_arrays_that_are_written_are_copied(stall, tiny_pieces, monkeypatch):
    copies, copy = [], snapshot._copies
    monkeypatch.setattr(snapshot, "_copies", lambda b, x: copies.append(len(x)) or copy(b, x))
    arrays = [aa.asarray(VALUES) for _ in range(3)]
    aa.save(SlowFile(stall), arrays, "params")
    stall.reached()
    arrays[1] += arrays[2]
    arrays[1] += arrays[2]
    arrays[1].wait_to_read().result(PATIENCE)
    assert copies == [VALUES.nbytes // 40]


def test_a_copy_that_fails_fails_only_the_save(stall, tiny_pieces, monkeypatch):
    monkeypatch.setattr(snapshot, "_copies", lambda *_: np.empty(2**60, np.uint8))
    x = aa.asarray(VALUES)
    save = aa.save(SlowFile(stall), x, "npy")
    stall.reached()
    x += 1
    assert_same(x, VALUES + 1)
    stall.gate.set()
    with pytest.raises(MemoryError):
        save.result(PATIENCE)


def test_a_save_sees_earlier_writes_only_and_keeps_their_work(path, mode):
    x = aa.zeros(100_000)
    with x.write():
        in_thread(lambda: aa.save(path, (x + 1)[:2])).result(PATIENCE)
        in_thread(lambda: x.fill(5)).result(PATIENCE)
    engine.wait_for_saves().result(PATIENCE)
    assert held(path) == [1, 1]


def test_a_save_keeps_the_work_of_arrays_that_a_mapping_makes_on_demand(path, gate):
    class Doubled(UserDict):
        def __getitem__(self, name):
            return self.data[name] * 2

    x = aa.ones(2)
    occupy(gate, reads=[x.var], writes=[x.var])
    save = aa.save(path, Doubled(x=x), "npz")
    gate.set()
    save.result(PATIENCE)
    assert load(path)["x"].tolist().result() == [2, 2]


def test_a_save_inside_a_read_hold_has_the_held_version(path, stall, monkeypatch):
    monkeypatch.setattr(files, "identity", stall.before(files.identity))
    x = aa.ones(2)
    with x.read():
        in_thread(lambda: x.fill(5)).result(PATIENCE)
        save = aa.save(path, x)
    assert x.tolist().result(PATIENCE) == [5, 5]
    stall.gate.set()
    save.result(PATIENCE)
    assert held(path) == [1, 1]


def test_cycles_through_a_save_raise(path):
    x = aa.ones(2)
    with x.write():
        save = aa.save(path, x)
        with pytest.raises(aa.DeadlockError):
            save.result(PATIENCE)
        with pytest.raises(aa.DeadlockError):
            load(path)
    assert load(path).tolist().result() == [1, 1]


def test_a_cycle_that_shows_only_once_the_path_is_resolved_raises(path, stall, monkeypatch):
    monkeypatch.setattr(files, "identity", stall.before(files.identity))
    x = aa.ones(2)
    in_thread(lambda: (until(lambda: aa.stats()["waiters"]), stall.gate.set()))
    with x.write():
        aa.save(path, x)
        with pytest.raises(aa.DeadlockError, match="same file"):
            load(path)


@posix
def test_every_spelling_of_a_path_keeps_call_order(path, gate, tmp_path_factory, monkeypatch):
    links = tmp_path_factory.mktemp("links")
    (links / "file.npy").symlink_to(path)
    (links / "folder").symlink_to(path.parent)
    monkeypatch.chdir(path.parent)
    x = aa.zeros(1)
    occupy(gate, reads=[x.var], writes=[x.var])
    spellings = ["x.npy", links / "file.npy", f"{links}/folder/../{path.parent.name}/x.npy", path]
    loads = []
    for at, spelling in enumerate(spellings):
        aa.save(spelling, aa.asarray([at]) if at else x + 7)
        loads.append(aa.load(spellings[at - 1]))
    monkeypatch.chdir(links)
    aa.save("other.npy", VALUES).result(PATIENCE)  # Other files do not wait.
    gate.set()
    assert [task.result(PATIENCE).item().result() for task in loads] == [7, 1, 2, 3]
    assert held(path) == [3]
    assert (links / "file.npy").is_symlink()


async def test_a_cancelled_wait_leaves_the_save_for_scopes_and_shutdown(path, stall, monkeypatch):
    monkeypatch.setattr(os, "replace", stall.before(os.replace))
    async with aa.scope():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(aa.save(path, aa.ones(1)), 0)
        stall.reached()
        pending = engine.wait_for_saves()
        assert not pending.done()
        stall.gate.set()
    assert pending.done()
    assert held(path) == [1]


def test_the_wait_for_saves_ignores_other_work_and_raises_an_unseen_failure(path, stall):
    occupy(forever := threading.Event())
    try:
        file = SlowFile(stall)
        aa.save(file, VALUES, "npy")
        stall.reached()
        pending = engine.wait_for_saves()
        file.close()
        stall.gate.set()
        with pytest.raises(ValueError, match="closed file"):
            pending.result(PATIENCE)
    finally:
        forever.set()


async def test_a_pile_of_saves_refuses_only_further_saves(path, stall):
    aa.configure(max_pending_bytes=VALUES.nbytes)
    x = aa.asarray(VALUES)
    first = aa.save(SlowFile(stall), x, "npy")
    with pytest.raises(aa.OverloadedError, match="unfinished saves"):
        aa.save(path, x)
    await (x + 1)
    stall.gate.set()
    await first
    await aa.save(path, x)


def test_a_finished_save_keeps_no_array_alive(path):
    x = aa.ones(3)
    chunk, save = weakref.ref(x.var), aa.save(path, x)
    save.result(PATIENCE)
    assert x.var.copies_on_write == ()
    del x
    until(lambda: chunk() is None or (gc.collect() and False))


def script(path, source):
    first = f"import time, aarray as aa; path = {str(path)!r}"
    return run_engine_script(source, first=first)


def test_exit_finishes_a_slow_save_and_the_array_work_before_it(path):
    done = script(
        path,
        """
        aa.configure(exit_timeout=0)
        def late(function):
            return lambda *a: (threading.main_thread().join(), time.sleep(0.05), function(*a))[2]
        os.fsync = late(os.fsync)
        x = aa.apply(late(abs), aa.asarray([-2]), shape=(1,), dtype="int64")
        aa.load(path)
        aa.save(path, x + 1)
        """,
    )
    assert (done.stderr, held(path)) == ("", [3])


def test_exit_gives_up_only_a_save_that_cannot_finish_and_says_so(path):
    done = script(
        path,
        """
        aa.configure(exit_timeout=0.02)
        x = aa.ones(1)
        hold = x.write()
        hold.__enter__()
        aa.save(path, x)
        aa.save(path, aa.asarray([4]))
        """,
    )
    assert done.stderr.count("save was given up at exit") == 1
    assert "Traceback" not in done.stderr
    assert held(path) == [4]


def test_exit_handlers_may_save(path):
    handler = f"lambda: aa.save({str(path)!r}, aa.ones(100_000)[:1] + 5)"
    done = run_engine_script(
        "", first=f"import atexit; atexit.register({handler}); import aarray as aa"
    )
    assert (done.stderr, held(path)) == ("", [6])


@posix
def test_a_forked_child_finishes_its_own_saves_and_not_its_parents(path):
    done = script(
        path,
        """
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        gate, sync, parent = threading.Event(), os.fsync, os.getpid()
        os.fsync = lambda fd: (gate.wait() if os.getpid() == parent else time.sleep(0.05), sync(fd))
        x = aa.ones(1)
        save = aa.save(path, x)
        def child():
            try:
                save.result()
            except AarrayError as error:
                print("forked" in str(error))
            aa.save(path, x.fill(2))
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        print(__import__("numpy").load(path)[0])
        gate.set()
        """,
    )
    assert (done.stdout.split(), done.stderr, held(path)) == (["True", "2.0"], "", [1])
