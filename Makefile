PYTHON ?= python3
BIN := .venv/bin
# As pip does, so that a company's own certificate authority is trusted.
export UV_SYSTEM_CERTS ?= 1

.PHONY: install demo test lint bench

install: .venv/installed

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "jevbox needs Python 3.11 or newer. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q harness sandbox
	touch $@

demo: install
	$(BIN)/jevbox demo

test: install
	$(BIN)/pytest -n 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks
