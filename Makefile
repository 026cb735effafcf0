PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN = $(VENV)/bin

.PHONY: run test lint requirements

# A line for each request would bury what the demo prints.
run: $(VENV)/.has-embedded
	RELIANT_LOG_LEVEL=$${RELIANT_LOG_LEVEL:-WARNING} $(BIN)/python manage.py demo --port $(PORT)

# For example: make test ARGS='-m browser', or DATABASE_URL=postgres://... make test
test: $(VENV)/.has-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 $(ARGS)

lint: export RELIANT_DATA_DIR = $(VENV)/lint-data
lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

# Pins what pyproject.toml declares: for the service, then for every extra.
PIN = $(BIN)/uv pip compile -q pyproject.toml --universal --python-version 3.11 --no-annotate \
	--custom-compile-command 'make requirements'
requirements: $(VENV)/.has-dev
	$(PIN) --all-extras -o constraints.txt
	$(PIN) -c constraints.txt -o requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
