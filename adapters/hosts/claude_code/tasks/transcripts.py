"""Claude Code's transcripts: a file of JSON lines for a session, and one for each sub-agent.

The format is the host's own and may change, and a file may be read while it is written. So a line
that cannot be read, or whose type is not known, is passed over.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bythebook.adapters import files
from bythebook.adapters.hosts.claude_code.tasks import messages
from bythebook.adapters.hosts.claude_code.tasks.messages import (
    fields,
    if_valid,
    items,
    text_of,
    words,
)
from bythebook.domain.errors import Refused
from bythebook.domain.tasks.reports import TaskReport

Line = Mapping[str, Any]


def read_transcript(path: str | os.PathLike[str]) -> list[TaskReport]:
    """All that a session's transcript and its sub-agents' say about tasks."""
    reports = list(_reports(lines_of(Path(path)), None))
    endings: list[TaskReport] = []  # last, because a notice says more than they do
    for ref, file in children_of(Path(path)).items():
        lines, about = lines_of(file), _parsed(_bytes_of(file.with_suffix(".meta.json")))
        description, parent = messages.short(about.get("description")), about.get("parentAgentId")
        reports += if_valid("start", ref, None, description=description, parent=parent or None)
        reports += _reports(lines, ref)
        if _ends_its_turn(lines):
            endings += if_valid("end_turn", ref, None)
    return reports + endings


def lines_of(path: Path) -> list[Line]:
    return list(filter(None, map(_parsed, _bytes_of(path).splitlines())))


def children_of(path: Path) -> dict[str, Path]:
    """Each sub-agent's transcript, by its id."""
    found = sorted((path.parent / path.stem / "subagents").rglob("agent-*.jsonl"))
    return {file.stem.removeprefix("agent-"): file for file in found}


def content_of(line: Line) -> object:
    return fields(line.get("message")).get("content")


def _bytes_of(path: Path) -> bytes:
    """Nothing, if it went with the task's environment."""
    try:
        return files.read_bytes(path, regular=True)
    except (OSError, ValueError):
        return b""


def _parsed(text: bytes) -> Line:
    try:
        return fields(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _reports(lines: list[Line], agent: str | None) -> Iterator[TaskReport]:
    calls: dict[str, Line] = {}
    for line in lines:
        yield from messages.read_notices(_delivered(line))
        for block in items(content_of(line)):
            if block.get("type") == "tool_use":
                calls[words(block.get("id"))] = block
            elif block.get("type") == "tool_result":
                call = calls.get(words(block.get("tool_use_id")), {})
                result = line.get("toolUseResult") or block.get("content")
                yield from _of_call(call, result, agent)
        try:
            yield from messages.read_message(line)
        except Refused:
            continue


def _of_call(call: Line, result: object, agent: str | None) -> Iterator[TaskReport]:
    yield from messages.read_tool_call(call.get("name"), call.get("input"), result, agent)
    got = fields(result)
    if got.get("agentId") and got.get("status") == "completed":  # one that ran in the foreground
        about = messages.short(fields(call.get("input")).get("description"))
        yield from if_valid("update", got["agentId"], "completed", description=about, parent=agent)


def _delivered(line: Line) -> str:
    """A notice is queued, and then given to the model as a prompt or in the middle of a turn."""
    match line.get("type"):
        case "user":
            return text_of(content_of(line))
        case "queue-operation":
            return text_of(line.get("content"))
        case "attachment":
            return text_of(fields(line.get("attachment")).get("prompt"))
    return ""


def _ends_its_turn(lines: list[Line]) -> bool:
    said = [line for line in lines if line.get("type") in ("user", "assistant")]
    return bool(said) and fields(said[-1].get("message")).get("stop_reason") == "end_turn"
