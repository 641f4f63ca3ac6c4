import csv
import io
import json
from pathlib import Path

import pytest

from bythebook.adapters.cli import audit
from support.helpers import protocol, sql
from support.stories import RELEASE, quick, release
from support.tampering import edit

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def test_runs_as_a_table_json_and_csv(cli, engine, run):
    assert cli("runs").splitlines()[1].split()[:4] == [run.id[:8], "Release", "1", "done"]
    engine.catalog.add(protocol())
    others = [quick(engine, user="bo").id for _ in range(3)][::-1]
    assert [each["id"] for each in cli("runs", "--user", "bo", "--json")] == others
    assert f"--after {others[1][:13]}" in cli("runs", "--limit", 2)
    assert len(cli("runs", "--after", others[1][:13], "--json")) == 2
    assert len(cli("runs", "--limit", 1, "--all", "--since", "2029-12-01", "--json")) == 4
    assert cli("runs", "--open-for", "2h", "--json") == []
    assert "No run matches" in cli("runs", "--until", "2020-01-01T10:00Z")
    assert "or an age such as 2h" in cli("runs", "--since", "yesterday", exits=2)


def test_users_text_stays_text_in_csv_and_in_the_terminal(cli, engine, tmp_path):
    run = release(engine, tmp_path, session="@chat", report="=1+1\n 11  forged \x1b[2J\x9b")
    (row,) = csv.DictReader(io.StringIO(cli("runs", "--csv")))
    assert (row["session"], row["report"][:5], row["reason"]) == ("'@chat", "'=1+1", "")
    assert list(csv.DictReader(io.StringIO(cli("log", run.id, "--csv"))))[-1]["detail"][:2] == "'="
    assert "\n 11  forged" not in cli("log", run.id)
    for arguments in (["log"], ["log", "--csv"], ["export"], ["export", "--format", "markdown"]):
        assert not {"\x1b", "\x9b"} & set(cli(*arguments, run.id))


def test_log_names_the_version_that_ran(cli, engine, run):
    engine.catalog.add(RELEASE.replace("Ship it", "Sink it"))
    text = cli("log", run.id[:8])
    for expected in ("Release version 1", "now at version 2", "bo via library  Answered approve"):
        assert expected in text
    assert "Ship it" in cli("log", run.id, "--document")
    assert "+  - title: Sink it" in cli("log", run.id, "--diff")
    data = cli("log", run.id, "--json")
    assert (data["run"]["version"], len(data["entries"])) == (1, 10)


def test_follow_prints_until_the_run_ends(cli, engine, session, monkeypatch):
    engine.catalog.add(protocol())
    run = session.start("Deploy")
    moves = [
        lambda: session.cancel("enough"),
        lambda: None,
        lambda: session.update(1, "done", "ok"),
    ]
    monkeypatch.setattr(audit.time, "sleep", lambda _: moves.pop()())
    lines = cli("log", run.id, "--follow", "--csv").splitlines()[1:]
    assert [line.split(",")[4] for line in lines] == ["Started", "StepClosed", "Cancelled"]


def test_replay_and_stats(cli, run):
    text = cli("replay", run.id, "--event", 3)
    assert "after event 3 of 10" in text
    assert "| PROTOCOL ACTIVE" in text
    assert "No reminder" in cli("replay", "--session", "chat")
    cli("replay", "--event", 3, exits=2)
    assert "Release version 1: 1 done" in cli("stats")
    assert cli("stats", "--protocol", "Release", "--json")[0]["steps"][0]["held"] == 1


def test_verify_exits_1_naming_stream_and_version(cli, db, run):
    assert "Intact: 13 events in 3 streams." in cli("verify")
    assert "no store at" in cli("verify", "--db", "mistyped.db", exits=1)
    key = cli("checkpoint", "--out", "signed", "--json")["public_key"]
    assert "Not proven:" in cli("verify", "--checkpoint", "signed", "--public-key", key)
    cli("export", run.id, "--out", "run.json")
    edit(db, "free_text", b"told", b"sold", run.id, 3)
    assert f"Broken at stream {run.id}, version 3" in cli("verify", exits=1)
    assert cli("verify", run.id, "--json", exits=1)["findings"][0]["version"] == 3
    assert "Skipped what is broken" in cli("rebuild", exits=1)
    assert "Broken at" in cli("copy", "--to", "copy.db", exits=1)
    assert "Intact" in cli("verify", "run.json", "--checkpoint", "signed", "--db", "no/store.db")


def test_export_follows_the_suffix(cli, run):
    for name in ("run.html", "run.md", "run.json"):
        cli("export", run.id, "--out", name)
    assert Path("run.html").read_text().startswith("<!doctype html>")
    assert Path("run.md").read_text().startswith("# Release")
    assert json.loads(Path("run.json").read_text()) == cli("export", run.id, "--json")
    assert "cannot be used" in cli("export", run.id, "--out", "no/folder", exits=1)


def test_erase_must_be_meant(cli, engine, run, monkeypatch):
    monkeypatch.setenv("BYTHEBOOK_SESSION", "chat")
    cli("erase", "--reason", "why", "--yes", exits=2)
    assert "add --yes" in cli("erase", run.id, "--reason", "why", exits=1)
    assert engine.run(run.id) == run
    cli("erase", "--session", "chat", "--of", "ana", "--user", "dpo", "--reason", "why", "--yes")
    assert "dpo via cli  Erased" in cli("log", run.id)


def test_a_run_log_that_cannot_be_read_names_the_cure(cli, db, run):
    sql(db, "UPDATE bythebook_runs SET started_at = 'soon'")
    assert "bythebook rebuild" in cli("runs", exits=4)
    assert "corrected: 1" in cli("rebuild")
    assert run.id[:8] in cli("runs")
