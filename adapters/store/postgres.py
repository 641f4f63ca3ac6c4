"""Postgres: the store that many processes and machines share.

A commit is a single statement. It takes no table or session lock and sets no session state, so
it works through a transaction-mode pooler.
"""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from bythebook.adapters.store import full_text, schema
from bythebook.adapters.store.database import Dialect
from bythebook.adapters.store.pool import Pool
from bythebook.adapters.store.postgres_connection import Connection
from bythebook.adapters.store.postgres_feed import begin_era_if_restored
from bythebook.domain.errors import StoreUnavailable
from bythebook.ledger.store import ChainedEvent
from bythebook.projections.tables import Row

_RECONNECT_SECONDS = 1.0
_SCHEMA_LOCK = "SELECT pg_advisory_xact_lock(hashtext('bythebook schema'))"
_EVENT = "(?::uuid, ?::integer, ?::text, ?::bytea, ?::bytea, ?::bytea, ?::uuid)"
_LOST_RACE = (errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure)
_STREAM = attrgetter("originator_id")


class _Disconnected(Exception):
    """`sent` tells whether the statement may have reached the server."""

    def __init__(self, cause: Exception, sent: bool) -> None:
        super().__init__(str(cause))
        self.sent = sent


class Postgres:
    dialect = Dialect(
        types={
            str: 'text COLLATE "C"',
            int: "bigint",
            bool: "boolean",
            bytes: "bytea",
            datetime: "timestamptz",
        },
        events_ddl=[
            """CREATE TABLE IF NOT EXISTS bythebook_events (
                transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id(),
                position bigint GENERATED ALWAYS AS IDENTITY,
                originator_id uuid NOT NULL,
                originator_version integer NOT NULL,
                era integer NOT NULL DEFAULT 0,
                topic text NOT NULL,
                state bytea NOT NULL,
                free_text bytea,
                link bytea NOT NULL,
                request_key uuid,
                PRIMARY KEY (originator_id, originator_version))""",
            "CREATE INDEX IF NOT EXISTS bythebook_events_feed"
            " ON bythebook_events (era, transaction_id, position)",
        ],
        now="extract(epoch FROM clock_timestamp())::float8",
        full_text=full_text.POSTGRES,
    )

    def __init__(self, url: str, timeout: float) -> None:
        self._settings = _settings(url)
        self._timeout = timeout
        self._pool = Pool(self._connect, size=16, timeout=timeout)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self._persist(sql, values, is_commit=False)[0]

    def append(
        self, events: Sequence[ChainedEvent], expected: Mapping[str, bytes], rows: Sequence[Row]
    ) -> bool:
        # Writers take streams in one order, so that they cannot deadlock.
        values = [v for event in sorted(events, key=_STREAM) for v in schema.event_values(event)]
        values += [value for guard in expected.items() for value in guard]
        values += [value for row in rows for value in row]
        sql = _append_sql(len(events), len(expected), tuple(map(type, rows)))
        appended, resent = self._persist(sql, values, is_commit=True)
        if appended or not resent:
            return bool(appended)
        # The writer who came first may be this one, whose acknowledgement was lost (I7).
        ours = events[0]
        find = (
            "SELECT link FROM bythebook_events WHERE originator_id = ? AND originator_version = ?"
        )
        found, _ = self._persist(
            find, (ours.originator_id, ours.originator_version), is_commit=True
        )
        return found == [(ours.link,)]

    def close(self) -> None:
        self._pool.close()

    def _persist(
        self, sql: str, values: Sequence[object], is_commit: bool
    ) -> tuple[list[tuple[Any, ...]], bool]:
        """Reconnects with backoff (F14). Returns the rows, and whether the statement was resent.

        A server that is down is reported soon, unless a commit's outcome depends on its return.
        """
        began, pause, resent = time.monotonic(), 0.0, False
        while True:
            try:
                return self._execute(sql, values), resent
            except _LOST_RACE:
                return [], resent
            except _Disconnected as lost:
                resent |= lost.sent
                in_doubt = resent and is_commit
                patience = self._timeout if in_doubt else min(self._timeout, _RECONNECT_SECONDS)
                if time.monotonic() + pause - began > patience:
                    fix = _IN_DOUBT if in_doubt else "Check the URL, and that the server is up."
                    raise self._unavailable(f"cannot be reached: {lost}", fix) from None
            except TimeoutError:
                fix = _IN_DOUBT if is_commit else "Try again."
                raise self._unavailable(f"gave no answer in {self._timeout:g} s", fix) from None
            except psycopg.Error as error:
                raise self._unavailable(f"refused: {error.diag.message_primary or error}") from None
            time.sleep(pause)
            pause = min(pause * 2 + 0.02, 1.0)

    def _execute(self, sql: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        try:
            connection = self._pool.take()
        except psycopg.OperationalError as error:
            raise _Disconnected(error, sent=False) from None
        try:
            rows = connection.execute(sql, values)
        except _LOST_RACE:
            self._pool.give_back(connection)
            raise
        except BaseException as error:
            self._pool.discard(connection)
            if isinstance(error, psycopg.Error) and _is_disconnection(error):
                self._pool.drain()  # the idle connections went to the same server
                raise _Disconnected(error, sent=True) from None
            raise
        self._pool.give_back(connection)
        return rows

    def _connect(self) -> Connection:
        connection = Connection(self._settings, self._timeout)
        try:
            if statements := schema.upgrade(_format(connection), self.dialect):
                connection.execute_script([_SCHEMA_LOCK, *statements])
            begin_era_if_restored(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _unavailable(self, problem: str, fix: str = "") -> StoreUnavailable:
        problem = " ".join(problem.split()).rstrip(".")
        if password := self._settings.get("password"):
            problem = problem.replace(password, "***")
        return StoreUnavailable(f"Postgres {problem}. {fix}".strip())


_IN_DOUBT = "The command may have been recorded: look, or repeat it with the same request id."


def _settings(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, which is often a password, so its words are not used."""
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        settings = None
    # With an unescaped @ or / in it, part of a password is taken for the host or the database.
    if (
        settings is None
        or "@" in f"{settings.get('host')}{settings.get('dbname')}"
        or not all(port.isdigit() for port in str(settings.get("port", "")).split(",") if port)
    ):
        raise StoreUnavailable(
            "The Postgres URL is not valid. Write postgresql://user:password@host:5432/database, "
            "and percent-encode any @, /, ? or % in the password."
        )
    return settings


def _format(connection: Connection) -> int:
    if connection.execute("SELECT to_regclass('bythebook_format') IS NULL")[0][0]:
        return 0
    return connection.execute(schema.READ_FORMAT)[0][0] or 0


def _is_disconnection(error: psycopg.Error) -> bool:
    """Errors from libpq have no state; 08 is a connection's failure and 57P a shutdown."""
    return error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))


@lru_cache(maxsize=256)
def _append_sql(events: int, guards: int, rows: tuple[type[Row], ...]) -> str:
    unmoved = " AND ".join([f"coalesce({schema.HEAD_LINK}, '') = ?"] * guards) or "true"
    insert = (
        f"INSERT INTO bythebook_events ({schema.EVENT_COLUMNS})"
        f" SELECT * FROM (VALUES {', '.join([_EVENT] * events)}) AS new WHERE {unmoved} RETURNING 1"
    )
    if not rows:
        return insert
    parts = [f"appended AS ({insert})"]
    for number, row in enumerate(rows):
        marks = ", ".join("?" * len(schema.columns_of(row)))
        put = schema.upsert(row, f"SELECT {marks} WHERE EXISTS (SELECT FROM appended)")
        parts.append(f"row_{number} AS ({put})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM appended"
