"""Bringing the derived tables to today's definition, and refilling them from the events.

The tables are altered and not made again, so that grants and users' views on them survive. A row
that no sound stream accounts for is kept as it was, so that `verify` still reports it.
"""

from typing import cast

from bythebook.adapters.store import schema
from bythebook.adapters.store.archive import SqlTables
from bythebook.adapters.store.schema import Session
from bythebook.audit import drift
from bythebook.audit.archive import Archive, no_progress
from bythebook.domain.errors import BrokenChain
from bythebook.projections.tables import TABLES, Row

_ROWS_AT_ONCE = 500


def migrate(session: Session, found: int) -> None:
    """Runs inside the transaction that raises the format's number."""
    # Every write names this column, so an older process that is still connected can make none.
    old = {1: "request_key", 2: "idempotency_key"}[found]
    session.query(f"ALTER TABLE bythebook_events RENAME COLUMN {old} TO repeat_key")
    for row in TABLES:
        _reshape(session, row)
    _refill(SqlTables(session))


def _reshape(session: Session, row: type[Row]) -> None:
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


def _refill(tables: SqlTables) -> None:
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
