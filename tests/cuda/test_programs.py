"""The random programs, with "cuda:0" as the default device."""

from hypothesis import given, settings, strategies as st

import aarray as aa
from tests import programs
from tests.support.cuda import THOROUGH


@settings(max_examples=300 if THOROUGH else 8)
@given(program=programs.programs(40 if THOROUGH else 20), seed=st.integers(0, 1000))
def test_promise_1_programs_match_the_sequential_model(gpu_by_default, program, seed):
    for mode in ("threaded", "serial", "shuffled"):
        aa.configure(mode=mode, seed=seed)
        programs.check(program, mode)
