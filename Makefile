PYTHON ?= python3
CORES ?= all
VENV := .venv
BIN := $(VENV)/bin
# Where there is a GPU, `backend: auto` picks TensorRT, so install that too.
RUN_EXTRAS := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),tensorrt,)

.PHONY: run test lint test-gpu bench

run: $(VENV)/.installed-base $(RUN_EXTRAS:%=$(VENV)/.installed-%)
	@$(BIN)/snakemake --cores $(CORES) --quiet rules progress host

test: lint
	$(BIN)/pytest -n auto --ignore tests/gpu

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/mypy

# Uses the active environment, which has the machine's own TensorRT and PyCUDA.
test-gpu:
	PYTHONPATH=scripts $(PYTHON) -m pytest tests/gpu

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
