"""Showing the engine the agent's own tool calls, in the words that patterns use."""

import json
import os.path
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from bythebook.adapters.hosts.hooks import identity, outcomes
from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import COPILOT, Host
from bythebook.adapters.hosts.hooks.outcomes import Outcome
from bythebook.adapters.hosts.hooks.relay import Question
from bythebook.adapters.hosts.payloads import fields, words
from bythebook.adapters.processes import LocalProcesses
from bythebook.domain.errors import StoreUnavailable
from bythebook.engine import Engine
from bythebook.guard.watching import Seen, by_the_copy
from bythebook.session import Session

_PATH_KEYS = ("file_path", "notebook_path", "path", "include")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)


class _Part(NamedTuple):
    tool: str
    args: Mapping[str, Any]
    call_id: str | None
    cwd: str | None


@cache
def witness(host: Host) -> str:
    """If the host's process dies, the engine knows that no call of its will be seen to end."""
    return f"{host.name} {LocalProcesses().identity(identity.host_process())}"


def before(session: Session, event: Event, project: str) -> str | None:
    """The refusal, if there is one."""
    calls = _parts_of(event, project)
    for at, (tool, args, call_id, cwd) in enumerate(calls):
        if refusal := session.before_tool(tool, args, call_id=call_id, cwd=cwd):
            _end(session, calls[:at], Outcome(False))  # no part of a patch is applied
            return refusal
    if event.call_id:
        # Only a file's path is kept: a command or another argument may hold a secret.
        kept = [each._replace(args={"file_path": each.args.get("file_path")}) for each in calls]
        identity.call_memo(event.call_id).write(session=event.session, calls=json.dumps(kept))
    return None


def before_with_no_store(engine: Engine, event: Event, question: Question) -> str | None:
    """An engine would make an empty store where the file was, and find no rule in it."""
    transport = engine.session(event.session, folder=question.project)._transport
    gone = StoreUnavailable(f"The store {question.store} is gone.")
    calls = _parts_of(event, question.project)
    verdicts = (by_the_copy(Seen(transport, *each), gone) for each in calls)
    return next(filter(None, (each.text for each in verdicts)), None)


def after(session: Session, event: Event, project: str) -> str | None:
    """The news, if the call closed a step or should have."""
    return _end(session, _parts_of(event, project), outcomes.outcome(event))


def end_unreported(session: Session, event: Event) -> None:
    """No hook follows a call that the host itself refused or, on Codex, one that failed."""
    for call_id, how in outcomes.ended_lately(event):
        memo = identity.call_memo(call_id)
        noted = memo.read()
        is_open = "calls" in noted and noted["session"] == event.session
        if is_open and (outcome := how()) and memo.forget():
            _end(session, [_Part(*each) for each in json.loads(noted["calls"])], outcome)


def _end(session: Session, calls: list[_Part], outcome: Outcome) -> str | None:
    news = [
        session.after_tool(tool, args, *outcome, call_id=call_id, cwd=cwd)
        for tool, args, call_id, cwd in calls
    ]
    return next(filter(None, reversed(news)), None)


def _parts_of(event: Event, project: str) -> list[_Part]:
    """One, or one for each file that a patch touches."""
    args, call_id = fields(event.arguments), event.call_id or None
    if event.tool in event.host.shell_tools:
        cwd = Path(event.text("cwd") or project, words(args.get("dir_path")))
        return [_Part("Bash", args, call_id, str(cwd))]
    kind = event.host.file_tools.get(event.tool, event.tool)
    paths = list(dict.fromkeys(_paths(event))) if event.tool in event.host.file_tools else []
    return [
        _on_file(event, kind, path, project, call_id and call_id + (f"/{at}" if at else ""))
        for at, path in enumerate(paths)
    ] or [_Part(_of_a_server(event, project) or kind, args, call_id, event.text("cwd") or None)]


def _paths(event: Event) -> Iterator[str]:
    args = fields(event.arguments)
    if named := next(filter(None, map(args.get, _PATH_KEYS)), None):
        yield from map(str, named if isinstance(named, list) else [named])
    else:
        for patch in args.values() or [event.arguments]:
            yield from _PATCHED.findall(words(patch))


def _on_file(event: Event, kind: str, path: str, project: str, call_id: str | None) -> _Part:
    """A pattern's path begins at the project's folder, wherever the agent's shell has gone."""
    cwd = event.text("cwd") or project
    whole = os.path.normpath(Path(cwd, path))
    tree = identity.worktree(cwd, project)
    root = next(
        (each for each in (tree, project) if each and Path(whole).is_relative_to(each)), cwd
    )
    given = path if root == cwd else whole
    return _Part(kind, {**fields(event.arguments), "file_path": given}, call_id, root)


def _of_a_server(event: Event, project: str) -> str | None:
    """Gemini CLI says which MCP server has the tool. Copilot CLI joins the names with a hyphen."""
    if context := fields(event.fields.get("mcp_context")):
        return f"mcp__{context.get('server_name')}__{context.get('tool_name')}"
    if event.host is not COPILOT or "-" not in event.tool:
        return None
    from bythebook.adapters.hosts.settings_files import server_names

    paths = [COPILOT.files(scope, project)[1] for scope in ("user", "project", "managed")]
    names = server_names([*paths, f"{project}/.mcp.json"], COPILOT.servers_key)
    known = [s for s in names if event.tool.startswith(f"{s}-")]
    server = max(known, key=len, default=event.tool.rpartition("-")[0])
    return f"mcp__{server}__{event.tool.removeprefix(f'{server}-')}"
