"""Making a new store, or bringing an older one to today's format."""

from collections.abc import Iterator

from bythebook.adapters.store import schema
from bythebook.adapters.store.schema import (
    Dialect,
    Session,
    create_indexes,
    create_table,
    is_current,
)
from bythebook.projections.tables import TABLES


def upgrade(session: Session, found: int) -> None:
    """Makes or migrates the store, in a transaction that has kept others out since `found`."""
    if is_current(found):
        return
    if found:
        from bythebook.adapters.store.migration import migrate

        migrate(session, found)
    else:
        for statement in _new_store(session.dialect):
            session.query(statement)
    for number in range(found + 1, schema.FORMAT + 1):
        session.query(f"INSERT INTO bythebook_format VALUES ({number})")


def _new_store(dialect: Dialect) -> Iterator[str]:
    yield "CREATE TABLE IF NOT EXISTS bythebook_format (version integer PRIMARY KEY)"
    yield from dialect.events_ddl
    yield (
        "CREATE UNIQUE INDEX IF NOT EXISTS bythebook_events_request"
        " ON bythebook_events (repeat_key) WHERE repeat_key IS NOT NULL"
    )
    yield (
        "CREATE TABLE IF NOT EXISTS bythebook_heartbeats"
        " (lease_id text PRIMARY KEY, expires_at double precision NOT NULL)"
    )
    for row in TABLES:
        yield create_table(row, dialect)
        yield from create_indexes(row)
    yield from dialect.full_text.ddl
