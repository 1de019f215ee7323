"""The form in which an operator's row gives its gradient.

A rule is a function from the gradient of an operation's result to that of an input, written with
aarray's own operators. The tape sums broadcast axes away and casts the dtype afterwards. Complex
gradients are not conjugated here, so a holomorphic function has the rule of its real twin; the
backward pass conjugates at both ends.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Need(enum.IntEnum):
    """What a rule can ask of the tape, which keeps nothing else. An input is its position."""

    X = A = 0  # The first input. If the operation changes part of an array, that array as it was.
    B = 1  # Python scalars stay scalars.
    C = 2
    Y = 3  # The result. It and its gradient are lists, if there are several.
    INPUTS = 4
    INDICES = 5  # The inputs of an integer or bool dtype.
    SHAPES = 6  # Of the inputs.
    TRANSPOSED = 7  # For each input, whether its matrices lie in memory column by column.
    WANTED = 8  # For each input, whether its gradient is needed.


X = Need.X
A, B, C, Y, INPUTS, INDICES, SHAPES, TRANSPOSED, WANTED = Need


class Rule:
    """`function(g, *needs, **parameters)` gives one input's gradient, or None if that is zero.

    The parameters are those that the kernel got.
    """

    __slots__ = ("function", "needs")

    def __init__(self, function: Callable[..., Any], *needs: Need) -> None:
        self.function = function
        self.needs = needs


class JointRule(Rule):
    """Its function gives a list, with a gradient or None for each input."""

    __slots__ = ()


#: A rule for each input in turn, a lone rule, or the reason for having none. An input's
#: derivative is zero if it has None for a rule, or comes after the last.
Gradient = tuple[Rule | None, ...] | Rule | str
#: For an operator whose results count as constants, since their derivative is zero.
CONSTANT = ()


class Choice(NamedTuple):
    """The rules for the gradients that are wanted, and all that they need."""

    rules: tuple[Rule | None, ...]
    needs: frozenset[Need]
    positions: tuple[int, ...]  # Of the inputs that they need one by one.


def choose(grad: Gradient, wanted: Sequence[bool]) -> Choice:
    # A joint rule may have any number of inputs, which must not swell the cache.
    return _choose(grad, (True,) if isinstance(grad, JointRule) else tuple(wanted))


@functools.cache
def _choose(grad: Gradient, wanted: tuple[bool, ...]) -> Choice:
    assert not isinstance(grad, str)
    rules = (grad,) if isinstance(grad, Rule) else grad
    chosen = tuple(rule if want else None for rule, want in zip(rules, wanted, strict=False))
    needs = frozenset(need for rule in chosen if rule for need in rule.needs)
    return Choice(chosen, needs, tuple(need for need in needs if need <= C))
