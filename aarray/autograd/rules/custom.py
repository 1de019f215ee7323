"""`apply`, with the user's own rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aarray.autograd.calculus import define_jointly, exempt
from aarray.core import host
from aarray.core.handle import is_array
from aarray.ops import custom
from aarray.ops.elementwise import copying

if TYPE_CHECKING:
    from aarray.array import Array


def _apply(g: Array, y: Array, inputs: list[Array], grad: Callable[..., Any]) -> list[Array | None]:
    returned = grad(g, y, *inputs)
    found = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(found) != len(inputs):
        raise ValueError(f"apply: grad returned {len(found)} gradients for {len(inputs)} arrays")
    for position, (gradient, x) in enumerate(zip(found, inputs, strict=True)):
        if gradient is not None:
            # A copy, since the caller of `autograd.grad` may write to it.
            own = copying.copy(gradient) if is_array(gradient) else host.copied("apply", gradient)
            if own.shape != x.shape:
                raise ValueError(
                    f"apply: grad returned shape {own.shape} for array {position}, of {x.shape}"
                )
            found[position] = own
    return found


define_jointly(custom.APPLY_WITH_GRAD, _apply)
exempt("give it one with grad=", custom.APPLY)
