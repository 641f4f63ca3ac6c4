"""Making a new store, or bringing an older one to today's format.

Derived tables are altered and not made again, so that grants and users' views on them survive. A
row that no sound stream accounts for is kept as it was, so that `verify` still reports it.
"""

from collections.abc import Iterator
from typing import cast

from bythebook.adapters.store import schema
from bythebook.adapters.store.archive import SqlArchive
from bythebook.audit.archive import Archive, no_progress
from bythebook.domain.errors import BrokenChain
from bythebook.projections.tables import TABLES, Row

_ROWS_AT_ONCE = 500


def upgrade(session: SqlArchive, found: int) -> None:
    """Makes or migrates the store, in a transaction that has kept others out since `found`."""
    if schema.is_current(found):
        return
    if found:
        _migrate(session, found)
    else:
        for statement in _new_store(session.dialect):
            session.query(statement)
    for number in range(found + 1, schema.FORMAT + 1):
        session.query(f"INSERT INTO bythebook_format VALUES ({number})")


def _new_store(dialect: schema.Dialect) -> Iterator[str]:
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
        yield schema.create_table(row, dialect)
        yield from schema.create_indexes(row)
    yield from dialect.full_text.ddl


def _migrate(session: SqlArchive, found: int) -> None:
    # Every write names this column, so an older process that is still connected can make none.
    old = {1: "request_key", 2: "idempotency_key"}[found]
    session.query(f"ALTER TABLE bythebook_events RENAME COLUMN {old} TO repeat_key")
    for row in TABLES:
        _reshape(session, row)
    _refill(session)


def _reshape(session: SqlArchive, row: type[Row]) -> None:
    table, dialect = TABLES[row].name, session.dialect
    session.query(schema.create_table(row, dialect))
    for (index,) in session.query(dialect.list_indexes, (table,)):
        if index.removeprefix(f"{table}_").isdigit():  # Any other is not from `create_indexes`.
            session.query(f"DROP INDEX {index}")
    present = [name for (name,) in session.query(dialect.list_columns, (table,))]
    for name, kind in schema.columns_of(row).items():
        if name not in present:
            session.query(f"ALTER TABLE {table} ADD COLUMN {name} {dialect.types[kind]}")
    for name in present:
        if name not in schema.columns_of(row):
            session.query(f'ALTER TABLE {table} DROP COLUMN "{name}"')
    for statement in schema.create_indexes(row):
        session.query(statement)


def _refill(tables: SqlArchive) -> None:
    from bythebook.audit import drift  # slow to import, and most stores are current

    archive = cast(Archive, tables)  # The walk only reads events and rows.
    missing: list[Row] = []
    for stream_id, events, stored in drift.by_stream(archive, "", no_progress):
        try:
            stream, drifts = drift.compare(stream_id, events, stored)
        except BrokenChain:
            continue
        if stream.blank_at or not stream.version:
            continue
        for old, new, _ in drifts:
            if old:
                tables.replace_row(old, new)
            elif new:
                missing.append(new)
        if len(missing) >= _ROWS_AT_ONCE:
            tables.add_rows(missing)
            missing = []
    tables.add_rows(missing)
