"""Products with a large operand that is narrower than the result, which is widened by blocks."""

from __future__ import annotations

from aarray.core.devices import Backend, Buffer

#: The elements that are widened at a time. So many stay in cache until they are multiplied.
BLOCK = 1 << 17
#: With more rows than this, multiplying outweighs widening, and BLAS wants larger blocks.
_FEW_ROWS = 16
_LONGEST_RUN = 1 << 13


def multiply_by_blocks(backend: Backend, x: Buffer, weight: Buffer, out: Buffer) -> None:
    """`out = x @ weight`, for matrices. `x` has the dtype of `out`."""
    xp, (depth, columns) = backend.xp, weight.shape
    is_bound_by_widening = len(x) <= _FEW_ROWS
    size = BLOCK if is_bound_by_widening else 8 * BLOCK
    # A block takes long runs along whichever axis lies together in memory.
    is_transposed = abs(weight.strides[0]) < abs(weight.strides[1])
    run = min(depth if is_transposed else columns, _LONGEST_RUN, size)
    height, width = (run, size // run) if is_transposed else (size // run, run)

    def multiply(part: slice) -> None:
        scratch = backend.empty((size,), out.dtype)
        for left in range(part.start, part.stop, width):
            across = slice(left, min(left + width, part.stop))
            for top in range(0, depth, height):
                block = weight[top : top + height, across]
                wide = scratch[: block.size].reshape(block.shape, order="CF"[is_transposed])
                backend.copy(wide, block)
                if top:
                    out[:, across] += x[:, top : top + height] @ wide
                else:
                    xp.matmul(x[:, :height], wide, out=out[:, across])

    backend.spread(multiply, columns, weight.size if is_bound_by_widening else 0)
