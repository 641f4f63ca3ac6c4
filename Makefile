# Every target sets up what it needs. uv comes from PATH, or is installed into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --all-extras
# The tests start many processes, each of which would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format docs golden bench soak chaos fuzz mutants adherence test-postgres \
  test-programs test-old-docs

demo: | $(UV)
	$(UV) run --no-dev python examples/demo.py

test: | .venv/compiled
	$(RUN) pytest -n auto --dist worksteal $(ARGS)

# Otherwise each worker of a first run would compile the same libraries and tests.
.venv/compiled: | $(UV)
	$(RUN) pytest --collect-only -qqq --disable-warnings
	touch $@

lint: | $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

format: | $(UV)
	$(RUN) ruff format
	$(RUN) ruff check --fix

docs: | $(UV)
	BYTHEBOOK_TEST_REWRITE=1 $(RUN) pytest tests/release

golden: | $(UV)
	PYTHONPATH=tests $(RUN) python -m golden $(ARGS)

# The rest are too slow for CI, which runs a short version of soak and chaos.
BENCH ?= release remote interfaces crowd policy flow calls shell hook mcp_guard text peers growth history_page search memory startup
bench: | $(UV)
	for name in $(BENCH); do $(RUN) --group bench python benchmarks/$$name.py $(ARGS) || exit; done

HISTORIES ?= 300
soak: | $(UV)
	BYTHEBOOK_TEST_SOAK=$(HISTORIES) $(RUN) pytest -rP --timeout 0 \
	  tests/model tests/faults/test_every_operation.py $(ARGS)
	$(RUN) pytest -n auto -m slow $(ARGS)

chaos: | $(UV)
	PYTHONPATH=tests $(RUN) python -m chaos $(ARGS)

READERS ?= shell transcripts
fuzz: | $(UV)
	for name in $(READERS); do PYTHONPATH=tests $(RUN) --group fuzz python -m fuzz $$name $(ARGS) || exit; done

# The oldest and the newest that we support, from conda-forge. It needs micromamba.
POSTGRES ?= 13 18
test-postgres: $(POSTGRES:%=.tools/postgres-%) | $(UV)
	for folder in $(abspath $^); do \
	  BYTHEBOOK_TEST_PG_BIN=$$folder/bin $(RUN) pytest -k "not sqlite" \
	    $(or $(ARGS),tests/store tests/faults tests/model tests/audit) || exit; \
	done

# The examples in the last release's manual, on today's code.
RELEASE ?= 1bb69b3
test-old-docs: .tools/docs-$(RELEASE) | $(UV)
	BYTHEBOOK_TEST_DOCS=$(abspath $<) $(RUN) pytest -n auto tests/test_docs.py -k examples_run $(ARGS)

# The real coding agents, against scripted APIs on loopback, and two public MCP servers. It needs npm.
PROGRAMS ?= @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 \
  @github/copilot@1.0.102 @modelcontextprotocol/server-filesystem@2026.8.31
test-programs: | $(UV)
	npm install --prefix .tools/programs --no-audit --no-fund $(PROGRAMS)
	UV_TOOL_DIR=.tools/servers UV_TOOL_BIN_DIR=.tools/programs/node_modules/.bin \
	  $(UV) tool install mcp-server-git==2026.10.19
	BYTHEBOOK_TEST_PROGRAMS=$(abspath .tools/programs/node_modules/.bin) $(RUN) pytest \
	  tests/hosts/test_programs.py tests/hosts/test_scenarios.py -k "program and not remote" $(ARGS)

# A live model: ARGS="--url http://localhost:8080/v1 --model NAME"
adherence: | $(UV)
	PYTHONPATH=benchmarks $(RUN) python -m adherence $(ARGS)

mutants: | $(UV)
	$(RUN) --group mutants python tests/mutants.py $(ARGS)

.tools/docs-%:
	mkdir -p .tools && git archive --output $@.tar --prefix $@/ $* README.md docs examples
	tar -xf $@.tar && rm $@.tar

.tools/postgres-%:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge postgresql=$*

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
