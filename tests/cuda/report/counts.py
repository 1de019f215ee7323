"""What models ask of a GPU, at their real sizes. The stand-in counts, and computes nothing.

Each function gives a row: the work, what was found, the target, and whether that is met.
"""

from functools import cache, partial

import numpy as np

import aarray as aa
from aarray import nn
from benchmarks import models
from examples import resnet
from tests.cuda import standin
from tests.cuda.standin import simulator

GPU = "cuda:0"


def put(host):
    return aa.asarray(host, aa.float16 if host.dtype.kind == "f" else None, device=GPU)


def zeros(*shape):
    return aa.empty(shape, aa.float16, device=GPU)


def cost(work):
    """Of `work` and the download of its result."""
    simulator.active.computes = False
    aa.wait_all().result()
    with standin.counted() as counts:
        work().numpy().result()
    return counts


@cache
def _resnet():
    return partial(resnet.logits, {k: put(x) for k, x in models.resnet_weights().items()})


@cache
def _minilm():
    weights = {name: put(x) for name, x in models.encoder_weights(models.MINILM).items()}
    return partial(models.encode, models.MINILM, weights)


def _sentences():
    return put(np.arange(16 * 64).reshape(16, 64)), put(np.ones((16, 64), bool))


def resnet_launches():
    model = aa.compile(_resnet())
    one, many = (cost(partial(model, zeros(count, 3, 224, 224))) for count in (1, 32))
    found = f"{one.launches} and {many.launches}, with {one.products} and {many.products} products"
    is_met = one.launches == many.launches < 100
    return "ResNet-18, launches at batch 1 and 32", found, "The same, and under 100", is_met


def minilm_waits():
    waits = [cost(lambda f=f: f(*_sentences())).waits for f in (_minilm(), aa.compile(_minilm()))]
    work = "MiniLM, waits on the host before its result, plain and compiled"
    return work, " and ".join(map(str, waits)), "None", not any(waits)


def layer_launches():
    x, scale = zeros(8, 16, 32, 64), zeros(64)
    layers = (
        lambda: nn.layer_norm(x, 64, scale, scale),
        lambda: nn.rms_norm(x, 64, scale),
        lambda: nn.softmax(x, -1),
        lambda: nn.max_pool2d(x, 3, 2, 1),
        lambda: nn.avg_pool2d(x, 2),
    )
    launches = [cost(layer).launches for layer in layers]
    work = "`layer_norm`, `rms_norm`, `softmax`, `max_pool2d` and `avg_pool2d`, launches"
    return work, ", ".join(map(str, launches)), "1 each", set(launches) == {1}


def copies_of_halves():
    x, weight = zeros(64, 1024), zeros(4096, 1024)
    q, keys = zeros(1, 8, 1, 128), zeros(1, 8, 4096, 128)
    works = partial(nn.linear, x, weight), partial(nn.scaled_dot_product_attention, q, keys, keys)
    shares = [sum(cost(work).allocated) / weight.nbytes for work in works]
    work = "A float16 `linear` and attention, bytes allocated ÷ those of the weight or the keys"
    found = " and ".join(f"{share:.2f}" for share in shares)
    return work, found, "No copy, so well under 1", max(shares) < 0.25


def attention_memory():
    def largest(length):
        x = zeros(1, 8, length, 64)
        return max(cost(partial(nn.scaled_dot_product_attention, x, x, x)).allocated) / 2**20

    short, long = largest(4096), largest(16384)
    work = "Attention's largest buffer, for 8 heads at lengths 4,096 and 16,384"
    return work, f"{short:.0f} and {long:.0f} MiB", "At most linear", long <= 4 * short


def late_compiles():
    size, length = models.SMOLLM2._replace(layers=2), 64
    weights = {name: put(x) for name, x in models.decoder_weights(size, length).items()}
    state = weights, zeros(*models.cache_shape(size, 1, length)), put(np.arange(length))
    step = aa.compile(partial(models.decode, size, *state))
    _, *later = (
        cost(lambda at=at: step(put(np.array([[at]])), put(np.array([at])))) for at in range(4)
    )
    compiles, waits = (sum(len(getattr(x, name)) for x in later) for name in ("compiled", "waited"))
    work = "Compiled decoding after its first step, kernels compiled and waits on the host"
    return work, f"{compiles} and {waits}", "None", not (compiles or waits)


ROWS = resnet_launches, minilm_waits, layer_launches, copies_of_halves
ROWS += attention_memory, late_compiles
