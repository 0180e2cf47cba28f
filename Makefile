VENV := .venv
READY := $(VENV)/.ready
# PufferLib's wheels stop at Python 3.12.
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& echo $$name && break; done)

.PHONY: run test test-slow test-slurm lint setup

run: setup
	$(VENV)/bin/lab run drone_quick

test: setup
	$(VENV)/bin/pytest -n 3 --dist worksteal -m "not slow and not slurm"

test-slow: setup
	$(VENV)/bin/pytest -n 2 --dist worksteal -m slow

test-slurm: setup
	tests/slurm/install
	$(VENV)/bin/pytest -m slurm tests/slurm

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || echo "No Python 3.11 or 3.12 found, so there will be no PufferLib engine." \
		"Install one, or name it: make PYTHON=/path/to/python3.12" >&2
	test -x $(VENV)/bin/python || $(or $(PYTHON),python3) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(VENV)/bin/python -m compileall -q autopilot engines lab tui
	touch $@
