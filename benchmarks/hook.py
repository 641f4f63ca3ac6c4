"""What Claude Code's hook costs, and how much text the model pays for on every turn."""

import compileall
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from measuring import RATIOS, ROOT, folder_on_disk, medians, print_ratio

import bythebook

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 21
HOOK = [str(Path(sys.executable).with_name("bythebook")), "hook", "claude-code"]
NO_WORK = [sys.executable, "-c", "import sqlite3, json"]
ONE_READ = """
import sqlite3, sys, eventsourcing.application, pydantic
class Event(pydantic.BaseModel):
    at: str
(state,) = sqlite3.connect(sys.argv[1]).execute("SELECT state FROM bythebook_events").fetchone()
Event.model_validate_json(state)
"""
PARAMS = {"bug": "The export drops the last row", "test": "tests/test_export.py"}
READ = {"tool_name": "Read", "tool_input": {"file_path": "a.py"}, "tool_use_id": "toolu_1"}
EVENTS = {
    "SessionStart": {"source": "compact"},
    "UserPromptSubmit": {"prompt": "Why is the page slow to load since Tuesday?"},
    "PreToolUse": {"tool_name": "Bash", "tool_input": {"command": "ls"}},
    "PostToolBatch": {"tool_calls": [READ]},
    "Stop": {"stop_hook_active": False, "background_tasks": []},
}


def processor_time(command, stdin="", prints=""):
    """Of one process. It must print `prints` and no complaint, so a failure cannot look quick."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ran = subprocess.run(command, input=stdin, check=True, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert prints in ran.stdout if prints else not ran.stdout, ran.stdout
    assert not ran.stderr, ran.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def hook(name, session, prints="", first=lambda: None):
    event = json.dumps({"hook_event_name": name, "session_id": session, **EVENTS[name]})
    return lambda: (first(), processor_time(HOOK, event, prints))[1]


def compare(samplers, least, target):
    took = medians({"least": lambda: processor_time(least), **samplers}, ROUNDS)
    for what in samplers:
        print_ratio(what, took[what], took["least"], target)


def size(what, text):
    print(f"| {what} | {len(text):,} |")


with folder_on_disk() as folder:
    compileall.compile_dir(Path(bythebook.__file__).parent, quiet=1)  # as an installer does
    db = str(folder / "store.db")
    os.environ.update(BYTHEBOOK_DB=db, XDG_STATE_HOME=str(folder))
    engine = bythebook.Engine(db)
    for example in (ROOT / "examples/protocols").glob("*.md"):
        engine.catalog.add(example.read_text())
    session = engine.session("busy")
    session.start("Fix a bug", PARAMS)
    typical = session.reminder()

    def move_on():
        session.cancel("To be started again")
        session.start("Fix a bug", PARAMS)

    print(RATIOS)
    compare({f"no state: {name}": hook(name, "idle") for name in EVENTS}, NO_WORK, "≤ 2")
    with_a_run = {
        "a run: SessionStart": hook("SessionStart", "busy", "PROTOCOL ACTIVE"),
        "a run: UserPromptSubmit": hook("UserPromptSubmit", "busy", "PROTOCOL ACTIVE", move_on),
        "a run: PostToolBatch, changed": hook("PostToolBatch", "busy", "PROTOCOL ACTIVE", move_on),
        "a run: PostToolBatch, unchanged": hook("PostToolBatch", "busy"),
        "a run: Stop": hook("Stop", "busy", "block", session.new_turn),
    }
    compare(with_a_run, [sys.executable, "-c", ONE_READ, db], "≤ 1.5")

    print("\n| | characters |\n|---|---|")
    definitions = {
        tool.name: {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in session.tools()
    }
    for name, definition in [*definitions.items(), ("all tools", list(definitions.values()))]:
        size(name, json.dumps(definition, separators=(",", ":")))
    size('the reminder at the first step of "Fix a bug"', typical)
    engine.close()
