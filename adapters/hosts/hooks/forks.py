"""A run that a conversation left open when it was cleared, forked or resumed under a new id.

The new conversation may be meant for other work, so nothing moves unasked.
"""

import shlex
from contextlib import suppress

from bythebook.adapters import files
from bythebook.adapters.hosts.hooks.event import Event, Reply
from bythebook.adapters.hosts.hooks.relay import HookQuestion
from bythebook.domain.text import one_line
from bythebook.engine import Engine
from bythebook.projections.views import Run


def notice(engine: Engine, question: HookQuestion) -> Reply:
    event = question.event
    is_cleared = event.text("source") == "clear"
    run = engine.session(question.previous).status() if question.previous else None
    if not (run := run or (None if is_cleared else _in_its_history(engine, event))):
        return {}
    store = ["--db", question.store] if question.names_store else []
    command = shlex.join(["bythebook", "hand-over", run.id[:8], event.session, *store])
    left = f'The earlier conversation left "{one_line(run.name)}" open.'
    for_the_user: Reply = {"systemMessage": f"{left} To go on with it here: {command}"}
    if is_cleared:
        return for_the_user
    return for_the_user | event.context(
        f"{left} Run {run.id} is not this conversation's, so its steps cannot be done or closed "
        f"here until the user has run this in their own terminal: {command}"
    )


def _in_its_history(engine: Engine, event: Event) -> Run | None:
    """No host says what a conversation was forked from, but its transcript names the run."""
    user = engine.session(event.session).user
    had = engine.audit.runs(user=user, status="running").items
    running = [run for run in had if run.user == user]
    history = b""
    with suppress(OSError, ValueError):
        history = files.read_bytes(event.text("transcript_path"), regular=True) if running else b""
    return next((engine.run(run.id) for run in running if run.id.encode() in history), None)
