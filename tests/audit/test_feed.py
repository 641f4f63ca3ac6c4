import subprocess
from contextlib import closing

import psycopg
import pytest

from bythebook import Engine, StoreUnavailable
from support.helpers import protocol, refused, sql
from support.postgres import Postgres
from support.stories import quick, release

on_postgres = pytest.mark.parametrize("db", ["postgres"], indirect=True)


def read(engine, cursor=None, limit=3):
    items = []
    while (page := engine.audit.feed(cursor, limit)).items:
        items, cursor = items + page.items, page.cursor
    return items, page.cursor


def places(items):
    return [(item.stream_id, item.version) for item in items]


def test_the_feed_gives_every_event_once_and_in_order(engine, db, tmp_path):
    items, start = read(engine)
    assert (items, start) == ([], engine.audit.feed_end())
    run = release(engine, tmp_path)
    items, cursor = read(engine, start)
    stored = sql(db, "SELECT originator_id, originator_version FROM bythebook_events")
    assert sorted(places(items)) == sorted((str(id_), version) for id_, version in stored)
    of_run = [item for item in items if item.stream_id == run.id]
    assert [item.version for item in of_run] == list(range(1, 11))
    assert (of_run[2].topic, of_run[2].data["step"]) == ("ProtocolRun.StepClosed", "s1")
    assert of_run[2].text["validation"] == "told Zoë Private"
    assert "Private" not in str([item.data for item in items])
    assert cursor == items[-1].cursor == engine.audit.feed_end()
    assert read(engine, items[4].cursor)[0] == items[5:]


def test_a_cursor_that_the_store_does_not_know_is_refused(engine, db):
    engine.catalog.add(protocol())
    lost = engine.audit.feed_end()
    sql(db, "DELETE FROM bythebook_events")
    engine.catalog.add(protocol("Another history"))
    with refused("unknown_cursor", "restored from a backup"):
        engine.audit.feed(lost)
    with refused("invalid_argument"):
        engine.audit.feed("12")


@on_postgres
def test_a_slow_commit_is_not_missed(engine, db):
    entry = engine.catalog.add(protocol())
    cursor = engine.audit.feed_end()
    (row,) = sql(db, "SELECT topic, state, free_text, link FROM bythebook_events")
    with closing(psycopg.connect(db)) as slow:
        slow.execute(
            "INSERT INTO bythebook_events (originator_id, originator_version, topic, state,"
            " free_text, link) VALUES (%s, 2, %s, %s, %s, %s)",
            (entry.id, *row),
        )
        with Engine(db) as other:
            other.session("later").set_plan(["Committed first"])
        page = engine.audit.feed(cursor)
        assert (page.items, page.cursor, page.held_back) == ([], cursor, True)
        assert engine.audit.feed_end() == cursor
        slow.commit()
    page = engine.audit.feed(cursor)
    assert [item.topic for item in page.items] == ["Entry.Published", "Plan.Planned"]
    assert not page.held_back


def test_the_feed_goes_on_after_a_dump_is_restored_into_a_new_cluster(postgres):
    old = postgres.new_database()
    sql(
        old,
        "DO $$BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END$$",
    )
    with Engine(old) as engine:
        engine.catalog.add(protocol())
        quick(engine)
        before, cursor = read(engine)
    dump = subprocess.check_output([postgres.programs / "pg_dump", old])
    with Postgres() as fresh:
        restore = [postgres.programs / "psql", "-q", "-v", "ON_ERROR_STOP=1", fresh.url()]
        subprocess.run(restore, input=dump, check=True, capture_output=True)
        with Engine(fresh.url() + "?options=-cdefault_transaction_read_only%3Don") as auditor:
            assert read(auditor)[0] == before
        sql(fresh.url(), "CREATE ROLE app LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO app")
        not_the_owner = Engine(fresh.url().replace("//postgres@", "//app@"))
        with not_the_owner, pytest.raises(StoreUnavailable, match="as their owner"):
            quick(not_the_owner)
        with Engine(fresh.url()) as engine:
            run = quick(engine)
            after, _ = read(engine, cursor)
            assert len(after) == 4
            assert run.id in {item.stream_id for item in after}
            assert read(engine)[0] == before + after
        by_id = "SELECT era FROM bythebook_events ORDER BY transaction_id LIMIT 1"
        assert sql(fresh.url(), by_id) == [(1,)], "the new ids should be lower than the old"
