"""The maxima and means of windows, as one launch each."""

from __future__ import annotations

from typing import Any

from aarray.backends.cuda.layers import windows
from aarray.backends.cuda.layers.templates import Kernel, packed
from aarray.backends.cuda.layers.windows import EACH_TAP, POSITION
from aarray.core.devices import Buffer

_MAX = Kernel(
    "max_pool",
    f"""{POSITION}
    Real peak = -INF;
    {EACH_TAP}
      if (is_inside) peak = greater(peak, real(x[(plane * y_length + row) * x_length + column]));
    }}
    out[item] = peak;""",
)
_WINNERS = Kernel(
    "winners",
    f"""{POSITION}
    Index first = y_length * x_length - 1;
    {EACH_TAP}
      if (!is_inside) continue;
      const Real seen = real(x[(plane * y_length + row) * x_length + column]);
      if (seen == real(y[item]) || seen != seen) first = lesser(first, row * x_length + column);
    }}
    out[item] = first;""",
)
_MEAN = Kernel(
    "avg_pool",
    f"""{POSITION}
    Real total = 0;
    Index count = 0;
    {EACH_TAP}
      if (is_inside) total += real(x[(plane * y_length + row) * x_length + column]);
      count += padded ? row < y_length + y_after && column < x_length + x_after : is_inside;
    }}
    out[item] = total / (divisor ? divisor : count);""",
)
_ADAPTIVE = Kernel(
    "adaptive_pool",
    """
    const long long row = item / columns % rows, column = item % columns;
    const Index top = row * height / rows, left = column * width / columns;
    const Index down = ((row + 1) * height + rows - 1) / rows - top;
    const Index across = ((column + 1) * width + columns - 1) / columns - left;
    const auto corner = x + (item / columns / rows * height + top) * width + left;
    Real total = 0;
    EACH(i, down * across) total += real(corner[i / across * width + i % across]);
    total = sum_of(total);
    if (IS_FIRST_THREAD) out[item] = total / (down * across);""",
)


def max_pool(x: Buffer, *, out: Buffer, window: Any) -> None:
    _MAX(out.size, x=packed(x), out=out, **windows.arguments(window))


def winners(x: Buffer, y: Buffer, *, out: Buffer, window: Any) -> None:
    _WINNERS(out.size, x=packed(x), y=packed(y), out=out, **windows.arguments(window))


def avg_pool(x: Buffer, *, out: Buffer, window: Any, padded: bool, divisor: int | None) -> None:
    counting = {"padded": padded, "divisor": float(divisor or 0)}
    _MEAN(out.size, x=packed(x), out=out, **counting, **windows.arguments(window))


def adaptive_pool(x: Buffer, *, out: Buffer) -> None:
    (height, width), (rows, columns) = x.shape[-2:], out.shape[-2:]
    sizes = {"height": height, "width": width, "rows": rows, "columns": columns}
    _ADAPTIVE(out.size, x.size // out.size, x=packed(x), out=out, **sizes)
