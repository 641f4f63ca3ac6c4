"""Opening a store: bad locations, servers that are not there, formats, and racing first calls."""

import logging
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from threading import Barrier
from traceback import format_exception
from types import SimpleNamespace

import pytest

from bythebook import Engine, StoreUnavailable, wiring
from support.helpers import events, protocol, spawn, sql, wait_until

PARTS = ("hunter", "swordfish")


@pytest.fixture
def closed_port():
    """Bound and not listening, so that nothing else can be there."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def failure(db, **options):
    with pytest.raises(StoreUnavailable) as caught, Engine(db, **options) as engine:
        engine.catalog.add(protocol())
    return caught.value


def assert_no_password(error):
    """Not in the error, and not in any other that a traceback would show as its cause."""
    shown = "".join(line for line in format_exception(error) if not line.startswith("  "))
    assert not [part for part in PARTS if part in shown + repr(error)]


@pytest.mark.parametrize(
    "db",
    [
        "",
        "  ",
        ":memory:",
        "store\0.db",
        "sqlite:///store.db",
        "mysql://ana:hunter@{server}/db",
        "postgresql+psycopg://ana:hunter@{server}/db",
        "jdbc:postgresql://{server}/db?user=ana&pass=hunter",
        "postgresql:/ana:hunter@{server}/db",
        "postgresql//ana:hunter@{server}/db",
        "postgresql:ana:hunter@{server}",
        "ana:hunter@{server}/db",
        "ana:hunter@{server}",
        " postgresql://ana:hunter@{server}/db",
        '"postgresql://ana:hunter@{server}/db"',
        "DATABASE_URL=postgresql://ana:hunter@{server}/db",
        "postgresql://ana:hunter@swordfish@{server}/db",
        "postgresql://ana:hunter/swordfish@{server}/db",
        "postgresql://ana:hunter%zzswordfish@{server}/db",
        "postgresql://ana:hunter@{server}x/db",
        "postgresql://ana:hunter@[::1/db",
        "postgresql://ana:hunter@{server}/db?no_such_option=1",
        "host=127.0.0.1 password='hunter swordfish",
        "host=127.0.0.1 password=hunter swordfish",
    ],
)
def test_a_bad_location_is_named_as_such_and_makes_no_file(db, closed_port):
    error = failure(db.format(server=f"127.0.0.1:{closed_port}"))
    assert "postgresql://" in str(error)
    assert_no_password(error)
    assert list(Path().iterdir()) == []


def test_a_url_that_was_made_into_a_path_is_not_shown(closed_port):
    assert_no_password(failure(Path(f"postgresql://ana:hunter@127.0.0.1:{closed_port}/db")))


@pytest.mark.parametrize("name", ["runs 12:30.db", "ana@work.db", "é%20?#.db"])
def test_an_odd_file_name_is_still_a_file_name(name):
    with Engine(name) as engine:
        engine.catalog.add(protocol())
    assert len(events(name)) == 1


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ("postgresql://ana:hunter@127.0.0.1:{port}/db", "refused"),
        ("postgresql://127.0.0.1:{port}/db?password=hunter&sslpassword=swordfish", "refused"),
        ("host=127.0.0.1 port={port} password='hunter swordfish'", "refused"),
        ("postgresql://ana:hunter@127.0.0.1:{port}/db?sslmode=maybe", "sslmode"),
        ("postgresql://ana:hunter@127.0.0.1:{port}/db?connect_timeout=soon", "connect_timeout"),
    ],
)
def test_an_unreachable_server_is_reported_with_its_cause(db, cause, closed_port, caplog):
    caplog.set_level(logging.DEBUG)
    db = db.format(port=closed_port)
    error = failure(db, timeout=0.05)
    assert cause in str(error)
    assert_no_password(error)
    with Engine(db, timeout=0.05) as engine:
        assert engine.session("chat").reminder() is None
        reply = engine.session("chat").call("todo", {"op": "read"})
    assert reply.code == "store_unavailable"
    assert "reminder_left_out" in caplog.text
    assert not [part for part in PARTS if part in caplog.text + reply.text]


def test_a_server_that_is_down_is_tried_again_at_doubling_pauses_for_a_bounded_time(
    closed_port, monkeypatch
):
    pauses, began = [], time.monotonic()
    stopped = SimpleNamespace(sleep=pauses.append, monotonic=lambda: began + sum(pauses))
    monkeypatch.setattr("bythebook.adapters.store.postgres.time", stopped)
    failure(f"postgresql://ana@127.0.0.1:{closed_port}/db", timeout=60)
    assert len(pauses) > 3
    assert all(later >= 2 * earlier for earlier, later in pairwise(pauses))
    assert sum(pauses) <= 1


def test_the_command_line_exits_4_with_no_traceback(closed_port):
    process = spawn("runs", "--db", f"postgresql://ana:hunter@127.0.0.1:{closed_port}/db")
    output = process.communicate()[0]
    assert process.returncode == 4
    assert str(closed_port) in output
    assert not [word for word in ("Traceback", "hunter") if word in output]


def test_a_server_that_accepts_and_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = failure(f"postgresql://ana:hunter@127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
    assert "cannot be reached" in str(error)
    assert_no_password(error)


def test_a_wrong_password_or_database_is_named(postgres):
    role = f"role_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'right'")
    rules = postgres.data / "pg_hba.conf"
    rules.write_text(f"host all {role} 127.0.0.1/32 md5\n{rules.read_text()}")
    postgres.execute("SELECT pg_reload_conf()")
    url = postgres.url().replace("//postgres@", f"//{role}:hunter@")
    wait_until(lambda: "password authentication failed" in str(failure(url, timeout=0.05)))
    assert_no_password(failure(url, timeout=0.05))
    assert '"missing" does not exist' in str(failure(postgres.url("missing"), timeout=0.05))


def test_a_role_that_may_not_make_the_tables_is_told_who_can(postgres):
    role, url = f"role_{uuid.uuid4().hex}", postgres.new_store()
    postgres.execute(f"CREATE ROLE {role} LOGIN")
    message = str(failure(url.replace("//postgres@", f"//{role}@")))
    assert "as their owner" in message
    assert "CREATE ON SCHEMA" in message


def test_a_first_connection_by_a_role_with_no_rights_is_told_of_the_grant(postgres):
    role, url = f"role_{uuid.uuid4().hex}", postgres.new_database()
    sql(url, f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    limited = url.replace("//postgres@", f"//{role}@")
    assert "GRANT CREATE ON SCHEMA" in str(failure(limited))
    sql(url, f"GRANT CREATE ON SCHEMA public TO {role}")
    with Engine(limited) as engine:
        assert engine.runs() == []


def test_sqlite_is_asked_to_flush_each_commit_to_the_disk_itself():
    with closing(wiring.open_store("s.db", 30)) as store:
        asked = [store.query(f"PRAGMA {name}") for name in ("synchronous", "fullfsync")]
    assert asked == [[(2,)], [(1,)]]


def test_a_schema_is_its_own_store_and_a_role_s_own_schema_hides_none(postgres):
    url = postgres.url(name := f"db_{uuid.uuid4().hex}")
    postgres.execute(f"CREATE DATABASE {name}")
    with Engine(url) as engine:
        engine.catalog.add(protocol())
    sql(url, "CREATE SCHEMA team; CREATE SCHEMA postgres")
    with Engine(f"{url}?options=-csearch_path%3Dteam,public") as team, Engine(url) as engine:
        assert (len(team.catalog.list()), len(engine.catalog.list())) == (0, 1)


def test_an_encoding_that_cannot_hold_all_text_is_refused_at_once(postgres):
    name = f"db_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    assert "LATIN1" in str(failure(postgres.url(name)))
    assert sql(postgres.url(name), "SELECT to_regclass('bythebook_events')") == [(None,)]


def test_a_path_that_cannot_be_a_store_is_named_and_left_alone():
    Path("notes.txt").write_text("Not a database. " * 100)
    Path("folder").mkdir()
    for name, fix in [("notes.txt", "a new file"), ("folder", "folder"), ("no/s.db", "exists")]:
        message = str(failure(name))
        assert name in message
        assert fix in message
    assert Path("notes.txt").read_text() == "Not a database. " * 100
    assert sorted(path.name for path in Path().rglob("*")) == ["folder", "notes.txt"]


def test_a_newer_format_is_refused_and_nothing_changes(db, engine):
    engine.catalog.add(protocol("Old"))
    sql(db, "INSERT INTO bythebook_format VALUES (999)")
    before = events(db)
    assert "format 999" in str(error := failure(db))
    assert "Upgrade" in str(error)
    assert events(db) == before


def test_racing_first_connections_all_get_a_store(db, reopen):
    together = Barrier(8)

    def add(number):
        engine = reopen(timeout=60)
        together.wait(60)
        return engine.catalog.add(protocol(name=f"Protocol {number}")).version

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add, range(8))) == [1] * 8
    assert sql(db, "SELECT version FROM bythebook_format ORDER BY 1") == [(1,), (2,), (3,)]


def test_the_library_s_environment_variables_do_not_redirect_the_store(db, reopen, monkeypatch):
    monkeypatch.setenv("PERSISTENCE_MODULE", "eventsourcing.popo")
    reopen().catalog.add(protocol())
    assert len(events(db)) == 1
