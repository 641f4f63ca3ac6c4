"""Showing the engine the agent's own tool calls, in the words that patterns use."""

import json
import os.path
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from bythebook.adapters import locations
from bythebook.adapters.hosts.hooks import identity, outcomes
from bythebook.adapters.hosts.hooks.event import Event, Reply
from bythebook.adapters.hosts.hooks.hosts import COPILOT, Host
from bythebook.adapters.hosts.hooks.outcomes import CallEnd
from bythebook.adapters.hosts.hooks.relay import HookQuestion
from bythebook.adapters.hosts.memos import BACKGROUND, Memo
from bythebook.adapters.hosts.payloads import fields, translated, words
from bythebook.adapters.processes import LocalProcesses
from bythebook.domain.calls.call import Call
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.text import one_line
from bythebook.engine import Engine
from bythebook.guard.watching import Seen, by_the_copy
from bythebook.session import Session


@cache
def witness(host: Host) -> str:
    """If the host's process dies, the engine knows that no call of its will be seen to end."""
    return f"{host.name} {LocalProcesses().identity(identity.host_process())}"


def folder(event: Event, project: str) -> str:
    """Where patterns' paths begin: the agent's work tree, unless the call leaves it."""
    tree = identity.worktree(event.text("cwd"), project)
    is_within = tree and all(f.path.startswith(tree) for f in call_of(event, project).files)
    return tree if is_within else project


def before(session: Session, event: Event, question: HookQuestion) -> Reply:
    tool, args, call_id, cwd = _told(event, question.project)
    asks = event.text("permission_mode") in event.host.asks_in
    verdict = session.judge(
        tool, args, call_id=call_id, cwd=cwd, asking="prompt" if asks else "hold"
    )
    if verdict.decision == "deny":
        return event.deny(verdict.text, verdict.ends_turn)
    # Only a file's path is kept: a command or another argument may hold a secret.
    path = "" if (call := Call(tool, args)).kind == "Bash" else call.summary
    began = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3]
    store = locations.whole(question.store)
    identity.announce_call(
        event, tool=tool, path=path, began=began, judged_in=store, cwd=event.text("cwd")
    )
    return event.ask(one_line(verdict.text or "", 400)) if verdict.decision == "ask" else {}


def before_with_no_store(engine: Engine, event: Event, question: HookQuestion) -> str | None:
    """An engine would make an empty store where the file was, and find no rule in it."""
    transport = engine.session(event.session, folder=folder(event, question.project))._transport
    gone = StoreUnavailable(f"The store {question.store} is gone.")
    return by_the_copy(Seen(transport, *_told(event, question.project)), gone).text


def after(session: Session, event: Event, project: str) -> str | None:
    """The news, if the call closed a step or should have."""
    tool, args, call_id, cwd = _told(event, project)
    if (outcome := outcomes.outcome(event)) is outcomes.TOLD_AGAIN:
        return None
    identity.call_memo(event).forget()
    if not outcome.goes_on:
        return _end(session, outcome, tool, args, call_id, cwd)
    args.pop("run_in_background", None)  # its end will be seen, so it can prove a step
    kept = session._transport.steps.secrets.now().mask_data([tool, args, call_id, cwd])
    Memo(BACKGROUND, event.session).update(**{outcome.goes_on: json.dumps(kept)})
    return None


def end_unreported(session: Session, event: Event) -> str | None:
    """No hook follows a call that the host refused, or a command that ended in the background."""
    news = None
    for ended, how in outcomes.ended_lately(event):
        noted = (memo := identity.call_memo(ended)).read()
        is_open = "began" in noted and noted["session"] == event.session
        if is_open and (outcome := how(noted["began"])) and memo.forget():
            args = translated(event.host.tools.get(ended.tool), "", ended.arguments)[1]
            args = args or ({"file_path": noted["path"]} if noted["path"] else {})
            _end(session, outcome, noted["tool"], args, ended.call_id or None, None)
    # A step that closes runs its check, and a host makes the call if the hook before it is slow.
    if event.kind != "before_tool" and (going := (memo := Memo(BACKGROUND, event.session)).read()):
        for name, outcome in outcomes.ended_in_the_background(event):
            if told := going.pop(name, None):
                memo.write(**going)
                news = _end(session, outcome, *json.loads(told)) or news
    return news


def call_of(event: Event, project: str) -> Call:
    tool, args, _, cwd = _told(event, project)
    return Call(tool, args, cwd, project, str(Path.home()), os.path.realpath)


def _end(
    session: Session, outcome: CallEnd, tool: str, args: object, id_: str | None, cwd: str | None
) -> str | None:
    ok, result, made, _ = outcome
    return session.after_tool(tool, args, ok, result, call_id=id_, cwd=cwd, made=made)


def _told(event: Event, project: str) -> tuple[str, dict[str, Any], str | None, str]:
    """The tool, its arguments, the call's id and its folder."""
    kind, cwd = event.host.tools.get(event.tool), event.text("cwd") or project
    tool, args = translated(kind, _of_a_server(event, project) or event.tool, event.arguments)
    if kind == "Bash":
        cwd = str(Path(cwd, words(args.get("dir_path"))))
    return tool, args, event.call_id or None, cwd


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
