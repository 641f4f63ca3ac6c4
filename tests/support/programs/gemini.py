"""Gemini CLI, and the Gemini API."""

import json
import shutil

HISTORY = "contents"

_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "tools": {"useRipgrep": False},  # which it would download
}


def launch(home, url, conversation):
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
    parts = [{"text": move}] if isinstance(move, str) else [_part(*call) for call in move]
    yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def _part(tool, arguments, id_):
    name = "run_shell_command" if tool == "Bash" else f"mcp_bythebook_{tool}"
    return {"functionCall": {"id": id_, "name": name, "args": arguments}}
