"""Which commit a protocol came from."""

import csv
import subprocess
from pathlib import Path

import pytest

from support.helpers import protocol

FILE = Path("repo/ops/déploy it.md")


def git(*arguments):
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@example.org"]
    return subprocess.check_output(["git", "-C", "repo", *who, *arguments], text=True).strip()


def commit():
    git("add", ".")
    git("commit", "--quiet", "--allow-empty", "-m", "Change")
    return git("rev-parse", "HEAD")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(autouse=True)
def _repository():
    FILE.parent.mkdir(parents=True)
    git("init", "--quiet")
    FILE.write_text(protocol())


def source(engine):
    found = engine.catalog.get("Deploy").source
    return found and (found.commit, found.path, found.dirty)


def test_the_log_names_the_commit_and_the_path(cli, engine):
    first = commit()
    cli("add", FILE)
    run = engine.session("chat").start("Deploy")
    assert source(engine) == (first, "ops/déploy it.md", False)
    assert engine.audit.provenance(run.id).source == engine.catalog.get("Deploy").source
    assert f"From ops/déploy it.md at commit {first}\n" in cli("log", run.id)
    assert first in engine.audit.export(run.id, "html")


def test_the_csv_of_runs_names_each_versions_commit(cli, engine):
    commits = []
    for title in ("Build", "Ship"):
        FILE.write_text(protocol(title))
        commits.append(commit())
        cli("add", FILE)
        engine.session(title).start("Deploy")
    rows = csv.DictReader(cli("runs", "--csv").splitlines())
    assert sorted(row["source"].split()[-1] for row in rows) == sorted(commits)


def test_a_new_commit_with_the_same_content_makes_no_version(cli, engine):
    first = commit()
    cli("add", FILE)
    assert commit() != first
    assert cli("add", FILE, "--json")[0]["changed"] is False
    assert source(engine)[0] == first


@pytest.mark.parametrize("how", ["edited", "staged", "assumed unchanged", "ignored"])
def test_a_file_that_is_not_as_committed_is_modified(cli, engine, how):
    Path("repo/.gitignore").write_text("ops" if how == "ignored" else "")
    head = commit()
    if how == "assumed unchanged":
        git("update-index", "--assume-unchanged", "ops/déploy it.md")
    FILE.write_text(protocol("Something else"))
    if how == "staged":
        git("add", ".")
    cli("add", FILE)
    assert source(engine) == (head, "ops/déploy it.md", True)
    assert ", modified" in cli("log", engine.session("chat").start("Deploy").id)


def test_there_is_no_source_before_a_commit_or_on_standard_input(cli, engine):
    cli("add", FILE)
    assert source(engine) is None
    commit()
    cli("add", "-", input=protocol("Piped"))
    assert source(engine) is None


def test_ci_proposes_what_changed_in_a_folder_and_the_commit_survives_acceptance(cli, engine):
    engine.catalog.add(same := protocol(name="Same"))
    FILE.with_name("same.md").write_text(same)
    head = commit()
    assert "1 proposed, 1 unchanged, 0 refused" in cli("propose", "repo/ops", "--user", "ci")

    FILE.with_name("bad.md").write_text(protocol({"title": "Go", "aproval": True}, name="Bad"))
    assert "1 refused" in cli("propose", "repo/ops", "--user", "ci", exits=1)
    (proposal,) = engine.catalog.proposals()
    engine.catalog.accept(proposal.id)
    assert source(engine) == (head, "ops/déploy it.md", False)
