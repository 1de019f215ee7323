"""`aa.serve.Weights`."""

import asyncio
import gc
import weakref
from collections import UserDict

import numpy as np
import pytest

import aarray as aa
from aarray.serve import Weights
from tests.support.arrays import KernelError, failed, needs_prompt_frees, pending


def model(value, **changes):
    arrays = {"w": aa.full((2, 2), float(value)), "b": aa.full(2, float(value)), **changes}
    return {name: x for name, x in arrays.items() if x is not None}


async def values(snapshot):
    return {await x.max().item() for x in snapshot.values()}


async def test_a_snapshot_stays_one_generation_with_no_copy(tmp_path, mode):
    arrays, path = model(0), tmp_path / "model.npz"
    weights = Weights(arrays)
    old = weights.snapshot()
    assert list(old) == ["w", "b"] and old["w"] is arrays["w"]
    aa.save(path, model(1))
    assert await weights.reload(path) == weights.generation == 1
    new = weights.snapshot()
    assert all(x.is_ready for x in new.values())
    assert (old.generation, await values(old), new.generation, await values(new)) == (
        0,
        {0},
        1,
        {1},
    )
    with pytest.raises(TypeError):
        new["w"] = old["w"]


def test_a_reload_from_a_thread_and_from_bytes(tmp_path, mode):
    weights, path = (
        Weights({"w": np.zeros((2, 2), np.float32), "b": [0.0, 0]}),
        tmp_path / "m.params",
    )
    aa.save(path, weights.snapshot()).result()
    assert weights.reload(model(2)).result() == 1
    assert asyncio.run(values(weights.snapshot())) == {2}
    assert weights.reload(path.read_bytes()).result() == 2
    assert asyncio.run(values(weights.snapshot())) == {0}


async def test_a_mapping_counts_as_of_the_call_and_keeps_the_devices():
    weights = Weights(model(0, b=aa.zeros(2, device="cpu_pinned")))
    training = model(1, b=np.ones(2, np.float32))
    reload = weights.reload(training)
    training["w"] += 1
    training["b"] += 1
    await reload
    assert await values(weights.snapshot()) == {1}
    assert [x.device for x in weights.snapshot().values()] == ["cpu", "cpu_pinned"]


async def test_a_mapping_of_fresh_views_is_copied_too():
    class Rows(UserDict):
        def __getitem__(self, name):
            return table[self.data[name]]

    table, weights = aa.ones((2, 3)), Weights({"w": aa.zeros(3)})
    await weights.reload(Rows(w=0))
    table += 1
    assert await values(weights.snapshot()) == {1}


@pytest.mark.parametrize("through_a_file", [False, True])
async def test_a_reload_keeps_the_layouts(tmp_path, through_a_file, mode):
    zeros, new = aa.zeros((2, 3)), aa.arange(6.0).reshape(2, 3)
    arrays = {
        "blocked": zeros.to_layout("Ba2b"),
        "pinned": zeros.to_device("cpu_pinned").to_layout("ba"),
        "plain": zeros,
        "view": aa.zeros((4, 2, 3)).to_layout("cba")[0],
    }
    weights, source = Weights(arrays), dict.fromkeys(arrays, new.to_layout("Ab2a"))
    if through_a_file:
        await aa.save(tmp_path / "model.npz", source)
        source = tmp_path / "model.npz"
    await weights.reload(source)
    found = weights.snapshot().values()
    assert [x.layout for x in found] == [aa.Layout("Ba2b"), aa.Layout("ba"), None, None]
    assert [x.device for x in found] == [x.device for x in arrays.values()]
    assert [await x.tolist() for x in found] == [await new.tolist()] * 4


async def test_reloads_swap_in_call_order_and_hold_up_no_request(gate):
    weights = Weights(model(0))
    slow, quick = weights.reload(model(1, b=pending(gate, shape=2))), weights.reload(model(2))
    waiter = asyncio.create_task(slow)
    assert await values(weights.snapshot()) == {0}
    waiter.cancel()
    gate.set()
    assert await asyncio.gather(slow, quick) == [1, 2]
    assert await values(weights.snapshot()) == {2}


@pytest.mark.parametrize("through_a_file", [False, True])
@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"b": None}, "'b' is missing"),
        ({"c": np.ones(1), "w": None}, "'c' is unexpected; 'w' is missing"),
        ({"b": np.ones(3, np.float32)}, r"'b' is float32 \(3,\), not float32 \(2,\)"),
        ({"b": np.ones(2)}, r"'b' is float64 \(2,\), not float32"),
        ({f"extra{n}": np.ones(1) for n in range(12)}, "'extra9' is unexpected; and 2 more"),
    ],
)
async def test_arrays_that_do_not_fit_change_nothing(tmp_path, through_a_file, changes, text):
    weights, source = Weights(model(0)), model(1, **changes)
    before = weights.snapshot()
    if through_a_file:
        await aa.save(tmp_path / "model.npz", source)
        source = tmp_path / "model.npz"
    with pytest.raises(ValueError, match=text):
        await weights.reload(source)
    assert weights.snapshot() is before and await values(before) == {0}
    assert await weights.reload(model(2)) == 1


async def test_sources_that_fail_change_nothing(tmp_path):
    weights = Weights(model(0))
    aa.save(tmp_path / "one.npy", aa.ones(2))
    for source, error, text in [
        (model(1, b=failed(2)), KernelError, "no value"),
        (model(1, w=aa.ones((2, 2)).tostype("csr")), ValueError, "csr"),
        (tmp_path / "absent", FileNotFoundError, "absent"),
        (tmp_path / "one.npy", ValueError, "no names"),
        (b"not a checkpoint", aa.FormatError, "load"),
        (7, TypeError, "int"),
    ]:
        with pytest.raises(error, match=text):
            await weights.reload(source)
    assert (weights.generation, await values(weights.snapshot())) == (0, {0})


@needs_prompt_frees
async def test_an_old_generation_is_freed_with_its_last_request(tmp_path):
    weights, path = Weights(model(0)), tmp_path / "model.npz"
    aa.save(path, model(1))
    gc.disable()
    try:
        kept = [weights.reload(path)]
        await kept[0]
        request = weights.snapshot()
        buffer = weakref.ref(request["w"]._chunk.buffer)
        await weights.reload(path)
        assert buffer() is not None
        del request
        assert buffer() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("arrays", [[np.ones(1)], {0: np.ones(1)}, {"w": "text"}])
def test_bad_arrays(arrays):
    with pytest.raises(TypeError, match="Weights"):
        Weights(arrays)
