"""Tests and benchmarks a GPU in one sitting: `python -m tests.cuda.report`.

The first process imports neither aarray nor CuPy, so nothing that they do can lose the report.

Tests run on up to 16 processes, one for each core and each free GiB of the GPU. A test that
crashes, hangs or ends all use of the GPU fails alone, and a new process takes the rest. The tests
get a little over half of the time, and then whatever the benchmarks leave. Benchmarks run one at a
time, and one that misses its target is marked but is no failure. `checks.py` has the order.
"""
