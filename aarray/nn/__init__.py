"""Network operators, with the arguments of `torch.nn.functional`."""

from aarray.nn.activations import dropout, gelu, relu, sigmoid, silu
from aarray.nn.attention import scaled_dot_product_attention
from aarray.nn.convolution import conv2d
from aarray.nn.dense import linear
from aarray.nn.lookup import embedding
from aarray.nn.losses import cross_entropy
from aarray.nn.normalisation import batch_norm, layer_norm, rms_norm
from aarray.nn.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from aarray.nn.probabilities import log_softmax, softmax

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
]
