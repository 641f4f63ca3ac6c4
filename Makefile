# Every target sets up what it needs. uv comes from PATH, or is installed into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --all-extras

.PHONY: demo test lint format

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

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
