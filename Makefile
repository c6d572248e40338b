PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-quick lint install install-dev constraints

demo: install
	$(BIN)/loop demo

# Three workers keep two cores busy, since the end-to-end tests mostly wait for Dagster.
test: install-dev
	$(PYTEST) --numprocesses 3 $(ARGS)

test-quick: install-dev
	$(PYTEST) --numprocesses 2 --quick $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/installed
install-dev: .venv/installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed

# Pins what .venv holds now. A local build's suffix (+cpu) is left out, since only some indexes have it.
constraints:
	{ echo '# Written by `make constraints`.'; $(BIN)/pip freeze --exclude-editable | sed 's/+.*//'; } > constraints.txt
