"""Postgres: the store that many processes and machines share.

A commit is a single statement. It takes no table or session lock and sets no session state, so
it works through a transaction-mode pooler.
"""

import json
import math
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from bythebook.adapters.store import full_text, postgres_feed, postgres_schema, schema
from bythebook.adapters.store.pool import Pool
from bythebook.adapters.store.postgres_connection import Connection
from bythebook.adapters.store.schema import Dialect
from bythebook.adapters.store.sql_store import SqlStore, Statement
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import Row

_OLDEST_SERVER = 13  # for xid8
_RECONNECT_SECONDS = 1.0
_KEPT_FOR_A_SECOND_TRY = 2 / 3  # of the time that is left
_EVENT = "(?::uuid, ?::integer, ?::text, ?::bytea, ?::bytea, ?::bytea, ?::uuid)"
# A statement takes at most 65,535 parameters, so a long commit's events are sent as one.
_MOST_LISTED = 1000
_PACKED = (
    "json_to_recordset(?::json) AS new (originator_id uuid, originator_version integer,"
    " topic text, state bytea, free_text bytea, link bytea, request_key uuid)"
)
_LOST_RACE = (errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure)
_STREAM = attrgetter("originator_id")


class _Disconnected(Exception):
    """`sent` tells whether the statement may have reached the server."""

    def __init__(self, cause: BaseException, sent: bool) -> None:
        super().__init__(str(cause))
        self.sent = sent


