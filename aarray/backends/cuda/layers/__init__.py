"""A GPU's own kernels for products and network layers, each of which takes few launches.

These counts are for row-major inputs. Other strides may add a copy of an input.

- A softmax, `layer_norm`, `rms_norm`, a pooling, and `batch_norm` outside training are one launch,
  with no memory beside the result.
- `matmul` and `linear` are one product, and a copy of any bias. A weight that is narrower than the
  input is read as it is for a few rows of input, and is widened by blocks for more.
- A convolution or its transpose is one kernel and one product for the whole batch, and holds the
  patches. A bias or groups add a copy.
- Attention is two products and one kernel for each block of queries, and holds one block's scores.
  With dropout, or if it is small and is being recorded, it does not come here: it then works in
  float32 and keeps all its weights.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from aarray.backends.cuda.layers import attention, convolution, normalisation, pooling, products
from aarray.core.devices import Buffer
from aarray.core.operators import Op, Primitive

#: By an operator's primitive, or else its name. Each takes the arguments of the operator's kernel.
_KERNELS: dict[object, Callable[..., bool | None]] = {
    "matmul": products.matmul,
    Primitive.LINEAR: products.linear,
    Primitive.QUANTIZED_LINEAR: products.quantized_linear,
    Primitive.ATTENTION: attention.attend,
    Primitive.CONVOLUTION: convolution.convolve,
    "conv2d's input gradient": convolution.input_gradient,
    "conv2d's weight gradient": convolution.weight_gradient,
    Primitive.BATCH_NORM: normalisation.batch_norm,
    Primitive.LAYER_NORM: normalisation.layer_norm,
    Primitive.RMS_NORM: normalisation.rms_norm,
    "softmax": normalisation.softmax,
    "log_softmax": partial(normalisation.softmax, logarithm=True),
    Primitive.MAX_POOL: pooling.max_pool,
    "max_pool2d's indices": pooling.winners,
    Primitive.AVG_POOL: pooling.avg_pool,
    "adaptive_avg_pool2d": pooling.adaptive_pool,
}


def try_native(op: Op, *inputs: Buffer, out: Buffer, **parameters: Any) -> bool:
    """See `Backend`. A kernel declines by returning False."""
    kernel = _KERNELS.get(op.primitive or op.name)
    if kernel is None:
        return False
    return not out.size or kernel(*inputs, out=out, **parameters) is not False
