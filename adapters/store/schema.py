"""The store's tables and format version, and the little that differs between the databases."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, get_args

from bythebook.adapters.store.full_text import FullText
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import TABLES, Row


class Dialect(NamedTuple):
    types: Mapping[type, str]  # the column type for each Python type
    events_ddl: Sequence[str]
    feed_order: tuple[str, ...]
    settled: str  # whether no event can still be committed ahead of this one
    now: str  # an expression for the store's clock, in seconds
    full_text: FullText
    list_columns: str  # a query for the names of one table's columns, except generated ones
    list_indexes: str  # and one for the names of its indexes


FORMAT = 3
READ_FORMAT = "SELECT max(version) FROM bythebook_format"
EVENT_COLUMNS = "originator_id, originator_version, topic, state, free_text, link, repeat_key"
HEAD_LINK = (
    "(SELECT link FROM bythebook_events WHERE originator_id = ?"
    " ORDER BY originator_version DESC LIMIT 1)"
)


def is_current(found: int) -> bool:
    """`found` is the store's format, or 0 if it is new. A later one is refused."""
    if found > FORMAT:
        raise StoreUnavailable(
            f"The store has format {found}, and this release reads up to {FORMAT}. "
            "Upgrade bythebook. Nothing was changed."
        )
    return found == FORMAT


def create_table(row: type[Row], dialect: Dialect) -> str:
    table = TABLES[row]
    columns = ", ".join(
        f"{name} {dialect.types[kind]}" + " NOT NULL" * (name == table.stream)
        for name, kind in columns_of(row).items()
    )
    return f"CREATE TABLE IF NOT EXISTS {table.name} ({columns}, PRIMARY KEY (id))"


def create_indexes(row: type[Row]) -> Iterator[str]:
    table = TABLES[row]
    for number, index in enumerate(table.indexes, 1):
        yield f"CREATE INDEX IF NOT EXISTS {table.name}_{number} ON {table.name} ({index})"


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
