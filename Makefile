PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: example test lint benchmarks

# Each stamp stands for an install, which is redone when pyproject.toml changes.
$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

example: $(VENV)/.base
	$(BIN)/steelyard train examples/page_blocks.csv --label label -o page_blocks.steelyard
	$(BIN)/steelyard predict page_blocks.steelyard examples/page_blocks.csv -o predictions.csv

test: $(VENV)/.with-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -m kernels

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.with-peers
	$(BIN)/python -m benchmarks
