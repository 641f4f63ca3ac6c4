"""A person at a terminal."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from bythebook import Engine
from bythebook.adapters.cli.root import COMMANDS
from support.helpers import BYTHEBOOK, protocol, spawn


def test_a_run_by_hand(cli, engine):
    engine.catalog.add(protocol("Warn {{ who }}", "Two", params={"who": {}}))
    assert "No protocol is running" in cli("status")
    assert "Next: bythebook done 1 --validation" in cli("start", "deploy", "--param", "who=a=b")
    assert "Steps go in order" in cli("done", 2, "--validation", "seen", exits=1)
    assert "[x] 1. Warn a=b  (done, claimed)" in cli("done", 1, "--validation", "seen")
    assert cli("reminder").startswith("PROTOCOL ACTIVE")
    assert "Next: bythebook finish" in cli("skip", 2, "--validation", "it was there")
    assert [step["status"] for step in cli("todo", "--json")] == ["done", "skipped"]
    assert cli("finish", "--report", "Fine ✓", "--json")["report"] == "Fine ✓"
    assert cli("reminder") == ""


@pytest.mark.parametrize(("command", "status"), [("cancel", "cancelled"), ("fail", "failed")])
def test_sessions_are_named_by_flag_or_variable(cli, engine, monkeypatch, command, status):
    engine.catalog.add(protocol())
    cli("start", "Deploy", "--session", "mine")
    assert "No protocol" in cli(command, "--reason", "why", exits=1)
    monkeypatch.setenv("BYTHEBOOK_SESSION", "mine")
    assert cli(command, "--reason", "why", "--json")["status"] == status


def test_a_tool_is_called_with_json(cli):
    assert cli("call", "todo", "-", "--json", input='{"op": "set", "tasks": ["A"]}')["ok"]
    assert "one JSON object" in cli("call", "todo", "{", exits=1)


def test_with_no_terminal_the_executor_holds_and_exits_3(cli, engine):
    steps = [
        {"title": "Say", "run": "echo hello"},
        {"title": "Go", "run": "true", "approval": True},
    ]
    engine.catalog.add(protocol(*steps, params={"dir": {"default": "my logs"}}))
    assert "needs approval\n    run:   true" in cli("run", "Deploy", "--dry-run")
    assert "[1/2] Say\n  1 | hello\n[x] 1. Say" in cli("run", "Deploy", exits=3)
    listed = cli("holds")
    for shown in ("command  true", "dir='my logs'", str(Path.cwd())):
        assert shown in listed
    (hold,) = cli("holds", "--json")
    cli("answer", hold["id"][:8], "--note", "Thinking")
    cli("answer", hold["id"][:8], "maybe", exits=1)
    answer = cli("answer", hold["id"][:8], "approve", "--user", "ben", "--json")["answer"]
    assert (answer["by"], answer["via"]) == ("ben", "cli")
    assert cli("resume", "--json")["status"] == "done"
    assert "no open run" in cli("resume", exits=1)


def test_at_a_terminal_the_executor_asks(db, engine):
    engine.catalog.add(
        protocol("Plug it in", {"title": "Go", "run": "touch went", "approval": True})
    )
    keyboard, terminal = pty.openpty()
    process = spawn("run", "Deploy", "--db", db, stdin=terminal)
    os.write(keyboard, b"done\n\nThe light is on\nyes\napprove\n\n")
    output, _ = process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0, output
    assert output.count("How do you know?") == 2
    assert Path("went").exists()


def test_the_ways_out(cli, engine):
    steps = [{"title": "A", "run": "true", "check": "false", "role": "dba", "wait_for": "ticket"}]
    engine.catalog.add(protocol(*steps, {"title": "B", "run": "false"}))
    assert cli("role", "dba", "allow") == "dba: allow\n"
    run_id = cli("run", "Deploy", "--json", exits=3)["id"][:8]
    assert cli("field", run_id, "ticket", "OPS-1", "--json") == {"released": 1}
    assert cli("sweep", "--json") == {"released": 0}
    assert f"bythebook resume {run_id}" in cli("resume", run_id, exits=1)
    assert "(skipped, waived" in cli("waive", run_id, 1, "--reason", "The check is wrong")
    assert "exited 1" in cli("resume", run_id, exits=1)
    assert cli("start", "Deploy", "--from", run_id, "--json")["carried_from"].startswith(run_id)


def test_escape_codes_stay_text(cli, engine):
    step = {"title": "Say {{ it }}", "run": 'echo "$PARAM_IT"'}
    engine.catalog.add(protocol(step, "Wait", params={"it": {}}))
    printed = cli("run", "Deploy", "--param", "it=\x1b]0;title\x07\x9b2J", exits=3) + cli("holds")
    assert printed.count(r"\x1b]0;title\x07\x9b2J") >= 4
    assert not {"\x1b", "\x07", "\x9b"} & set(printed)


def test_bad_usage_and_a_missing_store_have_their_own_exit_codes(cli, tmp_path):
    assert "name=value" in cli("start", "Deploy", "--param", "oops", exits=2)
    for command in ("status", "reminder", "holds"):
        assert "folder exists" in cli(command, "--db", tmp_path / "no" / "store.db", exits=4)


def test_the_nearest_project_folder_holds_the_store(tmp_path, monkeypatch):
    (tmp_path / ".bythebook").mkdir()
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir("deep")
    with Engine() as engine:
        engine.session("chat").set_plan(["A"])
    assert (tmp_path / ".bythebook" / "store.db").exists()


def test_help_explains_a_dozen_commands_first_and_then_names_them_all():
    listed = subprocess.run([BYTHEBOOK, "--help"], capture_output=True, text=True).stdout
    first, _, rest = listed.partition("Commands to begin with:\n")[2].partition("\n\nAll commands:")
    assert len(first.splitlines()) == 12
    names = {name for section in COMMANDS.values() for name in section}
    assert {line.split()[0] for line in first.splitlines()} < names <= set(rest.split())


def test_a_continuation_is_refused_another_folder(cli, engine):
    engine.catalog.add(protocol({"title": "Ship", "run": "test -e ok"}))
    first = engine.executor.run("Deploy")
    Path("ok").touch()
    said = cli("run", "Deploy", "--from", first.id, "--folder", "new", exits=2)
    assert "Leave out --folder" in said
    assert len(engine.runs()) == 1
    cli("run", "Deploy", "--from", first.id, "--folder", ".")
