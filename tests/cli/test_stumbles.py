"""What people get wrong at a terminal, and what they are then told."""

import os
import subprocess
from pathlib import Path

import pytest

from bythebook.adapters.cli.terminal import say
from support.helpers import protocol, spawn
from support.server import Served


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_a_refusal_names_the_flag_that_was_left_out(cli, engine):
    engine.catalog.add(protocol("One", params={"who": {}}))
    assert "--param NAME=VALUE" in cli("start", "Deploy", exits=1)
    cli("start", "Deploy", "-p", "who=us")
    assert "with --validation" in cli("done", 1, exits=1)
    assert "with --reason" in cli("cancel", exits=1)
    cli("run", "Deploy", "-p", "who=us", exits=3)
    assert "with --note" in cli("answer", engine.holds()[0].id, "done", exits=1)


def test_a_hold_that_waits_for_a_field_says_how_to_set_it(cli, engine):
    engine.catalog.add(protocol({"title": "Go", "run": ":", "wait_for": "ticket"}))
    said = cli("run", "Deploy", exits=3)
    assert f"bythebook field {engine.runs()[0].id[:8]} ticket VALUE" in said


@pytest.mark.parametrize("has_run", [False, True])
def test_a_waiver_does_not_hide_that_the_command_has_run(cli, engine, has_run):
    step = {"title": "Migrate", "run": ":", "check": "false", "approval": not has_run}
    engine.catalog.add(protocol(step))
    cli("run", "Deploy", exits=1 if has_run else 3)
    run_id = engine.runs()[0].id
    waived = cli("waive", run_id, 1, "-m", "The check is wrong")
    assert f"Next: bythebook resume {run_id[:8]}" in waived
    views = [waived, cli("resume", run_id), cli("log", run_id), cli("runs", "--csv")]
    views += [engine.audit.export(run_id, "html"), engine.run(run_id).report]
    assert {"waived after its command succeeded" in each for each in views} == {has_run}


def test_nor_does_giving_up_on_the_run(cli, engine):
    engine.catalog.add(protocol({"title": "Migrate", "run": ":", "check": "false"}, "Tell"))
    cli("run", "Deploy", exits=1)
    run_id = engine.runs()[0].id
    cli("cancel", run_id, "-m", "It is wrong")
    assert [step.skipped_after for step in engine.run(run_id).steps] == [
        "its command succeeded",
        "",
    ]


def test_a_name_that_is_not_found_gets_its_likely_cause(cli, engine, monkeypatch):
    engine.catalog.add(protocol())
    Path("release.md").write_text("1. Tag\n2. Push\n")
    assert "First: bythebook add release.md" in cli("run", "release.md", exits=1)
    for command in ("runs", "stats"):
        assert 'Did you mean "Deploy"?' in cli(command, "--protocol", "Depoly", exits=1)
    monkeypatch.delenv("BYTHEBOOK_DB")
    cli("init")
    assert f"The store is {Path.cwd()}/.bythebook/store.db" in cli("log", "abcd", exits=1)


def test_only_an_imported_runbook_is_told_to_convert_for_post_checks(cli):
    assert "bythebook convert" in cli("lint", "-", input="# Release\n\n1. Tag\n2. Push\n")
    assert "bythebook convert" not in cli("lint", "-", input=protocol())


def test_a_mistyped_store_does_not_pass_for_an_empty_one(cli):
    for command in ("verify", "checkpoint -o c", "copy --to b.db", "sync --to b.db"):
        assert "no store at 'typo.db'" in cli(*command.split(), "--db", "typo.db", exits=1)
    assert "Made a new store: typo.db" in cli("runs", "--db", "typo.db")
    assert "Made" not in cli("runs", "--db", "typo.db")


def test_an_export_replaces_only_an_export_of_that_run(cli, engine, session, db):
    engine.catalog.add(protocol())
    run = session.start("Deploy")
    for out in ("run.json", "run.md", "run.html") * 2:
        cli("export", run.id, "-o", out)
    Path("deploy.md").write_text("Mine")
    for out, why in (("deploy.md", "so it was kept"), (db, "part of a store")):
        assert why in cli("export", run.id, "-o", out, exits=1)
    assert Path("deploy.md").read_text() == "Mine"


def test_a_run_in_another_session_is_found_carried_on_and_ended_by_its_id(cli, engine):
    engine.catalog.add(protocol({"title": "Go", "approval": True}))
    run = cli("run", "Deploy", "--json", exits=3)
    short = run["id"][:8]
    assert f"bythebook status {short}" in cli("status")
    assert f"bythebook resume {short}" in cli("answer", run["holds"][0]["id"], "approve")
    assert f"--validation '...' --session {run['session']}" in cli("status", short)
    assert "bythebook cancel RUN" in cli("cancel", "-m", "why", exits=1)
    assert cli("cancel", short, "-m", "why", "--json")["status"] == "cancelled"
    assert "has ended" in cli("cancel", short, "-m", "why", exits=1)
    assert "of ana" in cli("replay", "--session", run["session"], "--of", "ana", "--user", "ben")


def test_resume_does_not_guess_between_a_run_by_hand_and_one_that_run_left(cli, engine):
    engine.catalog.add(protocol())
    cli("start", "Deploy")
    cli("run", "Deploy", exits=3)
    assert "More than one run is open" in cli("resume", exits=1)


def test_with_a_server_only_what_works_there_is_suggested(cli, engine, monkeypatch):
    checked = {"title": "Build", "run": "touch built", "check": "test -e built"}
    engine.catalog.add(protocol(checked, {"title": "Ship", "run": "true"}))
    with Served(engine) as server:
        monkeypatch.setenv("BYTHEBOOK_DB", server.url)
        monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token(reports_checks=True))
        started = cli("start", "Deploy")
        assert "Run: touch built" in started
        assert "Next: bythebook done 1" in started
        Path("built").touch()
        assert "Next: bythebook call protocol" in cli("done", 1, "-m", "Built")
        assert "answers. Protocols and policies: 1." in cli("doctor")
        monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token("eve", "auditor"))
        assert len(cli("runs", "--user", "ana", "--json")) == 1


def test_a_closed_pipe_neither_stops_the_work_nor_keeps_a_follower_alive(engine, session, db):
    engine.catalog.add(protocol({"title": "Talk", "run": "seq 5000"}, {"title": "B", "run": ":"}))
    open_run = session.start("Deploy")
    reader, writer = os.pipe()
    os.close(reader)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    commands = ("run Deploy", "feed -f", f"log {open_run.id} -f", "runs --csv", "mcp")
    processes = [spawn(*c.split(), "--db", db, stdout=writer, **pipes) for c in commands]
    os.close(writer)
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
    assert [(p.communicate(ping, 60)[1], p.returncode) for p in processes] == [("", 0)] * 5
    assert sorted(run.status for run in engine.runs()) == ["done", "running"]


@pytest.mark.parametrize(("value", "coloured"), [("", True), ("1", False)])
def test_no_color_is_honoured_at_a_terminal(monkeypatch, capsys, value, coloured):
    monkeypatch.setenv("NO_COLOR", value)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    say("Refused", fg="red")
    assert ("\x1b[" in capsys.readouterr().out) is coloured
