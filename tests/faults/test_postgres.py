"""A real server that restarts, freezes, is cut off mid-commit or fails over."""

import os
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from bythebook import Engine, StoreUnavailable
from bythebook.adapters.store import postgres_connection
from support.helpers import protocol, sql, statuses, topics, wait_until
from support.postgres import Postgres
from support.proxy import ANSWER, REQUEST


@pytest.fixture
def db(server):
    return server.new_store()


@contextmanager
def running(db, **options):
    with Engine(db, **options) as engine:
        wait_until(lambda: succeeds(lambda: engine.catalog.add(protocol())))
        engine.session("chat").start("Deploy")
        yield engine.session("chat")


def succeeds(call):
    """For engines whose timeout is so short that a loaded machine may miss it."""
    try:
        call()
    except StoreUnavailable:
        return False
    return True


def both(first, second):
    return f"postgresql://postgres@127.0.0.1:{first.port},127.0.0.1:{second.port}/postgres"


def test_an_engine_outlives_a_restart(server, db):
    with running(db) as session:
        server.stop()
        server.start()
        session.update(1, "done", "seen")
        server.stop()
        with pytest.raises(StoreUnavailable, match="cannot be reached"):
            session.status()
        server.start()
        session.update(2, "done", "seen")
        assert statuses(session.todo()) == ["done", "done", "pending"]


@pytest.mark.parametrize("lost", [REQUEST, ANSWER])
def test_a_commit_that_is_cut_off_happens_once_with_no_request_id(proxy, db, lost):
    with Engine(proxy.url(db)) as engine:
        engine.catalog.add(protocol("Only"))
        session = engine.session("chat")
        for command in (
            lambda: session.start("Deploy"),
            lambda: session.update(1, "done", "seen"),
            session.stop_nudge,
            lambda: session.finish("Done."),
        ):
            proxy.cut(lost)
            assert command()
    assert proxy.cuts == {lost: 4}
    assert len(topics(db)) == len(set(topics(db))) == 7


def test_a_lost_acknowledgement_is_found_behind_later_commits_and_a_restart(proxy, server, db):

    def meanwhile():
        with Engine(db) as other:
            other.session("chat").update(2, "done", "by another")
        server.stop()
        server.start()

    with running(proxy.url(db)) as session:
        proxy.cut(ANSWER, then=meanwhile)
        assert session.update(1, "done", "seen").validation == "seen"
    assert topics(db).count("StepClosed") == 2


def test_a_commit_whose_outcome_cannot_be_learned_says_so(proxy, server, db):
    with running(db), Engine(proxy.url(db), timeout=1) as engine:
        session = engine.session("chat")
        wait_until(lambda: succeeds(session.status))
        proxy.cut(ANSWER, then=server.stop)
        with pytest.raises(StoreUnavailable, match="may have been recorded"):
            session.update(1, "done", "seen", request_id="one")
        wait_until(lambda: proxy.cuts)
        server.start()
        wait_until(lambda: succeeds(lambda: session.update(1, "done", "seen", request_id="one")))
    assert topics(db).count("StepClosed") == 1


def test_a_frozen_server_hangs_no_call(server, db):
    """The first call has a connection that was made before, and the others have none."""
    with running(db), Engine(db, timeout=0.3) as engine, ThreadPoolExecutor() as pool:
        session = engine.session("chat")
        wait_until(lambda: succeeds(session.status))
        with server.frozen():
            with pytest.raises(StoreUnavailable, match="no answer"):
                session.update(1, "done", "seen", request_id="one")
            turn = [pool.submit(ask) for ask in (session.reminder, session.stop_nudge)]
            assert session.call("todo", {"op": "read"}).code == "store_unavailable"
            assert [asked.result(60) for asked in turn] == [None, None]
        wait_until(lambda: succeeds(lambda: session.update(1, "done", "seen", request_id="one")))
    assert topics(db).count("StepClosed") == 1


@pytest.mark.parametrize("trusted_seconds", [0, 60], ids=["while idle", "just now"])
def test_a_connection_that_went_silent_does_not_open_the_gate(db, monkeypatch, trusted_seconds):
    """A stopped backend answers nothing and closes nothing, like a router that forgot it."""
    monkeypatch.setattr(postgres_connection, "_TRUSTED_SECONDS", trusted_seconds)
    monkeypatch.setattr(postgres_connection, "_PING_SECONDS", 0.3)
    name = f"silent_{uuid.uuid4().hex}"
    backends = ("SELECT pid FROM pg_stat_activity WHERE application_name = ?", name)
    with running(f"{db}&application_name={name}", timeout=3) as session:
        assert session.stop_nudge()
        ((backend,),) = sql(db, *backends)
        os.kill(backend, signal.SIGSTOP)
        try:
            assert session.stop_nudge()
        finally:
            os.kill(backend, signal.SIGCONT)
        wait_until(lambda: (backend,) not in sql(db, *backends))
    assert topics(db).count("StopBlocked") == 2


