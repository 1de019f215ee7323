"""Sparse work takes its place in line on every array that it uses."""

import operator

import pytest

import aarray as aa
from tests.support.sparse import SPARSE, expect, scattered, stored


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("held", [0, 1])
@pytest.mark.parametrize("combine", [operator.add, operator.mul])
def test_it_waits_for_each_operand(gate, stype, held, combine):
    hosts = [scattered((4, 4), seed=seed) for seed in (0, 1)]
    operands = [stored(host, stype) for host in hosts]
    aa.wait_all().result()
    aa.engine.push(gate.wait, writes=[operands[held].var])
    result = combine(*operands)
    aa.engine.push(lambda: None).result()  # The free worker takes the oldest work that can start.
    assert not result.var.is_ready
    gate.set()
    expect(result, combine(*hosts), stype)
