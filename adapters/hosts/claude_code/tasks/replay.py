"""A transcript as a host-neutral history, for a host that has lost its own."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from bythebook.adapters.hosts.claude_code.tasks.messages import (
    fields,
    is_notice,
    items,
    text_of,
    words,
)
from bythebook.adapters.hosts.claude_code.tasks.transcripts import (
    Line,
    children_of,
    content_of,
    lines_of,
)
from bythebook.domain.history import HistoryEntry, Kind


def child_history(transcript: str | os.PathLike[str], ref: str) -> list[HistoryEntry]:
    """What a sub-agent of the session did. `original` holds each block as it was."""
    file = children_of(Path(transcript)).get(ref)
    return list(_history(lines_of(file))) if file else []


def newest_turn(transcript: str | os.PathLike[str], prompt: str) -> list[HistoryEntry]:
    """The conversation from the last time that a person gave this prompt."""
    lines = [line for line in lines_of(Path(transcript)) if not line.get("isSidechain")]
    for number in reversed(range(len(lines)) if prompt.strip() else ()):
        if _speaker(lines[number]) == "human" and text_of(content_of(lines[number])) == prompt:
            return list(_history(lines[number:]))
    return []


def _history(lines: list[Line]) -> Iterator[HistoryEntry]:
    names: dict[str, str] = {}
    for number, line in enumerate(lines):
        content, speaker = content_of(line), _speaker(line)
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
    if line.get("type") != "user" or is_notice(text_of(content_of(line))):
        return None
    if origin == "task-notification":
        return None
    injected = origin != "human" or line.get("isMeta") or line.get("isCompactSummary")
    return "host" if injected else "human"
