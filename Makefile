# Each target sets up what it needs in .venv.

PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: demo lab test test-all lint docs bench

demo: .venv/.has-core
	$(BIN)/jupyter-agent demo demo

lab: .venv/.has-lab
	test -e demo/quickstart.ipynb || $(BIN)/jupyter-agent demo demo
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) demo/quickstart.ipynb

test: .venv/.has-test
	$(PYTEST) $(if $(filter true,$(CI)),,-m "not slow")

test-all: .venv/.has-test
	$(PYTEST)

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(or $(filter true,$(CI)),$(wildcard labextension/node_modules)),npm --prefix labextension run check)

docs: .venv/.has-core
	$(BIN)/python docs/generate.py

bench: .venv/.has-test
	set -e; for each in benchmarks/[!_]*.py; do echo "== $$each"; $(BIN)/python $$each; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@
