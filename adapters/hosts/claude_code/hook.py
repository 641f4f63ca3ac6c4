"""`bythebook hook claude-code`. Most events need no engine, and are answered here without one."""

# pathlib is slow to load.
# ruff: noqa: PTH123

import gc
import json
import os
import sys

from bythebook.adapters import locations
from bythebook.adapters.hosts import notes
from bythebook.adapters.hosts.claude_code import identity
from bythebook.adapters.hosts.claude_code.event import Event, Reply
from bythebook.adapters.hosts.claude_code.glance import Glance, glance

SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolBatch",
    "Stop",
    "SubagentStart",
    "SubagentStop",
)


def run_and_exit(arguments: list[str]) -> None:
    """The process is brief, so collecting its garbage and tidying up would only be a delay."""
    gc.disable()
    try:
        main(arguments)
        sys.stdout.flush()
    finally:
        os._exit(0)


def main(arguments: list[str]) -> None:
    """Whatever goes wrong, the agent carries on: exit code 2 would block it."""
    event = None
    try:
        options = _options(arguments)
        event = Event(sys.stdin.buffer.read())
        identity.enter_project()
        reply = _answer(event, options)
    except Exception as error:
        problem = f"bythebook's hook did nothing: {error} (`bythebook doctor` checks the set-up)"
        print(problem, file=sys.stderr)
        # Claude Code hides stderr. The user hears of it once, and not at every step.
        reply = {"systemMessage": problem} if event and event.name == "SessionStart" else {}
    if reply:
        print(json.dumps(reply))


def _answer(event: Event, options: dict[str, str]) -> Reply:
    if event.name not in EVENTS:
        return {}
    if event.name == "PreToolUse":
        return _before_tool(event)
    cleared = _begin(event) if event.name == "SessionStart" else None
    for call in event.each("tool_calls"):
        identity.call_note(call.get("tool_use_id")).forget()

    db = options.get("--db") or locations.default_store()
    user = options.get("--user") or locations.default_user()
    agent = "" if event.name == "SubagentStart" else event.agent  # it starts from its parent's step
    now = glance(db, user, event.session, agent, event.text("prompt"))
    note = notes.Note("seen", event.session, agent)
    if cleared and _has_no_plan(glance(db, user, cleared, "", "")):
        cleared = None
    if not cleared and not _is_worth_asking(event, now, note.read()):
        return {}

    from bythebook.adapters.hosts.claude_code.answers import answer

    return answer(event, options, note, now or Glance(), cleared)


def _is_worth_asking(event: Event, now: Glance | None, seen: dict[str, str]) -> bool:
    """`seen` is what the engine found when it was last asked about this session."""
    if event.name == "PostToolBatch" and event.agent:
        return False  # a sub-agent has no run to be reminded of
    if now is None:
        # Batches are many, so an idle session skips the network until it calls on us.
        calls = [(c.get("tool_name"), c.get("tool_input")) for c in event.each("tool_calls")]
        return not (calls and seen.get("idle") and "bythebook" not in str(calls))
    if not now.plan or (seen.get("idle") and seen.get("plan") == now.plan):
        return now.may_suggest
    is_unchanged = event.name == "PostToolBatch" and seen.get("store") == now.store
    return not is_unchanged or event.may_launch_tasks


def _has_no_plan(now: Glance | None) -> bool:
    return now is not None and not now.plan


def _before_tool(event: Event) -> Reply:
    if event.text("tool_name").startswith("mcp__"):
        identity.announce_call(event)
    given = event.fields.get("tool_input")
    script = str(given.get("command")) if isinstance(given, dict) else ""
    if event.text("tool_name") in SHELL_TOOLS and "bythebook" in script:
        from bythebook.adapters.hosts.claude_code.guard import objection

        if reason := objection(script, sub_agent=bool(event.agent)):
            return event.reply(permissionDecision="deny", permissionDecisionReason=reason)
    return {}


def _begin(event: Event) -> str | None:
    """Returns the id of the conversation that /clear has just ended, if it did."""
    notes.forget_old()
    if exports := os.environ.get("CLAUDE_ENV_FILE"):
        from shlex import quote

        with open(exports, "a", encoding="utf-8") as file:  # read before each shell command
            file.write(f"export BYTHEBOOK_SESSION={quote(event.session)}\n")
    before = identity.announce_session(event)
    return before if event.text("source") == "clear" else None


def _options(arguments: list[str]) -> dict[str, str]:
    """By hand, since loading a parser would double the time that most hooks take."""
    options, words, rest = {}, [], iter(arguments)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in ("--db", "--user", "--stop-cap"):
            options[name] = value if equals else next(rest, "")
        elif word != "--json":
            words.append(word)
    if words != ["hook", "claude-code"]:
        raise ValueError("its usage is: bythebook hook claude-code [--db DB] [--stop-cap N]")
    return options
