"""Gemini CLI, and the Gemini API."""

import json
import shutil

from support.programs import server_of
from support.programs.api import texts

HISTORY = "contents"
TOOLS = """
activate_skill enter_plan_mode glob google_web_search grep_search invoke_agent
list_background_processes list_directory read_background_output read_file replace run_shell_command
update_topic web_fetch write_file write_todos
"""

_TOOLS = {
    "Bash": "run_shell_command",
    "Write": "write_file",
    "Read": "read_file",
    "Agent": "invoke_agent",
    "complete_task": "complete_task",
}
_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "tools": {"useRipgrep": False},  # which it would download
}


def launch(home, url, conversation, env):
    shutil.rmtree(home / ".gemini", ignore_errors=True)  # it refuses an id that it has seen
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(_SETTINGS))
    command = ["gemini", "-m", "gemini-2.5-pro", "--yolo", "--session-id", conversation]
    return [*command, "-p", "Go"], {
        "GEMINI_API_KEY": "none",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GOOGLE_GEMINI_BASE_URL": url,
    }


def answer(asked, move):
    if isinstance(move, str) and "complete_task" in texts(asked["tools"]):  # as a sub-agent must
        move = [("complete_task", {"result": {"response": move}}, "done")]
    parts = [{"text": move}] if isinstance(move, str) else [_part(*call) for call in move]
    yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def _part(tool, arguments, id_):
    name = _TOOLS.get(tool, f"mcp_{server_of(tool)}_{tool}")
    given = {"agent_name": "generalist", **arguments} if tool == "Agent" else arguments
    return {"functionCall": {"id": id_, "name": name, "args": given}}
