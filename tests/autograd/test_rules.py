"""Every gradient rule, and every composed function, against finite differences."""

import importlib
import pkgutil
from functools import partial

import pytest

import aarray as aa
from aarray.core.gradients import Rule
from aarray.core.operators import ELEMENTWISE, Elementwise, Op
from aarray.random import distributions, drawing
from aarray.random.drawing import Sampler
from tests.support import differences
from tests.support.gradient_problems import (
    CASES,
    PROBLEMS,
    from_table,
    kinds,
    on,
)

#: The names of operators that give only integers or bools.
WHOLE = """
    all any argmax argmin argpartition argsort argwhere bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor choice digitize equal flatnonzero
    greater greater_equal integers isclose isfinite isin isinf isnan less less_equal logical_and
    logical_not logical_or logical_xor nonzero not_equal permutation searchsorted signbit
    categorical topk unravel_index
"""

#: At the edge shapes, these take a root of zero.
ROOTS = ("nanstd",)


def as_view(x):
    """The same values, backwards and by columns in a larger array. It may be written to."""
    view = aa.zeros((*x.shape[::-1], 2), x.dtype)[..., 1].transpose()
    return aa.copyto(aa.flip(view), x)


@pytest.mark.parametrize("problem", [pytest.param(each, id=name) for name, each in PROBLEMS])
def test_gradients_match_differences(problem):
    for function, operands in problem:
        differences.check(on(aa.copy, function), operands, order=2)
    function, operands = problem[0]
    differences.check(on(as_view, function), operands, order=1)


def test_gradients_of_empty_and_single_elements():
    for case in CASES:
        for shape in () if case.warns or case.name in ROOTS else case.shapes[1:]:
            function, operands = from_table(case, shape, kinds(case)[0])
            try:
                differences.check(on(aa.copy, function), operands, order=1)
            except Exception as error:
                error.add_note(f"in {case.name}, for shape {shape}")
                raise


def is_dense(module):
    return "sparse" not in module.split(".")


def operators():
    """All but those of sparse arrays, and the steps that stand in for reductions in a chain."""
    found, sparse = set(), set()
    for info in pkgutil.walk_packages(aa.__path__, "aarray."):
        if info.name.startswith("aarray.backends.cuda."):  # They import CuPy, and define none.
            continue
        members = vars(importlib.import_module(info.name)).values()
        own = {each for each in members if isinstance(each, Op | Elementwise)}
        (found if is_dense(info.name) else sparse).update(own)
    samplers = [each for each in vars(distributions).values() if isinstance(each, Sampler)]
    found |= {drawing.operator(sampler) for sampler in samplers}
    found |= set(ELEMENTWISE) - sparse
    return {op for op in found if not getattr(op, "folds", False)}


def test_every_operator_has_a_rule_or_a_reason():
    assert {op.name for op in operators() if op.grad == ""} == set(WHOLE.split())


def test_every_rule_is_exercised(request):
    idle = {}

    def watched(rule, op, position):
        def function(*arguments, **parameters):
            idle.pop((op, position), None)
            return rule.function(*arguments, **parameters)

        idle[op, position] = f"{op.name}, input {position}"
        return type(rule)(function, *rule.needs)

    for op in operators():
        grad = op.grad
        request.addfinalizer(partial(object.__setattr__, op, "grad", grad))  # A row is frozen.
        if isinstance(grad, Rule):
            grad = watched(grad, op, "any")
        elif grad and isinstance(grad, tuple):
            grad = tuple(rule and watched(rule, op, at) for at, rule in enumerate(grad))
        object.__setattr__(op, "grad", grad)
    assert idle

    for name, problem in PROBLEMS:
        for function, operands in problem:
            xs = differences.leaves(operands)
            with aa.autograd.record():
                y = differences.joined(on(aa.copy, function)(*xs))
            twice = name == "det" or name.startswith("nn ")  # Some rules serve only second orders.
            found = differences.gradients(y, xs, create_graph=twice)
            for gradient in found if twice else ():
                differences.gradients(gradient, xs, create_graph=True)
    assert not sorted(idle.values())
