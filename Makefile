PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo monitor test lint bench wheel constraints

demo: $(INSTALLED)
	$(BIN)/lakesieve curate jobs/examples/sample.jsonl --out build/demo-lake --replace

monitor: demo
	PATH="$(CURDIR)/$(BIN):$$PATH" monitoring/run.sh --lake demo=build/demo-lake

test: lint
	$(BIN)/pytest --numprocesses 2 $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) build/peers/installed
	$(BIN)/python -m compileall -q lib
	$(BIN)/python benchmarks/run.py $(foreach case,$(CASES),'$(case)')
	$(if $(CASES),,$(BIN)/python benchmarks/scrape.py && $(BIN)/python benchmarks/sizing.py)
	$(if $(CASES),,$(BIN)/python benchmarks/review.py)

wheel: $(INSTALLED)
	$(BIN)/python -m build --wheel

# Pins the newest versions that pyproject.toml allows, with the Spark that the tests run on.
constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]' pyspark==4.1.2
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv; this takes a few minutes the first time."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q lib
	touch $@

build/peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --requirement $<
	touch $@
