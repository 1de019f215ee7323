"""What layers and models ask of a GPU: launches, products, waits on the host, and memory."""

import ml_dtypes
import numpy as np
import pytest

import aarray as aa
from aarray import nn
from tests.cuda import standin
from tests.support.cuda import ready

pytestmark = pytest.mark.usefixtures("sim", "no_clock")
HALVES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16], ids=["f16", "bf16"])


def normal(*shape, dtype=np.float32):
    return ready(np.random.default_rng(shape).standard_normal(shape).astype(dtype))


def cost(work):
    aa.wait_all().result()
    with standin.counted() as counts:
        work().wait_to_read().result()
    return counts


LAYERS = {
    "layer_norm": lambda x, v: nn.layer_norm(x, 40, v, v),
    "rms_norm": lambda x, v: nn.rms_norm(x, 40, v),
    "softmax": lambda x, v: nn.softmax(x, -1),
    "softmax of channels": lambda x, v: nn.softmax(x, 1),
    "log_softmax": lambda x, v: nn.log_softmax(x, -1),
    "batch_norm": lambda x, v: nn.batch_norm(x, *[v[:3]] * 4),
    "max_pool2d": lambda x, v: nn.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x, v: nn.avg_pool2d(x, 3, 2, 1),
    "adaptive_avg_pool2d": lambda x, v: nn.adaptive_avg_pool2d(x, 3),
    "a global pooling": lambda x, v: nn.adaptive_avg_pool2d(x, 1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_one_launch_with_no_scratch(name):
    x, vector = normal(2, 3, 6, 40, dtype=np.float16), normal(40, dtype=np.float16)
    counts = cost(lambda: LAYERS[name](x, vector))
    assert (counts.launches, counts.waits, len(counts.allocated)) == (1, 0, 1)


@HALVES
def test_a_16_bit_product_copies_nothing(dtype):
    x, w, bias = (normal(*shape, dtype=dtype) for shape in [(3, 20, 64), (48, 64), (48,)])
    for work, launches in [
        (lambda: nn.linear(x, w), 1),
        (lambda: nn.linear(x, w, bias), 2),
        (lambda: x @ w.T, 1),
        (lambda: x @ x.mT, 1),
    ]:
        counts = cost(work)
        assert (counts.launches, counts.products, len(counts.allocated)) == (launches, 1, 1)


@HALVES
def test_16_bit_attention_reads_a_cache_where_it_lies(dtype):
    q, cache = normal(1, 4, 1, 32, dtype=dtype), normal(1, 4, 90, 32, dtype=dtype)
    k, v, mask = cache[:, :2, :70], cache[:, 2:, :70], ready(np.arange(70) < 60)
    counts = cost(lambda: nn.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True))
    assert (counts.launches, counts.products, counts.waits) == (3, 2, 0)
    assert sum(counts.allocated) < k.nbytes / 4


@HALVES
def test_a_16_bit_convolution_allocates_only_its_patches(dtype):
    x, w = normal(2, 8, 5, 5, dtype=dtype), normal(16, 8, 3, 3, dtype=dtype)
    counts = cost(lambda: nn.conv2d(x, w, padding=1))
    assert (counts.launches, counts.products) == (2, 1)
    assert sorted(counts.allocated) == [2 * x.nbytes, 9 * x.nbytes]


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("narrowed", [nn.quantize, lambda w: w.astype(ml_dtypes.bfloat16)])
def test_a_narrow_weight_is_never_widened_whole(narrowed, rows, monkeypatch):
    monkeypatch.setattr("aarray.backends.cuda.layers.products.BLOCK", 1 << 13)
    x, w, ids = normal(rows, 256), narrowed(normal(128, 256)), ready(np.arange(rows))
    counts = cost(lambda: nn.linear(x, w))
    assert max(counts.allocated) <= 4 << 13
    assert counts.launches == 1 or rows > 1
    counts = cost(lambda: nn.embedding(ids, w))
    assert max(counts.allocated) <= x.nbytes
    assert not counts.waits


def test_the_memory_of_attention_is_linear_in_the_length(monkeypatch):
    monkeypatch.setattr("aarray.backends.cuda.layers.attention.MAX_SCORES", 1 << 10)

    def largest(length):
        x = normal(length, 8)
        return max(cost(lambda: nn.scaled_dot_product_attention(x, x, x)).allocated)

    assert largest(512) == 2 * largest(256) < 512 * 512 * 4 / 2


def test_indices_that_the_gpu_computed_cost_one_wait():
    table, ids = normal(9, 4), ready(np.arange(4)) + 1
    assert [cost(lambda: nn.embedding(ids, table)).waits for _ in range(2)] == [1, 0]


def test_indices_that_a_compiled_function_uploads_cost_no_wait():
    table = normal(9, 4)
    function = aa.compile(lambda x: nn.embedding(aa.asarray([8, 0], device=x.device), x)[[1, 0]])
    assert [cost(lambda: function(table)).waits for _ in range(2)] == [0, 0]


def test_indices_among_the_weights_of_a_compiled_function_cost_no_wait():
    tables, ids = [normal(9, 4) for _ in range(9)], ready(np.arange(4))
    function = aa.compile(lambda: sum(nn.embedding(ids, table) for table in tables))
    assert [cost(function).waits for _ in range(2)] == [0, 0]
    ids += 6
    with pytest.raises(IndexError, match="index 9"):
        function().numpy().result()
