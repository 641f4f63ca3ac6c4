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
from bythebook.adapters.hosts.claude_code import messages
from bythebook.adapters.hosts.claude_code.messages import if_valid, is_notice
from bythebook.adapters.hosts.payloads import fields, items, text_of, words
from bythebook.domain.errors import Refused
from bythebook.domain.history import HistoryEntry, Kind
from bythebook.domain.tasks.reports import TaskReport

Line = Mapping[str, Any]


def read_transcript(path: str | os.PathLike[str]) -> list[TaskReport]:
    """All that a session's transcript and its sub-agents' say about tasks."""
    reports = list(_reports(_lines_of(Path(path)), None))
    endings: list[TaskReport] = []  # last, because a notice says more than they do
    for ref, file in _children_of(Path(path)).items():
        lines, about = _lines_of(file), _parsed(_bytes_of(file.with_suffix(".meta.json")))
        description, parent = messages.short(about.get("description")), about.get("parentAgentId")
        reports += if_valid("start", ref, None, description=description, parent=parent or None)
        reports += _reports(lines, ref)
        if _ends_its_turn(lines):
            endings += if_valid("end_turn", ref, None)
    return reports + endings


def _lines_of(path: Path) -> list[Line]:
    return list(filter(None, map(_parsed, _bytes_of(path).splitlines())))


def _children_of(path: Path) -> dict[str, Path]:
    """Each sub-agent's transcript, by its id."""
    found = sorted((path.parent / path.stem / "subagents").rglob("agent-*.jsonl"))
    return {file.stem.removeprefix("agent-"): file for file in found}


def _content_of(line: Line) -> object:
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
        for block in items(_content_of(line)):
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
            return text_of(_content_of(line))
        case "queue-operation":
            return text_of(line.get("content"))
        case "attachment":
            return text_of(fields(line.get("attachment")).get("prompt"))
    return ""


def _ends_its_turn(lines: list[Line]) -> bool:
    said = [line for line in lines if line.get("type") in ("user", "assistant")]
    return bool(said) and fields(said[-1].get("message")).get("stop_reason") == "end_turn"


def child_history(transcript: str | os.PathLike[str], ref: str) -> list[HistoryEntry]:
    """What a sub-agent of the session did. `original` holds each block as it was."""
    file = _children_of(Path(transcript)).get(ref)
    return list(_history(_lines_of(file))) if file else []


def newest_turn(transcript: str | os.PathLike[str], prompt: str) -> list[HistoryEntry]:
    """The conversation from the last time that a person gave this prompt."""
    lines = [line for line in _lines_of(Path(transcript)) if not line.get("isSidechain")]
    for number in reversed(range(len(lines)) if prompt.strip() else ()):
        if _speaker(lines[number]) == "human" and text_of(_content_of(lines[number])) == prompt:
            return list(_history(lines[number:]))
    return []


def _history(lines: list[Line]) -> Iterator[HistoryEntry]:
    names: dict[str, str] = {}
    for number, line in enumerate(lines):
        content, speaker = _content_of(line), _speaker(line)
        if speaker is None:
            continue
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else items(content)
        for place, block in enumerate(blocks):
            id_ = f"{line.get('uuid') or number}:{place}"
            if entry := _entry(block, speaker, names, id_):
                yield entry


def _entry(block: Line, speaker: Kind, names: dict[str, str], id_: str) -> HistoryEntry | None:
    match block.get("type"):
        case "text" if speaker == "agent" or not is_notice(words(block.get("text"))):
            return HistoryEntry(speaker, words(block.get("text")), id=id_, original=block)
        case "thinking" | "redacted_thinking":
            return HistoryEntry("reasoning", words(block.get("thinking")), id=id_, original=block)
        case "tool_use":
            call_id, text = words(block.get("id")), json.dumps(block.get("input"))
            names[call_id] = words(block.get("name"))
            return HistoryEntry("call", text, call_id, names[call_id], id=id_, original=block)
        case "tool_result":
            call_id, text = words(block.get("tool_use_id")), text_of(block.get("content"))
            name, state = names.get(call_id), "error" if block.get("is_error") else "ok"
            return HistoryEntry("result", text, call_id, name, state, id=id_, original=block)
    return None


def _speaker(line: Line) -> Kind | None:
    """None for a task notice, and for whatever is not a message."""
    origin = fields(line.get("origin")).get("kind", "human")
    if line.get("type") == "assistant":
        return "agent"
    if line.get("type") != "user" or is_notice(text_of(_content_of(line))):
        return None
    if origin == "task-notification":
        return None
    injected = origin != "human" or line.get("isMeta") or line.get("isCompactSummary")
    return "host" if injected else "human"
