PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo hub-demo test coverage lint benchmark pins

demo: .venv/trainer.installed
	$(BIN)/tyndall demo

hub-demo: .venv/hub.installed
	$(BIN)/tyndall-hub demo

test: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

coverage: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --cov --cov-report=term:skip-covered

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev.installed build/pypms/bin/pms
	$(BIN)/python -m benchmarks.node --pms build/pypms/bin/pms
	$(BIN)/python -m benchmarks.trainer
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.report

# The node's peer has an environment of its own, so that neither weighs on the other.
build/pypms/bin/pms:
	$(PYTHON) -m venv build/pypms
	build/pypms/bin/pip install --quiet 'pypms[mqtt]==0.8.1'

# Needs uv. Run it after changing the dependencies in pyproject.toml.
# h5py is left to TensorFlow, whose wheels ask for a different one on each Python.
pins:
	uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --no-emit-package h5py -o constraints.txt

.venv/%.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tyndall needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time can take a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
