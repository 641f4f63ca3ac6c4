"""The audit's port, in SQL that both databases understand. Pages are found by key, not offset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, takewhile
from typing import Any

from bythebook.adapters.store import schema
from bythebook.domain.lazy import cached_property
from bythebook.persistence.mapper import Columns
from bythebook.persistence.store import ChainedEvent, R
from bythebook.projections.tables import TABLES, Row

PAGE = 1000
_VALUES_AT_ONCE = 7000  # well under either database's limit on parameters


class SqlArchive(ABC):
    """On a whole database or, for a migration, on one open transaction."""

    dialect: schema.Dialect

    @abstractmethod
    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Runs one statement, with ? marks. It may be run twice, so that must be harmless."""

    @cached_property
    def _columns(self) -> str:
        """An edit by hand may leave the last three as text on SQLite, and only bytes count."""
        blob = self.dialect.types[bytes]
        casts = ", ".join(f"CAST({name} AS {blob})" for name in ("state", "free_text", "link"))
        return f"CAST(originator_id AS text) AS stream, originator_version, topic, {casts}"

    @cached_property
    def _last(self) -> str:
        return f"ORDER BY {' DESC, '.join(self.dialect.feed_order)} DESC LIMIT 1"

    def size(self) -> int:
        last = self.query(f"SELECT position FROM bythebook_events {self._last}")
        return int(last[0][0]) if last else 0

    def scan(self, stream_ids: Sequence[str] | None = None) -> Iterator[list[Columns]]:
        select = f"SELECT {self._columns} FROM bythebook_events WHERE"
        if stream_ids is None:
            return self._pages(f"{select} true", (), {"originator_id": 0, "originator_version": 1})
        return self._pages_of_streams(select, stream_ids)

    def scan_after(self, stream_id: str, version: int, *, onward: bool) -> list[Columns]:
        after = "(originator_id, originator_version) > (?, ?)"
        where = after if onward else "originator_id = ? AND originator_version > ?"
        page: list[Any] = self.query(
            f"SELECT {self._columns} FROM bythebook_events WHERE {where}"
            f" ORDER BY originator_id, originator_version LIMIT {PAGE}",
            (stream_id, version),
        )
        return page

    def feed(self, after: ChainedEvent | None, limit: int) -> tuple[list[ChainedEvent], bool]:
        order = ", ".join(self.dialect.feed_order)
        where = "true"
        if after:
            where = (
                f"({order}) > (SELECT {order} FROM bythebook_events"
                " WHERE originator_id = ? AND originator_version = ?)"
            )
        found = self.query(
            f"SELECT {self._columns}, CAST(repeat_key AS text), {self.dialect.settled}"
            f" FROM bythebook_events WHERE {where} ORDER BY {order} LIMIT ?",
            (after.originator_id, after.originator_version, limit) if after else (limit,),
        )
        settled = [ChainedEvent(*row[:-1]) for row in takewhile(lambda row: row[-1], found)]
        return settled, len(settled) < len(found)

    def feed_at(self, number: int) -> ChainedEvent | None:
        order = ", ".join(self.dialect.feed_order)
        place = f"SELECT {order} FROM bythebook_events ORDER BY {order} LIMIT 1 OFFSET ?"
        return self._event(f"{self.dialect.settled} AND ({order}) = ({place})", number - 1)

    def feed_end(self) -> ChainedEvent | None:
        return self._event(f"{self.dialect.settled} {self._last}")

    def rows(self, row: type[R], stream_id: str | None = None) -> Iterator[R]:
        table, columns = TABLES[row], schema.columns_of(row)
        select = f"SELECT {', '.join(columns)} FROM {table.name} WHERE"
        if stream_id is None:
            key = {name: list(columns).index(name) for name in (table.stream, "id")}
            pages = self._pages(f"{select} true", (), key)
        else:
            pages = self._pages(f"{select} {table.stream} = ?", (stream_id,), {"id": 0})
        for page in pages:
            for found in page:
                yield row(*map(_as_found, columns.values(), found))

    def add_rows(self, rows: Sequence[Row]) -> None:
        for row, alike in groupby(sorted(rows, key=lambda row: type(row).__name__), type):
            self._insert(TABLES[row].name, ", ".join(schema.columns_of(row)), list(alike))

    def replace_row(self, old: Row, new: Row | None) -> None:
        table, names = TABLES[type(old)].name, list(schema.columns_of(type(old)))
        unchanged = " AND ".join(
            f"{name} IS NULL" if value is None else f"{name} = ?"
            for name, value in zip(names, old, strict=True)
        )
        known = [value for value in old if value is not None]
        if new is None:
            self.query(f"DELETE FROM {table} WHERE {unchanged}", known)
        else:
            changes = ", ".join(f"{name} = ?" for name in names)
            self.query(f"UPDATE {table} SET {changes} WHERE {unchanged}", [*new, *known])

    def add_events(self, events: Sequence[ChainedEvent]) -> None:
        values = [schema.event_values(event) for event in events]
        self._insert("bythebook_events", schema.EVENT_COLUMNS, values)

    def _event(self, where: str, *values: object) -> ChainedEvent | None:
        found = self.query(f"SELECT {self._columns} FROM bythebook_events WHERE {where}", values)
        return ChainedEvent(*found[0]) if found else None

    def _insert(self, table: str, columns: str, rows: Sequence[Sequence[object]]) -> None:
        width = columns.count(",") + 1
        for start in range(0, len(rows), _VALUES_AT_ONCE // width):
            batch = rows[start : start + _VALUES_AT_ONCE // width]
            self.query(
                f"INSERT INTO {table} ({columns}) VALUES {', '.join([marks(width)] * len(batch))}"
                " ON CONFLICT DO NOTHING",
                [value for row in batch for value in row],
            )

    def _pages(
        self, select: str, values: Sequence[object], key: dict[str, int]
    ) -> Iterator[list[Any]]:
        """`key` gives each column of the order, and its place among those selected."""
        order = f"ORDER BY {', '.join(key)} LIMIT {PAGE}"
        onward = f"{select} AND ({', '.join(key)}) > {marks(len(key))} {order}"
        page = self.query(f"{select} {order}", values)
        while len(page) == PAGE:
            yield page
            page = self.query(onward, [*values, *(page[-1][place] for place in key.values())])
        if page:
            yield page

    def _pages_of_streams(self, select: str, ids: Sequence[str]) -> Iterator[list[Columns]]:
        """Goes on in two queries: the rest of one stream, then the later ones.

        Given a list of ids and a row comparison, Postgres reads much of the index for each id.
        """
        order = "ORDER BY originator_id, originator_version LIMIT ?"
        listed = f"{select} originator_id IN {marks(len(ids))}"
        rest = f"{select} originator_id = ? AND originator_version > ? {order}"
        later = f"{listed} AND originator_id > ? {order}"
        page: list[Any] = self.query(f"{listed} {order}", [*ids, PAGE])
        while len(page) == PAGE:
            yield page
            stream_id, version = page[-1][:2]
            page = self.query(rest, [stream_id, version, PAGE])
            if len(page) < PAGE:
                page += self.query(later, [*ids, stream_id, PAGE - len(page)])
        if page:
            yield page


def marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def _as_found(kind: type, value: Any) -> Any:
    """A time that SQLite holds in any form but ours would sort wrongly, so it stays text."""
    if kind is datetime and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value).astimezone(UTC)
            return moment if moment.isoformat(timespec="microseconds") == value else value
    return value