def test_a_commit_that_is_slow_and_so_is_sent_twice_happens_once(db):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with running(db, timeout=3) as session, ThreadPoolExecutor() as pool:
        with psycopg.connect(db) as holder:
            holder.execute("LOCK bythebook_events IN EXCLUSIVE MODE")
            slow = pool.submit(session.update, 1, "done", "seen")
            wait_until(lambda: len(sql(db, waiting)) == 2)
        assert slow.result().status == "done"
    assert topics(db).count("StepClosed") == 1


def test_a_commit_that_no_standby_has_is_not_acknowledged():
    with (
        Postgres() as primary,
        Postgres(standby_of=primary) as standby,
        running(primary.url(), timeout=1.5) as session,
    ):
        standby.stop()
        with pytest.raises(StoreUnavailable, match="may have been recorded"):
            session.update(1, "done", "seen")


def test_a_locked_table_makes_a_call_wait_and_never_fails_the_run(db):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with running(db) as session, Engine(db, timeout=0.3) as hasty, ThreadPoolExecutor() as pool:
        wait_until(lambda: succeeds(hasty.session("chat").status))
        with psycopg.connect(db) as holder:
            holder.execute("LOCK bythebook_events IN EXCLUSIVE MODE")
            with pytest.raises(StoreUnavailable):
                hasty.session("chat").cancel("This must not be recorded later.")
            wait_until(lambda: not sql(db, waiting))
            patient = pool.submit(session.update, 1, "done", "seen")
            wait_until(lambda: sql(db, waiting))
        assert patient.result().status == "done"
        assert session.status().status == "running"


def test_the_server_s_own_lock_timeout_is_a_retryable_error(db):
    with running(db + "%20-clock_timeout%3D50") as session, psycopg.connect(db) as holder:
        holder.execute("LOCK bythebook_events IN EXCLUSIVE MODE")
        with pytest.raises(StoreUnavailable, match="Try again"):
            session.update(1, "done", "seen")


def test_a_statement_that_the_server_rolls_back_is_not_taken_for_an_empty_answer(db):
    """As when a standby cancels a read. It would pass for "there is no run"."""
    with running(db, timeout=2) as session:
        sql(
            db,
            """CREATE FUNCTION conflict() RETURNS boolean LANGUAGE plpgsql
                AS 'BEGIN RAISE serialization_failure; END';
            ALTER TABLE bythebook_runs RENAME TO hidden;
            CREATE VIEW bythebook_runs AS SELECT * FROM hidden WHERE conflict()""",
        )
        with pytest.raises(StoreUnavailable, match="Try again"):
            session.runs()


def test_a_store_that_is_restored_under_a_warm_engine_is_believed(db):
    with running(db) as session:
        ((backed_up,),) = sql(db, "SELECT max(position) FROM bythebook_events")
        session.update(1, "done", "lost")
        sql(db, "DELETE FROM bythebook_events WHERE position > ?", backed_up)
        assert session.call("todo", {"op": "update", "index": 2, "status": "failed"}).code == (
            "out_of_order"
        )
        assert session.update(1, "done", "again").validation == "again"


def test_a_multi_host_url_follows_the_server_that_takes_writes():
    """The standby is listed first, and there is a moment with no primary at all."""
    with (
        Postgres() as primary,
        Postgres(standby_of=primary) as standby,
        running(both(standby, primary)) as session,
    ):
        session.update(1, "done", "on the primary")
        with Engine(standby.url()) as reader:
            wait_until(lambda: reader.session("chat").reminder())
            with pytest.raises(StoreUnavailable, match=r"read-only.*primary"):
                reader.session("chat").cancel("A standby can be read, and no more.")
        standby.execute("ALTER SYSTEM RESET synchronous_standby_names")
        standby.execute("SELECT pg_reload_conf()")
        primary.stop()
        promotion = threading.Timer(0.2, standby.promote)
        promotion.start()
        wait_until(lambda: succeeds(lambda: session.update(2, "done", "new", request_id="2")))
        promotion.join()
        assert [step.validation for step in session.todo()] == ["on the primary", "new", None]


def test_one_timeout_is_enough_to_leave_a_frozen_host(server, postgres, db):
    """However many connections it had. Two unrelated servers stand for the old and the new."""
    options = db[db.index("?") :]
    postgres.execute(f"CREATE SCHEMA {options.rpartition('%3D')[2]}")
    with running(db), Engine(both(server, postgres) + options, timeout=4) as engine:
        with ThreadPoolExecutor() as pool, psycopg.connect(db) as holder:
            engine.runs()
            holder.execute("LOCK bythebook_runs")
            for _ in range(3):
                pool.submit(engine.runs)
            wait_until(lambda: len(sql(db, "SELECT 1 FROM pg_locks WHERE NOT granted")) == 3)
        with server.frozen():
            succeeds(engine.runs)
            assert engine.runs() == []
