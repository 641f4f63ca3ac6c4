import stat
from pathlib import Path

import pytest

from bythebook.adapters import notary
from support.helpers import refused, sql
from support.stories import release
from support.tampering import delete, edit, forge, found

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def truncate(db, run):
    delete(db, run.id, 10)
    return 10


def remove(db, run):
    delete(db, run.id, 1)
    return 1


def recompute(db, run):
    forge(db, "free_text", b"agrees", b"objects", run.id, 8)
    return 10


@pytest.mark.parametrize("tamper", [truncate, remove, recompute])
def test_only_a_checkpoint_exposes_a_careful_forger(engine, db, run, tamper):
    engine.audit.checkpoint("first")
    version = tamper(db, run)
    engine.audit.rebuild()
    assert engine.audit.verify().ok
    assert found(engine.audit.verify(checkpoint="first")) == [(run.id, version)]
    with refused("broken_record", f"{run.id}, version {version}"):
        engine.audit.checkpoint("second")
    assert list(Path().glob("*second*")) == []
    assert engine.audit.checkpoint("second", fresh=True).extends is None


def test_every_removed_stream_is_named(engine, db, run):
    made = engine.audit.checkpoint("signed")
    sql(db, "DELETE FROM bythebook_events")
    assert (
        len(found(engine.audit.verify(checkpoint="signed", chain_only=True))) == made.streams == 3
    )


def test_what_comes_after_a_checkpoint_is_an_unsigned_tail(engine, run, tmp_path):
    first = engine.audit.checkpoint("signed")
    verdict = engine.audit.verify(checkpoint="signed")
    assert (verdict.status, verdict.events, verdict.unsigned_events) == ("intact", first.events, 0)

    later = release(engine, tmp_path)
    engine.audit.erase(run.id, "asked to")
    verdict = engine.audit.verify(checkpoint="signed")
    assert (verdict.status, verdict.ok, verdict.unsigned_events) == ("unsigned_tail", True, 13)
    assert "13 events" in str(verdict.not_proven)
    assert engine.audit.verify(later.id, checkpoint="signed").unsigned_events == 10

    assert engine.audit.checkpoint("signed").extends == first.at
    assert engine.audit.verify(checkpoint="signed").status == "intact"


@on_sqlite
def test_the_key_is_made_once_and_is_its_owners_alone(engine, run):
    first, second = (engine.audit.checkpoint(name) for name in "ab")
    assert first.public_key == second.public_key
    assert stat.S_IMODE(notary.default_key_path().stat().st_mode) == 0o600
    notary.default_key_path().chmod(0o644)
    with refused("invalid_key", "chmod 600"):
        engine.audit.checkpoint("c")


@on_sqlite
def test_a_checkpoint_counts_only_under_a_key_that_is_trusted(engine, db, run, monkeypatch):
    honest = engine.audit.checkpoint("honest", key="ours")
    recompute(db, run)
    engine.audit.checkpoint("forged", key="theirs", fresh=True)

    assert "Who signed" in str(engine.audit.verify(checkpoint="forged").not_proven)
    for key in ("ours.pub", honest.public_key):
        with refused("wrong_key"):
            engine.audit.verify(checkpoint="forged", public_key=key)
        verdict = engine.audit.verify(checkpoint="honest", public_key=key)
        assert not verdict.ok
        assert "Who signed" not in str(verdict.not_proven)
    monkeypatch.setenv("BYTHEBOOK_KEY", "ours")
    with refused("wrong_key", "this machine's key"):
        engine.audit.verify(checkpoint="forged")


@on_sqlite
def test_an_edited_checkpoint_proves_nothing(engine, run):
    engine.audit.checkpoint("signed")
    lines = Path("signed").read_bytes().splitlines(keepends=True)
    for changed in (lines[:1] + lines[2:], lines[:-1], lines[:1], [*lines, b"\xff"]):
        Path("edited").write_bytes(b"".join(changed))
        with refused("bad_signature"):
            engine.audit.verify(checkpoint="edited")


@on_sqlite
def test_bad_files_are_refused_and_left_alone(engine, db, run):
    engine.audit.checkpoint("signed")
    Path("notes").write_text("mine")
    for code, act in [
        ("invalid_checkpoint", lambda: engine.audit.checkpoint("notes")),
        ("invalid_checkpoint", lambda: engine.audit.verify(checkpoint="notes")),
        ("invalid_argument", lambda: engine.audit.checkpoint(".")),
        ("invalid_argument", lambda: engine.audit.checkpoint("no/folder")),
        ("invalid_argument", lambda: engine.audit.verify(public_key="notes")),
        ("unusable_file", lambda: engine.audit.verify(checkpoint="missing")),
        ("unusable_file", lambda: engine.audit.verify(checkpoint="signed", public_key="missing")),
        ("invalid_key", lambda: engine.audit.verify(checkpoint="signed", public_key="notes")),
    ]:
        with refused(code):
            act()
    assert Path("notes").read_text() == "mine"

    before = Path("signed").read_bytes()
    edit(db, "state", b"ana", b"ann", run.id, 2)
    with refused("broken_record"):
        engine.audit.checkpoint("signed", fresh=True)
    assert Path("signed").read_bytes() == before
