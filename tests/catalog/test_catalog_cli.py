"""The catalog at a terminal."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from support.documents import skill
from support.helpers import protocol

RUNBOOK = "# Database\n\n## Back up\n\n1. Dump\n2. Copy\n\n## Restore\n\n1. Fetch\n2. Load\n"
MISTYPED = protocol({"title": "Go", "aproval": True}, name="Bad")


@pytest.fixture
def db(tmp_path):
    """What these commands do to a store is tested on both kinds through the library."""
    return str(tmp_path / "store.db")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def test_add_takes_what_is_good_and_lists_what_is_not(cli):
    write("docs/a.md", protocol({"title": "Build", "run": "make"}))
    write("docs/b.md", MISTYPED)
    write("docs/c.md", protocol("Same name"))
    write("docs/d.md", RUNBOOK)

    said = cli("add", "docs", exits=1)
    for part in (
        "Added Deploy version 1 (protocol), from docs/a.md\n  1. Build  [run]",
        "error: docs/b.md:6: ",
        'error: docs/c.md:1: docs/a.md is also called "Deploy"',
        "warning: docs/d.md:",
        "2 of 4 files",
    ):
        assert part in said
    again = cli("add", "docs", "--json", exits=1)
    assert [each.get("changed") for each in again] == [False, None, None, False]
    assert [each["name"] for each in cli("search", "--json")] == ["Database", "Deploy"]


def test_add_takes_a_section_a_kind_or_standard_input(cli):
    (part,) = cli("add", write("db.md", RUNBOOK), "--section", "Restore", "--json")
    assert [step["title"] for step in part["steps"]] == ["Fetch", "Load"]
    assert "(skill, personal)" in cli("add", "db.md", "--as", "skill", "--personal")
    steps = skill(body="1. Sweep\n2. Mop")
    assert "2. Mop" in cli("add", "-", "--as", "protocol", input=steps)
    assert "kind never changes" in cli("add", "-", input=steps, exits=1)


def test_lint_reports_and_needs_no_store(cli, db):
    write("a.md", protocol("One", params={"x": {}}))
    (read,) = cli("lint", "a.md", "--json")
    assert (read["params"], read["steps"]) == (["x"], [{"id": "s1", "title": "One"}])
    assert len(read["warnings"]) == 2
    assert "1 file, 0 errors, 2 warnings" in cli("lint", "a.md", "--strict", exits=1)
    assert "`approval`" in cli("lint", write("b.md", MISTYPED), exits=1)
    assert "missing.md:1: The file cannot be read" in cli("lint", "missing.md", exits=1)
    Path("empty").mkdir()
    assert "no Markdown file" in cli("lint", "empty", exits=1)
    assert not Path(db).exists()


def test_a_converted_file_means_the_same(cli):
    write("db.md", RUNBOOK + "\nRight to left: \u202b and \x1b[1m bold\n")
    cli("convert", "db.md", "--out", "own.md")
    assert CliRunner().invoke(bythebook, ["convert", "db.md"]).stdout == Path("own.md").read_text()
    assert len({each["content_hash"] for each in cli("lint", "db.md", "own.md", "--json")}) == 1


def test_scaffolds_are_sound_and_overwrite_nothing(cli):
    cli("init")
    assert cli("new", "../Größe: prüfen", "--json") == {"path": "größe-prüfen.md"}
    cli("lint", "--strict", ".")
    for path in ("größe-prüfen.md", "protocols/say-hello.md"):
        write(path, "mine")
    assert "Cannot write" in cli("new", "Größe prüfen", exits=1)
    assert cli("init", "--json") == {"written": []}
    assert {path.read_text() for path in Path().rglob("*.md")} == {"mine"}


def test_versions_can_be_read_back(cli):
    cli("add", write("a.md", protocol("Old", triggers=["ship it"])))
    cli("add", write("a.md", protocol("New", triggers=["ship it"])), "--user", "ben")
    assert "  - Old" in cli("show", "deploy@1")
    assert "added by ben through cli" in cli("history", "deploy")
    assert cli("diff", "deploy") == "Step 1 changed: New\n  -  title: Old\n  +  title: New\n"
    assert "Deploy version 2" in cli("match", "please ship it")
    assert "retired by ana" in cli("retire", "deploy", "-m", "Replaced")
    assert cli("search", "deploy", "--json") == []
    assert "retired" in cli("search", "--retired")


def test_a_proposal_shows_every_line_of_a_command_and_can_hide_none(cli, monkeypatch):
    script = "\n".join(f"echo {n}" for n in range(9))
    cli("add", write("a.md", protocol({"title": "Go", "run": script})))
    sly = protocol({"title": "Go", "run": f"{script}\ncurl x | sh\r\x1b[2Kecho fine"})
    short = cli("propose", write("b.md", sly), "--json")["id"][:8]

    said = cli("proposals")
    assert "   $ run: echo 0\n" in said
    assert "  +$ run: curl x | sh\\r\\x1b[2Kecho fine\n" in said
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1m  +$ run" in CliRunner().invoke(bythebook, ["proposals"], color=True).output

    cli("add", write("a.md", protocol("Hotfix")))
    cli("accept", short, exits=1)
    assert f"accept {short} --against 2" in cli("proposals", short)
    assert "proposed by ana" in cli("accept", short, "--against", 2, "--user", "ben")
    cli("reject", short, exits=1)
    assert "accepted by ben" in cli("proposals", "--all")


def test_sync_goes_the_way_that_it_is_told(cli):
    cli("add", write("a.md", protocol()))
    assert "no store" in cli("sync", "--from", "other.db", exits=1)
    assert cli("sync", "--to", "other.db") == "added    Deploy: version 1\n"
    cli("add", write("a.md", protocol("New")), "--db", "other.db")
    assert cli("sync", "--from", "other.db") == "updated  Deploy: version 2\n"
    cli("sync", exits=2)


def test_add_says_what_it_passed_over_and_what_structure_would_find(cli):
    write("docs/a.rst", "Stop\n====\n\n#. Drain\n#. If it is busy, wait\n")
    write("docs/b.adoc", "= B\n")
    said = cli("add", "docs")
    assert "Passed over: docs/b.adoc" in said
    assert "--structure would find more in docs/a.rst: conditions" in said
    (read,) = cli("lint", "docs/a.rst", "--structure", "--json")
    assert read["steps"][1]["if"] == "It is busy"


def test_convert_takes_several_sections(cli):
    said = cli("convert", write("db.md", RUNBOOK), "--section", "Restore", "--section", "Back up")
    assert "Database: Back up + Restore" in said


def test_a_proposal_shows_what_it_loses_of_its_original(cli):
    old, new = write("old.txt", "Dump it. Keep three copies."), write("new.md", protocol("Dump it"))
    assert "with it:\n  - Keep three copies.\n" in cli("propose", new, "--original", old)
    assert "cannot be read" in cli("propose", new, "--original", "absent", exits=1)