class Postgres(SqlStore):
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
                repeat_key uuid,
                PRIMARY KEY (originator_id, originator_version))""",
            "CREATE INDEX IF NOT EXISTS bythebook_events_feed"
            " ON bythebook_events (era, transaction_id, position)",
        ],
        feed_order=postgres_feed.FEED_ORDER,
        settled=postgres_feed.SETTLED,
        now="extract(epoch FROM clock_timestamp())::float8",
        full_text=full_text.POSTGRES,
        list_columns="SELECT attname::text FROM pg_attribute WHERE attrelid = ?::text::regclass"
        " AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
        list_indexes="SELECT indexname::text FROM pg_indexes"
        " WHERE schemaname = current_schema() AND tablename = ?",
    )

    def __init__(self, url: str, timeout: float) -> None:
        self._settings = _settings(url)
        self._timeout = timeout
        self._pool = Pool(self._connect, size=16)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self._persist(sql, values)[0]

    def _append(
        self,
        events: Sequence[ChainedEvent],
        expected: Mapping[str, bytes],
        rows: Sequence[Row],
        also: Sequence[Statement] = (),
    ) -> bool:
        # Writers take streams in one order, so that they cannot deadlock.
        ordered, listed = sorted(events, key=_STREAM), len(events) <= _MOST_LISTED
        values = [v for e in ordered for v in schema.event_values(e)] if listed else _pack(ordered)
        values += [value for guard in expected.items() for value in guard]
        values += [value for row in rows for value in row]
        values += [value for _, given in also for value in given]
        writes = tuple(map(type, rows)), tuple(sql for sql, _ in also)
        sql = _append_sql(len(events) if listed else None, len(expected), *writes)
        appended, resent = self._persist(sql, values, is_commit=True)
        if appended or not resent:
            return bool(appended)
        # The writer who came first may be this one, whose acknowledgement was lost.
        ours = events[0]
        find = (
            "SELECT link FROM bythebook_events WHERE originator_id = ? AND originator_version = ?"
        )
        found, _ = self._persist(find, (ours.originator_id, ours.originator_version), in_doubt=True)
        return found == [(ours.link,)]

    def name(self) -> str:
        where = "SELECT system_identifier, current_database(), current_schema()"
        return "/".join(map(str, self.query(f"{where} FROM pg_control_system()")[0]))

    def reindex(self) -> None:
        """The index is one of the table's own, so it cannot drift from its rows."""

    def scrub(self) -> None:
        """Old row versions, the log and backups are the server's, and beyond a client's reach."""

    def close(self) -> None:
        self._pool.close()

    def _persist(
        self, sql: str, values: Sequence[object], is_commit: bool = False, in_doubt: bool = False
    ) -> tuple[list[tuple[Any, ...]], bool]:
        """Returns the rows, and whether a commit was sent before."""
        silent: list[Connection] = []
        try:
            return self._retry(sql, values, is_commit, in_doubt, silent)
        finally:
            # Closing cancels. Done sooner, it could end a commit's wait for a standby, and the
            # second try would then find that commit and report it as safe.
            for connection in silent:
                connection.close()

    def _retry(
        self,
        sql: str,
        values: Sequence[object],
        is_commit: bool,
        in_doubt: bool,
        silent: list[Connection],
    ) -> tuple[list[tuple[Any, ...]], bool]:
        """A server that is down is reported soon, unless a commit's outcome waits on its return."""
        began, pause = time.monotonic(), 0.0
        no_answer = f"gave no answer in {self._timeout:g} s", "Try again."
        while True:
            try:
                return self._execute(sql, values, began + self._timeout, silent), in_doubt
            except _LOST_RACE as error:
                if is_commit:
                    return [], in_doubt
                problem, fix = _refusal(error)
            except _Disconnected as lost:
                in_doubt |= is_commit and lost.sent
                problem, fix = no_answer if silent else (f"cannot be reached: {lost}", _IS_IT_UP)
            except TimeoutError:
                raise self._unavailable(*no_answer, in_doubt or is_commit) from None
            except psycopg.Error as error:
                raise self._unavailable(*_refusal(error), in_doubt) from None
            except StoreUnavailable as error:
                raise StoreUnavailable(f"{error} {_IN_DOUBT}") if in_doubt else error from None
            patience = min(self._timeout, math.inf if in_doubt or silent else _RECONNECT_SECONDS)
            if time.monotonic() + pause - began > patience:
                raise self._unavailable(problem, fix, in_doubt)
            time.sleep(pause)
            pause = min(pause * 2 + 0.02, 1.0)

    def _execute(
        self, sql: str, values: Sequence[object], deadline: float, silent: list[Connection]
    ) -> list[tuple[Any, ...]]:
        """A connection from the pool may have been dropped, so it leaves time for a second try."""
        try:
            connection = self._take(deadline)
        except psycopg.OperationalError as error:
            raise _Disconnected(error, sent=False) from None
        if on_trial := not (connection.is_new or silent):
            connection.deadline -= (deadline - time.monotonic()) * _KEPT_FOR_A_SECOND_TRY
        connection.is_new = False
        try:
            rows = connection.execute(sql, values)
        except _LOST_RACE:
            self._pool.give_back(connection)
            raise
        except BaseException as error:
            self._pool.drain()  # the others lead to the same server: gone, frozen or demoted
            if on_trial and isinstance(error, TimeoutError):
                self._pool.vacate()
                silent.append(connection)
                raise _Disconnected(error, sent=True) from None
            self._pool.discard(connection)
            if isinstance(error, psycopg.Error) and _is_disconnection(error):
                raise _Disconnected(error, sent=True) from None
            raise
        self._pool.give_back(connection)
        return rows

    def _take(self, deadline: float) -> Connection:
        """A router may have dropped an idle connection in silence, so that is tried first."""
        while not (connection := self._pool.take(deadline)).is_alive(deadline):
            self._pool.discard(connection)
            self._pool.drain()
            if time.monotonic() >= deadline:
                raise TimeoutError
        connection.deadline = max(deadline, connection.deadline)  # A migration extends it.
        return connection

    def _connect(self, deadline: float) -> Connection:
        connection = Connection(self._settings, deadline)
        try:
            if connection.server_version < _OLDEST_SERVER:
                raise StoreUnavailable(
                    f"The server runs Postgres {connection.server_version}, and bythebook needs "
                    f"{_OLDEST_SERVER} or later. Nothing was changed."
                )
            postgres_schema.make_current(connection, self.dialect, self._timeout)
            postgres_feed.begin_era_if_restored(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _unavailable(self, problem: str, fix: str, in_doubt: bool) -> StoreUnavailable:
        problem = " ".join(problem.split()).rstrip(".")
        if password := self._settings.get("password"):
            problem = problem.replace(password, "***")
        return StoreUnavailable(f"Postgres {problem}. {_IN_DOUBT if in_doubt else fix}".strip())


_IN_DOUBT = "The command may have been recorded: look, or repeat it with the same request id."
_IS_IT_UP = "Check the URL, and that the server is up."
_GRANTS = (
    "If the store is new, this role needs GRANT CREATE ON SCHEMA, and USAGE. If its tables exist, "
    "connect once as their owner to upgrade them, and grant this role what "
    "docs/operations.md lists."
)
_FIXES = {  # by SQLSTATE, or by its class
    "22P05": "Copy the store to a database that was made with ENCODING 'UTF8'.",
    "25006": "Connect to the primary, or list every host in the URL.",
    "3F000": _GRANTS,
    "42501": _GRANTS,
    "53100": "Free some disk space on the server and try again.",
    **dict.fromkeys(["40", "53", "55", "57"], "Try again."),
}


def _refusal(error: psycopg.Error) -> tuple[str, str]:
    state = error.sqlstate or ""
    fix = _FIXES.get(state) or _FIXES.get(state[:2], "")
    return f"refused: {error.diag.message_primary or error}", fix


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


def _is_disconnection(error: psycopg.Error) -> bool:
    """Errors from libpq have no state; 08 is a connection's failure and 57P a shutdown."""
    return error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))


def _pack(events: Sequence[ChainedEvent]) -> list[object]:
    return [json.dumps(list(map(vars, events)), default=lambda data: f"\\x{data.hex()}")]


@lru_cache(maxsize=256)
def _append_sql(
    events: int | None, guards: int, rows: tuple[type[Row], ...], also: tuple[str, ...]
) -> str:
    """`events` is how many are listed. With None, they are packed."""
    new = _PACKED if events is None else f"(VALUES {', '.join([_EVENT] * events)}) AS new"
    unmoved = " AND ".join([f"coalesce({schema.HEAD_LINK}, '') = ?"] * guards) or "true"
    insert = (
        f"INSERT INTO bythebook_events ({schema.EVENT_COLUMNS})"
        f" SELECT * FROM {new} WHERE {unmoved} RETURNING 1"
    )
    if not (rows or also):
        return insert
    appended, parts = "EXISTS (SELECT FROM appended)", [f"appended AS ({insert})"]
    for row in rows:
        marks = ", ".join("?" * len(schema.columns_of(row)))
        put = schema.upsert(row, f"SELECT {marks} WHERE {appended}")
        parts.append(f"row_{len(parts)} AS ({put})")
    parts += [f"also_{number} AS ({sql} AND {appended})" for number, sql in enumerate(also)]
    return f"WITH {', '.join(parts)} SELECT 1 FROM appended"
