"""The optimisers and clipping against PyTorch's."""

import importlib.util
import inspect
import math
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor

import pytest

import aarray as aa
from tests.optim import problems
from tests.optim.problems import SETTINGS, assert_close, problem, trained
from tests.support.checks import values

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def run(name, *arguments):
    return pkgutil.resolve_name(f"tests.optim.torch_peer:{name}")(*arguments)


@pytest.fixture(scope="module")
def peer():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda name, *arguments: process.submit(run, name, *arguments).result()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_steps_match(name, options, dtype, peer):
    given = name, options, *problem(dtype)
    assert_close(trained(*given), peer("trained", *given), dtype)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_every_option_is_there_with_its_default(name, peer):
    ours = inspect.signature(getattr(aa.optim, name)).parameters.values()
    assert [(x.name, x.kind, x.default) for x in ours if x.name != "lazy"] == peer("options", name)


def test_lazy_adam_matches_sparse_adam(peer):
    table, rows, dense = problems.row_problem()
    options = {"eps": 1e-30}  # SparseAdam adds it before correcting the bias, and AdamW after.
    ours = options | {"weight_decay": 0, "lazy": True}
    found = trained("AdamW", ours, [table], problems.row_gradients(rows, dense))
    assert_close(found, peer("trained", "SparseAdam", options, [table], dense[:, None]), "float64")


@pytest.mark.parametrize("options", [(0.5,), (100,), (0.5, 1), (0.5, 3.5), (0.5, math.inf)])
def test_clipping_matches(options, peer):
    grads = problem()[0][:3]
    clipped, norm = aa.optim.clip_grad_norm([*map(aa.asarray, grads)], *options)
    expected, expected_norm = peer("clipped", grads, *options)
    assert_close(map(values, clipped), expected, "float64")
    assert values(norm) == pytest.approx(expected_norm, 1e-14)
