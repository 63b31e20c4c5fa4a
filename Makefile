PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test check test-cluster bench

demo: $(READY)
	$(BIN)/bam demo -o demo

test: $(READY)
	$(BIN)/pytest --ignore tests/cluster --numprocesses 2 --dist loadfile

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests install Redis, Java, Hadoop, Spark and moto, and start and stop them on loopback.
test-cluster: $(READY)
	$(BIN)/pytest tests/cluster

# docs/benchmarks.md says what this needs.
bench: $(READY)
	$(BIN)/python bench/kaldi.py
	$(BIN)/python bench/tables.py

$(READY): setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
