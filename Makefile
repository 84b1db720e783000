PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist loadfile
QUICK := $(PYTEST) -m "not slow"

.PHONY: demo test test-all test-lowest lint docs federation-demo

demo: .venv/.base
	$(BIN)/quietarm demo --out out/demo

test: lint docs
	$(BIN)/python $(QUICK)

test-all: test
	$(BIN)/python $(PYTEST) -m slow

test-lowest: $(LOWEST)/.dev
	$(LOWEST)/bin/python $(QUICK)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build

federation-demo: .venv/.all
	$(BIN)/quietarm federation demo --out out/federation-demo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.all .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@

$(LOWEST)/.dev: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile -c $(LOWEST)/constraints.txt -e ".[dev]"
	touch $@
