VENV := .venv
READY := $(VENV)/.ready
PACKAGES := autopilot engines lab lab_hockey tui
PYTHON ?= $(shell for name in python3 python3.12 python3.11 python3.13 python3.14; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' 2>/dev/null \
	&& echo $$name && break; done)

.PHONY: run test test-slow test-slurm test-platforms lint setup venv

run: setup
	@$(VENV)/bin/python scripts/first_run.py

test: setup
	$(VENV)/bin/pytest -n 3 --dist worksteal -m "not slow and not slurm"

test-slow: setup
	$(VENV)/bin/pytest -n 2 --dist worksteal -m slow

test-slurm: setup
	tests/slurm/install
	$(VENV)/bin/pytest -m slurm tests/slurm

test-platforms: setup
	$(VENV)/bin/python scripts/check_platforms.py

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy $(PACKAGES) scripts
	$(VENV)/bin/lint-imports

setup: $(READY)

$(READY): pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/python scripts/install.py --dev $(if $(TORCH_INDEX),--torch-index '$(TORCH_INDEX)')
	@$(VENV)/bin/python -m compileall -q $(PACKAGES)
	@touch $@

venv: $(VENV)/bin/pip

$(VENV)/bin/pip:
	@if [ -n "$(PYTHON)" ]; then \
		echo "==> Making $(VENV) with $(PYTHON)"; "$(PYTHON)" -m venv $(VENV); \
	elif command -v uv >/dev/null; then \
		echo "==> No Python 3.11 to 3.14 is on the PATH; asking uv for 3.12"; \
		uv venv --seed --python 3.12 $(VENV); \
	else \
		echo "No Python 3.11 to 3.14 is on the PATH. Install one, or uv, or name it:" \
			"make PYTHON=/path/to/python3.12" >&2; exit 1; \
	fi
