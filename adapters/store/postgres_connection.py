"""One connection to Postgres: a statement is one round trip, and always has a deadline.

Statements go through psycopg's libpq layer rather than its cursors, for two reasons. A cursor
waits for ever on a frozen server. And it numbers prepared statements per client, so behind a
transaction-mode pooler a name may be missing or stand for another client's SQL, while never
preparing makes a step twice as slow. Here the name is a hash of the SQL: it is the right
statement or it is missing, and only then do we do without preparing.
"""

import hashlib
import os
import re
import select
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult

_MOST_PREPARED = 200
_TRUSTED_SECONDS = 1.0  # A connection that has been idle for longer is tried before use.
_PING_SECONDS = 1.0
_FATAL_ERROR = pq.ExecStatus.FATAL_ERROR
_BINARY = pq.Format.BINARY


class Connection:
    def __init__(self, settings: dict[str, Any], deadline: float) -> None:
        self.deadline = deadline  # of the call that is using the connection
        self.is_new = True  # until a call has used it
        settings = {**_defaults(settings, deadline), **settings, "client_encoding": "utf8"}
        self._connection = psycopg.connect(autocommit=True, **settings)
        self._libpq = self._connection.pgconn
        self._transformer = Transformer(self._connection)
        self._prepared: set[bytes] = set()
        self._prepares = True
        self._answered_at = time.monotonic()
        self._socket = select.poll()
        self._socket.register(self._libpq.socket, select.POLLIN)

    @property
    def server_version(self) -> int:
        return self._libpq.server_version // 10000

    @property
    def encoding(self) -> str | None:
        return self._connection.info.parameter_status("server_encoding")

    def is_alive(self, deadline: float) -> bool:
        if time.monotonic() - self._answered_at < _TRUSTED_SECONDS:
            return True
        self.deadline = min(deadline, time.monotonic() + _PING_SECONDS)
        try:
            self.execute_script(["SELECT"])
        except (psycopg.Error, TimeoutError):
            return False
        return True

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        name, text = _statement(sql)
        formats = [type(value) is bytes for value in values]
        data = [v if v is None or type(v) is bytes else str(v).encode() for v in values]
        result = None
        # A prepared statement that a pooler has lost would end an open transaction.
        prepares = self._prepares and self._libpq.transaction_status == pq.TransactionStatus.IDLE
        if prepares and (name in self._prepared or self._prepare(name, text)):
            self._libpq.send_query_prepared(name, data, formats, _BINARY)
            try:
                result = self._result()
            except errors.InvalidSqlStatementName:
                self._prepares = False
        if result is None:
            self._libpq.send_query_params(text, data, None, formats, _BINARY)
            result = self._result()
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)

    def execute_script(self, statements: Sequence[str]) -> None:
        """Statements that are sent together form one transaction."""
        self._libpq.send_query(";".join(statements).encode())
        self._result()

    def close(self) -> None:
        # Left alone, a write that waits for a lock could commit long after we gave up.
        if self._libpq.transaction_status == pq.TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=1)
        self._connection.close()

    def _prepare(self, name: bytes, text: bytes) -> bool:
        if len(self._prepared) >= _MOST_PREPARED:
            return False
        self._libpq.send_prepare(name, text)
        with suppress(errors.DuplicatePreparedStatement):
            self._result()
        self._prepared.add(name)
        return True

    def _result(self) -> PGresult:
        """Reads to the end of the server's answer, by when a statement has been committed."""
        libpq, deadline = self._libpq, self.deadline
        while libpq.flush():
            self._socket.modify(libpq.socket, select.POLLIN | select.POLLOUT)
            self._wait(deadline)
            self._socket.modify(libpq.socket, select.POLLIN)
        results = []
        while True:
            while libpq.is_busy():
                self._wait(deadline)
            if (result := libpq.get_result()) is None:
                break
            results.append(result)
        self._answered_at = time.monotonic()
        for result in results:
            if result.status == _FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[-1]

    def _wait(self, deadline: float) -> None:
        if not self._socket.poll(max(deadline - time.monotonic(), 0) * 1000):
            raise TimeoutError
        self._libpq.consume_input()


def _defaults(settings: dict[str, Any], deadline: float) -> dict[str, Any]:
    """Several hosts share the time that is left, and only one that takes writes will do."""
    hosts = str(settings.get("host") or os.environ.get("PGHOST")).count(",") + 1
    defaults = {
        "connect_timeout": max(round((deadline - time.monotonic()) / hosts), 2),  # libpq's least
        "fallback_application_name": "bythebook",
        "keepalives_idle": 30,  # A router forgets a connection that is quiet for a few minutes.
        "keepalives_interval": 10,
        "keepalives_count": 3,
    }
    if hosts > 1:
        defaults["target_session_attrs"] = os.environ.get("PGTARGETSESSIONATTRS", "read-write")
    return defaults


@lru_cache(maxsize=1024)
def _statement(sql: str) -> tuple[bytes, bytes]:
    numbers = count(1)
    text = re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
    return b"bythebook_" + hashlib.sha256(text).hexdigest()[:24].encode(), text
