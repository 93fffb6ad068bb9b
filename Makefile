PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/runs
	$(BIN)/vcpolicy schedule examples/clusters/demo.yaml --policy policies/default.yaml

test: .venv/tests
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runs: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[test,lint]'
	touch $@ .venv/runs
