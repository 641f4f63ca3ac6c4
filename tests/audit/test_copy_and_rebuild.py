import threading

import pytest

from bythebook import Engine
from bythebook.audit import copying, drift
from bythebook.projections.tables import TABLES
from support.helpers import protocol, refused, sql
from support.stories import everything, long_run, quick
from support.tampering import edit, found, put


@pytest.fixture
def target(db, postgres, tmp_path):
    """An empty store of the other kind."""
    return str(tmp_path / "target.db") if "://" in db else postgres.new_store()


def test_a_store_goes_there_and_back(engine, db, target, tmp_path):
    run = everything(engine, tmp_path)
    engine.audit.erase(run.id, "before the copy")
    engine.catalog.add(protocol())
    running = engine.session("open").start("Deploy", request_id="once")
    engine.audit.checkpoint("signed")
    cursor = engine.audit.feed_end()

    copied = engine.audit.copy(target)

    assert (copied.already_there, copied.behind, copied.verdict.findings) == (0, False, [])
    with Engine(target) as there:
        assert there.audit.verify(checkpoint="signed").status == "intact"
        assert there.audit.runs() == engine.audit.runs()
        assert there.audit.feed(limit=1000) == engine.audit.feed(limit=1000)
        assert [hit.name for hit in there.catalog.search("proposed")] == ["Proposed"]
        assert there.tokens.list() == engine.tokens.list()
        assert there.session("open").start("Deploy", request_id="once").id == running.id
        there.session("open").cancel("over there")
        there.audit.erase_session("chat", "over there")
        assert there.audit.feed(cursor).items[0].version == 2

        back = there.audit.copy(db)

    assert (back.already_there, back.verdict.findings) == (copied.events, [])
    assert engine.run(running.id).reason == "over there"
    assert engine.session("chat").runs()[0].report == "[erased]"


def test_a_copy_carries_on_from_where_it_was_cut_off(engine, target, monkeypatch):
    monkeypatch.setattr(copying, "_PAGE", 20)
    run = long_run(engine)

    def die(doing, done, _):
        if done >= 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.audit.copy(target, progress=die)
    engine.audit.erase(run.id, "in between")
    copied = engine.audit.copy(target)
    assert (copied.already_there, copied.verdict.findings) == (60, [])
    assert "Private" not in str(sql(target, "SELECT free_text FROM bythebook_events"))
    assert engine.audit.copy(target).events == 0


def test_a_target_with_other_history_is_refused_and_left_alone(engine, run, target):
    engine.audit.copy(target)
    with Engine(target) as there:
        there.set_role("ops", "allow")
    before = sql(target, "SELECT * FROM bythebook_events")
    for _ in ("the target is ahead", "they have parted"):
        with refused("other_history"):
            engine.audit.copy(target)
        engine.set_role("ops", "deny")
    assert sql(target, "SELECT * FROM bythebook_events") == before


def test_a_copy_says_when_it_is_broken_or_behind(engine, db, run, target):
    edit(db, "state", b"ana", b"ann", run.id, 3)

    def write(doing, *_):
        if doing == "Rebuilding projections":
            engine.set_role("ops", "allow")

    copied = engine.audit.copy(target, progress=write)
    assert (found(copied.verdict), copied.behind) == ([(run.id, 3)], True)


def test_every_table_is_rebuilt_from_nothing(engine, db, tmp_path):
    everything(engine, tmp_path)
    assert not any(engine.audit.rebuild().to_dict().values())
    names = [table.name for table in TABLES.values()]

    def rows():
        return [sql(db, f"SELECT * FROM {n} ORDER BY id") for n in names if "snapshots" not in n]

    before = rows()
    for name in names + ([] if "://" in db else ["bythebook_search_index"]):
        sql(db, f"DELETE FROM {name}")
    engine.audit.rebuild()
    assert (rows(), engine.audit.verify().findings) == (before, [])
    assert sql(db, "SELECT count(*) FROM bythebook_snapshots") == [(1,)]
    assert [hit.name for hit in engine.catalog.search("proposed")] == ["Proposed"]


def test_a_broken_stream_is_not_rebuilt(engine, db):
    run = long_run(engine)
    sql(db, "DELETE FROM bythebook_snapshots")
    put(db, "free_text", None, run.id, 5)
    assert [(f.stream_id, f.version) for f in engine.audit.rebuild().skipped] == [(run.id, 5)]
    assert sql(db, "SELECT id FROM bythebook_snapshots") == []


@pytest.mark.parametrize(
    "damage", ["UPDATE bythebook_runs SET name = 'Wrong'", "DELETE FROM bythebook_runs"]
)
def test_a_writer_that_comes_between_reading_and_mending_wins(engine, db, monkeypatch, damage):
    engine.catalog.add(protocol())
    run = quick(engine, end=None)
    sql(db, damage)
    step = "confirm" if "UPDATE" in damage else "compare"
    read = getattr(drift, step)

    def then_write(*arguments):
        comparison = read(*arguments)
        if comparison.stream.id == run.id:
            engine.session("chat").cancel("just then")
        return comparison

    with monkeypatch.context() as patch:
        patch.setattr(drift, step, then_write)
        engine.audit.rebuild()
    assert sql(db, "SELECT name, status FROM bythebook_runs") == [("Deploy", "cancelled")]


def test_rebuild_and_verify_beside_live_writers(engine, reopen):
    engine.catalog.add(protocol())
    writers = [
        threading.Thread(target=lambda n=n: [quick(reopen(), n, end="finish") for _ in range(8)])
        for n in "ab"
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        engine.audit.rebuild()
        assert engine.audit.verify().findings == []
    assert [run.status for run in engine.audit.runs().items] == ["done"] * 16
    assert engine.audit.verify().findings == []
