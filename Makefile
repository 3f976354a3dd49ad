PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint bench hosts reference

demo: .venv/installed
	$(BIN)/engram demo flow

test: .venv/installed-for-development
	$(BIN)/pytest -n auto

quick: .venv/installed-for-development
	$(BIN)/pytest -n auto --quick

lint: .venv/installed-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(OPTIONS)

hosts: .venv/installed
	$(BIN)/python scripts/hosts/check.py $(OPTIONS)

reference: .venv/installed
	$(BIN)/python scripts/command_reference.py > docs/commands.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,semantic]'
	touch $@ .venv/installed
