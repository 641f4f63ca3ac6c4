"""The store's port, in SQL that both databases understand."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID

from eventsourcing.persistence import IntegrityError

from bythebook.adapters.store import schema
from bythebook.adapters.store.schema import Database, Dialect
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent, Head, Query, R, Recorder
from bythebook.projections.tables import TABLES, Row

_LAST_VERSION = 2**31 - 1
_HEADS_AT_ONCE = 400  # SQLite allows 500 parts in a compound SELECT


class SqlRecorder(Recorder):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._bytes = byte_columns(database.dialect)

    def insert_events(
        self,
        stored_events: Sequence[Any],
        *,
        expected: Mapping[str, bytes] = {},
        rows: Sequence[Row] = (),
        **kwargs: Any,
    ) -> None:
        if not self._database.append(stored_events, expected, rows):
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
        stream_id = str(originator_id)
        found = self._database.query(
            f"SELECT originator_version, topic, {self._bytes} FROM bythebook_events"
            " WHERE originator_id = ? AND originator_version > ? AND originator_version <= ?"
            f" ORDER BY originator_version {'DESC' if desc else 'ASC'} LIMIT ?",
            (stream_id, gt or 0, _LAST_VERSION if lte is None else lte, limit or _LAST_VERSION),
        )
        return [ChainedEvent(stream_id, *columns) for columns in found]

    def heads(self, stream_ids: Sequence[str]) -> dict[str, Head]:
        heads = {}
        for start in range(0, len(stream_ids), _HEADS_AT_ONCE):
            ids = stream_ids[start : start + _HEADS_AT_ONCE]
            for number, version, link in self._database.query(_heads_sql(len(ids)), ids):
                heads[ids[number]] = Head(version, link)
        return heads

    def find_request(self, request_key: str) -> ChainedEvent | None:
        found = self._database.query(
            "SELECT CAST(originator_id AS text), originator_version, topic, state, free_text, link"
            " FROM bythebook_events WHERE repeat_key = ?",
            (request_key,),
        )
        return ChainedEvent(*found[0]) if found else None


class SqlHeartbeats:
    def __init__(self, database: Database) -> None:
        self._query = database.query
        self._now = database.dialect.now

    def beat(self, lease_id: str, seconds: float) -> None:
        self._query(
            f"INSERT INTO bythebook_heartbeats VALUES (?, {self._now} + ?)"
            " ON CONFLICT (lease_id) DO UPDATE SET expires_at = excluded.expires_at",
            (lease_id, seconds),
        )

    def is_beating(self, lease_id: str) -> bool:
        sql = f"SELECT 1 FROM bythebook_heartbeats WHERE lease_id = ? AND expires_at > {self._now}"
        return bool(self._query(sql, (lease_id,)))

    def forget(self, lease_id: str) -> None:
        self._query("DELETE FROM bythebook_heartbeats WHERE lease_id = ?", (lease_id,))


class SqlStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.events = SqlRecorder(database)
        self.heartbeats = SqlHeartbeats(database)

    def select(self, query: Query[R]) -> list[R]:
        columns = schema.columns_of(query.row)
        conditions = " AND ".join(f"({condition[0]})" for condition in query.where) or "true"
        values = [value for condition in query.where for value in condition[1:]]
        source = TABLES[query.row].name
        if query.matching:  # to SQLite, CROSS means that the hits are to be found first
            hits, sought = self.database.dialect.full_text.hits(query.matching)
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
        rows = self.database.query(sql, values)
        try:
            return [query.row(*map(_read, kinds, found)) for found in rows]
        except (ValueError, AttributeError):
            raise StoreUnavailable(
                f"A row of {TABLES[query.row].name} holds a time that is not valid. Run "
                "`bythebook verify`, then `bythebook rebuild`."
            ) from None

    def close(self) -> None:
        self.database.close()


def byte_columns(dialect: Dialect) -> str:
    """An edit by hand may leave them as text on SQLite, and only their bytes count."""
    blob = dialect.types[bytes]
    return ", ".join(f"CAST({name} AS {blob})" for name in ("state", "free_text", "link"))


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
