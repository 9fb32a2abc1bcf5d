PYTHON ?= python3
CORES ?= all
MARKS ?= not thorough
VENV := .venv
BIN := $(VENV)/bin
# The tests start thousands of interpreters, each of which would otherwise compile the package.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest
CONDA ?= $(or $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool)))),conda)
HAS_GPU := $(BIN)/python -c 'from routetune.backends.install.plan import this_machine as m; exit(not m())'
OPENCL_DEVICE := $(BIN)/python -m routetune.backends.opencl.choice

.PHONY: run test test-all lint pocl chromium qemu test-slurm test-gpu proof bench

# Where there is a GPU, `backend: auto` picks TensorRT, so install the one that suits the machine.
# Elsewhere both CPU back ends compete, unless the config has keys that suit only one.
run: $(VENV)/.installed-openvino
	@$(BIN)/python -m routetune.backends.install
	@$(BIN)/snakemake --cores $(CORES) --quiet rules progress host \
	  $$(grep -qE '^(backend|kernel|trtexec|routes|route_file|knob_file|plugins|mode|policy):' config/config.yaml || $(HAS_GPU) || \
	    echo '--config backend=[onnxruntime,openvino]')

test: pocl
	@$(MAKE) --no-print-directory --jobs 2 lint qemu
	$(PYTEST) -n auto --dist worksteal --ignore tests/gpu --ignore tests/slurm -m "$(MARKS)"

test-all:
	@$(MAKE) --no-print-directory test MARKS=

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/mypy

# An OpenCL device on the CPU. PyPI's PoCL dates from 2022 and compiles nothing for processors that
# came later. There, conda-forge's is put where PyOpenCL's wheel looks for drivers.
pocl: $(VENV)/.installed-pocl
	@$(OPENCL_DEVICE) || { \
	  { test -d $(VENV)/pocl/etc || $(CONDA) create --quiet --yes --prefix "$(CURDIR)/$(VENV)/pocl" \
	    --override-channels --channel conda-forge pocl-cpu; } && \
	  cp $(VENV)/pocl/etc/OpenCL/vendors/pocl.icd $(VENV)/lib/python*/site-packages/pyopencl/.libs/ && \
	  $(OPENCL_DEVICE); }

# The report's tests drive a browser, and are skipped without one. Root on Debian can install it.
chromium: $(VENV)/.installed-test
	@$(BIN)/python -m tests.report.browser || { test "$$(id -u)" = 0 && apt-get update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
	    chromium-headless-shell fonts-dejavu-core >/dev/null; } || \
	  echo "There is no Chromium on PATH, so the report's browser tests will be skipped."

# An engine's tests load it on emulated processors. It follows Chromium, since apt runs one at a time.
qemu: chromium
	@test "$$(uname -m)" != x86_64 || command -v qemu-x86_64 >/dev/null || { test "$$(id -u)" = 0 && \
	  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq \
	    --no-install-recommends qemu-user >/dev/null; } || \
	  echo "There is no qemu-x86_64 on PATH, so the tests on other processors will be skipped."

# As root, on Debian or Ubuntu. It installs SLURM, and refuses a machine that has one configured.
# `make test-slurm MARKS=` adds its slower test.
test-slurm: $(VENV)/.installed-test
	$(PYTEST) tests/slurm -m "$(MARKS)"

# These two use the active environment, which has the machine's own TensorRT and PyCUDA.
test-gpu:
	PYTHONPATH=scripts $(PYTHON) -m pytest tests/gpu

proof:
	PYTHONPATH=scripts $(PYTHON) -m benchmarks.card $(CONFIG)

bench: $(VENV)/.installed-bench pocl
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
