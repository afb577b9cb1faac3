# Each target first sets up .venv with what it needs. PYTHON must be 3.14 or newer.
PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin

.PHONY: demo test lint bench browser

demo: .venv/has-all
	$(BIN)/fvtf demo

test: .venv/has-dev browser
	OMP_NUM_THREADS=1 POLARS_MAX_THREADS=2 $(BIN)/pytest -n $(WORKERS) --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# See docs/benchmarks.md. For example: make bench SUITES="lists --only beauty"
SUITES ?= ratings clicks lists shop speed
bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py $(SUITES)

# The tests of the page take the chromium on PATH, or else Playwright's own.
browser: .venv/has-dev
	command -v chromium \
		|| $(BIN)/playwright install $$([ "$$(id -u)" = 0 ] && echo --with-deps) chromium \
		|| (apt-get update && apt-get install -y chromium)

.venv/has-all .venv/has-bench .venv/has-dev: .venv/has-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check $(PIP_OPTIONS) -e '.[$*]'
	touch $@
