"""Copilot CLI, and the Chat Completions API."""

import json
import shutil
import uuid

from support.programs import server_of

HISTORY = "messages"
TOOLS = """
bash create edit fetch_copilot_cli_documentation glob grep list_agents list_bash read_agent
read_bash session_store_sql skill sql stop_bash task view write_agent
"""


def launch(home, url, conversation, env):
    shutil.rmtree(home / ".copilot/session-state", ignore_errors=True)
    command = ["copilot", "--allow-all-tools", "--session-id", conversation]
    return [*command, "--disable-client-telemetry", "-p", "Go"], {
        "COPILOT_ALLOW_ALL": "true",  # which also trusts the folder
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_MODEL": "scripted",
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": url,
    }


def answer(asked, move):
    if isinstance(move, str):
        delta, reason = {"content": move}, "stop"
    else:
        calls = [_call(index, *call) for index, call in enumerate(move)]
        delta, reason = {"tool_calls": calls}, "tool_calls"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    chunk = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 0}
    yield chunk | {"model": "scripted", "choices": [choice]}


def _call(index, tool, arguments, id_):
    name, given = _in_its_words(tool, arguments)
    function = {"name": name, "arguments": json.dumps(given)}
    return {"index": index, "id": id_, "type": "function", "function": function}


def _in_its_words(tool, given):
    match tool:
        case "Bash":
            return "bash", {"description": "Run it", **given}
        case "Write":
            return "create", {"path": given["file_path"], "file_text": given["content"]}
        case "Read":
            return "view", {"path": given["file_path"]}
        case "read_bash":
            return tool, given
        case "Agent":
            about = {"name": "helper", "description": "Help", "agent_type": "general-purpose"}
            return "task", about | given
    return f"{server_of(tool)}-{tool}", given
