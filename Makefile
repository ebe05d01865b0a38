VENV ?= .venv
PYTHON ?= python3
# Set TORCH to choose a build, as in `make test TORCH=torch==2.13.0`.
TORCH ?= torch
BIN := $(VENV)/bin
VLLM_VENV ?= .venv-vllm
VLLM_BIN := $(VLLM_VENV)/bin

.PHONY: demo test test-vllm lint format

demo: $(VENV)/installed
	mkdir -p results
	$(BIN)/maskwright extract examples/orders.jsonl --schema examples/orders.py:Order --model smollm2-360m \
		-o results/orders.jsonl --overwrite
	cat results/orders.jsonl

# The grammars' tests run twice, since only the second run checks the kernels' memory accesses.
test: lint
	$(BIN)/pytest -q
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q $(patsubst %,tests/grammars/test_%.py,generated matcher scans batches)

# vLLM's official wheel with no GPU: see tests/vllm/cpu_platform. It pins another Numba, which needs its own cache.
test-vllm: $(VLLM_VENV)/installed
	MASKWRIGHT_TEST_RUNTIME=vllm TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 \
	NUMBA_CACHE_DIR=$(abspath $(VLLM_VENV))/numba \
	VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo \
		$(VLLM_BIN)/pytest -q tests/engine/test_contract.py tests/engine/test_closing.py tests/engine/test_scores.py tests/vllm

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

$(VLLM_VENV)/installed: pyproject.toml tests/vllm/requirements.py
	$(PYTHON) -m venv $(VLLM_VENV)
	$(VLLM_BIN)/pip install --quiet '$(TORCH)' uv
	$(VLLM_BIN)/uv pip install --quiet --python $(VLLM_VENV) --no-deps $(shell grep -o 'vllm==[0-9.]*' pyproject.toml)
	$(VLLM_BIN)/python tests/vllm/requirements.py > $(VLLM_VENV)/requirements.txt
	$(VLLM_BIN)/uv pip install --quiet --python $(VLLM_VENV) --compile-bytecode -r $(VLLM_VENV)/requirements.txt \
		--editable . --editable tests/vllm/cpu_platform pytest triton
	touch $@
