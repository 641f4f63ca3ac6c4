"""The store's tables, and its format version."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import get_args

from bythebook.adapters.store.database import Dialect
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import TABLES, Row

READ_FORMAT = "SELECT max(version) FROM bythebook_format"
EVENT_COLUMNS = "originator_id, originator_version, topic, state, free_text, link, request_key"
HEAD_LINK = (
    "(SELECT link FROM bythebook_events WHERE originator_id = ?"
    " ORDER BY originator_version DESC LIMIT 1)"
)


def _tables(dialect: Dialect) -> Iterator[str]:
    """A new store, in the latest format."""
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


# The statements that lead from format 1 to 2, from 2 to 3, and so on.
MIGRATIONS: list[Callable[[Dialect], Iterator[str]]] = []


def upgrade(
    dialect: Dialect,
    read_format: Callable[[], int],
    transact: Callable[[list[str]], None],
    duplicate: type[Exception],
) -> None:
    """Makes or migrates the store, once, however many connections race to do so."""
    found = read_format()
    while statements := _way_from(found, dialect):
        try:
            transact(statements)
            return
        except duplicate:
            tried, found = found, read_format()
            if found == tried:  # so no other connection came first
                raise StoreUnavailable(
                    f"The store's rows do not fit the format after {found}. Nothing was changed. "
                    "With the release that wrote it, run `bythebook rebuild`, then try again."
                ) from None


def _way_from(found: int, dialect: Dialect) -> list[str]:
    """What to run on a store of that format (0 if it is new)."""
    latest = 1 + len(MIGRATIONS)
    if found > latest:
        raise StoreUnavailable(
            f"The store has format {found}, and this release reads up to {latest}. "
            "Upgrade bythebook. Nothing was changed."
        )
    if found == latest:
        return []
    steps = MIGRATIONS[found - 1 :] if found else [_tables]
    return [
        "CREATE TABLE IF NOT EXISTS bythebook_format (version integer PRIMARY KEY)",
        # The numbers come first, so that the loser of a race stops before it repeats anything.
        *(f"INSERT INTO bythebook_format VALUES ({n})" for n in range(found + 1, latest + 1)),
        *(statement for step in steps for statement in step(dialect)),
    ]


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
