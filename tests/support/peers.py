"""Checks against PyTorch and JAX. Each runs in its own process, which their imports change."""

import numpy as np
import pytest

import aarray as aa
from tests.support.checks import values

NAMES = ["bool", "uint8", "int32", "float16", "bfloat16", "float32", "complex64"]


def address(x):
    with x.read() as view:
        return view.ctypes.data


def check_torch():
    import torch

    for name in NAMES:
        x = aa.astype(aa.arange(6).reshape(2, 3), name)[:, 1:].T
        tensor = torch.from_dlpack(x)
        assert (tensor.dtype, tensor.data_ptr()) == (getattr(torch, name), address(x))
        assert tensor.tolist() == x.tolist().result()
        for back in (aa.from_dlpack(tensor), aa.asarray(tensor, copy=False)):
            assert (back.dtype, address(back)) == (x.dtype, address(x))
            back.fill(1).wait_to_read().result()
            assert (values(x) == 1).all() and tensor.dtype == getattr(torch, name)

    backwards = aa.arange(3)[::-1]
    assert torch.from_dlpack(backwards).tolist() == torch.as_tensor(backwards).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="negative strides"):
        torch.from_dlpack(backwards, copy=False)
    for refused in (torch.ones(1, requires_grad=True), torch.ones(1, dtype=torch.float8_e5m2)):
        with pytest.raises(BufferError, match="from_dlpack: "):
            aa.from_dlpack(refused)


def check_jax():
    import jax

    jax.config.update("jax_platforms", "cpu")
    for name in NAMES:
        x = aa.ones((512, 256), name)  # Large, and so aligned as JAX needs in order to share.
        theirs = jax.numpy.from_dlpack(x)
        assert (theirs.dtype, theirs.unsafe_buffer_pointer()) == (x.dtype, address(x))
        back = aa.from_dlpack(theirs)
        assert (back.dtype, address(back)) == (x.dtype, address(x))
        with pytest.raises(ValueError, match="read-only"):
            back.fill(0)
    repeated = aa.broadcast_to(aa.arange(2.0), (2, 2))
    assert np.asarray(jax.numpy.from_dlpack(repeated)).tolist() == [[0, 1], [0, 1]]
    x = aa.arange(512 * 256.0).reshape(512, 256)
    assert jax.numpy.from_dlpack(x.T).unsafe_buffer_pointer() == address(x)
    for view in (x[::-1], x[:, ::2], x[:, :5].T):
        assert np.array_equal(jax.numpy.from_dlpack(view), values(view))
