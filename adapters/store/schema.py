"""The store's tables, and its format version."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import get_args

from bythebook.adapters.store.database import Dialect
from bythebook.domain.errors import StoreUnavailable
from bythebook.ledger.store import ChainedEvent
from bythebook.projections.tables import TABLES, Row

READ_FORMAT = "SELECT max(version) FROM bythebook_format"
EVENT_COLUMNS = "originator_id, originator_version, topic, state, free_text, link, request_key"
HEAD_LINK = (
    "(SELECT link FROM bythebook_events WHERE originator_id = ?"
    " ORDER BY originator_version DESC LIMIT 1)"
)


def _format_1(dialect: Dialect) -> Iterator[str]:
    yield "CREATE TABLE IF NOT EXISTS bythebook_format (version integer PRIMARY KEY)"
    yield from dialect.events_ddl
    yield (
        "CREATE UNIQUE INDEX IF NOT EXISTS bythebook_events_request"
        " ON bythebook_events (request_key) WHERE request_key IS NOT NULL"
    )
    yield (
        "CREATE TABLE IF NOT EXISTS bythebook_heartbeats"
        " (lease_id text PRIMARY KEY, expires_at double precision NOT NULL)"
    )
    for row, table in TABLES.items():
        columns = ", ".join(
            f"{name} {dialect.types[kind]}" + " NOT NULL" * (name == table.stream)
            for name, kind in columns_of(row).items()
        )
        yield f"CREATE TABLE IF NOT EXISTS {table.name} ({columns}, PRIMARY KEY (id))"
        for number, index in enumerate(table.indexes, 1):
            yield f"CREATE INDEX IF NOT EXISTS {table.name}_{number} ON {table.name} ({index})"
    yield from dialect.full_text.ddl


# The statements that lead to each format from the one before. Two first connections may both see
# the old format, so each migration must be harmless when it is repeated.
MIGRATIONS: list[Callable[[Dialect], Iterator[str]]] = [_format_1]


def upgrade(found: int, dialect: Dialect) -> list[str]:
    """What to run, in one transaction, on a store of that format (0 if it is new)."""
    if found > len(MIGRATIONS):
        raise StoreUnavailable(
            f"The store has format {found}, and this release reads up to {len(MIGRATIONS)}. "
            "Upgrade bythebook. Nothing was changed."
        )
    statements: list[str] = []
    for version, migration in enumerate(MIGRATIONS[found:], found + 1):
        statements += migration(dialect)
        statements.append(f"INSERT INTO bythebook_format VALUES ({version}) ON CONFLICT DO NOTHING")
    return statements


@cache
def columns_of(row: type[Row]) -> dict[str, type]:
    """Each column's name and Python type."""
    return {name: (get_args(kind) or (kind,))[0] for name, kind in row.__annotations__.items()}


@cache
def upsert(row: type[Row], source: str) -> str:
    """`source` is a VALUES or SELECT clause that gives whole rows."""
    names = list(columns_of(row))
    changes = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
    return (
        f"INSERT INTO {TABLES[row].name} ({', '.join(names)}) {source}"
        f" ON CONFLICT (id) DO UPDATE SET {changes}"
    )


def event_values(event: ChainedEvent) -> tuple[object, ...]:
    return (
        event.originator_id,
        event.originator_version,
        event.topic,
        event.state,
        event.free_text,
        event.link,
        event.request_key,
    )
