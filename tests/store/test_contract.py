"""What the `Store` port promises: on SQLite, on Postgres, through a pooler and as a lesser role."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from threading import Barrier

import pytest
from eventsourcing.persistence import IntegrityError

from bythebook import Engine, StoreUnavailable
from bythebook.persistence.store import ChainedEvent, Query
from bythebook.projections.tables import HoldRow, SnapshotRow
from support.helpers import protocol, refused, sql, statuses

A, B, C, KEY = (str(uuid.UUID(int=number)) for number in range(1, 5))
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def event(stream_id, version, key=None, state=b"{}", free_text=b"{}"):
    return ChainedEvent(stream_id, version, "Test.Happened", state, free_text, os.urandom(32), key)


def hold(name, status="open", at=NOON):
    return HoldRow(name, A, status, at)


def versions(store, stream_id, **window):
    return [found.originator_version for found in store.select_events(stream_id, **window)]


def test_events_come_back_byte_for_byte(store):
    written = [
        event(A, 1, state=bytes(range(256)), free_text="?'%s $1 \\ é 日本".encode()),
        event(A, 2, state=os.urandom(2 << 20), free_text=None),
    ]
    store.insert_events(written)
    assert list(store.select_events(A)) == written
    assert versions(store, B) == []


def test_a_commit_may_hold_more_values_than_a_statement_has_parameters(store):
    """As when each step of the longest plan comes with feedback."""
    first = event(A, 1, KEY, state=bytes(range(256)), free_text=None)
    written = [first, *(event(A, version) for version in range(2, 9400))]
    with pytest.raises(IntegrityError):
        store.insert_events(written, expected={B: first.link})
    store.insert_events(written, expected={B: b""}, rows=[hold("h")])
    assert store.heads([A]) == {A: (len(written), written[-1].link)}
    assert store.find_request(KEY) == replace(first, request_key=None)
    assert store.select(Query(HoldRow)) == [hold("h")]


def test_a_stream_is_read_by_window(store):
    store.insert_events([event(stream, n) for n in range(1, 6) for stream in (A, B)])
    assert versions(store, A, gt=1, lte=4) == [2, 3, 4]
    assert versions(store, A, desc=True, limit=2) == [5, 4]
    assert versions(store, A, gt=5) == versions(store, A, lte=0) == []


def test_heads_are_given_for_the_streams_that_exist(store):
    last = [event(A, 2), *(event(str(uuid.uuid4()), 1) for _ in range(600))]
    store.insert_events([event(A, 1), *last])
    heads = store.heads([B, *(each.originator_id for each in last)])
    assert heads == {each.originator_id: (each.originator_version, each.link) for each in last}
    assert store.heads([]) == {}


def test_a_commit_that_loses_writes_nothing(store):
    """Whichever guard stops it, neither its other streams nor its rows are touched."""
    first, head = event(A, 1, KEY), event(A, 2)
    store.insert_events([first, head], rows=[hold("h")])
    for more, expected in [
        ([event(A, 2)], {}),  # the version is taken
        ([event(C, 1, KEY)], {}),  # the request was made before
        ([], {A: first.link}),  # a stream that was only read has moved
        ([], {A: b""}),  # it was taken to be empty
        ([], {A: head.link, C: head.link}),  # it is gone, as after a restore
    ]:
        with pytest.raises(IntegrityError):
            store.insert_events(
                [event(B, 1), *more], expected=expected, rows=[hold("h", "answered"), hold("i")]
            )
        assert store.heads([A, B, C]) == {A: (2, head.link)}
        assert store.select(Query(HoldRow)) == [hold("h")]
    store.insert_events([event(B, 1)], expected={A: head.link, C: b""})
    assert versions(store, B) == [1]


def test_a_request_is_found_by_its_key(store):
    assert store.find_request(KEY) is None
    store.insert_events([event(A, 1), keyed := event(B, 1, KEY), event(B, 2)])
    found = store.find_request(KEY)
    assert (found.originator_id, found.originator_version, found.link) == (B, 1, keyed.link)


def test_rows_are_replaced_filtered_and_sorted(store):
    """Times sort as moments whatever their zone, and ids as bytes whatever the locale."""
    earlier = (NOON - timedelta(microseconds=1)).astimezone(timezone(timedelta(hours=9)))
    saved = SnapshotRow(A, 1, b"\0", "layout", b"\xff\0")
    store.insert_events([event(A, 1)], rows=[hold("a"), hold("B"), hold("c'?"), saved])
    store.insert_events([event(A, 2)], rows=[hold("c'?", "answered", earlier)])

    def ids(*where, **options):
        return [row.id for row in store.select(Query(HoldRow, where, **options))]

    assert ids() == ["B", "a", "c'?"]
    assert ids(order="opened_at, id", limit=2) == ["c'?", "B"]
    assert ids(("status = ?", "open"), ("id > ?", "B")) == ["a"]
    assert ids(("opened_at < ?", NOON)) == ["c'?"]
    assert store.select(Query(SnapshotRow)) == [saved]


def test_a_heartbeat_lasts_until_it_expires_or_is_forgotten(store):
    beats = store
    beats.beat("lapsed", 3600)
    beats.beat("lapsed", -1)
    beats.beat("live", 3600)
    assert [beats.is_beating(lease) for lease in ("live", "lapsed", "no")] == [True, False, False]
    beats.forget_beats("live")
    assert not beats.is_beating("live")


def test_of_racing_writers_one_wins_each_version(store):
    """Half of them name the two streams in the other order, which must not deadlock."""
    writers, rounds = 6, 8
    together = Barrier(writers)

    def write(number):
        won = []
        for version in range(1, rounds + 1):
            together.wait(60)
            pair = [event(stream, version, state=b"%d" % number) for stream in (A, B)]
            try:
                store.insert_events(pair[:: 1 if number % 2 else -1])
                won.append((version, b"%d" % number))
            except IntegrityError:
                pass
        return won

    with ThreadPoolExecutor(writers) as pool:
        winners = sorted(win for won in pool.map(write, range(writers)) for win in won)
    assert [version for version, _ in winners] == list(range(1, rounds + 1))
    for stream in (A, B):
        stored = store.select_events(stream)
        assert [(each.originator_version, each.state) for each in stored] == winners


def test_a_closed_store_says_so(store):
    store.heads([A])
    store.close()
    with pytest.raises(StoreUnavailable, match="closed"):
        store.heads([A])


def test_runs_go_to_their_end_side_by_side(any_db):
    """With holds, leases and checks, so that every table is written."""
    with Engine(any_db) as engine:
        engine.catalog.add(protocol("Say", {"title": "Do", "run": "true", "approval": True}))

    def drive(name):
        with Engine(any_db, timeout=30) as engine:
            session = engine.session(name)
            run = session.start("Deploy", request_id="start")
            assert session.start("Deploy", request_id="start").id == run.id
            with refused("out_of_order"):
                session.update(2, "done", "early")
            session.update(1, "done", "said")
            engine.answer(session.status().holds[0].id, "approve")
            return engine.executor.resume(run.id)

    with ThreadPoolExecutor() as pool:
        for run in pool.map(drive, "abcd"):
            assert (run.status, statuses(run.steps)) == ("done", ["done", "done"])
    sql(any_db, "DELETE FROM bythebook_runs")
    with Engine(any_db) as engine:
        assert not engine.audit.verify().ok
        engine.audit.rebuild()
        assert engine.audit.verify().ok
        assert [entry.name for entry in engine.catalog.search("deploy")] == ["Deploy"]


@pytest.mark.parametrize("change", ["UPDATE {} SET topic = ''", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_lesser_role_really_cannot_change_events(appender, change):
    with pytest.raises(Exception, match="permission denied"):
        sql(appender, change.format("bythebook_events"))


def test_erasure_needs_the_other_role(appender, eraser):
    with Engine(appender) as engine, Engine(eraser) as entitled:
        engine.catalog.add(protocol())
        engine.session("chat").start("Deploy")
        run = engine.session("chat").cancel("private")
        with pytest.raises(StoreUnavailable, match="permission denied"):
            engine.audit.erase(run.id, "Asked to.")
        assert entitled.run(run.id).reason == "private"
        entitled.audit.erase(run.id, "Asked to.")
        assert engine.run(run.id).reason == "[erased]"
        assert engine.audit.verify().ok
