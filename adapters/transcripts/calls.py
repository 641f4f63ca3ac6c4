"""A conversation's calls and their outcomes, as its host would have reported them."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bythebook.adapters.hosts.endings import after_exit, after_failure
from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, CODEX, Host
from bythebook.adapters.hosts.hooks.outcomes import CallEnd, outcome
from bythebook.adapters.hosts.payloads import fields, items, mcp_name, text_of, translated, words
from bythebook.adapters.transcripts.files import Record
from bythebook.domain.text import maybe_json

_CODEX_SHELLS = ("exec_command", "shell", "shell_command", "local_shell_call")
_CODEX_HEADER = re.compile(
    r"(?s)(?=.{0,200}Wall time:)(?:.{0,200}?(?:Exit code:|with code) (\d{1,9}))?.*?Output:\n?"
)


@dataclass(eq=False)
class Call:
    name: str  # as it was recorded
    tool: str
    args: Record
    cwd: str | None


class Conversation:
    """`moments` has each call as it begins, with no outcome, and then as it ends."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.folder: str | None = None
        self.moments: list[tuple[datetime | None, Call, CallEnd | None]] = []
        self._open: dict[str, Call] = {}
        self._time: datetime | None = None
        self._cwd: str | None = None
        for record in records:
            self._read(record)

    def _read(self, record: Record) -> None:
        message, payload = fields(record.get("message")), fields(record.get("payload"))
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(words(record.get("timestamp"))).astimezone(UTC)
            self._time = max(time, self._time or time)
        if (cwd := words((payload or record).get("cwd"))).startswith("/"):
            self._cwd, self.folder = cwd, self.folder or cwd
        if payload:
            self._of_codex(payload)
        elif message:
            self._of_anthropic(message, record)
        else:
            self._of_anthropic(record)
            self._of_openai(record)

    def _of_anthropic(self, message: Record, line: Record | None = None) -> None:
        """A `line` of Claude Code's is such a message, with what its hooks get beside it."""
        for block in items(message.get("content")):
            kind, id_ = words(block.get("type")), block.get("tool_use_id")
            if kind.endswith("tool_use"):
                name, host = _name(block, "server_name"), CLAUDE_CODE if line else None
                self._begin(block.get("id"), name, _arguments(block), host)
            elif kind.endswith("tool_result") and (call := self._open.get(str(id_))):
                plain = _outcome(block.get("is_error"), _said(block))
                self._end(id_, _of_claude_code(call, block, line) if line else plain)

    def _of_openai(self, item: Record) -> None:
        """A message of Chat Completions, or an item of the Responses API."""
        kind, id_ = words(item.get("type")), item.get("call_id", item.get("tool_call_id"))
        for each in items(item.get("tool_calls")):
            called = fields(each.get("function") or each.get("custom")) or each
            self._begin(each.get("id"), _name(called), _arguments(called))
        if kind in ("function_call", "custom_tool_call"):
            self._begin(id_, _name(item), _arguments(item))
        elif kind == "mcp_call":  # which holds its own result
            self._begin(id_, _name(item, "server_label"), _arguments(item))
            self._end(id_, _outcome(item.get("error"), item.get("error") or _said(item)))
        elif kind.endswith("_call_output") or "tool_call_id" in item:
            self._end(id_, _outcome(item.get("status") == "error", _said(item)))

    def _of_codex(self, payload: Record) -> None:
        kind, id_ = words(payload.get("type")), payload.get("call_id")
        item = fields(payload.get("item"))
        if kind in ("function_call", "custom_tool_call", "local_shell_call"):
            name, given = _name(payload) or kind, _arguments(payload)
            if name in _CODEX_SHELLS:
                name, given = "Bash", {**fields(given), "command": _line(fields(given))}
            elif (space := words(payload.get("namespace"))).startswith("mcp__"):
                name = f"{space.removesuffix('__')}__{name}"
            self._begin(id_, name, given, CODEX)
        elif kind == "item_completed" and "status" in item:
            code, result = item.get("exit_code"), item.get("result", item.get("aggregated_output"))
            plain = _outcome(item["status"] != "completed", item.get("error") or result)
            self._end(item.get("id"), _exited(code, result) if isinstance(code, int) else plain)
        elif kind.endswith("_call_output") and (ended := _of_codex_output(_said(payload))):
            self._end(id_, ended)

    def _begin(self, id_: object, name: str, given: object, host: Host | None = None) -> None:
        tool, args = translated(host.tools.get(name) if host else None, name, given)
        cwd = self._cwd and str(Path(self._cwd, words(args.get("workdir")) if host else ""))
        self._open[str(id_)] = call = Call(name, tool, args, cwd)
        self.moments.append((self._time, call, None))

    def _end(self, id_: object, ended: CallEnd) -> None:
        if call := self._open.pop(str(id_), None):
            self.moments.append((self._time, call, ended))


def _name(call: Record, server_key: str = "") -> str:
    server, name = words(call.get(server_key)), words(call.get("name"))
    return mcp_name(server, name) if server else name


def _arguments(call: Record) -> object:
    keys = [key for key in ("arguments", "args", "input", "action") if key in call]
    return maybe_json(call[keys[0]]) if keys else {}


def _said(item: Record) -> object:
    said = item.get("output", item.get("content"))
    return "\n".join(words(part["text"]) for part in items(said) if "text" in part) or said


def _outcome(has_failed: object, said: object) -> CallEnd:
    return CallEnd(after_failure(said) if has_failed else True, said)


def _exited(code: int, output: object) -> CallEnd:
    return CallEnd(after_exit(code, output), output)


def _of_claude_code(call: Call, block: Record, line: Record) -> CallEnd:
    """A line may hold only what the model was told."""
    text = text_of(block.get("content"))
    said = {"stdout": text} if call.name == "Bash" else text
    sent = {
        "hook_event_name": "PostToolUseFailure" if block.get("is_error") else "PostToolUse",
        "session_id": "recorded",
        "tool_name": call.name,
        "tool_input": call.args,
        "tool_response": line.get("toolUseResult") or said,
        "error": text,
    }
    return outcome(Event(CLAUDE_CODE, sent))


def _line(given: Record) -> str:
    """Codex's older releases give a list of words, such as ["bash", "-lc", LINE]."""
    match given.get("cmd", given.get("command")):
        case [_, "-c" | "-lc", str(line)] | str(line):
            return line
        case [*parts]:
            return shlex.join(map(str, parts))
    return ""


def _of_codex_output(said: object) -> CallEnd | None:
    """What the model was told, where no item says more. None while the command goes on."""
    packed = fields(maybe_json(said))
    if isinstance(code := fields(packed.get("metadata")).get("exit_code"), int):
        return _exited(code, packed.get("output"))
    if not (header := _CODEX_HEADER.match(words(said))):
        return CallEnd(True, said)
    if "Process running with session ID" in header[0]:
        return None
    return _exited(int(header[1] or 0), words(said)[header.end() :])
