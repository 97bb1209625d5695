PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed-base
	$(BIN)/gradfit demo

# Many tests start the command, which is quicker from bytecode.
test: .venv/installed-test
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY="tall huber" runs some of the benchmarks. The OPENBLAS settings would slow the peers down.
# gradfit is compiled to bytecode first, as pip has done for them.
bench: .venv/installed-bench
	$(BIN)/python -m compileall -q src
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
