"""Codex CLI, and the Responses API."""

import json
import uuid
from pathlib import Path

HISTORY = "input"

_CONFIG = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{exporter = "none", metrics_exporter = "none", trace_exporter = "none"}}
projects.{project}.trust_level = "trusted"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
unbounded_connection_retries = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def launch(home, url, conversation):
    """Codex picks a conversation's id itself, so each has a home, and a later turn resumes it."""
    own = home / conversation
    own.mkdir(exist_ok=True)
    (own / "config.toml").write_text(_CONFIG.format(url=url, project=json.dumps(str(Path.cwd()))))
    # The hooks are the test's own, and nobody is there to trust them in /hooks.
    command = ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    resume = ["resume", "--last"] if (own / "sessions").exists() else []
    return [*command, *resume, "Go"], {"CODEX_HOME": str(own)}


def answer(asked, move):
    response = {"id": uuid.uuid4().hex}
    yield {"type": "response.created", "response": response}
    for item in _items(move):
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def _items(move):
    if isinstance(move, str):
        content = [{"type": "output_text", "text": move}]
        yield {"type": "message", "role": "assistant", "content": content}
        return
    for tool, arguments, id_ in move:
        named = {"name": tool, "namespace": "mcp__bythebook"}
        if tool == "Bash":
            named, arguments = (
                {"name": "exec_command"},
                {"cmd": arguments["command"]}
                | {k: v for k, v in arguments.items() if k != "command"},
            )
        yield {"type": "function_call", "call_id": id_, "arguments": json.dumps(arguments), **named}
