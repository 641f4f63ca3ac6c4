"""The little that differs between Postgres and SQLite."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from bythebook.adapters.store.full_text import FullText
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import Row


class Dialect(NamedTuple):
    types: Mapping[type, str]  # the column type for each Python type
    events_ddl: Sequence[str]
    now: str  # an expression for the store's clock, in seconds
    full_text: FullText
    list_columns: str  # a query for the names of one table's columns, except generated ones
    list_indexes: str  # and one for the names of its indexes


class Session(Protocol):
    """A whole database, or one open transaction."""

    @property
    def dialect(self) -> Dialect: ...

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Runs one statement, with ? marks. It may be run twice, so that must be harmless."""


class Database(Session, Protocol):
    def append(
        self, events: Sequence[ChainedEvent], expected: Mapping[str, bytes], rows: Sequence[Row]
    ) -> bool:
        """Writes all or nothing. False means that another writer came first."""

    def close(self) -> None: ...
