"""`assign` and `autograd.grad` take arrays by name."""

from types import MappingProxyType

import pytest

import aarray as aa
from tests.support.checks import values


@pytest.mark.parametrize("kind", [dict, MappingProxyType, lambda x: aa.serve.Weights(x).snapshot()])
@pytest.mark.parametrize("wrap", [lambda step: step, aa.compile], ids=["plain", "compiled"])
def test_gradients_come_and_are_assigned_by_name(kind, wrap):
    params = kind({"a": aa.ones(2), "b": aa.full(2, 3.0)})
    for x in params.values():
        x.attach_grad("null")

    @wrap
    def step(params):
        with aa.autograd.record():
            loss = (params["a"] * params["b"]).sum()
        grads = aa.autograd.grad(loss, params)
        assert type(grads) is dict
        aa.assign(params, {"b": grads["b"], "a": 2 * grads["a"]}, req="add")

    step(params)
    step(params)
    assert [values(x).tolist() for x in params.values()] == [[15, 15], [11, 11]]


def test_mistakes_give_the_name():
    w = aa.ones(2)
    with pytest.raises(ValueError, match="sources lack 'w' and have the unexpected 'v'"):
        aa.assign({"w": w}, {"v": 0})
    with pytest.raises(ValueError, match="sources have the unexpected 0, 1, 2, 3, 4 and 2 more"):
        aa.assign({"w": w}, {"w": 0} | dict.fromkeys(range(7), 0))
    with pytest.raises(ValueError, match="assign, for 'w'"):
        aa.assign({"w": w}, {"w": aa.ones(3)})
    for mixed in (([w], {0: 1}), ({"w": w}, [1])):
        with pytest.raises(TypeError, match="not one of each"):
            aa.assign(*mixed)
    with pytest.raises(ValueError, match=r"xs\['w'\] is not"):
        aa.autograd.grad(w, {"w": w})
    assert w.version == 0


def test_a_mapping_whose_keys_are_arrays_is_an_iterable_of_them():
    w = aa.ones(1)
    w.attach_grad("null")
    with aa.autograd.record():
        y = 3 * w
    aa.assign({w: "state"}, aa.autograd.grad(y, {w: "state"}))
    assert values(w) == 3
