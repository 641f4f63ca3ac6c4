# Every target sets up what it needs. uv comes from PATH, or is installed into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --all-extras

.PHONY: demo test lint format soak chaos mutants test-postgres

demo: | $(UV)
	$(UV) run --no-dev python examples/demo.py

test: | $(UV)
	$(RUN) pytest -n auto $(ARGS)

lint: | $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

format: | $(UV)
	$(RUN) ruff format
	$(RUN) ruff check --fix

# The next three are too slow for CI, which runs a short version of the first two.
soak: | $(UV)
	BYTHEBOOK_TEST_SOAK=1 $(RUN) pytest tests/model tests/faults/test_every_operation.py $(ARGS)

chaos: | $(UV)
	PYTHONPATH=tests $(RUN) python -m chaos $(ARGS)

# The oldest and the newest that we support, from conda-forge. It needs micromamba.
POSTGRES ?= 13 18
test-postgres: $(POSTGRES:%=.tools/postgres-%) | $(UV)
	for folder in $(abspath $^); do \
	  BYTHEBOOK_TEST_PG_BIN=$$folder/bin $(RUN) pytest -k "not sqlite" \
	    $(or $(ARGS),tests/store tests/faults tests/model tests/audit) || exit; \
	done

mutants: | $(UV)
	$(RUN) --group mutants python tests/mutants.py $(ARGS)

.tools/postgres-%:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge postgresql=$*

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
