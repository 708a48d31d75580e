PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

INSTALL := $(VENV)/bin/pip install --quiet --constraint constraints.txt --editable
# Three workers for two cores, since browsers and DVC's queue spend time waiting.
PYTEST := $(VENV)/bin/pytest -q -rs -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-extended check

run: $(VENV)/installed-core  ## train and score the pipeline in params.yaml
	$(VENV)/bin/dvc repro
	$(VENV)/bin/dvc metrics show metrics/metrics.json

test: $(VENV)/installed-test
	$(PYTEST) -m 'not extended'

test-extended: $(VENV)/installed-extended  ## large installs, the corpora, long simulations
	$(PYTEST) -m extended

check: $(VENV)/installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/created: .python-version
	@$(PYTHON) -c '' 2>/dev/null || { \
	  echo "$(PYTHON) was not found. Install it with one of:"; \
	  echo "  uv python install $(PYTHON_VERSION)"; \
	  echo "  pyenv install $(PYTHON_VERSION)"; \
	  echo "or from https://www.python.org/downloads/, or name it: make PYTHON=/path/to/python"; \
	  exit 1; } >&2
	test "$$($(VENV)/bin/python -V 2>&1)" = "$$($(PYTHON) -V)" || $(PYTHON) -m venv --clear $(VENV)
	touch $@

EXTRAS_test := [test]
EXTRAS_extended := [test,tune,spacy]

$(VENV)/installed-%: $(VENV)/created pyproject.toml constraints.txt
	$(INSTALL) '.$(EXTRAS_$*)'
	touch $@
