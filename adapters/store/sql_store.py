"""The store's port, in SQL that both databases understand."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID

from eventsourcing.persistence import IntegrityError

from bythebook.adapters.store import schema
from bythebook.adapters.store.archive import SqlArchive
from bythebook.audit.archive import Archive
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent, Head, Query, R, Store
from bythebook.projections.tables import TABLES, Row

_LAST_VERSION = 2**31 - 1
_HEADS_AT_ONCE = 400  # SQLite allows 500 parts in a compound SELECT
_BLANK = (
    "UPDATE bythebook_events SET free_text = NULL"
    " WHERE originator_id = ? AND originator_version < ? AND free_text IS NOT NULL"
)

Statement = tuple[str, Sequence[object]]  # an UPDATE or a DELETE that ends in its condition


class SqlStore(SqlArchive, Store, Archive):
    @abstractmethod
    def _append(
        self,
        events: Sequence[ChainedEvent],
        expected: Mapping[str, bytes],
        rows: Sequence[Row],
        also: Sequence[Statement] = (),
    ) -> bool:
        """Writes all or nothing. False means that another writer came first."""

    def insert_events(
        self,
        stored_events: Sequence[Any],
        *,
        expected: Mapping[str, bytes] = {},
        rows: Sequence[Row] = (),
        **kwargs: Any,
    ) -> None:
        if not self._append(stored_events, expected, rows):
            raise IntegrityError

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[ChainedEvent]:
        stream_id, last = str(originator_id), _LAST_VERSION if lte is None else lte
        found = self.query(
            f"SELECT {self._columns} FROM bythebook_events"
            " WHERE originator_id = ? AND originator_version > ? AND originator_version <= ?"
            f" ORDER BY originator_version {'DESC' if desc else 'ASC'} LIMIT ?",
            (stream_id, gt or 0, last, limit or _LAST_VERSION),
        )
        return [ChainedEvent(*columns) for columns in found]

    def heads(self, stream_ids: Sequence[str]) -> dict[str, Head]:
        heads = {}
        for start in range(0, len(stream_ids), _HEADS_AT_ONCE):
            ids = stream_ids[start : start + _HEADS_AT_ONCE]
            for number, version, link in self.query(_heads_sql(len(ids)), ids):
                heads[ids[number]] = Head(version, link)
        return heads

    def find_request(self, request_key: str) -> ChainedEvent | None:
        return self._event("repeat_key = ?", request_key)

    def erase(self, erasure: ChainedEvent, rows: Sequence[Row]) -> bool:
        stream_id = erasure.originator_id
        stale = {(kind, row[0]): row for kind in TABLES for row in self.rows(kind, stream_id)}
        changed = [row for row in rows if stale.pop((type(row), row[0]), None) != row]
        deletions = [
            (f"DELETE FROM {TABLES[kind].name} WHERE id = ?", [id_]) for kind, id_ in stale
        ]
        blank = _BLANK, (stream_id, erasure.originator_version)
        return self._append([erasure], {}, changed, [blank, *deletions])

    def beat(self, lease_id: str, seconds: float) -> None:
        self.query(
            f"INSERT INTO bythebook_heartbeats VALUES (?, {self.dialect.now} + ?)"
            " ON CONFLICT (lease_id) DO UPDATE SET expires_at = excluded.expires_at",
            (lease_id, seconds),
        )

    def is_beating(self, lease_id: str) -> bool:
        alive = f"lease_id = ? AND expires_at > {self.dialect.now}"
        return bool(self.query(f"SELECT 1 FROM bythebook_heartbeats WHERE {alive}", (lease_id,)))

    def forget_beats(self, lease_id: str) -> None:
        self.query("DELETE FROM bythebook_heartbeats WHERE lease_id = ?", (lease_id,))

    def select(self, query: Query[R]) -> list[R]:
        columns = schema.columns_of(query.row)
        conditions = " AND ".join(f"({condition[0]})" for condition in query.where) or "true"
        values = [value for condition in query.where for value in condition[1:]]
        source = TABLES[query.row].name
        if query.matching:  # to SQLite, CROSS means that the hits are to be found first
            hits, sought = self.dialect.full_text.hits(query.matching)
            source = f"({hits}) AS hits CROSS JOIN {source}"
            conditions, values = f"hit = id AND {conditions}", [*sought, *values]
        sql = f"SELECT {', '.join(columns)} FROM {source} WHERE {conditions}"
        if query.order:
            sql = f"{sql} ORDER BY {query.order}"
        if query.limit is not None:
            # With a literal limit, Postgres settles on one plan for every value, and then reads a
            # whole table in order to find the few rows of a rare status or user.
            sql, values = f"{sql} LIMIT ?", [*values, query.limit]
        kinds = columns.values()
        rows = self.query(sql, values)
        try:
            return [query.row(*map(_read, kinds, found)) for found in rows]
        except (ValueError, AttributeError):
            raise StoreUnavailable(
                f"A row of {TABLES[query.row].name} holds a time that is not valid. Run "
                "`bythebook verify`, then `bythebook rebuild`."
            ) from None


def _read(kind: type, value: Any) -> Any:
    """SQLite keeps times as text and booleans as numbers; Postgres gives its own time zone."""
    if value is not None and kind is datetime:
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC)
    return bool(value) if kind is bool else value


@cache
def _heads_sql(streams: int) -> str:
    return " UNION ALL ".join(
        f"SELECT {number}, originator_version, link FROM (SELECT originator_version, link"
        " FROM bythebook_events WHERE originator_id = ?"
        " ORDER BY originator_version DESC LIMIT 1) AS head"
        for number in range(streams)
    )
