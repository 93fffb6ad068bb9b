PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint generate

demo: .venv/runs
	$(BIN)/vcpolicy schedule examples/clusters/demo.yaml --policy policies/default.yaml

test: .venv/tests
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/runs
	$(BIN)/python schemas/generate.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runs: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[test,lint,html,dask]'
	touch $@ .venv/runs
