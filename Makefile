# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2

.PHONY: demo test test-slow test-bounds test-oldest lint docs bench

# make demo DATA=sequences.npz runs on your own data.
demo: .venv/installed
	$(BIN)/python -m skgm.demo $(if $(DATA),"$(DATA)")

# Two workers fill two cores, so more threads would only wait for each other.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

# numba's cache ignores this setting, so checked kernels need a cache of their own.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/.bounds_cache" $(PYTEST) -m "not slow"

# Needs a Python for which those versions have wheels: 3.11 or 3.12.
test-oldest: .venv-oldest/installed
	NUMBA_CACHE_DIR="$(CURDIR)/.oldest_cache" .venv-oldest/bin/python -m pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/python -m sphinx -W --keep-going -q -E -c docs . docs/_build

# make bench ARGS="speech --scale 0.1" runs a part.
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

.venv/bin/pip .venv-bench/bin/pip .venv-oldest/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv/installed: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch .venv/installed $@

.venv/installed-docs: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e ".[docs]"
	touch .venv/installed $@

.venv-oldest/installed: pyproject.toml tests/oldest.txt | .venv-oldest/bin/pip
	.venv-oldest/bin/python -m pip install --quiet -c tests/oldest.txt -e ".[dev]"
	touch $@

.venv-bench/installed: pyproject.toml | .venv-bench/bin/pip
	.venv-bench/bin/python -m pip install --quiet -e ".[bench]"
	touch $@
