"""The feed as typed events, and as a subscription for a user's own projection."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import psycopg
import pytest

from bythebook import events
from bythebook.audit.archive import all_events, no_progress
from bythebook.domain.events import Event
from bythebook.persistence.mapper import decode
from golden import story
from support.generated import ROOT
from support.helpers import protocol, refused, sql, wait_until
from support.server import Served

PUBLIC = {kind for kind in vars(events).values() if hasattr(kind, "TOPIC")}


def numbered(engine, gt=None):
    found = events.subscribe(engine, gt)
    return [(tracking.notification_id, item.cursor) for item, tracking in found]


def test_every_event_is_public_and_documented():
    ours = {kind for kind in Event.BY_TOPIC.values() if kind.__module__.startswith("bythebook.")}
    assert ours == PUBLIC
    assert [kind for kind in PUBLIC if not kind.__doc__] == []


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_the_feed_gives_each_type_as_it_was_stored(db, clock, engine):
    story.tell(db, clock)
    with Served(engine) as server:
        items = server.remote(role="auditor").audit.feed(limit=1000).items
    stored = {
        (row.originator_id, row.originator_version): decode(row)
        for row in all_events(engine.audit._archive, "", no_progress)
    }
    assert {type(item.event) for item in items} == PUBLIC
    for item in items:
        if not isinstance(item.event, events.AttachmentPieceStored):  # the feed has no bytes
            whole = stored[item.stream_id, item.version].model_copy(update={"receipt": None})
            assert item.event == whole


def test_a_subscription_goes_on_from_a_number(engine, run):
    everything = numbered(engine)
    assert [number for number, _ in everything] == list(range(1, len(everything) + 1))
    assert [cursor for _, cursor in everything] == [e.cursor for e in engine.audit.feed().items]
    assert numbered(engine, 5) == everything[5:]
    assert numbered(engine, len(everything)) == []
    with refused("unknown_cursor", "older backup"):
        numbered(engine, len(everything) + 1)


def test_it_waits_for_more_until_told_to_stop(engine):
    stop, topics = threading.Event(), []
    engine.catalog.add(protocol())
    for item, _ in events.subscribe(engine, until=stop):
        topics.append(item.topic)
        if len(topics) == 1:
            engine.catalog.retire("Deploy")
        else:
            stop.set()
    assert topics == ["Entry.Published", "Entry.Retired"]


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_slow_commit_changes_no_number(engine, db):
    entry = engine.catalog.add(protocol())
    (row,) = sql(db, "SELECT topic, state, free_text, link FROM bythebook_events")
    with closing(psycopg.connect(db)) as slow:
        slow.execute(
            "INSERT INTO bythebook_events (originator_id, originator_version, topic, state,"
            " free_text, link) VALUES (%s, 2, %s, %s, %s, %s)",
            (entry.id, *row),
        )
        engine.session("later").set_plan(["Committed first"])
        before = numbered(engine)
        slow.commit()
    assert len(before) == 1
    assert before + numbered(engine, 1) == numbered(engine)
    assert len(numbered(engine)) == 3


def test_the_example_projection_sees_each_step_once_across_kills(engine, db):
    example = [sys.executable, ROOT / "examples/projection.py", "steps.db"]
    environment = os.environ | {"BYTHEBOOK_DB": db}

    def rows():
        try:
            return sql("steps.db", "SELECT run_id, step FROM closed_steps ORDER BY rowid")
        except sqlite3.OperationalError:  # it has not made its table yet
            return []

    engine.catalog.add(protocol(*map(str, range(60))))
    closed = []
    for _ in range(3):
        session, before = engine.session(f"chat {len(closed)}"), len(rows())
        run = session.start("Deploy")
        for number in range(1, 61):
            session.update(number, "done", "ok")
            closed.append((run.id, f"s{number}"))
        with subprocess.Popen([*example, "--follow"], env=environment) as following:
            try:
                wait_until(lambda before=before: len(rows()) > before)
            finally:
                following.kill()
    subprocess.run(example, env=environment, check=True)
    assert rows() == closed
