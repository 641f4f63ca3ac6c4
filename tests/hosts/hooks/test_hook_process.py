"""The hook as a real process: what it loads, and that nothing makes it trap the agent."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from bythebook import Engine
from bythebook.adapters import locations
from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE
from support.helpers import BYTHEBOOK, protocol

SLOW = {"click", "eventsourcing", "pathlib", "platformdirs", "psycopg", "pydantic", "structlog"}
READ = [{"tool_name": "Read", "tool_input": {"file_path": "a"}, "tool_use_id": "t1"}]


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def event(name, session="chat", **fields):
    return json.dumps({"hook_event_name": name, "session_id": session, **fields}).encode()


def piped(stdin, *arguments, cwd=None, **variables):
    command = [BYTHEBOOK, *(arguments or ("hook", "claude-code"))]
    ran = subprocess.run(
        command, input=stdin, capture_output=True, cwd=cwd, env=os.environ | variables
    )
    assert ran.returncode == 0
    assert b"Traceback" not in ran.stderr
    return json.loads(ran.stdout or "{}"), ran.stderr.decode()


def slow_imports(stdin, **variables):
    reply, said = piped(stdin, PYTHONPROFILEIMPORTTIME="1", **variables)
    assert (reply, "did nothing" in said) == ({}, False)
    return SLOW & {line.rpartition("|")[2].strip() for line in said.splitlines()}


def test_a_session_with_no_state_loads_no_engine():
    Path(".bythebook").mkdir()
    with Engine() as engine:
        engine.catalog.add(protocol(triggers=["ship the release"]))
        engine.session("other").start("Deploy")
    for name in CLAUDE_CODE.events:
        assert slow_imports(event(name, prompt="Ship it", tool_calls=READ)) == set()


def test_nor_does_one_whose_run_is_unchanged_or_over(engine, session, db, hook):
    engine.catalog.add(protocol())
    session.start("Deploy")
    hook("PostToolBatch", tool_calls=READ)
    assert slow_imports(event("PostToolBatch", tool_calls=READ)) == set()
    session.cancel("Not now")
    hook("PostToolBatch", tool_calls=READ)
    engine.session("other").start("Deploy")
    assert slow_imports(event("Stop")) == set()


def test_an_idle_session_does_not_ask_postgres_after_each_batch(postgres, hook):
    db = postgres.new_store()
    hook("SessionStart", "--db", db)
    assert slow_imports(event("PostToolBatch", tool_calls=READ), BYTHEBOOK_DB=db) == set()


def test_the_hook_makes_no_store():
    piped(event("Stop"))
    assert not Path(locations.default_store()).exists()


def test_the_store_is_the_projects_wherever_the_shell_has_gone(tmp_path):
    for folder in (".bythebook", "vendored/.bythebook"):
        (tmp_path / folder).mkdir(parents=True)
    with Engine() as engine:
        engine.session("chat").set_plan(["One"])
    reply, _ = piped(event("Stop"), cwd="vendored", CLAUDE_PROJECT_DIR=str(tmp_path))
    assert reply["decision"] == "block"


@pytest.mark.parametrize(
    "stdin",
    [b"", b"\xff\x00{", b"[1]", b"[" * 100_000, b'{"hook_event_name": "Stop"}', event("Stop", 7)],
    ids=["nothing", "bytes", "a list", "deep", "no session", "a number"],
)
def test_garbage_on_stdin_blocks_nothing(stdin):
    reply, said = piped(stdin)
    assert reply == {}
    assert "did nothing" in said


@pytest.mark.parametrize(
    "arguments", ["hook", "hook vim", "hook claude-code --new", "--db x --json hook claude"]
)
def test_bad_usage_does_not_exit_with_the_code_that_blocks(arguments):
    reply, said = piped(event("Stop"), *arguments.split())
    assert reply == {}
    assert "usage" in said


def test_unknown_events_and_odd_fields_are_passed_over(hook, session):
    session.set_plan(["One"])
    odd = dict.fromkeys(["prompt", "tool_input", "tool_calls", "session_crons", "cwd"], (None, 1))
    for name in ("Invented", "UserPromptSubmit", "PreToolUse", "PostToolBatch"):
        assert hook(name, tool_name="mcp__bythebook__todo", **odd) == {}
    assert hook("Stop", **odd)["decision"] == "block"


def test_an_unreadable_store_blocks_nothing_and_the_user_is_told(db):
    Path(db).write_text("This is not a database. " * 100)
    assert piped(event("Stop"), BYTHEBOOK_DB=db)[0] == {}
    reply, _ = piped(event("SessionStart"), BYTHEBOOK_DB=db)
    assert list(reply) == ["systemMessage"]
    assert f"{db} cannot be used" in reply["systemMessage"]


def test_a_locked_store_blocks_nothing(hook, session, db, monkeypatch):
    monkeypatch.setattr("bythebook.adapters.hosts.hooks.answers._STORE_SECONDS", 0.05)
    session.set_plan(["One"])
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert hook("Stop") == {}
    assert hook("Stop")["decision"] == "block"


def test_the_reminder_and_the_gate_need_no_notes(hook, engine, session, db, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", db)  # a file, so no folder can be made in it
    engine.catalog.add(protocol())
    session.start("Deploy")
    assert hook("SessionStart") == {"additionalContext": session.reminder()}
    assert hook("Stop")["decision"] == "block"


def test_old_notes_are_cleared_away(hook):
    old, new = memos.Memo("old"), memos.Memo("new")
    old.write(a="1"), new.write(a="2")
    os.utime(memos.path("old"), (0, 0))
    hook("SessionStart")
    assert (old.read(), new.read()) == ({}, {"a": "2"})


def test_a_call_that_the_hook_fails_to_judge_is_refused():
    reply, _ = piped(
        event("PreToolUse", **READ[0] | {"tool_name": "Edit"}), BYTHEBOOK_DB="gopher://x"
    )
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"
