"""`serve` itself, and the commands with a server's URL in place of a database."""

import re
import socket

import pytest

from support.helpers import protocol

VARYING = re.compile(r"[0-9a-f]{8}[0-9a-f-]*|\d{4}-\d\d-\d\d.[\d:.]+|through (cli|http)")
STEPS = [{"title": "One", "approval": True}, {"title": "Two", "check": "test -e built"}]
SCRIPT = [
    (0, "add", "deploy.md"),
    (0, "search", "deploy"),
    (0, "show", "Deploy"),
    (1, "start", "Nothing"),
    (0, "start", "Deploy"),
    (3, "done", 1, "-m", "seen"),
    (0, "holds"),
    (0, "answer", "HOLD", "approve"),
    (1, "done", 2, "-m", "seen"),
    (0, "call", "todo", '{"op": "update", "index": 1, "status": "done", "validation": "seen"}'),
    (1, "done", 2, "-m", "seen"),
    (0, "reminder"),
    (0, "context"),
    (0, "status", "--json"),
    (0, "cancel", "-m", "enough"),
    (0, "todo"),
    (0, "runs", "--json"),
]


def test_a_script_prints_the_same_with_a_file_and_with_a_server(cli, server, tmp_path, monkeypatch):
    def transcript():
        for exits, *words in SCRIPT:
            hold = cli("holds", "--json")[0]["id"] if "HOLD" in words else None
            printed = cli(*(hold if word == "HOLD" else word for word in words), exits=exits)
            yield VARYING.sub("*", str(printed))

    (tmp_path / "deploy.md").write_text(protocol(*STEPS))
    monkeypatch.setenv("BYTHEBOOK_DB", str(tmp_path / "local.db"))
    assert "Made a new store" in cli("runs")
    local = list(transcript())
    monkeypatch.setenv("BYTHEBOOK_DB", server.url)
    monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token("ana", "operator", reports_checks=True))
    assert list(transcript()) == local
    assert [run.status for run in server.engine.runs()] == ["cancelled"]


@pytest.mark.parametrize("words", ["token list", "serve --port 0", "rebuild"])
def test_a_command_that_needs_the_database_says_so_and_starts_nothing(
    cli, server, engine, monkeypatch, words
):
    engine.catalog.add(protocol())
    monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token("ana", "operator"))
    assert "Use the database itself" in cli(*words.split(), "--db", server.url, exits=1)
    assert engine.runs() == []


def test_serve_names_what_is_wrong_with_its_options(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Change --host or --port" in cli("serve", "--port", port, exits=1)
        assert "no path" in cli("serve", "--url", "https://runs.example/a", exits=2)
        assert "https://host/path" in cli("serve", "--webhook", "nowhere", exits=2)
        hook = f"http://127.0.0.1:{port}/"
        assert "BYTHEBOOK_WEBHOOK_SECRET" in cli("serve", "--webhook", hook, exits=1)
