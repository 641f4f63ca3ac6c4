"""SQLite: the store that needs no set-up. A commit is on disk before it is acknowledged."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from bythebook.adapters import files
from bythebook.adapters.store import full_text, migration, schema
from bythebook.adapters.store.archive import SqlArchive, marks
from bythebook.adapters.store.pool import Pool
from bythebook.adapters.store.schema import Dialect
from bythebook.adapters.store.sql_store import SqlStore, Statement
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import Row

T = TypeVar("T")

_FIXES = {
    "BUSY": "Another process holds it. Try again.",
    "CANTOPEN": "Check that its folder exists and that you may write there.",
    "CORRUPT": "Restore it from a backup.",
    "FULL": "Free some disk space and try again.",
    "IOERR": "Check its disk for free space and for faults, and try again.",
    "NOTADB": "Give the path of a bythebook store, or of a new file.",
    "READONLY": "Check the permissions of the file and of its folder.",
}


class _Connection(sqlite3.Connection):
    frozen = False  # It sees the store only as it was when it connected.
    stamp: object = None  # of the files that it opened


class _Transaction(SqlArchive):
    def __init__(self, db: sqlite3.Connection) -> None:
        self.dialect = Sqlite.dialect
        self._db = db

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self._db.execute(sql, _bound(values)).fetchall()


class Sqlite(SqlStore):
    dialect = Dialect(
        types={str: "text", int: "integer", bool: "integer", bytes: "blob", datetime: "text"},
        events_ddl=[
            """CREATE TABLE IF NOT EXISTS bythebook_events (
                position integer PRIMARY KEY,
                originator_id text NOT NULL,
                originator_version integer NOT NULL,
                topic text NOT NULL,
                state blob NOT NULL,
                free_text blob,
                link blob NOT NULL,
                repeat_key text,
                UNIQUE (originator_id, originator_version))"""
        ],
        feed_order=("position",),
        settled="true",  # there is one writer at a time
        now="((julianday('now') - 2440587.5) * 86400)",
        full_text=full_text.SQLITE,
        list_columns="SELECT name FROM pragma_table_info(?)",
        list_indexes="SELECT name FROM pragma_index_list(?)",
    )

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self._wal = f"{os.path.realpath(path)}-wal"
        self._timeout = timeout
        self._pool = Pool(self._connect, size=8)
        self._writing = threading.Lock()  # threads queue here, as SQLite's own wait is a poll
        _OPEN_STORES.add(self)
        files.SQLITE_PATHS[self] = path

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self.with_connection(lambda db: db.execute(sql, _bound(values)).fetchall())

    def _append(
        self,
        events: Sequence[ChainedEvent],
        expected: Mapping[str, bytes],
        rows: Sequence[Row],
        also: Sequence[Statement] = (),
    ) -> bool:
        def write(db: _Connection) -> bool:
            first = [*schema.event_values(events[0]), *chain(*expected.items())]
            if len(events) == 1 and not (rows or also):  # one statement is a transaction itself
                return db.execute(_insert_sql(len(expected)), first).rowcount == 1
            db.execute("BEGIN IMMEDIATE")
            with db:
                if not db.execute(_insert_sql(len(expected)), first).rowcount:
                    return False
                db.executemany(_insert_sql(0), map(schema.event_values, events[1:]))
                for row in rows:
                    db.execute(schema.upsert(type(row), f"VALUES {marks(len(row))}"), _bound(row))
                for statement in also:
                    db.execute(*statement)
            return True

        if not self._writing.acquire(timeout=self._timeout):
            raise StoreUnavailable(f"The store {self.path} is busy. Try again.")
        try:
            return self.with_connection(write)
        except sqlite3.IntegrityError:
            return False
        finally:
            self._writing.release()

    def name(self) -> str:
        return str(self.path.resolve())

    def reindex(self) -> None:
        self.with_connection(lambda db: db.executescript(full_text.SQLITE_REFILL))

    def scrub(self) -> None:
        """`secure_delete` misses the copies that moving a row between pages leaves behind."""
        unfinished = (
            "The text is erased, but its old bytes may still be in the store's files. "
            "Erase again to remove them."
        )
        try:
            self.query("VACUUM")
            ((blocked, _, _),) = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        except StoreUnavailable as error:
            raise StoreUnavailable(f"{error} {unfinished}") from None
        if blocked:
            raise StoreUnavailable(f"Another process keeps a transaction open. {unfinished}")

    def with_connection(self, work: Callable[[_Connection], T]) -> T:
        try:
            db = self._pool.take(time.monotonic() + self._timeout)
            try:
                self._require_same_files(db)
                result = work(db)
                if db.frozen:  # No lock kept a writer from changing the file during the read.
                    self._require_same_files(db)
            except BaseException:
                self._pool.discard(db)  # which ends any transaction that is still open
                self._pool.drain()  # the others may be as wrong about the file
                raise
        except sqlite3.IntegrityError:
            raise
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
            problem = f"The store {self.path} cannot be used: {error}. {_FIXES.get(name, '')}"
            raise StoreUnavailable(problem.strip()) from None
        self._pool.give_back(db)
        return result

    def close(self) -> None:
        self._pool.close()
        files.SQLITE_PATHS.pop(self, None)

    def shut_until(self, until: ExitStack) -> None:
        if self._writing.acquire(timeout=self._timeout):
            until.callback(self._writing.release)
        until.enter_context(self._pool.emptied(time.monotonic() + self._timeout))

    def _require_same_files(self, db: _Connection) -> None:
        """SQLite would go on reading, and committing to, a file that is gone."""
        if db.stamp != self._stamp(db.frozen):
            raise StoreUnavailable(
                f"The store {self.path} was deleted or replaced while it was in use. "
                "Put it back, or try again to go on with whatever is there now."
            )

    def _stamp(self, frozen: bool) -> tuple[object, object]:
        return _identity(self.path, frozen), _identity(self._wal, frozen)

    def _connect(self, deadline: float) -> _Connection:
        if files.store_file(self.path) not in (None, os.path.realpath(self.path)):
            raise StoreUnavailable(
                f"{self.path} is part of a store that is in use under another name. Use that name."
            )
        if self.path.is_file() and not (
            _may_write(self.path) and _may_write(Path(self._wal).parent)
        ):
            return self._connect_read_only()
        db = self._open(self.path.as_uri())
        try:
            opened = _identity(self.path)
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync can lose a power cut.
            db.execute("PRAGMA secure_delete = ON")  # Erased text must leave the file.
            is_current = schema.is_current(_format(db))
            if not is_current:
                _make_private(os.path.realpath(self.path))
            self._use_wal(db, deadline)  # A copy made by VACUUM INTO has lost that mode.
            if not is_current:
                _upgrade(db)
            _format(db)  # A read makes the -wal file, which then lasts as long as the connection.
            db.stamp = opened, _identity(self._wal)
        except BaseException:
            db.close()
            raise
        return db

    def _connect_read_only(self) -> _Connection:
        """With no -wal file, SQLite must be told that nobody writes, or it tries to make one."""
        stamp, at_rest = self._stamp(frozen=True), _identity(self._wal) is None
        with ExitStack() as unused:
            db = self._open(f"{self.path.as_uri()}?mode=ro&immutable={at_rest:d}")
            unused.enter_context(closing(db))
            if schema.is_current(_format(db)):
                db.frozen = at_rest
                db.stamp = stamp if at_rest else self._stamp(frozen=False)
                unused.pop_all()
                return db
            # An older store is migrated in a temporary copy, which SQLite deletes on closing.
            copy = self._open("")
            db.backup(copy)
        _upgrade(copy)
        copy.execute("PRAGMA query_only = ON")
        copy.frozen, copy.stamp = True, stamp
        return copy

    def _open(self, uri: str) -> _Connection:
        return sqlite3.connect(
            uri,
            timeout=self._timeout,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
            uri=True,
        )

    def _use_wal(self, db: sqlite3.Connection, deadline: float) -> None:
        """Changing the journal mode does not wait for a lock, so racing processes retry."""
        while True:
            try:
                db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


# SQLite counts a process's locks in its memory. A forked child inherits the count and not the
# locks, so once the parent has closed the file, the child commits to a log that has been deleted.
# No connection may therefore be open at a fork.
_OPEN_STORES: WeakSet[Sqlite] = WeakSet()
_FORKING = threading.Lock()
_AFTER_FORK = ExitStack()


def _before_fork() -> None:
    _AFTER_FORK.enter_context(_FORKING)
    for store in list(_OPEN_STORES):
        store.shut_until(_AFTER_FORK)


def _after_fork() -> None:
    _AFTER_FORK.pop_all().close()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@lru_cache(maxsize=64)
def _insert_sql(guards: int) -> str:
    """Inserts one event, if each of so many streams ends in the link that is given for it."""
    unmoved = " AND ".join([f"coalesce({schema.HEAD_LINK}, x'') = ?"] * guards) or "true"
    into = f"bythebook_events ({schema.EVENT_COLUMNS})"
    return f"INSERT INTO {into} SELECT ?, ?, ?, ?, ?, ?, ? WHERE {unmoved}"


def _identity(path: files.FilePath, with_contents: bool = False) -> object:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns) if with_contents else found.st_ino


def _may_write(path: Path) -> bool:
    """Root may write anything, but must not migrate a backup that was marked read-only."""
    return os.access(path, os.W_OK, effective_ids=True) and bool(path.stat().st_mode & 0o222)


def _make_private(path: str) -> None:
    """For a new or migrated store. One that its group may write was shared on purpose."""
    for each in (Path(path + suffix) for suffix in ("", "-wal", "-shm")):
        with suppress(OSError):
            mode = each.stat().st_mode
            each.chmod(mode & (0o770 if mode & 0o020 else 0o700))


def _upgrade(db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    with db:
        migration.upgrade(_Transaction(db), _format(db))


def _format(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'bythebook_format'").fetchall():
        return 0
    return db.execute(schema.READ_FORMAT).fetchone()[0] or 0


def _bound(values: Sequence[object]) -> list[object]:
    """Times are text of one length and zone, so that they sort."""
    return [
        value.astimezone(UTC).isoformat(timespec="microseconds")
        if type(value) is datetime
        else value
        for value in values
    ]


class InMemory(Sqlite):
    """A throwaway store with no file. Each connection would have its own, so all share one."""

    def __init__(self) -> None:
        super().__init__(Path(":memory:"), timeout=60)
        self._in_use = threading.RLock()
        self._db = self._open("file::memory:")
        _upgrade(self._db)

    def with_connection(self, work: Callable[[_Connection], T]) -> T:
        with self._in_use:
            return work(self._db)

    def close(self) -> None:
        super().close()
        self._db.close()
