"""Work whose loop has stopped, or whose array has become garbage."""

import asyncio

import pytest

import aarray as aa
from aarray import engine
from tests.support.arrays import collect_garbage


def test_promise_6_blocking_on_a_coroutine_of_this_threads_stopped_loop_raises():
    x = aa.ones(4)

    async def start():
        engine.push(asyncio.Event().wait, writes=[x.var])

    with asyncio.Runner() as runner:
        runner.run(start())
        with pytest.raises(aa.DeadlockError):
            x.wait_to_read().result(timeout=1)
        assert "<pending>" in repr(x)


@pytest.mark.parametrize("in_place", [False, True])
def test_promise_8_an_array_saved_by_a_finaliser_never_hides_its_dropped_work(gate, in_place):
    saved = []

    class Owner:
        def __del__(self):
            saved.append(self.x)

    slow = aa.apply(lambda: gate.wait() and [1.0], shape=1, dtype=aa.float32)
    owner = Owner()
    owner.me, owner.x = owner, slow + 1
    earlier_reader = owner.x * 10 if in_place else slow * 20
    if in_place:
        owner.x += 1
    del owner
    collect_garbage()
    gate.set()
    assert earlier_reader.item().result() == 20
    with pytest.raises(aa.AarrayError, match="never computed"):
        saved.pop().item().result()
