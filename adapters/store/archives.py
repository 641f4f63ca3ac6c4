"""Choosing the archive that goes with a store, and what an audit does in its own way on SQLite."""

import sqlite3
from collections.abc import Sequence

from bythebook.adapters.store import schema
from bythebook.adapters.store.archive import BLANK, SqlArchive, deletion, marks
from bythebook.adapters.store.sql_store import SqlStore
from bythebook.adapters.store.sqlite import Sqlite, put_rows
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent, Store
from bythebook.projections.tables import Row

_REINDEX = """
    BEGIN IMMEDIATE;
    DELETE FROM bythebook_search_index;
    INSERT INTO bythebook_search_index SELECT * FROM bythebook_search;
    COMMIT"""


class SqliteArchive(SqlArchive):
    SETTLED = "true"  # there is one writer at a time

    def __init__(self, database: Sqlite) -> None:
        super().__init__(database)
        self._database = database

    def erase(self, erasure: ChainedEvent, rows: Sequence[Row]) -> bool:
        changed, stale = self._changes(erasure.originator_id, rows)

        def write(db: sqlite3.Connection) -> None:
            values = schema.event_values(erasure)
            insert = f"INSERT INTO bythebook_events ({schema.EVENT_COLUMNS}) VALUES"
            db.execute("BEGIN IMMEDIATE")
            with db:
                db.execute(f"{insert} {marks(len(values))}", values)
                db.execute(BLANK, (erasure.originator_id, erasure.originator_version))
                put_rows(db, changed)
                for row in stale:
                    db.execute(deletion(row), row[:1])

        try:
            self._database.with_connection(write)
        except sqlite3.IntegrityError:
            return False
        return True

    def name(self) -> str:
        return str(self._database.path.resolve())

    def reindex(self) -> None:
        self._database.with_connection(lambda db: db.executescript(_REINDEX))

    def scrub(self) -> None:
        """`secure_delete` misses the copies that moving a row between pages leaves behind."""
        unfinished = (
            "The text is erased, but its old bytes may still be in the store's files. "
            "Erase again to remove them."
        )
        try:
            self._query("VACUUM")
            ((blocked, _, _),) = self._query("PRAGMA wal_checkpoint(TRUNCATE)")
        except StoreUnavailable as error:
            raise StoreUnavailable(f"{error} {unfinished}") from None
        if blocked:
            raise StoreUnavailable(f"Another process keeps a transaction open. {unfinished}")


def archive_of(store: Store) -> SqlArchive:
    assert isinstance(store, SqlStore)
    if isinstance(store.database, Sqlite):
        return SqliteArchive(store.database)
    from bythebook.adapters.store.postgres_archive import PostgresArchive

    return PostgresArchive(store.database)
