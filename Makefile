PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-shared-cluster test-others lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/morelli demo

# The two halves run side by side, since each often keeps only one core busy.
test: install
	$(MAKE) --jobs=2 --keep-going test-shared-cluster test-others

test-shared-cluster:
	$(BIN)/pytest -q -p no:cacheprovider tests/test_on_ray.py

test-others:
	$(BIN)/pytest -q --ignore tests/test_on_ray.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
