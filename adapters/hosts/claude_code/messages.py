"""What Claude Code says about tasks: in system messages, in notices and in tool results."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bythebook.adapters.hosts.payloads import fields, text_of, words
from bythebook.domain.errors import Refused
from bythebook.domain.tasks.reports import Kind, TaskReport
from bythebook.domain.text import encodable

HOST = "claude-code"
NOTICE = "<task-notification>"

_KINDS: dict[str, Kind] = {
    "task_started": "start",
    "task_progress": "update",
    "task_updated": "update",
    "task_notification": "notice",
}
# How a tool's result begins, for hooks that get only its text. A command may also be sent to the
# background by its timeout or by the user.
_SHELL = re.compile(r"Command [^\n]{0,80}?background(?:ed by user)? (?:with |\()ID: ([\w-]+)")
_LAUNCHES = {
    "Agent": re.compile(r"Async agent launched successfully\..*?\bagentId: ([\w-]+)", re.DOTALL),
    "Bash": _SHELL,
    "PowerShell": _SHELL,
    "Workflow": re.compile(r"Workflow launched in background\. Task ID: ([\w-]+)"),
}
_STOPPED = re.compile(r'(?:\{"message": ?")?Successfully stopped task: ([\w-]+)')
_LONGEST = 2000  # of a description or a summary


def read_message(message: object) -> list[TaskReport]:
    """From an SDK object or a line of the CLI's stream-json. Other types give nothing."""
    data = fields(getattr(message, "data", message))
    subtype = words(getattr(message, "subtype", None) or data.get("subtype"))
    if subtype not in _KINDS:
        return []
    said = {**data, **fields(data.get("patch"))}
    said |= {k: v for k, v in getattr(message, "__dict__", {}).items() if v is not None}
    if not said.get("task_id"):
        return []
    report = TaskReport(
        _KINDS[subtype],
        said["task_id"],
        said.get("status") or None,
        description=short(said.get("description")),
        summary=short(said.get("summary")),
    )
    return [report]


def read_notices(text: str) -> Iterator[TaskReport]:
    """From the text that tells the model of an ending. One with no status is no ending."""
    if not is_notice(text):
        return
    for notice in _without_results(text).split(NOTICE)[1:]:
        tags = dict(reversed(re.findall(r"(?s)<(task-id|status|summary)>(.*?)</\1>", notice)))
        ref, status = tags.get("task-id", "").strip(), tags.get("status", "").strip()
        yield from if_valid("notice", ref, status, summary=short(tags.get("summary")))


def read_tool_call(
    tool: object, arguments: object, result: object, parent: str | None
) -> Iterator[TaskReport]:
    """From a call that launched a task, or stopped one. `parent` is the sub-agent that made it."""
    given, got = fields(arguments), fields(result)
    ref = got.get("backgroundTaskId")
    if got.get("status") == "async_launched":
        ref = got.get("agentId") or got.get("taskId")
    elif (opening := _LAUNCHES.get(words(tool))) and not got:
        found = opening.match(text_of(result))
        ref = found and found[1]
    if ref:
        about = given.get("description") or got.get("description") or given.get("command")
        yield from if_valid("start", ref, None, description=short(about), parent=parent)
    elif tool == "TaskStop":  # its notice is sometimes left out
        found = _STOPPED.match(text_of(result))
        yield from if_valid("unlisted", found[1] if found else got.get("task_id"), None)


def if_valid(kind: Kind, ref: Any, status: Any, **details: Any) -> Iterator[TaskReport]:
    """One odd entry must not hide the rest."""
    with suppress(Refused):
        yield TaskReport(kind, ref, status, **details)


def is_notice(text: str) -> bool:
    return text.lstrip().startswith(NOTICE)


def short(value: object) -> str:
    """The host cuts text in UTF-16, which can leave half of a character."""
    return encodable(words(value).strip()[:_LONGEST])


def _without_results(text: str) -> str:
    """A result is the child's own text, and may quote a notice. None of it is read."""
    kept, depth = [], 0
    for part in re.split(r"(</?result>)", text):
        depth = max(0, depth + (part == "<result>") - (part == "</result>"))
        kept += [] if depth else [part]
    return "".join(kept)
