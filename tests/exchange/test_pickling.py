import copy
import pickle
import pickletools
import tracemalloc

import numpy as np
import pytest

import aarray as aa
from tests.support.arrays import KernelError, failed
from tests.support.checks import assert_matches, values
from tests.support.views import every_view


@every_view
@pytest.mark.parametrize("protocol", [0, 4, 5])
@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "complex64"])
def test_a_round_trip(view, protocol, dtype):
    x = view(aa.astype(aa.arange(12).reshape(3, 4), dtype, device="cpu_pinned"))
    back = pickle.loads(pickle.dumps(x, protocol))
    assert_matches(back, values(x))
    assert (back.device, back.is_view, back.version) == ("cpu_pinned", False, 0)


def test_the_saved_format_does_not_change():
    saved = (
        b"\x80\x03caarray.core.pickling\nrebuild\n"
        b"(X\x05\x00\x00\x00int16K\x02\x85C\x04\x01\x00\x02\x01X\x03\x00\x00\x00cputR."
    )
    assert_matches(pickle.loads(saved), np.int16([1, 258]))
    assert pickletools.optimize(pickle.dumps(aa.asarray([1, 258], "int16"), 3)) == saved


def test_a_view_stores_only_its_own_elements():
    assert len(pickle.dumps(aa.zeros(10_000)[:2])) < 100


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_writable_and_keep_identity(duplicate):
    x = aa.broadcast_to(aa.ones(1), (2,))
    first, second = duplicate([x, x])
    assert first is second
    assert (first.fill(0).tolist().result(), x.tolist().result()) == ([0, 0], [1, 1])


def test_buffers_out_of_band_are_a_snapshot_that_loading_does_not_share():
    x, buffers = aa.ones(1000), []
    saved = pickle.dumps(x, 5, buffer_callback=buffers.append)
    x.fill(2).wait_to_read().result()
    pickle.loads(saved, buffers=buffers).fill(3).wait_to_read().result()
    assert len(saved) < 100
    assert (values(pickle.loads(saved, buffers=buffers)) == 1).all()


def test_protocol_5_copies_once(tmp_path):
    x = aa.ones((1000, 1000)).T
    x.wait_to_read().result()
    with (tmp_path / "saved").open("wb") as file:
        tracemalloc.start()
        try:
            pickle.dump(x, file, 5)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 1.2 * x.nbytes


def test_a_failed_array_raises_its_failure():
    with pytest.raises(KernelError):
        pickle.dumps(failed())


async def test_a_large_copy_on_a_loop_warns():
    x = await aa.zeros(2_100_000)
    with pytest.warns(aa.BlockingWarning, match="pickle copies 8 MB"):
        saved = pickle.dumps(x)
    with pytest.warns(aa.BlockingWarning, match="unpickling copies 8 MB"):
        pickle.loads(saved)
