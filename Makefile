PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The extra for the CUDA version that nvidia-smi shows.
CUDA ?= cuda13
GPU_VENV ?= .venv-$(CUDA)
# The extra that `make bench` installs.
BENCH ?= bench
# How long each timed part of `make soak` runs.
MINUTES ?= 10

# Many tests start a process, and without cached bytecode each would compile aarray again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-types test-floats gpu-report test-gpu test-cupy soak
.PHONY: docs demo bench bench-decoding bench-gpu lint

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4

# Whether mypy and pyright accept the examples, as a user's editor would.
test-types: $(VENV)/.test $(VENV)/.lint
	$(BIN)/python -m pytest tests/test_types.py -m types

# These three use the Python that has CuPy, and install nothing. Each writes gpu-report.md.
gpu-report:
	$(PYTHON) -m tests.cuda.report

test-gpu:
	$(PYTHON) -m tests.cuda.report --only tests

bench-gpu:
	$(PYTHON) -m tests.cuda.report --only benchmarks

# Checks the stand-in and the generated kernels against CuPy's own wheel. It needs no GPU.
test-cupy: $(GPU_VENV)/.installed
	$(GPU_VENV)/bin/python -m pytest tests/cuda -m cupy --timeout=600

# Every float32 value through the compiled functions. It takes about twenty minutes.
test-floats: $(VENV)/.test
	AARRAY_TEST_FLOATS=all $(BIN)/python -m pytest -s tests/jit/test_functions.py

soak: $(VENV)/.test
	$(BIN)/python -m tests.soak.programs --minutes $(MINUTES)
	$(BIN)/python -m tests.soak.servers --minutes $(MINUTES)
	$(BIN)/python -m tests.soak.interruptions --minutes $(MINUTES)
	$(BIN)/python -m tests.soak.mutations

demo: $(VENV)/.demo
	$(BIN)/python examples/digits_demo.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE DIGITS_FEATURES=65536 \
		$(BIN)/python examples/digits_comparison.py

# These two variables pin OpenBLAS to an older, slower kernel, which would flatter aarray.
bench: $(VENV)/.$(BENCH)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

# It has an environment of its own, since transformers needs an older tokenizers.
bench-decoding:
	$(MAKE) bench VENV=.venv-decoding BENCH=bench-decoding ONLY=decoding

# Every warning is an error, and a broken link is a warning.
docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --jobs auto docs docs/_site
	@echo "Open docs/_site/index.html"

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# CuPy is large, and the other targets must pass without it.
$(GPU_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --editable ".[test,$(CUDA)]"
	touch $@

# One stamp for each extra, so that it is installed again only when pyproject.toml changes.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
