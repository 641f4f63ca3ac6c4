"""Showing the engine the agent's own tool calls, before and after each."""

import json
from functools import cache
from pathlib import Path

from bythebook.adapters.hosts.hooks import identity, outcomes
from bythebook.adapters.hosts.hooks.calls import Call, calls_in
from bythebook.adapters.hosts.hooks.event import Event
from bythebook.adapters.hosts.hooks.hosts import Host
from bythebook.adapters.hosts.hooks.known_locks import KnownLocks
from bythebook.adapters.hosts.hooks.outcomes import Outcome
from bythebook.adapters.hosts.setup.coverage import sees_every_call
from bythebook.adapters.processes import LocalProcesses
from bythebook.domain.calls.locks import any_catches
from bythebook.domain.calls.patterns import ToolCall
from bythebook.projections.calls import STORE_AWAY
from bythebook.sessions.session import Session


def watched(session: Session, host: Host, project: str, plugin: str) -> Session | None:
    """None under hooks that miss some calls, where a step would wait for ever to be seen done."""
    return session.watched(_witness(host)) if sees_every_call(host, Path(project), plugin) else None


def before(session: Session, event: Event, project: str) -> str | None:
    """The refusal, if there is one."""
    calls = calls_in(event, project)
    for at, (tool, args, call_id, cwd) in enumerate(calls):
        if refusal := session.before_tool(tool, args, call_id=call_id, cwd=cwd):
            _end(session, calls[:at], Outcome(False))  # no part of a patch is applied
            return refusal
    if event.call_id:
        # Only a file's path is kept: a command or another argument may hold a secret.
        kept = [each._replace(args={"file_path": each.args.get("file_path")}) for each in calls]
        identity.call_note(event.call_id).write(session=event.session, calls=json.dumps(kept))
    return None


def before_with_no_store(event: Event, project: str, db: str) -> str | None:
    """An engine would make an empty store where the file was, and find no lock in it."""
    rules = KnownLocks(db).get(f"/{event.session}", [])
    calls = [ToolCall(each.tool, each.args, each.cwd) for each in calls_in(event, project)]
    return STORE_AWAY if any(any_catches(rules, call) for call in calls) else None


def after(session: Session, event: Event, project: str) -> str | None:
    """The news, if the call closed a step or should have."""
    return _end(session, calls_in(event, project), outcomes.outcome(event))


def end_unreported(session: Session, event: Event) -> None:
    """No hook follows a call that the host itself refused or, on Codex, one that failed."""
    for call_id, how in outcomes.ended_lately(event):
        note = identity.call_note(call_id)
        noted = note.read()
        is_open = "calls" in noted and noted["session"] == event.session
        if is_open and (outcome := how()) and note.forget():
            _end(session, [Call(*each) for each in json.loads(noted["calls"])], outcome)


def _end(session: Session, calls: list[Call], outcome: Outcome) -> str | None:
    news = [
        session.after_tool(tool, args, *outcome, call_id=call_id, cwd=cwd)
        for tool, args, call_id, cwd in calls
    ]
    return next(filter(None, reversed(news)), None)


@cache
def _witness(host: Host) -> str:
    """If the host's process dies, the engine knows that no call of its will be seen to end."""
    return f"{host.name} {LocalProcesses().identity(identity.host_process())}"
