import socket
import sqlite3
import subprocess
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from bythebook import StoreUnavailable
from bythebook.projections.tables import TABLES
from support.helpers import protocol, refused, sql, statuses, topics
from support.stories import everything, long_run, quick, release
from support.tampering import found, put, stored

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def contents(db):
    """All that the tables hold, and on SQLite every byte of the files."""
    names = ["bythebook_events", *(table.name for table in TABLES.values())]
    rows = repr([sql(db, f"SELECT * FROM {name}") for name in names]).encode()
    packed = sql(db, "SELECT state FROM bythebook_snapshots")
    return (rows + b"".join(zlib.decompress(state) for (state,) in packed) + files(db)).lower()


def files(db):
    """Read by another process, as closing a file here would drop SQLite's locks on it."""
    paths = [] if "://" in db else list(Path(db).parent.glob(f"{Path(db).name}*"))
    return subprocess.check_output(["cat", *paths]) if paths else b""


def test_a_runs_text_goes_and_its_structure_stays(engine, reopen, db, run, tmp_path):
    other = release(engine, tmp_path, "other", who="Kept", report="Kept")
    warm = reopen()
    assert warm.run(run.id) == run
    assert b"private" in contents(db)

    assert engine.acting_as("dpo").audit.erase(run.id[:8], "Request 17").runs == [run.id]

    assert b"private" not in contents(db)
    for reader in (engine, warm, reopen()):
        after = reader.run(run.id)
        assert (after.status, statuses(after.steps)) == ("done", statuses(run.steps))
        assert (after.report, after.steps[0].text) == ("[erased]", "Tell [erased]")
        assert reader.run(other.id) == other
    last = engine.audit.log(run.id)[-1]
    assert (last.kind, last.by, last.detail) == ("Erased", "dpo", "Request 17")
    assert engine.audit.replay(run.id, event=3).todo[0].validation == "[erased]"
    texts = [item.text for item in engine.audit.feed().items if item.stream_id == run.id]
    assert texts == [None] * 10 + [{"reason": "Request 17"}]
    verdict = engine.audit.verify()
    assert (verdict.findings, verdict.erased_streams) == ([], 1)


def test_the_name_of_the_worker_s_machine_goes_too(engine, db, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "private-laptop")
    engine.catalog.add(protocol({"title": "Build", "run": "true"}))
    run = engine.executor.run("Deploy")
    assert b"private-laptop" in contents(db)
    engine.audit.erase(run.id, "Request 17")
    assert b"private-laptop" not in contents(db)


def test_a_whole_conversation_goes_with_its_snapshots(engine, reopen, db, tmp_path):
    everything(engine, tmp_path)
    warm = reopen().session("chat")
    assert (warm.scratchpad.read(), warm.todo()[0].text) == ("Private thoughts", "A Private plan")

    assert len(engine.audit.erase_session("chat", "Left us").runs) == 2

    assert b"private" not in contents(db)
    assert "Private" not in str([warm.todo(), warm.scratchpad.read(), warm.runs(), warm.context()])
    assert engine.audit.verify().findings == []
    assert engine.session("other").runs()[0].reason == "because"
    warm.set_plan(["It can go on"])
    assert engine.audit.verify().findings == []


def test_an_open_run_is_not_erased_nor_any_of_its_session(engine, db, run):
    engine.catalog.add(protocol())
    running = quick(engine, end=None)
    before = topics(db)
    for code, act in [
        ("run_open", lambda: engine.audit.erase(running.id, "why")),
        ("run_open", lambda: engine.audit.erase_session("chat", "why")),
        ("reason_required", lambda: engine.audit.erase(run.id, " ")),
        ("no_such_session", lambda: engine.audit.erase_session("chat", "why", user="bo")),
    ]:
        with refused(code):
            act()
    assert topics(db) == before


def test_erasing_again_records_nothing_unless_it_replaces_the_reason(engine, db, run):
    for reason in ("Zoë Private asked", "Zoë Private asked", "Request 17"):
        engine.audit.erase(run.id, reason)
    assert topics(db, run.id).count("Erased") == 2
    assert b"private" not in contents(db)
    assert engine.audit.verify().findings == []


def test_text_that_comes_back_is_a_finding(engine, db, run):
    text = stored(db, "free_text", run.id, 3)
    engine.audit.erase(run.id, "why")
    put(db, "free_text", text, run.id, 3)
    assert found(engine.audit.verify()) == [(run.id, 3)]


def test_an_erasure_cannot_cover_for_tampering(engine, db, run):
    put(db, "free_text", None, run.id, 3)
    with pytest.raises(StoreUnavailable, match="never erased"):
        engine.audit.erase(run.id, "why")


def test_an_erasure_during_a_verify_is_not_taken_for_tampering(engine):
    run = long_run(engine)

    def erase(_, done, __):
        if done > 50:
            engine.audit.erase(run.id, "why")

    assert engine.audit.verify(progress=erase).findings == []


def test_a_run_that_took_over_the_text_is_named(engine, session):
    engine.catalog.add(protocol())
    failed = session.start("Deploy")
    session.update(1, "done", "a Private note")
    session.fail("broke")
    quick(engine)
    second = session.start("Deploy", from_run=failed.id)
    assert engine.audit.erase(failed.id, "why").quoted_by == [second.id]


@on_sqlite
def test_a_reader_that_pins_the_old_bytes_is_reported(reopen, db, run):
    audit = reopen(timeout=0.05).audit
    with closing(sqlite3.connect(db, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM bythebook_events").fetchall()
        with pytest.raises(StoreUnavailable, match="Erase again"):
            audit.erase(run.id, "why")
    audit.erase(run.id, "why")
    assert b"private" not in contents(db)
