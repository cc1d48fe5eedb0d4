# Each goal but gpu-check does its own set-up. PYTHON is the interpreter that the environments are made from.
PYTHON ?= python3
VENV_PYTHON := .venv/bin/python
# Tests differ so much in length that an idle worker must take some over.
PARALLEL_PYTEST := $(VENV_PYTHON) -m pytest -n auto --dist=worksteal

.PHONY: demo test test-fast test-huge lint conformance bench gpu-check python-is-recent

# The goals install into one .venv, so they must not overlap.
.NOTPARALLEL:

demo: python-is-recent
	@$(PYTHON) -m tools.set_up base
	$(VENV_PYTHON) examples/choice_model.py

test: python-is-recent
	@$(PYTHON) -m tools.set_up test
	$(PARALLEL_PYTEST)

# A third of each quick test's cases, without the two folders whose tests mostly start processes.
test-fast: python-is-recent
	@$(PYTHON) -m tools.set_up test
	$(PARALLEL_PYTEST) --sample -m 'not huge and not slow' --ignore=tests/integration --ignore=tests/fake_gpu

# One at a time, since each needs several gigabytes.
test-huge: python-is-recent
	@$(PYTHON) -m tools.set_up test
	$(VENV_PYTHON) -m pytest -m huge

lint: python-is-recent
	@$(PYTHON) -m tools.set_up lint
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy
	.venv/bin/lint-imports --no-cache

# SUITE is a checkout of data-apis/array-api-tests, with its submodule. PYTEST_ADDOPTS can choose tests.
conformance: python-is-recent
	@test -d "$$SUITE/array-api/src" || \
		{ echo "Name a checkout of data-apis/array-api-tests that has its submodule: make conformance SUITE=folder"; exit 1; }
	@$(PYTHON) -m tools.set_up test
	@$(PYTHON) -m tools.set_up conformance
	cd "$$SUITE" && ARRAY_API_TESTS_MODULE=pmat.array_api "$(CURDIR)/$(VENV_PYTHON)" -m pytest array_api_tests \
		-n auto --dist=worksteal --disable-deadline --derandomize

# In an environment of its own, since the peers are large. Rewrites the CPU tables of docs/performance.md.
bench: python-is-recent
	@$(PYTHON) -m tools.set_up bench
	.venv-bench/bin/python -m benchmarks.programs --growth --write
	.venv-bench/bin/python -m benchmarks.replayed --write
	.venv-bench/bin/python -m benchmarks.steps --write
	.venv-bench/bin/python -m benchmarks.peers --write
	.venv-bench/bin/python -m benchmarks.functions --write

# For a machine with a GPU, which may be offline: it uses the Python at hand and installs nothing.
gpu-check:
	$(PYTHON) -m tools.gpu_check $(STEPS)

python-is-recent:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "pmat needs Python 3.11 or newer. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; }
