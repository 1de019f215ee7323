"""The optimisers' options and arithmetic, which are PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from aarray.core import host
from aarray.ops.elementwise import arithmetic, logic
from aarray.optim.optimizer import Optimizer, Parameters, non_negative

if TYPE_CHECKING:
    from aarray.array import Array


def _refuse_differentiable(call: str, differentiable: bool) -> None:
    if differentiable:
        raise NotImplementedError(
            f"{call}: differentiable is not supported, since a step is never recorded. Compute the "
            "new parameters from autograd.grad(..., create_graph=True) instead."
        )


class SGD(Optimizer):
    """Stochastic gradient descent, with or without momentum.

    Parameters
    ----------
    params
        The dense floating arrays to train, in a list or by name, on one device.
    lr
        The learning rate. It can be changed later, through the attribute.
    momentum
        How much of the last step's direction each step keeps.
    dampening
        The share of each gradient, after the first, that is left out of the momentum.
    weight_decay
        This much of each parameter is added to its gradient.
    nesterov
        Whether to use Nesterov's momentum, which needs `momentum` and no `dampening`.
    maximize
        Whether to go up the gradient.
    foreach, fused
        They choose among PyTorch's implementations, and have no effect here.
    differentiable
        Must be false, since a step is never recorded.
    lazy
        Whether a row_sparse gradient leaves the rows that it lacks alone, with their momentum.

    Raises
    ------
    ValueError
        If an option is out of range, there are no parameters, or two share memory.
    TypeError
        If a parameter is not a dense floating array.

    {optimizer}

    Examples
    --------
    >>> w = aa.zeros(2)
    >>> sgd = aa.optim.SGD([w], lr=0.5)
    >>> await sgd.step([aa.asarray([2.0, -4.0])])
    >>> await w.tolist()
    [-1.0, 2.0]
    """

    __slots__ = ("_dampening", "_maximize", "_momentum", "_nesterov", "_weight_decay")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        lazy: bool = False,
    ) -> None:
        _refuse_differentiable("SGD", differentiable)
        self._momentum = non_negative("SGD", "momentum", momentum)
        self._dampening = host.as_real("SGD's dampening", dampening)
        self._weight_decay = non_negative("SGD", "weight_decay", weight_decay)
        self._nesterov, self._maximize = bool(nesterov), bool(maximize)
        if not math.isfinite(self._dampening):
            raise ValueError(f"SGD: dampening must be finite, but it is {dampening}")
        if nesterov and (dampening or not momentum):
            raise ValueError("SGD: nesterov needs a momentum above 0, and a dampening of 0")
        leaves_other_rows = bool(lazy) or not (momentum or weight_decay)
        super().__init__(params, lr, ["momentum_buffer"] if momentum else [], leaves_other_rows)

    def _factors(self, steps: Array) -> list[Array]:
        if self._momentum and self._dampening:
            return [self._lr, logic.where(steps == 1, steps, 1 - self._dampening)]
        return [self._lr]

    def _update(self, xp: Any, factors: Sequence[Any], g: Any, w: Any, *moments: Any) -> list[Any]:
        if self._maximize:
            g = -g
        if self._weight_decay:
            g = g + self._weight_decay * w
        if not moments:
            return [w - factors[0] * g]
        velocity = self._momentum * moments[0] + (factors[1] * g if self._dampening else g)
        direction = g + self._momentum * velocity if self._nesterov else velocity
        return [w - factors[0] * direction, velocity]


class AdamW(Optimizer):
    """Adam, with a weight decay that stays out of its moments.

    Parameters
    ----------
    params
        The dense floating arrays to train, in a list or by name, on one device.
    lr
        The learning rate. It can be changed later, through the attribute.
    betas
        How much each step keeps of the mean gradient, and of the mean squared gradient.
    eps
        It is added to the root of the mean square, which divides the step.
    weight_decay
        Each step shrinks the parameters by `lr` times this. With 0 it is plain Adam.
    amsgrad
        Whether to divide by the greatest mean square so far.
    maximize
        Whether to go up the gradient.
    foreach, capturable, fused
        They choose among PyTorch's implementations, and have no effect here.
    differentiable
        Must be false, since a step is never recorded.
    lazy
        Whether a row_sparse gradient leaves the rows that it lacks alone, with their moments.

    Raises
    ------
    ValueError
        If an option is out of range, there are no parameters, or two share memory.
    TypeError
        If a parameter is not a dense floating array.

    {optimizer}

    Examples
    --------
    >>> params = {"w": aa.zeros(2)}
    >>> params["w"].attach_grad("null")
    >>> adam = aa.optim.AdamW(params, lr=0.1)
    >>> with aa.autograd.record():
    ...     loss = aa.sum((params["w"] - 1) ** 2)
    >>> await adam.step(aa.autograd.grad(loss, params))
    >>> await aa.allclose(params["w"], 0.1).item()
    True
    """

    __slots__ = ("_betas", "_eps", "_maximize", "_weight_decay")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        lazy: bool = False,
    ) -> None:
        _refuse_differentiable("AdamW", differentiable)
        given = betas if isinstance(betas, Sequence) else ()
        self._betas = [host.as_real("AdamW's betas", beta) for beta in given]
        if len(self._betas) != 2 or not all(0 <= beta < 1 for beta in self._betas):
            raise ValueError(f"AdamW: betas must be two numbers from 0 to below 1, not {betas}")
        self._eps = non_negative("AdamW", "eps", eps)
        self._weight_decay = non_negative("AdamW", "weight_decay", weight_decay)
        self._maximize = bool(maximize)
        moments = ["exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] if amsgrad else [])]
        super().__init__(params, lr, moments, bool(lazy))

    def _factors(self, steps: Array) -> list[Array]:
        first, second = (1 - beta**steps for beta in self._betas)
        return [1 - self._lr * self._weight_decay, self._lr / first, 1 / arithmetic.sqrt(second)]

    def _update(self, xp: Any, factors: Sequence[Any], g: Any, w: Any, *moments: Any) -> list[Any]:
        (decay, rate, correction), (beta1, beta2) = factors, self._betas
        mean = beta1 * moments[0] + (beta1 - 1 if self._maximize else 1 - beta1) * g
        square = beta2 * moments[1] + (1 - beta2) * g * g
        new = [mean, square, *(xp.maximum(greatest, square) for greatest in moments[2:])]
        change = rate * mean / (xp.sqrt(new[-1]) * correction + self._eps)
        return [(decay * w if self._weight_decay else w) - change, *new]
