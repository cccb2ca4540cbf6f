PYTHON ?= python3
VENV ?= .venv
ADDRESS ?= 127.0.0.1:8000
JOBS ?= 3
BIN = $(VENV)/bin
SCRATCH = DJANGO_SETTINGS_MODULE=tests.settings

.PHONY: run test test-long test-all lint bench messages

run: $(VENV)/.installed
	@exec $(BIN)/habitat serve $(ADDRESS) --create-admin

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n $(JOBS) -m 'not long' $(ARGS)

# Some of these check a bound in time, so they run one at a time.
test-long: $(VENV)/.installed-dev
	$(BIN)/pytest -m long $(ARGS)

test-all: test test-long

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(SCRATCH) $(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

messages: $(VENV)/.installed-dev
	$(BIN)/python -m tests.catalogue

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("envhealth needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed
