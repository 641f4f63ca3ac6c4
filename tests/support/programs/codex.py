"""Codex CLI, and the Responses API."""

import json
import subprocess
import uuid
from pathlib import Path

from support.programs import server_of

HISTORY = "input"
TOOLS = """
apply_patch exec_command list_agent_models list_mcp_resource_templates list_mcp_resources
read_mcp_resource tool_search view_image write_stdin
"""

_CONFIG = """
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
web_search = "disabled"
mcp_optional_startup_grace_ms = 60000  # a busy machine starts the server slowly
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


def launch(home, url, conversation, env):
    """Codex picks a conversation's id itself, so each has a home, and a later turn resumes it."""
    own = home / conversation
    own.mkdir(exist_ok=True)
    config, variables = own / "config.toml", {"CODEX_HOME": str(own)}
    config.write_text(_CONFIG.format(url=url, project=json.dumps(str(Path.cwd()))))
    config.write_text(config.read_text() + "".join(_trust(env | variables)))
    resume = ["resume", "--last"] if (own / "sessions").exists() else []
    return ["codex", "exec", "--skip-git-repo-check", *resume, "Go"], variables


def _trust(env):
    """What Codex adds to its settings when a person trusts each hook in /hooks."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(Path.cwd())]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["codex", "app-server"], env=env, **pipes) as server:
        for request in requests:
            print(json.dumps(request), file=server.stdin, flush=True)
            reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == request["id"])
    for hook in reply["result"]["data"][0]["hooks"]:
        yield f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n'


def answer(asked, move):
    response = {"id": uuid.uuid4().hex}
    yield {"type": "response.created", "response": response}
    for item in _items(asked, move):
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def _items(asked, move):
    if isinstance(move, str):
        content = [{"type": "output_text", "text": move}]
        yield {"type": "message", "role": "assistant", "content": content}
        return
    for tool, arguments, id_ in move:
        yield {"call_id": id_, **_in_its_words(tool, arguments)}


def _in_its_words(tool, given):
    match tool:
        case "Bash":
            return _function("exec_command", {"cmd": given["command"]})
        case "Write":
            patch = f"*** Add File: {given['file_path']}\n+{given['content']}"
            patch = f"*** Begin Patch\n{patch}\n*** End Patch\n"
            return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
        case "Read":
            return _function("view_image", {"path": given["file_path"]})
        case "Agent":
            return _function("spawn_agent", {"message": given["prompt"]}, "multi_agent_v1")
    return _function(tool, given, f"mcp__{server_of(tool)}")


def _function(name, arguments, namespace=None):
    call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
    return call | ({"namespace": namespace} if namespace else {})
