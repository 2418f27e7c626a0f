# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

# make demo DATA=sequences.npz runs on your own data.
demo: .venv/installed
	$(BIN)/python -m skgm.demo $(if $(DATA),"$(DATA)")

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="speech --scale 0.1" runs a part.
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

.venv/bin/pip .venv-bench/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv/installed: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch .venv/installed $@

.venv-bench/installed: pyproject.toml | .venv-bench/bin/pip
	.venv-bench/bin/python -m pip install --quiet -e ".[bench]"
	touch $@
