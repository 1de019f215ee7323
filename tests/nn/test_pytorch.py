"""Values and gradients against PyTorch's, where it is installed."""

import importlib.util
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import aarray as aa
from tests.nn.calls import CALLS, Call, positive, r
from tests.support import pretrained
from tests.support.checks import assert_matches, values
from tests.support.differences import leaves

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


@pytest.fixture(scope="module")
def peer():
    """Calls a function of `tests.support.torch_peer`, by name."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda name, *arguments: process.submit(run, name, *arguments).result()


#: PyTorch has these outside `torch.nn.functional`.
ARRAY_CALLS = [
    Call("topk", r(3, 40), 2),
    Call("topk", r(5, 3), 4, dim=0, largest=False, sorted=True),
    Call("rsqrt", positive(4)),
    Call("logsumexp", 400 * r(2, 3, 4), dim=(0, 2), keepdim=True),
]


@pytest.mark.parametrize("call", CALLS + ARRAY_CALLS, ids=str)
def test_values_and_gradients_match(call, peer):
    xs = leaves(call.operands)
    with aa.autograd.record():
        found = call(aa.nn if hasattr(aa.nn, call.name) else aa, aa.asarray, xs)
        ys = found if isinstance(found, tuple) else (found,)
        loss = (ys[0] ** 2).sum()
    ours = *ys, *aa.autograd.grad(loss, xs)
    for x, expected in zip(ours, peer("values_and_gradients", call), strict=True):
        assert_matches(x, expected, tolerance=1024)


@pytest.mark.download
@pytest.mark.parametrize("onednn", [True, False])
def test_resnet_gives_the_same_logits(onednn, peer):
    import skimage.data

    aa.configure(onednn=onednn)
    file, resnet = pretrained.weights_file(), pretrained.resnet()
    photographs = map(pretrained.encoded, (skimage.data.chelsea(), skimage.data.camera()))
    pictures = aa.stack([aa.image.decode(data, **resnet["PREPARATION"]) for data in photographs])
    found = values(resnet["logits"](aa.load(file).result(), pictures))
    np.testing.assert_allclose(found, peer("logits", file, values(pictures)), rtol=0, atol=1e-3)


def run(name, *arguments):
    return pkgutil.resolve_name(f"tests.support.torch_peer:{name}")(*arguments)
