PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs federation-demo

demo: .venv/.base
	$(BIN)/quietarm demo --out out/demo

test: lint docs
	$(BIN)/quietarm audit privacy --quick
	$(BIN)/pytest -q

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
