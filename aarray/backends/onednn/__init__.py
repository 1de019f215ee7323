"""oneDNN, through its C API: reorders, convolutions, pooling and what fuses with them."""

from aarray.backends.onednn import forks as forks
