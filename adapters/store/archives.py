"""Choosing the archive that goes with a store."""

from bythebook.adapters.store.archive import SqlArchive
from bythebook.adapters.store.sql_store import SqlStore
from bythebook.adapters.store.sqlite import Sqlite
from bythebook.adapters.store.sqlite_archive import SqliteArchive
from bythebook.persistence.store import Store


def archive_of(store: Store) -> SqlArchive:
    assert isinstance(store, SqlStore)
    if isinstance(store.database, Sqlite):
        return SqliteArchive(store.database)
    from bythebook.adapters.store.postgres_archive import PostgresArchive

    return PostgresArchive(store.database)
