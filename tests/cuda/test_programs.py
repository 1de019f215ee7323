"""The random programs, with "cuda:0" as the default device."""

import hypothesis
import pytest
from hypothesis import given, settings, strategies as st

import aarray as aa
from tests import programs
from tests.support.cuda import THOROUGH


# Nearly every chain is a new kernel to compile, so one test of them all would outlast the report.
@pytest.mark.parametrize("part", range(20 if THOROUGH else 1))
def test_promise_1_programs_match_the_sequential_model(gpu_by_default, part):
    @hypothesis.seed(part)
    @settings(max_examples=16 if THOROUGH else 8)
    @given(program=programs.programs(40 if THOROUGH else 20), seed=st.integers(0, 1000))
    def check(program, seed):
        for mode in ("threaded", "serial", "shuffled"):
            aa.configure(mode=mode, seed=seed)
            programs.check(program, mode)

    check()
