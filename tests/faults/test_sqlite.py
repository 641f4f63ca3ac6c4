"""A file that is locked, cannot be written, or is on a disk with no room."""

import os
import pwd
import resource
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from bythebook import Engine, StoreUnavailable
from golden import HOME, dumps
from support.helpers import protocol, sql, statuses, topics


@pytest.fixture
def db():
    """Outside pytest's own folder, which another user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="bythebook-") as folder:
        db = str(Path(folder, "store.db"))
        with Engine(db) as engine:
            engine.catalog.add(protocol())
            engine.session("chat").start("Deploy")
        yield db


@contextmanager
def locked(db):
    with closing(sqlite3.connect(db, isolation_level=None, check_same_thread=False)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        yield holder


@contextmanager
def no_file_larger_than(size):
    """A write past the limit fails part-way, as on a full disk. It needs no right to mount one."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def bound_by_permissions(folder):
    """Root is not, so it hands the test's folder to `nobody` and acts as that user."""
    if os.geteuid() != 0:
        yield
        return
    for path in (folder, *folder.iterdir()):
        shutil.chown(path, "nobody")
    os.seteuid(pwd.getpwnam("nobody").pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


def test_a_lock_makes_a_call_wait_and_then_gives_a_retryable_error(db, reopen):
    """Readers are not held up at all."""
    hasty, patient = reopen(timeout=0.1).session("chat"), reopen(timeout=60).session("chat")
    with locked(db) as holder:
        with pytest.raises(StoreUnavailable, match="Try again"):
            hasty.update(1, "failed", "This must not be recorded.")
        assert hasty.stop_nudge() is None
        assert "PROTOCOL ACTIVE" in hasty.reminder()
        threading.Timer(1.5, holder.rollback).start()
        assert patient.update(1, "done", "seen").status == "done"
    assert statuses(hasty.status().steps) == ["done", "pending", "pending"]


def test_a_full_disk_loses_nothing_and_the_run_goes_on_once_there_is_room(db, session):
    session.update(1, "done", "seen")
    before, room = topics(db), Path(f"{db}-wal").stat().st_size + 10_000
    with no_file_larger_than(max(room, 40_000)), pytest.raises(StoreUnavailable, match="space"):
        session.update(2, "done", "long " * 12_000)
    assert topics(db) == before
    assert sql(db, "PRAGMA integrity_check") == [("ok",)]
    assert session.update(2, "done", "long " * 12_000).status == "done"


def test_a_store_that_could_not_be_made_for_lack_of_room_is_made_later():
    with Engine("new.db") as engine:
        with no_file_larger_than(40_000), pytest.raises(StoreUnavailable, match="space"):
            engine.catalog.add(protocol())
        assert engine.catalog.add(protocol()).version == 1


def test_a_read_only_file_is_read_and_never_written(db, reopen):
    reopen().session("warm-up").set_plan(["Modules load on first use, and `nobody` cannot."])
    copy = Path(db).with_name("copy.db")
    sql(db, "VACUUM INTO ?", str(copy))
    copy.chmod(0o444)
    with bound_by_permissions(copy.parent), Engine(copy) as engine:
        session = engine.session("chat")
        assert statuses(session.todo()) == ["pending"] * 3
        with pytest.raises(StoreUnavailable, match="permissions"):
            session.update(1, "done", "seen")
        copy.chmod(0o644)
        assert session.update(1, "done", "seen").status == "done"


@pytest.mark.parametrize("old", [False, True], ids=["current", "format 1"])
def test_a_backup_in_a_read_only_folder_verifies_and_is_left_alone(db, engine, old):
    (folder := Path(db).with_name("shelf")).mkdir()
    backup = folder / "backup.db"
    for name in (str(backup), "warm-up.db"):
        dumps.load(HOME / "0.1.0", name) if old else engine.audit.copy(name)
    with Engine("warm-up.db") as warm:  # Modules load on first use, and `nobody` cannot.
        count = warm.audit.verify().events
    before = backup.read_bytes()
    backup.chmod(0o644)  # A copy is its owner's alone, and root reads this one as `nobody`.
    folder.chmod(0o555)
    with bound_by_permissions(folder.parent), Engine(backup) as reader:
        verdict = reader.audit.verify()
        assert (verdict.status, verdict.events) == ("intact", count)
        with pytest.raises(StoreUnavailable, match="permissions"):
            reader.catalog.add(protocol(name="New"))
    assert (list(folder.iterdir()), backup.read_bytes()) == ([backup], before)


def test_a_file_that_is_marked_read_only_is_not_migrated_even_by_root():
    dumps.load(HOME / "0.1.0", "old.db")
    Path("old.db").chmod(0o444)
    before = Path("old.db").read_bytes()
    with Engine("old.db") as reader:
        assert reader.audit.verify().status == "intact"
    assert Path("old.db").read_bytes() == before


def test_a_vacuumed_copy_goes_back_to_wal(db):
    sql(db, "VACUUM INTO 'copy.db'")
    with Engine("copy.db") as engine:
        engine.runs()
    assert sql("copy.db", "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("read", [Engine.runs, lambda engine: engine.audit.verify()])
def test_a_read_notices_that_the_file_was_replaced(db, engine, read):
    assert engine.runs()
    for path in Path(db).parent.iterdir():
        path.unlink()
    with Engine(db) as other:
        other.runs()
    with pytest.raises(StoreUnavailable, match="replaced"):
        read(engine)
    assert engine.runs() == []


@pytest.mark.parametrize("suffix", ["", "-shm"])
def test_a_link_to_an_open_store_is_not_opened_as_another(db, engine, suffix):
    engine.runs()
    os.link(db + suffix, link := Path(db).with_name("link.db"))
    for path in (link, f"{db}-shm"):
        with pytest.raises(StoreUnavailable, match="another name"):
            engine.audit.copy(path)
    assert engine.runs()


def test_a_damaged_file_is_reported_and_not_written_to(db, session):
    damaged = Path(db).read_bytes()[:8192]
    Path(db).write_bytes(damaged)
    with pytest.raises(StoreUnavailable, match="backup"):
        session.update(1, "done", "seen")
    assert Path(db).read_bytes() == damaged


def test_a_store_that_is_deleted_under_an_engine_acknowledges_nothing_into_the_void(db, session):
    """As when `git clean` removes .bythebook/ while a server is running."""
    session.update(1, "done", "seen")
    shutil.rmtree(Path(db).parent)
    with pytest.raises(StoreUnavailable):
        session.update(2, "done", "seen")
    Path(db).parent.mkdir()
    session.set_plan(["Begin again"])
    assert topics(db) == ["Planned"]
