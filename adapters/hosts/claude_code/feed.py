"""Keeping a session's tasks up to date from the input of Claude Code's hooks."""

from collections.abc import Iterator, Mapping
from typing import Any

from bythebook.adapters.hosts.claude_code import messages
from bythebook.adapters.hosts.claude_code.messages import HOST, if_valid, short
from bythebook.adapters.hosts.claude_code.transcripts import read_transcript
from bythebook.adapters.hosts.payloads import items, words
from bythebook.domain.tasks.reports import TaskReport
from bythebook.session import Session


def feed(session: Session, hook: Mapping[str, Any]) -> None:
    """Call with the main agent's session and any hook's input, before the reminder or the gate.

    The transcript is read only while a task is live, because a notice that comes in the middle of
    a turn reaches no hook.
    """
    tasks, transcript = session.tasks, words(hook.get("transcript_path")) or None
    tasks.record(HOST, _reports(hook))
    live = any(task.live for task in tasks.tree())
    if live and transcript:
        # A child that has ended its turn may yet be made to go on. A live host tells of its end.
        found = [report for report in read_transcript(transcript) if report.kind != "end_turn"]
        tasks.record(HOST, found, recovered=True)
    listed = hook.get("background_tasks")
    if hook.get("hook_event_name") == "Stop" and (live or listed):
        running = [words(task.get("id")) for task in items(listed)]
        tasks.end_turn(
            HOST, transcript=transcript, running=running if isinstance(listed, list) else None
        )


def _reports(hook: Mapping[str, Any]) -> Iterator[TaskReport]:
    agent = words(hook.get("agent_id")) or None
    yield from messages.read_notices(words(hook.get("prompt")))
    for call in [hook, *items(hook.get("tool_calls"))]:
        given, got = call.get("tool_input"), call.get("tool_response")
        yield from messages.read_tool_call(call.get("tool_name"), given, got, agent)
    for task in items(hook.get("background_tasks")):
        about = short(task.get("description"))
        yield from if_valid("update", task.get("id"), task.get("status"), description=about)
