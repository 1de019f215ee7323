"""Network operators, with the arguments of ``torch.nn.functional`` and gradients of any order.

They take real floats, and raise `TypeError` for other values unless they say otherwise. Mixed
dtypes are promoted, and 16-bit floats are computed in float32.
"""

from aarray.backends import cpu as _cpu
from aarray.core import docstrings as _docstrings
from aarray.core.quantized import QuantizedWeight
from aarray.nn.activations import dropout, elu, gelu, leaky_relu, relu, sigmoid, silu, softplus
from aarray.nn.attention import scaled_dot_product_attention
from aarray.nn.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from aarray.nn.dense import linear
from aarray.nn.interpolation import interpolate
from aarray.nn.lookup import embedding
from aarray.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from aarray.nn.normalisation import batch_norm, group_norm, layer_norm, normalize, rms_norm
from aarray.nn.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from aarray.nn.probabilities import log_softmax, softmax
from aarray.nn.quantization import quantize

__all__ = [
    "QuantizedWeight",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "quantize",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]


_docstrings.fill(globals().values())
_cpu.offer_layers_to_onednn()
