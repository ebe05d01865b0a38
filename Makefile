VENV ?= .venv
PYTHON ?= python3
# Set TORCH to choose a build, as in `make test TORCH=torch==2.13.0`.
TORCH ?= torch
BIN := $(VENV)/bin

.PHONY: demo test lint format

demo: $(VENV)/installed
	mkdir -p results
	$(BIN)/maskwright extract examples/orders.jsonl --schema examples/orders.py:Order --model smollm2-360m \
		-o results/orders.jsonl --overwrite
	cat results/orders.jsonl

# The grammars' tests run twice, since only the second run checks the kernels' memory accesses.
test: lint
	$(BIN)/pytest -q
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q tests/grammars/test_generated.py tests/grammars/test_matcher.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
