PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: install demo test test-shared-cluster test-others test-long lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	.venv/bin/morelli demo

# The two halves run side by side, since each often keeps only one core busy.
test: install
	$(MAKE) --jobs=2 --keep-going test-shared-cluster test-others

test-shared-cluster:
	.venv/bin/pytest -q -p no:cacheprovider tests/test_on_ray.py

test-others:
	.venv/bin/pytest -q --ignore tests/test_on_ray.py

test-long: install
	.venv/bin/pytest -q -m long tests/test_on_ray.py
	.venv/bin/pytest -q -m long tests/test_three_nodes.py

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# SEMART is its folder, built as the collection "semart". SCANS is a folder of JPEGs of about 900 px.
bench: install
	PATH="$(BIN):$$PATH" python benchmarks/bench.py --semart "$(SEMART)" --scans "$(SCANS)" \
	  $(if $(PEERS),--peers "$(PEERS)") $(if $(ROWS),--rows $(ROWS))
