"""Tying an MCP call to the conversation, and the sub-agent, that made it.

A server is told a session id once at most, when it starts, so that id is stale after /clear and
blind to sub-agents. But the hook hears of each call first, and leaves a memo. Rewriting the call to
carry the session would also do, except that Claude Code's auto mode may deny a rewritten call.
"""

# pathlib is slow to load.
# ruff: noqa: PTH109, PTH110, PTH112, PTH117, PTH118, PTH120, PTH123

import json
import os
import time
from collections.abc import Iterator
from functools import cache

from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import Host
from bythebook.adapters.hosts.memos import Memo

_CALL_IDS = ("claudecode/toolUseId", "callId")  # in a request's `_meta`; the second is Codex's
_LAUNCHERS = {"bash", "dash", "fish", "sh", "uv", "uvx", "zsh"}


def in_its_conversation(event: Event) -> Event:
    """Copilot CLI gives a sub-agent a session id of its own, and names only the agent above it."""
    if event.session != event.agent or not (parent := event.text("parent_agent_id")):
        return event
    session = Memo("conversation", parent).read().get("session", parent)
    Memo("conversation", event.agent).write(session=session)
    return Event(event.host, event.fields | {"session_id": session})


def call_memo(event: Event) -> Memo:
    """It lasts from the hook before a call until the call is known to have ended."""
    return _call_memo(event.call_id, event.arguments)


def where_it_began(event: Event) -> Event:
    """After a call, Claude Code gives the folder in which the line has left its shell."""
    cwd = call_memo(event).read().get("cwd")
    return Event(event.host, event.fields | {"cwd": cwd}) if cwd else event


def announce_call(event: Event, **more: str) -> None:
    if not event.call_id:
        announce_session(event)
    folder = worktree(event.text("cwd"), os.getcwd())
    who = {"host": event.host.name, "session": event.session, "agent": event.agent}
    call_memo(event).write(**who, folder=folder, **more)


def announced_call(meta: dict[str, object], arguments: object) -> Memo:
    """What a hook noted of the call that a server has been sent. Empty if no hook heard of it."""
    return _call_memo(next(filter(None, map(meta.get, _CALL_IDS)), None), arguments)


def announce_session(event: Event) -> str:
    """Returns the conversation that the same process of the host had before, if any."""
    process = named_process(event.host) if event.host.process_variable else host_process()
    if not process:
        return ""
    memo = Memo("process", str(process))
    before = memo.read().get("session", "")
    memo.write(session=event.session, at=str(time.time()))
    return before if before != event.session else ""


def current_session(process: int, since: float) -> str | None:
    """For requests that no hook hears of. A memo from before `since` is of an earlier process."""
    noted = Memo("process", str(process)).read()
    if noted and float(noted.get("at", since)) >= since:
        return noted["session"]
    return os.environ.get("CLAUDE_CODE_SESSION_ID")


def named_process(host: Host) -> int | None:
    named = os.environ.get(host.process_variable, "")
    return int(named) if named.isdecimal() else None


def likely_hosts(host: Host) -> Iterator[int]:
    """The process whose server can answer this hook. Looking past a shell takes longer."""
    yield (likeliest := named_process(host) or os.getppid())
    if (found := host_process()) != likeliest:
        yield found


@cache
def host_process() -> int:
    """The program that started this hook or server, perhaps through a shell or a launcher."""
    import psutil

    parents = (each.pid for each in psutil.Process().parents() if each.name() not in _LAUNCHERS)
    return next(parents, os.getppid())


def enter_project(host: Host) -> None:
    """A hook starts wherever the agent's shell last was, which may be near another store."""
    project = os.environ.get(host.project_variable, "")
    if os.path.isdir(project):
        os.chdir(project)


def worktree(folder: str, project: str) -> str:
    """The git worktree that the agent has moved to, if any. Checks must run where the work is."""
    while folder != os.path.dirname(folder) and not os.path.exists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
    if not os.path.isabs(folder) or os.path.commonpath([folder, project]) == folder:
        return ""
    try:
        with open(os.path.join(folder, ".git"), "rb") as link:
            return folder if b"/worktrees/" in link.read(4096) else ""
    except OSError:
        return ""


def _call_memo(call_id: object, arguments: object) -> Memo:
    if call_id:
        return Memo("call", str(call_id))
    return Memo("call", str(host_process()), json.dumps(arguments or {}, sort_keys=True))
