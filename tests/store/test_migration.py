"""Opening a store of format 1, with tables and a column that it has never had."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import NamedTuple

import pytest
from store.conftest import APPEND, role_of

from bythebook import Engine, StoreUnavailable
from bythebook.adapters.store import migration, schema
from bythebook.domain.tokens import TOKEN
from bythebook.projections import tables
from golden import HOME, dumps
from support.helpers import protocol, sql

GOLDEN = HOME / "0.1.0"
RECORD = (
    "SELECT originator_id, topic, state, free_text, link FROM bythebook_events ORDER BY position"
)


# An error closes a connection, so each kind of write has an engine of its own.
OLD_PROCESS = """
import sys
from bythebook import Engine, StoreUnavailable

first, *others = engines = [Engine(sys.argv[1]) for _ in range(7)]
first.catalog.add("---\\nname: P\\nsteps: [A, B, C]\\n---")
ended = first.session("ended").start("P")
first.session("ended").cancel("why")
first.session("chat").start("P")
first.session("chat").update(1, "done", "by 0.1.0")
for engine in others:
    engine.runs()
print("connected", flush=True)
input()
writes = [
    lambda engine: engine.session("chat").update(2, "done", "late"),
    lambda engine: engine.session("chat").cancel("late"),
    lambda engine: engine.session("new").start("P"),
    lambda engine: engine.catalog.add("---\\nname: Q\\nsteps: [A]\\n---"),
    lambda engine: engine.tokens.create("bo", "operator"),
    lambda engine: engine.audit.erase(ended.id, "late"),
]
rebuild = (lambda engine: engine.audit.rebuild(), engines[-1])
for act, engine in [*zip(writes, engines), rebuild, (Engine.runs, Engine(sys.argv[1]))]:
    try:
        print(act(engine))
    except StoreUnavailable as error:
        print(error)
"""


class WiderRow(NamedTuple):
    id: str
    year: int


class NewRow(NamedTuple):
    id: str
    token_id: str


@pytest.fixture
def old(db, monkeypatch):
    """The tokens' table loses a column and gains one, and there is a new table."""
    dumps.load(GOLDEN, db)
    monkeypatch.delitem(tables.TABLES, tables.TokenRow)
    monkeypatch.setitem(tables.TABLES, WiderRow, tables.Table("bythebook_tokens", ("year",)))
    monkeypatch.setitem(tables.TABLES, NewRow, tables.Table("bythebook_new", stream="token_id"))
    monkeypatch.setitem(
        tables._ROWS, TOKEN, lambda t: [WiderRow(t.id, t.created_at.year), NewRow(t.id, t.id)]
    )
    return db


def assert_migrated(db):
    with Engine(db) as engine:
        signed = {
            "checkpoint": GOLDEN / "checkpoint.jsonl",
            "public_key": GOLDEN / "checkpoint.pub",
        }
        verdict = engine.audit.verify(**signed)
    assert (verdict.status, verdict.findings) == ("intact", [])
    assert sql(db, "SELECT version FROM bythebook_format ORDER BY 1") == [(1,), (2,), (3,)]
    assert sql(db, "SELECT 1 FROM bythebook_new JOIN bythebook_tokens USING (id) WHERE year > 2000")


def test_racing_openers_migrate_it_once_and_rewrite_no_event(old, reopen, monkeypatch):
    before, engines = sql(old, RECORD), [reopen(timeout=60) for _ in range(3)]
    together, is_current, waiting = Barrier(3), schema.is_current, [True] * 3

    def once_all_have_seen_the_old_format(found):
        if waiting and waiting.pop():
            together.wait(60)
        return is_current(found)

    monkeypatch.setattr(schema, "is_current", once_all_have_seen_the_old_format)
    with ThreadPoolExecutor(3) as pool:
        assert [len(holds) for holds in pool.map(Engine.holds, engines)] == [3] * 3
    assert_migrated(old)
    assert sql(old, RECORD) == before


@pytest.mark.parametrize("after", ["_reshape", "_refill"])
def test_a_kill_midway_changes_nothing(old, after):
    def migrate_and_die():
        work = getattr(migration, after)
        setattr(migration, after, lambda *a: (work(*a), os.kill(os.getpid(), signal.SIGKILL)))
        Engine(old).holds()

    before = dumps.structure(old)
    process = multiprocessing.get_context("fork").Process(target=migrate_and_die)
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert dumps.structure(old) == before
    assert_migrated(old)


def test_0_1_0_can_neither_connect_nor_go_on_writing(db, engine, released):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OLD_PROCESS, db], cwd=released, **pipes) as old:
        assert old.stdout.readline() == "connected\n"
        assert sql(db, "SELECT version FROM bythebook_format") == [(1,)]
        run = engine.session("chat").status()
        engine.catalog.add(protocol({"title": "Ship", "approval": {"by": ["ben"]}}))
        engine.session("newer").start("Deploy")
        before = sql(db, RECORD)
        *writes, _, connecting = old.communicate("\n", 60)[0].splitlines()
    assert [("request_key" in error) for error in writes] == [True] * 6, writes
    assert "Upgrade bythebook" in connecting
    assert sql(db, RECORD) == before
    assert engine.session("chat").update(2, "done", "by the new release").status == "done"
    assert engine.run(run.id).steps[0].validation == "by 0.1.0"
    assert engine.audit.verify().findings == []


def test_it_hides_no_sign_of_tampering(old, engine):
    (gone,), (edited,) = sql(old, "SELECT id FROM bythebook_runs ORDER BY id LIMIT 2")
    sql(old, "DELETE FROM bythebook_events WHERE originator_id = ?", gone)
    sql(old, "UPDATE bythebook_events SET link = state WHERE originator_id = ?", edited)
    assert {gone, edited} <= {finding.stream_id for finding in engine.audit.verify().findings}


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_only_the_owner_migrates_and_other_roles_then_reach_the_new_tables(old):
    limited = role_of(old, APPEND)
    with pytest.raises(StoreUnavailable, match="as their owner"), Engine(limited) as engine:
        engine.holds()
    assert_migrated(old)
    assert_migrated(limited)
