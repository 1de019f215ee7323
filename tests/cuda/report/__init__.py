"""Tests and benchmarks a GPU in one sitting: `python -m tests.cuda.report`.

The first process imports neither aarray nor CuPy, so nothing that they do can lose the report.
"""
