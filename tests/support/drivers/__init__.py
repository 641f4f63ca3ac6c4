"""One small driver for each host, through which tests/hosts/test_scenarios.py plays its scripts.

A driver module has `turn(route, engine, db, conversation, script)`. It gives the host one human
message in a conversation whose history is lost, asks `script.move(everything shown)` wherever the
host would ask a model, and returns when the host lets the turn end.
"""

import os
from importlib import import_module
from typing import NamedTuple


class Host(NamedTuple):
    driver: str  # a module here, imported on first use: host libraries are slow to load
    route: str
    pushes: bool = True  # whether it can remind unasked and block a stop. MCP alone cannot

    @property
    def name(self):
        """The same for each of its routes."""
        is_agent = self.driver in ("hooks", "program")
        return self.driver, self.route.removesuffix("-piped") if is_agent else ""

    @property
    def keeps_order(self):
        """Of the calls in one response."""
        return self.name != ("program", "copilot")

    def turn(self, engine, db, conversation, script, **more):
        import_module(f"{__name__}.{self.driver}").turn(
            self.route, engine, db, conversation, script, **more
        )
        assert script.is_over, f"the turn ended before {script.moves[len(script.shown)]}"
        return script


ROUTES = {
    "loop": ["async"],
    "pydantic_ai": ["run_sync", "run", "run_stream", "run_stream_events", "iter"],
    "langchain": ["invoke", "ainvoke", "stream", "astream"],
    "openai_agents": ["run_sync", "run", "run_streamed"],
}
HOSTS = [Host(driver, route) for driver, routes in ROUTES.items() for route in routes]
HOSTS += [Host("mcp", route, pushes=False) for route in ("stdio", "in_process")]
AGENTS = ["claude-code", "codex", "gemini", "copilot"]
HOSTS += [Host("hooks", route) for route in ("claude-code-piped", *AGENTS)]
# They are large and slow, so only `make test-programs` installs and runs them.
PROGRAMS = [*AGENTS, "claude-code-plugin"] if os.environ.get("BYTHEBOOK_TEST_PROGRAMS") else []
HOSTS += [Host("program", route) for route in PROGRAMS]
