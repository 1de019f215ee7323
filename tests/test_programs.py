"""Random programs give what NumPy gives call by call: the same values and the same failures."""

import asyncio
import random

import pytest
from hypothesis import given, settings, strategies as st

import aarray as aa
from tests.programs import (
    CompilingBuilder,
    HotBuilder,
    HotCompilingBuilder,
    as_users_run,
    calls,
    check,
    programs,
    run_hot,
)


@pytest.fixture(params=["inline", "tiled"])
def path(request):
    if request.param == "tiled":
        request.getfixturevalue("tiny_tiles")


@settings(max_examples=120)
@given(program=programs(), seed=st.integers(0, 1000), workers=st.integers(1, 3))
def test_promise_1_programs_match_the_sequential_model(path, program, seed, workers):
    for mode in ("threaded", "serial", "shuffled"):
        aa.configure(mode=mode, seed=seed, workers=workers)
        check(program, mode)


@pytest.mark.parametrize("seed", [2, 3, 4, 5, 7, 9, 10])
def test_promise_1_large_programs_match_the_model_when_hot(seed):
    program, shared = HotBuilder(random.Random(seed).randrange, ["cpu"]).build(8), calls.Shared()
    with as_users_run():
        asyncio.run(run_hot(program, shared, repr(program)))
    shared.check(2 * program.tally)


@pytest.mark.parametrize("mode", ["threaded", "serial", "shuffled"])
def test_compiled_functions_match_the_model(path, mode):
    aa.configure(mode=mode)
    for seed in range(60):
        program = CompilingBuilder(random.Random(seed).randrange, ["cpu"]).build(10)
        check(program, repr(program))


@pytest.mark.parametrize("seed", [0, 1])
def test_large_compiled_functions_match_the_model_when_hot(seed):
    program = HotCompilingBuilder(random.Random(seed).randrange, ["cpu"]).build(4)
    with as_users_run():
        asyncio.run(run_hot(program, calls.Shared(), repr(program)))
