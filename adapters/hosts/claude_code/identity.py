"""Tying an MCP call to the conversation, and the sub-agent, that made it.

The server is told a session id once, when it starts, so that id is stale after /clear and blind to
sub-agents. But the hook hears of each call first, and both are given the call's id. Rewriting the
call to carry the session would also do, except that auto mode may deny a rewritten call.
"""

# pathlib is slow to load.
# ruff: noqa: PTH109, PTH110, PTH112, PTH117, PTH118, PTH120, PTH123

import os

from bythebook.adapters.hosts.claude_code.event import Event
from bythebook.adapters.hosts.notes import Note

CALL_ID = "claudecode/toolUseId"  # in a request's `_meta`


def call_note(call_id: object) -> Note:
    return Note("call", str(call_id))


def announce_call(event: Event) -> None:
    call_note(event.text("tool_use_id")).write(
        session=event.session, agent=event.agent, folder=_worktree(event.text("cwd"))
    )


def announce_session(event: Event) -> str | None:
    """Returns the conversation that the same Claude Code process had before, if any."""
    if not (process := os.environ.get("CLAUDE_PID")):
        return None
    note = Note("process", process)
    before = note.read().get("session")
    note.write(session=event.session)
    return before


def current_session() -> str | None:
    """For requests that no hook hears of, such as reading a resource."""
    import psutil

    if not (first := os.environ.get("CLAUDE_CODE_SESSION_ID")):
        return None
    # The server is Claude Code's child, or the child of a launcher such as uvx.
    notes = (Note("process", str(parent.pid)).read() for parent in psutil.Process().parents()[:2])
    return next((note["session"] for note in notes if note), first)


def enter_project() -> None:
    """A hook starts wherever the agent's shell last was, which may be near another store."""
    project = os.environ.get("CLAUDE_PROJECT_DIR", "")
    if os.path.isdir(project):
        os.chdir(project)


def _worktree(folder: str) -> str:
    """The git worktree that the agent has moved to, if any. Checks must run where the work is."""
    while folder != os.path.dirname(folder) and not os.path.exists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
    if not os.path.isabs(folder) or os.path.commonpath([folder, os.getcwd()]) == folder:
        return ""
    try:
        with open(os.path.join(folder, ".git"), "rb") as link:
            return folder if b"/worktrees/" in link.read(4096) else ""
    except OSError:
        return ""
