import zlib

import pytest

from bythebook import StoreUnavailable
from bythebook.domain.kinds import KINDS
from bythebook.projections.tables import TABLES
from support import tampering
from support.helpers import sql, topics
from support.stories import everything, long_run
from support.tampering import delete, edit, forge, found, put, swap

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)

BREAKS = {
    "a byte of state": lambda db, id_: edit(db, "state", b'"ana"', b'"ann"', id_, 3),
    "a byte of text": lambda db, id_: edit(db, "free_text", b"told", b"sold", id_, 3),
    "text blanked": lambda db, id_: put(db, "free_text", None, id_, 3),
    "another topic": lambda db, id_: put(db, "topic", "ProtocolRun.Unheard", id_, 3),
    "another link": lambda db, id_: put(db, "link", bytes(32), id_, 3),
    "an event deleted": lambda db, id_: delete(db, id_, 3, 3),
    "two events swapped": lambda db, id_: swap(db, id_, 3, 6),
}


def test_an_honest_store_with_some_of_everything_verifies(engine, db, tmp_path):
    run = everything(engine, tmp_path)
    kinds = {topic.partition(".")[0] for (topic,) in sql(db, "SELECT topic FROM bythebook_events")}
    assert kinds >= set(KINDS), "give `everything` some of the new kind of stream"
    empty = [t.name for t in TABLES.values() if not sql(db, f"SELECT 1 FROM {t.name}")]
    assert empty == [], "give `everything` some of the new kind of row"

    seen = []
    verdict = engine.audit.verify(progress=lambda *step: seen.append(step))
    assert (verdict.status, verdict.findings, verdict.events) == ("intact", [], len(topics(db)))
    assert "takes a checkpoint" in verdict.not_proven[0]
    assert seen[-1][:2] == ("Checking projections", verdict.events)
    assert (engine.audit.verify(run.id).ok, engine.audit.verify(run.id).streams) == (True, 2)


@pytest.mark.parametrize("tamper", BREAKS.values(), ids=BREAKS)
def test_a_break_is_named_and_the_engine_refuses_to_act_on_it(engine, reopen, db, run, tamper):
    tamper(db, run.id)
    for verdict in (engine.audit.verify(), engine.audit.verify(run.id)):
        assert found(verdict) == [(run.id, 3)]
    for read in (reopen().run, engine.audit.log, engine.audit.export, engine.audit.replay):
        with pytest.raises(StoreUnavailable, match=f"{run.id}.* version 3"):
            read(run.id)


@on_sqlite
@pytest.mark.parametrize("column", ["state", "free_text"])
def test_an_edit_in_plain_sql_which_turns_bytes_into_text(engine, reopen, db, run, column):
    change = f"UPDATE bythebook_events SET {column} = replace({column}, ?, ?) {tampering.ONE_EVENT}"
    sql(db, change, "a", "A", run.id, 3)
    assert found(engine.audit.verify()) == [(run.id, 3)]
    with pytest.raises(StoreUnavailable, match="version 3"):
        reopen().run(run.id)
    sql(db, change, "A", "a", run.id, 3)
    assert (engine.audit.verify().ok, reopen().run(run.id)) == (True, run)


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE bythebook_runs SET status = 'failed'", "differs from the events in status"),
        ("UPDATE bythebook_runs SET ended_at = NULL", "differs from the events in ended_at"),
        ("UPDATE bythebook_runs SET started_at = '2020-01-01'", "in started_at"),
        ("UPDATE bythebook_holds SET status = 'open'", "of bythebook_holds differs"),
        ("UPDATE bythebook_holds SET run_id = 'x'", "of bythebook_holds is missing"),
        ("UPDATE bythebook_search SET name = 'other'", "of bythebook_search differs"),
        ("DELETE FROM bythebook_runs", "of bythebook_runs is missing"),
        ("INSERT INTO bythebook_runs (id, status) VALUES ('zz', 'done')", "comes from no event"),
    ],
)
def test_an_edited_projection_is_found_and_rebuilt(engine, db, run, statement, problem):
    sql(db, statement)
    assert problem in str(engine.audit.verify().findings[0])
    assert engine.audit.verify(chain_only=True).ok
    engine.audit.rebuild()
    assert engine.audit.verify().findings == []
    assert [(each.id, each.status) for each in engine.audit.runs().items] == [(run.id, "done")]


def test_an_edited_snapshot_is_found_and_rebuilt(engine, reopen, db):
    run = long_run(engine)
    ((state,),) = sql(db, "SELECT state FROM bythebook_snapshots")
    forged = zlib.compress(zlib.decompress(state).replace(b"Private", b"forged"))
    sql(db, "UPDATE bythebook_snapshots SET state = ?", forged)
    assert "bythebook_snapshots" in engine.audit.verify(run.id).findings[0].problem
    assert engine.audit.rebuild().corrected == 1
    assert reopen().run(run.id) == run

    sql(db, "UPDATE bythebook_snapshots SET layout = 'of an older release'")
    assert engine.audit.verify().ok


def test_a_protocol_that_is_not_the_catalogs_is_found(engine, db, run):
    forge(db, "state", b"Ship it", b"Skip it", run.id, 1)
    (finding,) = engine.audit.verify().findings
    assert (finding.stream_id, finding.version) == (run.id, 1)
    assert "not version 1 of its catalog entry" in finding.problem

    forge(db, "state", b"Ship it", b"Skip it", run.protocol_id, 1)
    assert (run.id, 1) in found(engine.audit.verify(run.id)), "the content hash gives it away"


def test_a_forged_chain_that_makes_no_sense_is_a_finding(engine, db, run):
    forge(db, "state", b'"s1"', b'"s99"', run.id, 3)
    assert found(engine.audit.verify()) == [(run.id, 1)]


def test_a_write_during_a_verify_is_not_taken_for_tampering(engine, run):
    chats = [engine.session(f"chat {n}") for n in range(12)]
    for chat in chats:
        chat.start("Release", {"who": "all"})

    def write(doing, *_):
        while doing == "Checking projections" and chats:
            chats.pop().cancel("while the auditor was reading")

    assert engine.audit.verify(progress=write).findings == []
    assert not chats
